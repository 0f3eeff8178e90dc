import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import run_pair
from scipy import stats

from coterie import CoterieError
from coterie.crypto import psi
from coterie.crypto.aes import Stream
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.data.ids import sorting_order
from coterie.data.schema import MAX_ROWS


@pytest.mark.parametrize(("asked", "offered"), [(200_000, 50), (50, 300_000)])
def test_places_name_the_common_ids_across_chunks(asked, offered):
    ours, theirs = (pl.Series(np.arange(n)[::-1] * 2).cast(pl.String) for n in (asked, offered))
    places, order = run_pair(
        lambda channel: psi.ask(channel, ours, offered),
        lambda channel: psi.answer(channel, theirs, asked),
    )
    found = places != psi.ABSENT
    assert found.sum() == 50
    assert ours.filter(found).equals(theirs.gather(order[places[found]]))


def test_narrow_rows_are_correlated_within_their_width():
    secret, codes = Stream.secret().words(4, 2), Stream.secret().words(4, 3000, 2)
    secret[3, 1] = 0
    q, t = run_pair(
        lambda channel: RowSender(channel, secret, 448).rows(3000),
        lambda channel: RowReceiver(channel, 4, 448).rows(codes),
    )
    assert np.array_equal(q, t ^ codes & secret[:, None])
    assert not t[3, :, 1].any()
    assert len(np.unique(t)) == 7 * 3000 + 1


@pytest.mark.parametrize("ids", [1, 2**20, MAX_ROWS])
def test_code_words_are_just_wide_enough(ids):
    width = psi._code_width(3 * ids)
    assert 3 * ids * stats.binom.cdf(127, width, 0.5) < 2**-40
    assert 3 * ids * stats.binom.cdf(127, width - 8, 0.5) > 2**-40


def test_the_secret_order_is_uniform_even_if_all_draws_tie(monkeypatch):
    def firsts():
        return np.bincount([psi._secret_order(4)[0] for _ in range(400)], minlength=4)

    assert firsts().min() > 40
    monkeypatch.setattr(Stream, "words", lambda _, count: np.zeros(count, np.uint64))
    monkeypatch.setattr(Stream, "permutation", lambda _, count: np.random.permutation(count))
    assert firsts().min() > 40


@pytest.mark.parametrize("count", [1, 400, 5_000, 50_000])
def test_every_id_gets_one_of_its_bins(count):
    bins = int(1.27 * count / 3) + 128
    places = np.random.default_rng(count).integers(bins, size=(3, count))
    occupants = psi._cuckoo(list(places), bins)
    tables, homes = np.nonzero(occupants != psi.ABSENT)
    assert sorted(occupants[tables, homes]) == list(range(count))
    assert np.array_equal(places[tables, occupants[tables, homes]], homes)


def test_ids_that_cannot_fit_are_an_error():
    with pytest.raises(CoterieError, match="did not fit"):
        psi._cuckoo([np.zeros(4, np.int32)] * 3, 9)


WORDS = st.text("a\x00é漢", min_size=1, max_size=12)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["", "é" * 9]), st.sets(st.tuples(WORDS, WORDS), min_size=1))
def test_ids_sort_as_their_bytes_do(prefix, keys):
    keys = [(prefix + first, second) for first, second in keys]
    order = sorting_order([pl.Series(column) for column in zip(*keys, strict=True)])
    assert [keys[row] for row in order] == sorted(keys)
