"""Step 4: find each node's best candidate on shares, and the plain twin that does the same.

A candidate's score is 64·log2(s² / (a·(1 - a))) plus a constant, to within about 3%, where s and a
are the two fields of its sum (see `centring`) as fractions of their ranges. A candidate is dropped
if its smaller side is under the node's limit, or if |s| or that side is under 2^-16.

The label holder's bar enters the tournament first and ties go to the earlier entry, so the result
is the bar itself unless a candidate beats it. Nothing is opened here.
"""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, Floats, Ints, Words
from coterie.mpc import circuits
from coterie.mpc.gates import Gates, pack, to_bits, unpack

_UNIT, _EXPONENT, _MANTISSA = 64, 4, 6
SCORE_BITS = 12
MAX_SCORE = 2**SCORE_BITS - 1
_SUM_BITS = SCORE_BITS - 1
_SCORE_OF_ONE = (2 * 2**_EXPONENT - 2) * _UNIT

# Both tables are read at the middle of the interval that their index stands for.
_LOG = np.rint(2 * _UNIT * np.log2(1 + (np.arange(64) + 0.5) / 64)).astype(np.int64)
_SIDE = np.outer(2.0 ** np.arange(-17, -1), 1 + (np.arange(32) + 0.5) / 32).ravel()
_RARITY = np.rint(-_UNIT * np.log2(4 * _SIDE * (1 - _SIDE))).astype(np.int64)
_LOG_TABLE, _RARITY_TABLE = circuits.PublicTable(_LOG, 6), circuits.PublicTable(_RARITY, 6)
_SIDE_FLOORS = np.outer(2.0 ** np.arange(-17, -1), 1 + np.arange(64) / 64).ravel()


@dataclass(frozen=True)
class Widths:
    """Bits of a sum's two fields: an average row spans about 16 units of s and 4 of a, or more."""

    s: int
    a: int

    @classmethod
    def for_rows(cls, rows: int) -> "Widths":
        log = max((rows - 1).bit_length(), 17)
        return cls(s=log + 4, a=log + 2)

    @property
    def total(self) -> int:
        return self.s + self.a


def score_of(ratio: Floats) -> Ints:
    """The score for s² / (a·(1 - a)) = ratio."""
    scores = np.rint(_UNIT * np.log2(np.maximum(ratio, 1e-300))) + _SCORE_OF_ONE
    return np.asarray(np.clip(scores, 0, MAX_SCORE), np.int64)


def limit_of(side: Floats) -> Ints:
    """The least float code that no smaller share than `side` can have."""
    return np.maximum(np.searchsorted(_SIDE_FLOORS, side), 1 << _MANTISSA)


def best_on_shares(
    gates: Gates, widths: Widths, sums: Words, limit: Ints, bar: Ints
) -> tuple[Array, Array]:
    """Shares of the best score and entry (0 for the bar, else candidate + 1): bool (bits, nodes).

    `sums` are additive shares (nodes, candidates). The side that is not first gives zeros for the
    label holder's `limit` and `bar`.
    """
    nodes, candidates = sums.shape
    ours = pack(to_bits(sums.T.ravel(), widths.total))
    absent = np.zeros_like(ours)
    total = circuits.add(gates, *((ours, absent) if gates.first else (absent, ours)))

    # Fold both about their middles: s is stored plus half its range, and a trades with 1 - a.
    s, a = total[: widths.s], total[widths.s : widths.total]
    folded = np.zeros((widths.s - 1, 2, ours.shape[1]), np.uint64)
    folded[:, 0], folded[widths.s - widths.a :, 1] = s[:-1] ^ gates.invert(s[-1]), a[:-1] ^ a[-1]
    floats = circuits.normalise(gates, folded, _EXPONENT, _MANTISSA)
    s_large = floats[_MANTISSA, 0]
    s, a = np.delete(floats, _MANTISSA, axis=0).swapaxes(0, 1)

    terms = circuits.monomials(gates, np.stack([s[:6], a[1:7]], axis=1))
    log = np.concatenate([_LOG_TABLE.read(gates, terms[:, 0], s[:0]), s[6:]])
    rarity = _RARITY_TABLE.read(gates, terms[:, 1], a[7:])

    # One adder for both: a + (2^11 - limit) carries exactly when a reaches the limit.
    headroom = pack(np.tile(to_bits(-limit, _SUM_BITS), candidates))
    addends = np.zeros((_SUM_BITS, 2, ours.shape[1]), np.uint64)
    addends[:-1, 0], addends[:-1, 1] = rarity, a
    result = circuits.add(gates, np.stack([log, headroom], axis=1), addends)

    # Two flags above the score put every dropped candidate below the bar.
    flagged = np.concatenate([result[:, 0], [s_large, result[-1, 1]]])
    entries = unpack(flagged, sums.size).reshape(-1, candidates, nodes)
    flagged_bar = gates.public(to_bits(bar | 3 << SCORE_BITS, SCORE_BITS + 2))
    best, entry = circuits.argmax(gates, np.concatenate([flagged_bar[:, None], entries], axis=1))
    return best[:SCORE_BITS], entry


def best_in_plain(widths: Widths, sums: Ints, limit: Ints, bar: Ints) -> tuple[Ints, Ints]:
    """The twin of `best_on_shares`, bit for bit, on the sums themselves."""
    s = sums % 2**widths.s - 2 ** (widths.s - 1)
    a = (sums >> widths.s) % 2**widths.a
    s_code = _float_code(np.maximum(s, ~s), widths.s - 1)
    a_code = _float_code(np.minimum(a, 2**widths.a - 1 - a), widths.a - 1)
    allowed = (s_code >= 0) & (a_code >= limit[:, None])
    scores = 2 * _UNIT * (s_code >> 6) + _LOG[s_code & 63] + _RARITY[np.maximum(a_code, 0) >> 1]
    entries = np.column_stack([bar, np.where(allowed, scores, -1)])
    return entries.max(axis=1), entries.argmax(axis=1)


def _float_code(x: Ints, width: int) -> Ints:
    """Exponent and mantissa as one number; negative if x is too small."""
    fraction, length = np.frexp(x)
    exponent = length.astype(np.int64) - width + 2**_EXPONENT - 1
    return np.where(x > 0, (exponent - 1 << _MANTISSA) + (128 * fraction).astype(np.int64), -1)
