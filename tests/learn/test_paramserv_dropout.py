"""Sites that are lost, over real links. Those that die are processes, killed with SIGKILL."""

import ast
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import coterie
from coterie import CoterieError, Dataset, PeerError, paramserv
from coterie.crypto.secure_sum import SecureSum
from coterie.net.identity import write_identity

ROWS = {"a": [1.0, 2, 3], "b": [4.0, 5, 6, 7, 8, 9], "c": [10.0, 20, 30], "d": [7.0, 5, 3]}
OPTIONS = {"batch_size": 1, "epochs": 3, "resume": True}  # three rounds an epoch


def write_job(folder, names):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f'address = "127.0.0.1:{probe.getsockname()[1]}"\n'
    for name in names:
        if not (folder / f"{name}.pem").exists():
            write_identity(name, folder)
    sections = (f'[parties.{n}]\ncertificate = "{n}.pem"\n{address * (n == "a")}' for n in names)
    (folder / "job.toml").write_text("".join(sections))


def site(folder, name, options, gradients=lambda model, batch: [model[0] - batch["x"].mean()]):
    with coterie.connect(folder / "job.toml", name, wait=60):
        return paramserv.train(
            [np.zeros(())],
            Dataset.from_arrays({"x": np.array(ROWS[name])}),
            gradients=gradients,
            update=lambda model, gradients: [model[0] - 0.125 * gradients[0]],
            checkpoint=folder / "{party}.safetensors",
            on="parties",
            **OPTIONS | options,
        )


def doomed(folder, name, options, moment, round_):
    """Die in a round: at `work`, while `sending` the push, or once the sum has `opened`."""
    rounds, open_sum = count(), SecureSum.open_sum

    def reach(now):
        if now == moment and next(rounds) == round_:
            time.sleep(1)  # what it has sent so far must arrive, or it dies at an earlier moment
            os.kill(os.getpid(), signal.SIGKILL)

    def watched(sums, values):
        reach("sending")
        total = open_sum(sums, values)
        reach("opened")
        return total

    SecureSum.open_sum = watched
    site(folder, name, options, lambda model, b: reach("work") or [model[0] - b["x"].mean()])


def run(folder, names, death=None, validate=None, **options):
    """Each survivor's result or error. `death` is a site's name, a moment and a round."""
    write_job(folder, names)
    living = [name for name in names if not death or name != death[0]]
    with ThreadPoolExecutor(len(living)) as pool:
        futures = [
            pool.submit(site, folder, name, options | {"validate": validate}) for name in living
        ]
        if death:
            arguments = repr((death[0], options, *death[1:]))
            done = subprocess.run([sys.executable, __file__, folder, arguments], timeout=100)
            assert done.returncode == -signal.SIGKILL
        return [future.exception() or future.result() for future in futures]


def expected(rounds):
    """From the sites in each round. They count by rows until one is lost, and then equally."""
    w = 0.0
    for at, names in enumerate(rounds):
        if names:
            means = [np.split(np.array(ROWS[name]), 3)[at % 3].mean() for name in names]
            weights = [len(ROWS[name]) for name in names] if names == rounds[0] else None
            w -= 0.125 * (w - np.average(means, weights=weights))
    return w


def test_a_loss_stops_all_and_they_resume_only_together(tmp_path):
    for error in run(tmp_path, "acd", ("c", "work", 4)):
        assert isinstance(error, PeerError) and str(error).startswith("c was killed")
    for error in run(tmp_path, "ad"):
        assert isinstance(error, CoterieError) and "exactly those sites" in str(error)
    # Round 3 has opened with c, so it must not be repeated without.
    for error in run(tmp_path, "acd", ("c", "work", 0), min_sites=2):
        assert "c was lost in the first epoch after a resume" in str(error)
    for result in run(tmp_path, "acd"):
        assert_allclose(result.model[0], expected(["acd"] * 9))


@pytest.mark.parametrize(
    ("moment", "fifth"), [("work", "abd"), ("sending", ""), ("opened", "abcd")]
)
def test_survivors_redo_a_round_only_if_it_cannot_have_opened(tmp_path, moment, fifth, monkeypatch):
    rounds = ["abcd"] * 4 + [fifth] + ["abd"] * 4
    for result in run(tmp_path, "abcd", ("c", moment, 4), min_sites=3):
        assert_allclose(result.model[0], expected(rounds))
        assert ["".join(epoch.sites) for epoch in result.history] == ["abcd", "abd", "abd"]
        assert result.history[1].discarded == (not fifth)
    if moment == "work":
        assert all("exactly those" in str(error) for error in run(tmp_path, "abcd", epochs=4))
        monkeypatch.setattr("coterie.learn.paramserv.sites.open_counts", None)
        for result in run(tmp_path, "abd", epochs=4):
            assert_allclose(result.model[0], expected(rounds + ["abd"] * 3))


def test_survivors_that_crash_resume_from_the_round_of_the_loss(tmp_path):
    errors = run(tmp_path, "abcd", ("c", "work", 1), lambda model: 1 / 0, min_sites=3)
    assert any(isinstance(error, ZeroDivisionError) for error in errors)
    assert all("exactly those" in str(error) for error in run(tmp_path, "abcd"))
    for result in run(tmp_path, "abd"):
        assert_allclose(result.model[0], expected(["abcd"] + ["abd"] * 8))


def test_a_sum_that_may_have_opened_is_not_followed_by_its_twin(tmp_path):
    for error in run(tmp_path, "acd", ("c", "sending", 1), min_sites=2, every="epoch"):
        assert "c was lost while a sum was being opened" in str(error)


def test_one_survivor_with_new_rows_does_not_cover_a_lost_site(tmp_path):
    # a and d have one batch each, so b could take its own pushes from both sums and have c's.
    options = {"min_sites": 3, "batch_size": 3, "balance": "cycle_max", "weighting": False}
    for error in run(tmp_path, "abcd", ("c", "sending", 0), **options):
        assert "c was lost while a sum was being opened" in str(error)


def test_nobody_goes_on_without_the_listener(tmp_path):
    for error in run(tmp_path, "acd", ("a", "work", 1), min_sites=2):
        assert isinstance(error, PeerError) and error.peer == "a"


def test_a_dict_of_datasets_simulates_the_sites(tmp_path):
    result = paramserv.train(
        [np.zeros(())],
        {name: Dataset.from_arrays({"x": np.array(ROWS[name])}) for name in "ab"},
        gradients=lambda model, batch: [model[0] - batch["x"].mean()],
        update=lambda model, gradients: [model[0] - 0.125 * gradients[0]],
        checkpoint=tmp_path / "run.safetensors",
        **OPTIONS | {"batch_size": 1, "balance": "cycle_min", "epochs": 1},
    )
    w = 0.0
    for a, b in zip(ROWS["a"], ROWS["b"], strict=False):
        w -= 0.125 * (w - (a + 2 * b) / 3)
    assert_allclose(result.model[0], w)
    assert {path.name for path in tmp_path.iterdir()} == {"run.a.safetensors", "run.b.safetensors"}


def test_the_example_learns_digits_that_no_site_has_alone():
    pytest.importorskip("torch")
    script = Path(__file__).parents[2] / "examples" / "network" / "sites.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.85


if __name__ == "__main__":
    doomed(Path(sys.argv[1]), *ast.literal_eval(sys.argv[2]))
