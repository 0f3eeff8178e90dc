"""Raw columns as the standardised terms of a linear model. No value leaves its party."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from coterie.arrays import Floats
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.columns import Column
from coterie.net.links import Links

MAX_TERMS = 4096
_FARTHEST = 1024.0  # standard deviations from the mean, unless training went further

TERMS = Disclosure(
    reveals=(
        "How many terms your columns make: one for a number or a category, and one for gaps.",
    ),
    learns=("How many terms each other party has.",),
)


class Term(BaseModel):
    """A number with the mean in its gaps, or a 0/1 mark of one category or of a missing value."""

    column: int = Field(ge=0)
    kind: Literal["number", "category", "missing"]
    category: int = Field(default=0, ge=0)
    mean: float = 0
    spread: float = Field(default=1, gt=0)
    low: float = 0  # these stand in for infinities: on a vertical table, the range in training
    high: float = 1

    def raw(self, values: Floats) -> Floats:
        if self.kind == "number":
            return np.nan_to_num(values, nan=self.mean, neginf=self.low, posinf=self.high)
        marks = np.isnan(values) if self.kind == "missing" else values == self.category
        return marks.astype(np.float64)


class Design(BaseModel):
    columns: list[Column]
    terms: list[Term]

    @classmethod
    def of(cls, table: Table) -> "Design":
        """A text column's commonest category is its reference, as are rare and unseen ones."""
        columns, terms = [Column.of(table, name) for name in table.schema.features], []
        for index, column in enumerate(columns):
            values = column.values(table)
            found = [Term(column=index, kind="missing")] if np.isnan(values).any() else []
            if column.categories is not None:
                codes = range(1, len(column.categories))
                found[:0] = [Term(column=index, kind="category", category=code) for code in codes]
            elif len(finite := values[np.isfinite(values)]):
                ends = {"low": finite.min(), "high": finite.max()}
                mean = _moments(np.clip(values[~np.isnan(values)], *ends.values()))[0]
                found.insert(0, Term(column=index, kind="number", mean=mean, **ends))
            for term in found:
                if (raw := term.raw(values)).min() < raw.max():
                    mean, spread = _moments(raw)
                    terms.append(term.model_copy(update={"mean": mean, "spread": spread}))
        return cls.checked(columns, terms)

    @classmethod
    def checked(cls, columns: list[Column], terms: list[Term]) -> "Design":
        if len(terms) > MAX_TERMS:
            raise CoterieError(
                f"These columns make {len(terms):,} terms, and the limit is {MAX_TERMS:,}. "
                "Drop columns, above all text ones with many categories."
            )
        return cls(columns=columns, terms=terms)

    @property
    def names(self) -> list[str]:
        names = []
        for term in self.terms:
            column = self.columns[term.column]
            suffix = {"number": "", "missing": " is missing"}.get(term.kind)
            categories = column.categories or []
            names.append(
                column.name + (f" = {categories[term.category]}" if suffix is None else suffix)
            )
        return names

    def unbounded(self, table: Table) -> Floats:
        """Standardised (terms, rows)."""
        z, read = np.empty((len(self.terms), len(table))), None
        for row, term in zip(z, self.terms, strict=True):
            if term.column != read:
                read, values = term.column, self.columns[term.column].values(table)
            row[:] = (term.raw(values) - term.mean) / term.spread
        return z

    def standardised(self, table: Table) -> Floats:
        """The same, once it is seen to be in range for computing on shares."""
        z = self.unbounded(table)
        for row, term in zip(z, self.terms, strict=True):
            seen = max(term.high - term.mean, term.mean - term.low) / term.spread
            # The second limit keeps the private product's sums within floating point's precision.
            farthest = max(_FARTHEST, 1.001 * seen)
            capped = np.minimum(np.abs(row), 2 * farthest)
            energies = np.add.reduceat(capped**2, np.arange(0, len(row), 4096))
            if capped.max() > farthest or energies.max() > 4 * farthest**2:
                raise CoterieError(
                    f"Column {self.columns[term.column].name!r} is {np.abs(row).max():,.0f} "
                    "standard deviations from its mean in training at "
                    f"{table.place(int(np.abs(row).argmax()))}, which is out of a shared model's "
                    "range. Check its unit, or correct the value."
                )
        return z


def with_intercept(x: Floats, holds_label: bool = True) -> Floats:
    return np.vstack([np.ones(x.shape[1]), x]) if holds_label else x


def open_widths(links: Links, own: int) -> dict[str, int]:
    """Every party learns how many terms each has."""
    return links.announce("terms", own, Annotated[int, Field(ge=0, le=MAX_TERMS + 1)])  # type: ignore[arg-type]


def _moments(values: Floats) -> tuple[float, float]:
    unit = np.abs(values).max() or 1.0  # so that squares neither overflow nor vanish
    scaled = values / unit
    return float(scaled.mean() * unit), float(scaled.std() * unit)
