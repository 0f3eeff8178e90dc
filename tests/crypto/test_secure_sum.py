import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parties import run_parties

from coterie import CoterieError
from coterie.crypto.secure_sum import SecureSum


def summed(arrays, traffic=None, rounds=1):
    def play(links):
        adder = SecureSum(links)
        return [adder.open_sum(arrays[int(links.name)]) for _ in range(rounds)]

    return run_parties(dict.fromkeys(map(str, range(len(arrays))), play), traffic)


@pytest.mark.parametrize(
    "scales", [(9, 100, 1e6), (1e-200, 1e-201), (1e200, 1, 0, 1e200, 3), (0, 0)]
)
def test_the_sum_is_the_plain_one_at_any_scale(scales):
    rng = np.random.default_rng(0)
    arrays = [scale * rng.uniform(-1, 1, (3, 20_000)) for scale in scales]
    first, *others = (found for (found,) in summed(arrays).values())
    assert_allclose(first, sum(arrays), rtol=0, atol=1e-15 * max(scales))
    for other in others:
        assert_array_equal(other, first)


def test_whole_numbers_and_the_edge_of_the_range_are_exact():
    arrays = [np.array([2**40, -(2**40), 7, 1])] * 7 + [np.array([2**41 - 1, 0, 0, 0])]
    assert_array_equal(summed(arrays)["0"][0], sum(arrays))
    assert summed([np.zeros(0)] * 2)["0"][0].shape == (0,)


def test_what_a_site_sends_is_uniform_and_never_repeats():
    traffic = {}
    summed([np.zeros(5000)] * 3, traffic, rounds=2)
    sent = [f[64:] for site in "12" for f in traffic[site, "0"] if f.startswith(b"masked")]
    words = np.frombuffer(b"".join(sent), np.uint64)
    assert len(np.unique(words)) == len(words) > 20_000
    assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nothing_opens_if_a_site_stops(bad):
    traffic = {}
    with pytest.raises(CoterieError, match="missing, infinite"):
        summed([np.ones(2), np.ones(2), np.array([1, bad])], traffic)
    assert not any(f.startswith((b"sum", b"masked sum")) for fs in traffic.values() for f in fs)
