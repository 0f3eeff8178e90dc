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
_ROWS = 1 << 17
_HAS_DIGIT = [np.uint64(sum(1 << j for j in range(64) if j >> digit & 1)) for digit in range(6)]


class Asker:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._transfers = channel, Receiver(channel)

    def open_bits(self, wanted: Array, width: int) -> Flags:
        """table[wanted[row], row] for each row; False where it is NOTHING."""
        # Rows that ask for nothing count too, so that a log does not tell the owner how many do.
        self._channel.count_opening("directions", len(wanted) if width else 0, "from")
        found = np.zeros(len(wanted), np.bool_)
        for entries in spans(width, _ENTRIES):
            inside = (wanted >= entries.start) & (wanted < entries.stop)
            index = ((wanted - entries.start + 1) * inside).astype(np.uint8)
            for rows in spans(len(wanted), _ROWS):
                found[rows] |= self._fetch(index[rows], entries.stop - entries.start)
        return found

    def _fetch(self, index: Array, width: int) -> Flags:
        flips, pad = index.copy(), np.zeros(len(index), _word(width))
        for digit in range(width.bit_length()):
            choices, pads = self._transfers.take(len(index))
            flips ^= choices.astype(np.uint8) << digit
            pad ^= pads.astype(pad.dtype)
        self._channel.send("lookup flips", flips)
        pad ^= self._channel.recv("lookup table", pad.dtype, len(index))
        bits: Flags = (pad >> index & 1).astype(np.bool_)
        return bits


class Owner:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._transfers = channel, Sender(channel)

    def open_bits(self, table: Flags) -> None:
        """`table` has shape (width, rows)."""
        self._channel.count_opening("directions", table.shape[1] if len(table) else 0, "to")
        for entries in spans(len(table), _ENTRIES):
            for rows in spans(table.shape[1], _ROWS):
                self._offer(table[entries, rows])

    def _offer(self, table: Flags) -> None:
        width, rows = table.shape
        masked = np.zeros(rows, _word(width))
        for entry, bits in enumerate(table, 1):
            masked |= bits.astype(masked.dtype) << entry
        pads = [self._transfers.take(rows).astype(masked.dtype) for _ in range(width.bit_length())]
        flips = self._channel.recv("lookup flips", np.uint8, rows)
        for digit, (zero, one) in enumerate(pads):
            flipped = -(flips >> digit & 1).astype(masked.dtype)
            masked ^= zero ^ (zero ^ one) & (flipped ^ _HAS_DIGIT[digit].astype(masked.dtype))
        self._channel.send("lookup table", masked)


def _word(width: int) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(1 << width)
