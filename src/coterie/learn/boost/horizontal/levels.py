"""A level of a tree over all sites' rows. Every site grows the same tree from it.

Semi-honest. For each tree, all sites learn the size of the largest site's sums of |g| and of h, to
a factor of 16, and the root's totals G and H. Then, for each node:

    three or more sites   its histogram, summed by `crypto.secure_sum`
    two sites             its best candidate, and the G and H of that candidate's left side

Two sites' histograms already are additive shares. Each centres its own (`centring`), and the
circuit of `choosing` ranks the candidates, so no histogram and no other gain opens.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints
from coterie.learn.boost.centring import Scales, means
from coterie.learn.boost.choosing import Widths, best_on_shares
from coterie.learn.boost.level import LEAST_GAIN, Best, Level
from coterie.learn.sites.meeting import Meeting
from coterie.mpc.gates import from_bits
from coterie.mpc.pool import COARSE

# The scale is not fitted to each node, which would open more, so the fields are wide.
_WIDTHS = Widths(s=36, a=27, exponent=5)


def open_root(own: Level, sites: Meeting) -> Level:
    sizes = np.array([np.abs(own.pairs.real).sum(), own.totals[0].imag])
    units = np.ldexp(1.0, sites.pool.open_sizes(sizes))
    kind = _Summed if sites.pool.engine is None else _Shared
    root = kind(**vars(own), sites=sites, units=units)
    totals = root.open_pairs(own.totals)
    worth = (units[0] / COARSE) ** 2 / sites.rows / (totals[0].imag or 1)  # at most Σg² / Σh
    return replace(root, totals=totals, least_gain=max(own.settings.gamma, LEAST_GAIN * worth))


@dataclass(frozen=True)
class _Pooled(Level):
    """`pairs` and `node` are of own rows, and the sums are of every site's."""

    sites: Meeting
    units: Floats  # above any one site's sum of |g|, and of h

    def divide(self, divided: Flags, candidate: Ints, left: Flags) -> Self:
        totals = np.column_stack([self.best.left, self.totals - self.best.left])[divided].ravel()
        return replace(super().divide(divided, candidate, left), totals=totals)

    def open_pairs(self, pairs: Array) -> Array:
        """The sum over sites of contiguous values G + iH."""
        units = np.tile(self.units, pairs.shape[-1])
        total = self.sites.pool.open_bounded(pairs.view(np.float64) * (1 / units), 1)
        total *= units
        return total.view(np.complex128)


class _Summed(_Pooled):
    def add_up(self, nodes: Ints) -> Array:
        return self.open_pairs(super().add_up(nodes))


class _Shared(_Pooled):
    def choose(self, histograms: Array, nodes: slice) -> Best:
        """The circuit rounds `min_child_weight`: first down, then up where that let a side pass."""
        left = self.own.range_sums(histograms.T)
        scales = Scales(self, _WIDTHS, np.full(self.count, 4 * self.units[0]), rounding=4)
        least, which = self.settings.min_child_weight, np.arange(self.count)[nodes]
        strict = scales.limit(least, least_units=2)
        lenient = np.maximum(strict - 1, _WIDTHS.limit_of(np.zeros(1)))
        entry, sums = self._open_winners(left, which, scales, lenient)
        lighter = np.minimum(sums.imag, self.totals.imag[nodes] - sums.imag)
        if (again := (entry > 0) & (lighter < self.least_weight[nodes])).any():
            entry[again], sums[again] = self._open_winners(
                left[:, again], which[again], scales, strict
            )
        candidate = np.maximum(entry - 1, 0)
        # It also rounds gains, and knows no bounds on leaves.
        gain = self.gains(sums, self.permitted[:, candidate], nodes)
        return Best(gain * (entry > 0), candidate, sums)

    def _open_winners(
        self, left: Array, nodes: Ints, scales: Scales, limit: Ints
    ) -> tuple[Ints, Array]:
        """Each node's winning candidate plus 1, or 0 for none, and that candidate's sums."""
        assert self.sites.pool.engine is not None
        gates = self.sites.pool.engine.gates
        s = (left.real - means(self)[nodes] * left.imag) * scales.s[nodes]
        s, a = np.rint([s, left.imag * scales.a[nodes]]).astype(np.int64)
        shares = s + (a << _WIDTHS.s) + gates.public(scales.constant[nodes])
        public = map(gates.public, (self.permitted, limit[nodes], scales.floor[nodes]))
        _, bits = best_on_shares(gates, _WIDTHS, shares.T.view(np.uint64), *public)
        entry = np.minimum(from_bits(gates.open_to_all("winners", bits)), len(left))
        return entry, self.open_pairs(left[entry - 1, np.arange(len(entry))] * (entry > 0))
