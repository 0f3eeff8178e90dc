"""Two parties' columns times shared vectors, with no third party.

Each multiplies its own columns by its own share in the clear, and by the other's through
`crypto.dense_product`; scaling rows takes oblivious transfers. Semi-honest. Only shapes are learnt.
"""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from coterie.arrays import Ints, Words
from coterie.crypto import dense_product
from coterie.mpc.matrix import Matrix, combine_columns, dot_columns
from coterie.net.channel import Channel

# (our integers, our words) to shares of: ours times the peer's words, and the reverse.
Across = Callable[[Ints, Words], tuple[Words, Words]]
_Sides = dict[str, dense_product.Guest | dense_product.Host]


class PairMatrix(Matrix):
    def __init__(
        self, channel: Channel, across: Across, own: Ints, widths: Mapping[str, int]
    ) -> None:
        super().__init__(own, widths)
        self._channel, self._across, self._own = channel, across, own
        self._words, self._widest = own.view(np.uint64), max(widths.values())
        # Hints are made on first use, since scoring needs only one of the two.
        self._by_rows = cache(lambda: self._sides(own.T, lambda width: (self.rows, width)))
        self._by_columns = cache(lambda: self._sides(own, lambda width: (width, self.rows)))

    def times(self, w: Words) -> Words:
        total = np.zeros(self.rows, np.uint64)
        for party, side in self._by_rows().items():
            part = w[self.blocks[party]]
            if isinstance(side, dense_product.Guest):
                total += side.shares(part[None])[0]
            else:
                total += side.shares(1)[0] + combine_columns(self._words, part)
        return total

    def transposed_times(self, vectors: Words) -> Words:
        return np.hstack(
            [
                side.shares(vectors)
                if isinstance(side, dense_product.Guest)
                else side.shares(len(vectors)) + dot_columns(self._words, vectors)
                for side in self._by_columns().values()
            ]
        )

    def scaled(self, weights: Words) -> Words:
        padded = np.zeros((self._widest, self.rows), np.int64)
        padded[: len(self._own)] = self._own
        ours, theirs = self._across(padded, np.broadcast_to(weights, padded.shape))
        return np.vstack(
            [
                theirs[: block.stop - block.start]
                if party == self._channel.peer
                else ours[: len(self._own)] + self._words * weights
                for party, block in self.blocks.items()
            ]
        )

    def _sides(self, own: Ints, shape: Callable[[int], tuple[int, int]]) -> _Sides:
        return {
            party: dense_product.Guest(self._channel, *shape(block.stop - block.start))
            if party == self._channel.peer
            else dense_product.Host(self._channel, own)
            for party, block in self.blocks.items()
        }
