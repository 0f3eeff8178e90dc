"""Pipelines against the same steps on plain lists."""

import gc
import json
import pickle
import threading
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from coterie import CoterieError, Dataset, RecordWriter, RowError
from coterie.data.pipeline import order, sources


def numbers(count, start=0):
    return Dataset.from_arrays({"x": np.arange(start, start + count)})


def generated(count):
    return Dataset.from_generator(lambda: ({"x": np.int64(i)} for i in range(count)))


def xs(items):
    return [item["x"].tolist() for item in items]


def workers_alive():
    return sum(thread.name == "coterie-worker" for thread in threading.enumerate())


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"part{i}" for i in range(3)]
    for path, rows in zip(paths, (range(5), range(5, 25), range(25, 32)), strict=True):
        with RecordWriter(path) as writer:
            writer.write_columns({"x": np.array(rows), "label": ["abc"[i % 3] for i in rows]})
    return Dataset.from_records(paths)


STEPS = {
    "map": (lambda d, n: d.map(lambda r: {"x": r["x"] + n}), lambda v, n: [x + n for x in v]),
    "filter": (lambda d, n: d.filter(lambda r: r["x"] % n), lambda v, n: [x for x in v if x % n]),
    "take": (lambda d, n: d.take(4 * n), lambda v, n: v[: 4 * n]),
    "skip": (lambda d, n: d.skip(n), lambda v, n: v[n:]),
    "shard": (lambda d, n: d.shard(n, n // 2), lambda v, n: v[n // 2 :: n]),
    "repeat": (lambda d, n: d.repeat(n % 3 + 1), lambda v, n: v * (n % 3 + 1)),
    "concat": (lambda d, n: d.concat(numbers(n), d), lambda v, n: [*v, *range(n), *v]),
    "zip": (
        lambda d, n: numbers(5 * n).rename({"x": "y"}).zip(d).select("x"),
        lambda v, n: v[: 5 * n],
    ),
    "batch": (
        lambda d, n: d.batch(n).map(lambda r: {"x": r["x"].sum()}),
        lambda v, n: [sum(v[i : i + n]) for i in range(0, len(v), n)],
    ),
}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from([numbers, generated]),
    st.integers(0, 70),
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(1, 7)), max_size=5),
    st.integers(0, 2),
    st.integers(0, 60),
)
def test_any_pipeline_equals_its_plain_twin_and_resumes_exactly(source, count, steps, workers, cut):
    data, expected = source(count), list(range(count))
    for name, n in steps:
        data, expected = STEPS[name][0](data, n), STEPS[name][1](expected, n)
    assert xs(data.iterate(workers=workers)) == expected
    assert data.count() == len(expected)
    if expected:
        assert [data[cut % len(expected)]["x"], data[-1]["x"]] == [
            expected[cut % len(expected)],
            expected[-1],
        ]
    with data.iterate(2, workers=workers) as rows:
        seen, state = rows.next(cut), json.loads(json.dumps(rows.state))
    assert xs(seen) + xs(data.iterate(2, state=state)) == 2 * expected


@pytest.mark.parametrize("count", [1, 2, 1024, 1025, 50_001])
def test_a_shuffle_is_a_permutation_that_follows_seed_and_epoch(count):
    def epochs(seed, workers=0):
        rows = numbers(count).shuffle(seed).batch(999).iterate(2, workers=workers)
        return np.concatenate([batch["x"] for batch in rows]).reshape(2, -1)

    first, second = both = epochs(0)
    assert_array_equal(np.sort(both), [np.arange(count)] * 2)
    assert_array_equal(epochs(0, workers=3), both)
    if count > 1000:
        for other in (np.arange(count), second, epochs(1)[0], np.roll(first, 1)):
            assert abs(np.corrcoef(first, other)[0, 1]) < 4 / count**0.5


