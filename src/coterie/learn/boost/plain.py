"""The plain twin of a sealed partner: the same trees, from its columns in the clear."""

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints
from coterie.crypto.indicators import Indicators
from coterie.crypto.lookup import NOTHING
from coterie.learn.boost.centring import Challenge
from coterie.learn.boost.choosing import Widths, best_in_plain
from coterie.learn.boost.scoring import offers
from coterie.learn.boost.sealed import Win
from coterie.learn.boost.splits import Splits


class PlainPartner:
    def __init__(self, matrix: Indicators) -> None:
        self._matrix, self.candidates = matrix, len(matrix)
        self.wins: list[list[Win]] = []
        self._won: list[Win] = []
        self._depth = 0

    def contest(self, challenge: Challenge) -> Ints:
        matrix, count = self._matrix, len(challenge.limit)
        histogram = np.zeros((matrix.starts[-1], count + 1), np.int64)
        for start, codes in zip(matrix.starts, matrix.codes, strict=False):
            np.add.at(histogram, (start + codes, challenge.node), challenge.words)
        sums = matrix.range_sums(histogram).T[:count] + challenge.constant[:, None]
        widths = Widths.for_rows(matrix.rows)
        scores, self._entry = best_in_plain(
            widths, sums, np.ones((2, len(matrix)), np.bool_), challenge.limit, challenge.bar()
        )
        return scores

    def route(self, won: Flags, slot: Ints) -> Flags:
        winners = self._entry[won] - 1
        self._won += [Win(self._depth, int(winner)) for winner in winners]
        self._depth += 1
        return np.where(slot == NOTHING, False, self._matrix.cells(np.append(winners, 0)[slot]))

    def end_tree(self) -> None:
        self.wins.append(self._won)
        self._won, self._depth = [], 0


class PlainDirections:
    def __init__(self, splits: Splits, wins: Ints, values: Floats) -> None:
        self._tables = offers(splits, wins, values)

    def open_bits(self, wanted: Array, width: int) -> Flags:
        table = np.vstack([next(self._tables), np.zeros(len(wanted), np.bool_)])
        found: Flags = table[wanted, np.arange(len(wanted))]
        return found
