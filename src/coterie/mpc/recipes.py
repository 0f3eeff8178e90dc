"""What a dealer deals, written once for the dealer and the parties.

Each party has a stream whose key only it and the dealer know. A recipe first draws `free` values,
which are whatever the parties' shares add up to. It then `bind`s values that depend on those: all
parties but the last draw their shares, and the dealer sends the last the one that makes the sum
right. Run by the dealer, a recipe sees whole values; run by a party, shares, and its formulae are
skipped.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Protocol

import numpy as np

from coterie.arrays import Array, Words
from coterie.mpc.gates import unpack
from coterie.mpc.matrix import combine_columns, dot_columns

XOR, ADD = np.bitwise_xor, np.add
Formula = Callable[[], Array]


class Order(IntEnum):
    """The first word of a request. Two sizes follow."""

    END = 0
    BEGIN = 1
    AND_TRIPLES = 2
    TRIPLES = 3
    BITS = 4
    BIT_TRIPLES = 5
    ADDENDS = 6
    TRUNCATION = 7
    MATRIX = 8
    TIMES = 9
    TRANSPOSED_TIMES = 10
    SCALED = 11


class Hand(Protocol):
    def free(self, how: np.ufunc, *shape: int) -> Words: ...
    def bind(self, how: np.ufunc, formula: Formula, *shape: int) -> Words: ...


def _and_triples(hand: Hand, width: int, words: int) -> list[Array]:
    factors = hand.free(XOR, 1 + width, words)
    return [factors, hand.bind(XOR, lambda: factors[0] & factors[1:], width, words)]


def _triples(hand: Hand, _: int, count: int) -> list[Array]:
    a, b = hand.free(ADD, 2, count)
    return [a, b, hand.bind(ADD, lambda: a * b, count)]


def _bits(hand: Hand, _: int, count: int) -> list[Array]:
    bits = unpack(hand.free(XOR, count // 64), count)
    return [bits, hand.bind(ADD, lambda: bits.astype(np.uint64), count)]


def _bit_triples(hand: Hand, _: int, count: int) -> list[Array]:
    (bits, r), b = _bits(hand, 0, count), hand.free(ADD, count)
    return [bits, r, b, hand.bind(ADD, lambda: bits * b, count)]


def _addends(hand: Hand, _: int, count: int) -> list[Array]:
    r = hand.free(ADD, count)
    return [r, hand.bind(XOR, r.copy, count)]


def _truncation(hand: Hand, shift: int, count: int) -> list[Array]:
    r = hand.free(ADD, count)
    return [r, hand.bind(ADD, lambda: r >> shift, count), hand.bind(ADD, lambda: r >> 63, count)]


# Each takes a parameter of at most 64 and a count, a multiple of 64: the length of its last axis.
RECIPES: dict[Order, Callable[[Hand, int, int], list[Array]]] = {
    Order.AND_TRIPLES: _and_triples,
    Order.TRIPLES: _triples,
    Order.BITS: _bits,
    Order.BIT_TRIPLES: _bit_triples,
    Order.ADDENDS: _addends,
    Order.TRUNCATION: _truncation,
}

# A block of columns (width, rows) times an operand. Each is linear in both.
PRODUCTS: dict[Order, Callable[[Words, Words], Words]] = {
    Order.TIMES: combine_columns,
    Order.TRANSPOSED_TIMES: dot_columns,
    Order.SCALED: np.multiply,
}


def operand_shape(order: Order, width: int, rows: int, count: int) -> tuple[int, ...]:
    return {Order.TIMES: (width,), Order.TRANSPOSED_TIMES: (count, rows)}.get(order, (rows,))
