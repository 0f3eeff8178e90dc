"""An endless supply of random oblivious transfers, at a few bits of traffic each.

Source: Ferret (Yang, Weng, Lan, Zhang and Wang, ePrint 2020/924), with the correlated trees of
Half-Tree (Guo and others, ePrint 2022/1431). Semi-honest, under LPN with regular noise and AES as
an ideal permutation.

For each transfer the sender gets two random 64-bit pads, and the receiver a random choice bit and
the pad it selects. Neither learns anything more. Both sides must take the same counts.

Underneath, the sender holds blocks `K` and the receiver `K ^ choice * delta`. The lowest bit of
`delta` is 1 and that of `K` is 0, so a receiver's block carries its own choice bit. Each batch
turns a reserve of such blocks into many more, and keeps the first of them as the next reserve. A
batch is four LPN instances with one public matrix, interleaved so that one load serves all.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from coterie.arrays import Array, Words, kernel, spans
from coterie.crypto.aes import PlacedPermutation, Stream, derive_key, joint_seed
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.crypto.vectors import LANES, aligned_zeros, xor_of_rows
from coterie.net.channel import Channel

# LPN with n = 327,680, k = 20,480, t = 1,280. The noise rate is that of a 128-bit set in Ferret's
# reference code (n = 268,800, k = 17,384, t = 1,050), with a longer secret and more noisy places.
SECRET, TREES, DEPTH, ROW_WEIGHT = 20_480, 1_280, 8, 10
REFILL = TREES << DEPTH  # transfers for each message
_INSTANCES = 4  # and refills in a batch
_RESERVE = _INSTANCES * (SECRET + TREES * DEPTH)
_GROUP = 256  # trees grown at once: their leaves stay in the cache
_TILE = _GROUP << DEPTH
_SUMS = (TREES // _GROUP, DEPTH - 1, _GROUP, 2)
_ONE = np.uint64(1)
_xor_coded = xor_of_rows(ROW_WEIGHT, [~1, ~0] * _INSTANCES)


class _Supply:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._seed = channel, joint_seed(channel)
        self._refills = 0
        self._reserve, self._next_reserve = aligned_zeros(2, _RESERVE, 2).view(np.uint64)
        self._ready, self._taken = np.empty((2, REFILL), np.uint64), REFILL
        # One tile of blocks, and what AES makes of them.
        self._blocks, self._permuted = aligned_zeros(2, 2 * _TILE + LANES).view(np.uint64)

    def take(self, count: int) -> Words:
        """(2, count): both pads at the sender; the choice and its pad at the receiver.

        The result is valid until the next call.
        """
        parts = []
        while count > REFILL - self._taken:
            parts.append(self._ready[:, self._taken :].copy())
            count -= REFILL - self._taken
            self._taken = 0
            if self._refills % _INSTANCES == 0:
                self._reserve, self._next_reserve = self._next_reserve, self._reserve
                self._taken = _RESERVE
            self._refill(self._new_aes("pads"))
            self._refills += 1
        parts.append(self._ready[:, self._taken : self._taken + count])
        self._taken += count
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _refill(self, permute: PlacedPermutation) -> None:
        raise NotImplementedError

    def _new_aes(self, purpose: str) -> PlacedPermutation:
        return PlacedPermutation(derive_key(f"transfers {purpose}", self._seed, self._refills))

    def _tiles(self, delta: Words, sums: Words, choices: Array) -> Iterator[slice]:
        """Puts one refill of correlated blocks in `_blocks`, a tile at a time.

        The sender fills `sums` and sends them. The receiver alone has `choices` (groups, DEPTH,
        _GROUP); the sender's are empty.
        """
        permute, blocks, permuted = self._new_aes("trees"), self._blocks, self._permuted
        spent, part = self._spent(), self._refills % _INSTANCES
        code = _code().reshape(_INSTANCES, len(sums), -1)[part]
        for group, place in enumerate(spans(REFILL, _TILE)):
            holes = np.arange(choices.shape[2])
            tree = (spent[group], sums[group], choices[group], holes, blocks)
            _plant(spent[group, 0], delta, choices[group, 0], holes, blocks)
            for level in range(1, DEPTH):
                permute(blocks[: 2 * _GROUP << level], permuted)
                _grow(level, permuted, *tree)
            _encode(code[group], self._reserve, holes, blocks)
            if part == 0:
                kept = self._next_reserve[place].reshape(-1)
                kept[:] = blocks[: len(kept)]
            yield place

    def _spent(self) -> Words:
        trees = self._reserve[_INSTANCES * SECRET :].reshape(_INSTANCES, -1, DEPTH, _GROUP, 2)
        spent: Words = trees[self._refills % _INSTANCES]
        return spent


class Sender(_Supply):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._delta = Stream.secret().words(2)
        self._delta[0] |= _ONE
        self._next_reserve[:] = RowSender(channel, self._delta[None]).rows(_RESERVE)[0]
        self._next_reserve[:, 0] &= ~_ONE

    def _refill(self, permute: PlacedPermutation) -> None:
        sums, blocks, permuted = np.zeros(_SUMS, np.uint64), self._blocks, self._permuted
        for place in self._tiles(self._delta, sums, np.empty((len(sums), DEPTH, 0), np.int64)):
            for side in (0, 1):
                permute(blocks[: 2 * _TILE], permuted)
                _pad_and_flip(blocks, permuted, self._delta, self._ready[side, place])
        self._channel.send("tree sums", sums)


class Receiver(_Supply):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        choices, reserve = Stream.secret().words(_RESERVE) & _ONE, self._next_reserve
        reserve[:] = RowReceiver(channel, 1).rows(np.repeat(-choices, 2).reshape(1, -1, 2))[0]
        reserve[:, 0] = reserve[:, 0] & ~_ONE | choices

    def _refill(self, permute: PlacedPermutation) -> None:
        sums = self._channel.recv("tree sums", np.uint64, *_SUMS)
        choices = (self._spent()[..., 0] & _ONE).astype(np.int64)
        blocks, permuted = self._blocks, self._permuted
        for place in self._tiles(np.zeros(2, np.uint64), sums, choices):
            permute(blocks[: 2 * _TILE], permuted)
            _choice_and_pad(blocks, permuted, self._ready[0, place], self._ready[1, place])


@cache
def _code() -> Array:
    """The public LPN matrix: for each output, the positions of the secret that it adds."""
    stream, code = Stream(derive_key("lpn code")), np.empty((REFILL, ROW_WEIGHT), np.uint16)
    for place in spans(REFILL, _TILE):
        draws = stream.words(_TILE, ROW_WEIGHT // 2).view(np.uint32)
        code[place] = draws * np.uint64(SECRET) >> np.uint64(32)
    return code


# A tree's level always XORs to delta at the sender. The receiver knows all nodes but one, the hole,
# and holds that one XOR delta, so its levels XOR to zero. Node j of tree t is block j * _GROUP + t,
# so each tree lies within one instance.


@kernel
def _plant(roots: Words, delta: Words, choices: Array, holes: Array, nodes: Words) -> None:
    for tree in range(_GROUP):
        for half in range(2):
            nodes[2 * tree + half] = roots[tree, half]
            nodes[2 * (_GROUP + tree) + half] = roots[tree, half] ^ delta[half]
    for tree in range(len(choices)):
        holes[tree] += _GROUP * (1 - choices[tree])


@kernel
def _grow(
    level: int,
    permuted: Words,
    masks: Words,
    sums: Words,
    choices: Array,
    holes: Array,
    nodes: Words,
) -> None:
    """Node x gets the children H(x) and x ^ H(x). `sums` masks the XOR of each tree's left ones.

    Half-Tree's hash is π(σy) ^ σy, for a linear orthomorphism σ. Nodes are kept as x = σy, so
    that AES can read them as they are, and H(x) = σ(π(x) ^ x).
    """
    size = 2 * _GROUP << level
    totals, rights = sums[level - 1].reshape(-1), nodes[size:]
    for start in range(0, size, 2 * _GROUP):
        left, right, outputs = nodes[start:], rights[start:], permuted[start:]
        for i in range(_GROUP):
            low, high = left[2 * i], left[2 * i + 1]
            first = high ^ outputs[2 * i + 1]
            second = first ^ low ^ outputs[2 * i]
            left[2 * i], left[2 * i + 1] = first, second
            right[2 * i], right[2 * i + 1] = low ^ first, high ^ second
        for i in range(len(totals)):
            totals[i] ^= left[i]
    for tree in range(_GROUP):
        for half in range(2):
            totals[2 * tree + half] ^= masks[level, tree, half]
    for tree in range(len(holes)):
        # What is left of the sum repairs the hole's child on the chosen side.
        for half in range(2):
            nodes[2 * holes[tree] + half] ^= totals[2 * tree + half]
            rights[2 * holes[tree] + half] ^= totals[2 * tree + half]
        holes[tree] += size // 2 * (1 - choices[level, tree])


@kernel
def _encode(positions: Array, secret: Words, holes: Array, blocks: Words) -> None:
    """Add the coded secret to the leaves, whose choice bits are the noise: 1 at each hole."""
    for row in range(_TILE // _INSTANCES):
        _xor_coded(blocks, row, secret, positions)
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
