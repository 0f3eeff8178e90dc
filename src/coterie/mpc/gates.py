"""Boolean gates on XOR shares.

Source: Goldreich, Micali and Wigderson (STOC 1987), with Beaver's triples. Semi-honest. Every value
that crosses the link is masked by a triple used once, so nobody learns anything until `open_to_us`.

A wire is an array with the same wire of many circuits side by side: either uint64, with 64 of them
in a word, or bool. A number is a stack of wires along axis 0, lowest bit first. XOR is just `^`.
"""

import numpy as np

from coterie.arrays import Array, Words, ceil_div
from coterie.mpc.supply import Supply


class Gates:
    def __init__(self, supply: Supply, far: bool = False) -> None:
        """Between parties that are `far` apart, circuits spend more triples to save rounds."""
        self._supply, self._group = supply, supply.group
        self.round_cost = 160_000 if far else 10_000  # triples that take as long as a round
        self.first, self.public = supply.group.first, supply.group.public

    def invert(self, wires: Array) -> Array:
        return ~wires if self.first else wires

    def keep(self, bit: Array, wires: Array) -> Array:
        """`wires` (width, ...) where `bit` (...) is 1, else zeros. One round, one triple a lane."""
        both = np.concatenate([bit[None], wires]).reshape(1 + len(wires), -1)
        if both.dtype == np.bool_:
            return unpack(self._and(pack(both)), bit.size).reshape(wires.shape)
        return self._and(both).reshape(wires.shape)

    def choose(self, bit: Array, if_one: Array, if_zero: Array) -> Array:
        chosen: Array = if_zero ^ self.keep(bit, if_one ^ if_zero)
        return chosen

    def open_to_all(self, what: str, bits: Array) -> Array:
        packed = self._group.combine(what, np.packbits(bits), np.bitwise_xor, bits.size)
        return np.unpackbits(packed, count=bits.size).view(np.bool_).reshape(bits.shape)

    def open_to_us(self, what: str, bits: Array) -> Array:
        """Learn bool wires. The others call `open_to`, and learn nothing."""
        packed = np.packbits(bits)
        for channel in self._group.channels.values():
            packed ^= channel.recv(what, np.uint8, len(packed), values=bits.size)
        return np.unpackbits(packed, count=bits.size).view(np.bool_).reshape(bits.shape)

    def open_to(self, party: str, what: str, bits: Array) -> None:
        self._group.channels[party].send(what, np.packbits(bits), bits.size)

    def _and(self, both: Words) -> Words:
        factors, product = self._supply.and_triples(len(both) - 1, both.shape[1])
        both ^= factors
        masked = self._group.combine("and", both, np.bitwise_xor)
        # With x = a ^ d and y = b ^ e:  x & y = (a & b) ^ (d & b) ^ (e & a) ^ (d & e).
        d, e, a, b = masked[0], masked[1:], factors[0], factors[1:]
        b &= d
        e &= a ^ d if self.first else a
        product ^= b
        product ^= e
        return product


def pack(bits: Array) -> Words:
    """bool (width, lanes) to uint64 (width, words), padded with zeros."""
    words = np.zeros((len(bits), ceil_div(bits.shape[1], 64)), np.uint64)
    packed = np.packbits(bits, axis=1, bitorder="little")
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def unpack(words: Words, lanes: int) -> Array:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=lanes, bitorder="little").view(np.bool_)


def to_bits(numbers: Array, width: int) -> Array:
    """The low bits of integers (...), as bool (width, ...)."""
    octets = np.ascontiguousarray(numbers, "<u8")[..., None].view(np.uint8)
    used = np.ascontiguousarray(np.moveaxis(octets, -1, 0)[: ceil_div(width, 8)])
    masks = (1 << np.arange(8, dtype=np.uint8)).reshape(8, *[1] * numbers.ndim)
    bits: Array = (used[:, None] & masks).astype(np.bool_).reshape(-1, *numbers.shape)[:width]
    return bits


def from_bits(bits: Array) -> Array:
    numbers: Array = np.moveaxis(bits, 0, -1) @ (1 << np.arange(len(bits), dtype=np.int64))
    return numbers
