"""Step 4: find each node's best candidate on shares, and the plain twin that does the same.

A candidate's score is 64·log2(s² / (a·(1 - a))) plus a constant, to within about 3%, where s and a
are the two fields of its sum (see `centring`) as fractions of their ranges. A candidate is dropped
if its owner does not permit it, if its smaller side is under the node's limit, or if |s| or that
side is too small for an exponent (about one or two rows' worth).

The label holder's bar enters the tournament first and ties go to the earlier entry, so the result
is the bar itself unless a candidate beats it. Nothing is opened here.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints, Words, spans
from coterie.mpc import circuits
from coterie.mpc.gates import Gates, pack, to_bits, unpack

UNIT, _MANTISSA = 64, 6
LANES = 1 << 16  # candidates in the circuit at once
SAFE_MARGIN = 3  # score units: more than the circuit's error, so that no idle split passes


@dataclass(frozen=True)
class Widths:
    """Bits of a sum's two fields, and of an exponent that can tell a few rows from all of them.

    An average row spans at least about 16 units of s and 4 of a.
    """

    s: int
    a: int
    exponent: int

    @classmethod
    def for_rows(cls, rows: int) -> "Widths":
        log = max((rows - 1).bit_length(), 13)
        return cls(s=log + 4, a=log + 2, exponent=4 if log <= 17 else 5)

    @property
    def total(self) -> int:
        return self.s + self.a

    @property
    def score(self) -> int:
        return self.exponent + _MANTISSA + 2

    def score_of(self, ratio: Floats, margin: int = 0) -> Ints:
        """The score for s² / (a·(1 - a)) = ratio, plus `margin`."""
        scores = UNIT * (np.log2(np.maximum(ratio, 1e-300)) + 2 * 2**self.exponent - 2)
        return np.asarray(np.clip(np.rint(scores) + margin, 0, 2**self.score - 1), np.int64)

    def limit_of(self, side: Floats) -> Ints:
        """The least float code that no smaller share than `side` can have."""
        floors = _sides(self.exponent, np.arange(64) / 64)
        return np.maximum(np.searchsorted(floors, side), 1 << _MANTISSA)


def _sides(exponent_bits: int, mantissas: Floats) -> Floats:
    return np.outer(2.0 ** np.arange(-1 - 2**exponent_bits, -1), 1 + mantissas).ravel()


@cache
def _tables(exponent_bits: int) -> tuple[circuits.PublicTable, circuits.PublicTable]:
    """log(mantissa²) and -log(4a(1 - a)), each at the middle of what its index stands for."""
    log = 2 * np.log2(1 + (np.arange(64) + 0.5) / 64)
    side = _sides(exponent_bits, (np.arange(32) + 0.5) / 32)
    rarity = -np.log2(4 * side * (1 - side))
    return (
        circuits.PublicTable(np.rint(UNIT * log).astype(np.int64), _MANTISSA),
        circuits.PublicTable(np.rint(UNIT * rarity).astype(np.int64), _MANTISSA),
    )


def best_on_shares(
    gates: Gates, widths: Widths, sums: Words, permitted: Flags, limit: Ints, bar: Ints
) -> tuple[Array, Array]:
    """Shares of the best score and entry (0 for the bar, else candidate + 1): bool (bits, nodes).

    `sums` are additive shares (nodes, candidates). The label holder is first, and gives `limit` and
    `bar`. The partner gives `permitted` (2, candidates): whether each may win with s < 0, and with
    s >= 0. Each gives zeros for the other's inputs.
    """
    found = [
        _best_at_once(gates, widths, sums[part], permitted, limit[part], bar[part])
        for part in spans(len(sums), max(LANES // sums.shape[1], 1))
    ]
    return np.hstack([score for score, _ in found]), np.hstack([entry for _, entry in found])


def _best_at_once(
    gates: Gates, widths: Widths, sums: Words, permitted: Flags, limit: Ints, bar: Ints
) -> tuple[Array, Array]:
    labels = circuits.public_labels(gates, np.arange(1 + sums.shape[1]), len(sums))
    addends = np.zeros((2, *sums.shape), np.uint64)
    addends[int(gates.first)] = sums
    by_node = np.repeat(permitted[:, None], len(sums), axis=1)
    return best_of_addends(gates, widths, addends, by_node, limit, bar, labels)


def best_of_addends(
    gates: Gates,
    widths: Widths,
    addends: Words,
    permitted: Flags,
    limit: Ints,
    bar: Ints,
    labels: Array,
) -> tuple[Array, Array]:
    """As `best_of`, from XOR shares of `addends` and `permitted`: both (2, nodes, candidates)."""
    total = circuits.add(gates, *(pack(to_bits(x.T.ravel(), widths.total)) for x in addends))
    if_negative, if_positive = pack(permitted.swapaxes(1, 2).reshape(2, -1))[:, None]
    (welcome,) = gates.choose(total[widths.s - 1], if_positive, if_negative)
    bar_bits = gates.public(to_bits(bar, widths.score))
    return best_of(gates, widths, total, welcome, limit, bar_bits, labels)


def best_of(
    gates: Gates,
    widths: Widths,
    total: Words,
    welcome: Words,
    limit: Ints,
    bar: Array,
    labels: Array,
) -> tuple[Array, Array]:
    """Shares of the best score and of its label, from bool (bits, 1 + candidates, nodes).

    The sums' bits `total` and the wire `welcome` are packed, candidate by candidate and within
    that node by node. `bar` is shared, as bool (bits, nodes). It has the first label. One
    party gives `limit`.
    """
    nodes, candidates = len(limit), labels.shape[1] - 1

    # Fold both about their middles: s is stored plus half its range, and a trades with 1 - a.
    s, a = total[: widths.s], total[widths.s : widths.total]
    folded = np.zeros((widths.s - 1, 2, total.shape[1]), np.uint64)
    folded[:, 0], folded[widths.s - widths.a :, 1] = s[:-1] ^ gates.invert(s[-1]), a[:-1] ^ a[-1]
    floats = circuits.normalise(gates, folded, widths.exponent, _MANTISSA)
    s_large = floats[_MANTISSA, 0]
    s, a = np.delete(floats, _MANTISSA, axis=0).swapaxes(0, 1)

    log_table, rarity_table = _tables(widths.exponent)
    # Rarity's index is a without its last bit.
    indices = np.zeros((3 * _MANTISSA, total.shape[1]), np.uint64)
    indices[:_MANTISSA], indices[_MANTISSA : _MANTISSA + len(a) - 1] = s[:_MANTISSA], a[1:]
    terms = circuits.monomials(gates, indices.reshape(3, _MANTISSA, -1).swapaxes(0, 1))
    of_s, *of_a = terms.swapaxes(0, 1)
    log = np.concatenate([log_table.read(gates, of_s, of_s), s[_MANTISSA:]])
    rarity = rarity_table.read(gates, *of_a)

    # One adder for both: a + (2^width - limit) carries exactly when a reaches the limit.
    headroom = pack(np.tile(to_bits(-limit, len(log)), candidates))
    addends = np.zeros((len(log), 2, total.shape[1]), np.uint64)
    addends[:-1, 0], addends[:-1, 1] = rarity, a
    result = circuits.add(gates, np.stack([log, headroom], axis=1), addends)

    # Three flags above the score put every dropped candidate below the bar.
    flagged = np.concatenate([result[:, 0], [s_large, result[-1, 1], welcome]])
    entries = unpack(flagged, candidates * nodes).reshape(-1, candidates, nodes)
    flagged_bar = np.concatenate([bar, gates.public(np.ones((3, nodes), np.bool_))])
    field = np.concatenate([flagged_bar[:, None], entries], axis=1)
    best, label = circuits.argmax(gates, field, labels)
    return best[: widths.score], label


def best_in_plain(
    widths: Widths, sums: Ints, permitted: Flags, limit: Ints, bar: Ints
) -> tuple[Ints, Ints]:
    """The twin of `best_on_shares`, bit for bit, on the sums themselves."""
    s = sums % 2**widths.s - 2 ** (widths.s - 1)
    a = (sums >> widths.s) % 2**widths.a
    s_code = _float_code(np.maximum(s, ~s), widths.s - 1, widths.exponent)
    a_code = _float_code(np.minimum(a, 2**widths.a - 1 - a), widths.a - 1, widths.exponent)
    allowed = (s_code >= 0) & (a_code >= limit[:, None]) & np.where(s < 0, *permitted)
    log, rarity = (table.values for table in _tables(widths.exponent))
    scores = 2 * UNIT * (s_code >> 6) + log[s_code & 63] + rarity[np.maximum(a_code, 0) >> 1]
    entries = np.column_stack([bar, np.where(allowed, scores, -1)])
    return entries.max(axis=1), entries.argmax(axis=1)


def _float_code(x: Ints, width: int, exponent_bits: int) -> Ints:
    """Exponent and mantissa as one number; negative if x is too small."""
    fraction, length = np.frexp(x)
    exponent = length.astype(np.int64) - width + 2**exponent_bits - 1
    return np.where(x > 0, (exponent - 1 << _MANTISSA) + (128 * fraction).astype(np.int64), -1)
