"""Step 1: one party's columns as bins, and its candidate splits as ranges of them.

Bin 0 holds missing values, so `x <= t`, `x <= t or missing` and `x == category` are all ranges.
Categories are in order of frequency.
"""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, Floats, Ints
from coterie.crypto.indicators import Indicators
from coterie.data.table import Table
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column

_MAX_BINS = 255  # with the missing ones, a byte


@dataclass(frozen=True)
class Candidates:
    """The same splits in two forms: on the training rows' bins, and on raw values."""

    matrix: Indicators
    splits: Splits

    @classmethod
    def of(cls, table: Table, max_bin: int) -> "Candidates":
        codes = np.zeros((len(table.schema.features), len(table)), np.uint8)
        columns: list[Column] = []
        found: list[tuple[int, int, int, float, float]] = []  # feature, first, last, low, high
        for feature, name in enumerate(table.schema.features):
            columns.append(Column.of(table, name))
            categories, values = columns[-1].categories, columns[-1].values(table)
            missing = np.isnan(values)
            if categories is None:
                edges = bin_edges(values[~missing], min(max_bin, _MAX_BINS))
                codes[feature] = np.where(missing, 0, np.searchsorted(edges, values) + 1)
                for first in (1, 0) if missing.any() else (1,):
                    found += [(feature, first, b, -np.inf, t) for b, t in enumerate(edges, 1)]
            else:
                codes[feature] = np.where(missing, 0, values + 1)
                distinct = int(np.count_nonzero(np.bincount(codes[feature])))
                # Of two values, either one makes the same split.
                useful = min(len(categories), distinct - 1 if distinct <= 2 else distinct)
                found += [(feature, c + 1, c + 1, c, c) for c in range(useful)]
                # The commonest few against the rest: rare values often behave alike.
                found += [(feature, 1, c + 1, 0, c) for c in range(1, min(useful - 2, max_bin))]
            if missing.any() and not missing.all():
                found.append((feature, 0, 0, np.inf, -np.inf))
        *ranges, low, high = np.array(found, np.float64).reshape(-1, 5).T.copy()
        feature_of, firsts, lasts = np.array(ranges, np.int64)
        splits = Splits(columns, feature_of, low, high, missing=firsts == 0)
        return cls(Indicators(codes, feature_of, firsts, lasts), splits)


def bin_edges(values: Floats, bins: int) -> Floats:
    """Upper edges of at most `bins` bins of about equal size. A frequent value gets its own."""
    distinct, counts = np.unique(values, return_counts=True)
    cuts = np.arange(1, len(distinct)) if len(distinct) <= bins else _cuts(counts, bins)
    below, above = distinct[cuts - 1], distinct[cuts]
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _cuts(counts: Ints, bins: int) -> Array:
    """How many distinct values lie below each edge."""
    # Cap each count at one bin's worth, so that ties do not use up other values' bins.
    cap = counts.sum() / bins
    while (lower := np.minimum(counts, cap).sum() / bins) < 0.99 * cap:
        cap = lower
    below = np.concatenate([[0], np.cumsum(np.minimum(counts, cap))])
    frequent = np.flatnonzero(counts >= cap)
    walls = np.union1d([*frequent, *frequent + 1], [len(counts)]).astype(np.int64)
    cuts = [0]
    for left in range(bins, 1, -1):
        target = below[cuts[-1]] + (below[-1] - below[cuts[-1]]) / left
        cut = min(np.searchsorted(below, target), walls[np.searchsorted(walls, cuts[-1], "right")])
        if cut >= len(counts):
            break
        cuts.append(int(cut))
    return np.array(cuts[1:], np.int64)
