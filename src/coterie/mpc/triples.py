"""AND triples between two parties, from two random oblivious transfers each.

Source: Asharov, Lindell, Schneider and Zohner (ePrint 2013/552). Semi-honest. Each party gets XOR
shares of a random bit `a`, a random vector `b`, and `a & b`, and learns nothing of the other's.
A pad has 64 bits, so a vector of up to 64 costs no more transfers than a single bit.
"""

import numpy as np

from coterie.arrays import Words, kernel, spans
from coterie.crypto.transfers import Receiver, Sender
from coterie.net.channel import Channel

MAX_WIDTH = 64
_WORDS = 1024  # taken at once, so that neither direction runs a whole batch ahead


class Triples:
    def __init__(self, channel: Channel, first: bool) -> None:
        if first:
            self._sender, self._receiver = Sender(channel), Receiver(channel)
        else:
            self._receiver, self._sender = Receiver(channel), Sender(channel)

    def take(self, width: int, words: int) -> tuple[Words, Words]:
        """Bit planes of 64 * words triples: `a` above `b`, (1 + width, words), and `a & b`."""
        if width > MAX_WIDTH:
            raise ValueError(f"a triple is at most {MAX_WIDTH} bits wide")
        factors = np.empty((1 + width, words), np.uint64)
        product = np.empty((width, words), np.uint64)
        for part in spans(words, _WORDS):
            count = 64 * (part.stop - part.start)
            zero, one = self._sender.take(count)
            choice, chosen = self._receiver.take(count)
            _to_planes(zero, one, choice, chosen, part.start, factors, product)
        return factors, product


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
