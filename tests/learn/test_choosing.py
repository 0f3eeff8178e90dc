import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair
from samples import mixed_frame

from coterie import Table
from coterie.learn.boost import choosing, scouting
from coterie.learn.boost.binning import Candidates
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


@pytest.mark.parametrize(
    ("rows", "shape"),
    [
        *((10, (3000, 1)), (10**6, (70, 9)), (10**8, (900, 2))),
        *((10**5, (9, 1600)), (10**8, (3000, 4)), (10**3, (1000, 12)), (10**5, (1, 12_000))),
    ],
)
def test_the_circuit_equals_its_twin(rows, shape):
    rng, widths = np.random.default_rng(rows), choosing.Widths.for_rows(rows)
    sums = packed(widths, *fields(rng, widths, shape))
    limit = widths.limit_of(2.0 ** rng.uniform(-25, 0, shape[0]))
    bar = rng.integers(0, 2 ** (widths.score - 1), shape[0])
    permitted = rng.random((2, shape[1])) < 0.8
    ours, nothing = rng.integers(0, 2**64, shape, np.uint64), np.zeros_like(bar)
    theirs = sums.view(np.uint64) - ours
    guest, host = run_pair(
        lambda c: scouting.best_on_shares(
            Gates(PairSupply(c, True)), widths, ours, permitted & False, limit, bar, 2
        ),
        lambda c: scouting.best_on_shares(
            Gates(PairSupply(c, False)), widths, theirs, permitted, nothing, nothing, 2
        ),
    )
    plain = scouting.best_in_plain(widths, sums, permitted, limit, bar, 2)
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


def test_scouting_keeps_nearly_all_of_the_best_gain():
    frame, rng = mixed_frame(80_000).with_row_index("id"), np.random.default_rng(0)
    features = ["age", "spend", "visits", "score", "colour"]
    matrix = Candidates.of(Table(frame, id="id", columns=features), 32).matrix
    order, widths, nodes = scouting.arranged(matrix, 8), choosing.Widths.for_rows(1), 200
    assert set(order) == set(range(len(matrix)))
    left = np.array([matrix.column(j) for j in order]).reshape(len(order), nodes, -1)
    y = frame["amount"].to_numpy().reshape(nodes, -1)
    g = y - y.mean(axis=1, keepdims=True)
    # Each node leans on columns of its own.
    g = g * rng.random((nodes, 1)) + 100 * left[rng.integers(len(order), size=nodes), range(nodes)]
    g -= g.mean(axis=1, keepdims=True)
    s, a = (left * g).sum(axis=2).T / np.abs(g).sum(axis=1)[:, None], left.mean(axis=2).T
    sums = packed(widths, (s * 2**widths.s).astype(int) // 2, (a * (2**widths.a - 1)).astype(int))
    nothing = np.zeros(nodes, np.int64)
    inputs = sums, np.ones((2, len(order)), bool), widths.limit_of(nothing), nothing
    found, _ = scouting.best_in_plain(widths, *inputs, turn=0)
    best, _ = choosing.best_in_plain(widths, *inputs)
    kept = 2.0 ** ((found - best) / choosing.UNIT)
    print(f"kept {kept.mean():.3f} of the best gain on average, {kept.min():.3f} at worst")
    assert sums.size >= scouting.LARGE
    assert kept.mean() > 0.95
