import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from coterie import Table
from coterie.learn.boost.binning import Candidates, bin_edges


def table(**columns):
    return Table(pl.DataFrame(columns).with_row_index("id"), id="id")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.floats() | st.sampled_from([0.0, 1.0]), min_size=1, max_size=60), st.integers(2, 9)
)
def test_candidates_on_bins_equal_splits_on_raw_values(values, max_bin):
    words = [[None, "a", "b", f"rare{i}"][i % 4] for i in range(len(values))]
    rows = table(x=values, word=pl.Series(words, dtype=pl.String))
    found = Candidates.of(rows, max_bin)
    raw = found.splits.read(rows)
    assert found.matrix.codes[0].max() <= max_bin
    for j, feature in enumerate(found.splits.feature):
        assert_array_equal(found.splits.go_left(j, raw[feature]), found.matrix.column(j))


def test_bins_are_even():
    values = np.random.default_rng(0).lognormal(size=3200)
    assert set(np.bincount(np.searchsorted(bin_edges(values, 32), values))) <= {99, 100, 101}


def test_a_frequent_value_gets_one_bin_and_leaves_the_rest_to_others():
    values = np.r_[np.zeros(6000), np.random.default_rng(0).standard_normal(4000)]
    sizes = np.bincount(np.searchsorted(bin_edges(values, 32), values))
    assert len(sizes) == 32
    assert sorted(sizes)[-1] == 6000
    assert sorted(sizes)[-2] < 150


def test_columns_that_cannot_split_make_no_candidates():
    rows = table(flat=[1.0] * 9, empty=[None] * 9, same=["a"] * 9, unique=list("abcdefghi"))
    assert len(Candidates.of(rows, 32).matrix) == 0


def test_an_unseen_category_goes_right():
    splits = Candidates.of(table(word=["a", "b", "c", None] * 3), 32).splits
    (raw,) = splits.read(table(word=["new", "b", None]))
    left = splits.go_left(np.arange(len(splits))[:, None], raw)
    assert left.T.tolist() == [[False] * 4, [False, True, False, False], [False] * 3 + [True]]
