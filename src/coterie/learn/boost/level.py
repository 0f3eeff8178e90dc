"""The nodes at one depth of a tree, and the label holder's exact view of them.

A gradient g and its hessian h travel as one complex number, g + ih, and so do their sums.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from coterie.arrays import Array, Bytes, Flags, Floats, Ints, ceil_div, kernel, spans
from coterie.crypto.indicators import Indicators
from coterie.crypto.vectors import add_pair
from coterie.learn.boost.settings import BoostSettings
from coterie.workers import Threads, own_threads

T = TypeVar("T")

LEAST_GAIN = 1e-6  # XGBoost's, but relative to one row's worth, so that the label's unit is free
_CELLS = 1 << 22  # of a histogram
_ROWS = 1 << 18  # that stay in the cache while every feature adds them
_THREADED, _TASKS = 1 << 23, 8  # additions that are worth threads, and the most that share them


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

    @classmethod
    def none(cls, count: int) -> "Best":
        return cls(np.zeros(count), np.zeros(count, np.int64), np.zeros(count, np.complex128))


@dataclass(frozen=True)
class Level:
    pairs: Array  # of each row
    node: Ints  # of each row; `count` for a row that is in none
    totals: Array  # of each node
    bounds: Floats  # (2, count): the least and the greatest weight of a leaf under each node
    own: Indicators  # the label holder's candidates
    permitted: Flags  # as `Features.permitted` gives it
    settings: BoostSettings
    least_gain: float
    common_h: float  # the hessian of all rows that have any, or 0 if they differ
    parents: Array | None = field(default=None, kw_only=True)  # their histograms, if they were kept

    @staticmethod
    def root(
        g: Floats, h: Floats, cap: float, own: Indicators, permitted: Flags, settings: BoostSettings
    ) -> "Level":
        """No leaf's weight will be further than `cap` from 0."""
        pairs, totals = np.empty(len(g), np.complex128), np.array([complex(g.sum(), h.sum())])
        pairs.real, pairs.imag = g, h
        worth = float(np.einsum("i,i", g, g) / (totals[0].imag or 1))
        least_gain, most = max(settings.gamma, LEAST_GAIN * worth), float(h.max())
        common_h = most if ((h == most) | (h == 0)).all() else 0.0
        node, bounds = np.zeros(len(g), np.int64), np.array([[-cap], [cap]])
        return Level(pairs, node, totals, bounds, own, permitted, settings, least_gain, common_h)

    @property
    def count(self) -> int:
        return len(self.totals)

    @property
    def least_weight(self) -> Floats:
        """Of a side. Rounding must not refuse one that just suffices, nor pass an empty one."""
        slack = 1e-9 * self.totals.imag
        return np.asarray(np.maximum(self.settings.min_child_weight - slack, slack))

    @property
    def weights(self) -> Floats:
        """Of each node as a leaf."""
        free = -self.totals.real / (self.totals.imag + self.settings.reg_lambda)
        return np.asarray(free.clip(*self.bounds))

    @_once
    def best(self) -> Best:
        """Among the label holder's own candidates."""
        count, best = self.count, Best.none(self.count)
        for nodes in spans(count, self._at_once) if len(self.own) else ():
            whole = count <= self._at_once
            histograms = self._histograms if whole else self.add_up(np.arange(count)[nodes])
            for array, part in zip(best, self.choose(histograms, nodes), strict=True):
                array[nodes] = part
        return best

    def choose(self, histograms: Array, nodes: slice) -> Best:
        ranges = self.own.starts[self.own.feature] + np.array([self.own.first, self.own.last + 1])
        return self._best_of(histograms, ranges, self.permitted[None], nodes)

    def gains(self, left: Array, permitted: Flags, nodes: slice = slice(None)) -> Floats:
        """Of one split for each node, from its left side. Zero where it is not allowed."""
        sums, only = np.array(left)[:, None], np.array([[0], [1]])
        return self._best_of(sums, only, permitted.T[..., None], nodes).gain

    def add_up(self, nodes: Ints) -> Array:
        """The sums in each bin: (nodes, bins)."""
        places = np.full(self.count + 1, -1)
        places[nodes] = np.arange(len(nodes))
        codes, starts = self.own.codes, self.own.starts
        threads, shares = (own_threads(), _TASKS) if codes.size > _THREADED else (Threads(1), 1)
        groups = spans(len(codes), 4 * ceil_div(len(codes), 4 * shares))
        # A histogram for each group of features, or threads would contend for cache lines.
        firsts = [starts[g.start : g.stop + 1] - starts[g.start] for g in groups]
        sums = [np.zeros((len(nodes), each[-1]), np.complex128) for each in firsts]
        for part in spans(len(self.node), _ROWS):
            rows = np.flatnonzero((places >= 0).take(self.node[part])) + part.start
            given = rows, places.take(self.node.take(rows)), self.pairs.take(rows)
            tasks = [(codes[g], firsts[i], *given, sums[i]) for i, g in enumerate(groups)]
            list(threads.map(add_pairs, tasks))
        return np.hstack(sums) if len(sums) > 1 else sums[0]

    def divide(self, divided: Flags, candidate: Ints, left: Flags) -> Self:
        """The next level, in which each of the `divided` nodes has two children in turn.

        A row goes left by its node's own `candidate`, or if that is negative, as `left` says.
        """
        count, own = 2 * int(divided.sum()), self.own
        # A node's children, and a column of codes with the range that goes to the first one.
        plans = np.full((self.count + 1, 5), [count, count, 0, 1, 0])
        plans[:-1][divided, :2] = np.arange(count).reshape(-1, 2)
        ours = np.flatnonzero(divided & (candidate >= 0))
        for place, values in enumerate([own.feature, own.first, own.last], 2):
            plans[ours, place] = values[candidate[ours]]
        codes = own.codes if len(own) else left.view(np.uint8)[None]  # any column will do
        node, totals = np.empty_like(self.node), np.zeros(count + 1, np.complex128)
        _divide(codes, plans, left, self.node, self.pairs, node, totals)

        kept = vars(self).get("_histograms")
        parents = None if kept is None else kept[divided]
        bounds = np.repeat(self.bounds[:, divided], 2, axis=1)
        return replace(self, node=node, totals=totals[:-1], bounds=bounds, parents=parents)

    def _best_of(self, histograms: Array, ranges: Ints, permitted: Flags, nodes: slice) -> Best:
        facts = np.array([self.totals.real, self.totals.imag, *self.bounds, self.least_weight])
        best = Best.none(len(histograms))
        below = np.zeros(histograms.shape[1] + 1, np.complex128)
        rules = permitted.copy(), facts.T[nodes].copy(), self.settings.reg_lambda, self.least_gain
        _find_best(histograms, below, ranges, *rules, *best)
        return best

    @property
    def _at_once(self) -> int:
        return max(_CELLS // max(int(self.own.starts[-1]), 1), 1)

    @_once
    def _histograms(self) -> Array:
        """Of two siblings, the heavier is its parent less the other."""
        if self.parents is None:
            return self.add_up(np.arange(self.count))
        lighter = np.arange(0, self.count, 2) + self.totals.imag.reshape(-1, 2).argmin(axis=1)
        histograms = np.empty((self.count, self.parents.shape[1]), np.complex128)
        histograms[lighter] = summed = self.add_up(lighter)
        histograms[lighter ^ 1] = self.parents - summed
        return histograms


@kernel
def add_pairs(
    codes: Array, starts: Ints, rows: Ints, node: Ints, pairs: Array, histogram: Array
) -> None:
    """Four features take turns, since adding to one bin twice in a row stalls the processor."""
    width, fours = histogram.shape[1], len(codes) // 4 * 4
    for j in range(0, fours, 4):
        a, b, c, d = starts[j], starts[j + 1], starts[j + 2], starts[j + 3]
        for i in range(len(rows)):
            row, cells = np.uint64(rows[i]), node[i] * width
            add_pair(histogram, cells + a + codes[j, row], pairs, i)
            add_pair(histogram, cells + b + codes[j + 1, row], pairs, i)
            add_pair(histogram, cells + c + codes[j + 2, row], pairs, i)
            add_pair(histogram, cells + d + codes[j + 3, row], pairs, i)
    for j in range(fours, len(codes)):
        a = starts[j]
        for i in range(len(rows)):
            add_pair(histogram, node[i] * width + a + codes[j, np.uint64(rows[i])], pairs, i)


@kernel
def _find_best(
    histograms: Array,
    below: Array,
    ranges: Ints,
    permitted: Flags,
    facts: Floats,
    penalty: float,
    least_gain: float,
    gains: Floats,
    chosen: Ints,
    sums: Array,
) -> None:
    """Each node's best range of bins. `permitted` is (1 or nodes, 2, ranges)."""
    for k in range(len(histograms)):
        running = 0j
        for j in range(histograms.shape[1]):
            running += histograms[k, j]
            below[j + 1] = running
        g, h, low, high, lightest = facts[k, 0], facts[k, 1], facts[k, 2], facts[k, 3], facts[k, 4]
        rule, most, whole = k % len(permitted), least_gain, _leaf(g, h + penalty, low, high)[1]
        for j in range(ranges.shape[1]):
            side = below[np.uint64(ranges[1, j])] - below[np.uint64(ranges[0, j])]
            left, left_worth = _leaf(side.real, side.imag + penalty, low, high)
            right, right_worth = _leaf(g - side.real, h - side.imag + penalty, low, high)
            gain = left_worth + right_worth - whole
            heavy = (side.imag >= lightest) & (h - side.imag >= lightest)
            if (gain > most) & heavy & permitted[rule, 0 if left > right else 1, j]:
                gains[k] = most = gain
                chosen[k], sums[k] = j, side


@kernel
def _leaf(g: float, h: float, low: float, high: float) -> tuple[float, float]:
    """The best weight within bounds, and twice what it takes off the loss."""
    weight = -g / h
    weight = low if weight < low else high if weight > high else weight
    return weight, -weight * (2 * g + h * weight)


@kernel
def _divide(
    codes: Bytes, plans: Ints, left: Flags, parent: Ints, pairs: Array, node: Ints, totals: Array
) -> None:
    for row in range(len(parent)):
        k = np.uint64(parent[row])
        code, first, last = codes[np.uint64(plans[k, 2]), row], plans[k, 3], plans[k, 4]
        goes_left = (first <= code) & (code <= last) | (first > last) & left[row]
        node[row] = child = plans[k, np.uint64(not goes_left)]
        add_pair(totals, child, pairs, row)
