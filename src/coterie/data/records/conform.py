"""Decide the columns of new record files, and hold every value to its column's type."""

import re
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from coterie.data.blocks import Column, Field, Ragged
from coterie.data.records.header import ColumnType
from coterie.errors import CoterieError

_BYTES = (bytes, bytearray)
_SEQUENCES = (list, tuple)


class Misfit(Exception):
    """Why some values do not belong in a column. The writer finds the row."""


def declared_columns(schema: Mapping[str, Any]) -> dict[str, ColumnType]:
    """From MindSpore's kind of schema, or from Fields."""
    if not isinstance(schema, Mapping) or not schema:
        raise CoterieError('Give at least one column, as in {"label": {"type": "int32"}}.')
    columns = {}
    for name, kind in schema.items():
        if not isinstance(name, str) or not re.fullmatch("[0-9A-Za-z_]+", name):
            raise CoterieError(
                f"A record file cannot have a column named {name!r}. "
                "Rename it, using only the letters A to Z and a to z, digits and underscores."
            )
        try:
            spec = _spec(kind) if isinstance(kind, Field) else kind
            columns[name] = ColumnType.model_validate(spec)
            if not isinstance(spec, ColumnType) and set(spec) - {"type", "shape"}:
                raise Misfit("only 'type' and 'shape' are understood")
        except (ValidationError, Misfit) as error:
            why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            raise CoterieError(
                f"Column {name!r} cannot be stored: {why.removeprefix('Value error, ')}. Give "
                'it a type in the schema, as in {"type": "float32", "shape": [-1]}.'
            ) from None
    return dict(sorted(columns.items()))


def infer_field(values: Column) -> Field:
    if isinstance(values, Ragged):
        return Field(values.values.dtype, tuple(None if n < 0 else n for n in values.shape))
    if isinstance(values, np.ndarray) and values.dtype != object:
        return Field(values.dtype, values.shape[1:])
    if isinstance(values[0], (str, *_BYTES)):
        return Field(str if isinstance(values[0], str) else bytes)
    try:
        arrays = [np.asarray(value) for value in values]
    except (TypeError, ValueError):
        return Field(object)
    arrays = [array for array in arrays if array.size] or arrays
    # Rows of another kind are left out here, so that they are reported with their numbers.
    alike = [a for a in arrays if a.dtype.kind in "iuf" and a.ndim == arrays[0].ndim]
    if not alike:
        return Field(arrays[0].dtype)
    shapes = {array.shape for array in alike}
    shape = [axis[0] if len(set(axis)) == 1 else 0 for axis in zip(*shapes, strict=True)]
    if shape and all(shape) and len(arrays) < len(values):
        shape[0] = 0
    return Field(np.result_type(*{a.dtype for a in alike}), tuple(n or None for n in shape))


def conform(values: Column, column: ColumnType) -> Column:
    """Text and bytes as a list, scalars as an array, and arrays as flat, Ragged rows."""
    if isinstance(values, np.ndarray) and values.dtype.kind not in "iuf":
        values = values.tolist() if values.dtype.kind in "OSUT" else list(values)
    if column.type in ("string", "bytes"):
        return _texts(values, (str,) if column.type == "string" else _BYTES)
    dtype = np.dtype(column.type).newbyteorder("<")
    if column.shape is not None:
        return _arrays(values, dtype, tuple(column.shape))
    if isinstance(values, Ragged) or (isinstance(values, np.ndarray) and values.ndim != 1):
        raise Misfit("expected one number, not an array")
    return _cast(values, dtype) if isinstance(values, np.ndarray) else _numbers(values, dtype)


def _spec(field: Field) -> dict[str, Any]:
    dtype = np.dtype(field.dtype)
    if dtype.kind in "iu":
        name = "int32" if np.can_cast(dtype, np.int32) else "int64"
    elif dtype.kind == "f":
        name = "float32" if dtype.itemsize <= 4 else "float64"
    elif dtype.kind in "SUT":
        name = "bytes" if dtype.kind == "S" else "string"
    else:
        raise Misfit(f"record files hold numbers, text and bytes, not {dtype} values")
    return {"type": name, "shape": [-1 if n is None else n for n in field.shape] or None}


