"""How far a party's own columns, or scores, have moved from a reference. Nothing is sent.

The population stability index is the sum over bins of (s − r) ln(s / r), where r and s are a
bin's shares of the reference and of the current rows. The reference alone decides the bins.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import Field

from coterie.arrays import Array, Floats
from coterie.data.schema import find_column
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.scores import Scores
from coterie.learn.summary import described, top
from coterie.settings import Settings

LEAST_SHARE = 1e-4  # stands in for any smaller share, so that an empty bin's term is finite
MOST_CATEGORIES = 50  # rarer ones share a bin
DRIFTING, SHIFTED = 0.1, 0.25  # the customary limits
_BINS = {
    **dict.fromkeys(("column", "bin"), pl.String),
    **dict.fromkeys(("reference_rows", "current_rows"), pl.Int64),
    **dict.fromkeys(("reference_share", "current_share", "psi"), pl.Float64),
}
Binned = tuple[list[str], Array, Array]  # the bins' names, and each side's rows as bin numbers


class StabilitySettings(Settings):
    bins: int = Field(default=10, ge=2, le=1000)


@dataclass(frozen=True)
class Stability:
    columns: pl.DataFrame  # each column's index, the largest first
    bins: pl.DataFrame  # each bin that holds any rows
    notes: tuple[str, ...] = ()


def disclosure() -> Disclosure:
    return Disclosure(hidden=("The stability indices: you compute them alone.",))


def of_tables(reference: Table, current: Table, settings: StabilitySettings) -> Stability:
    """Every column but the ids. One that either table lacks is named in the notes."""
    ours, theirs = described(reference), described(current)
    pairs = {}
    for name in ours:
        with suppress(CoterieError):
            pairs[name] = find_column(name, theirs)
    if ours and theirs and not pairs:
        raise CoterieError("The two tables have no column in common. Check that both are meant.")

    def binned(name: str, twin: str) -> Binned:
        column = reference.frame[name]
        if column.dtype.is_numeric() and column.count():
            return _bin_numbers(reference.numbers(name), current.numbers(twin), settings.bins)
        return _bin_texts(reference.texts(name), current.texts(twin))

    unmatched = {
        "reference": [name for name in ours if name not in pairs],
        "current table": sorted(set(theirs) - set(pairs.values())),
    }
    notes = tuple(
        f"Not compared, since only the {side} has them: {', '.join(names)}."
        for side, names in unmatched.items()
        if names
    )
    return _stability(((name, binned(name, twin)) for name, twin in pairs.items()), notes)


def of_scores(reference: Scores, current: Scores, settings: StabilitySettings) -> Stability:
    """The prediction, or with many classes the probability of each."""
    if (reference.classes, reference.prediction.ndim) != (current.classes, current.prediction.ndim):
        raise CoterieError(
            "The two sets of scores predict different things, so they cannot be compared. "
            "Score both tables with the same model."
        )
    names = ["prediction"]
    if reference.classes and reference.prediction.ndim == 2:
        names = [f"probability_{name}" for name in reference.classes]
    old, new = (np.atleast_2d(scores.prediction.T) for scores in (reference, current))
    return _stability(
        (name, _bin_numbers(old[at], new[at], settings.bins)) for at, name in enumerate(names)
    )


def _bin_numbers(reference: Floats, current: Floats, bins: int) -> Binned:
    """Quantile bins that include their upper ends; the outer two are open."""
    finite = reference[np.isfinite(reference)]
    levels = np.arange(bins + 1) / bins
    marks = np.quantile(finite, levels, method="inverted_cdf") if len(finite) else np.empty(0)
    # A value that fills a whole bin gets one to itself, or a move just below it would not show.
    heavy = marks[1:][marks[1:] == marks[:-1]]
    cuts = sorted({(value, True) for value in marks[1:-1]} | {(value, False) for value in heavy})
    edges = [value if included else np.nextafter(value, -np.inf) for value, included in cuts]
    ends = [(-np.inf, False), *cuts, (np.inf, True)]
    names = [_interval(*low, *high) for low, high in pairwise(ends)]
    old, new = (
        np.where(np.isnan(values), len(names), np.searchsorted(edges, values))
        for values in (reference, current)
    )
    return [*names, "(missing)"], old, new


def _interval(low: float, above_low: bool, high: float, with_high: bool) -> str:
    if low == high:
        return f"exactly {low:.10g}"
    return f"{'(' if above_low else '['}{low:.10g}, {high:.10g}{']' if with_high else ')'}"


def _bin_texts(reference: pl.Series, current: pl.Series) -> Binned:
    common = [word for word, _ in top(reference, MOST_CATEGORIES)]
    other, unseen, missing = range(len(common), len(common) + 3)
    seen = reference.drop_nulls().unique().implode()
    word = pl.col("word")
    number = (
        pl.when(word.is_null())
        .then(missing)
        .when(word.is_in(seen))
        .then(word.cast(pl.Enum(common), strict=False).to_physical().fill_null(other))
        .otherwise(unseen)
    )
    old, new = (
        words.to_frame("word").select(number).to_series().to_numpy()
        for words in (reference, current)
    )
    return [*common, "(other)", "(unseen)", "(missing)"], old, new


def _stability(binned: Iterable[tuple[str, Binned]], notes: tuple[str, ...] = ()) -> Stability:
    rows = []
    for column, (names, *sides) in binned:
        counts = np.array([np.bincount(side, minlength=len(names)) for side in sides])
        shares = counts / counts.sum(axis=1, keepdims=True)
        old, new = np.maximum(shares, LEAST_SHARE)
        terms = (new - old) * np.log(new / old)
        for at in np.flatnonzero(counts.any(axis=0)):
            rows.append((column, names[at], *counts[:, at], *shares[:, at], terms[at]))
    bins = pl.DataFrame(rows, _BINS, orient="row")
    index = pl.col("psi").sum()
    sizes = pl.col("reference_rows").sum(), pl.col("current_rows").sum()
    columns = bins.group_by("column", maintain_order=True).agg(
        psi=index,
        verdict=pl.when(index < DRIFTING)
        .then(pl.lit("stable"))
        .when(index < SHIFTED)
        .then(pl.lit("drifting"))
        .otherwise(pl.lit("shifted")),
        # The mean index of two samples of these sizes from one population (a scaled χ²).
        by_chance=(pl.len() - 1) * (1 / sizes[0] + 1 / sizes[1]),
    )
    return Stability(columns.sort("psi", descending=True, maintain_order=True), bins, notes)
