import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie import workers
from coterie.crypto import product, ring, ternary
from coterie.crypto.indicators import Indicators


def random_matrix(rng, rows, features=3, bins=7, columns=20):
    codes = rng.integers(0, bins, (features, rows), dtype=np.uint8)
    first, last = np.sort(rng.integers(0, bins, (2, columns)), axis=0)
    return Indicators(codes, np.sort(rng.integers(0, features, columns)), first, last)


def assert_adds_up(ours, theirs, expected, bits):
    """With the narrowest gap, up to one sum in 30,000 is off by one."""
    errors = (ours + theirs).view(np.int64) - expected << 64 - bits >> 64 - bits
    assert abs(errors).max() <= 1 and abs(errors).sum() <= (4 if bits in (40, 46) else 0)


def shares(matrix, batches, bits, traffic=None):
    def guest(channel):
        side = product.Guest(channel, matrix.rows, len(matrix), bits)
        return np.vstack([side.shares(len(v), lambda i, j, v=v: v[i, j]) for v in batches])

    def host(channel):
        side = product.Host(channel, matrix, bits)
        return np.vstack([side.shares(len(v)) for v in batches])

    return run_pair(guest, host, traffic)


@pytest.mark.parametrize(
    ("rows", "bits", "columns"),
    [(1, 40, 1), (4096, 40, 300), (4097, 46, 20), (99, 20, 9), (5000, 57, 9), (21_000, 64, 20)],
)
def test_shares_add_up_to_the_plain_product(rows, bits, columns):
    rng = np.random.default_rng(rows)
    matrix = random_matrix(rng, rows, columns=columns)
    batches = [rng.integers(-(2**63), 2**63, (count, rows)) for count in (1, 2, 19, 4)]
    ours, theirs = shares(matrix, batches, bits)
    assert_adds_up(ours, theirs, matrix.plain_product(np.vstack(batches)), bits)


def test_a_large_hint_is_mapped_from_disk(monkeypatch):
    monkeypatch.setattr(product, "_HINT_IN_MEMORY", 0)
    test_shares_add_up_to_the_plain_product(100, 40, 5)


def test_equal_vectors_and_equal_blocks_never_look_alike():
    matrix = Indicators(np.zeros((1, 2 * ring.N), np.uint8), *np.zeros((3, 2), np.int64))
    traffic = {}
    shares(matrix, [np.zeros((3, matrix.rows), np.int64)] * 2, 40, traffic)
    for frames in traffic.values():
        wire = np.frombuffer(b"".join(f[64:] for f in frames if len(f) > ring.N), np.uint8)
        words = ring.coefficients(wire.reshape(-1, ring.planes_for(40), ring.N).copy())
        # A reused secret or public block would leave two polynomials equal up to small noise.
        assert len(np.unique(words[:, -1, 0] >> 8)) == len(words) > 1
        assert abs(np.unpackbits(wire).mean() - 0.5) < 0.005


def test_sums_are_off_by_one_as_rarely_as_stated():
    rng = np.random.default_rng(0)
    codes, (feature, last) = (
        rng.integers(0, 200, (10, ring.N), np.uint8),
        np.divmod(np.r_[:2000], 200),
    )
    ours, theirs = shares(
        Indicators(codes, feature, 0 * last, last), [np.zeros((1500, ring.N), int)], 39
    )
    stated = ours.size * 2.6 * (ring.N + 5461) ** 0.5 / 2**25
    assert 0 < np.count_nonzero(ours + theirs << 25) < 2 * stated


def test_vectors_can_be_given_by_node():
    rng = np.random.default_rng(0)
    matrix = random_matrix(rng, 20_000)
    words, node = rng.integers(-(2**63), 2**63, 20_000), rng.integers(0, 12, 20_000)
    ours, theirs = run_pair(
        lambda link: product.Guest(link, matrix.rows, len(matrix), 40).node_shares(11, words, node),
        lambda link: product.Host(link, matrix, 40).shares(11),
    )
    assert_adds_up(ours, theirs, matrix.plain_product(words * (node == np.c_[:11])), 40)


class Repeating(workers.Threads):
    grain = 3

    def map(self, function, tasks):
        return super().map(lambda *task: [function(*task), function(*task)][1], tasks)


def test_messages_depend_neither_on_workers_nor_on_repeated_tasks(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    matrix, vectors = random_matrix(rng, 60_000), rng.integers(0, 9, (9, 60_000))
    for kind in workers.Threads(1), workers.Threads(3), Repeating(2):
        monkeypatch.setattr(product, "own_workers", lambda kind=kind, **_: kind)
        ours, theirs = shares(matrix, [vectors], 40, traffic := {})
        assert_adds_up(ours, theirs, matrix.plain_product(vectors), 40)
        sizes.append({way: [len(frame) for frame in frames] for way, frames in traffic.items()})
    assert sizes[0] == sizes[1] == sizes[2]


def test_a_long_sum_of_wide_words_does_not_overflow():
    rows = 2**24 + 2**22  # the low words of a column add up to over 2^63
    matrix = Indicators(np.zeros((1, rows), np.uint8), *np.zeros((3, 1), np.int64))
    ours, theirs = shares(matrix, [np.broadcast_to(3, (1, rows))], 64)
    assert ours + theirs == 3 * rows


def test_inner_products_with_secrets_equal_plain_ones():
    wire = np.random.default_rng(0).integers(0, 256, (7, 11, ring.N), np.uint8)
    secrets = ternary.draw(50)
    signs = ternary.coefficients(secrets)
    expected = ring.coefficients(wire) @ signs.T.astype(np.int64)
    assert_array_equal(ternary.dots(wire, ternary.by_table(secrets)), expected)
    assert np.bincount(signs.ravel() + 1) / signs.size == pytest.approx([1 / 3] * 3, abs=0.007)


@pytest.mark.parametrize("planes", range(8, 14))
def test_every_split_into_limbs_is_the_same_polynomial(planes):
    wire = np.random.default_rng(planes).integers(0, 256, (2, planes, ring.N), np.uint8)
    for limbs in range(ring.limbs_for(planes, ring.N), 7):
        assert_array_equal(ring.exact(ring.limb_spectra(wire, limbs), planes), wire)


def test_noise_has_the_stated_spread():
    wire = ring.noisy(np.zeros((8, 2, ring.N // 2), np.complex128), 9)
    low, top = ring.coefficients(wire).swapaxes(0, 1)
    assert set(np.unique(top)) == {0, -1}
    assert (low + 256 * top).std() == pytest.approx((ring.ETA / 2) ** 0.5, rel=0.03)


def test_lost_precision_is_an_error():
    with pytest.raises(ArithmeticError):
        ring.noisy(ring.spectrum(np.full((1, 2, ring.N), 0.4)), 9)
