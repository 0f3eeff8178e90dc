import errno
import os
import pickle
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from coterie.data.blocks import Field, Ragged
from coterie.data.records import writer as writing
from coterie.data.records.encode import encode
from coterie.data.records.header import ColumnType, read_header
from coterie.data.records.reader import Records
from coterie.data.records.writer import RecordWriter
from coterie.errors import CoterieError

SAMPLES = Path(__file__).parents[3] / "shared/formats/mindrecord"
SCHEMA = {
    "label": {"type": "int32"},
    "big": {"type": "int64"},
    "half": {"type": "float32"},
    "score": {"type": "float64"},
    "Text": {"type": "string"},
    "data": {"type": "bytes"},
    "tokens": {"type": "int32", "shape": [-1]},
    "pairs": {"type": "int64", "shape": [-1, 2]},
    "grid": {"type": "float32", "shape": [2, 3]},
    "wave": {"type": "float64", "shape": [-1]},
}


def make_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "label": i % 7 - 3,
            "big": int(rng.integers(-(2**63), 2**63)) >> i % 64,
            "half": i + 0.5,
            "score": [0.1 + i, np.nan, np.inf, -np.inf][i % 4],
            "Text": "é'" * (i % 40),
            "data": rng.bytes(i % 300),
            "tokens": rng.integers(-(2**31), 2**31, i % 9, np.int32) >> i % 32,
            "pairs": rng.integers(-(2**63), 2**63, (i % 4, 2)) >> i % 64,
            "grid": rng.random((2, 3), np.float32),
            "wave": rng.normal(size=i % 3),
        }
        for i in range(count)
    ]


def write(path, rows, schema=None, **options):
    with RecordWriter(path, schema, **options) as writer:
        writer.write(rows)
    return writer.files[0]


def read(path):
    records = Records(path)
    block = records.read(np.arange(len(records)), list(records.fields))

    def value(column, i):
        if isinstance(column, Ragged):
            return column.values[column.offsets[i] : column.offsets[i + 1]].reshape(column.shape)
        return column[i]

    return [{name: value(block[name], i) for name in block} for i in range(len(records))]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert set(ours) == set(theirs)
        for name, value in theirs.items():
            if isinstance(value, str | bytes):
                assert ours[name] == value
            else:
                assert_array_equal(ours[name], value)


def dealt(rows, shards):
    return [row for shard in range(shards) for row in rows[shard::shards]]


def numbered(numbers):
    return [{"n": n} for n in numbers]


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(writing, "PAGE_SIZE", 1 << 15)
    monkeypatch.setattr(writing, "HEADER_SIZE", 1 << 14)


@pytest.mark.parametrize("shards", [1, 3, 11])
def test_rows_of_every_type_read_back_after_an_append(tmp_path, small_pages, shards):
    rows = make_rows(500)
    write(tmp_path / "x", rows[:200], SCHEMA, shards=shards, index=["label", "score"])
    first = write(tmp_path / "x", iter(rows[200:]), append=True)
    assert_same(read(first), dealt(rows, shards))
    assert len(list(tmp_path.iterdir())) == 2 * shards
    with closing(sqlite3.connect(f"{first}.db")) as index:
        labels = [label for (label,) in index.execute("SELECT label_0 FROM INDEXES")]
    assert labels == [row["label"] for row in rows[::shards]]


def test_integers_take_the_fewest_bytes():
    values = Ragged(np.array([1, -200, 70000, 2**40]), np.array([0, 4, 4]), (-1,))
    blobs, _ = encode({"x": values}, {"x": ColumnType(type="int64", shape=[-1])}, True)
    assert blobs.values.tobytes() == bytes.fromhex(
        "1400000000000000 00000004 1b 01 38ff 70110100 0000000000010000 0400000000000000 00000000"
    )


def test_pages_and_header_grow_to_fit(tmp_path, small_pages):
    rows = [{"data": bytes([i]) * 40_000 * (i > 2), "text": "a" * 300 * i} for i in range(250)]
    first = write(tmp_path / "x", rows[:3], shards=2)
    write(first, rows[3:], append=True)
    assert_same(read(first), dealt(rows, 2))
    assert read_header(first).header_size > 1 << 14