def _texts(values: Column, kinds: tuple[type, ...]) -> list[Any]:
    if not isinstance(values, list):
        raise Misfit(f"expected {kinds[0].__name__}, not numbers")
    for kind in set(map(type, values)):
        if not issubclass(kind, kinds):
            raise Misfit(f"expected {kinds[0].__name__}, not {kind.__name__}")
    if str in kinds:
        try:
            "".join(values).encode()
        except UnicodeEncodeError:
            raise Misfit("the text is not valid Unicode") from None
    return values


def _arrays(values: Column, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Ragged:
    if isinstance(values, Ragged):
        sizes = np.diff(values.offsets)
        if values.offsets[0] < 0 or values.offsets[-1] > len(values.values) or sizes.min() < 0:
            raise Misfit("the offsets do not match the values")
        flat = _cast(values.values[values.offsets[0] : values.offsets[-1]], dtype)
        sizes = sizes * prod(flat.shape[1:])
        unit = abs(prod(values.shape))
        shapes = {tuple(n // unit if m < 0 else m for m in values.shape) for n in sizes.tolist()}
        if (sizes != unit if -1 not in values.shape else sizes % unit).any():
            raise Misfit(f"the number of values does not fit the shape {list(values.shape)}")
    elif isinstance(values, np.ndarray):
        flat, shapes = _cast(values, dtype), {values.shape[1:]}
        sizes = np.full(len(values), values[0].size)
    else:
        rows = [
            row if type(row) is np.ndarray and row.dtype == dtype else _array(row, dtype)
            for row in values
        ]
        shapes, sizes = {row.shape for row in rows}, np.array([row.size for row in rows])
        flat = np.concatenate(rows, axis=0 if {len(s) for s in shapes} == {1} else None)
    for found in shapes:
        fits = len(found) == len(shape) and all(
            m in (n, -1) for n, m in zip(found, shape, strict=True)
        )
        if not fits and not (found == (0,) and -1 in shape):
            raise Misfit(f"expected the shape {list(shape)}, not {list(found)}")
    return Ragged(np.ascontiguousarray(flat).ravel(), np.append(0, np.cumsum(sizes)), (-1,))


def _array(row: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    plain = isinstance(row, (*_SEQUENCES, int, float))
    if not plain and not hasattr(row, "__array__"):
        raise Misfit(f"expected an array, not {type(row).__name__}")
    try:
        # As objects, since NumPy would turn a True among numbers into 1.
        array = np.array(row, object) if plain else np.asanyarray(row)
    except (TypeError, ValueError, RuntimeError):
        raise Misfit("the value cannot be made into one array") from None
    if array.dtype == object:
        return _numbers(array.ravel().tolist(), dtype).reshape(array.shape)
    return _cast(array, dtype)


def _numbers(values: Sequence[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python has no float32, so single floats are rounded to it. Nothing else may change."""
    kinds = set(map(type, values))
    if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
        values = [np.asanyarray(v)[()] if hasattr(v, "__array__") else v for v in values]
        kinds = set(map(type, values))
    whole = {kind for kind in kinds if issubclass(kind, (int, np.integer))} - {bool, np.timedelta64}
    for kind in kinds - whole:
        if dtype.kind == "i" or not issubclass(kind, (float, np.floating)):
            raise Misfit(f"expected {dtype}, not {kind.__name__}")
    if kinds == whole:
        try:
            return _cast(np.fromiter(map(int, values), np.int64, len(values)), dtype)
        except OverflowError:
            raise Misfit("an integer is too large to store") from None
    if whole:
        _numbers([value for value in values if type(value) in whole], dtype)
    wide = np.array(values, np.float64)
    with np.errstate(over="ignore", under="ignore"):
        narrow = wide.astype(dtype)
    if (np.isinf(narrow) & np.isfinite(wide)).any():
        raise Misfit(f"a value is out of the range of {dtype}")
    return narrow


def _cast(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise Misfit("record files cannot hold masked values")
    array = np.asarray(array)
    if array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in "iu" + dtype.kind:
        raise Misfit(f"expected {dtype}, not {array.dtype}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        exact = np.array_equal(cast.astype(array.dtype), array, equal_nan=True)
    if dtype.kind == "i" and not (exact and np.array_equal(cast < 0, array < 0)):
        raise Misfit(f"a value is out of the range of {dtype}")
    if not exact:
        raise Misfit(f"{dtype} cannot hold every {array.dtype} value here exactly")
    return cast
