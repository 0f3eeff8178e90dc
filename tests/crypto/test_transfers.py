import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.crypto import lookup, transfers
from coterie.crypto.aes import Stream
from coterie.crypto.curve import choose_keys, offer_keys, open_equality
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.errors import PeerError


def test_a_base_transfer_gives_the_chosen_key_only():
    choices = np.array([0, 1, 1, 0], np.uint8)
    pairs, chosen = run_pair(lambda c: offer_keys(c, 4), lambda c: choose_keys(c, choices))
    assert chosen == [pair[choice] for pair, choice in zip(pairs, choices, strict=True)]
    assert len({key for pair in pairs for key in pair}) == 8


def test_a_point_outside_the_group_is_refused():
    with pytest.raises(PeerError, match="base offer"):
        run_pair(
            lambda c: c.send("base offer", np.zeros((1, 32), np.uint8)),
            lambda c: choose_keys(c, np.zeros(1, np.uint8)),
        )


@pytest.mark.parametrize("other", [b"same", b"different"])
def test_equality(other):
    answers = run_pair(lambda c: open_equality(c, b"same"), lambda c: open_equality(c, other))
    assert answers == (other == b"same",) * 2


def test_extended_rows_differ_by_code_and_secret():
    secret, codes = Stream.secret().words(2, 2), Stream.secret().words(2, 5000, 2)
    q, t = run_pair(
        lambda c: RowSender(c, secret).rows(5000), lambda c: RowReceiver(c, 2).rows(codes)
    )
    assert_array_equal(q ^ t, codes & secret[:, None])


def test_transfers_stay_right_and_fresh_across_batches():
    def take(kind):
        def side(channel):
            supply = kind(channel)
            return np.hstack(
                [supply.take(n).copy() for n in (1, 1000, transfers.REFILL, 0, 1_400_000)]
            )

        return side

    (zero, one), (choice, chosen) = run_pair(take(transfers.Sender), take(transfers.Receiver))
    assert_array_equal(chosen, np.where(choice, one, zero))
    assert abs(choice.mean() - 0.5) < 0.003
    assert len(np.unique([zero, one, zero ^ one])) == 3 * len(zero)


@pytest.mark.parametrize("width", [1, 2, 7, 8, 31, 63, 64, 130])
def test_lookup_gives_the_wanted_bits(width):
    rng = np.random.default_rng(width)
    table, wanted = rng.random((width, 900)) < 0.5, rng.integers(lookup.NOTHING, width, 900)
    found, _ = run_pair(
        lambda c: lookup.Asker(c).open_bits(wanted, width),
        lambda c: lookup.Owner(c).open_bits(table),
    )
    assert_array_equal(found, table[wanted, np.arange(900)] & (wanted != lookup.NOTHING))
