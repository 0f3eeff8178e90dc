"""Random orders as pure functions of a key and a position, so that none is ever stored."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from coterie.data.blocks import Indices

_SMALL, _ROUNDS = 1024, 4


def key_of(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def drawn(positions: Indices, count: int, key: int) -> Indices:
    """An independent draw from range(count) for each position."""
    return (_mixed(positions, key) % np.uint64(count)).view(np.int64)


def permuted(positions: Indices, count: int, key: int) -> Indices:
    """Those entries of a permutation of range(count): a Feistel network on a near-square grid."""
    if count <= _SMALL:  # a small grid mixes poorly
        return np.argsort(_mixed(np.arange(count), key))[positions]
    side = math.isqrt(count - 1) + 1
    found, outside = positions.copy(), np.arange(len(positions))
    while len(outside):  # the grid has a few cells too many; from those, go round again
        row, column = np.divmod(found[outside], side)
        for turn in range(2 * _ROUNDS):
            row, column = column, (row + drawn(column + turn * side, side, key)) % side
        found[outside] = row * side + column
        outside = outside[found[outside] >= count]
    return found


def _mixed(values: Indices, key: int) -> NDArray[np.uint64]:
    """SplitMix64."""
    x: NDArray[np.uint64] = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    return x
