"""Sealed boosting with each party's row-wise work on a local Ray instance."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_parties
from samples import deal, mixed_frame, train_sealed

import coterie
from coterie import CoterieError, workers
from coterie.learn.boost import training
from coterie.learn.boost.settings import BoostSettings

ray = pytest.importorskip("ray")


@pytest.fixture(scope="module", autouse=True)
def instance():
    from coterie.interop.ray import connected

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coterie.interop.ray.cores", lambda: 2)
        with connected():
            yield


def test_killed_workers_change_neither_the_model_nor_the_messages(tmp_path, monkeypatch):
    from coterie.interop.cluster import Cluster

    def map_with_deaths(self, function, tasks):
        def mortal(*arguments):
            result = function(*arguments)
            if not (mark := tmp_path / f"killed in {function.__name__}").exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return plain_map(self, mortal, tasks)

    def train(links):
        with coterie.on_ray():
            return training.train(links, tables[links.name], settings, None)

    plain_map = Cluster.map
    monkeypatch.setattr(Cluster, "map", map_with_deaths)
    monkeypatch.setattr(Cluster, "grain", 2)  # several shards, from few rows
    tables = deal(mixed_frame(40_000), "flag", bank=["age", "colour"], shop=["spend", "score"])
    settings = BoostSettings(n_estimators=2, max_depth=3)
    sharded = run_parties(dict.fromkeys(tables, train), on_ray := {})
    local = train_sealed(tables, settings, on_threads := {})

    assert len(list(tmp_path.glob("killed in *"))) == 3  # the hint, encryption, and sums by bin
    assert sharded["shop"].held.any()
    assert_array_equal(sharded["shop"].held, local["shop"].held)
    np.testing.assert_equal(vars(sharded["bank"].held), vars(local["bank"].held))
    for way, frames in on_threads.items():
        assert ciphertext_sizes(frames) == ciphertext_sizes(on_ray[way]) != []


def ciphertext_sizes(frames):
    return [len(frame) for frame in frames if frame.startswith((b"hint", b"keys", b"ciphertext"))]


def test_a_task_that_always_kills_ends_the_run():
    with coterie.on_ray(), pytest.raises(CoterieError, match="task on the Ray cluster failed"):
        list(workers.own_workers().map(os._exit, [(1,)]))
    assert isinstance(workers.own_workers(), workers.Threads)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("coterie.app.sharding.find_spec", lambda _: None)
    with pytest.raises(CoterieError, match=r"coterie\[ray\]"):
        coterie.on_ray()
