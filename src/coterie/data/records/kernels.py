"""The loops that decode records. They trust nothing that they read.

`data` is the mapped bytes, and `words[i]` the little-endian int64 at byte i. A row's bytes are
`[starts[i], ends[i])`, within a page that is known to lie in its file. Each kernel returns the
position of the first row that is damaged, or SOUND.
"""

from typing import Any

import numpy as np

from coterie.arrays import Array, Bytes, Ints, kernel
from coterie.data.records.header import PREFIX

SOUND = -1
INT32, INT64, FLOAT, TEXT = range(4)  # kinds of scalar column
SIZES = 1 << np.arange(4)  # of a compressed integer, by its code
SPARE_BITS = 64 - 8 * SIZES


@kernel
def _big_endian(data: Bytes, start: int, end: int) -> int:
    value = 0
    for at in range(start, end):
        value = value << 8 | data[at]
    return value


@kernel
def mark_records(words: Ints, start: int, end: int, rows: int, shift: int, marks: Array) -> int:
    """Walk a row group, which its records must fill, and note where every 2**shift-th starts."""
    at = start
    for row in range(rows):
        length = words[at]
        if length < 0 or length > end - at - PREFIX:
            return row
        if row >> shift << shift == row:
            marks[row >> shift] = at - start
        at += PREFIX + length
    return SOUND if at == end else rows - 1


@kernel
def find_records(words: Ints, hops: Ints, starts: Ints, ends: Ints) -> int:
    """From a record at `starts` in a group that runs to `ends`, to the payload `hops` further."""
    for row in range(len(starts)):
        start = end = starts[row]
        for _ in range(hops[row] + 1):
            start, length = end + PREFIX, words[end]
            if length < 0 or length > ends[row] - start:
                return row
            end = start + length
        starts[row], ends[row] = start, end
    return SOUND


@kernel
def split_blobs(data: Bytes, starts: Ints, ends: Ints, cuts: Ints) -> int:
    """Column c of row i is `[cuts[c, i] + PREFIX, cuts[c + 1, i])`."""
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        cuts[0, row] = at
        for column in range(1, len(cuts)):
            length = _big_endian(data, at, at + PREFIX)
            if length < 0 or length > end - at - PREFIX:
                return row
            at += PREFIX + length
            cuts[column, row] = at
        if at != end:
            return row
    return SOUND


@kernel
def copy_rows(data: Bytes, starts: Ints, ends: Ints, out: Bytes) -> None:
    used = 0
    for row in range(len(starts)):
        source, target = data[starts[row] : ends[row]], out[used:]
        for at in range(min(len(source), len(target))):
            target[at] = source[at]
        used += len(source)


@kernel
def _integer(words: Ints, codes: int, place: int, at: int, end: int) -> tuple[int, int]:
    """The value with the `place`-th of four codes, and its end, without a branch."""
    code = codes >> (6 - 2 * place) & 3
    size, spare = SIZES[code], SPARE_BITS[code]
    # An unsigned index is not tested for counting from the end.
    return words[np.uint64(min(at, end))] << spare >> spare, at + size


@kernel
def expand_integers(
    data: Bytes, words: Ints, starts: Ints, ends: Ints, offsets: Ints, out: Array
) -> int:
    """2-bit codes, then values of 2**code bytes. The caller has checked that the codes fit."""
    for row in range(len(starts)):
        values = out[offsets[row] : offsets[row + 1]]
        codes = data[starts[row] : starts[row] + (len(values) + 3 >> 2)]
        at, end, lost = starts[row] + len(codes), ends[row], 0
        whole = len(values) >> 2
        for group in range(whole):  # four at a time, which the compiler unrolls
            code = codes[group]
            for i in range(4):
                value, at = _integer(words, code, i, at, end)
                place = np.uint64(4 * group + i)
                values[place] = value
                lost |= values[place] ^ value
        for i in range(len(values) & 3):
            value, at = _integer(words, codes[whole], i, at, end)
            values[4 * whole + i] = value
            lost |= values[4 * whole + i] ^ value
        if at != end or lost:
            return row
    return SOUND


@kernel
def _token(data: Bytes, at: int) -> tuple[int, Any, int]:
    """A MessagePack value's tag, its number (a length, an integer or a float's bits), its end."""
    tag: Any = np.int64(data[at])
    if tag < 0x80 or tag >= 0xE0:  # a small integer
        return 0xD3, tag - (tag >> 7 << 8), at + 1
    if tag < 0x90:  # a small map
        return 0xDF, tag & 15, at + 1
    if 0xA0 <= tag < 0xC0:  # short text
        return 0xDB, tag & 31, at + 1
    if 0xCA <= tag <= 0xD3:  # floats, unsigned integers, signed integers
        size = 1 << (tag & 3)
        number = _big_endian(data, at + 1, at + 1 + size)
        if tag >= 0xD0:
            number = number << (64 - 8 * size) >> (64 - 8 * size)
        whole = tag >= 0xD0 or (tag >= 0xCC and number >= 0)
        return 0xD3 if whole else tag, number, at + 1 + size
    if 0xD9 <= tag <= 0xDB or 0xDE <= tag <= 0xDF:
        size = 1 << (tag - 0xD9 if tag <= 0xDB else tag - 0xDD)
        return (
            0xDB if tag <= 0xDB else 0xDF,
            _big_endian(data, at + 1, at + 1 + size),
            at + 1 + size,
        )
    return 0, 0, at + 1


@kernel
def unpack_scalars(
    data: Bytes, starts: Ints, ends: Ints, names: Bytes, plan: Ints, out: Ints
) -> int:
    """Parse MessagePack maps. `plan` has each column's kind, name length and row of `out` (or -1).

    `out` gets integers, the bits of float64s, or for text two rows: its starts and its ends.
    """
    for row in range(len(starts)):
        end, name = ends[row], 0
        tag, number, at = _token(data, starts[row])
        if tag != 0xDF or number != len(plan):
            return row
        for column in range(len(plan)):
            kind, length, slot = plan[column, 0], plan[column, 1], plan[column, 2]
            tag, number, at = _token(data, min(at, end))
            if tag != 0xDB or number != length or at + length >= end:
                return row
            for i in range(length):
                if data[at + i] != names[name + i]:
                    return row
            name += length
            tag, number, at = _token(data, at + length)
            if kind == TEXT:
                if tag != 0xDB:
                    return row
                number, at = at, at + number
                if slot >= 0:
                    out[slot + 1, row] = at
            elif kind != FLOAT:
                if tag != 0xD3 or (kind == INT32 and np.int32(number) != number):
                    return row
            elif tag == 0xCA:
                number = np.float64(np.uint32(number).view(np.float32)).view(np.int64)
            elif tag == 0xD3:
                number = np.float64(number).view(np.int64)
            elif tag != 0xCB:
                return row
            if slot >= 0:
                out[slot, row] = number
        if at != end:
            return row
    return SOUND


def _load() -> None:
    """Load every kernel now, with the types of real calls, so that the first read is quick."""
    data = np.frombuffer(bytes(16), np.uint8)
    words = np.ndarray(9, np.int64, data, strides=(1,))
    none, table = np.empty(0, np.int64), np.empty((0, 0), np.int64)
    mark_records(words, 0, 0, 0, 0, np.empty(0, np.uint32))
    find_records(words, none, none, none)
    split_blobs(data, none, none, table)
    copy_rows(data, none, none, np.empty(0, np.uint8))
    unpack_scalars(data, none, none, data, table, table)
    for dtype in (np.int32, np.int64):
        expand_integers(data, words, none, none, none, np.empty(0, dtype))


_load()
