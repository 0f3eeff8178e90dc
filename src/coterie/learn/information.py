"""Weight of evidence and information value of a partner's binned columns, against the label.

Semi-honest. `crypto.product` gives shares of each bin's count of positives; the partner knows the
bin's size. Logarithms and products follow on shares (`mpc`). The label holder is told how many
columns there are; every column has the same public number of bins. Then one of two things opens:

    open_iv      to both: each column's information value
    open_counts  to the partner: each bin's count of positives, and so the label's totals
"""

import numpy as np

from coterie.arrays import Array, Bytes, Flags, Floats, Ints, Words
from coterie.crypto import product
from coterie.crypto.indicators import Indicators
from coterie.errors import CoterieError
from coterie.mpc import functions
from coterie.mpc.fixed import Engine, Shared, stack
from coterie.mpc.pair import PairSupply
from coterie.net.channel import Channel

_SHARE_BITS, _GAP_BITS, _LOG_BITS = 56, 30, 26
_OPENED_BITS, _DECIMALS = 20, 6  # further digits would only help to solve for the counts


def plain_information(positives: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """WOE (columns, bins) and IV (columns,). Inside the logarithm, a count of 0 is taken as 0.5."""
    counts = np.array([positives, sizes - positives], np.float64)
    totals = counts.sum(axis=-1, keepdims=True)
    woe = np.subtract(*np.log(np.maximum(counts, 0.5) / totals))
    return woe, (np.subtract(*counts / totals) * woe).sum(axis=-1)


class Labels:
    """The label holder's side."""

    def __init__(self, channel: Channel, y: Flags, bins: int) -> None:
        self._channel, self._y = channel, y
        columns, bits = channel.recv_count("columns", product.MAX_COLUMNS // bins), _bits(len(y))
        self._share = np.zeros((columns, bins), np.uint64)
        if columns:
            guest = product.Guest(channel, len(y), columns * bins, bits)
            share = guest.shares(1, lambda _, rows: y[None, rows].astype(np.int64))
            self._share = share.reshape(columns, bins) << np.uint64(64 - bits)

    def open_iv(self) -> Floats:
        totals = np.array([self._y.sum(), (~self._y).sum()])
        return _open_iv(self._channel, self._share, len(self._y), 0 * self._share, 1 / totals)

    def open_counts_to_peer(self) -> None:
        self._channel.send("label counts", self._share)


class Columns:
    """A partner's side. `codes` (columns, rows) are bins, each under `bins`."""

    def __init__(self, channel: Channel, codes: Bytes, bins: int) -> None:
        columns, self._rows = codes.shape
        if columns * bins > product.MAX_COLUMNS:
            raise CoterieError(
                f"{columns:,} columns of {bins} bins are over the limit of "
                f"{product.MAX_COLUMNS:,} bins in all. Ask for fewer bins, or drop columns."
            )
        self._channel, self._share = channel, np.zeros((columns, bins), np.uint64)
        self._sizes = np.array([np.bincount(c, minlength=bins) for c in codes]).reshape(-1, bins)
        channel.send_count("columns", columns)
        if columns:
            feature, code = np.divmod(np.arange(columns * bins), bins)
            matrix, bits = (
                Indicators(np.ascontiguousarray(codes), feature, code, code),
                _bits(self._rows),
            )
            share = product.Host(channel, matrix, bits).shares(1)
            self._share = share.reshape(columns, bins) << np.uint64(64 - bits)

    def open_iv(self) -> Floats:
        return _open_iv(self._channel, self._share, self._rows, self._sizes, np.zeros(2))

    def open_counts(self) -> Ints:
        theirs = self._channel.recv("label counts", np.uint64, *self._sizes.shape)
        counts = (self._share + theirs).view(np.int64) >> 64 - _bits(self._rows)
        return np.asarray(np.clip(counts, 0, self._sizes))


def _bits(rows: int) -> int:
    """A narrow payload makes a small hint. Moved to the top of a word, its shares are whole
    ones."""
    return rows.bit_length() + 2


def _open_iv(channel: Channel, share: Words, rows: int, sizes: Array, per_row: Floats) -> Floats:
    """The partner gives `sizes`, and the label holder `per_row`: 1 / each class's total."""
    if not len(share):
        return np.zeros(0)
    engine = Engine(PairSupply(channel, first=bool(per_row.any())))
    positives = Shared(engine, share, 64 - _bits(rows)).rescale(0)
    counts = stack([positives, engine.private(sizes, 0) - positives])
    shares = counts.exactly_times(engine.private(per_row[:, None, None], _SHARE_BITS))
    logs = functions.log(counts, low=-1, high=rows.bit_length(), bits=_LOG_BITS)
    # The label's odds would add the same to every bin's WOE, and the gaps sum to zero.
    gaps = (shares[0] - shares[1]).rescale(_GAP_BITS)
    values = gaps.exactly_times(logs[0] - logs[1]).sum(axis=1)
    return values.rescale(_OPENED_BITS).open_to_all("information value").round(_DECIMALS) + 0.0
