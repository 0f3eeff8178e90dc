"""What each of a party's own columns holds. Nothing is sent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coterie.arrays import Floats
from coterie.data.spelling import spell
from coterie.data.table import Table
from coterie.disclosure import Disclosure

TOP = 10  # categories listed for a column
BARS = 20  # of a histogram
QUANTILES = {"min": 0, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
_COLUMNS = {
    **dict.fromkeys(("column", "kind"), pl.String),
    **dict.fromkeys(("count", "missing", "distinct", "infinite"), pl.Int64),
    **dict.fromkeys(("mean", "std", *QUANTILES), pl.Float64),
}
_HISTOGRAMS = {"column": pl.String, "from": pl.Float64, "to": pl.Float64, "rows": pl.Int64}
_CATEGORIES = {"column": pl.String, "value": pl.String, "rows": pl.Int64, "share": pl.Float64}


@dataclass(frozen=True)
class Summary:
    columns: pl.DataFrame  # a row for each column but the ids; figures are of finite values
    categories: pl.DataFrame  # the commonest values of text, and of numbers with few values
    histograms: pl.DataFrame  # of numbers that vary


def disclosure() -> Disclosure:
    return Disclosure(hidden=("The summary of your columns: you compute it alone.",))


def summarise(table: Table) -> Summary:
    columns, categories, histograms = [], [], []
    for name in described(table):
        values = table.frame[name].drop_nulls()
        count, distinct, numeric = len(values), values.n_unique(), values.dtype.is_numeric()
        found = {"column": name, "kind": "number" if numeric else "text", "distinct": distinct}
        found |= {"count": count, "missing": len(table) - count}
        if numeric:
            finite = np.sort(values.filter(values.is_finite()).cast(pl.Float64).to_numpy())
            found |= {"infinite": count - len(finite), **_figures(finite)}
            histograms += [(name, *bar) for bar in _histogram(finite)]
        columns.append(found)
        # Values that never repeat have no commonest, and may well be people's names.
        if distinct <= TOP or (not numeric and distinct < count):
            categories += [(name, word, rows, rows / len(table)) for word, rows in top(values, TOP)]
    return Summary(
        pl.DataFrame(columns, _COLUMNS),
        pl.DataFrame(categories, _CATEGORIES, orient="row"),
        pl.DataFrame(histograms, _HISTOGRAMS, orient="row"),
    )


def described(table: Table) -> list[str]:
    return [name for name in table.schema.names if name not in table.schema.ids]


def top(values: pl.Series, most: int) -> Iterator[tuple[str, int]]:
    """The commonest values and their counts. Ties go by value, so row order never matters."""
    counts = values.alias("value").drop_nulls().value_counts()
    first = counts.sort("count", "value", descending=[True, False]).head(most)
    return zip(spell(first["value"]), first["count"], strict=True)


def _figures(finite: Floats) -> dict[str, Any]:
    if not len(finite):
        return {}
    unit = 2.0 ** (np.frexp(np.abs(finite).max())[1] - 1)  # exact, and no square overflows
    scaled = finite / unit
    return {
        "mean": scaled.mean() * unit,
        "std": scaled.std(ddof=1) * unit if len(finite) > 1 else None,
        **dict(zip(QUANTILES, np.quantile(finite, list(QUANTILES.values())), strict=True)),
    }


def _histogram(rising: Floats) -> Iterable[tuple[float, float, int]]:
    """Even bars over the middle 98%, so that an outlier cannot flatten them. The two at the ends
    also count what lies beyond."""
    if not len(rising) or rising[0] == rising[-1]:
        return ()
    tail = len(rising) // 100
    if rising[tail] == rising[-1 - tail]:
        tail = 0
    edges = np.linspace(rising[tail], rising[-1 - tail], BARS + 1)
    counts = np.diff(np.searchsorted(rising, edges[1:-1]), prepend=0, append=len(rising))
    return zip(edges[:-1], edges[1:], counts, strict=True)
