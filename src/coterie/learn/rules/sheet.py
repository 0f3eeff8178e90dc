"""A table while rules change it, column by column, without copying the others."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator

from coterie.arrays import Floats
from coterie.data.schema import Kind, check_size, find_column
from coterie.data.spelling import spell
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.rules import sql

Names = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class Sheet:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.features = dict(table.schema.features)
        self.roles = [name for name in table.schema.names if name not in self.features]
        self._written: dict[str, pl.Series] = {}

    def find(self, wanted: Iterable[str] | None, kind: Kind | None = None) -> list[str]:
        """The features that a user means: those named, or else all of one kind."""
        if wanted is None:
            return [name for name, found in self.features.items() if kind in (None, found)]
        known = [*self.features, *self.roles]
        names = list(dict.fromkeys(find_column(name, known, "columns") for name in wanted))
        for name in names:
            self._require_no_role(name)
            if kind == "number" and self.features[name] == "text":
                raise CoterieError(
                    f"Column {name!r} holds text, and this rule takes numbers. Leave it out."
                )
        return names

    def read(self, name: str, kind: Kind) -> pl.Series:
        """A column as the kind that it was when the rule was fitted."""
        if (column := self._written.get(name)) is not None:
            return spell(column) if kind == "text" else column
        if kind == "text":
            return self.table.texts(name)
        return pl.Series(name, self.table.numbers(name), nan_to_null=True)

    def numbers(self, name: str) -> Floats:
        return self.read(name, "number").to_numpy()

    def kinds_in(self, expression: str) -> dict[str, Kind]:
        """The columns that an expression reads."""
        kinds = {name: _kind(self.table.frame[name]) for name in self.roles} | self.features
        names = [find_column(name, list(kinds)) for name in sql.columns_in(expression)]
        return {name: kinds[name] for name in names}

    def evaluate(self, expression: str, kinds: Mapping[str, Kind]) -> pl.Series:
        columns = {name: self.read(name, kind) for name, kind in kinds.items()}
        return sql.evaluate(expression, columns, len(self.table))

    def write(self, name: str, column: pl.Series | Floats) -> None:
        self._require_no_role(name)
        if not isinstance(column, pl.Series):
            column = pl.Series(column, dtype=pl.Float64, nan_to_null=True)
        self._written[name], self.features[name] = column.alias(name), _kind(column)
        check_size(columns=len(self.features))

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.features.pop(name, None)
            self._written.pop(name, None)

    def finish(self, rules: Iterable[dict[str, Any]]) -> Table:
        """The new table, which records that it has been through `rules` as well."""
        frame = pl.DataFrame(self.table.frame.to_dict() | self._written)
        return self.table.with_frame(frame, self.features, [*self.table.rules, *rules])

    def _require_no_role(self, name: str) -> None:
        if name in self.roles:
            raise CoterieError(
                f"Column {name!r} is an id, label, weight, offset or exposure, and rules change "
                "only features. Name another column."
            )


def _kind(column: pl.Series) -> Kind:
    return "text" if column.dtype == pl.String else "number"
