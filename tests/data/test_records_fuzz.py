"""Damaged files are read or refused, and nothing else.

For a longer run set COTERIE_FUZZ_ROUNDS, and NUMBA_BOUNDSCHECK=1 with an empty NUMBA_CACHE_DIR.
"""

import os
import random
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from coterie.data.records.header import read_header
from coterie.data.records.reader import Records
from coterie.errors import CoterieError

SAMPLES = Path(__file__).parents[3] / "shared" / "formats" / "mindrecord"
NAMES = sorted(folder.name for folder in SAMPLES.glob("*/"))
KEY = "0123456789abcdef"
ROUNDS = int(os.environ.get("COTERIE_FUZZ_ROUNDS", 100))
EDGES = [0, 1, 7, 8, 255, 32768, 2**31 - 1, 2**32 - 1, 2**47, 2**63 - 1, 2**63, 2**64 - 8]
pytestmark = pytest.mark.skipif(not NAMES, reason="the sample files are absent")


def sample(name):
    return min((SAMPLES / name).glob("*.mindrecord*"))


def read_all(path, key=None):
    records = Records([path], key)
    return records.read(np.arange(len(records)), list(records.fields))


def mutate(rng, data, used):
    """Change a byte, a length or a number in the header, or cut the file short."""
    start, end = rng.choice(used)
    at = rng.randrange(start, min(end, start + 64) if rng.random() < 0.3 else end)
    text = data[8 : used[0][1]]
    match rng.randrange(8):
        case 0:
            return data[:at]
        case 1 | 2 if numbers := list(re.finditer(rb"(?<=[:\[,])-?\d+", text)):
            number = rng.choice(numbers)
            value = rng.choice([*EDGES, -1, int(number[0]) - 1, int(number[0]) + 1])
            text = text[: number.start()] + b"%d" % value + text[number.end() :]
            at, new = 0, len(text).to_bytes(8, "little") + text
        case 3 | 4:
            new = rng.choice(EDGES).to_bytes(8, rng.choice(["little", "big"]))
        case _:
            new = rng.randbytes(1)
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize("name", NAMES)
def test_mutations(name, tmp_path):
    source = sample(name)
    data, key, path = source.read_bytes(), None, tmp_path / "mutant"
    if name == "encrypted":
        key, used = KEY, [(0, 64), (0, len(data))]
    else:
        header = read_header(source)
        pages = [(header.page_start(page.page_id), page.page_size) for page in header.pages]
        used = [(0, 8 + int.from_bytes(data[:8], "little")), *((at, at + n) for at, n in pages)]
    rng, refused = random.Random(name), 0
    read_all(source, key)
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path.unlink(missing_ok=True)
            path.write_bytes(mutate(rng, data, used))
            try:
                read_all(path, key)
            except CoterieError as error:
                assert str(path) in str(error)
                assert re.search(r"(byte|page|row) \d+|the header", str(error))
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert refused > ROUNDS // 10


@pytest.mark.parametrize("name", ["multi_page", "scalars", "encrypted"])
def test_a_cut_file_is_refused_at_opening(name, tmp_path):
    data, path = sample(name).read_bytes(), tmp_path / "cut"
    for size in [0, 4, 8, 9, 100, *range(16384, len(data), 5000), len(data) - 1]:
        path.write_bytes(data[:size])
        with pytest.raises(CoterieError, match=r"cut .*byte \d+"):
            Records(path, KEY if name == "encrypted" else None)


def test_a_false_count_names_its_row_and_page(tmp_path):
    data, path = bytearray(sample("ints_single").read_bytes()), tmp_path / "false"
    second = 16384 + 8 + int.from_bytes(data[16384:16392], "little")
    data[second + 8 : second + 12] = b"\xff" * 4
    path.write_bytes(data)
    with pytest.raises(CoterieError, match=r"row 1 \(page 0\): 'ids' has a false length"):
        read_all(path)
