import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parties import run_pair

from coterie.learn.information import Columns, Labels, plain_information

BINS = 9


def sample(rows, columns=4, rate=0.3):
    rng = np.random.default_rng(rows)
    y = np.r_[True, False, rng.random(rows - 2) < rate]
    strengths = np.array([0, 1, 3, 100])[:columns, None]  # the last separates the classes
    codes = np.clip(rng.normal(3, 1.5, (columns, rows)) + strengths * y, 0, BINS - 1).astype(
        np.uint8
    )
    sizes, positives = (np.array([np.bincount(c, w, BINS) for c in codes]) for w in (None, y))
    return y, codes, positives, sizes


def test_the_formula():
    woe, iv = plain_information(np.array([[10, 30, 0]]), np.array([[60, 40, 0]]))
    assert_allclose(woe[0, :2], np.log([0.25 / (5 / 6), 0.75 / (1 / 6)]))
    assert_allclose(iv, [(0.25 - 5 / 6) * woe[0, 0] + (0.75 - 1 / 6) * woe[0, 1]])


@pytest.mark.parametrize(("rows", "rate"), [(10, 0.5), (4096, 0.3), (60_000, 0.002)])
def test_iv_on_shares_equals_the_plain_one(rows, rate):
    y, codes, positives, sizes = sample(rows, rate=rate)
    guest, host = run_pair(
        lambda c: Labels(c, y, BINS).open_iv(), lambda c: Columns(c, codes, BINS).open_iv()
    )
    assert_array_equal(guest, host)
    assert_allclose(guest, plain_information(positives, sizes)[1], atol=3e-6, rtol=0)


def test_counts_open_to_the_partner():
    y, codes, positives, _ = sample(500)
    _, counts = run_pair(
        lambda c: Labels(c, y, BINS).open_counts_to_peer(),
        lambda c: Columns(c, codes, BINS).open_counts(),
    )
    assert_array_equal(counts, positives)


def test_a_partner_may_have_no_columns():
    y, codes, *_ = sample(50, columns=0)
    found = run_pair(
        lambda c: Labels(c, y, BINS).open_iv(), lambda c: Columns(c, codes, BINS).open_iv()
    )
    assert [len(values) for values in found] == [0, 0]
