"""Correlated randomness from a dealer, for any number of parties. `dealer` has the assumptions.

Truncation follows Dalskov, Escudero and Keller (ePrint 2019/131): open x + 2^62 + r, and correct
for a wrap with the top bits. Matrices are masked once, as in SecureML (ePrint 2017/396): the others
hold X - R in place of an owner's X. Whatever a party receives is masked by values that it does not
know.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from coterie.arrays import Array, Flags, Ints, Words, ceil_div
from coterie.crypto.aes import Stream
from coterie.mpc.dealer import send_order
from coterie.mpc.group import Group
from coterie.mpc.matrix import Matrix
from coterie.mpc.recipes import ADD, PRODUCTS, RECIPES, Formula, Order
from coterie.mpc.supply import HALF_RANGE, Supply
from coterie.net.links import Links

_LEAST, _MOST = 1 << 9, 1 << 18  # ordered at once; a pool's orders double from one to the other


class DealtSupply(Supply):
    def __init__(self, links: Links) -> None:
        assert links.dealer is not None
        self.name, self._dealer = links.name, links.dealer
        self._orders = links.name == links.orderer
        self.group = Group(links.channels, first=links.name == links.parties[0])
        self.order(Order.BEGIN)
        self.stream = Stream(self._dealer.recv("dealt key", np.uint8, 16).tobytes())
        self._pools: dict[tuple[Order, int], tuple[list[Array], int]] = {}
        self._matrices = 0

    def and_triples(self, width: int, words: int) -> tuple[Words, Words]:
        factors, product = self._take(Order.AND_TRIPLES, width, words)
        return factors, product

    def triples(self, count: int) -> Sequence[Words]:
        return self._take(Order.TRIPLES, 0, count)

    def bits(self, count: int) -> tuple[Flags, Words]:
        bits, words = self._take(Order.BITS, 0, count)
        return bits, words

    def bit_triples(self, count: int) -> tuple[Flags, Sequence[Words]]:
        bits, *words = self._take(Order.BIT_TRIPLES, 0, count)
        return bits, words

    def addends(self, x: Words) -> tuple[Words, Words]:
        r, r_bits = self._take(Order.ADDENDS, 0, len(x))
        return self.group.public(self.group.combine("masked values", x - r, ADD)), r_bits

    def truncate(self, x: Words, shift: int) -> Words:
        r, r_high, r_top = self._take(Order.TRUNCATION, shift, len(x))
        c = self.group.combine("masked values", x + r, ADD) + HALF_RANGE
        result: Words = (r_top * (~c >> 63) << 64 - shift) - r_high
        return result + (c >> shift) - (HALF_RANGE >> shift) if self.group.first else result

    def matrix(self, own: Ints, widths: Mapping[str, int]) -> Matrix:
        self.order(Order.MATRIX, own.shape[1])
        if self._orders:
            self._dealer.send("widths", np.array(list(widths.values()), np.uint64))
        self._matrices += 1
        return _MaskedMatrix(self, self._matrices - 1, own, widths)

    def order(self, order: Order, first: int = 0, second: int = 0) -> None:
        if self._orders:
            send_order(self._dealer, order, first, second)

    def free(self, how: np.ufunc, *shape: int) -> Words:
        return self.stream.words(*shape)

    def bind(self, how: np.ufunc, formula: Formula | None, *shape: int) -> Words:
        if self._orders:
            return self._dealer.recv("correction", np.uint64, *shape)
        return self.stream.words(*shape)

    def _take(self, order: Order, parameter: int, count: int) -> list[Array]:
        stock, ordered = self._pools.get((order, parameter), ([], _LEAST // 2))
        if not stock or stock[0].shape[-1] < count:  # what is left over is never used
            most = _MOST // (4 * parameter) if order is Order.AND_TRIPLES else _MOST
            ordered = 64 * ceil_div(max(count, min(2 * ordered, most)), 64)
            self.order(order, parameter, ordered)
            stock = RECIPES[order](self, parameter, ordered)
        self._pools[order, parameter] = [array[..., count:] for array in stock], ordered
        return [array[..., :count] for array in stock]


class _MaskedMatrix(Matrix):
    """With u from the dealer, X·v = X·(v - u) + (X - R)·u + R·u for another party's share v."""

    def __init__(self, supply: DealtSupply, index: int, own: Ints, widths: Mapping[str, int]):
        super().__init__(own, widths)
        self._supply, self._index, self._columns = supply, index, {supply.name: own.view(np.uint64)}
        masked = own.view(np.uint64) - supply.stream.words(*own.shape)
        for peer, channel in supply.group.channels.items():
            shape = (widths[peer], self.rows)
            self._columns[peer] = channel.exchange("masked columns", masked, shape)

    def times(self, w: Words) -> Words:
        parts = self._product(
            Order.TIMES, {party: w[block] for party, block in self.blocks.items()}
        )
        return reduce(np.add, parts)

    def transposed_times(self, vectors: Words) -> Words:
        operands = dict.fromkeys(self.blocks, vectors)
        return np.hstack(self._product(Order.TRANSPOSED_TIMES, operands, len(vectors)))

    def scaled(self, weights: Words) -> Words:
        return np.vstack(self._product(Order.SCALED, dict.fromkeys(self.blocks, weights)))

    def _product(self, order: Order, operands: dict[str, Words], count: int = 1) -> list[Words]:
        supply, us, nothing = self._supply, self._supply.name, np.zeros(0, np.uint64)
        supply.order(order, self._index, count)
        masks = {
            owner: supply.stream.words(*v.shape) for owner, v in operands.items() if owner != us
        }
        ours = operands.get(us, nothing)
        for peer, channel in supply.group.channels.items():
            masked = operands[peer] - masks[peer] if peer in masks else nothing
            ours = ours + channel.exchange("masked operand", masked, ours.shape)
        parts = [
            PRODUCTS[order](self._columns[owner], masks.get(owner, ours)) for owner in operands
        ]
        dealt = supply.bind(ADD, None, sum(part.size for part in parts))
        for part in parts:
            part += dealt[: part.size].reshape(part.shape)
            dealt = dealt[part.size :]
        return parts
