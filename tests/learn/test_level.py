"""The row-wise kernels of boosting, against the same sums in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import PlainModel, deal, mixed_frame

from coterie.learn.boost import binning, level, walk
from coterie.learn.boost.features import Features
from coterie.learn.boost.level import Level
from coterie.learn.boost.model import LEAF
from coterie.learn.boost.settings import BoostSettings

ROWS = 3000
COLUMNS = ["age", "spend", "visits", "score", "colour", "years"]
SETTINGS = BoostSettings(n_estimators=6, max_depth=4, min_child_weight=30, reg_lambda=2)


@pytest.fixture(scope="module")
def tables():
    return deal(mixed_frame(ROWS), "flag", bank=COLUMNS)


def levels(tables, seed):
    """Three depths, with one node left undivided and some splits from outside."""
    rng, own = np.random.default_rng(seed), Features("bank", tables["bank"], None, SETTINGS).matrix
    g, h = rng.standard_normal(ROWS), rng.random(ROWS)
    found = [Level.root(g, h, 0.1, own, rng.random((2, len(own))) < 0.7, SETTINGS)]
    for divided, ours in ([True], [True]), ([True, True], [False, True]), ([0, 1, 1, 1], [1] * 4):
        parent, divided = found[-1], np.array(divided, bool)
        candidate = np.where(ours, parent.best.candidate, -1)
        left = rng.random(ROWS) < 0.5
        found.append(parent.divide(divided, candidate, left))

        expected = np.full(ROWS, 2 * divided.sum())
        for place, k in enumerate(np.flatnonzero(divided)):
            side = own.column(candidate[k]) if candidate[k] >= 0 else left
            expected[parent.node == k] = (2 * place + ~side)[parent.node == k]
        assert_array_equal(found[-1].node, expected)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_each_node_gets_the_best_of_all_allowed_splits(tables, seed):
    def leaf(sums):
        weight = np.clip(-sums.real / (sums.imag + 2), -0.1, 0.1)
        return weight, -weight * (2 * sums.real + (sums.imag + 2) * weight)

    for each in levels(tables, seed):
        inside = each.pairs * (each.node == np.arange(each.count)[:, None])
        totals, left = inside.sum(axis=1)[:, None], each.own.plain_product(inside)
        (lower, a), (upper, b), (_, whole) = map(leaf, (left, totals - left, totals))
        allowed = np.minimum(left.imag, (totals - left).imag) >= 30
        gains = (a + b - whole) * allowed * np.where(lower > upper, *each.permitted)
        best = each.best
        assert_allclose(each.totals, totals[:, 0])
        assert_allclose(best.gain, np.maximum(gains.max(axis=1), 0), atol=1e-9)
        assert_allclose(gains[np.arange(each.count), best.candidate] * (best.gain > 0), best.gain)
        assert_allclose(each.gains(best.left, each.permitted[:, best.candidate]), best.gain)


def test_rows_reach_the_leaves_that_their_splits_lead_to(tables):
    model = PlainModel(tables, SETTINGS)
    splits, forest, x = model.splits, model.forest, model.splits.read(tables["bank"])
    expected, margin = np.zeros((2, 1, ROWS))
    for row in range(0, ROWS, 30):
        for node in forest.root:
            while forest.owner[node] != LEAF:
                split = forest.split[node]
                node = forest.left[node] + ~splits.go_left(split, x[splits.feature[split], row])
            expected[0, row] += forest.value[node]
    walk.walk(splits, forest, x, [], margin)
    assert_array_equal(margin[:, ::30], expected[:, ::30])


def test_threads_and_batches_change_no_bit(tables, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = PlainModel(tables, SETTINGS)
    expected = model.predict(tables)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(level, "_THREADED", 0)
    monkeypatch.setattr(level, "_ROWS", 700)
    monkeypatch.setattr(binning, "_VALUES", 4 * ROWS)
    monkeypatch.setattr(walk, "_CACHED_ROWS", 500)
    monkeypatch.setattr(walk, "_LANES", 2000)
    assert_array_equal(PlainModel(tables, SETTINGS).predict(tables), expected)
