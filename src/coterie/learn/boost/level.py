"""The nodes at one depth of a tree, and the label holder's exact view of them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints, kernel, spans
from coterie.crypto.indicators import TOGETHER, Indicators
from coterie.crypto.vectors import add_pair
from coterie.learn.boost.settings import BoostSettings

T = TypeVar("T")

LEAST_GAIN = 1e-6  # XGBoost's, but relative to one row's worth, so that the label's unit is free
_CELLS = 1 << 22  # of a histogram


class _once(cached_property[T]):
    """Without Python 3.11's lock over all instances, which would make threads wait in turn."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()


class Best(NamedTuple):
    """For each node. A gain of 0 means that no split is worth making."""

    gain: Floats
    candidate: Ints
    left: Array  # G + iH of the left side


@dataclass(frozen=True)
class Level:
    g: Floats
    h: Floats
    node: Ints  # of each row; `count` for a row that is in none
    bounds: Floats  # (2, count): the least and the greatest weight of a leaf under each node
    own: Indicators  # the label holder's candidates
    permitted: Flags  # as `Features.permitted` gives it
    settings: BoostSettings
    parents: Array | None = field(default=None, kw_only=True)  # their histograms, if they were kept

    @property
    def count(self) -> int:
        return int(self.bounds.shape[1])

    def by_node(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.node, values, self.count + 1)[:-1], np.float64)

    @_once
    def totals(self) -> Floats:
        """G and H of each node: (2, count)."""
        return np.array([self.by_node(self.g), self.by_node(self.h)])

    @_once
    def least_gain(self) -> float:
        worth = float(np.square(self.g).sum() / (self.h.sum() or 1))
        return max(self.settings.gamma, LEAST_GAIN * worth)

    def least_weight(self, nodes: slice) -> Floats:
        """Of a side. Rounding must not refuse one that just suffices, nor pass an empty one."""
        slack = 1e-9 * self.totals[1, nodes]
        return np.maximum(self.settings.min_child_weight - slack, slack)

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
        heavy = np.minimum(left_h, h - left_h) >= self.least_weight(nodes)
        allowed = heavy & (gains > self.least_gain)
        return np.where(allowed & np.where(leaves[0] > leaves[1], *permitted), gains, 0.0)

    @_once
    def best(self) -> Best:
        """Among the label holder's own candidates."""
        count = self.count
        best = Best(np.zeros(count), np.zeros(count, np.int64), np.zeros(count, np.complex128))
        for nodes in spans(count, self._at_once) if len(self.own) else ():
            whole = count <= self._at_once
            histograms = self._histograms if whole else self.add_up(np.arange(count)[nodes])
            found = self.choose(self.own.range_sums(histograms.T), nodes)
            for array, part in zip(best, found, strict=True):
                array[nodes] = part
        return best

    def choose(self, left: Array, nodes: slice) -> Best:
        """From every candidate's sums, G + iH: (candidates, nodes)."""
        gains = self.gains(left.real, left.imag, self.permitted[..., None], nodes)
        chosen = gains.argmax(axis=0), np.arange(left.shape[1])
        return Best(gains[chosen], chosen[0], left[chosen])

    def add_up(self, nodes: Ints) -> Array:
        """G + iH in each bin: (nodes, bins)."""
        places = np.full(self.count + 1, -1)
        places[nodes] = np.arange(len(nodes))
        place = places[self.node]
        rows = np.flatnonzero(place >= 0)
        histograms = np.zeros((len(nodes), self.own.starts[-1]), np.complex128)
        pairs = self.g[rows] + 1j * self.h[rows]
        add_pairs(self.own.codes, self.own.starts, rows, place[rows], pairs, histograms)
        return histograms

    def descend(self, divided: Flags, node: Ints) -> Self:
        """The next level, in which each of the `divided` nodes has two children in turn."""
        kept = vars(self).get("_histograms")
        parents = None if kept is None else kept[divided]
        bounds = np.repeat(self.bounds[:, divided], 2, axis=1)
        return replace(self, node=node, bounds=bounds, parents=parents)

    @property
    def _at_once(self) -> int:
        return max(_CELLS // max(int(self.own.starts[-1]), 1), 1)

    @_once
    def _histograms(self) -> Array:
        """Of two siblings, the heavier is its parent less the other."""
        if self.parents is None:
            return self.add_up(np.arange(self.count))
        lighter = np.arange(0, self.count, 2) + self.totals[1].reshape(-1, 2).argmin(axis=1)
        histograms = np.empty((self.count, self.parents.shape[1]), np.complex128)
        histograms[lighter] = summed = self.add_up(lighter)
        histograms[lighter ^ 1] = self.parents - summed
        return histograms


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
