"""Fetch one bit from each row of another party's table, without saying which.

Source: 1-of-N oblivious transfer from log N transfers (Naor and Pinkas, STOC 1999). Entry `j` is
masked by bit `j` of one pad from each transfer, the one that the binary digits of `j` select. No
pad bit masks an entry with the same set of others, and the asker lacks at least one pad of every
entry but its own. Semi-honest.

While a tree's levels are full, which both sides can see, a node's digits are its parent's and one
more. So each level adds one transfer to those before, and uses bits of their pads that are fresh.

The asker learns one bit for each row, or none where it asks for none. The owner learns nothing.
"""

from collections.abc import Sequence

import numpy as np

from coterie.arrays import Array, Bytes, Flags, Ints, spans
from coterie.crypto.transfers import Receiver, Sender
from coterie.net.channel import Channel

NOTHING = -1
_ENTRIES = 63  # a pad has 64 bits, and entry 0 is the dummy that stands for NOTHING
_ROWS = 1 << 20  # in one exchange
_PIECE = 1 << 15  # transfers taken at once: a piece that spans two refills is copied
_AHEAD, _MOST_AHEAD = 32, 1 << 22  # requests like the last one, and transfers
_HAS_DIGIT = [np.uint64(sum(1 << j for j in range(64) if j >> digit & 1)) for digit in range(6)]
# Node j has the children 2j and 2j + 1. These are the nodes under each depth's turns to the right.
_TURNS = [
    np.uint64(sum((j >> j.bit_length() - 2 - turn & 1) << j for j in range(2 << turn, 32)))
    for turn in range(4)
]


class _Stock:
    """Transfers with their pads cut short, made in bulk once many are in demand.

    The receiver can only start on a refill that the sender has finished. Over a run of refills they
    work at the same time, and not in turn.
    """

    def __init__(self, transfers: Sender | Receiver) -> None:
        self._transfers, self._used = transfers, 0
        self._held: Array = np.empty((2, 0), np.uint8)

    def take(self, count: int, word: np.dtype[np.unsignedinteger]) -> Array:
        if word.itemsize > self._held.itemsize:
            self._held = np.empty((2, 0), word)
        if (kept := self._held.shape[1]) < count:
            size = count + min(self._used // 4, _AHEAD * count, _MOST_AHEAD)
            held = np.empty((2, size), self._held.dtype)
            held[:, :kept], new = self._held, held[:, kept:]
            for part in spans(size - kept, _PIECE):
                new[:, part] = self._transfers.take(part.stop - part.start)
            self._held = held
        taken, self._held = self._held[:, :count], self._held[:, count:]
        self._used += count
        return taken.astype(word, copy=False)


class _Descent:
    """What one side keeps while rows go down a tree."""

    def __init__(self, rows: int) -> None:
        self.depth, self._taken, self.pads = -1, 0, np.zeros(rows, np.uint32)

    def step(self, held: Flags) -> range | None:
        """The turns that still need a transfer, or None if this level is no case for them."""
        self.depth += 1
        if not (0 < self.depth <= len(_TURNS) and len(held) == 1 << self.depth and held.any()):
            return None
        turns, self._taken = range(self._taken, self.depth), self.depth
        return turns


class Asker:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._stock = channel, _Stock(Receiver(channel))

    def open_bits(self, wanted: Array, width: int) -> Flags:
        """table[wanted[row], row] for each row; False where it is NOTHING."""
        # Rows that ask for nothing count too, so that a log does not tell the owner how many do.
        self._channel.count_opening("directions", len(wanted) if width else 0, "from")
        found = np.zeros(len(wanted), np.bool_)
        for entries in spans(width, _ENTRIES):
            inside = (wanted >= entries.start) & (wanted < entries.stop)
            index = (wanted.astype(np.uint8) + np.uint8((1 - entries.start) % 256)) * inside
            count = entries.stop - entries.start
            digits, pads = range(count.bit_length()), np.zeros(len(wanted), _word(count))
            found |= self._fetch(index, np.arange(1, count + 1), digits, pads)
        return found

    def open_level(self, node: Ints, held: Flags) -> Flags:
        """Each row's bit at its node, if that is `held`. Call it for each level in turn."""
        if len(held) == 1:
            self._descent = _Descent(len(node))
        if (turns := self._descent.step(held)) is None:
            slots = np.append(np.where(held, np.cumsum(held) - 1, NOTHING), NOTHING)
            return self.open_bits(slots.take(node), int(held.sum()))
        self._channel.count_opening("directions", len(node), "from")
        index, entries = node.astype(np.uint8) + len(held), np.flatnonzero(held) + len(held)
        digits = [self._descent.depth - 1 - turn for turn in turns]
        return self._fetch(index, entries, digits, self._descent.pads)

    def _fetch(self, indices: Bytes, entries: Ints, digits: Sequence[int], pads: Array) -> Flags:
        found = np.empty(len(indices), np.bool_)
        for rows in spans(len(indices), _ROWS):
            index, pad, flips = indices[rows], pads[rows], []
            for digit in digits:
                choices, chosen_pads = self._stock.take(len(index), pad.dtype)
                flips.append(np.packbits(choices != index >> digit & 1))
                pad ^= chosen_pads
            self._channel.send("lookup flips", np.array(flips))
            chosen = np.packbits(index == entries.astype(np.uint8)[:, None], axis=1)
            mask = np.packbits(pad >> index & 1 != 0)
            table = self._channel.recv("lookup table", np.uint8, *chosen.shape)
            bits = np.bitwise_or.reduce((table ^ mask) & chosen)
            found[rows] = np.unpackbits(bits, count=len(index))
        return found


class Owner:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._stock = channel, _Stock(Sender(channel))

    def open_bits(self, table: Flags) -> None:
        """`table` has shape (width, rows)."""
        self._channel.count_opening("directions", table.shape[1] if len(table) else 0, "to")
        for entries in spans(len(table), _ENTRIES):
            count = entries.stop - entries.start
            ones, masks = _HAS_DIGIT[: count.bit_length()], np.zeros(table.shape[1], _word(count))
            self._offer(table[entries], np.arange(1, count + 1), ones, masks)

    def open_level(self, table: Flags, held: Flags) -> None:
        """`table` has the nodes that are `held`."""
        if len(held) == 1:
            self._descent = _Descent(table.shape[1])
        if (turns := self._descent.step(held)) is None:
            self.open_bits(table)
            return
        self._channel.count_opening("directions", table.shape[1], "to")
        ones = [_TURNS[turn] for turn in turns]
        self._offer(table, np.flatnonzero(held) + len(held), ones, self._descent.pads)

    def _offer(self, table: Flags, entries: Ints, ones: list[np.uint64], masks: Array) -> None:
        """For each new transfer, `ones` marks the entries that its second pad masks."""
        for rows in spans(len(masks), _ROWS):
            mask, word = masks[rows], masks.dtype
            pads = [self._stock.take(len(mask), word) for _ in ones]
            masked = np.packbits(table[:, rows], axis=1)
            flips = self._channel.recv("lookup flips", np.uint8, len(pads), masked.shape[1])
            for (zero, one), flip, marks in zip(pads, flips, ones, strict=True):
                flipped = -np.unpackbits(flip, count=len(mask)).astype(word)
                mask ^= zero ^ (zero ^ one) & (flipped ^ marks.astype(word))
            for entry, bits in zip(entries.tolist(), masked, strict=True):
                bits ^= np.packbits(mask & word.type(1 << entry) != 0)
            self._channel.send("lookup table", masked)


def _word(width: int) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(1 << width)
