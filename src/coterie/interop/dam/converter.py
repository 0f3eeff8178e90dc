"""Answer a plugin's requests: vertical ones from gradient pairs, horizontal ones by a secure
sum."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from coterie.arrays import Array, Floats, Ints
from coterie.errors import CoterieError
from coterie.interop.dam.codec import Buffer, Message, decode, encode, malformed
from coterie.learn.boost.level import add_pairs

_MAX_BINS, _MAX_CELLS = (1 << 16) - 1, 1 << 28  # of one feature; of one reply
_MAX_ARRAYS = 1 << 20


class DataSet(IntEnum):
    GRADIENT_PAIRS = 1
    AGGREGATION = 2
    AGGREGATION_WITH_FEATURES = 3
    AGGREGATION_RESULT = 4
    HISTOGRAMS = 5
    HISTOGRAMS_RESULT = 6


class Converter:
    """One party's end. A reply is the real message, then one of zeros for each other party."""

    def __init__(self, parties: int = 1) -> None:
        self._parties = parties
        self._pairs: Array | None = None
        self._features: Ints | None = None
        self._cuts, self._codes = np.zeros(0, np.int64), np.zeros((0, 0), np.uint16)

    def take_gradient_pairs(self, buffer: Buffer) -> None:
        (values,) = _entries(_read(buffer, DataSet.GRADIENT_PAIRS), "f")
        if len(values) % 2 or not np.isfinite(values).all():
            raise malformed("its gradients are not pairs of finite numbers")
        self._pairs = values.copy().view(np.complex128)

    def aggregate(self, request: Buffer, size: int = 0) -> bytes:
        """Each node's sums by bin. `size` is that of all parties' requests, which the reply
        fills."""
        message = _read(request, DataSet.AGGREGATION, DataSet.AGGREGATION_WITH_FEATURES)
        leading = 4 if message.data_set == DataSet.AGGREGATION_WITH_FEATURES else 2
        entries = _entries(message, "i" * max(len(message.entries), leading))
        cuts, nodes, members = entries[0], entries[leading - 1], entries[leading:]
        if leading == 4:
            self._remember(cuts, entries[1], entries[2])
        if self._pairs is None or self._features is None:
            raise CoterieError("Give the gradient pairs, and a request with features, first.")
        features, rows = self._features, len(self._pairs)
        if not np.array_equal(cuts, self._cuts) or (len(features) and self._codes.shape[1] != rows):
            raise malformed("its cuts or rows are not those of the features and gradients before")
        if not len(members) == len(nodes) == len(np.unique(nodes)):
            raise malformed("it does not have one list of rows for each of its nodes")
        if any(len(own) and not 0 <= own.min() <= own.max() < rows for own in members):
            raise malformed(f"a node has a row outside 0 to {rows - 1}")
        starts = np.concatenate([[0], np.cumsum(np.diff(cuts)[features] + 1)])
        replies = len(nodes) * self._parties
        if replies * int(starts[-1]) > _MAX_CELLS or replies * len(features) > _MAX_ARRAYS:
            raise malformed(f"it asks for over {_MAX_CELLS:,} sums or {_MAX_ARRAYS:,} histograms")

        order = np.argsort(nodes)
        result = [nodes[order]]
        for own in (members[index].copy() for index in order):
            sums = np.zeros((1, starts[-1]), np.complex128)
            add_pairs(self._codes, starts, own, np.zeros_like(own), self._pairs[own], sums)
            # A feature's first cell holds its missing values, which the format leaves out.
            result += [
                features,
                *(part[1:].view(np.float64) for part in np.split(sums[0], starts[1:])[:-1]),
            ]
        return self._reply(DataSet.AGGREGATION_RESULT, result, size)

    def sum_histograms(self, request: Buffer, open_sum: Callable[[Floats], Floats]) -> bytes:
        """`open_sum` adds over all parties, as `SecureSum(links).open_sum` does."""
        (histograms,) = _entries(_read(request, DataSet.HISTOGRAMS), "f")
        return self._reply(DataSet.HISTOGRAMS_RESULT, [open_sum(histograms)], 0)

    def _remember(self, cuts: Ints, features: Ints, slots: Ints) -> None:
        if (
            not len(cuts)
            or cuts.min() < 0
            or not ((np.diff(cuts) >= 0) & (np.diff(cuts) <= _MAX_BINS)).all()
        ):
            raise malformed(f"its cuts must rise from 0, by at most {_MAX_BINS:,} a feature")
        if (
            len(np.unique(features)) < len(features)
            or not ((features >= 0) & (features < len(cuts) - 1)).all()
        ):
            raise malformed("its features are repeated, or not among those of its cuts")
        if len(slots) % max(len(features), 1) or (len(slots) and not len(features)):
            raise malformed("it does not have one slot for each row and feature")
        table = slots.reshape(len(slots) // max(len(features), 1), len(features)).T
        low, high = cuts[features, None], cuts[features + 1, None]
        if ((table >= 0) & ((table < low) | (table >= high))).any():
            raise malformed("a slot lies outside its feature's cuts")
        self._codes = np.ascontiguousarray(np.where(table < 0, 0, table - low + 1), np.uint16)
        self._cuts, self._features = cuts.copy(), features.copy()

    def _reply(self, data_set: DataSet, entries: list[Array], size: int) -> bytes:
        zeros = [np.zeros_like(entry) if entry.dtype.kind == "f" else entry for entry in entries]
        others = [Message(data_set, zeros)] * (self._parties - 1)
        return encode(Message(data_set, entries), *others, size=size)


def _read(buffer: Buffer, *expected: DataSet) -> Message:
    if (message := decode(buffer)).data_set not in expected:
        wanted = " or ".join(str(int(data_set)) for data_set in expected)
        raise malformed(f"it holds data set {message.data_set}, not {wanted}")
    return message


def _entries(message: Message, kinds: str) -> list[Array]:
    if "".join(entry.dtype.kind for entry in message.entries) != kinds:
        raise malformed(f"its entries are not those of data set {message.data_set}")
    return list(message.entries)
