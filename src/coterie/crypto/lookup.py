"""Fetch one bit from each row of another party's table, without saying which.

Source: 1-of-N oblivious transfer from log N transfers (Naor and Pinkas, STOC 1999). Entry `j` is
masked by bit `j` of one pad from each transfer, the one that the binary digits of `j` select. No
pad bit masks an entry with the same set of others, and the asker lacks at least one pad of every
entry but its own. Semi-honest.

The asker learns one bit for each row, or none where it asks for none. The owner learns nothing.
"""

import numpy as np

from coterie.arrays import Array, Flags, spans
from coterie.crypto.transfers import Receiver, Sender
from coterie.net.channel import Channel

NOTHING = -1
_ENTRIES = 63  # a pad has 64 bits, and entry 0 is the dummy that stands for NOTHING
_ROWS = 1 << 20  # in one exchange
_PIECE = 1 << 15  # transfers taken at once: a piece that spans two refills is copied
_AHEAD, _MOST_AHEAD = 32, 1 << 22  # requests like the last one, and transfers
_HAS_DIGIT = [np.uint64(sum(1 << j for j in range(64) if j >> digit & 1)) for digit in range(6)]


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
            for rows in spans(len(wanted), _ROWS):
                found[rows] |= self._fetch(index[rows], entries.stop - entries.start)
        return found

    def _fetch(self, index: Array, width: int) -> Flags:
        flips, pad = [], np.zeros(len(index), _word(width))
        for digit in range(width.bit_length()):
            choices, pads = self._stock.take(len(index), pad.dtype)
            flips.append(np.packbits(choices != index >> digit & 1))
            pad ^= pads
        self._channel.send("lookup flips", np.array(flips))
        chosen = np.packbits(index == np.arange(1, width + 1, dtype=np.uint8)[:, None], axis=1)
        mask = np.packbits(pad >> index & 1 != 0)
        table = self._channel.recv("lookup table", np.uint8, *chosen.shape)
        bits = np.bitwise_or.reduce((table ^ mask) & chosen)
        return np.unpackbits(bits, count=len(index)).view(np.bool_)


class Owner:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._stock = channel, _Stock(Sender(channel))

    def open_bits(self, table: Flags) -> None:
        """`table` has shape (width, rows)."""
        self._channel.count_opening("directions", table.shape[1] if len(table) else 0, "to")
        for entries in spans(len(table), _ENTRIES):
            for rows in spans(table.shape[1], _ROWS):
                self._offer(table[entries, rows])

    def _offer(self, table: Flags) -> None:
        (width, rows), word = table.shape, _word(len(table))
        pads = [self._stock.take(rows, word) for _ in range(width.bit_length())]
        masked, mask = np.packbits(table, axis=1), np.zeros(rows, word)
        flips = self._channel.recv("lookup flips", np.uint8, len(pads), masked.shape[1])
        for digit, (zero, one) in enumerate(pads):
            flipped = -np.unpackbits(flips[digit], count=rows).astype(word)
            mask ^= zero ^ (zero ^ one) & (flipped ^ _HAS_DIGIT[digit].astype(word))
        for entry, bits in enumerate(masked, 1):
            bits ^= np.packbits(mask & word.type(1 << entry) != 0)
        self._channel.send("lookup table", masked)


def _word(width: int) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(1 << width)
