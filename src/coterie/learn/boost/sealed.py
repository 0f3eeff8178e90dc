"""The messages of sealed boosting, between the label holder (guest) and one partner (host).

The tree algorithm is SecureBoost's (Cheng and others, arXiv 1901.08755), with nothing opened that
it opens: sums come from `crypto.product`, are ranked on shares by `scouting`, and rows are routed
by `crypto.lookup`. Semi-honest. `disclosure` says who learns what; the openings are, for each node:

    to the guest   the larger of its own bar and the host's best score
    to the host    whether it won the node, and if so with which candidate
    to the guest   if the host won, which way each of the node's own rows goes, and whether
                   the split is under a monotone constraint, and in which direction

Besides, the guest is told the number of candidates, and the host the number of nodes at each depth,
of trees in a round, and of rounds grown and kept. Validation rows are routed as in `scoring`.
Message sizes depend on those counts, the row count and the number of nodes won, and on nothing
else.
"""

from dataclasses import replace

import numpy as np

from coterie.arrays import Flags, Ints
from coterie.crypto import far_product, lookup, product
from coterie.learn.boost.centring import Challenge
from coterie.learn.boost.choosing import Widths
from coterie.learn.boost.features import Features
from coterie.learn.boost.model import Win, tally
from coterie.learn.boost.scouting import arranged, best_on_shares
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.task import MAX_CLASSES
from coterie.learn.boost.walk import offers
from coterie.mpc.gates import Gates, from_bits
from coterie.mpc.pair import PairSupply
from coterie.net.channel import Channel
from coterie.net.distance import is_far
from coterie.progress import track
from coterie.store.checkpoints import Arrays, Checkpoints


class SealedPartner:
    """The guest's side."""

    def __init__(self, channel: Channel, rows: int, outputs: int, done: int) -> None:
        """`done` counts the rounds of an earlier run."""
        self._channel, self._widths, self._done = channel, Widths.for_rows(rows), done
        self.candidates = channel.recv_count("candidates", product.MAX_COLUMNS)
        channel.send_count("trees a round", outputs)
        self._lookup = lookup.Asker(channel)
        self.open_bits = self._lookup.open_bits
        if self.candidates:
            self._gates = Gates(PairSupply(channel, first=True), far := is_far(channel))
            kind = far_product.Guest if far and rows <= far_product.MAX_ROWS else product.Guest
            self._product = kind(channel, rows, self.candidates, self._widths.total)

    def contest(self, challenge: Challenge) -> Ints:
        count = len(challenge.limit)
        self._channel.send_count("nodes", count)
        sums = self._product.node_shares(count, challenge.words, challenge.node)
        sums += challenge.constant.view(np.uint64)[:, None]
        unknown = np.zeros((2, self.candidates), np.bool_)
        inputs = (sums, unknown, challenge.limit, challenge.bar(), self._done)
        with far_product.working_ahead(self._product, self._channel):
            score, self._entry = best_on_shares(self._gates, self._widths, *inputs)
        scores: Ints = from_bits(self._gates.open_to_us("best score", score))
        return scores

    def route(self, won: Flags, node: Ints) -> tuple[Flags, Ints]:
        self._channel.send("nodes won", won.view(np.uint8))
        self._gates.open_to(self._channel.peer, "winning candidates", self._entry[:, won])
        left = self._lookup.open_level(node, won)
        return left, np.sign(self._channel.recv("monotone", np.int64, int(won.sum())))

    def end_tree(self) -> None:
        self._channel.send_count("nodes", 0)

    def end_round(self, go_on: bool) -> None:
        self._channel.send_count("go on", go_on)
        self._done += 1

    def keep(self, trees: int) -> None:
        self._channel.send_count("trees kept", trees)


class SealedHost:
    """The host's side."""

    def __init__(self, channel: Channel, own: Features, settings: BoostSettings) -> None:
        self._channel, self._own, self._settings = channel, own, settings
        self._widths = Widths.for_rows(own.matrix.rows)
        self._order = order = arranged(own.matrix, settings.max_depth)
        channel.send_count("candidates", len(order))
        self._outputs = channel.recv_count("trees a round", MAX_CLASSES)
        self._lookup = lookup.Owner(channel)
        if len(own.matrix):
            self._gates = Gates(PairSupply(channel, first=False), far := is_far(channel))
            ranges = {key: getattr(own.matrix, key)[order] for key in ("feature", "first", "last")}
            scored = replace(own.matrix, **ranges)
            ahead = far and scored.rows <= far_product.MAX_ROWS
            kind = far_product.Host if ahead else product.Host
            self._product = kind(channel, scored, self._widths.total)

    def help(self, checkpoints: Checkpoints) -> list[list[Win]]:
        """What we won in each tree that the model keeps."""
        own, trees = self._own, _read_wins(checkpoints.saved, checkpoints.done * self._outputs)
        rounds = range(checkpoints.done + 1, self._settings.n_estimators + 1)
        for done in track(rounds, "growing trees"):
            permitted = (own.permitted(len(trees) + i) for i in range(self._outputs))
            newest = [self._tree(some[:, self._order], done - 1) for some in permitted]
            trees += newest
            if own.validation is not None:
                splits, wins = tally(newest, own.splits, self._settings.max_depth)
                for directions in offers(splits, wins, own.validation):
                    self._lookup.open_bits(directions)
            if not self._channel.recv_count("go on", 1):
                break
            checkpoints.after(done, lambda: _wins_as_arrays(trees))  # noqa: B023
        return trees[: self._channel.recv_count("trees kept", len(trees))]

    def _tree(self, permitted: Flags, turn: int) -> list[Win]:
        wins: list[Win] = []
        depth, most = 0, min(len(self._own.matrix), 1)
        while count := self._channel.recv_count("nodes", most):
            wins += [
                Win(depth, int(candidate)) for candidate in self._level(count, permitted, turn)
            ]
            depth += 1
            most = min(2 * count, self._own.matrix.rows) if depth < self._settings.max_depth else 0
        return wins

    def _level(self, count: int, permitted: Flags, turn: int) -> Ints:
        matrix, unknown = self._own.matrix, np.zeros(count, np.int64)
        inputs = (self._product.shares(count), permitted, unknown, unknown, turn)
        with far_product.working_ahead(self._product, self._channel):
            score, entry = best_on_shares(self._gates, self._widths, *inputs)
        self._gates.open_to(self._channel.peer, "best score", score)

        won = self._channel.recv("nodes won", np.uint8, count) != 0
        winners: Ints = from_bits(self._gates.open_to_us("winning candidates", entry[:, won])) - 1
        if not ((winners >= 0) & (winners < len(self._order))).all():
            raise self._channel.refusal("winning candidates")
        winners = self._order[winners]
        table = np.array([matrix.column(winner) for winner in winners], np.bool_)
        self._lookup.open_level(table.reshape(-1, matrix.rows), won)
        self._channel.send("monotone", self._own.direction[winners])
        return winners


def _wins_as_arrays(trees: list[list[Win]]) -> Arrays:
    wins = [(tree, win.depth, win.candidate) for tree, won in enumerate(trees) for win in won]
    return {"wins": np.array(wins, np.int64).reshape(-1, 3)}


def _read_wins(arrays: Arrays, count: int) -> list[list[Win]]:
    trees: list[list[Win]] = [[] for _ in range(count)]
    for tree, depth, candidate in arrays["wins"].tolist() if count else ():
        trees[tree].append(Win(depth, candidate))
    return trees
