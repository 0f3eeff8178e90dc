"""Turn a block of checked columns into framed records, a column at a time."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coterie.data.blocks import Column, Indices, Ragged
from coterie.data.records.header import ColumnType

Pieces: TypeAlias = Any  # an Arrow array with some bytes for each row

# By code: which of an integer's eight bytes are stored.
_KEPT = np.arange(8) < 2 ** np.arange(4)[:, None]
# By code byte: the bytes that its four integers take.
_STORED = sum(1 << (np.arange(256) >> shift & 3) for shift in (0, 2, 4, 6))
_GATHER_CODES = np.uint32(0x40100401)  # moves four bytes' low bits into the top byte


def encode(
    block: Mapping[str, Column], columns: Mapping[str, ColumnType], compress: bool
) -> tuple[Ragged, Ragged]:
    """Each row's blob record and raw record, with their length prefixes."""
    count = len(next(iter(block.values())))
    scalars = {name: block[name] for name, column in columns.items() if not column.is_blob}
    blobs = [_blob(block[name], compress) for name in columns if name not in scalars]
    if len(blobs) > 1:
        blobs = [[_lengths(pieces, ">u8"), *pieces] for pieces in blobs]
    blob = [piece for pieces in blobs for piece in pieces] or [_each(np.zeros(count, "<u4"))]
    return _framed(blob), _framed([_raw(scalars, count)])


def deal(records: Ragged, first: int, step: int) -> Ragged:
    """Every `step`th record, from `first` on."""
    if step == 1:
        return records
    rows = np.arange(first, len(records), step)
    return _records(_cut(records.values, records.offsets).take(rows))


def _raw(scalars: Mapping[str, Any], count: int) -> Pieces:
    pack = msgpack.Packer().pack
    if not scalars:
        return _listed([pack({"id": 0})] * count)
    lists = [values if isinstance(values, list) else values.tolist() for values in scalars.values()]
    maps = [pack(dict(zip(scalars, row, strict=True))) for row in zip(*lists, strict=True)]
    return _listed(maps)


def _blob(values: Column, compress: bool) -> list[Pieces]:
    if not isinstance(values, Ragged):
        return [_listed(values)]
    if compress and values.values.dtype.kind == "i":
        return _compressed(values.values, values.offsets)
    return [_cut(values.values, values.offsets * values.values.itemsize)]


def _compressed(values: NDArray[Any], offsets: Indices) -> list[Pieces]:
    """Each row's count, its two-bit codes, and its integers in the fewest bytes."""
    width = values.itemsize
    magnitudes = values ^ (values >> (8 * width - 1))
    codes = np.zeros(len(values), np.uint8)
    for bits in (7, 15, 31)[: width.bit_length() - 1]:
        codes += (magnitudes >= 1 << bits).view(np.uint8)
    kept = np.ascontiguousarray(_KEPT[:, :width]).view(f"u{width}").ravel().take(codes)
    stored = values.view(np.uint8).compress(kept.view(np.bool_))

    counts = np.diff(offsets)
    spare = -counts % 4
    padded = np.insert(codes, np.repeat(offsets[1:], spare), 0)
    code_bytes = (padded.view("<u4") * _GATHER_CODES >> 24).astype(np.uint8)
    spare_before = np.append(0, np.cumsum(spare))
    code_offsets = (offsets + spare_before) // 4
    ends = np.append(0, np.cumsum(np.take(_STORED, code_bytes)))[code_offsets] - spare_before
    return [_each(counts.astype(">u4")), _cut(code_bytes, code_offsets), _cut(stored, ends)]


def _framed(pieces: list[Pieces]) -> Ragged:
    nothing = _listed([b""])[0]
    return _records(pc.binary_join_element_wise(_lengths(pieces, "<u8"), *pieces, nothing))


def _records(pieces: Pieces) -> Ragged:
    return Ragged(np.frombuffer(pieces.buffers()[2], np.uint8), _offsets(pieces), (-1,))


def _lengths(pieces: list[Pieces], dtype: str) -> Pieces:
    return _each(np.diff(np.sum([_offsets(piece) for piece in pieces], axis=0)).astype(dtype))


def _offsets(pieces: Pieces) -> Indices:
    return np.frombuffer(pieces.buffers()[1], np.int64, len(pieces) + 1)


def _listed(values: Any) -> Pieces:
    # Not pa.array, which spends a quarter of a second on importing pandas.
    offsets = np.append(0, np.cumsum(np.fromiter(map(len, values), np.int64, len(values))))
    return _cut(np.frombuffer(b"".join(values), np.uint8), offsets)


def _each(numbers: NDArray[Any]) -> Pieces:
    return _cut(numbers, np.arange(len(numbers) + 1) * numbers.itemsize)


def _cut(data: NDArray[Any], offsets: Indices) -> Pieces:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
