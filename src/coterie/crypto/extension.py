"""Many correlated rows from a few base transfers.

Source: Ishai, Kilian, Nissim and Petrank (Crypto 2003), with any code word in place of a repeated
choice bit, as in Kolesnikov, Kumaresan, Rosulek and Trieu (ePrint 2016/799). Semi-honest.

For each of the receiver's code words `c`, the receiver gets a row `t` and the sender gets
`q = t ^ (c & secret)`. The sender learns nothing of `c`, and the receiver nothing of `secret`.
Rows have shape (parts, n, 2): each is `parts` blocks wide.
"""

import numpy as np

from coterie.arrays import Words, ceil_div, kernel
from coterie.crypto.aes import Stream
from coterie.crypto.curve import choose_keys, offer_keys
from coterie.net.channel import Channel

_LANES = 32  # 64 x 64 squares of bits transposed side by side


class RowSender:
    def __init__(self, channel: Channel, secret: Words) -> None:
        """`secret` has shape (parts, 2)."""
        self._channel, self._parts = channel, len(secret)
        choices = np.unpackbits(secret.reshape(-1).view(np.uint8), bitorder="little")
        self._streams = [Stream(key) for key in choose_keys(channel, choices)]
        self._masks = -choices.astype(np.uint64)[:, None]

    def rows(self, count: int) -> Words:
        columns = _expand(self._streams, count)
        corrections = self._channel.recv("corrections", np.uint64, *columns.shape)
        corrections &= self._masks
        columns ^= corrections
        return _to_rows(columns)[:, :count]


class RowReceiver:
    def __init__(self, channel: Channel, parts: int) -> None:
        self._channel = channel
        keys = offer_keys(channel, 128 * parts)
        self._zeros, self._ones = ([Stream(pair[side]) for pair in keys] for side in (0, 1))

    def rows(self, codes: Words) -> Words:
        count = codes.shape[1]
        columns, corrections = _expand(self._zeros, count), _expand(self._ones, count)
        corrections ^= columns
        corrections ^= _to_columns(codes, columns.shape[1])
        self._channel.send("corrections", corrections)
        return _to_rows(columns)[:, :count]


def _expand(streams: list[Stream], count: int) -> Words:
    columns = np.empty((len(streams), ceil_div(count, 64 * _LANES) * _LANES), np.uint64)
    for stream, column in zip(streams, columns, strict=True):
        stream.fill(column)
    return columns


def _to_rows(columns: Words) -> Words:
    rows = np.empty((len(columns) // 128, 64 * columns.shape[1], 2), np.uint64)
    _transpose(columns, rows, True)
    return rows


def _to_columns(rows: Words, words: int) -> Words:
    padded = np.zeros((len(rows), 64 * words, 2), np.uint64)
    padded[:, : rows.shape[1]] = rows
    columns = np.empty((128 * len(rows), words), np.uint64)
    _transpose(columns, padded, False)
    return columns


@kernel
def _transpose(columns: Words, rows: Words, to_rows: bool) -> None:
    """Copy bits one way or the other. Row `i` of a tile is bit i // LANES of word i % LANES."""
    square = np.empty((64, _LANES), np.uint64)
    flat = square.reshape(-1)
    for start in range(0, columns.shape[1], _LANES):
        for word in range(len(columns) // 64):
            tile = rows[word // 2, 64 * start : 64 * (start + _LANES)].reshape(-1)[word % 2 :]
            if to_rows:
                for i in range(64):
                    source = columns[64 * word + i, start:]
                    for lane in range(_LANES):
                        square[i, lane] = source[lane]
            else:
                for i in range(64 * _LANES):
                    flat[i] = tile[2 * i]
            step, mask = 32, np.uint64(0xFFFFFFFF)
            while step:
                for first in range(0, 64, 2 * step):
                    low, high = flat[first * _LANES :], flat[(first + step) * _LANES :]
                    for i in range(step * _LANES):
                        swap = ((low[i] >> np.uint64(step)) ^ high[i]) & mask
                        low[i] ^= swap << np.uint64(step)
                        high[i] ^= swap
                step //= 2
                mask ^= mask << np.uint64(step)
            if to_rows:
                for i in range(64 * _LANES):
                    tile[2 * i] = flat[i]
            else:
                for i in range(64):
                    target = columns[64 * word + i, start:]
                    for lane in range(_LANES):
                        target[lane] = square[i, lane]