def test_columns_and_inferred_types(tmp_path):
    ragged = Ragged(np.arange(10, dtype=np.int16), np.array([2, 6, 6, 8]), (-1, 2))
    with RecordWriter(tmp_path / "x") as writer:
        writer.write_columns({"r": ragged, "s": np.array(["a", "", "c"]), "x": np.eye(3)[:, ::2]})
        writer.write([{"r": [[1, 2]], "s": "d", "x": [1, 0.5]}])
    fields = Records(tmp_path / "x").fields
    assert fields["r"] == Field(np.dtype("int32"), (None, 2))
    assert fields["x"] == Field(np.dtype("float64"), (2,))
    rows = read(tmp_path / "x")
    assert [row["r"].tolist() for row in rows] == [[[2, 3], [4, 5]], [], [[6, 7]], [[1, 2]]]
    assert [row["x"].tolist() for row in rows] == [[1, 0], [0, 0], [0, 1], [1, 0.5]]
    assert_same(read(write(tmp_path / "y", rows, fields)), rows)


@pytest.mark.parametrize("rows", [[], [{"x": []}], [{"x": []}, {"x": [5]}]])
def test_empty_files_and_values(tmp_path, rows):
    assert_same(read(write(tmp_path / "x", rows, {"x": SCHEMA["tokens"]}, shards=3)), rows)


def test_a_generator_may_reuse_its_row(tmp_path):
    def rows():
        row = {"x": np.zeros(2)}
        for _ in range(3):
            row["x"] += 1
            yield row

    assert_same(read(write(tmp_path / "x", rows())), [{"x": [n, n]} for n in (1, 2, 3)])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("label", v) for v in (True, 1.0, 2**31, "1", None, [1], np.ones(1, int))],
        *[("big", v) for v in (2**63, np.uint64(2**63))],
        *[("half", v) for v in (1e39, 2**24 + 1, np.True_)],
        *[("Text", v) for v in (b"a", "\ud800", 1)],
        *[("tokens", v) for v in ([1, True], np.ones(2), np.array([2**31]), [[1]], 3, b"a")],
        ("tokens", np.array([2**31], np.uint32)),
        ("tokens", np.ma.array([1, 2], mask=[0, 1])),
        *[("grid", v) for v in (np.zeros((3, 2)), np.full((2, 3), 0.1), [[1, 2, 3], [1]])],
        ("data", "text"),
        ("extra", 1),
        ("wave", ...),
    ],
)
def test_a_mistyped_row_is_named_and_nothing_is_written(tmp_path, name, value):
    rows = make_rows(30)
    rows[21][name] = value
    if value is ...:
        del rows[21][name]
    with pytest.raises(CoterieError, match=f"row 21 .*column '{name}'"):
        write(tmp_path / "x", rows, SCHEMA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": {"a b": {"type": "int32"}}}, "named 'a b'"),
        ({"schema": {"a": {"type": "bool"}}}, "Column 'a'"),
        ({"schema": {"a": {"type": "int32", "shape": [-1, -1]}}}, "at most one"),
        ({"schema": SCHEMA, "index": ["lable"]}, "Did you mean 'label'"),
        ({"schema": SCHEMA, "index": ["grid"]}, "single numbers"),
        ({"schema": SCHEMA, "index": ["big", "big"]}, "duplicate"),
        ({"shards": 0}, "shards"),
    ],
)
def test_bad_settings_are_refused_at_once(tmp_path, options, message):
    with pytest.raises(CoterieError, match=message):
        RecordWriter(tmp_path / "x", **options)


def test_a_set_is_replaced_only_on_request_and_by_one_writer(tmp_path):
    path = tmp_path / "x"
    write(path, numbered(range(5)), shards=3).chmod(0o600)
    with pytest.raises(CoterieError, match="already exists"):
        RecordWriter(path)
    with RecordWriter(path, overwrite=True) as writer:
        with pytest.raises(CoterieError, match="Another writer"):
            RecordWriter(tmp_path / "x1", append=True)
        writer.write(numbered([9]))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["x", "x.db"]
    assert read(path) == numbered([9])
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_caught_error_cannot_end_in_a_partial_commit(tmp_path):
    path = write(tmp_path / "x", numbered([1]))
    with pytest.raises(CoterieError, match="abandoned"), RecordWriter(path, append=True) as writer:
        writer.write(numbered([2]))
        with pytest.raises(CoterieError, match="row 1 "):
            writer.write(numbered(["3"]))
    assert read(path) == numbered([1])


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failure_at_any_step_leaves_all_the_old_or_all_the_new(tmp_path, mode, killed):
    old = dealt(numbered(range(4)), 2)
    new = dealt(numbered(range(0 if mode == "append" else 4, 8)), 2)
    seen = []

    def look(folder):
        seen.append(read(folder / "x0"))
        assert seen[-1] in (old, new)
        RecordWriter(folder / "x", append=True).abort()
        assert read(folder / "x1") == seen[-1]
        assert [file.is_symlink() for file in folder.iterdir()] == [False] * 4

    def attempt(folder, failing_step):
        """Copies the folder as a kill would leave it, or fails as a full disk would."""
        steps = []

        def watched(call):
            def step(*args, **kwargs):
                steps.append(call)
                if len(steps) == failing_step:
                    if not killed:
                        raise OSError(errno.ENOSPC, "No space left on device")
                    subprocess.run(["cp", "-PR", folder, f"{folder}-killed"], check=True)
                return call(*args, **kwargs)

            return step

        write(folder / "x", numbered(range(4)), shards=2)
        with pytest.MonkeyPatch.context() as patch:
            for name in ("replace", "link", "symlink", "fsync"):
                patch.setattr(os, name, watched(getattr(os, name)))
            try:
                write(folder / "x", numbered(range(4, 8)), shards=2, **{mode: True})
            except CoterieError as error:
                assert "No space" in str(error)
        return len(steps)

    for step in range(1, attempt(tmp_path / "whole", 0) + 1):
        attempt(tmp_path / str(step), step)
        look(tmp_path / (f"{step}-killed" if killed else str(step)))
    assert seen[0] == old and seen[-1] == new