def test_every_row_is_as_likely_to_come_first():
    firsts = [order.permuted(np.zeros(1, np.int64), 1100, order.key_of(i))[0] for i in range(2200)]
    assert np.bincount(np.array(firsts) // 100).tolist() == pytest.approx([200] * 11, abs=50)


def test_shuffles_by_and_within_files(files):
    parts = [list(range(5)), list(range(5, 25)), list(range(25, 32))]
    within = xs(files.shuffle(0, by="within files"))
    assert (
        [sorted(within[p[0] : p[-1] + 1]) for p in parts]
        == parts
        != [within[:5], within[5:25], within[25:]]
    )
    orders = np.reshape(xs(files.shuffle(0, by="files").iterate(12)), (12, -1)).tolist()
    for found in orders:
        assert found == [x for part in sorted(parts, key=lambda p: found.index(p[0])) for x in part]
    assert len(set(map(tuple, orders))) > 2


def test_repeat_shuffles_each_pass_and_a_filter_can_be_shuffled():
    odd = numbers(200).filter(lambda row: row["x"] % 2).shuffle(3)
    twice = xs(odd.repeat(2))
    assert twice == xs(odd.iterate(2))
    assert sorted(twice[:100]) == sorted(twice[100:]) == list(range(1, 200, 2))
    assert twice[:100] != twice[100:]
    assert (
        xs(numbers(3).repeat().take(7)) == xs(generated(3).repeat().take(7)) == [0, 1, 2] * 2 + [0]
    )


@pytest.mark.parametrize("source", [numbers, generated])
def test_shards_are_disjoint_complete_and_can_be_evened_out(source):
    assert [xs(source(10).shard(4, i)) for i in range(4)] == [[0, 4, 8], [1, 5, 9], [2, 6], [3, 7]]
    padded = [source(10).shard(4, i, pad={"x": -1}) for i in range(4)]
    assert [xs(shard) for shard in padded] == [[0, 4, 8], [1, 5, 9], [2, 6, -1], [3, 7, -1]]
    assert next(iter(padded[3].batch(3)))["x"].dtype == np.int64


def test_sampling(files):
    assert xs(files.subset([7, 7, 0])) == [7, 7, 0]
    assert len(set(xs(files.sample(20, seed=1)))) == 20
    drawn = xs(files.sample(500, replace=True))
    assert (len(drawn), set(drawn)) == (500, set(range(32)))
    assert xs(files.per_class(2)) == [0, 3, 1, 4, 2, 5]
    random = list(files.shuffle(0).per_class(4).iterate(2))
    assert Counter(row["label"] for row in random) == dict.fromkeys("abc", 8)
    assert xs(random[:12]) != xs(random[12:])


def test_ragged_rows_are_padded_or_refused(tmp_path):
    rows = [{"x": np.arange(n, dtype=np.int32), "word": "w" * n} for n in (2, 0, 3, 1)]
    with RecordWriter(
        tmp_path / "r", {"x": {"type": "int32", "shape": [-1]}, "word": {"type": "string"}}
    ) as writer:
        writer.write(rows)
    for data in (Dataset.from_records(tmp_path / "r"), Dataset.from_generator(lambda: rows)):
        first, last = data.batch(3, pad={"x": -1})
        assert first["x"].tolist() == [[0, 1, -1], [-1, -1, -1], [0, 1, 2]]
        assert (first["x"].dtype, first["word"], last["x"].tolist()) == (
            np.int32,
            ["ww", "", "www"],
            [[0]],
        )
        assert data.shapes(estimate=True) == {"x": (None,), "word": ()}
        with pytest.raises(CoterieError, match="pad=0"):
            list(data.batch(3))
        with pytest.raises(CoterieError, match="does not fit"):
            list(data.batch(3, pad=0.5))


def test_select_reaches_the_reader(monkeypatch):
    asked, read = [], sources.Arrays.read
    monkeypatch.setattr(sources.Arrays, "read", lambda s, i, c: asked.append(c) or read(s, i, c))
    data = Dataset.from_arrays({"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    data = data.rename({"a": "z"}).shuffle(0).concat(data.rename({"a": "z"})).batch(2).repeat(1)
    assert [list(batch) for batch in data.select("c", "z")] == [["c", "z"]] * 2
    assert asked == [["c", "a"]] * 2


def test_questions_run_nothing(monkeypatch):
    data = Dataset.from_arrays({"x": np.zeros((10, 3), np.float32), "label": list("ababababac")})
    assert (data.num_classes(), data.batch(4).class_index()) == (3, {"a": 0, "b": 1, "c": 2})
    assert data.batch(4).shapes(estimate=True) == {"x": (None, 3), "label": (None,)}
    assert data.map(lambda row: {"y": row["x"][:2] > 0}).types == {"y": bool}
    monkeypatch.delattr(sources.Arrays, "read")
    data = data.shuffle(0).batch(4).repeat(3)
    assert (len(data), data.batch_size, data.repeat_count) == (9, 4, 3)
    assert (data.columns, data.types) == (["x", "label"], {"x": np.float32, "label": str})
    assert data.shapes() == {"x": (4, 3), "label": (4,)}
    with pytest.raises(TypeError, match=r"count\(\)"):
        len(data.filter(bool))


def test_forms_origins_and_times(files):
    assert next(files.iterate(form="tuple")) == ("a", 0)
    assert next(files.iterate(form="pairs")) == [("label", "a"), ("x", 0)]
    row = numbers(2).concat(files.select("x")).skip(8).with_origin()[0]
    assert (row["x"], row["file"][-5:], row["index"]) == (6, "part1", 1)
    rows = files.map(lambda row: time.sleep(0.002) or row).batch(8).iterate()
    assert len(list(rows)) == 4
    assert list(rows.seconds) == ["read", "map", "batch"]
    assert rows.seconds["map"] >= 32 * 0.002
    assert xs(pickle.loads(pickle.dumps(files.shuffle(1)))) == xs(files.shuffle(1))


def test_workers_come_and_go_without_changing_the_order_or_running_far_ahead():
    calls, seen = [], []
    rows = numbers(2000).map(lambda row: calls.append(0) or row).iterate()
    for count in (0, 4, 1, 0, 3):
        rows.workers = count
        seen += rows.next(300)
        time.sleep(0.02)
        assert len(calls) <= len(seen) + 9 * 32
    assert xs(seen + list(rows)) == list(range(2000))
    assert not workers_alive()


def test_automatic_workers_grow_while_the_consumer_waits_and_shrink_when_it_does_not():
    slow = threading.Event()
    slow.set()
    data = numbers(10**6).map(lambda row: (slow.is_set() and time.sleep(0.002)) or row)
    with data.iterate(workers="auto") as rows:
        while rows.workers < 3:
            next(rows)
        slow.clear()
        while rows.workers > 1:
            rows.next(32)
            time.sleep(0.02)
        assert rows.position < 10**6


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_reaches_the_consumer_with_its_row(files, workers):
    with pytest.raises(RowError, match=r"map failed at row 2 of .*part1: ZeroDivision") as caught:
        list(
            files.shuffle(0).map(lambda row: {"y": 1 // int(row["x"] - 7)}).iterate(workers=workers)
        )
    assert caught.value.row["x"] == 7
    assert not workers_alive()


def test_leaving_a_loop_early_leaks_nothing():
    gc.disable()
    try:
        for _ in numbers(10**5).map(dict).filter(bool).batch(3).iterate(workers=3):
            assert workers_alive() == 3
            break
        assert not workers_alive()
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: numbers(3).select("X"), "Did you mean 'x'"),
        (lambda: numbers(3).batch(0), "size is 0"),
        (lambda: numbers(3).shard(2, 2), "start at 0"),
        (lambda: numbers(3).subset([3]), "no row 3"),
        (lambda: numbers(3).zip(numbers(3)), "Rename one"),
        (lambda: generated(3).shuffle(), "record files first"),
        (lambda: numbers(3).take(2).shuffle(by="files"), "before any step"),
        (lambda: numbers(3).concat(Dataset.from_arrays({"x": [0.5]})), "Convert one"),
        (lambda: Dataset.from_arrays({"x": [1], "y": [1, 2]}), "differ in length"),
        (lambda: numbers(3).iterate(state=numbers(4).iterate().state), "another length"),
        (lambda: list(numbers(3).map(lambda row: row["x"])), "must return a dict"),
    ],
)
def test_mistakes_are_explained(build, message):
    with pytest.raises(CoterieError, match=message):
        build()
