"""Correlated randomness that two parties make by themselves, from oblivious transfers.

Sources: AND triples as in Asharov, Lindell, Schneider and Zohner (ePrint 2013/552), where a pad has
64 bits, so a vector costs no more transfers than a single bit; products as in Gilboa (Crypto 1999);
truncation by the shares' top bits as in Cheetah (ePrint 2022/207). Semi-honest. Each party gets
uniform shares, and learns nothing of the other's.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from coterie.arrays import Flags, Ints, Words, ceil_div, kernel, spans
from coterie.crypto.aes import Stream
from coterie.crypto.transfers import Receiver, Sender
from coterie.mpc.gates import to_bits
from coterie.mpc.group import Group
from coterie.mpc.matrix import ENTRY_BITS, Matrix
from coterie.mpc.pair_matrix import PairMatrix
from coterie.mpc.supply import HALF_RANGE, MAX_WIDTH, Supply
from coterie.net.channel import Channel

_AT_ONCE = 1 << 16  # transfers, so that neither direction runs a whole batch ahead
_ONE, _TOP = np.uint64(1), np.uint64(63)


class PairSupply(Supply):
    def __init__(self, channel: Channel, first: bool) -> None:
        self.group, self._channel = Group({channel.peer: channel}, first), channel
        if first:
            self._sender, self._receiver = Sender(channel), Receiver(channel)
        else:
            self._receiver, self._sender = Receiver(channel), Sender(channel)
        self._random = Stream.secret()

    def and_triples(self, width: int, words: int) -> tuple[Words, Words]:
        if width > MAX_WIDTH:
            raise ValueError(f"a triple is at most {MAX_WIDTH} bits wide")
        factors = np.empty((1 + width, words), np.uint64)
        product = np.empty((width, words), np.uint64)
        for part in spans(words, _AT_ONCE // 64):
            _to_planes(
                *self._transfers(64 * (part.stop - part.start)), part.start, factors, product
            )
        return factors, product

    def triples(self, count: int) -> Sequence[Words]:
        out, places = np.empty((3, count), np.uint64), np.arange(64, dtype=np.uint64)[:, None]
        for part in spans(count, 2 * _AT_ONCE // 64):
            b = self._random.words(part.stop - part.start)
            zero, one, choice, chosen = (x.reshape(64, -1) for x in self._transfers(64 * len(b)))
            cross = self._times_choices(b, zero, one, choice, chosen) - zero
            a = (choice << places).sum(axis=0)
            out[:, part] = a, b, a * b + (cross << places).sum(axis=0)
        return list(out)

    def bits(self, count: int) -> tuple[Flags, Words]:
        # r = x ^ y = x + y - 2xy needs one transfer, so each direction makes half of the bits.
        zero, one, choice, chosen = self._transfers(ceil_div(count, 2))
        own = self._random.words(len(zero)) & _ONE
        received = self._times_choices(own, zero, one, choice, chosen)
        halves = [(choice, choice - 2 * received), (own, own + 2 * zero)]
        bits, words = np.hstack(halves if self.group.first else halves[::-1])[:, :count]
        return bits.astype(np.bool_), words

    def bit_triples(self, count: int) -> tuple[Flags, Sequence[Words]]:
        # With r = x ^ y and our share b, r·b = x·b + y·(b - 2x·b), where y is the peer's bit.
        (masks, r), b = self.bits(count), self._random.words(count)
        ours, theirs = self._select(masks, np.where(masks, -b, b))
        return masks, [r, b, masks * b + ours + theirs]

    def matrix(self, own: Ints, widths: Mapping[str, int]) -> Matrix:
        return PairMatrix(self._channel, self._across, own, widths)

    def addends(self, x: Words) -> tuple[Words, Words]:
        nothing = np.zeros_like(x)
        return (x, nothing) if self.group.first else (nothing, x)

    def truncate(self, x: Words, shift: int) -> Words:
        # Lifted into [0, 2^63), the shares wrap exactly when either has its top bit set.
        by, first = np.uint64(shift), self.group.first
        x = x + HALF_RANGE if first else x
        top = x >> _TOP
        twice_wrap = top + self.to_words(top.astype(np.bool_))
        rounded = (x >> by) - (HALF_RANGE >> by) if first else (x >> by) + (x << 64 - by != 0)
        result: Words = rounded - (twice_wrap << _TOP - by)
        return result

    def _across(self, factors: Ints, values: Words) -> tuple[Words, Words]:
        """Shares of our signed `factors` times the peer's `values`, and of the reverse."""
        places = np.arange(ENTRY_BITS)[:, None]
        worth = np.where(places < ENTRY_BITS - 1, 1 << places, -1 << places).view(np.uint64)
        flat, values, out = factors.ravel(), values.ravel(), np.empty((2, factors.size), np.uint64)
        for part in spans(factors.size, _AT_ONCE // ENTRY_BITS):
            bits = to_bits(flat[part], ENTRY_BITS)
            shares = self._select(bits.ravel(), np.tile(values[part], ENTRY_BITS))
            out[:, part] = [(share.reshape(bits.shape) * worth).sum(axis=0) for share in shares]
        return out[0].reshape(factors.shape), out[1].reshape(factors.shape)

    def _select(self, bits: Flags, values: Words) -> tuple[Words, Words]:
        """Shares of our `bits` times the peer's `values`, and of the reverse."""
        zero, one, choice, chosen = self._transfers(len(bits))
        flips = self._channel.exchange("choice flips", np.packbits(bits ^ choice.astype(np.bool_)))
        swap = (zero ^ one) * np.unpackbits(flips, count=len(bits))
        zero, one = zero ^ swap, one ^ swap
        return self._times_choices(values, zero, one, bits, chosen), -zero

    def _transfers(self, count: int) -> tuple[Words, Words, Words, Words]:
        """Both of our pads, then our choice and its pad of the peer's. Valid until the next
        call."""
        if count > _AT_ONCE:
            sizes = (part.stop - part.start for part in spans(count, _AT_ONCE))
            zero, one, choice, chosen = np.hstack([np.stack(self._transfers(n)) for n in sizes])
        else:
            (zero, one), (choice, chosen) = self._sender.take(count), self._receiver.take(count)
        return zero, one, choice, chosen

    def _times_choices(
        self, values: Words, zero: Words, one: Words, choice: Words | Flags, chosen: Words
    ) -> Words:
        """Our share of `choice` times the peer's values. Of its choices times ours, it is -zero."""
        theirs = self._channel.exchange("corrections", zero - one + values)
        share: Words = chosen + choice * theirs
        return share


@kernel
def _to_planes(
    zero: Words,
    one: Words,
    choice: Words,
    chosen: Words,
    start: int,
    factors: Words,
    product: Words,
) -> None:
    b, c = np.empty(64, np.uint64), np.empty(64, np.uint64)
    unit = np.uint64(1)
    for word in range(len(zero) // 64):
        a = np.uint64(0)
        for i in range(64):
            lane = np.uint64(64 * word + i)
            a |= choice[lane] << np.uint64(i)
            b[i] = zero[lane] ^ one[lane]
            c[i] = zero[lane] ^ chosen[lane]
        factors[0, start + word] = a
        for plane in range(len(product)):
            b_bits = c_bits = np.uint64(0)
            for i in range(64):
                b_bits |= (b[i] >> np.uint64(plane) & unit) << np.uint64(i)
                c_bits |= (c[i] >> np.uint64(plane) & unit) << np.uint64(i)
            factors[1 + plane, start + word] = b_bits
            product[plane, start + word] = c_bits ^ (a & b_bits)
