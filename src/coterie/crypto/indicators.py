"""A 0/1 matrix in which each column marks a range of one feature's bins."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coterie.arrays import Array, Bytes, Flags, Ints, kernel
from coterie.crypto.lines import add, load
from coterie.crypto.vectors import LANES, aligned_zeros

TOGETHER = 8  # features that take turns: adding to one bin twice in a row stalls the processor
_TILE = 256  # rows that stay in the first-level cache while every feature adds them


@dataclass(frozen=True)
class Indicators:
    """Column j is 1 in the rows where first[j] <= codes[feature[j]] <= last[j]."""

    codes: Bytes  # (features, rows)
    feature: Ints  # (columns,), ascending
    first: Ints
    last: Ints
    sizes: Ints | None = None  # each feature's number of bins, if not just those in use

    def __len__(self) -> int:
        return len(self.feature)

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def starts(self) -> Ints:
        """Where each feature's bins begin in a histogram of all features, then its length."""
        if (sizes := self.sizes) is None:
            sizes = self.codes.max(axis=1, initial=0).astype(np.int64) + 1
            np.maximum.at(sizes, self.feature, self.last + 1)
        return np.concatenate([[0], np.cumsum(sizes)])

    def column(self, index: int) -> Flags:
        codes = self.codes[self.feature[index]]
        inside: Flags = (codes >= int(self.first[index])) & (codes <= int(self.last[index]))
        return inside

    def some_rows(self, rows: slice) -> "Indicators":
        """With the same bins, so that the histograms of all parts add up."""
        return replace(self, codes=self.codes[:, rows].copy(), sizes=np.diff(self.starts))

    def range_sums(self, histogram: Array) -> Array:
        """From sums by bin (bins, ...) to sums by column (columns, ...)."""
        below = np.zeros((len(histogram) + 1, *histogram.shape[1:]), histogram.dtype)
        np.cumsum(histogram, axis=0, out=below[1:])
        start = self.starts[self.feature]
        sums: Array = below[start + self.last + 1] - below[start + self.first]
        return sums

    def empty_histogram(self, lanes: int = LANES) -> Ints:
        """With one cache line for each bin, or two if `lanes` need them."""
        return aligned_zeros(int(self.starts[-1]), LANES if lanes <= LANES else 2 * LANES)

    def add_rows(self, start: int, values: Ints, histogram: Ints) -> None:
        """Add values (lanes, n), which belong to the rows from `start`, to their bins."""
        tile = aligned_zeros(_TILE, histogram.shape[1])
        _add_rows(self.codes, self.starts, start, values, tile, histogram)

    def plain_product(self, vectors: Array) -> Array:
        """The plain twin of the private product: (vectors, rows) to (vectors, columns)."""
        sums = [vectors[:, self.column(j)].sum(axis=1) for j in range(len(self))]
        return np.array(sums, vectors.dtype).reshape(len(self), len(vectors)).T


@kernel
def _add_rows(
    codes: Bytes, starts: Ints, start: int, values: Ints, tile: Ints, histogram: Ints
) -> None:
    total = min(values.shape[1], codes.shape[1] - start)  # padding rows belong to no bin
    lines = histogram.shape[1] // LANES
    places = np.empty((TOGETHER, _TILE + 16), np.uint32)  # padded, to spread over the cache
    for offset in range(0, total, _TILE):
        count = min(_TILE, total - offset)
        for i in range(count):
            for lane in range(len(values)):
                tile[np.uint64(i), np.uint64(lane)] = values[np.uint64(lane), np.uint64(offset + i)]
        for group in range(0, len(codes), TOGETHER):
            features = len(codes[group : group + TOGETHER])
            for j in range(features):
                bins, first = codes[group + j, start + offset :], starts[group + j]
                for i in range(count):
                    places[np.uint64(j), np.uint64(i)] = lines * (first + bins[np.uint64(i)])
            for i in range(count):
                left, right = load(tile, lines * i), load(tile, lines * i + lines - 1)
                for j in range(features):
                    place = places[np.uint64(j), np.uint64(i)]
                    add(histogram, place, left)
                    if lines == 2:
                        add(histogram, place + 1, right)
