"""Smooth functions of shared values, as piecewise polynomials. Nothing here opens a value.

Comparisons with the knots select a piece's coefficients, still on shares. Beyond its knots a
function keeps the value that it has at the last one.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import expit

from coterie.arrays import Floats, Words
from coterie.mpc.fixed import BITS, Shared, concatenate, encode

Function = Callable[[Floats], Floats]

EXP_RANGE = (-16, 14)
WITHIN = 15  # the arguments of exp and sigmoid lie within ±2^WITHIN
_STEP = -5  # a knot may be noticed this late; the piece before it reaches that far
_SIGMOID_KNOTS = (-14, -11, -9, -7, -5.5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5.5, 7, 9, 11, 14)
_ROUGH_KNOTS = (0.875, 1.625, 2.5, 3.5, 5, 7, 10)


def sigmoid(x: Shared) -> Shared:
    """Within 1e-4, and within 1% of the distance to 0 or 1 down to 1e-3."""
    return _by_intervals(x, expit, _SIGMOID_KNOTS, 3)


def rough_sigmoid(x: Shared) -> Shared:
    """Within 0.01 for |x| < 2000, by straight pieces, in two thirds of `sigmoid`'s rounds.

    x may be an unrounded product, with up to 40 fraction bits.
    """
    knots = (*(-knot for knot in reversed(_ROUGH_KNOTS)), *_ROUGH_KNOTS)
    passed = x.engine.count(x.at_least(knots, 11, -3))
    at_middle, slope = _fit(expit, knots, 1, 2.0**-3, (1.0,) * (len(knots) - 1)).T
    at_zero = at_middle - slope * np.convolve(knots, [0.5, 0.5])
    line = _piece(passed, np.column_stack([at_zero, slope]), BITS)
    return line[0] + line[1].exactly_times(x).rescale(BITS)


def exp(x: Shared) -> Shared:
    """Within 1e-5 of the value, plus a few last places, in EXP_RANGE."""
    return _by_intervals(x, np.exp, tuple(range(EXP_RANGE[0], EXP_RANGE[1] + 1, 2)), 7)


def log(x: Shared, low: int = -BITS, high: int = BITS, bits: int = BITS) -> Shared:
    """Within 1e-6, plus a few last places, from 2^low to 2^high."""
    return _by_octaves(x, np.log, low, high, bits)


def reciprocal(x: Shared, low: int = -BITS, high: int = BITS, bits: int = BITS) -> Shared:
    """Within 1e-5 of the value, plus a few last places, from 2^low to 2^high."""
    return _by_octaves(x, np.reciprocal, low, high, bits)


def _by_intervals(x: Shared, function: Function, knots: tuple[float, ...], degree: int) -> Shared:
    """Each piece is a polynomial in the distance from its middle."""
    passed = x.engine.count(x.at_least(knots, WITHIN + 1, _STEP))
    middles = np.convolve(knots, [0.5, 0.5])
    table = _fit(function, knots, degree, 2.0**_STEP, tuple(np.ones(len(knots) - 1)))
    return _polynomial(_piece(passed, table, BITS), (x - _piece(passed, middles, x.bits)))


def _by_octaves(x: Shared, function: Function, low: int, high: int, bits: int) -> Shared:
    """Each piece is a polynomial in the mantissa. Larger arguments must stay under 2^(high + 8)."""
    x = x.rescale(max(x.bits, -low))
    knots = 2.0 ** np.arange(low, high + 1)
    passed = x.engine.count(x.at_least(knots, high + 9))
    scale = _piece(passed, np.r_[0, knots[-2] / knots[:-1], 0], 0)
    mantissa = x.exactly_times(scale).halved(high - 1)
    table = _fit(function, tuple(knots), 7, 0, tuple(knots[:-1]))
    spare = 61 - bits - max(int(np.abs(table[:, 1:]).max()), 1).bit_length()
    return _polynomial(_piece(passed, table, bits), mantissa.rescale(min(spare, 29)) - 1.5)


@cache
def _fit(
    function: Function, knots: tuple[float, ...], degree: int, late: float, units: tuple[float, ...]
) -> Floats:
    """(pieces, degree + 1), with a constant piece at each end."""
    table = np.zeros((len(knots) + 1, degree + 1))
    table[[0, -1], 0] = function(np.array([knots[0], knots[-1]], np.float64))
    for piece, (start, stop, unit) in enumerate(zip(knots, knots[1:], units, strict=False), 1):
        middle = (start + stop) / 2
        close = Chebyshev.interpolate(function, degree, domain=[start, stop + late])
        terms = close.convert(domain=[middle - unit, middle + unit], kind=Polynomial).coef
        table[piece, : len(terms)] = terms
    return table


def _piece(passed: Shared, table: Floats, bits: int) -> Shared:
    """table[number of knots passed], with the table's other axes first."""
    words: Words = encode(table, bits).T
    always = passed.engine.group.public(np.ones((1, *passed.shape[1:]), np.uint64))
    steps = np.concatenate([always, passed.words])
    return Shared(passed.engine, np.tensordot(np.diff(words, prepend=np.uint64(0)), steps, 1), bits)


def _polynomial(coefficients: Shared, t: Shared) -> Shared:
    """Estrin's scheme, for 2^k coefficients in k products' time. Outside the knots the higher
    coefficients are exactly 0, so it does no harm that powers of t overflow there."""
    bits = coefficients.bits
    while len(coefficients) > 2:
        # Squaring t joins the same round: its shares ride along under the coefficients' point.
        riding = Shared(t.engine, t.words[None], bits)
        products = concatenate([coefficients[1::2], riding]).exactly_times(t).rescale(bits)
        coefficients = coefficients[0::2] + products[:-1]
        t = Shared(t.engine, products.words[-1, ...], t.bits)
    return coefficients[0] + coefficients[1].exactly_times(t).rescale(bits)
