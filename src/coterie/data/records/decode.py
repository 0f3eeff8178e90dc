"""From located records to columns. Sizes are checked against the bytes before any allocation."""

from collections.abc import Collection
from math import prod

import numpy as np

from coterie.arrays import Ints
from coterie.data.blocks import Block, Column, Ragged
from coterie.data.records import kernels
from coterie.data.records.header import PREFIX, ColumnType, Header
from coterie.data.records.locate import Payloads
from coterie.data.records.mapping import Mapped

COUNT = 4  # bytes of the count before compressed integers
KINDS = {
    "int32": kernels.INT32,
    "int64": kernels.INT64,
    "float32": kernels.FLOAT,
    "float64": kernels.FLOAT,
    "string": kernels.TEXT,
}


def _is_compressed(header: Header, column: ColumnType) -> bool:
    return header.version == "3.0" and column.type.startswith("int")


def blob_length(header: Header) -> int | None:
    """The length of every blob record, if the schema fixes it."""
    columns = [header.columns[name] for name in header.blob_fields]
    length = PREFIX * len(columns) if len(columns) > 1 else 0
    for column in columns:
        if column.shape is None or -1 in column.shape or _is_compressed(header, column):
            return None
        length += prod(column.shape) * np.dtype(column.type).itemsize
    return length if columns else 4


def scalars(mapped: Mapped, header: Header, found: Payloads, wanted: Collection[str]) -> Block:
    types = {name: column.type for name, column in header.columns.items() if not column.is_blob}
    slots, used = {}, 0
    for name in wanted:
        slots[name] = used
        used += 2 if types[name] == "string" else 1
    plan = np.array([(KINDS[kind], len(name), slots.get(name, -1)) for name, kind in types.items()])
    names = np.frombuffer("".join(types).encode(), np.uint8)
    out = np.empty((used, len(found.rows)), np.int64)
    bad = kernels.unpack_scalars(mapped.data, found.starts, found.ends, names, plan, out)
    found.check(bad, "its scalar values do not match the schema")

    block: Block = {}
    for name, slot in slots.items():
        if types[name] == "string":
            block[name] = _text(mapped, found._replace(starts=out[slot], ends=out[slot + 1]), name)
        else:
            values = (
                out[slot].view(np.float64) if KINDS[types[name]] == kernels.FLOAT else out[slot]
            )
            with np.errstate(over="ignore", invalid="ignore"):
                block[name] = values.astype(types[name])
    return block


def blobs(mapped: Mapped, header: Header, found: Payloads, wanted: Collection[str]) -> Block:
    names = header.blob_fields
    if len(names) == 1:
        return {names[0]: _blob(mapped, header, found, names[0])}
    cuts = np.empty((len(names) + 1, len(found.rows)), np.int64)
    bad = kernels.split_blobs(mapped.data, found.starts, found.ends, cuts)
    found.check(bad, "a column has a false length")
    return {
        name: _blob(mapped, header, found._replace(starts=cuts[i] + PREFIX, ends=cuts[i + 1]), name)
        for i, name in enumerate(names)
        if name in wanted
    }


def _bytes(mapped: Mapped, found: Payloads) -> list[bytes]:
    memory, starts, ends = mapped.memory, found.starts.tolist(), found.ends.tolist()
    return [memory[start:end] for start, end in zip(starts, ends, strict=True)]


def _text(mapped: Mapped, found: Payloads, name: str) -> list[str]:
    cells = _bytes(mapped, found)
    try:
        return list(map(bytes.decode, cells))
    except UnicodeDecodeError as error:
        raise found.fault(cells.index(error.object), f"{name!r} is not UTF-8 text") from None


def _blob(mapped: Mapped, header: Header, found: Payloads, name: str) -> Column:
    column = header.columns[name]
    if column.shape is None:
        return _bytes(mapped, found)
    dtype, shape, sizes = np.dtype(column.type), tuple(column.shape), found.ends - found.starts
    compressed, false_length = _is_compressed(header, column), f"{name!r} has a false length"
    if compressed:
        counts: Ints = mapped.words[found.starts].astype(np.uint32).byteswap().astype(np.int64)
        found.refuse(COUNT + (counts + 3 >> 2) + counts > sizes, false_length)
    else:
        counts = sizes // dtype.itemsize
        found.refuse(counts * dtype.itemsize != sizes, false_length)
    unit = abs(prod(shape))
    misfit = counts % unit != 0 if -1 in shape else counts != unit
    found.refuse(misfit, f"{name!r} does not have the shape {column.shape}")

    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    values = np.empty(offsets[-1], dtype)
    if compressed:
        bad = kernels.expand_integers(
            mapped.data, mapped.words, found.starts + COUNT, found.ends, offsets, values
        )
        found.check(bad, f"{name!r} does not hold compressed {dtype} values")
    else:
        kernels.copy_rows(mapped.data, found.starts, found.ends, values.view(np.uint8))
    return Ragged(values, offsets, shape) if -1 in shape else values.reshape(len(counts), *shape)
