"""Fetch the wanted columns, still uninterpreted, from a data frame or a file."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from coterie.data.columns import Column, Notation
from coterie.data.schema import Reading, Roles, assign_roles, check_size
from coterie.data.spelling import spell
from coterie.data.stamp import Stamp
from coterie.errors import CoterieError


@dataclass(frozen=True)
class Source:
    roles: Roles
    columns: dict[str, Column]
    notation: Notation
    stamp: Stamp = field(default_factory=Stamp)


def from_memory(data: Any, settings: Reading) -> Source:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_pandas(data, settings)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _from_polars(data.lazy(), settings)
    if not hasattr(data, "__arrow_c_stream__"):
        raise CoterieError(
            f"A table is made from a pandas, Polars or Arrow table, not {type(data).__name__}. "
            "For a file, use Table.read(path, ...)."
        )
    try:
        return _from_polars(pl.DataFrame(data).lazy(), settings)
    except pl.exceptions.PolarsError as error:
        raise CoterieError(f"Cannot use this Arrow table: {error}") from None


def from_parquet(path: Path, settings: Reading) -> Source:
    try:
        with path.open("rb") as file:  # Polars would take a name for a pattern or a URL
            stamp = Stamp.read(file)
            scan = pl.scan_parquet(file, n_rows=settings.rows)
            check_size(rows=scan.select(pl.len()).collect().item())
            source = _from_polars(scan, settings)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CoterieError(f"This Parquet file is damaged ({error}). Export it again.") from None
    roles = replace(source.roles, text=source.roles.text | {*stamp.text})
    return replace(source, roles=roles, stamp=stamp)


def is_orc_file(path: Path) -> bool:
    """The mark is at both ends, which tells it from a CSV file whose first column is ORCID."""
    with path.open("rb") as file:
        start = file.read(3)
        file.seek(max(path.stat().st_size - 4, 0))
        return start == file.read(3) == b"ORC"


def from_orc(path: Path, settings: Reading) -> Source:
    import pyarrow as pa
    from pyarrow import orc

    with pa.OSFile(str(path)) as file:
        try:
            reader = orc.ORCFile(file)
            check_size(rows=min(reader.nrows, settings.rows or reader.nrows))
            check_size(columns=len(names := reader.schema.names))
            spelled = {name.strip(): name for name in names}
            roles = assign_roles([name.strip() for name in names], settings)
            wanted = [spelled[name] for name in roles.names]
            # Arrow would take a dot in a name for a step into a nested column.
            table = reader.read(None if any("." in name for name in wanted) else wanted)
            columns = [pl.Series(table[name].slice(0, settings.rows)) for name in wanted]
        except (OSError, ValueError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise CoterieError(f"This ORC file is damaged ({error}). Export it again.") from None
    return _typed(roles, columns, settings)


def is_record_file(path: Path) -> bool:
    """The format has no magic number, but starts with a length and JSON, or with a cipher's
    mark."""
    with path.open("rb") as file:
        start = file.read(9)
    return start[4:] == b"\0\0\0\0{" or start[4:8] == (0x7F3A5ED8).to_bytes(4, "little")


def from_records(path: Path, settings: Reading) -> Source:
    """An array of a fixed size is the features NAME_0, NAME_1 and so on, kept or dropped as
    NAME."""
    from coterie.data.records import convert  # Numba is slow to import
    from coterie.data.records.reader import Records

    key_file = None if settings.key_file is None else path.parent / settings.key_file
    records = Records(path, convert.read_key(key_file))
    names = assign_roles(list(records.fields), settings).names
    frame = pl.concat(convert.frames(records, names, flat=True, rows=settings.rows))
    return _from_polars(frame.lazy(), settings.model_copy(update={"columns": None, "drop": []}))


def _from_polars(frame: pl.LazyFrame, settings: Reading) -> Source:
    header = [name.strip() for name in frame.collect_schema()]
    check_size(columns=len(header))
    roles = assign_roles(header, settings)
    position = {name: index for index, name in enumerate(header)}
    chosen = frame.select(pl.nth([position[name] for name in roles.names]))
    columns = chosen.slice(0, settings.rows).collect().get_columns()
    return _typed(roles, columns, settings)


def _from_pandas(frame: Any, settings: Reading) -> Source:
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    named = (*settings.ids, settings.label, settings.weight, settings.offset, settings.exposure)
    if keys := [name for name in levels if name in named]:
        frame = frame.reset_index(keys)
    header = [str(name).strip() for name in frame.columns]
    check_size(columns=len(header))
    roles = assign_roles(header, settings)
    position = {name: index for index, name in enumerate(header)}
    columns = [_from_series(frame.iloc[: settings.rows, position[name]]) for name in roles.names]
    return _typed(roles, columns, settings)


def _from_series(series: Any) -> pl.Series:
    import pyarrow as pa

    try:
        column = pl.Series(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        # Objects of mixed types are judged as they would be in a CSV file.
        cells = zip(series, series.isna(), strict=True)
        return pl.Series([None if blank else str(cell) for cell, blank in cells], dtype=pl.String)
    return spell(column).cast(pl.Categorical) if series.dtype.name == "category" else column


def _typed(roles: Roles, columns: list[pl.Series], settings: Reading) -> Source:
    notation = Notation(decimal=settings.decimal, date_order=settings.date_order)
    return Source(roles, dict(zip(roles.names, columns, strict=True)), notation)
