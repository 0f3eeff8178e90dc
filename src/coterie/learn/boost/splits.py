"""Tests on one party's raw columns. They never leave that party."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import register_jitable

from coterie.arrays import Array, Flags, Floats, Ints
from coterie.data.table import Table
from coterie.learn.columns import Column


@dataclass(frozen=True)
class Splits:
    """A row goes left at split i if low[i] <= x <= high[i], or x is missing and missing[i]."""

    columns: list[Column]
    feature: Ints
    low: Floats
    high: Floats
    missing: Flags

    def __len__(self) -> int:
        return len(self.feature)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("feature", "low", "high", "missing")}

    def take(self, which: Ints) -> "Splits":
        return Splits(self.columns, *(array[which] for array in self.arrays().values()))

    def by_column(self, worth: Floats | None = None) -> dict[str, float]:
        """The total worth of each column's splits; by default, their number."""
        totals = np.bincount(self.feature, worth, len(self.columns))
        return {c.name: float(total) for c, total in zip(self.columns, totals, strict=True)}

    def read(self, table: Table) -> Floats:
        """(columns, rows). The table may lack columns that no split tests."""
        values = np.zeros((len(self.columns), len(table)))
        for feature in np.unique(self.feature):
            values[feature] = self.columns[feature].values(table)
        return values

    def go_left(self, which: Array, x: Floats) -> Flags:
        """`x` holds values of those splits' features, and broadcasts with `which`."""
        left: Flags = passes(x, self.low[which], self.high[which], self.missing[which])
        return left


@register_jitable  # type: ignore[untyped-decorator]
def passes(x: Any, low: Any, high: Any, missing: Any) -> Any:
    """On arrays, or within a kernel on numbers."""
    return (low <= x) & (x <= high) | (x != x) & missing
