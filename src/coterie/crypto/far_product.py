"""The private product over a slow link, which idles while the parties wait for each other.

The low bytes of a ciphertext, about two in five, do not depend on its vector. So the guest sends
those of future vectors behind the short messages of other work. The host receives the same bytes as
in `product`, in another order, and a few of secrets that are never used. Nothing else changes.
"""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from coterie.arrays import Bytes, Words, spans
from coterie.crypto import product, ring, ternary
from coterie.crypto.indicators import Indicators
from coterie.crypto.product import BLOCKS
from coterie.crypto.ring import N
from coterie.net.channel import Channel

MAX_ROWS = 1 << 20  # beyond this, the waits are too small a share of the time
_VECTORS_AHEAD, _PIECES_AHEAD = 32, 400  # a piece takes about 3 ms at 100 Mbit/s


class _Stock:
    """Pieces of future ciphertexts: BLOCKS blocks each, vector after vector."""

    def __init__(self, blocks: int, planes: int, bits: int) -> None:
        self.spans, self.pieces = spans(blocks, BLOCKS), deque[Bytes]()
        self._most = min(_VECTORS_AHEAD * len(self.spans), _PIECES_AHEAD)
        # Places in a polynomial's bytes: a payload fills its top words from above.
        places = np.arange(planes * N)
        late = (places < 8 * N) & (places % 8 >= (64 - bits) // 8)
        self.early, self.late = places[~late], places[late]

    @property
    def has_room(self) -> bool:
        return len(self.pieces) < self._most

    def take(self, vectors: int, add_piece: Callable[[], None]) -> list[Bytes]:
        """For each span, its pieces of so many vectors: (blocks, vectors, bytes)."""
        while len(self.pieces) < vectors * len(self.spans):
            add_piece()
        taken = [[self.pieces.popleft() for _ in self.spans] for _ in range(vectors)]
        return [np.stack(pieces, axis=1) for pieces in zip(*taken, strict=True)]


class Guest(product.Guest):
    def __init__(self, channel: Channel, rows: int, columns: int, bits: int) -> None:
        super().__init__(channel, rows, columns, bits)
        self._stock, limbs = (
            _Stock(self._blocks, self._planes, bits),
            ring.limbs_for(self._planes, N),
        )
        self._public = ring.public(self._seed, range(self._blocks), self._planes, limbs)

    def work_ahead(self) -> None:
        if self._stock.has_room:
            self._send_piece()

    def _send_piece(self) -> None:
        vector, span = divmod(len(self._stock.pieces), len(self._stock.spans))
        secret = ternary.spectra(self._unused[vector][0][None])
        piece = product.masks(secret, self._public[self._stock.spans[span]], self._planes)
        self._stock.pieces.append(piece := piece.reshape(len(piece), -1))
        self._channel.send("early ciphertext", piece.take(self._stock.early, axis=1))

    def _shares(self, count: int, add: Callable[[slice, slice, Bytes], None]) -> Words:
        while len(self._unused) < count + _VECTORS_AHEAD:
            self._prepare(count)
        ours = []
        for which in spans(count, self._together):
            wires = self._stock.take(which.stop - which.start, self._send_piece)
            ours += [self._unused.popleft()[1] for _ in range(which.stop - which.start)]
            for span, wire in zip(self._stock.spans, wires, strict=True):
                add(which, product.rows_of(span, self._rows), wire.reshape(*wire.shape[:2], -1, N))
                self._channel.send("ciphertext", wire.take(self._stock.late, axis=2))
        return np.array(ours).view(np.uint64)


class Host(product.Host):
    def __init__(self, channel: Channel, matrix: Indicators, bits: int) -> None:
        super().__init__(channel, matrix, bits)
        self._stock, self._early = _Stock(self._blocks, self._planes, bits), deque[Bytes]()

    def shares(self, count: int) -> Words:
        while len(self._unused) < count + _VECTORS_AHEAD:
            self._prepare(count)
        return super().shares(count)

    def work_ahead(self) -> None:
        if self._stock.has_room:
            self._expect_piece(self._channel.recv_later)

    def _expect_piece(self, receive: Callable[..., Bytes]) -> None:
        span = self._stock.spans[len(self._stock.pieces) % len(self._stock.spans)]
        shape = span.stop - span.start, len(self._stock.early)
        self._stock.pieces.append(receive("early ciphertext", np.uint8, *shape))

    def _ciphertext(self, shard: slice, which: slice) -> list[Bytes]:
        stock, wires = self._stock, []
        if not self._early:
            size = which.stop - which.start
            self._early += stock.take(size, lambda: self._expect_piece(self._channel.recv))
        for _ in spans(shard.stop - shard.start, BLOCKS):
            *shape, _ = (early := self._early.popleft()).shape
            wire = np.empty((*shape, self._planes * N), np.uint8)
            wire[..., stock.early] = early
            wire[..., stock.late] = self._channel.recv(
                "ciphertext", np.uint8, *shape, len(stock.late)
            )
            wires.append(wire.reshape(*shape, -1, N))
        return wires


def working_ahead(
    side: product.Guest | product.Host, channel: Channel
) -> AbstractContextManager[None]:
    """Both sides enter this round other work on the channel, whose waits they may then use."""
    if isinstance(side, Guest | Host):
        return channel.filling_waits(side.work_ahead)
    return nullcontext()
