"""Arithmetic on shared numbers, built for few triples and few rounds. Nothing here opens a value.

A triple multiplies one bit by a whole vector, so each circuit is written as a few wide choices.
"""

from functools import lru_cache

import numpy as np

from coterie.arrays import Array, Words, ceil_div
from coterie.mpc.gates import Gates, to_bits
from coterie.mpc.supply import MAX_WIDTH

_TRIPLES_A_COMPARISON = 20


def add(gates: Gates, x: Array, y: Array) -> Array:
    """x + y, one bit wider. Carries ripple within a few blocks, which then merge in pairs."""
    width, lanes = len(x), x.shape[1:]
    blocks = 8 if width > 16 else 4
    size = ceil_div(width, blocks)
    padding = np.zeros((blocks * size - width, *lanes), x.dtype)
    differ, either = (
        np.concatenate([bits, padding]).reshape(blocks, size, *lanes) for bits in (x ^ y, x)
    )
    # Out of each position: the carry if none enters its block, and whether one that does passes.
    carry, passes = np.empty_like(differ), np.empty_like(differ)
    carry[:, 0] = either[:, 0] ^ gates.keep(differ[:, 0], either[None, :, 0])[0]
    passes[:, 0] = differ[:, 0]
    for i in range(1, size):
        inputs = np.stack([carry[:, i - 1] ^ either[:, i], passes[:, i - 1]])
        change, passes[:, i] = gates.keep(differ[:, i], inputs)
        carry[:, i] = either[:, i] ^ change
    while blocks := blocks // 2:  # no carry enters the first, so what passes it does not matter
        carries, passing = (bits.reshape(blocks, 2, -1, *lanes) for bits in (carry, passes))
        from_below = np.concatenate([carries[:, 0, -1], passing[1:, 0, -1]])
        above = np.concatenate([passing[:, 1], passing[1:, 1]]).swapaxes(0, 1)
        reached = gates.keep(from_below, above).swapaxes(0, 1)
        carries[:, 1] ^= reached[:blocks]
        passing[1:, 1] = reached[blocks:]
    total = np.concatenate([x ^ y, np.zeros_like(x[:1])])
    total[1:] ^= carry.reshape(-1, *lanes)[:width]
    return total


def greater(gates: Gates, x: Array, y: Array) -> Array:
    """The wire x > y. The highest position where they differ decides."""
    # A position below the lowest always differs, and says no.
    differ = np.concatenate([gates.invert(np.zeros_like(x[:1])), x ^ y])
    state = np.stack([differ, np.concatenate([np.zeros_like(x[:1]), x])])
    while (count := state.shape[1]) > 1:
        low, high = state[:, 0 : count - 1 : 2], state[:, 1::2]
        state = np.concatenate([gates.choose(high[0], high, low), state[:, count & ~1 :]], axis=1)
    verdict: Array = state[1, 0]
    return verdict


