"""An endless supply of random oblivious transfers, at a few bits of traffic each.

Source: Ferret (Yang, Weng, Lan, Zhang and Wang, ePrint 2020/924), with the correlated trees of
Half-Tree (Guo and others, ePrint 2022/1431). Semi-honest, under LPN with regular noise and AES as
an ideal permutation.

For each transfer the sender gets two random 64-bit pads, and the receiver a random choice bit and
the pad it selects. Neither learns anything more. Both sides must take the same counts.

Underneath, the sender holds blocks `K` and the receiver `K ^ choice * delta`. The lowest bit of
`delta` is 1 and that of `K` is 0, so a receiver's block carries its own choice bit. Each batch
turns a reserve of such blocks into many more, and keeps the first of them as the next reserve.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from coterie.arrays import Array, Words, kernel, spans
from coterie.crypto.aes import Permutation, Stream, derive_key, joint_seed
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.crypto.vectors import xor_block
from coterie.net.channel import Channel

# LPN with n = 327,680, k = 20,480, t = 1,280. The noise rate is that of a 128-bit set in Ferret's
# reference code (n = 268,800, k = 17,384, t = 1,050), with a longer secret and more noisy places.
SECRET, TREES, DEPTH, ROW_WEIGHT = 20_480, 1_280, 8, 10
BATCH = TREES << DEPTH
_RESERVE = SECRET + TREES * DEPTH
_GROUP = 64  # trees grown at once: their leaves stay in the cache
_TILE = _GROUP << DEPTH
_SUMS = (TREES // _GROUP, DEPTH - 1, _GROUP, 2)
_ONE = np.uint64(1)


class _Supply:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._seed = channel, joint_seed(channel)
        self._keys_used = 0
        self._reserve = np.empty((_RESERVE, 2), np.uint64)
        self._ready, self._taken = np.empty((2, BATCH), np.uint64), BATCH
        # Leaves, AES input and AES output of one group of trees.
        self._nodes, self._plain, self._cipher = np.empty((3, 2 * _TILE + 8), np.uint64)

    def take(self, count: int) -> Words:
        """(2, count): both pads at the sender; the choice and its pad at the receiver.

        The result is valid until the next call.
        """
        parts = []
        while count > BATCH - self._taken:
            parts.append(self._ready[:, self._taken :].copy())
            count -= BATCH - self._taken
            self._refill()
            self._taken = _RESERVE
        parts.append(self._ready[:, self._taken : self._taken + count])
        self._taken += count
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _refill(self) -> None:
        raise NotImplementedError

    def _new_aes(self) -> Callable[[int], None]:
        """Encrypts so many blocks of `_plain` into `_cipher`, under a new public key."""
        self._keys_used += 1
        permutation = Permutation(derive_key("transfers", self._seed, self._keys_used))
        plain, cipher = self._plain.data.cast("B"), self._cipher.data.cast("B")
        return lambda blocks: permutation.into(plain[: 16 * blocks], cipher)

    def _tiles(self, delta: Words, sums: Words, choices: Array) -> Iterator[slice]:
        """Puts one batch of correlated blocks in `_plain`, a tile at a time.

        The sender fills `sums` and sends them. The receiver alone has `choices` (groups, DEPTH,
        _GROUP); the sender's are empty.
        """
        secret, spent = self._reserve[:SECRET].copy(), self._spent().copy()
        encrypt, nodes, plain = self._new_aes(), self._nodes, self._plain
        for group, place in enumerate(spans(BATCH, _TILE)):
            holes = np.arange(choices.shape[2])
            tree = (spent[group], sums[group], choices[group], holes, nodes, plain)
            _plant(spent[group, 0], delta, choices[group, 0], holes, nodes, plain)
            for level in range(1, DEPTH):
                encrypt(_GROUP << level)
                _grow(level, self._cipher, *tree)
            _encode(_code()[place], secret, holes, nodes, plain)
            kept = self._reserve[place].reshape(-1)
            kept[:] = plain[: len(kept)]
            yield place

    def _spent(self) -> Words:
        return self._reserve[SECRET:].reshape(-1, DEPTH, _GROUP, 2)


class Sender(_Supply):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._delta = Stream.secret().words(2)
        self._delta[0] |= _ONE
        self._reserve[:] = RowSender(channel, self._delta[None]).rows(_RESERVE)[0]
        self._reserve[:, 0] &= ~_ONE

    def _refill(self) -> None:
        sums, encrypt = np.zeros(_SUMS, np.uint64), self._new_aes()
        for place in self._tiles(self._delta, sums, np.empty((len(sums), DEPTH, 0), np.int64)):
            for side in (0, 1):
                encrypt(_TILE)
                _pad_and_flip(self._plain, self._cipher, self._delta, self._ready[side, place])
        self._channel.send("tree sums", sums)


class Receiver(_Supply):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        choices = Stream.secret().words(_RESERVE) & _ONE
        self._reserve[:] = RowReceiver(channel, 1).rows(np.repeat(-choices, 2).reshape(1, -1, 2))[0]
        self._reserve[:, 0] = self._reserve[:, 0] & ~_ONE | choices

    def _refill(self) -> None:
        sums, encrypt = self._channel.recv("tree sums", np.uint64, *_SUMS), self._new_aes()
        choices = (self._spent()[..., 0] & _ONE).astype(np.int64)
        for place in self._tiles(np.zeros(2, np.uint64), sums, choices):
            encrypt(_TILE)
            _choice_and_pad(self._plain, self._cipher, self._ready[0, place], self._ready[1, place])


@cache
def _code() -> Array:
    """The public LPN matrix: for each output, the positions of the secret that it adds."""
    stream, code = Stream(derive_key("lpn code")), np.empty((BATCH, ROW_WEIGHT), np.uint16)
    for place in spans(BATCH, _TILE):
        draws = stream.words(_TILE, ROW_WEIGHT // 2).view(np.uint32)
        code[place] = draws * np.uint64(SECRET) >> np.uint64(32)
    return code


# A tree's level always XORs to delta at the sender. The receiver knows all nodes but one, the hole,
# and holds that one XOR delta, so its levels XOR to zero. Node j of tree t is block j * _GROUP + t.


@kernel
def _plant(
    roots: Words, delta: Words, choices: Array, holes: Array, nodes: Words, twisted: Words
) -> None:
    for tree in range(_GROUP):
        for half in range(2):
            nodes[2 * tree + half] = roots[tree, half]
            nodes[2 * (_GROUP + tree) + half] = roots[tree, half] ^ delta[half]
    for tree in range(len(choices)):
        holes[tree] += _GROUP * (1 - choices[tree])
    _twist(nodes, twisted, 2 * _GROUP)


@kernel
def _grow(
    level: int,
    permuted: Words,
    masks: Words,
    sums: Words,
    choices: Array,
    holes: Array,
    nodes: Words,
    twisted: Words,
) -> None:
    """Node x gets the children H(x) and x ^ H(x). `sums` masks the XOR of each tree's left ones."""
    size = 2 * _GROUP << level
    totals, rights = sums[level - 1].reshape(-1), nodes[size:]
    for start in range(0, size, 2 * _GROUP):
        left, right = nodes[start:], rights[start:]
        inputs, outputs = twisted[start:], permuted[start:]
        for i in range(len(totals)):
            child = inputs[i] ^ outputs[i]
            right[i] = left[i] ^ child
            left[i] = child
            totals[i] ^= child
    for tree in range(_GROUP):
        for half in range(2):
            totals[2 * tree + half] ^= masks[level, tree, half]
    for tree in range(len(holes)):
        # What is left of the sum repairs the hole's child on the chosen side.
        for half in range(2):
            nodes[2 * holes[tree] + half] ^= totals[2 * tree + half]
            rights[2 * holes[tree] + half] ^= totals[2 * tree + half]
        holes[tree] += size // 2 * (1 - choices[level, tree])
    if level < DEPTH - 1:
        _twist(nodes, twisted, size)


