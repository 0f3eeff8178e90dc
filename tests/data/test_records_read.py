import base64
import json
import os
import pickle
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from coterie.data.blocks import Field, Ragged
from coterie.data.records.header import parse_header, read_header
from coterie.data.records.reader import Records
from coterie.errors import CoterieError

SAMPLES = Path(__file__).parents[3] / "shared" / "formats" / "mindrecord"
NAMES = sorted(path.parent.name for path in SAMPLES.glob("*/expected.json"))
KEY = "0123456789abcdef"
pytestmark = pytest.mark.skipif(not NAMES, reason="the sample files are absent")


def sample(name):
    return SAMPLES / name / f"{name}.mindrecord"


def cells(column):
    if isinstance(column, Ragged):
        cuts = zip(column.offsets[:-1], column.offsets[1:], strict=True)
        return [column.values[start:end].reshape(column.shape) for start, end in cuts]
    return list(column)


def everything(records):
    block = records.read(np.arange(len(records)), list(records.fields))
    return {
        name: [cell if isinstance(cell, str | bytes) else cell.tobytes() for cell in cells(column)]
        for name, column in block.items()
    }


@pytest.fixture
def shards(tmp_path):
    """Four files of a set under a new name, without their indexes."""
    return [
        Path(shutil.copyfile(f"{sample('multi_shard')}{i}", tmp_path / f"x{i}")) for i in "0123"
    ]


@pytest.mark.parametrize("name", NAMES)
def test_samples_read_to_their_values_in_any_order(name):
    expected = json.loads((SAMPLES / name / "expected.json").read_text())
    given, folder = expected["open"], SAMPLES / name
    paths = folder / given if isinstance(given, str) else [folder / file for file in given]
    records = pickle.loads(pickle.dumps(Records(paths, expected.get("key"))))
    assert list(records.fields) == expected["columns"]
    assert [rows for _, rows in records.files] == expected["rows_per_file"]
    assert (records.version, records.index_fields) == (
        expected["version"],
        expected["index_fields"],
    )
    order = np.random.default_rng(0).permutation(np.arange(len(records)).repeat(2))
    for columns in [expected["columns"][::-1], *([column] for column in expected["columns"])]:
        block = records.read(order, columns)
        assert list(block) == columns
        for column in columns:
            kind = expected["schema"][column]["type"]
            for row, cell in zip(order, cells(block[column]), strict=True):
                value = expected["rows"][row][column]
                if kind in ("string", "bytes"):
                    assert cell == (
                        value if kind == "string" else base64.b64decode(value["base64"])
                    )
                    continue
                value = value if isinstance(value, dict) else {"data": value, "shape": ()}
                array = np.array(value["data"], kind).reshape(value["shape"])
                np.testing.assert_array_equal(cell, array, strict=True)


def test_fields_and_header():
    assert Records(sample("version2")).fields == {
        "a": Field(np.dtype("int32"), (None,)),
        "b": Field(np.dtype("int64"), (2,)),
        "id": Field(np.dtype("int32")),
    }
    path = sample("multi_page")
    data = path.read_bytes()
    written = read_header(path).to_bytes()
    assert json.loads(written[8:]) == json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    assert parse_header(written, path) == Records(path).header


def test_a_renamed_set_opens_whole_and_a_list_opens_as_given(shards):
    assert everything(Records(str(shards[2]))) == everything(Records(f"{sample('multi_shard')}0"))
    ids = [everything(Records([path]))["id"] for path in shards]
    listed = Records([shards[3], shards[1], shards[3]])
    assert everything(listed)["id"] == ids[3] + ids[1] + ids[3]


def test_a_renamed_file_opens_itself_not_its_namesake(tmp_path):
    shutil.copyfile(sample("strings"), tmp_path / "scalars.mindrecord")
    renamed = shutil.copyfile(sample("scalars"), tmp_path / "new")
    assert everything(Records(renamed)) == everything(Records(sample("scalars")))


def test_a_broken_set_says_what_is_wrong(shards):
    other = shards[1].rename(shards[1].with_name("other"))
    with pytest.raises(CoterieError, match="lacks x1"):
        Records(shards[0])
    with pytest.raises(CoterieError, match=r"written as multi_shard\.mindrecord1"):
        Records(other)
    shutil.copyfile(shards[2], shards[1])
    with pytest.raises(CoterieError, match="x1 is not file 1"):
        Records(shards[0])
    with pytest.raises(CoterieError, match="differ in their columns"):
        Records([shards[0], sample("scalars")])


@pytest.mark.parametrize(
    ("paths", "key", "message"),
    [
        (sample("encrypted"), None, "is encrypted"),
        (sample("encrypted"), KEY[::-1], "key is wrong"),
        (sample("encrypted"), "short", "16, 24 or 32"),
        (sample("scalars"), KEY, "not encrypted"),
        (f"{sample('scalars')}.db", None, "no MindRecord header"),
        (sample("absent"), None, "No such file"),
        (SAMPLES, None, "not a file"),
        ([], None, "No record files"),
        (3, None, "named by paths"),
    ],
)
def test_what_cannot_be_opened(paths, key, message):
    with pytest.raises(CoterieError, match=message):
        Records(paths, key)


def test_several_encrypted_blocks_with_long_nonces(tmp_path):
    plain, path, out = sample("multi_page").read_bytes(), tmp_path / "sealed", b""
    for start in range(0, len(plain), 100_000):
        iv = start.to_bytes(16, "little")
        sealed = AESGCM(KEY.encode()).encrypt(iv, plain[start : start + 100_000], None)
        size = len(sealed) - 16
        head = struct.pack("<I16sII16sI", 0x7F3A5ED8, sealed[size:], size + 24, 16, iv, size)
        out += struct.pack(">i", len(head) + size) + head + sealed[:size]
    path.write_bytes(out + b"\0\0\0\0AES-GCMENCRYPT")
    assert everything(Records(path, KEY)) == everything(Records(sample("multi_page")))


def test_unknown_rows_and_columns():
    records = Records(sample("version2"))
    for row in (-1, 5):
        with pytest.raises(CoterieError, match=f"no row {row}"):
            records.read(np.array([0, row]), ["id"])
    with pytest.raises(CoterieError, match="Did you mean 'id'"):
        records.read(np.array([0]), ["idd"])


def test_files_that_change_in_use(shards):
    records = Records([shards[0]])
    pickled = pickle.dumps(records)
    os.truncate(shards[0], 100)
    with pytest.raises(CoterieError, match="cut to byte 100"):
        everything(records)
    shutil.copyfile(shards[1], shards[0])
    with pytest.raises(CoterieError, match="have changed"):
        pickle.loads(pickled)


def test_many_files_hold_no_descriptors_and_threads_agree(tmp_path):
    paths = [tmp_path / str(number) for number in range(1000)]
    for path in paths:
        path.symlink_to(sample("version2"))
    before = len(list(Path("/dev/fd").iterdir()))
    records = Records(paths)
    assert len(list(Path("/dev/fd").iterdir())) <= before
    expected = {name: rows * 1000 for name, rows in everything(Records(paths[0])).items()}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(everything, [records] * 4)) == [expected] * 4
