"""The parameter server on local workers, against plain computations."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from coterie import CoterieError, Dataset, paramserv
from coterie.learn.paramserv.worker import cores_each

EXPECTED = Path(__file__).parents[3] / "shared" / "formats" / "paramserv_expected.json"


def numbers(count):
    return Dataset.from_arrays({"x": np.arange(1.0, count + 1)})


def toward_mean(model, batch):
    return [model[0] - batch["x"].mean()]


def descend(model, gradients):
    return [model[0] - 0.125 * gradients[0]]


def descend_in_place(model, gradients):
    model[0] -= 0.125 * gradients[0]
    return model


def toy(data=None, model=None, **options):
    options = {"gradients": toward_mean, "update": descend, "batch_size": 2} | options
    return paramserv.train(
        model or [np.zeros(())], numbers(12) if data is None else data, **options
    )


def seen_by_worker(data, **options):
    seen = {}

    def gradients(model, batch):
        seen.setdefault(threading.current_thread(), []).extend(batch["x"].tolist())
        return toward_mean(model, batch)

    result = toy(data, gradients=gradients, **options)
    assert sum(epoch.rows for epoch in result.history) == sum(map(len, seen.values()))
    return sorted(seen.values())


@pytest.mark.skipif(not EXPECTED.exists(), reason="SystemDS's results are not here")
@pytest.mark.parametrize("update", [descend, descend_in_place])
def test_it_reproduces_systemds(update):
    for case in json.loads(EXPECTED.read_text())["local"]["cases"]:
        combine = "models" if case["modelAvg"] else "sum"
        result = toy(update=update, every=case["freq"].lower(), combine=combine, epochs=2)
        assert result.model[0] == case["w"]


@pytest.mark.parametrize("combine", ["gradients", "models"])
@pytest.mark.parametrize("period", [1, 2, 5])
def test_uneven_shares_are_weighted_by_rows(period, combine):
    shares, w = [np.arange(1.0, 6), np.arange(6.0, 10)], 0.0
    for start in range(0, 5, 2 * period):
        groups, ends = [share[start : start + 2 * period] for share in shares], []
        for group in groups:
            ends.append(w)
            for at in range(0, len(group), 2):
                ends[-1] -= 0.125 * (ends[-1] - group[at : at + 2].mean())
        w = np.average(ends, weights=list(map(len, groups)))
    start = [np.zeros(())]
    result = toy(numbers(9), start, update=descend_in_place, every=period, combine=combine)
    assert_allclose(result.model[0], w)
    assert start[0] == 0


@pytest.mark.parametrize("sync", ["bsp", "asp"])
@pytest.mark.parametrize("partition", ["contiguous", "round_robin", "random", "overlap"])
@pytest.mark.parametrize(("rows", "workers"), [(9, 2), (7, 3), (9, 4), (2, 3)])
def test_no_row_is_lost(rows, workers, partition, sync):
    seen = seen_by_worker(numbers(rows), workers=workers, partition=partition, sync=sync, epochs=2)
    times = 2 * (workers if partition == "overlap" else 1)
    assert_array_equal(np.sort(np.concatenate(seen)), np.repeat(np.arange(1, rows + 1), times))


def test_partitions_are_as_named_and_seeded():
    assert seen_by_worker(numbers(7), workers=3) == [[1, 2, 3], [4, 5, 6], [7]]
    assert seen_by_worker(numbers(5), partition="round_robin") == [[1, 3, 5], [2, 4]]
    for partition in "random", "overlap":
        a, b, c = (seen_by_worker(numbers(30), partition=partition, seed=s) for s in (1, 1, 2))
        assert a == b != c
        assert a[0] != a[1]


def test_filters_and_generators_are_divided_too():
    assert seen_by_worker(numbers(9).filter(lambda row: row["x"] % 2)) == [[1, 3, 5], [7, 9]]
    made = Dataset.from_generator(lambda: ({"x": float(x)} for x in range(5)))
    assert seen_by_worker(made) == [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("later", [3, 6])
def test_a_dataset_that_changes_length_is_refused(later):
    lengths = iter([4])
    made = Dataset.from_generator(lambda: ({"x": 1.0} for _ in range(next(lengths, later))))
    with pytest.raises(CoterieError, match="number of rows changed"):
        toy(made)


def holding_back(first_row, release):
    def gradients(model, batch):
        if batch["x"][0] == first_row:
            assert release.wait(30)
        return toward_mean(model, batch)

    return gradients


def test_sbp_goes_on_without_a_straggler():
    release = threading.Event()
    slow = {"gradients": holding_back(9, release), "stop": lambda _: release.set()}
    result = toy(workers=3, sync="sbp", **slow)
    assert result.model[0] == toy(numbers(8)).model[0]
    assert result.history[0].rows == 8
    assert toy(sync="sbp", backups=0).model[0] == toy().model[0]


def test_asp_lets_a_quick_worker_run_an_epoch_ahead():
    release = threading.Event()
    slow = {"gradients": holding_back(7, release), "stop": lambda _: release.set()}
    result = toy(sync="asp", combine="sum", epochs=2, validate=lambda model: model[0], **slow)
    assert result.history[0].metrics["loss"] == toy(numbers(6), workers=1, epochs=2).model[0]


@pytest.mark.parametrize("sync", ["asp", "sbp"])
@pytest.mark.parametrize("combine", ["gradients", "sum", "models"])
def test_loose_synchronisation_converges(sync, combine):
    same = Dataset.from_arrays({"x": np.full(61, 3.0)})
    result = toy(same, sync=sync, combine=combine, workers=3, every=2, epochs=25)
    assert_allclose(result.model[0], 3, atol=0.01)


def test_patience_returns_the_best_model_also_after_a_resume(tmp_path):
    second = toy(epochs=2).model[0]
    options = {"validate": lambda model: abs(model[0] - second), "patience": 2, "resume": True}
    toy(epochs=3, checkpoint=tmp_path / "run", **options)
    result = toy(epochs=9, checkpoint=tmp_path / "run", **options)
    assert (result.model[0], len(result.history), result.stopped_early) == (second, 4, True)


def test_history_and_stopping_on_request():
    result = toy(epochs=5, validate=lambda _: (1, 0.5), stop=lambda epoch: epoch.epoch == 2)
    first, second = result.history
    assert (second.rows, second.updates, second.metrics) == (12, 3, {"loss": 1, "accuracy": 0.5})
    assert first.setup > second.setup == 0
    assert first.compute + first.waiting == pytest.approx(first.seconds)


@pytest.mark.parametrize("how", [{"workers": 3}, {"workers": 1, "sync": "asp"}])
def test_a_resumed_run_ends_with_the_same_model(tmp_path, how):
    def momentum(model, gradients):
        speed = 0.5 * model["speed"] + gradients["w"]
        return {"w": model["w"] - 0.1 * speed, "speed": speed}

    options = how | {
        "model": {"w": np.arange(6.0).reshape(2, 3).T, "speed": np.zeros((2, 3)).T},
        "gradients": lambda model, batch: {"w": model["w"] - batch["x"].mean()},
        "update": momentum,
        "partition": "random",
    }
    toy(epochs=2, checkpoint=tmp_path / "run", **options)
    resumed = toy(epochs=4, checkpoint=tmp_path / "run", resume=True, **options)
    assert_array_equal(resumed.model["w"], toy(epochs=4, **options).model["w"])
    assert [epoch.epoch for epoch in resumed.history] == [1, 2, 3, 4]


def test_a_checkpoint_is_neither_overwritten_nor_misread(tmp_path):
    toy(checkpoint=(path := tmp_path / "run"), epochs=2)
    for options, message in [
        ({"resume": False}, "exists"),
        ({"batch_size": 3}, "batch_size = 2"),
        ({"data": numbers(5)}, "rows ="),
        ({"model": [np.zeros(2)]}, "does not match"),
        ({"epochs": 1}, "already at epoch 2"),
    ]:
        with pytest.raises(CoterieError, match=message):
            toy(checkpoint=path, **{"resume": True, "epochs": 3} | options)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(CoterieError, match="not a readable checkpoint"):
        toy(checkpoint=path, resume=True)


@pytest.mark.parametrize("sync", ["bsp", "asp", "sbp"])
def test_a_workers_exception_reaches_the_caller(sync):
    before = threading.active_count()
    with pytest.raises(KeyError, match="Raised in worker"):
        toy(gradients=lambda model, batch: batch["missing"], sync=sync)
    assert threading.active_count() <= before


def test_cores_are_divided_and_given_back():
    def blas():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before, during = blas(), []
    toy(numbers(2), gradients=lambda model, _: during.extend(blas()) or model)
    assert all(threads <= cores_each(2) for threads in during)
    assert blas() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sync": "ssp"}, "unknown sync"),
        ({"every": 0}, "number of batches"),
        ({"every": "often"}, "number of batches"),
        ({"sync": "sbp", "backups": 2}, "fewer backups"),
        ({"backups": 1}, "sbp"),
        ({"patience": 1}, "validate"),
        ({"resume": True}, "checkpoint"),
        ({"address": "127.0.0.1:1"}, "ray"),
        ({"update": None}, "not a function"),
        ({"model": "w"}, "list of numeric arrays"),
        ({"data": numbers(4).batch(2)}, "already in batches"),
        ({"data": numbers(4).take(0)}, "no rows"),
        ({"data": numbers(4).repeat()}, "never ends"),
        ({"gradients": lambda *_: [np.zeros(3)]}, "shape"),
        ({"gradients": lambda *_: [np.nan]}, "NaN"),
        ({"update": lambda *_: None}, "What `update` returns"),
        ({"validate": lambda _: None}, "validate must return"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(CoterieError, match=message):
        toy(**options)
