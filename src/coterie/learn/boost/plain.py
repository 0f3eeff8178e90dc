"""The plain twin of a sealed partner: the same trees, from its columns in the clear."""

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints
from coterie.learn.boost.centring import Challenge
from coterie.learn.boost.choosing import Widths
from coterie.learn.boost.features import Features
from coterie.learn.boost.model import Win, tally
from coterie.learn.boost.scouting import arranged, best_in_plain
from coterie.learn.boost.splits import Splits
from coterie.learn.boost.walk import offers


class PlainDirections:
    def __init__(self, splits: Splits, wins: Ints, values: Floats) -> None:
        self._tables = offers(splits, wins, values)

    def open_bits(self, wanted: Array, width: int) -> Flags:
        table = np.vstack([next(self._tables), np.zeros(len(wanted), np.bool_)])
        found: Flags = table[wanted, np.arange(len(wanted))]
        return found


class PlainPartner:
    def __init__(self, own: Features, max_depth: int) -> None:
        self._own, self._max_depth, self.candidates = own, max_depth, len(own.matrix)
        self._order = arranged(own.matrix, max_depth)
        self.trees: list[list[Win]] = []
        self._won: list[Win] = []
        self._depth = self._round_start = self._rounds = 0
        self._validation: PlainDirections | None = None

    def contest(self, challenge: Challenge) -> Ints:
        matrix, count = self._own.matrix, len(challenge.limit)
        histogram = np.zeros((matrix.starts[-1], count + 1), np.int64)
        for start, codes in zip(matrix.starts, matrix.codes, strict=False):
            np.add.at(histogram, (start + codes, challenge.node), challenge.words)
        sums = matrix.range_sums(histogram).T[:count, self._order] + challenge.constant[:, None]
        permitted = self._own.permitted(len(self.trees))[:, self._order]
        inputs = (sums, permitted, challenge.limit, challenge.bar(), self._rounds)
        scores, self._entry = best_in_plain(Widths.for_rows(matrix.rows), *inputs)
        return scores

    def route(self, won: Flags, node: Ints) -> tuple[Flags, Ints]:
        winners = self._order[self._entry[won] - 1]
        self._won += [Win(self._depth, int(winner)) for winner in winners]
        self._depth += 1
        left = np.zeros(len(node), np.bool_)
        for place, winner in zip(np.flatnonzero(won), winners, strict=True):
            left |= self._own.matrix.column(winner) & (node == place)
        return left, self._own.direction[winners]

    def end_tree(self) -> None:
        self.trees.append(self._won)
        self._won, self._depth = [], 0

    def open_bits(self, wanted: Array, width: int) -> Flags:
        if self._validation is None:
            assert self._own.validation is not None
            newest = tally(self.trees[self._round_start :], self._own.splits, self._max_depth)
            self._validation = PlainDirections(*newest, self._own.validation)
        return self._validation.open_bits(wanted, width)

    def end_round(self, go_on: bool) -> None:
        self._round_start, self._validation = len(self.trees), None
        self._rounds += 1
