"""Column rules once they are fitted: plain data, which gives the same result on any rows."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, model_validator

from coterie.arrays import Bytes
from coterie.data.columns import as_texts
from coterie.data.schema import Kind
from coterie.errors import CoterieError
from coterie.learn.rules.sheet import Sheet

MAX_BINS = 254  # with the missing values and unseen text, a byte
MISSING = 0  # the bin of missing values


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @abstractmethod
    def apply(self, sheet: Sheet) -> None: ...

    @abstractmethod
    def describe(self) -> tuple[str, str, str]: ...

    def reads(self) -> dict[str, Kind]:
        return {}

    def writes(self) -> list[str]:
        return []

    def kept(self, names: set[str]) -> set[str]:
        """Those of `names` that are still columns afterwards."""
        return names


class _OfColumn(Rule):
    column: str

    @property
    def kind(self) -> Kind:
        return "number"

    def reads(self) -> dict[str, Kind]:
        return {self.column: self.kind}

    def writes(self) -> list[str]:
        return [self.column]


class Fill(_OfColumn):
    rule: Literal["fill"] = "fill"
    value: float | str

    @property
    def kind(self) -> Kind:
        return "text" if isinstance(self.value, str) else "number"

    def apply(self, sheet: Sheet) -> None:
        sheet.write(self.column, sheet.read(self.column, self.kind).fill_null(self.value))

    def describe(self) -> tuple[str, str, str]:
        return (
            self.rule,
            self.column,
            self.value if isinstance(self.value, str) else f"{self.value:.6g}",
        )


class Scale(_OfColumn):
    rule: Literal["scale"] = "scale"
    centre: float
    spread: float = Field(gt=0)

    def apply(self, sheet: Sheet) -> None:
        with np.errstate(over="ignore"):
            sheet.write(self.column, (sheet.numbers(self.column) - self.centre) / self.spread)

    def describe(self) -> tuple[str, str, str]:
        return self.rule, self.column, f"less {self.centre:.6g}, over {self.spread:.6g}"


class OneHot(_OfColumn):
    rule: Literal["one_hot"] = "one_hot"
    categories: list[str]

    @property
    def kind(self) -> Kind:
        return "text"

    def writes(self) -> list[str]:
        return [f"{self.column}={category}" for category in self.categories]

    def kept(self, names: set[str]) -> set[str]:
        return names - {self.column}

    def apply(self, sheet: Sheet) -> None:
        places = {category: place for place, category in enumerate(self.categories)}
        found = _look_up(sheet.read(self.column, "text"), places, -1).to_numpy()
        sheet.remove([self.column])
        for place, name in enumerate(self.writes()):
            sheet.write(name, (found == place).astype(np.float64))

    def describe(self) -> tuple[str, str, str]:
        return self.rule, self.column, ", ".join(self.categories)


class Bins(_OfColumn):
    """Replaces a value by its bin's number, from 1, or by that bin's weight of evidence."""

    rule: Literal["bin"] = "bin"
    edges: list[float] | None = Field(default=None, max_length=MAX_BINS - 1)  # each bin's upper end
    groups: list[list[str]] | None = Field(
        default=None, max_length=MAX_BINS
    )  # or each bin's categories
    other: int | None = Field(default=None, gt=MISSING)  # the bin of categories that are not listed
    woe: list[float] | None = None  # by bin, starting with that of missing values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            (self.edges is None) == (self.groups is None)
            or any(low >= high for low, high in pairwise(self.edges or []))
            or (self.other or MISSING) >= self.count
            or (self.woe is not None and len(self.woe) != self.count)
        ):
            raise ValueError("the bins do not fit together")
        return self

    @property
    def kind(self) -> Kind:
        return "number" if self.groups is None else "text"

    @property
    def count(self) -> int:
        """Of bins, with that of missing values."""
        return len(self.edges or []) + 2 if self.groups is None else len(self.groups) + 1

    def codes(self, sheet: Sheet) -> Bytes:
        """Each row's bin; `count` for a category that no bin takes."""
        if self.groups is None:
            values = sheet.numbers(self.column)
            codes = np.searchsorted(self.edges or [], values).astype(np.uint8) + 1
            codes[np.isnan(values)] = MISSING
            return codes
        texts = sheet.read(self.column, "text")
        places = {word: code for code, group in enumerate(self.groups, 1) for word in group}
        found = _look_up(texts, places, self.other or self.count).set(texts.is_null(), MISSING)
        return found.cast(pl.UInt8).to_numpy()

    def apply(self, sheet: Sheet) -> None:
        numbered = [np.nan, *range(1, self.count), np.nan]
        values = numbered if self.woe is None else [*self.woe, 0.0]  # unseen text is no evidence
        sheet.write(self.column, np.array(values)[self.codes(sheet)])

    def describe(self) -> tuple[str, str, str]:
        return "woe" if self.woe else self.rule, self.column, "; ".join(self.labels()[1:])

    def labels(self) -> list[str]:
        if self.groups is None:
            ends = [f"{end:.10g}" for end in (-np.inf, *(self.edges or []), np.inf)]
            return ["(missing)", *(f"({low}, {high}]" for low, high in pairwise(ends))]
        return ["(missing)"] + [
            ", ".join(group + ["(other)"] * (code == self.other))
            for code, group in enumerate(self.groups, 1)
        ]


class Derive(Rule):
    rule: Literal["derive"] = "derive"
    name: str
    sql: str
    columns: dict[str, Kind]

    def reads(self) -> dict[str, Kind]:
        return self.columns

    def writes(self) -> list[str]:
        return [self.name]

    def apply(self, sheet: Sheet) -> None:
        if (label := sheet.table.schema.label) in self.columns:
            raise CoterieError(
                f"Column {self.name!r} is derived from the label {label!r}, which new rows will "
                "not have. Take the label out of the expression."
            )
        values = sheet.evaluate(self.sql, self.columns)
        if values.dtype == pl.String:
            sheet.write(self.name, as_texts(self.name, values))
        elif values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
            sheet.write(self.name, values.cast(pl.Float64).fill_nan(None))
        else:
            raise CoterieError(f"{self.sql!r} gives {values.dtype}. CAST it to DOUBLE or TEXT.")

    def describe(self) -> tuple[str, str, str]:
        return self.rule, self.name, self.sql


class Select(Rule):
    rule: Literal["select"] = "select"
    columns: list[str]

    def kept(self, names: set[str]) -> set[str]:
        return names.intersection(self.columns)

    def apply(self, sheet: Sheet) -> None:
        sheet.remove(sheet.features.keys() - self.columns)

    def describe(self) -> tuple[str, str, str]:
        return self.rule, ", ".join(self.columns), ""


class Drop(Rule):
    rule: Literal["drop"] = "drop"
    columns: list[str]

    def kept(self, names: set[str]) -> set[str]:
        return names.difference(self.columns)

    def apply(self, sheet: Sheet) -> None:
        sheet.remove(self.columns)

    def describe(self) -> tuple[str, str, str]:
        return self.rule, ", ".join(self.columns), ""


AnyRule = Annotated[
    Fill | Scale | OneHot | Bins | Derive | Select | Drop, Field(discriminator="rule")
]


def _look_up(texts: pl.Series, places: dict[str, int], default: int) -> pl.Series:
    words, codes = pl.Series(list(places), dtype=pl.String), list(places.values())
    found = texts.cast(pl.Enum(words), strict=False).to_physical().cast(pl.UInt32)
    return pl.Series([*codes, default]).gather(found.fill_null(len(codes)))
