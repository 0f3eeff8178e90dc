"""All parties grow one full tree on shares. Nothing is opened but what `contest` opens.

Each node has g and h for every row, with zeros for the rows that are elsewhere. A split's owner
gives its column as its share of the bit "goes right", and all others give zeros. So at a node that
nobody won, every row goes left, and nobody can tell such a node from another party's.
"""

import numpy as np

from coterie.arrays import Flags, Ints, spans
from coterie.crypto.indicators import Indicators
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.shared.contest import NOT_OURS, Contest, divide
from coterie.learn.boost.shared.sums import LeftSums
from coterie.learn.boost.shared.units import MARGIN_BITS
from coterie.mpc.fixed import Shared, concatenate, stack

_ROWS, _CANDIDATES = 1 << 21, 1 << 17  # over all the nodes that are worked on at once
_RATE_BITS = 22


class Grower:
    def __init__(
        self, own: Indicators, sums: LeftSums, contest: Contest, settings: BoostSettings
    ) -> None:
        self._own, self._sums, self._contest, self._settings = own, sums, contest, settings
        self._at_once = max(min(_ROWS // own.rows, _CANDIDATES // sums.candidates), 1)

    def grow(self, derivatives: Shared, permitted: Flags) -> tuple[Ints, Shared]:
        """From g and h (2, rows): our candidate at each node, or NOT_OURS; and the leaves."""
        chosen, root = np.full(2**self._settings.max_depth - 1, NOT_OURS), derivatives[:, None]
        totals = self._descend(0, root, self._sums.of(root), permitted, chosen)
        ratios, _ = divide(totals[0], totals[1] + self._contest.penalty)
        steps = ratios.rescale(MARGIN_BITS).exactly_times(-self._settings.learning_rate, _RATE_BITS)
        return chosen, steps.rescale(MARGIN_BITS)

    def _descend(
        self, first: int, rows: Shared, sums: Shared, permitted: Flags, chosen: Ints
    ) -> Shared:
        """G and H of the leaves under some nodes, which start at `first`. Fills in `chosen`.

        `rows` is (2, nodes, rows), and `sums` (2, nodes, candidates).
        """
        winners = self._contest.winners(rows.sum(axis=2), sums, permitted)
        chosen[first : first + len(winners)] = winners
        goes_right = np.zeros(rows.shape[1:], np.bool_)
        for node in np.flatnonzero(winners != NOT_OURS):
            goes_right[node] = ~self._own.column(winners[node])
        right, first = rows.engine.keep(goes_right, rows), 2 * first + 1
        if first >= len(chosen):
            return _children(rows.sum(axis=2), right.sum(axis=2))
        rows, sums = _children(rows, right), _children(sums, self._sums.of(right))
        below = [
            self._descend(first + part.start, rows[:, part], sums[:, part], permitted, chosen)
            for part in spans(2 * len(winners), self._at_once)
        ]
        return concatenate(below, axis=1)


def _children(parents: Shared, right: Shared) -> Shared:
    """(2, nodes, ...) to (2, 2 * nodes, ...): a left child is its parent less its sibling."""
    pairs = stack([parents - right, right]).linear(lambda words: np.moveaxis(words, 0, 2))
    return pairs.reshape(2, -1, *parents.shape[2:])
