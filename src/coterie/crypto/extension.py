"""Many correlated rows from a few base transfers.

Source: Ishai, Kilian, Nissim and Petrank (Crypto 2003), with any code word in place of a repeated
choice bit, as in Kolesnikov, Kumaresan, Rosulek and Trieu (ePrint 2016/799). Semi-honest.

For each of the receiver's code words `c`, the receiver gets a row `t` and the sender gets
`q = t ^ (c & secret)`. The sender learns nothing of `c`, and the receiver nothing of `secret`.
Rows have shape (parts, n, 2): each is `parts` blocks wide. Given a `width`, their bits past it are
0, and so must be those of `secret`.
"""

import numpy as np

from coterie.arrays import Bytes, Words, ceil_div, kernel
from coterie.crypto.aes import Stream, derive_key
from coterie.crypto.curve import choose_keys, offer_keys
from coterie.net.channel import Channel

_LANES = 32  # 64 x 64 squares of bits transposed side by side
_SQUARE = 64 * _LANES


class RowSender:
    def __init__(self, channel: Channel, secret: Words, width: int | None = None) -> None:
        """`secret` has shape (parts, 2)."""
        _compile()
        self._channel = channel
        choices = np.unpackbits(secret.reshape(-1).view(np.uint8), count=width, bitorder="little")
        self._streams = [Stream(key) for key in _choose_keys(channel, choices)]
        self._masks = -choices.astype(np.uint64)[:, None]

    def rows(self, count: int) -> Words:
        columns = _expand(self._streams, count)
        used = columns[: len(self._streams)]
        corrections = self._channel.recv("corrections", np.uint64, *used.shape)
        corrections &= self._masks
        used ^= corrections
        return _to_rows(columns)[:, :count]


class RowReceiver:
    def __init__(self, channel: Channel, parts: int, width: int | None = None) -> None:
        _compile()
        self._channel = channel
        keys = _offer_keys(channel, width or 128 * parts)
        self._zeros, self._ones = ([Stream(pair[side]) for pair in keys] for side in (0, 1))

    def rows(self, codes: Words) -> Words:
        count = codes.shape[1]
        columns, corrections = _expand(self._zeros, count), _expand(self._ones, count)
        corrections ^= columns
        corrections ^= _to_columns(codes, columns.shape[1])
        self._channel.send("corrections", corrections[: len(self._zeros)])
        return _to_rows(columns)[:, :count]


def _offer_keys(channel: Channel, count: int) -> list[tuple[bytes, bytes]]:
    """Random transfers. Public keys are slow, so more than 128 come from an extension of 128."""
    if count == 128:
        return offer_keys(channel, count)
    secret = Stream.secret().words(1, 2)
    zeros = RowSender(channel, secret).rows(count)[0]
    return list(zip(_hashed(zeros), _hashed(zeros ^ secret), strict=True))


def _choose_keys(channel: Channel, choices: Bytes) -> list[bytes]:
    if len(choices) == 128:
        return choose_keys(channel, choices)
    codes = np.repeat(-choices.astype(np.uint64), 2).reshape(1, -1, 2)
    return _hashed(RowReceiver(channel, 1).rows(codes)[0])


def _hashed(rows: Words) -> list[bytes]:
    return [derive_key("extended transfer", i, row.tobytes()) for i, row in enumerate(rows)]


def _compile() -> None:
    """On a first run both sides compile now, and not one while the other waits."""
    _to_rows(np.empty((128, 0), np.uint64))


def _expand(streams: list[Stream], count: int) -> Words:
    shape = ceil_div(len(streams), 128) * 128, ceil_div(count, _SQUARE) * _LANES
    columns = np.empty(shape, np.uint64)
    columns[len(streams) :] = 0
    for stream, column in zip(streams, columns, strict=False):
        stream.fill(column)
    return columns


def _to_rows(columns: Words) -> Words:
    rows = np.empty((len(columns) // 128, 64 * columns.shape[1], 2), np.uint64)
    _transpose(columns, rows.reshape(len(rows), -1), np.empty(_SQUARE, np.uint64), True)
    return rows


def _to_columns(rows: Words, words: int) -> Words:
    spare = 64 * words - rows.shape[1]
    padded = np.pad(rows, ((0, 0), (0, spare), (0, 0))) if spare else np.ascontiguousarray(rows)
    columns = np.empty((128 * len(rows), words), np.uint64)
    _transpose(columns, padded.reshape(len(rows), -1), np.empty(_SQUARE, np.uint64), False)
    return columns


@kernel
def _transpose(columns: Words, rows: Words, square: Words, to_rows: bool) -> None:
    """Copy bits one way or the other. Row `i` of a tile is bit i // LANES of word i % LANES.

    The caller shapes the arrays, which would take much longer to compile here.
    """
    for start in range(0, columns.shape[1], _LANES):
        for word in range(len(columns) // 64):
            tile = rows[word // 2][128 * start + word % 2 :]
            if to_rows:
                for i in range(64):
                    source = columns[64 * word + i][start:]
                    for lane in range(_LANES):
                        square[i * _LANES + lane] = source[lane]
            else:
                for i in range(_SQUARE):
                    square[i] = tile[2 * i]
            step, mask = 32, np.uint64(0xFFFFFFFF)
            while step:
                for first in range(0, 64, 2 * step):
                    low, high = square[first * _LANES :], square[(first + step) * _LANES :]
                    for i in range(step * _LANES):
                        swap = ((low[i] >> np.uint64(step)) ^ high[i]) & mask
                        low[i] ^= swap << np.uint64(step)
                        high[i] ^= swap
                step //= 2
                mask ^= mask << np.uint64(step)
            if to_rows:
                for i in range(_SQUARE):
                    tile[2 * i] = square[i]
            else:
                for i in range(64):
                    target = columns[64 * word + i][start:]
                    for lane in range(_LANES):
                        target[lane] = square[i * _LANES + lane]