def all_of(gates: Gates, bits: Array) -> Array:
    while (half := len(bits) // 2) > 0:
        both = gates.keep(bits[:half], bits[None, half : 2 * half])[0]
        bits = np.concatenate([both, bits[2 * half :]])
    every: Array = bits[0]
    return every


def normalise(gates: Gates, x: Array, exponent_bits: int, mantissa_bits: int) -> Array:
    """x as a float: mantissa, leading bit, exponent. The top position of x has the top exponent.

    The leading bit is 0 if x is too small for the exponent's range.
    """
    window = 2**exponent_bits + mantissa_bits
    padding = np.zeros((max(window - len(x), 0), *x.shape[1:]), x.dtype)
    top = np.concatenate([padding, x])[-window:]
    # Each position could lead. Of two neighbours, the higher does if its bit is set.
    floats = np.stack([top[bit : bit + 2**exponent_bits] for bit in range(mantissa_bits + 1)])
    for _ in range(exponent_bits):
        low, high = floats[:, 0::2], floats[:, 1::2]
        leads = high[mantissa_bits]
        floats = np.concatenate([gates.choose(leads, high, low), leads[None]])
    return floats[:, 0]


def monomials(gates: Gates, x: Array) -> Array:
    """The AND of every subset of x's bits. Any function of x is an XOR of some of these."""
    half, lanes = len(x) // 2, x[0].size * (1 if x.dtype == np.bool_ else 64)
    if len(x) == 2 * half and lanes * (2**half - 2) < (half - 1) * gates.round_cost:
        # Halves side by side take more triples, and fewer rounds.
        low, high = monomials(gates, np.stack([x[:half], x[half:]], axis=1)).swapaxes(0, 1)
        grid = np.empty((2**half, *low.shape), x.dtype)
        grid[0], grid[:, 0] = low, high
        grid[1:, 1:] = gates.keep(low[1:], np.repeat(high[1:, None], len(low) - 1, axis=1))
        return grid.reshape(-1, *x.shape[1:])
    terms = np.stack([gates.invert(np.zeros_like(x[0])), x[0]])
    for bit in x[1:]:
        terms = np.concatenate([terms, bit[None], gates.keep(bit, terms[1:])])
    return terms


class PublicTable:
    """A table to be read at a shared index, which comes as the `monomials` of two parts."""

    def __init__(self, values: Array, low_bits: int) -> None:
        self.values, self._highs = values, len(values) >> low_bits
        bits = to_bits(values, int(values.max()).bit_length())
        for place in range(len(values).bit_length() - 1):  # from truth tables to polynomials
            halves = bits.reshape(len(bits), -1, 2, 2**place)
            halves[:, :, 1] ^= halves[:, :, 0]
        self._polynomials = [np.flatnonzero(row) for row in bits.reshape(-1, 2**low_bits)]

    def read(self, gates: Gates, low: Array, high: Array) -> Array:
        """`high` may have more monomials than the table needs."""
        factors = np.array([np.bitwise_xor.reduce(low[terms]) for terms in self._polynomials])
        factors = factors.reshape(-1, self._highs, *low.shape[1:])
        if self._highs > 1:
            factors[:, 1:] = gates.keep(high[1 : self._highs], factors[:, 1:])
        found: Array = np.bitwise_xor.reduce(factors, axis=1)
        return found


def pick(gates: Gates, one_hot: Array, table: Words) -> Words:
    """Of shared words (lanes, entries, size), each lane's entry under bool (entries, lanes)."""
    lanes, entries, size = table.shape
    width = min(size, MAX_WIDTH)
    padded = np.zeros((lanes, entries, ceil_div(size, width), width), np.uint64)
    padded.reshape(lanes, entries, -1)[..., :size] = table
    wanted = np.broadcast_to(-one_hot.T.astype(np.uint64)[..., None], padded.shape[:3])
    kept = np.bitwise_xor.reduce(gates.keep(wanted, np.moveaxis(padded, 3, 0)), axis=2)
    picked: Words = np.moveaxis(kept, 0, 2).reshape(lanes, -1)[:, :size]
    return picked


def public_labels(gates: Gates, labels: Array, lanes: int) -> Array:
    """Whole numbers (entries,) as shared bool (bits, entries, lanes)."""
    bits = gates.public(to_bits(labels, max(int(labels.max()), 1).bit_length()))
    return np.repeat(bits[..., None], lanes, axis=2)


def argmax(gates: Gates, scores: Array, labels: Array) -> tuple[Array, Array]:
    """The first best of `scores`, and its label. Both are bool (bits, entries, lanes), and come
    back as (bits, lanes)."""
    width, _, lanes = scores.shape
    field = np.concatenate([scores, labels])
    while (entries := field.shape[1]) > 1:
        heats = _plan(entries, lanes, gates.round_cost)[1]
        size = ceil_div(entries, heats)
        padded = np.zeros((len(field), heats * size, lanes), np.bool_)
        padded[:, :entries] = field
        field = _heat(gates, padded.reshape(-1, heats, size, lanes).swapaxes(1, 2), width)
    return field[:width, 0], field[width:, 0]


@lru_cache(1 << 12)
def _plan(entries: int, lanes: int, round_cost: int) -> tuple[int, int]:
    """The cheapest tournament's cost in triples, and its first number of heats.

    Large heats take fewer rounds, but more comparisons.
    """
    if entries == 1:
        return 0, 1
    options = []
    for most in (2, 3, 5, 9, 17, 33, 65):
        size = ceil_div(entries, heats := ceil_div(entries, most))
        triples = _TRIPLES_A_COMPARISON * lanes * heats * size * (size - 1) // 2
        rounds = 5 + (size - 2).bit_length()
        options.append((triples + rounds * round_cost + _plan(heats, lanes, round_cost)[0], heats))
    return min(options)


def _heat(gates: Gates, field: Array, width: int) -> Array:
    """The winner along axis 1, by comparing every pair on the first `width` bits."""
    size = field.shape[1]
    earlier, later = np.triu_indices(size, 1)
    upset = greater(gates, field[:width, later], field[:width, earlier])
    beats = np.zeros((size, *field.shape[1:]), np.bool_)
    beats[later, earlier], beats[earlier, later] = upset, gates.invert(upset)
    duels = beats[~np.eye(size, dtype=np.bool_)].reshape(size, size - 1, *field.shape[2:])
    wins = all_of(gates, duels[1:].swapaxes(0, 1))
    changes = gates.keep(wins, field[:, 1:] ^ field[:, :1])
    winner: Array = field[:, 0] ^ np.bitwise_xor.reduce(changes, axis=1)
    return winner