@kernel
def _twist(nodes: Words, twisted: Words, blocks: int) -> None:
    """The linear orthomorphism that makes the hash circular correlation robust."""
    for i in range(blocks):
        low, high = nodes[2 * i], nodes[2 * i + 1]
        twisted[2 * i], twisted[2 * i + 1] = high, low ^ high


@kernel
def _encode(code: Array, secret: Words, holes: Array, leaves: Words, blocks: Words) -> None:
    """Add the coded secret to the leaves, whose choice bits are the noise: 1 at each hole."""
    for i in range(len(code)):
        blocks[2 * i], blocks[2 * i + 1] = leaves[2 * i] & ~_ONE, leaves[2 * i + 1]
    positions = code.reshape(-1)
    for i in range(len(code)):
        for j in range(ROW_WEIGHT):
            xor_block(blocks, i, secret, positions[np.uint64(ROW_WEIGHT * i + j)])
    for hole in holes:
        blocks[2 * hole] ^= _ONE


@kernel
def _pad_and_flip(blocks: Words, permuted: Words, delta: Words, pads: Words) -> None:
    low, high = delta[0], delta[1]
    for i in range(len(pads)):
        pads[i] = blocks[2 * i] ^ permuted[2 * i]
        blocks[2 * i] ^= low
        blocks[2 * i + 1] ^= high


@kernel
def _choice_and_pad(blocks: Words, permuted: Words, choices: Words, pads: Words) -> None:
    for i in range(len(pads)):
        choices[i], pads[i] = blocks[2 * i] & _ONE, blocks[2 * i] ^ permuted[2 * i]
