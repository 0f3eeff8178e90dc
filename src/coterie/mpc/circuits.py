"""Arithmetic on shared numbers, built for few triples and few rounds. Nothing here opens a value.

A triple multiplies one bit by a whole vector, so each circuit is written as a few wide choices.
"""

import math

import numpy as np

from coterie.arrays import Array, ceil_div
from coterie.mpc.gates import Gates, to_bits

_COMPARISONS_A_ROUND = 2500  # cost about as much as waiting for a few rounds


def add(gates: Gates, x: Array, y: Array) -> Array:
    """x + y, one bit wider. Carries ripple within blocks, all at once, then from block to block."""
    width, size = len(x), math.isqrt(len(x) - 1) + 1
    blocks = ceil_div(width, size)
    padding = np.zeros((blocks * size - width, *x.shape[1:]), x.dtype)
    differ, either = (
        np.concatenate([bits, padding]).reshape(blocks, size, *x.shape[1:]) for bits in (x ^ y, x)
    )
    # Out of each position: the carry if none enters its block, and whether one that does passes.
    carry, passes = np.empty_like(differ), np.empty_like(differ)
    carry[:, 0] = either[:, 0] ^ gates.keep(differ[:, 0], either[None, :, 0])[0]
    passes[:, 0] = differ[:, 0]
    for i in range(1, size):
        inputs = np.stack([carry[:, i - 1] ^ either[:, i], passes[:, i - 1]])
        change, passes[:, i] = gates.keep(differ[:, i], inputs)
        carry[:, i] = either[:, i] ^ change
    for block in range(1, blocks):
        carry[block] ^= gates.keep(carry[block - 1, -1], passes[block])
    total = np.concatenate([x ^ y, np.zeros_like(x[:1])])
    total[1:] ^= carry.reshape(-1, *x.shape[1:])[:width]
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
    top, exponent = np.concatenate([padding, x])[-window:], []
    for shift in (2**place for place in reversed(range(exponent_bits))):
        empty = all_of(gates, gates.invert(top[-shift:]))
        top = gates.choose(empty, top[:-shift], top[shift:])
        exponent.append(gates.invert(empty))
    return np.concatenate([top, exponent[::-1]])


def monomials(gates: Gates, x: Array) -> Array:
    """The AND of every subset of x's bits. Any function of x is an XOR of some of these."""
    terms = np.stack([gates.invert(np.zeros_like(x[0])), x[0]])
    for bit in x[1:]:
        terms = np.concatenate([terms, bit[None], gates.keep(bit, terms[1:])])
    return terms


class PublicTable:
    """A table to be read at a shared index."""

    def __init__(self, values: Array, low_bits: int) -> None:
        self.values, self.low_bits = values, low_bits
        bits = to_bits(values, int(values.max()).bit_length()).reshape(-1, 2**low_bits)
        for place in range(low_bits):  # from truth tables to polynomials over GF(2)
            halves = bits.reshape(len(bits), -1, 2, 2**place)
            halves[:, :, 1] ^= halves[:, :, 0]
        self._polynomials = [np.flatnonzero(row) for row in bits]

    def read(self, gates: Gates, low_monomials: Array, high: Array) -> Array:
        """The entry whose index has those monomials in its low bits and `high` above them."""
        found = np.array([np.bitwise_xor.reduce(low_monomials[t]) for t in self._polynomials])
        for bit in high:
            found = gates.choose(bit, found[1::2], found[0::2])
        return found


def argmax(gates: Gates, scores: Array, labels: Array | None = None) -> tuple[Array, Array]:
    """The first best of bool scores (width, entries, lanes), and its label: both (bits, lanes).

    `labels` are public whole numbers, by default each entry's index.
    """
    width, entries, lanes = scores.shape
    labels = np.arange(entries) if labels is None else labels
    names = gates.public(to_bits(labels, max(int(labels.max()), 1).bit_length()))
    field = np.concatenate([scores, np.repeat(names[..., None], lanes, axis=2)])
    while (entries := field.shape[1]) > 1:
        # Large heats take fewer rounds but more comparisons: use them once the field is small.
        heats = ceil_div(entries, max(2, min(16, 2 * _COMPARISONS_A_ROUND // (entries * lanes))))
        size = ceil_div(entries, heats)
        padded = np.zeros((len(field), heats * size, lanes), np.bool_)
        padded[:, :entries] = field
        field = _heat(gates, padded.reshape(-1, heats, size, lanes).swapaxes(1, 2), width)
    return field[:width, 0], field[width:, 0]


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
