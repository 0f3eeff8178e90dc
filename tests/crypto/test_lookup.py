import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.crypto import lookup


def test_lookups_stay_right_as_stock_is_made_ahead_and_widened():
    rng = np.random.default_rng(0)
    shapes = [(width, int(rng.integers(1, 3000))) for width in [1, 7, 2, 8, 0, 3, 70, 16, 1] * 4]
    tables = [rng.random(shape) < 0.5 for shape in shapes]
    wanted = [rng.integers(lookup.NOTHING, width, rows) for width, rows in shapes]
    found, _ = run_pair(
        lambda c: list(map(lookup.Asker(c).open_bits, wanted, map(len, tables))),
        lambda c: list(map(lookup.Owner(c).open_bits, tables)),
    )
    for bits, table, index in zip(found, tables, wanted, strict=True):
        assert_array_equal(bits, (table & (index == np.arange(len(table))[:, None])).any(axis=0))


@pytest.mark.parametrize("share", [0.2, 0.6, 1])
def test_rows_get_their_own_bits_down_full_and_pruned_trees(share, monkeypatch):
    monkeypatch.setattr(lookup, "_ROWS", 400)
    rng, nodes, held = np.random.default_rng(0), [], []
    for pruned in 9, 2, 9, 3:
        node, count = np.zeros(900, np.int64), 1
        for depth in range(7):
            nodes.append(node)
            held.append(rng.random(count) < share)
            count = 2 * (count - (depth == pruned))
            node = np.minimum(2 * node + rng.integers(0, 2, 900), count)
    tables = [rng.random((each.sum(), 900)) < 0.5 for each in held]
    found, _ = run_pair(
        lambda c: list(map(lookup.Asker(c).open_level, nodes, held)),
        lambda c: list(map(lookup.Owner(c).open_level, tables, held)),
    )
    for bits, table, node, each in zip(found, tables, nodes, held, strict=True):
        assert_array_equal(bits, (table & (node == np.flatnonzero(each)[:, None])).any(axis=0))
