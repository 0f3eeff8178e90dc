"""One party's rows: ids, features and perhaps a label."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coterie.data import columns, repeats, sources
from coterie.data.delimited import from_csv
from coterie.data.distdata.messages import is_json
from coterie.data.distdata.slices import from_distdata
from coterie.data.schema import Kind, Reading, Schema, TableSettings, check_size, find_column
from coterie.data.spelling import spell
from coterie.errors import CoterieError

__all__ = ["Schema", "Table", "TableSettings"]


class Table:
    """Made from pandas, Polars or Arrow data, with the keys of `TableSettings` as keywords.

    In `frame`, ids are String, number features Float64 and text features String; null is missing.
    `spellings` keeps the text of number columns that reads differently from the numbers ("01",
    "NA"), in case a model that was trained on another file knows the column as a category.
    `rules` are the fitted rules applied since the raw data, as JSON that this layer only carries.
    """

    frame: pl.DataFrame
    schema: Schema
    spellings: dict[str, pl.Series]
    rules: tuple[dict[str, Any], ...]

    def __init__(
        self, data: Any, *, id: str | list[str], known_text: Iterable[str] = (), **settings: Any
    ) -> None:
        parsed = _parse({"id": id, **settings}, known_text)
        _require_id(parsed)
        self._interpret(sources.from_memory(data, parsed), parsed)

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        *,
        id: str | list[str] | None = None,
        known_text: Iterable[str] = (),
        **settings: Any,
    ) -> Self:
        """Read a local CSV, gzipped CSV, Parquet, ORC or DistData file, whatever its name ends in.

        `known_text` names the features that were categories in training, if this file has them.
        """
        parsed = _parse({"id": id, **settings}, known_text)
        table = cls.__new__(cls)
        try:
            table._interpret(_open(Path(path), parsed), parsed)
        except OSError as error:
            problem = error.strerror or error
            raise CoterieError(f"Cannot read {path}: {problem}. Check the path.") from None
        except CoterieError as error:
            raise CoterieError(f"{path}: {error}") from None
        return table

    @classmethod
    def from_parts(
        cls,
        frame: pl.DataFrame,
        schema: Schema,
        spellings: Mapping[str, pl.Series] | None = None,
        rules: Iterable[dict[str, Any]] = (),
    ) -> Self:
        """Wrap a frame that is already in a table's form."""
        table = cls.__new__(cls)
        table.frame, table.schema, table.spellings = frame, schema, dict(spellings or {})
        table.rules = tuple(rules)
        return table

    def _interpret(self, source: sources.Source, settings: Reading) -> None:
        roles, notation = source.roles, source.notation
        rows = len(source.columns[roles.ids[0]])
        check_size(rows=rows)
        if not rows:
            raise CoterieError("The table has no rows. Check the export or query that made it.")
        done: dict[str, pl.Series] = {}
        self.spellings, self.rules = {}, source.stamp.rules
        for name in roles.names:
            column = source.columns.pop(name)  # frees each raw column as soon as it is converted
            if name in roles.ids:
                assert isinstance(column, pl.Series)
                done[name] = columns.as_ids(name, column, notation)
            elif name in roles.amounts.values():
                done[name] = columns.as_numbers(name, column, notation)
            elif name in roles.text:
                done[name] = columns.as_texts(name, column)
            elif name == roles.label:
                done[name] = columns.as_label(name, column, notation)
            else:
                done[name], spelled = columns.infer(name, column, notation)
                if name in roles.numbers and done[name].dtype == pl.String:
                    done[name] = columns.as_numbers(name, column, notation)
                if spelled is not None:
                    self.spellings[name] = spelled
        self.frame = pl.DataFrame(done)
        self.schema = Schema(
            ids=roles.ids,
            features={name: _kind(done[name]) for name in roles.features},
            layout=settings.layout,
            label=roles.label,
            positive=None if settings.positive is None else str(settings.positive),
            combine=source.stamp.combine,
            **roles.amounts,
        )
        if settings.duplicates == "refuse":
            self.require_unique_ids(notation.place)
        elif settings.duplicates != "keep":
            single = self._one_row_per_id(settings)
            self.frame, self.schema, self.spellings = single.frame, single.schema, single.spellings

    def _one_row_per_id(self, settings: Reading) -> Self:
        frame, ids, features = self.frame, self.schema.ids, dict(self.schema.features)
        names = [name for name in self.schema.names if name not in ids]
        ways = {find_column(name, names, "combine"): way for name, way in settings.combine.items()}
        for name, way in ways.items():
            if way != "count" and frame[name].dtype == pl.String:
                raise CoterieError(
                    f"Column {name!r} holds text, which has no {way}. Take it out of `combine`."
                )
        features |= {name: "number" for name in ways if name in features}
        rows = repeats.kept_rows(frame.select(ids), settings.duplicates)
        if rows.is_empty():
            raise CoterieError('Every id is repeated, so duplicates = "drop" leaves no rows.')
        merged = {name: way for name, way in ways.items() if name in features}
        self.schema = self.schema.model_copy(update={"combine": self.schema.combine | merged})
        return self.with_frame(repeats.combined(frame, ids, ways), features).take(rows.to_numpy())

    def __len__(self) -> int:
        return self.frame.height

    @property
    def horizontal(self) -> bool:
        return self.schema.layout == "horizontal"

    def __repr__(self) -> str:
        kinds = list(self.schema.features.values())
        label = "no label" if self.schema.label is None else f"label {self.schema.label!r}"
        return (
            f"<Table: {len(self):,} rows, id {' + '.join(map(repr, self.schema.ids))}, "
            f"{kinds.count('number')} number and {kinds.count('text')} text features, {label}>"
        )

    def take(self, row_indices: NDArray[np.integer[Any]]) -> Self:
        rows = pl.Series(row_indices, dtype=pl.get_index_type())
        spellings = {name: words.gather(rows) for name, words in self.spellings.items()}
        # Gathering from one chunk is three times as fast, and only one column is copied at a time.
        frame = pl.DataFrame([column.rechunk().gather(rows) for column in self.frame])
        return self.from_parts(frame, self.schema, spellings, self.rules)

    def with_frame(
        self,
        frame: pl.DataFrame,
        features: Mapping[str, Kind] | None = None,
        rules: Iterable[dict[str, Any]] | None = None,
    ) -> Self:
        """Other values in the same roles; pass all `features` or `rules` if those have changed."""
        schema = self.schema
        if features is not None:
            schema = schema.model_copy(update={"features": dict(features)})
        frame = pl.DataFrame([frame.get_column(name) for name in schema.names])
        spellings = {
            name: words
            for name, words in self.spellings.items()
            if name in schema.features and frame[name].equals(self.frame[name])
        }
        return self.from_parts(frame, schema, spellings, self.rules if rules is None else rules)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, NaN where missing, whatever it was taken for. May be read-only."""
        column = self.frame[find_column(name, self.schema.names)]
        if column.dtype == pl.String:
            column = columns.as_numbers(column.name, column, columns.Notation(place=self.place))
        return column.cast(pl.Float64).to_numpy()

    def texts(self, name: str) -> pl.Series:
        """A column as it was written, null where blank, whatever it was taken for."""
        name = find_column(name, self.schema.names)
        return spell(self.spellings.get(name, self.frame[name])).alias(name)

    def digest(self) -> bytes:
        """Changes with any cell, role or rule, and perhaps with the version of Polars."""
        digest = hashlib.sha256(json.dumps([self.schema.model_dump(), self.rules]).encode())
        for frame in self.frame, *(words.to_frame() for words in self.spellings.values()):
            digest.update(frame.hash_rows().to_numpy().tobytes())
        return digest.digest()

    def place(self, row: int) -> str:
        """Point at a row in a message; after a join, only its id leads back to the file."""
        return f"{columns.row_number(row)} (id {self._id_at(row)})"

    def require_unique_ids(self, place: Callable[[int], str] = columns.row_number) -> None:
        keys = pl.DataFrame([self.frame[name] for name in self.schema.ids])
        hashes = np.sort(keys.hash_rows().to_numpy())
        if (hashes[1:] != hashes[:-1]).all():  # distinct hashes prove distinct ids, quickly
            return
        repeated = keys.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
        if len(repeated):
            raise CoterieError(
                f"Ids must be unique, but an earlier row's id is repeated in {len(repeated):,} of "
                f"{len(self):,} rows, for example {self._id_at(repeated[0])} at "
                f'{place(repeated[0])}. Set duplicates = "first" or "last" to keep one row for '
                'each id, or "drop" to keep none, or add the column that tells them apart to `id`.'
            )

    def _id_at(self, row: int) -> str:
        return " + ".join(repr(self.frame[name][int(row)]) for name in self.schema.ids)


def _parse(settings: Mapping[str, Any], known_text: Iterable[str]) -> Reading:
    given = {key: value for key, value in settings.items() if value is not None}
    return Reading.parse({**given, "known_text": list(known_text)}, "table")


def _require_id(settings: Reading) -> None:
    if not settings.ids:
        raise CoterieError("table.id is missing; add it.")


def _open(path: Path, settings: Reading) -> sources.Source:
    if path.exists() and not path.is_file():
        raise CoterieError("This is not a file. Name one CSV or Parquet file.")
    with path.open("rb") as file:
        magic = file.read(4)
    records = sources.is_record_file(path)  # whose first bytes, a length, can look like anything
    named_json = path.suffix.lower() == ".json" and not settings.ids
    if named_json or (not records and is_json(path)):
        return from_distdata(path, settings)
    _require_id(settings)
    if records:
        return sources.from_records(path, settings)
    if sources.is_orc_file(path):
        return sources.from_orc(path, settings)
    if magic.startswith(b"PAR1"):
        return sources.from_parquet(path, settings)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CoterieError("This is a workbook or a zip archive. Save the table as CSV or Parquet.")
    return from_csv(path, settings)


def _kind(column: pl.Series) -> Kind:
    return "text" if column.dtype == pl.String else "number"
