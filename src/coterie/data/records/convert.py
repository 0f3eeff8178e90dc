"""Record files to and from tables, a block at a time."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coterie.data.blocks import Column, Field, Ragged, Source
from coterie.data.output import defused, replacing_file
from coterie.data.pipeline.tabular import Tabular
from coterie.data.records.reader import Records
from coterie.data.records.writer import RecordWriter
from coterie.errors import CoterieError, suggestion
from coterie.progress import track

_BLOCK_BYTES = 16 << 20


def read_key(file: Path | None) -> bytes | None:
    """From a file, since a command line or a job file is no place for a secret."""
    return None if file is None else file.read_bytes().rstrip(b"\r\n")


def frames(
    records: Source, columns: Sequence[str], flat: bool, rows: int | None = None
) -> Iterator[pl.DataFrame]:
    """If `flat`, an array of a fixed size becomes columns NAME_0, NAME_1 and so on."""
    for name in columns if flat else ():
        if (field := records.fields[name]).dtype is bytes or None in field.shape:
            raise CoterieError(
                f"Column {name!r} holds bytes, or arrays that vary in size, and a flat table "
                "cannot. Leave it out by naming only the others (--column, or a table's `columns`)."
            )
    for block in _blocks(records, columns, rows):
        series = [
            s for name in columns for s in _series(name, records.fields[name], block[name], flat)
        ]
        if len({s.name for s in series}) < len(series):
            raise CoterieError(
                "An array's NAME_0, NAME_1, ... clash with another column. Leave one out."
            )
        yield pl.DataFrame(series)


def to_table(records: Records, target: Path, columns: Sequence[str] | None = None) -> None:
    """Parquet if the name ends in .parquet, else CSV."""
    import pyarrow.parquet as pq

    parquet, writer = target.suffix.lower() == ".parquet", None
    with replacing_file(target) as file:
        for index, frame in enumerate(frames(records, _chosen(records, columns), not parquet)):
            if parquet:
                table = frame.to_arrow()
                writer = writer or pq.ParquetWriter(file, table.schema)
                writer.write_table(table)
            else:
                defused(frame).write_csv(file, include_header=not index)
        if writer:
            writer.close()


def to_records(
    table: Tabular, target: Path, columns: Sequence[str] | None = None, **options: Any
) -> dict[str, str]:
    """Returns the columns that had to be renamed, as the format allows few characters."""
    names = {name: re.sub(r"[^0-9A-Za-z_]", "_", name) for name in _chosen(table, columns)}
    if len(set(names.values())) < len(names):
        raise CoterieError(
            "Record files allow only A to Z, digits and '_' in names, which makes two of these "
            "columns alike. Rename them first."
        )
    schema = {new: _stored(table.fields[name]) for name, new in names.items()}
    with RecordWriter(target, schema, **options) as writer:
        for block in _blocks(table, list(names)):
            writer.write_columns(
                {new: _cast(block[name], schema[new]) for name, new in names.items()}
            )
    return {name: new for name, new in names.items() if name != new}


def _chosen(source: Source, columns: Sequence[str] | None) -> list[str]:
    for name in columns or ():
        if name not in source.fields:
            raise CoterieError(f"There is no column {name!r}. {suggestion(name, source.fields)}")
    return list(dict.fromkeys(columns or source.fields))


def _blocks(
    source: Source, columns: Sequence[str], most: int | None = None
) -> Iterator[Mapping[str, Column]]:
    """At least one, so that an empty table keeps its columns."""
    rows, step = (
        sum(count for _, count in source.files),
        max(_BLOCK_BYTES // max(source.row_bytes, 64), 1),
    )
    rows = min(rows, most or rows)
    for start in track(range(0, max(rows, 1), step), "reading rows"):
        yield source.read(np.arange(start, min(start + step, rows)), columns)


def _series(name: str, field: Field, column: Column, flat: bool) -> list[pl.Series]:
    if isinstance(column, list):
        return [pl.Series(name, column, pl.String if field.dtype is str else pl.Binary)]
    if isinstance(column, Ragged):
        import pyarrow as pa

        if column.shape[0] == -1:  # else a row's values stay flat, in C order
            inner = pl.Series(column.values.reshape(-1, *column.shape[1:])).to_arrow()
            offsets = column.offsets // math.prod(column.shape[1:])
            return [pl.Series(name, pa.LargeListArray.from_arrays(offsets, inner))]
        return [pl.Series(name, pa.LargeListArray.from_arrays(column.offsets, column.values))]
    if flat and field.shape:
        parts = column.reshape(len(column), math.prod(column.shape[1:])).T
        return [pl.Series(f"{name}_{index}", part) for index, part in enumerate(parts)]
    return [pl.Series(name, column)]


def _stored(field: Field) -> Field:
    """The format's narrowest type that loses nothing. Dates become text."""
    if isinstance(field.dtype, type):
        return field
    if field.dtype.kind in "mM":
        return Field(str)
    kinds = ("float32", "float64") if field.dtype.kind == "f" else ("int32", "int64")
    return Field(np.dtype(kinds[not np.can_cast(field.dtype, kinds[0])]), field.shape)


def _cast(column: Column, field: Field) -> Column:
    if isinstance(column, Ragged):
        return Ragged(np.asarray(_cast(column.values, field)), column.offsets, column.shape)
    if isinstance(column, np.ndarray) and field.dtype is str:
        return ["" if text == "NaT" else text for text in column.astype(str).tolist()]
    # The writer checks any range, but takes no bool for a number.
    return (
        column.astype(np.int32)
        if isinstance(column, np.ndarray) and column.dtype == bool
        else column
    )
