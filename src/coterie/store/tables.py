"""A table on disk: Parquet that any tool can open, and a manifest with the columns' roles."""

from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import Field

from coterie.data.output import replacing_folder
from coterie.data.stamp import Stamp
from coterie.data.table import Schema, Table
from coterie.errors import CoterieError
from coterie.store.manifest import Manifest, read_manifest, write_manifest

_TABLE, _SPELLINGS = "table.parquet", "spellings.parquet"


class TableManifest(Manifest):
    kind: Literal["table"] = "table"
    version: int = 1
    table_schema: Schema = Field(alias="schema")  # pydantic keeps the plain name for itself
    rows: int
    spellings: list[str] = Field(default_factory=list)


def save_table(table: Table, folder: str | Path) -> None:
    manifest = TableManifest(schema=table.schema, rows=len(table), spellings=list(table.spellings))
    text = [name for name, kind in table.schema.features.items() if kind == "text"]
    with replacing_folder(folder) as new:
        _write(
            table.frame,
            new / _TABLE,
            Stamp(rules=table.rules, text=text, combine=table.schema.combine),
        )
        if table.spellings:
            _write(pl.DataFrame(table.spellings), new / _SPELLINGS, Stamp())
        write_manifest(new, manifest)


def load_table(folder: str | Path) -> Table:
    manifest = read_manifest(folder, TableManifest)
    frame, stamp = _read(Path(folder) / _TABLE, manifest.table_schema.names, manifest.rows)
    spellings = {}
    if manifest.spellings:
        words, _ = _read(Path(folder) / _SPELLINGS, manifest.spellings, manifest.rows)
        spellings = words.to_dict()
    return Table.from_parts(frame, manifest.table_schema, spellings, stamp.rules)


def _write(frame: pl.DataFrame, path: Path, stamp: Stamp) -> None:
    with path.open("wb") as file:
        try:
            frame.write_parquet(
                file, compression="lz4", statistics=False, metadata=stamp.to_metadata()
            )
        except pl.exceptions.PolarsError as error:  # how Polars reports a full disk
            raise OSError(str(error)) from error


def _read(path: Path, names: list[str], rows: int) -> tuple[pl.DataFrame, Stamp]:
    fix = "Restore it, or run the step that wrote it again."
    try:
        with path.open("rb") as file:
            stamp = Stamp.read(file)
            frame = pl.read_parquet(file)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CoterieError(f"{path} is missing or damaged ({error}). {fix}") from None
    if frame.columns != names or frame.height != rows:
        raise CoterieError(f"{path} does not match its manifest. {fix}")
    return frame, stamp
