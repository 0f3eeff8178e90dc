"""Column rules as a user writes them, and how each is fitted to a table. Nothing is sent."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from coterie.arrays import Floats
from coterie.data.schema import Kind
from coterie.data.spelling import spell
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError, suggestion
from coterie.learn.rules import fitted, sql
from coterie.learn.rules.binning import Binned, BinSettings, by_frequency, positive_rows
from coterie.learn.rules.replay import stored
from coterie.learn.rules.sheet import Names, Sheet
from coterie.settings import Settings

_LARGEST = 1e150  # its square is still a float

DISCLOSURE = Disclosure(
    hidden=("Your own rules, what they fit, and your columns: this step sends nothing.",)
)


class Recipe(Settings):
    @abstractmethod
    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        """Each rule is applied to `sheet` before the next is asked for."""


class Fill(Recipe):
    columns: Names | None = None
    method: Literal["mean", "median", "mode", "constant"] | None = None
    value: float | str | None = None

    @model_validator(mode="after")
    def _a_constant_has_a_value(self) -> Self:
        if self.method and (self.method == "constant") != (self.value is not None):
            raise ValueError('`value` goes with method = "constant", and with no other')
        return self

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        kind: Kind | None = "number" if self.method in ("mean", "median") else None
        if self.value is not None and self.columns is None:
            kind = "text" if isinstance(self.value, str) else "number"
        for name in sheet.find(self.columns, kind):
            fill = self._text if sheet.features[name] == "text" else self._number
            yield fitted.Fill(column=name, value=fill(sheet, name))

    def _text(self, sheet: Sheet, name: str) -> str:
        if self.value is not None:
            return str(spell(pl.Series([self.value]))[0])
        return str(next(iter(by_frequency(sheet.read(name, "text"))["value"]), "missing"))

    def _number(self, sheet: Sheet, name: str) -> float:
        if isinstance(self.value, str):
            raise CoterieError(
                f"Column {name!r} holds numbers, and {self.value!r} is text. Give a number, or "
                "name the column in its table's `text`."
            )
        if self.value is not None:
            return self.value
        values = _finite(sheet, name)
        if self.method == "mode":
            distinct, counts = np.unique(values, return_counts=True)
            return float(distinct[counts.argmax()])
        return float(values.mean() if self.method == "mean" else np.median(values))


class OneHot(Recipe):
    columns: Names | None = None
    max_categories: int = Field(100, ge=1)

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        for name in sheet.find(self.columns, "text"):
            counts = by_frequency(sheet.read(name, "text"))
            if len(counts) > self.max_categories:  # a value that occurs once only names its row
                counts = counts.filter(pl.col("count") > 1).head(self.max_categories)
            rule = fitted.OneHot(column=name, categories=sorted(counts["value"]))
            if taken := sheet.features.keys() & rule.writes():
                raise CoterieError(f"There is a column {min(taken)!r} already. Rename or drop it.")
            yield rule


class Scale(Recipe):
    columns: Names | None = None
    method: Literal["standard", "min_max"] = "standard"

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        for name in sheet.find(self.columns, "number"):
            values = _finite(sheet, name)
            centre, spread = values.min(), np.ptp(values)
            # The range tells a constant column exactly; its deviation may be rounding noise.
            if spread and self.method == "standard":
                centre, spread = values.mean(), values.std()
            yield fitted.Scale(column=name, centre=centre, spread=spread or 1)


class Bin(BinSettings, Recipe):
    columns: Names | None = None

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        if self.method == "chimerge" and sheet.table.schema.label is None:
            raise CoterieError(
                "ChiMerge needs the label, and this table has none. Bin by quantile or width, or "
                'use a woe step with partner_method = "chimerge".'
            )
        y = positive_rows(sheet.table) if self.method == "chimerge" else None
        for name in sheet.find(self.columns, "number" if self.columns is None else None):
            binned = Binned.of(sheet, name, self, self.method)
            if y is not None:
                binned, _ = binned.chi_merged(binned.positives(y), self.bins)
            yield binned.bins


class Derive(Recipe):
    name: str = Field(min_length=1)
    sql: str

    @model_validator(mode="after")
    def _safe(self) -> Self:
        sql.columns_in(self.sql)
        return self

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        yield fitted.Derive(name=self.name, sql=self.sql, columns=sheet.kinds_in(self.sql))


class Select(Recipe):
    columns: Names

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        # Ids and the label stay in any case, so naming them does no harm.
        yield fitted.Select(columns=sheet.find(n for n in self.columns if n not in sheet.roles))


class Drop(Recipe):
    columns: Names

    def fit(self, sheet: Sheet) -> Iterator[fitted.Rule]:
        yield fitted.Drop(columns=sheet.find(self.columns))


RECIPES: dict[str, type[Recipe]] = {
    "fill": Fill,
    "one_hot": OneHot,
    "scale": Scale,
    "bin": Bin,
    "derive": Derive,
    "select": Select,
    "drop": Drop,
}


def parse(rules: Sequence[Mapping[str, Any]], where: str) -> list[Recipe]:
    recipes = []
    for number, rule in enumerate(rules, 1):
        try:
            recipes.append(_recipe(**rule))
        except CoterieError as error:
            raise CoterieError(f"{where}, rule {number}: {error}") from None
    return recipes


def _recipe(rule: object = None, **settings: Any) -> Recipe:
    if rule is None:
        raise CoterieError(f"`rule` is missing; add it. {suggestion('', RECIPES)}")
    if (name := str(rule)) not in RECIPES:
        raise CoterieError(f"unknown rule {name!r}. {suggestion(name, RECIPES)}")
    return RECIPES[name].parse(settings, name)


def prepare(table: Table, recipes: Sequence[Recipe]) -> Table:
    sheet, rules = Sheet(table), []
    for recipe in recipes:
        for rule in recipe.fit(sheet):
            rule.apply(sheet)
            rules.append(rule)
    return sheet.finish(stored(rules))


def _finite(sheet: Sheet, name: str) -> Floats:
    """The values that statistics are taken over; a lone zero if there are none."""
    values = sheet.numbers(name)
    values = values[np.isfinite(values)]
    if np.abs(values).max(initial=0) > _LARGEST:
        raise CoterieError(
            f"Column {name!r} has values beyond {_LARGEST:g}, too large to average. If they stand "
            "for missing values, blank them."
        )
    return values if len(values) else np.zeros(1)