def appended_sample(name, folder):
    """MindSpore's files with their own rows added again, and the rows that they should hold."""
    if not SAMPLES.exists():
        pytest.skip("the sample files are absent")
    shutil.copytree(SAMPLES / name, folder)
    first = min(folder.glob("*.db")).with_suffix("")
    rows, shards = (
        read(first),
        [read([file.with_suffix("")]) for file in sorted(folder.glob("*.db"))],
    )
    write(first, rows, append=True)
    for number, row in enumerate(rows, len(rows)):
        shards[number % len(shards)].append(row)
    return first, [row for shard in shards for row in shard]


APPENDABLE = ["version2", "multi_page", "multi_shard", "appended", "index_fields", "empty_shard"]


@pytest.mark.parametrize("name", [*APPENDABLE, "no_rows"])
def test_appending_to_mindspores_files(tmp_path, name):
    first, expected = appended_sample(name, tmp_path / name)
    assert_same(read(first), expected)


READ_WITH_MINDSPORE = """
import pickle, sys
import mindspore.dataset as ds
from mindspore.mindrecord import FileReader
found = []
for path in sys.argv[2:]:
    rows = list(FileReader(path, num_consumer=1).get_next())
    rows = [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in r.items()} for r in rows]
    data = ds.MindDataset(path, shuffle=False, num_parallel_workers=1)
    assert sum(1 for _ in data.create_tuple_iterator(num_epochs=1, output_numpy=True)) == len(rows)
    found.append(rows)
data = ds.MindDataset(sys.argv[2], ["label", "score"], shuffle=False, num_parallel_workers=1)
indexed = data.create_dict_iterator(num_epochs=1, output_numpy=True)
found.append([{"label": row["label"].item()} for row in indexed])
with open(sys.argv[1], "wb") as file:
    pickle.dump(found, file)
"""


@pytest.mark.skipif("COTERIE_MINDSPORE_PYTHON" not in os.environ, reason="needs MindSpore")
def test_mindspore_reads_what_we_write(tmp_path):
    rows = make_rows(400)
    write(tmp_path / "all", rows[:100], SCHEMA, shards=3, index=["label", "score", "Text"])
    cases = {write(tmp_path / "all", rows[100:], append=True): dealt(rows, 3)}
    for name in ("label", "tokens"):
        alone = [{name: row[name]} for row in rows]
        cases[write(tmp_path / name, alone)] = alone
    large = [{"data": bytes([n]) * (n << 20), "n": n} for n in range(1, 7)]
    cases[write(tmp_path / "large", large)] = large
    cases |= dict(appended_sample(name, tmp_path / name) for name in APPENDABLE)
    python, output = os.environ["COTERIE_MINDSPORE_PYTHON"], tmp_path / "found"
    subprocess.run([python, "-c", READ_WITH_MINDSPORE, output, *cases], check=True)
    *found, labels = pickle.loads(output.read_bytes())
    for theirs, ours in zip(found, cases.values(), strict=True):
        for their_row, our_row in zip(theirs, ours, strict=True):
            for name, value in our_row.items():
                if np.size(value) == 0:  # a list keeps no shape
                    assert their_row[name] == []
                    their_row[name] = value
        assert_same(theirs, ours)
    assert labels == [{"label": row["label"]} for row in dealt(rows, 3)]
