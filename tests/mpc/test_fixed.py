"""Every operation on shares against NumPy, over its whole stated range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from coterie.mpc import functions
from coterie.mpc.fixed import BITS, clip, stack, where

PLACE = 2.0**-BITS


def spread(top, count=3000, seed=0):
    """Signed multiples of the last place, of every magnitude under 2^top, and the extremes."""
    rng = np.random.default_rng(seed)
    values = rng.choice([-1, 1], count) * 2 ** rng.uniform(-BITS, top, count)
    largest = 2.0**top * (1 - 2.0**-30) - PLACE
    return np.trunc(np.r_[values, 0, PLACE, -PLACE, largest, -largest] / PLACE) * PLACE


def test_sums_are_exact(compute):
    x, y = spread(30), spread(30, seed=1)
    found = compute(lambda x, y: stack([x + y, x - y, 1.5 - x, -x + 2, 3 * y]), x, y)
    assert_array_equal(found, [x + y, x - y, 1.5 - x, -x + 2, 3 * y])


def test_products_err_by_under_one_place(compute):
    x = spread(21)
    y = (
        np.trunc(np.clip(spread(21, seed=1), -(2**21) / (1 + abs(x)), 2**21 / (1 + abs(x))) / PLACE)
        * PLACE
    )
    assert np.abs(compute(lambda x, y: stack([x * y]), x, y) - x * y).max() < PLACE
    assert np.abs(compute(lambda x: x * 0.75, x) - x * 0.75).max() < PLACE


@pytest.mark.parametrize("shift", [1, 20, 45])
def test_truncation_never_wraps_and_has_no_bias(compute, shift):
    x = np.r_[spread(42, 100_000) / PLACE, np.full(20_000, 2.0**shift / 2)]
    found = compute(lambda x: x.halved(shift).rescale(0), x, bits=0)
    assert np.abs(found - x / 2**shift).max() < 1
    assert found[-20_000:].mean() == pytest.approx(0.5, abs=0.02)


def test_matrix_products(compute):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**27), 2**27, (2, 6, 6)) * PLACE
    assert_allclose(compute(lambda a, b: a[:4] @ b, a, b), a[:4] @ b, atol=PLACE, rtol=0)
    assert_allclose(compute(lambda a, b: a.T @ b[0], a, b), a.T @ b[0], atol=PLACE, rtol=0)
    assert_allclose(compute(lambda a, b: a[0] @ b[0], a, b), a[0] @ b[0], atol=PLACE, rtol=0)


def test_comparisons_are_exact(compute):
    x = spread(41)
    y = np.where(np.arange(len(x)) % 3, spread(41, seed=1), x)
    found = compute(lambda x, y: np.stack([x < y, x <= y, x > y, x >= y, x > 0]), x, y)
    assert_array_equal(found, [x < y, x <= y, x > y, x >= y, x > 0])


def test_select_and_clip_are_exact(compute):
    x, y = spread(30), spread(30, seed=1)
    found = compute(lambda x, y: stack([where(x < y, x, y), clip(x, -2.5, 7)]), x, y)
    assert_array_equal(found, [np.minimum(x, y), np.clip(x, -2.5, 7)])


def test_sigmoid(compute):
    x = np.r_[spread(functions.WITHIN), np.arange(-16, 16, 1 / 128)]
    error = np.abs(compute(functions.sigmoid, x) - expit(x))
    assert error.max() < 1e-4
    assert (error < 0.01 * np.maximum(expit(-abs(x)), 1e-3)).all()


def test_rough_sigmoid(compute):
    x = np.r_[spread(10.9), np.arange(-12, 12, 1 / 128)]
    assert_allclose(compute(functions.rough_sigmoid, x, bits=40), expit(x), atol=0.01, rtol=0)


def test_exp(compute):
    x = np.r_[spread(functions.WITHIN), np.arange(-18, 14, 1 / 128), 14, 14.1]
    x = x[(x <= 14) | (x > 14.05)]  # just past its range it may still follow the curve
    expected = np.exp(np.clip(x, *functions.EXP_RANGE))
    assert_allclose(compute(functions.exp, x), expected, rtol=1e-5, atol=8 * PLACE)


@pytest.mark.parametrize(
    ("function", "plain", "rtol", "atol"),
    [(functions.log, np.log, 0, 1e-6), (functions.reciprocal, np.reciprocal, 1e-5, 0)],
)
def test_log_and_reciprocal(compute, function, plain, rtol, atol):
    x = np.r_[spread(27, 1500), 2.0 ** np.arange(-20, 21)]
    expected = plain(np.clip(x, 2.0**-20, 2.0**20))
    assert_allclose(compute(function, x), expected, rtol=rtol, atol=atol + 4 * PLACE)
