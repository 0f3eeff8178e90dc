import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.learn.boost import choosing
from coterie.mpc.gates import Gates, from_bits
from coterie.mpc.pair import PairSupply


def fields(rng, widths, shape):
    """Values of s and a over their whole ranges, small ones as often as large."""
    s, a = (
        rng.integers(0, 2 ** (w - 1), shape) >> rng.integers(0, w, shape)
        for w in (widths.s, widths.a)
    )
    flip_s, flip_a = rng.random((2, *shape)) < 0.5
    return np.where(flip_s, ~s, s), np.where(flip_a, 2**widths.a - 1 - a, a)


def packed(widths, s, a):
    return s + 2 ** (widths.s - 1) + (a << widths.s)


@pytest.mark.parametrize(("rows", "shape"), [(10, (3000, 1)), (10**6, (70, 9)), (10**8, (900, 2))])
def test_the_circuit_equals_its_twin(rows, shape):
    rng, widths = np.random.default_rng(rows), choosing.Widths.for_rows(rows)
    sums = packed(widths, *fields(rng, widths, shape))
    limit = widths.limit_of(2.0 ** rng.uniform(-25, 0, shape[0]))
    bar = rng.integers(0, 2 ** (widths.score - 1), shape[0])
    permitted = rng.random((2, shape[1])) < 0.8
    ours, nothing = rng.integers(0, 2**64, shape, np.uint64), np.zeros_like(bar)
    theirs = sums.view(np.uint64) - ours
    guest, host = run_pair(
        lambda c: choosing.best_on_shares(
            Gates(PairSupply(c, True)), widths, ours, permitted & False, limit, bar
        ),
        lambda c: choosing.best_on_shares(
            Gates(PairSupply(c, False)), widths, theirs, permitted, nothing, nothing
        ),
    )
    plain = choosing.best_in_plain(widths, sums, permitted, limit, bar)
    for left, right, expected in zip(guest, host, plain, strict=True):
        assert_array_equal(from_bits(left ^ right), expected)


def test_scores_are_within_three_units_of_the_exact_ones():
    widths = choosing.Widths.for_rows(10**5)
    s, a = fields(np.random.default_rng(0), widths, (200_000,))
    nothing = np.zeros(len(s), np.int64)
    sums = packed(widths, s, a)[:, None]
    scores, entry = choosing.best_in_plain(
        widths, sums, np.ones((2, 1), bool), widths.limit_of(nothing), nothing
    )
    s, a = (s + 0.5) / 2 ** (widths.s - 1), (a + 0.5) / 2**widths.a
    kept = (np.abs(s) > 2**-16) & (np.minimum(a, 1 - a) > 2**-16)
    assert not entry[~kept].any()
    whole_mantissa = kept & (np.minimum(a, 1 - a) * 2**widths.a > 64) & (np.abs(s) > 2**-14)
    assert np.abs(scores - widths.score_of(s**2 / (a * (1 - a))))[whole_mantissa].max() <= 3
