"""The nodes at one depth of a tree, and the label holder's exact view of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints, kernel, spans
from coterie.crypto.indicators import TOGETHER, Indicators
from coterie.crypto.vectors import add_pair
from coterie.learn.boost.settings import BoostSettings

_LEAST_GAIN = 1e-6  # XGBoost's, but relative to one row's worth, so that the label's unit is free
_CELLS = 1 << 22  # of a histogram


@dataclass(frozen=True)
class Level:
    g: Floats
    h: Floats
    node: Ints  # of each row; `count` for a row that is in none
    bounds: Floats  # (2, count): the least and the greatest weight of a leaf under each node
    own: Indicators  # the label holder's candidates
    permitted: Flags  # as `Features.permitted` gives it
    settings: BoostSettings

    @property
    def count(self) -> int:
        return int(self.bounds.shape[1])

    def by_node(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.node, values, self.count + 1)[:-1], np.float64)

    @cached_property
    def totals(self) -> Floats:
        """G and H of each node: (2, count)."""
        return np.array([self.by_node(self.g), self.by_node(self.h)])

    @cached_property
    def least_gain(self) -> float:
        worth = float(np.square(self.g).sum() / (self.h.sum() or 1))
        return max(self.settings.gamma, _LEAST_GAIN * worth)

    def weights(self, g: Floats, h: Floats, nodes: slice = slice(None)) -> Floats:
        """The best leaves, within their nodes' bounds, for sums (..., nodes)."""
        return np.clip(-g / (h + self.settings.reg_lambda), *self.bounds[:, nodes])

    def gains(
        self, left_g: Floats, left_h: Floats, permitted: Flags, nodes: slice = slice(None)
    ) -> Floats:
        """From sums (..., nodes) over a split's left side. Zero where the split is not allowed."""
        g, h = self.totals[:, nodes]
        sides = [(left_g, left_h), (g - left_g, h - left_h), (g, h)]
        leaves = [self.weights(*sums, nodes) for sums in sides]
        left, right, whole = (
            -w * (2 * g + (h + self.settings.reg_lambda) * w)
            for w, (g, h) in zip(leaves, sides, strict=True)
        )
        gains = left + right - whole
        # The floor keeps rounding errors from passing an empty side off as a light one.
        least_weight = np.maximum(self.settings.min_child_weight, 1e-9 * h)
        allowed = (np.minimum(left_h, h - left_h) >= least_weight) & (gains > self.least_gain)
        return np.where(allowed & np.where(leaves[0] > leaves[1], *permitted), gains, 0.0)

    @cached_property
    def best(self) -> tuple[Floats, Ints]:
        """Each node's best gain among the label holder's own candidates, and that candidate."""
        gain, candidate = np.zeros(self.count), np.zeros(self.count, np.int64)
        matrix, bins = self.own, int(self.own.starts[-1])
        for nodes in spans(self.count, max(_CELLS // bins, 1)) if len(matrix) else ():
            rows = np.flatnonzero((self.node >= nodes.start) & (self.node < nodes.stop))
            histogram = np.zeros((nodes.stop - nodes.start, bins), np.complex128)
            pairs = self.g[rows] + 1j * self.h[rows]
            add_pairs(matrix.codes, matrix.starts, rows, self.node[rows] - nodes.start, pairs,
                       histogram)  # fmt: skip
            left = matrix.range_sums(histogram.T)
            gains = self.gains(left.real, left.imag, self.permitted[..., None], nodes)
            gain[nodes], candidate[nodes] = gains.max(axis=0), gains.argmax(axis=0)
        return gain, candidate


@kernel
def add_pairs(
    codes: Array, starts: Ints, rows: Ints, node: Ints, pairs: Floats, histogram: Floats
) -> None:
    for group in range(0, len(codes), TOGETHER):
        bins, firsts = codes[group : group + TOGETHER], starts[group:]
        for i in range(len(rows)):
            row, cells = np.uint64(rows[i]), histogram[np.uint64(node[i])]
            for j in range(len(bins)):
                add_pair(cells, firsts[j] + bins[j, row], pairs, i)
