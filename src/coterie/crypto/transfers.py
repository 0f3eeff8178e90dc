"""An endless supply of random oblivious transfers, at a few bits of traffic each.

Source: Ferret (Yang, Weng, Lan, Zhang and Wang, ePrint 2020/924), with the correlated trees of
Half-Tree (Guo and others, ePrint 2022/1431). Semi-honest, under LPN with regular noise and AES as an
ideal permutation.

For each transfer the sender gets two random 64-bit pads, and the receiver a random choice bit and
the pad it selects. Neither learns anything more. Both sides must take the same counts.

Underneath, the sender holds blocks `K` and the receiver `K ^ choice * delta`. The lowest bit of
`delta` is 1 and that of `K` is 0, so a receiver's block carries its own choice bit. Each batch turns
a reserve of such blocks into many more, and keeps the first of them as the next reserve.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from coterie.arrays import Array, Words, kernel, spans
from coterie.crypto.aes import Permutation, Stream, derive_key, joint_seed
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.net.channel import Channel

# LPN with n = 655,360, k = 40,960, t = 1,280. The noise rate is that of the 128-bit set in Ferret's
# reference code (n = 470,016, k = 32,768, t = 918), and the secret is a quarter longer.
SECRET, TREES, DEPTH, ROW_WEIGHT = 40_960, 1_280, 9, 10
BATCH = TREES << DEPTH
_RESERVE = SECRET + TREES * DEPTH
_GROUP = 32  # trees grown at once: their leaves stay in the cache
_TILE = _GROUP << DEPTH
_ONE = np.uint64(1)


class _Supply:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._seed = channel, joint_seed(channel)
        self._keys_used = 0
        self._reserve = np.empty((_RESERVE, 2), np.uint64)
        self._ready, self._taken = np.empty((2, BATCH), np.uint64), BATCH

    def take(self, count: int) -> Words:
        """(2, count): both pads at the sender; the choice and its pad at the receiver."""
        parts = []
        while count > BATCH - self._taken:
            parts.append(self._ready[:, self._taken :])
            count -= BATCH - self._taken
            self._ready, self._taken = np.empty_like(self._ready), _RESERVE
            self._refill()
        parts.append(self._ready[:, self._taken : self._taken + count])
        self._taken += count
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _refill(self) -> None:
        raise NotImplementedError

    def _permutation(self) -> Permutation:
        self._keys_used += 1
        return Permutation(derive_key("transfers", self._seed, self._keys_used))

    def _tiles(self, delta: Words, sums: Words, choices: Array) -> Iterator[tuple[slice, Words]]:
        """One batch of correlated blocks. `sums` (groups, DEPTH, _GROUP, 2) goes from the sender,
        which fills it, to the receiver, which alone has `choices` (groups, DEPTH, _GROUP)."""
        secret, spent = self._reserve[:SECRET].copy(), self._spent().copy()
        nodes, twisted = np.empty((2, 2 * _TILE), np.uint64)
        for group, place in enumerate(spans(BATCH, _TILE)):
            permute, holes = self._permutation(), np.arange(_GROUP)
            _plant(spent[group, 0], delta, choices[group, 0], holes, nodes, twisted)
            for level in range(1, DEPTH):
                permuted = permute(twisted[: 2 * _GROUP << level])
                _grow(permuted, spent[group, level], sums[group, level], choices[group, level],
                      holes, nodes, twisted)  # fmt: skip
            _encode(_code()[place], secret, holes[: choices.shape[2]], nodes)
            blocks = nodes.reshape(-1, 2)
            kept = self._reserve[place]
            kept[:] = blocks[: len(kept)]
            yield place, nodes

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
        sums = np.zeros_like(self._spent())
        no_choices = np.empty((len(sums), DEPTH, 0), np.int64)
        deltas = np.tile(self._delta, _TILE)
        for place, blocks in self._tiles(self._delta, sums, no_choices):
            permute = self._permutation()
            _pad(blocks, permute(blocks), self._ready[0, place])
            blocks ^= deltas
            _pad(blocks, permute(blocks), self._ready[1, place])
        self._channel.send("tree sums", sums)


class Receiver(_Supply):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        choices = Stream.secret().words(_RESERVE) & _ONE
        self._reserve[:] = RowReceiver(channel, 1).rows(np.repeat(-choices, 2).reshape(1, -1, 2))[0]
        self._reserve[:, 0] = self._reserve[:, 0] & ~_ONE | choices

    def _refill(self) -> None:
        sums = self._channel.recv("tree sums", np.uint64, *self._spent().shape)
        choices = (self._spent()[..., 0] & _ONE).astype(np.int64)
        for place, blocks in self._tiles(np.zeros(2, np.uint64), sums, choices):
            np.bitwise_and(blocks[::2], _ONE, out=self._ready[0, place])
            _pad(blocks, self._permutation()(blocks), self._ready[1, place])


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
    permuted: Words,
    masks: Words,
    sums: Words,
    choices: Array,
    holes: Array,
    nodes: Words,
    twisted: Words,
) -> None:
    """Node x gets the children H(x) and x ^ H(x). `sums` masks the XOR of each tree's left ones."""
    size = len(permuted)
    totals, rights = sums.reshape(-1), nodes[size:]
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
            sums[tree, half] ^= masks[tree, half]
    for tree in range(len(choices)):
        # What is left of the sum repairs the hole's child on the chosen side.
        for half in range(2):
            nodes[2 * holes[tree] + half] ^= sums[tree, half]
            rights[2 * holes[tree] + half] ^= sums[tree, half]
        holes[tree] += size // 2 * (1 - choices[tree])
    if size < _TILE:
        _twist(nodes, twisted, size)


@kernel
def _twist(nodes: Words, twisted: Words, blocks: int) -> None:
    """The linear orthomorphism that makes the hash circular correlation robust."""
    for i in range(blocks):
        low, high = nodes[2 * i], nodes[2 * i + 1]
        twisted[2 * i], twisted[2 * i + 1] = high, low ^ high


@kernel
def _encode(code: Array, secret: Words, holes: Array, nodes: Words) -> None:
    """Add the coded secret to the leaves, whose choice bits are the noise: 1 at each hole."""
    for i in range(len(code)):
        low, high = nodes[2 * i] & ~_ONE, nodes[2 * i + 1]
        for j in range(ROW_WEIGHT):
            low ^= secret[code[i, j], 0]
            high ^= secret[code[i, j], 1]
        nodes[2 * i], nodes[2 * i + 1] = low, high
    for hole in holes:
        nodes[2 * hole] ^= _ONE


@kernel
def _pad(blocks: Words, permuted: Words, pads: Words) -> None:
    for i in range(len(pads)):
        pads[i] = blocks[2 * i] ^ permuted[2 * i]
