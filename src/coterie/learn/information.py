"""Weight of evidence and information value of a partner's binned columns, against the label.

Semi-honest. `crypto.product` gives shares of each bin's count of positives; the partner knows the
bin's size. Logarithms and products follow on shares (`mpc`). The label holder is told how many
columns there are; every column has the same public number of bins. Then one of two things opens:

    open_iv      to both: each column's information value
    open_counts  to the partner: each bin's count of positives, and so the label's totals
"""

import numpy as np

from coterie.arrays import Bytes, Flags, Floats, Ints, Words
from coterie.crypto import product
from coterie.crypto.indicators import Indicators
from coterie.errors import CoterieError
from coterie.mpc import functions
from coterie.mpc.fixed import Engine, Shared, encode, stack
from coterie.mpc.pair import PairSupply
from coterie.net.channel import Channel

_SHARE_BITS, _GAP_BITS, _LOG_BITS = 56, 30, 26
_DECIMALS = 6  # beyond these lies only rounding noise, which would differ from run to run


def plain_information(positives: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """WOE (columns, bins) and IV (columns,). Inside the logarithm, a count of 0 is taken as 0.5."""
    counts = np.array([positives, sizes - positives], np.float64)
    totals = counts.sum(axis=-1, keepdims=True)
    woe = np.subtract(*np.log(np.maximum(counts, 0.5) / totals))
    return woe, (np.subtract(*counts / totals) * woe).sum(axis=-1)


class Labels:
    """The label holder's side."""

    def __init__(self, channel: Channel, y: Flags, bins: int) -> None:
        self._channel, self._rows = channel, len(y)
        self._shares = np.zeros(
            (2, channel.recv_count("columns", product.MAX_COLUMNS // bins), bins), np.uint64
        )
        if self._shares.size:
            # A bin's sum of the second vector is its share of positives less that of negatives.
            gap = encode(np.where(y, 1 / y.sum(), -1 / (~y).sum()), _SHARE_BITS)
            vectors = np.stack([y, gap.view(np.int64)])
            guest = product.Guest(channel, len(y), self._shares[0].size, 64)
            self._shares.reshape(2, -1)[:] = guest.shares(
                2, lambda which, rows: vectors[which, rows]
            )

    def open_iv(self) -> Floats:
        sizes = np.zeros(self._shares.shape[1:], np.int64)
        return _open_iv(self._channel, True, self._shares, sizes, self._rows)

    def open_counts_to_peer(self) -> None:
        self._channel.send("label counts", self._shares[0])


class Columns:
    """A partner's side. `codes` (columns, rows) are bins, each under `bins`."""

    def __init__(self, channel: Channel, codes: Bytes, bins: int) -> None:
        columns, self._rows = codes.shape
        if columns * bins > product.MAX_COLUMNS:
            raise CoterieError(
                f"{columns:,} columns of {bins} bins are over the limit of "
                f"{product.MAX_COLUMNS:,} bins in all. Ask for fewer bins, or drop columns."
            )
        self._channel, self._shares = channel, np.zeros((2, columns, bins), np.uint64)
        self._sizes = np.array([np.bincount(c, minlength=bins) for c in codes]).reshape(-1, bins)
        channel.send_count("columns", columns)
        if columns:
            feature, code = np.divmod(np.arange(columns * bins), bins)
            matrix = Indicators(np.ascontiguousarray(codes), feature, code, code)
            self._shares.reshape(2, -1)[:] = product.Host(channel, matrix, 64).shares(2)

    def open_iv(self) -> Floats:
        return _open_iv(self._channel, False, self._shares, self._sizes, self._rows)

    def open_counts(self) -> Ints:
        theirs = self._channel.recv("label counts", np.uint64, *self._sizes.shape)
        counts: Ints = np.clip((self._shares[0] + theirs).view(np.int64), 0, self._sizes)
        return counts


def _open_iv(channel: Channel, first: bool, shares: Words, sizes: Ints, rows: int) -> Floats:
    if not len(sizes):
        return np.zeros(0)
    engine = Engine(PairSupply(channel, first))
    positives, gap = Shared(engine, shares[0], 0), Shared(engine, shares[1], _SHARE_BITS)
    counts = stack([positives, engine.private(sizes, 0) - positives])
    logs = functions.log(counts, low=-1, high=rows.bit_length(), bits=_LOG_BITS)
    # The label's odds would add the same to every bin's WOE, and the gaps sum to zero.
    values = gap.rescale(_GAP_BITS).exactly_times(logs[0] - logs[1]).sum(axis=1)
    return values.rescale(_LOG_BITS).open_to_all("information value").round(_DECIMALS) + 0.0
