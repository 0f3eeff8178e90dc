"""What each of a party's own columns holds. Nothing is sent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coterie.data.spelling import spell
from coterie.data.table import Table
from coterie.disclosure import Disclosure

TOP = 10  # categories listed for a column
QUANTILES = {"min": 0, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
_COLUMNS = {
    **dict.fromkeys(("column", "kind"), pl.String),
    **dict.fromkeys(("count", "missing", "distinct", "infinite"), pl.Int64),
    **dict.fromkeys(("mean", "std", *QUANTILES), pl.Float64),
}
_CATEGORIES = {"column": pl.String, "value": pl.String, "rows": pl.Int64, "share": pl.Float64}


@dataclass(frozen=True)
class Summary:
    columns: pl.DataFrame  # a row for each column but the ids; figures are of finite values
    categories: pl.DataFrame  # the commonest values of text, and of numbers with few values


def disclosure() -> Disclosure:
    return Disclosure(hidden=("The summary of your columns: you compute it alone.",))


def summarise(table: Table) -> Summary:
    columns, categories = [], []
    for name in table.schema.names:
        if name in table.schema.ids:
            continue
        values = table.frame[name].drop_nulls()
        distinct, numeric = values.n_unique(), values.dtype.is_numeric()
        columns.append(
            {
                "column": name,
                "kind": "number" if numeric else "text",
                "count": len(values),
                "missing": len(table) - len(values),
                "distinct": distinct,
                **(_figures(values) if numeric else {}),
            }
        )
        # Values that never repeat have no commonest, and may well be people's names.
        if distinct <= TOP or (not numeric and distinct < len(values)):
            categories += [(name, word, rows, rows / len(table)) for word, rows in top(values, TOP)]
    return Summary(
        pl.DataFrame(columns, _COLUMNS), pl.DataFrame(categories, _CATEGORIES, orient="row")
    )


def top(values: pl.Series, most: int) -> Iterator[tuple[str, int]]:
    """The commonest values and their counts. Ties go by value, so row order never matters."""
    counts = values.alias("value").drop_nulls().value_counts()
    first = counts.sort("count", "value", descending=[True, False]).head(most)
    return zip(spell(first["value"]), first["count"], strict=True)


def _figures(values: pl.Series) -> dict[str, Any]:
    numbers = values.cast(pl.Float64).to_numpy()
    finite = numbers[np.isfinite(numbers)]
    figures: dict[str, Any] = {"infinite": len(numbers) - len(finite)}
    if len(finite):
        unit = 2.0 ** (np.frexp(np.abs(finite).max())[1] - 1)  # exact, and nothing overflows
        scaled = finite / unit
        figures["mean"] = scaled.mean() * unit
        figures["std"] = scaled.std(ddof=1) * unit if len(finite) > 1 else None
        figures |= zip(QUANTILES, np.quantile(finite, list(QUANTILES.values())), strict=True)
    return figures
