"""Randomness and hashing in bulk, from the library's AES.

A block is two uint64 words. The hashes are Matyas-Meyer-Oseas under a public key, which is
correlation robust if AES is an ideal permutation (Guo, Katz, Wang and Yu, ePrint 2019/074). A
search for the secret gains a factor of the number of blocks hashed under one key, so callers derive
a new key for each batch: with under 2^19 blocks in one, such a search costs over 2^108.
"""

import hashlib
import math
import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from coterie.arrays import Array, Words, spans
from coterie.net.channel import Channel

_ZEROS = memoryview(bytes(1 << 18))


def derive_key(label: str, *parts: bytes | int) -> bytes:
    """A 128-bit key that is independent for each label and each list of parts."""
    digest = hashlib.sha256()
    for part in (f"coterie/1/{label}".encode(), *parts):
        data = str(part).encode() if isinstance(part, int) else part
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.digest()[:16]


def joint_seed(channel: Channel) -> bytes:
    """A public seed that is fresh if either side's nonce is."""
    ours = np.frombuffer(os.urandom(16), np.uint8)
    theirs = channel.exchange("nonce", ours)
    return derive_key("joint seed", *sorted([ours.tobytes(), theirs.tobytes()]))


class Stream:
    """The AES-CTR key stream of `key`."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    @classmethod
    def secret(cls) -> "Stream":
        return cls(os.urandom(16))

    def fill(self, out: Array) -> None:
        target = out.data.cast("B") if out.size else memoryview(b"")
        for part in spans(len(target), len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: part.stop - part.start], target[part])

    def words(self, *shape: int) -> Words:
        out = np.empty(math.prod(shape), np.uint64)
        self.fill(out)
        return out.reshape(shape)

    def permutation(self, count: int) -> Array:
        return np.argsort(self.words(count))


class Permutation:
    """AES under one key, on many blocks."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def __call__(self, blocks: Words) -> Words:
        out = np.empty(blocks.size + 2, np.uint64)
        self._cipher.update_into(blocks.ravel().data.cast("B"), out.data.cast("B"))
        return out[:-2].reshape(blocks.shape)


class PlacedPermutation:
    """A public permutation for each place in an array: x to AES(x ^ t) ^ t, where t is the place's.

    That is the library's XTS mode, which it runs up to three times as fast as plain blocks. In a
    hash π(x) ^ x, it only moves the input by a public constant.
    """

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key + derive_key("tweak", key)), modes.XTS(bytes(16)))

    def __call__(self, blocks: Words, out: Words) -> None:
        """The library asks for a spare block at the end of `out`."""
        self._cipher.encryptor().update_into(blocks.data.cast("B"), out.data.cast("B"))


def hash_blocks(key: bytes, blocks: Words) -> Words:
    """Hash (parts, n, 2) to (n, 2), by chaining the parts, each under a key of its own."""
    state = np.zeros(blocks.shape[1:], np.uint64)
    for index, part in enumerate(blocks):
        state ^= part
        state ^= Permutation(derive_key("chain", key, index))(state)
    return state
