"""CSV and Parquet files as a `Source`.

Neither format can be read in any order, so the columns that are asked for are copied, on first use
and a batch at a time, to mapped temporary files. Memory stays small, and shuffling costs nothing.
"""

import math
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, Protocol, Self

import numpy as np
import polars as pl

from coterie.data.blocks import Block, Field, Indices, Ragged
from coterie.data.pipeline import cells
from coterie.data.pipeline.frames import CsvFile, ParquetFile
from coterie.errors import CoterieError


class _File(Protocol):
    path: Path
    rows: int
    schema: dict[str, pl.DataType]

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]: ...


class Tabular:
    row_bytes = 512

    def __init__(self, files: Sequence[_File]) -> None:
        if not files:
            raise CoterieError("The list of files is empty. Name at least one.")
        self._files, self.files = files, [(str(file.path), file.rows) for file in files]
        try:
            empties = [pl.DataFrame(schema=file.schema) for file in files]
            for empty in empties:
                cells.require_columns(empty.schema, empties[0].schema)
            self._schema = pl.concat(empties, how="diagonal_relaxed").schema
        except pl.exceptions.PolarsError as error:
            raise CoterieError(f"The files hold different types in one column ({error}).") from None
        self.fields = {name: _field(kind) for name, kind in self._schema.items()}
        self._lock, self._mapped = threading.Lock(), dict[str, Ragged | np.ndarray[Any, Any]]()

    @classmethod
    def csv(cls, paths: Any, **how: Any) -> Self:
        return cls._opened(CsvFile, paths, **how)

    @classmethod
    def parquet(cls, paths: Any) -> Self:
        return cls._opened(ParquetFile, paths)

    @classmethod
    def _opened(cls, kind: Any, paths: Any, **how: Any) -> Self:
        files = []
        for path in [paths] if isinstance(paths, str | PathLike) else paths:
            with _explaining(path):
                files.append(kind(Path(path), **how))
        return cls(files)

    def __reduce__(self) -> tuple[type, tuple[Sequence[_File]]]:
        return Tabular, (self._files,)

    def read(self, indices: Indices, columns: Sequence[str]) -> Block:
        with self._lock:
            if missing := [name for name in columns if name not in self._mapped]:
                self._spool(missing)
        block = {name: cells.gather(self._mapped[name], indices) for name in columns}
        for name in columns:
            if (kind := self.fields[name].dtype) in (str, bytes):
                found = [cell.tobytes() for cell in cells.values(block[name])]
                block[name] = [cell.decode() for cell in found] if kind is str else found
        return block

    def _spool(self, columns: list[str]) -> None:
        with ExitStack() as stack:
            spools = {
                n: [stack.enter_context(tempfile.TemporaryFile()) for _ in "vl"] for n in columns
            }
            for file in self._files:
                with _explaining(file.path):
                    for frame in file.frames(columns):
                        for name, (values, lengths) in spools.items():
                            _write(
                                frame[name].cast(self._schema[name]),
                                self.fields[name],
                                values,
                                lengths,
                            )
            for name, (values, lengths) in spools.items():
                self._mapped[name] = _mapped(self.fields[name], values, lengths)


def _field(kind: pl.DataType) -> Field:
    if isinstance(kind, pl.List | pl.Array):
        inner = _field(pl.Series(dtype=kind.inner).dtype)
        if isinstance(inner.dtype, type) or None in inner.shape:
            return Field(object)
        return Field(inner.dtype, (kind.size if isinstance(kind, pl.Array) else None, *inner.shape))
    if kind in (pl.String, pl.Categorical, pl.Enum, pl.Null, pl.Binary):
        return Field(bytes if kind == pl.Binary else str)
    dtype = pl.Series(dtype=pl.Float64 if kind.is_decimal() else kind).to_numpy().dtype
    return Field(object if dtype.kind == "O" or kind.is_nested() else dtype)


def _write(column: pl.Series, field: Field, values: IO[bytes], lengths: IO[bytes]) -> None:
    if field.dtype is object:
        raise CoterieError(f"Column {column.name!r} holds {column.dtype}. Select other columns.")
    if isinstance(field.dtype, type):
        text = (
            (column if field.dtype is bytes else column.cast(pl.String))
            .cast(pl.Binary)
            .fill_null(b"")
        )
        values.write(b"".join(text.to_list()))
        lengths.write(text.bin.size().to_numpy().astype(np.int64).tobytes())
        return
    if None in field.shape:
        lengths.write(column.list.len().fill_null(0).to_numpy().astype(np.int64).tobytes())
        column = column.filter(column.list.len() > 0).explode()
    array = (column.cast(pl.Float64) if column.dtype.is_decimal() else column).to_numpy()
    if len(array) and array.dtype != field.dtype:
        raise CoterieError(
            f"The arrays in column {column.name!r} have missing values. Fill them in."
        )
    values.write(np.ascontiguousarray(array).tobytes())


def _mapped(field: Field, values: IO[bytes], lengths: IO[bytes]) -> Ragged | np.ndarray[Any, Any]:
    def view(file: IO[bytes], dtype: Any) -> Any:
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.zeros(0, dtype)

    text, shape = isinstance(field.dtype, type), tuple(size or -1 for size in field.shape)
    flat = view(values, np.uint8 if text else field.dtype)
    if not text and -1 not in shape:
        return np.asarray(flat).reshape(-1, *shape)
    offsets = np.concatenate([[0], np.cumsum(view(lengths, np.int64))]) * math.prod(shape[1:])
    return Ragged(flat, offsets, shape or (-1,))


@contextmanager
def _explaining(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CoterieError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise CoterieError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (CoterieError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CoterieError(f"{path}: {error}") from None
