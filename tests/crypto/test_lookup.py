import numpy as np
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
