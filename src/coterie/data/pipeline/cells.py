"""Cut, join and stack blocks of rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from coterie.arrays import Bytes, kernel
from coterie.data.blocks import Block, Column, Field, Indices, Ragged
from coterie.errors import CoterieError

# Every block carries each row's number in its source, under a name that no column can have.
# A batch has that of its first row.
ORIGIN = "\0origin"
Row = dict[str, Any]


def size(block: Block) -> int:
    return len(block[ORIGIN])


def origins(block: Block) -> Indices:
    return np.asarray(block[ORIGIN], np.int64)


def names(columns: Mapping[str, object]) -> list[str]:
    return [name for name in columns if name != ORIGIN]


def values(column: Column) -> Iterable[Any]:
    if not isinstance(column, Ragged):
        return column
    flat, shape = column.values, column.shape
    parts = (flat[start:stop] for start, stop in pairwise(column.offsets.tolist()))
    return parts if len(shape) == 1 else (part.reshape(shape) for part in parts)


def rows(block: Block) -> Iterator[Row]:
    keys = names(block)
    cells = zip(*(values(block[key]) for key in keys), strict=True) if keys else [()] * size(block)
    return (dict(zip(keys, row, strict=True)) for row in cells)


def from_rows(made: Sequence[Row], origin: Column) -> Block:
    """The rows must all have the first one's columns."""
    return {name: [row[name] for row in made] for name in (made[0] if made else ())} | {
        ORIGIN: origin
    }


def cut(column: Column, start: int, stop: int) -> Column:
    if isinstance(column, Ragged):
        return Ragged(column.values, column.offsets[start : stop + 1], column.shape)
    return column[start:stop]


def between(block: Block, start: int, stop: int) -> Block:
    return {name: cut(column, start, stop) for name, column in block.items()}


def gather(column: Column, indices: Indices) -> Column:
    if isinstance(column, list):
        return [column[index] for index in indices.tolist()]
    if isinstance(column, np.ndarray):
        return np.asarray(column).take(indices, axis=0)
    starts = column.offsets[indices]
    lengths = column.offsets[indices + 1] - starts
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return Ragged(np.asarray(column.values).take(places), offsets, column.shape)


def picked(block: Block, indices: Indices) -> Block:
    return {name: gather(column, indices) for name, column in block.items()}


def joined(blocks: Sequence[Block]) -> Block:
    blocks = [block for block in blocks if size(block)] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    for block in blocks:
        require_columns(block, blocks[0])
    return {name: _joined([block[name] for block in blocks]) for name in blocks[0]}


def _joined(columns: list[Column]) -> Column:
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and len({(a.dtype, a.shape[1:]) for a in arrays}) == 1:
        return np.concatenate(arrays)
    return list(chain.from_iterable(map(values, columns)))


def require_columns(found: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    if odd := (found.keys() ^ expected.keys()) - {ORIGIN}:
        raise CoterieError(
            f"Some rows have the column {min(odd)!r} and others do not. Give all the same columns."
        )


def stacked(name: str, column: Column, pad: Any) -> Any:
    """One batch of a column: an array if it holds numbers, else a list. `pad` may be None."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Ragged) and len(column.shape) == 1:
        flat, offsets = column.values, column.offsets
        longest = _longest(offsets)
        if longest * len(column) == offsets[-1] - offsets[0]:
            return flat[offsets[0] : offsets[-1]].reshape(len(column), longest)
        batch = _padding(name, (len(column), longest), flat.dtype, pad)
        _copy_rows(flat.view(np.uint8), offsets, flat.itemsize, batch.view(np.uint8))
        return batch
    cells = list(values(column))
    if isinstance(field_of(cells[0]).dtype, type):
        return cells
    arrays = [np.asarray(cell) for cell in cells]
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.array(arrays)
    if len(set(map(len, shapes))) > 1:
        raise CoterieError(
            f"Column {name!r} mixes arrays of different ranks. Reshape them in a map."
        )
    dtype = np.result_type(*{array.dtype for array in arrays if array.size} or [arrays[0].dtype])
    batch = _padding(name, (len(arrays), *np.max(list(shapes), axis=0)), dtype, pad)
    for target, array in zip(batch, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return batch


def _padding(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], pad: Any) -> Any:
    if pad is None:
        raise CoterieError(f"Rows of {name!r} differ in size. Pad them, as in batch(64, pad=0).")
    if pad == 0 and dtype.kind in "biuf":
        return np.zeros(shape, dtype)
    return np.full(shape, conformed(name, pad, Field(dtype)), dtype)


@kernel
def _longest(offsets: Indices) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return longest


@kernel
def _copy_rows(flat: Bytes, offsets: Indices, itemsize: int, batch: Bytes) -> None:
    for row in range(len(batch)):
        source, target = flat[offsets[row] * itemsize : offsets[row + 1] * itemsize], batch[row]
        for i in range(len(source)):
            target[i] = source[i]


# Loaded now, so that the first batch does not wait for them.
_copy_rows(
    np.zeros(0, np.uint8),
    np.zeros(1, np.int64),
    _longest(np.zeros(1, np.int64)),
    np.zeros((0, 0), np.uint8),
)


def conformed(name: str, value: Any, field: Field) -> Any:
    """A user's stand-in value as its column's type, if that loses nothing but float precision."""
    if isinstance(field.dtype, type):
        return value
    try:
        with np.errstate(invalid="ignore"):
            cast = np.asarray(value).astype(field.dtype)
        if field.dtype.kind == "f" or np.array_equal(cast, value):
            return cast[()]
    except (TypeError, ValueError):
        pass
    raise CoterieError(f"The padding {value!r} does not fit {name!r}, which holds {field.dtype}.")


def field_of(value: Any) -> Field:
    for kind in (str, bytes):
        if isinstance(value, kind):
            return Field(kind)
    if isinstance(value, list | tuple) and value:
        inner = set(map(field_of, value))
        if len({field.shape for field in inner}) > 1:
            return Field(type(value))
        if isinstance((first := field_of(value[0])).dtype, type):
            return Field(first.dtype, (len(value), *first.shape))
    array = np.asarray(value)
    return Field(type(value)) if array.dtype == object else Field(array.dtype, array.shape)
