import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.mpc import circuits
from coterie.mpc.gates import Gates, from_bits, to_bits
from coterie.mpc.pair import PairSupply


def on_shares(circuit, *numbers, width):
    """Share the numbers, run the circuit at both parties, and put its result together."""
    rng = np.random.default_rng(0)
    bits = [to_bits(x, width) for x in numbers]
    masks = [rng.random(x.shape) < 0.5 for x in bits]
    ours, theirs = run_pair(
        lambda c: circuit(Gates(PairSupply(c, True)), *masks),
        lambda c: circuit(Gates(PairSupply(c, False)), *map(np.bitwise_xor, bits, masks)),
    )
    return ours ^ theirs


def operands(width):
    edges = np.array([0, 1, 2**width - 1, 2 ** (width - 1), 2**width - 2])
    x, y = np.random.default_rng(width).integers(0, 2**width, (2, 500))
    return np.r_[x, x, np.repeat(edges, 5)], np.r_[y, x, np.tile(edges, 5)]


@pytest.mark.parametrize("width", [1, 2, 11, 16, 40, 62])
def test_add_and_compare(width):
    def both(gates, x, y):
        return np.concatenate([circuits.greater(gates, x, y)[None], circuits.add(gates, x, y)])

    x, y = operands(width)
    result = on_shares(both, x, y, width=width)
    assert_array_equal(result[0], x > y)
    assert_array_equal(from_bits(result[1:]), x + y)


@pytest.mark.parametrize("width", [18, 22, 30])
def test_normalise(width):
    rng = np.random.default_rng(width)
    x = rng.integers(0, 2**width, 2000) >> rng.integers(0, width + 1, 2000)
    result = on_shares(lambda g, x: circuits.normalise(g, x, 4, 6), x, width=width)
    fraction, length = np.frexp(x)
    large = length > width - 16
    assert_array_equal(result[6], large)
    assert_array_equal(from_bits(result[:7])[large], (128 * fraction[large]).astype(int))
    assert_array_equal(from_bits(result[7:]), np.where(large, length - width + 15, 0))


@pytest.mark.parametrize("copies", [1, 20])
def test_a_public_table_is_read_at_a_shared_index(copies):
    values = np.random.default_rng(0).integers(0, 1000, 512)
    table = circuits.PublicTable(values, 6)
    found = on_shares(
        lambda g, x: table.read(g, circuits.monomials(g, x[:6]), circuits.monomials(g, x[6:])),
        np.tile(np.arange(512), copies),
        width=9,
    )
    assert_array_equal(from_bits(found), np.tile(values, copies))


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (17, 2), (700, 1), (333, 40)])
def test_argmax_breaks_ties_by_index(shape):
    scores = np.random.default_rng(0).integers(0, 128, shape)

    def best(gates, x):
        labels = circuits.public_labels(gates, np.arange(shape[0]), shape[1])
        return np.concatenate(circuits.argmax(gates, x, labels))

    result = on_shares(best, scores, width=7)
    assert_array_equal(from_bits(result[:7]), scores.max(axis=0))
    assert_array_equal(from_bits(result[7:]), scores.argmax(axis=0))


def test_an_opening_reaches_one_side():
    ours, theirs = np.random.default_rng(0).random((2, 5, 3)) < 0.5
    opened, _ = run_pair(
        lambda c: Gates(PairSupply(c, True)).open_to_us("test", ours),
        lambda c: Gates(PairSupply(c, False)).open_to("left", "test", theirs),
    )
    assert_array_equal(opened, ours ^ theirs)
