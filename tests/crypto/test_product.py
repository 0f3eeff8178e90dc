import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.crypto import product, ring
from coterie.crypto.indicators import Indicators


def random_matrix(rng, rows, features=3, bins=7, columns=20):
    codes = rng.integers(0, bins, (features, rows), dtype=np.uint8)
    first, last = np.sort(rng.integers(0, bins, (2, columns)), axis=0)
    return Indicators(codes, np.sort(rng.integers(0, features, columns)), first, last)


def shares(matrix, batches, bits, traffic=None):
    def guest(channel):
        side = product.Guest(channel, matrix.rows, len(matrix), bits)
        return np.vstack([side.shares(len(v), lambda i, j, v=v: v[i, j]) for v in batches])

    def host(channel):
        side = product.Host(channel, matrix, bits)
        return np.vstack([side.shares(len(v)) for v in batches])

    return run_pair(guest, host, traffic)


@pytest.mark.parametrize(
    ("rows", "bits", "columns"), [(1, 40, 1), (4096, 40, 300), (4097, 46, 20), (21_000, 64, 20)]
)
def test_shares_add_up_to_the_plain_product(rows, bits, columns):
    rng = np.random.default_rng(rows)
    matrix = random_matrix(rng, rows, columns=columns)
    batches = [rng.integers(-(2**63), 2**63, (count, rows)) for count in (1, 2, 9, 4)]
    ours, theirs = shares(matrix, batches, bits)
    expected = matrix.plain_product(np.vstack(batches)).view(np.uint64)
    assert_array_equal(ours + theirs << 64 - bits, expected << 64 - bits)


def test_a_large_hint_is_mapped_from_disk(monkeypatch):
    monkeypatch.setattr(product, "_HINT_IN_MEMORY", 0)
    test_shares_add_up_to_the_plain_product(100, 40, 5)


def test_equal_vectors_and_equal_blocks_never_look_alike():
    matrix = Indicators(np.zeros((1, 2 * ring.N), np.uint8), *np.zeros((3, 2), np.int64))
    traffic = {}
    shares(matrix, [np.zeros((3, matrix.rows), np.int64)] * 2, 40, traffic)
    for frames in traffic.values():
        wire = np.frombuffer(b"".join(f[64:] for f in frames if len(f) > ring.N), np.uint8)
        words = ring.coefficients(wire.reshape(-1, ring.planes(40), ring.N).copy())
        # A reused secret or public block would leave two polynomials equal up to small noise.
        assert len(np.unique(words[:, 1, 0] >> 2)) == len(words) > 1
        assert abs(np.unpackbits(wire).mean() - 0.5) < 0.005


def test_noise_has_the_stated_spread_and_no_bit_above_q_is_sent():
    wire = ring.noisy(np.zeros((8, 3, ring.N // 2), np.complex128), ring.GAP, 42)
    low, high = ring.coefficients(wire).swapaxes(0, 1)
    assert set(np.unique(high)) == {0, 2**42 - 1}
    assert (low - (high > 0) * 2**ring.GAP).std() == pytest.approx((ring.ETA / 2) ** 0.5, rel=0.03)


def test_lost_precision_is_an_error():
    with pytest.raises(ArithmeticError):
        ring.noisy(ring.spectrum(np.full((1, 2, ring.N), 0.4)), ring.GAP, 40)
