"""Where the correlated randomness behind computing on shares comes from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from coterie.arrays import Flags, Ints, Words
from coterie.mpc.group import Group
from coterie.mpc.matrix import Matrix

MAX_WIDTH = 64  # of an AND triple
HALF_RANGE = np.uint64(1 << 62)  # values to be truncated lie within ± this


class Supply(ABC):
    """Words are additive shares mod 2^64, and bits XOR shares. All parties make the same calls."""

    group: Group

    @abstractmethod
    def and_triples(self, width: int, words: int) -> tuple[Words, Words]:
        """Bit planes of 64 * words triples: a bit `a` above a vector `b`, and `a & b`."""

    @abstractmethod
    def triples(self, count: int) -> Sequence[Words]:
        """a, b and a·b."""

    @abstractmethod
    def bits(self, count: int) -> tuple[Flags, Words]:
        """Random bits, shared both ways."""

    @abstractmethod
    def bit_triples(self, count: int) -> tuple[Flags, Sequence[Words]]:
        """Random bits r, and as words r, b and r·b."""

    @abstractmethod
    def addends(self, x: Words) -> tuple[Words, Words]:
        """u + v = x. The first party knows u, which is uniform; v is shared bit by bit."""

    @abstractmethod
    def truncate(self, x: Words, shift: int) -> Words:
        """x / 2^shift, rounded up or down at random without bias. It never wraps."""

    @abstractmethod
    def matrix(self, own: Ints, widths: Mapping[str, int]) -> Matrix:
        """Every party's columns, from our `own` (columns, rows) and each party's count of them."""

    def to_words(self, bits: Flags) -> Words:
        """Shared bits as shared 0s and 1s."""
        masks, words = self.bits(bits.size)
        flipped = self.unmask_bits(bits.ravel() ^ masks)
        return np.where(flipped, np.uint64(self.group.first) - words, words).reshape(bits.shape)

    def unmask_bits(self, masked: Flags) -> Flags:
        packed = self.group.combine("masked bits", np.packbits(masked), np.bitwise_xor)
        return np.unpackbits(packed, count=len(masked)).view(np.bool_)
