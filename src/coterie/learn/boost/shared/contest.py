"""Each node's best split, from shared sums: `centring` on shares, then `choosing`'s circuit.

Semi-honest. The one opening is to each party: at which nodes it won, and with which candidate.
In the terms of `centring`, a split gains more than γ exactly when

    S² / (a·(1 - a))  >  γ·T + G²·λ / (H + λ)

The right side is the bar. It enters the tournament as an entry that belongs to no party.
"""

import numpy as np

from coterie.arrays import Array, Flags, Ints, Words
from coterie.errors import CoterieError
from coterie.learn.boost.choosing import SAFE_MARGIN, UNIT, Widths, best_of
from coterie.learn.boost.shared.units import GAIN_BITS, LEAST_PENALTY, SUM_BITS, Inputs
from coterie.mpc import circuits, functions
from coterie.mpc.fixed import Engine, Shared, stack
from coterie.mpc.gates import from_bits, pack, to_bits
from coterie.mpc.matrix import blocks

MAX_PARTIES = 30  # a score, a candidate's number and a bit for each party fit one AND triple
NOT_OURS = -1
_QUOTIENT_BITS = 26
_S_RANGE = 2  # |S| is under this power of two: four times what `units` lets it start from
_GUARD = 4  # bits under a score's last, whose carry is kept


class Contest:
    def __init__(self, engine: Engine, us: str, counts: dict[str, int], inputs: Inputs) -> None:
        self._engine, self._gates, self._us, self._counts = engine, engine.gates, us, counts
        self.penalty = engine.private([inputs.penalty], SUM_BITS)
        self._least_weight = engine.private([inputs.least_weight], SUM_BITS)
        self._least_gain = engine.private([inputs.least_gain], GAIN_BITS)
        # Nobody knows a node's size, so one scale serves all nodes, and the fields are wide.
        log_rows = min((len(inputs.y) - 1).bit_length(), 16)
        self._widths = Widths(s=log_rows + 20, a=log_rows + 12, exponent=5)
        # A candidate's label is its number, from 1, above a bit for its party.
        self._labels = np.concatenate(
            [[0]]
            + [
                np.arange(1, count + 1) << len(counts) | 1 << party
                for party, count in enumerate(counts.values())
            ]
        )

    def winners(self, totals: Shared, left: Shared, permitted: Flags) -> Ints:
        """Our winning candidate at each node, or NOT_OURS.

        G and H are `totals` (2, nodes) and `left` (2, nodes, candidates). `permitted` is which of
        our own candidates may win.
        """
        g, h = totals[0], totals[1]
        total = h + self.penalty + self.penalty
        ratios, inverses = divide(stack([g, g]), stack([total, h + self.penalty]))
        factors = stack([ratios[0], inverses[0]])[..., None]
        scaled = factors.exactly_times(left[1] + self.penalty)
        fields = self._fields(left[0] - scaled[0], scaled[1])
        welcome = self._welcome(h, left[1], permitted)
        bar = self._bar(g, total, ratios[1])
        limit = self._gates.public(self._widths.limit_of(np.zeros(len(g))))
        labels = circuits.public_labels(self._gates, self._labels, len(g))
        _, label = best_of(self._gates, self._widths, fields, welcome, limit, bar, labels)
        return self._open_own_winners(label)

    def _fields(self, s: Shared, a: Shared) -> Words:
        """The top bits of S and of a, as the circuit takes them."""
        widths, both = self._widths, stack([s.T, a.T])
        tops = (both.bits + _S_RANGE + 1, both.bits)

        def planes(addend: Words) -> Words:
            fields = zip(addend.reshape(2, -1), tops, (widths.s, widths.a), strict=True)
            return np.vstack([pack(to_bits(x >> top - width, width)) for x, top, width in fields])

        addends = self._engine.supply.addends(both.words.ravel())
        total = circuits.add(self._gates, *map(planes, addends))
        total[widths.s - 1] = self._gates.invert(total[widths.s - 1])  # S plus half its range
        return total

    def _welcome(self, h: Shared, left_h: Shared, permitted: Flags) -> Words:
        """The wire: a candidate's owner permits it, and both its sides are heavy enough."""
        sides = stack([left_h.T, h - left_h.T]) - self._least_weight
        (heavy,) = sides.at_least(0, within=1)
        ours = np.zeros_like(heavy[:1])
        ours[0, blocks(self._counts)[self._us]] = permitted[:, None]
        return circuits.all_of(self._gates, pack(np.concatenate([heavy, ours]).reshape(3, -1)))

    def _bar(self, g: Shared, total: Shared, ratio: Shared) -> Array:
        """The score to beat, as bool (bits, nodes). `ratio` is G / (H + λ)."""
        shrunk = ratio.exactly_times(self.penalty).rescale(GAIN_BITS)
        least_gain = self._least_gain.linear(lambda words: words.repeat(len(g)))
        terms = stack([g, total]).rescale(58 - GAIN_BITS).exactly_times(stack([shrunk, least_gain]))
        log = functions.log(terms.sum(axis=0), low=-56, high=3)
        at_one = self._widths.score_of(np.array(4.0**-_S_RANGE), SAFE_MARGIN)
        score = log.exactly_times(UNIT / np.log(2)) + (at_one + 0.5)
        width = _GUARD + self._widths.score
        addends = self._engine.supply.addends(score.words)
        bits = (to_bits(addend >> score.bits - _GUARD, width) for addend in addends)
        return circuits.add(self._gates, *bits)[_GUARD:width]

    def _open_own_winners(self, label: Array) -> Ints:
        gates, (owner, number) = self._gates, np.split(label, [len(self._counts)])
        told = gates.keep(owner, np.repeat(number[:, None], len(owner), axis=1))
        packed = dict(zip(self._counts, map(np.packbits, told.swapaxes(0, 1)), strict=True))
        ours = packed[self._us]
        for peer, channel in self._engine.group.channels.items():
            ours = ours ^ channel.exchange(
                "winning candidates", packed[peer], values=number.shape[1]
            )
        numbers: Ints = from_bits(np.unpackbits(ours, count=number.size).reshape(number.shape))
        if numbers.max() > self._counts[self._us]:
            raise CoterieError(
                "The parties' shares name a split that does not exist. Check that all run the "
                "same version of Coterie."
            )
        return numbers - 1


def divide(g: Shared, h: Shared) -> tuple[Shared, Shared]:
    """g / h and 1 / h, for h from 2^LEAST_PENALTY to 1 and |g / h| under 2^15.

    A rough reciprocal is refined by one step of Newton's, because a small right side is known
    only as the whole less the left.
    """
    rough = functions.reciprocal(h, low=LEAST_PENALTY, high=1, bits=18)
    guesses = stack([g.rescale(_QUOTIENT_BITS).exactly_times(rough).rescale(rough.bits), rough])
    missed = stack([g, h.engine.public(np.ones(h.shape))]) - guesses.exactly_times(h)
    refined = guesses + missed.rescale(32).exactly_times(rough).rescale(_QUOTIENT_BITS)
    return refined[0], refined[1]
