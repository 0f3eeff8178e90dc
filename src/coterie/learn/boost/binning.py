"""Step 1: one party's columns as bins, and its candidate splits as ranges of them.

Bin 0 holds missing values, so `x <= t`, `x <= t or missing` and `x == category` are all ranges.
Categories are in order of frequency.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, Bytes, Floats, Ints, kernel, spans
from coterie.crypto.indicators import Indicators
from coterie.data.table import Table
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column
from coterie.workers import own_threads

MAX_BINS = 255  # with the missing ones, a byte
_VALUES = 1 << 23  # binned at once, at some 60 bytes each


@dataclass(frozen=True)
class Bins:
    """How one column is cut."""

    column: Column
    edges: Floats  # of a column of numbers: the bins' upper ends
    gaps: bool  # whether some values are missing, and some not
    kinds: int  # of a column of text: the categories in use, with "missing" and "any other"

    @classmethod
    def of(cls, column: Column, values: Floats, max_bin: int) -> "Bins":
        missing = np.isnan(values)
        gaps = bool(missing.any() and not missing.all())
        if column.categories is None:
            return cls(column, bin_edges(values[~missing], min(max_bin, MAX_BINS)), gaps, 0)
        others = (values == len(column.categories)).any()
        return cls(column, np.zeros(0), gaps, len(column.categories) + gaps + int(others))

    @property
    def count(self) -> int:
        return 2 + len(self.column.categories or self.edges)

    def write_codes(self, values: Floats, codes: Bytes) -> None:
        """`codes` starts as zeros."""
        edges = self.edges if self.column.categories is None else np.arange(self.count - 2)
        padded = np.full(1 << len(edges).bit_length(), np.inf)
        padded[: len(edges)] = edges
        values = np.ascontiguousarray(values).view()
        values.flags.writeable = False  # as some are, and each kind would be compiled
        _find_bins(values, padded, codes)

    def ranges(self, max_bin: int) -> Iterator[tuple[int, int, float, float]]:
        """Each candidate's first and last bin, and its lowest and highest value."""
        if (categories := self.column.categories) is None:
            for first in (1, 0) if self.gaps else (1,):
                yield from ((first, b, -np.inf, t) for b, t in enumerate(self.edges, 1))
        else:
            # Of two values, either one makes the same split.
            useful = min(len(categories), self.kinds - 1 if self.kinds <= 2 else self.kinds)
            yield from ((c + 1, c + 1, c, c) for c in range(useful))
            # The commonest few against the rest: rare values often behave alike.
            yield from ((1, c + 1, 0, c) for c in range(1, min(useful - 2, max_bin)))
        if self.gaps:
            yield self.gap_range

    @property
    def gap_range(self) -> tuple[int, int, float, float]:
        return 0, 0, np.inf, -np.inf


@dataclass(frozen=True)
class Candidates:
    """The same splits in two forms: on the training rows' bins, and on raw values."""

    matrix: Indicators
    splits: Splits

    @classmethod
    def of(cls, table: Table, max_bin: int, agreed: Sequence[Bins] | None = None) -> "Candidates":
        """By default, the bins are cut to fit these rows."""
        names = list(table.schema.features)
        codes = np.zeros((len(names), len(table)), np.uint8)

        def cut(feature: int) -> Bins:
            column = agreed[feature].column if agreed else Column.of(table, names[feature])
            values = column.values(table)
            bins = agreed[feature] if agreed else Bins.of(column, values, max_bin)
            bins.write_codes(values, codes[feature])
            return bins

        cuts: list[Bins] = []
        for some in spans(len(names), max(_VALUES // max(len(table), 1), 1)):
            cuts += own_threads().map(cut, zip(range(some.start, some.stop)))
        found = [(i, *each) for i, bins in enumerate(cuts) for each in bins.ranges(max_bin)]
        *ranges, low, high = np.array(found, np.float64).reshape(-1, 5).T.copy()
        feature_of, firsts, lasts = np.array(ranges, np.int64)
        splits = Splits([bins.column for bins in cuts], feature_of, low, high, missing=firsts == 0)
        sizes = np.array([bins.count for bins in cuts], np.int64)
        return cls(Indicators(codes, feature_of, firsts, lasts, sizes), splits)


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


@kernel
def _find_bins(values: Floats, edges: Floats, codes: Bytes) -> None:
    """A binary search among a power of two of edges, in which all rows take a step together."""
    step = len(edges) >> 1
    while step:
        for row in range(len(values)):
            twice = 2 * codes[row]
            codes[row] = twice + (edges[np.uint64((twice + 1) * step - 1)] < values[row])
        step >>= 1
    for row in range(len(values)):
        codes[row] = (codes[row] + 1) * (values[row] == values[row])
