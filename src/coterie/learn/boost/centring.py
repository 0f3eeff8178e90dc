"""Step 2: the label holder turns a level's gradients into integers whose sums rank splits.

For a node with totals G and H, let T = H + 2λ and μ = G / T. For a left side with sums G_L and H_L,
let S = G_L - μ(H_L + λ) and a = (H_L + λ) / T. Then, exactly,

    G_L² / (H_L + λ) + G_R² / (H_R + λ) = G² / T + S² / (T·a·(1 - a))

Each row gets one word, its term of S in the low field and of a in the high one, scaled so that any
sum fits. The right side is never summed: it is -S and 1 - a. So each node's running total is
rounded, not each row, and the total stays exact; a small right side would drown in independent
errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from coterie.arrays import Array, Floats, Ints, kernel
from coterie.learn.boost.choosing import SAFE_MARGIN, Widths
from coterie.learn.boost.level import Level


@dataclass(frozen=True)
class Challenge:
    """All that a partner's candidates are measured by. It stays with the label holder."""

    words: Ints  # (rows,)
    node: Ints  # (rows,)
    constant: Ints  # (nodes,): added to every sum
    limit: Ints  # (nodes,): the smallest allowed side
    bar: Callable[[], Ints]  # the score to beat; asked for late, while the partner is still adding


class Scales:
    """Each node's units for S and a, and what the circuit needs to know in those units."""

    def __init__(self, level: Level, widths: Widths, reach: Floats, rounding: int) -> None:
        """`reach` bounds each node's |S|, to which rounding adds at most `rounding` units."""
        self._level, self._widths, penalty = level, widths, level.settings.reg_lambda
        room = 2 ** (widths.s - 1) - rounding
        self.s = np.divide(room, reach, out=np.zeros(level.count), where=reach > 1e-100)
        self.a = (2**widths.a - 1) / (level.totals.imag + 2 * penalty)
        self.empty = np.array([-means(level) * penalty * self.s, penalty * self.a])  # S and a
        s_constant, self._a_constant = np.rint(self.empty).astype(np.int64)
        self.constant: Ints = s_constant + 2 ** (widths.s - 1) + (self._a_constant << widths.s)

    def score(self, gain: Floats | float, margin: int = 0) -> Ints:
        totals, penalty = self._level.totals, self._level.settings.reg_lambda
        g, h = totals.real, totals.imag
        excess = (gain + g**2 / (h + penalty) - g * means(self._level)) * (h + 2 * penalty)
        return self._widths.score_of(excess * (self.s / 2 ** (self._widths.s - 1)) ** 2, margin)

    @property
    def floor(self) -> Ints:
        return self.score(self._level.least_gain, SAFE_MARGIN)

    def limit(self, least_weight: float, least_units: int = 1) -> Ints:
        lightest = (least_weight + self._level.settings.reg_lambda) * self.a
        lightest = np.maximum(lightest, self._a_constant + least_units)
        return self._widths.limit_of(lightest / 2**self._widths.a)


def means(level: Level) -> Floats:
    """μ of each node."""
    return np.asarray(level.totals.real / (level.totals.imag + 2 * level.settings.reg_lambda))


def centre(level: Level, widths: Widths) -> Challenge:
    mean, sizes = np.append(means(level), 0), np.zeros(level.count + 1)
    _add_sizes(level.pairs, level.node, mean, sizes)
    # |S| is at most half the sum of |terms|, and rounding adds less than 1 for each row.
    scales = Scales(level, widths, sizes[:-1] / 2, len(level.node) + 2)
    # Both totals start from the constant terms, so that these share in the rounding.
    running, units = np.zeros((2, level.count + 1, 2))
    running[:-1], units[:-1] = scales.empty.T, np.transpose([scales.s, scales.a])
    words = np.empty(len(level.node), np.int64)
    _round_totals(level.pairs, level.node, mean, units, widths.s, running, words)
    return Challenge(
        words,
        level.node,
        scales.constant,
        scales.limit(_least_weight(level)),
        bar=cache(lambda: np.maximum(scales.score(level.best.gain), scales.floor)),
    )


def _least_weight(level: Level) -> float:
    """The circuit errs on the strict side. If rows weigh alike, aim between two row counts."""
    least, row = level.settings.min_child_weight, level.common_h
    return (np.ceil(least / row) - 0.5) * row if row else least


@kernel
def _add_sizes(pairs: Array, node: Ints, mean: Floats, sizes: Floats) -> None:
    for row in range(len(node)):
        k = np.uint64(node[row])
        sizes[k] += abs(pairs[row].real - mean[k] * pairs[row].imag)


@kernel
def _round_totals(
    pairs: Array, node: Ints, mean: Floats, units: Floats, shift: int, running: Floats, words: Ints
) -> None:
    for row in range(len(node)):
        k, g, h = np.uint64(node[row]), pairs[row].real, pairs[row].imag
        s_before, a_before = running[k, 0], running[k, 1]
        running[k, 0] = s = s_before + (g - mean[k] * h) * units[k, 0]
        running[k, 1] = a = a_before + h * units[k, 1]
        low, high = np.rint(s) - np.rint(s_before), np.rint(a) - np.rint(a_before)
        words[row] = np.int64(low) + (np.int64(high) << shift)
