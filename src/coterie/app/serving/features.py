"""Read the ids and raw features of a request as the cells of a file are read."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from coterie.app.serving.holdings import Holdings, Id
from coterie.data import columns
from coterie.data.schema import Kind, fold
from coterie.data.table import Table
from coterie.errors import CoterieError, suggestion
from coterie.learn.models import Inputs

Cell = bool | float | str | None
_THOUSANDS_OR_DECIMALS = re.compile(r"[^,.]*\d,\d{3}[^\d,.]*")
_DAY_OR_MONTH_FIRST = re.compile(r"\s*(?:(?:0?[1-9]|1[0-2])[-/. ]+){2}\d\d")


class Reader:
    def __init__(self, holdings: Holdings) -> None:
        self._model, schema, source = holdings.model, holdings.schema, holdings.source
        amounts = [name for name in (schema.offset, schema.exposure) if name]
        roles, text = set(map(fold, [*schema.ids, *amounts])), self._model.text_columns_
        features: dict[str, Kind] = {
            name: "text" if name in text else "number"
            for name in sorted(self._model.raw_columns_)
            if fold(name) not in roles
        }
        self.ids, self.kinds = schema.ids, features | dict.fromkeys(amounts, "number")
        self._schema = schema.model_copy(
            update={"features": features, "label": None, "positive": None, "weight": None}
        )
        self._spelled = {fold(name): name for name in self.kinds}
        self._unused = set(map(fold, schema.features)) - self._spelled.keys()
        # A fixed mark, so that no row has a say in how another is read.
        self._notation = columns.Notation(source.decimal or ".", date_order=source.date_order)
        self._mark_is_stated = source.decimal is not None

    def id(self, given: str | Sequence[str]) -> Id:
        parts = [given] if isinstance(given, str) else given
        if len(parts) != len(self.ids):
            raise CoterieError(f"`id` takes one text for each of {self.ids}, not {len(parts)}.")
        if not all(part.isascii() and part and part == part.strip() for part in parts):
            parts = columns.as_texts("id", pl.Series(parts, dtype=pl.String)).to_list()
            if None in parts:
                raise CoterieError("`id` is blank. Fill it in.")
        return tuple(parts)

    def named(self, given: Mapping[str, Cell]) -> dict[str, Cell]:
        """The features as the model spells them, once all are there with the right types."""
        cells: dict[str, Cell] = {}
        for key, cell in given.items():
            name = key if key in self.kinds else self._spelled.get(fold(key))
            if name is None:
                if fold(key) in self._unused:
                    continue
                raise CoterieError(f"Unknown feature {key!r}. {suggestion(key, self.kinds)}")
            if name in cells:
                raise CoterieError(f"Feature {name!r} is given twice. Keep one.")
            if self.kinds[name] == "text" and not isinstance(cell, str | None):
                raise CoterieError(f"Feature {name!r} is a category. Send it as a string.")
            cells[name] = cell
        if missing := [name for name in self.kinds if name not in cells]:
            raise CoterieError(
                f"Missing features: {', '.join(missing[:20])}. Send null for an unknown value."
            )
        return cells

    def parse_numbers(self, rows: Sequence[dict[str, Cell]]) -> None:
        """Replace the numbers and dates that one request wrote as text."""
        for name, kind in self.kinds.items():
            written = [row for row in rows if kind == "number" and isinstance(row[name], str)]
            if not written:
                continue
            words = [str(row[name]) for row in written]
            if not self._mark_is_stated and any(map(_THOUSANDS_OR_DECIMALS.fullmatch, words)):
                raise CoterieError(
                    f"Feature {name!r} has a comma that can be read in two ways. Send a JSON "
                    "number, or set `decimal` in the job's table."
                )
            # Apart, or another row's 25/04/2020 would settle how 03/04/2020 is read.
            groups: dict[bool, list[dict[str, Cell]]] = {}
            for row, word in zip(written, words, strict=True):
                groups.setdefault(bool(_DAY_OR_MONTH_FIRST.match(word)), []).append(row)
            for group in groups.values():
                texts = pl.Series([row[name] for row in group])
                numbers = columns.as_numbers(name, texts, self._notation)
                for row, number in zip(group, numbers, strict=True):
                    row[name] = number

    def inputs(self, ids: Sequence[Id], rows: Sequence[Mapping[str, Cell]]) -> Inputs:
        found = [
            pl.Series(name, [key[place] if key else "" for key in ids], pl.String)
            for place, name in enumerate(self.ids)
        ]
        for name, kind in self.kinds.items():
            cells = [row[name] for row in rows]
            if kind == "text":
                found.append(columns.as_texts(name, pl.Series(name, cells, pl.String)))
            else:
                found.append(pl.Series(name, cells, pl.Float64))
        return self._model.inputs(Table.from_parts(pl.DataFrame(found), self._schema))
