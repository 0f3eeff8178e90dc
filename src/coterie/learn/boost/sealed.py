"""The messages of sealed boosting, between the label holder (guest) and one partner (host).

The tree algorithm is SecureBoost's (Cheng and others, arXiv 1901.08755), with nothing opened that
it opens: sums come from `crypto.product`, are ranked on shares by `choosing`, and rows are routed
by `crypto.lookup`. Semi-honest. `disclosure` says who learns what; the openings are, for each node:

    to the guest   the larger of its own bar and the host's best score
    to the host    whether it won the node, and if so with which candidate
    to the guest   if the host won, which way each of the node's own rows goes

Besides, the guest is told the number of candidates, and the host the number of nodes at each depth.
Message sizes depend on those counts, the row count and the number of nodes won, and on nothing
else.
"""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, Flags, Ints, spans
from coterie.crypto import lookup, product
from coterie.crypto.indicators import Indicators
from coterie.learn.boost.centring import Challenge
from coterie.learn.boost.choosing import Widths, best_on_shares
from coterie.mpc.gates import Gates, from_bits
from coterie.mpc.pair import PairSupply
from coterie.net.channel import Channel

_LANES = 1 << 16  # candidates in the circuit at once


class SealedPartner:
    """The guest's side."""

    def __init__(self, channel: Channel, rows: int) -> None:
        self._channel, self._widths = channel, Widths.for_rows(rows)
        self.candidates = channel.recv_count("candidates", product.MAX_COLUMNS)
        if self.candidates:
            self._gates = Gates(PairSupply(channel, first=True))
            self._lookup = lookup.Asker(channel)
            self._product = product.Guest(channel, rows, self.candidates, self._widths.total)

    def contest(self, challenge: Challenge) -> Ints:
        count = len(challenge.limit)
        self._channel.send_count("nodes", count)
        sums = self._product.shares(count, challenge.vectors)
        sums += challenge.constant.view(np.uint64)[:, None]
        score, self._entry = _best(
            self._gates, self._widths, sums, challenge.limit, challenge.bar()
        )
        scores: Ints = from_bits(self._gates.open_to_us("best score", score))
        return scores

    def route(self, won: Flags, slot: Ints) -> Flags:
        self._channel.send("nodes won", won.view(np.uint8))
        self._gates.open_to(self._channel.peer, "winning candidates", self._entry[:, won])
        return self._lookup.open_bits(slot, int(won.sum()))

    def end_tree(self) -> None:
        self._channel.send_count("nodes", 0)


@dataclass(frozen=True)
class Win:
    depth: int
    candidate: int


class SealedHost:
    """The host's side."""

    def __init__(self, channel: Channel, matrix: Indicators) -> None:
        self._channel, self._matrix, self._widths = channel, matrix, Widths.for_rows(matrix.rows)
        channel.send_count("candidates", len(matrix))
        if len(matrix):
            self._gates = Gates(PairSupply(channel, first=False))
            self._lookup = lookup.Owner(channel)
            self._product = product.Host(channel, matrix, self._widths.total)

    def help_grow(self, max_depth: int) -> list[Win]:
        wins: list[Win] = []
        depth, most = 0, min(len(self._matrix), 1)
        while count := self._channel.recv_count("nodes", most):
            wins += [Win(depth, candidate) for candidate in self._level(count)]
            depth += 1
            most = min(2 * count, self._matrix.rows) if depth < max_depth else 0
        return wins

    def _level(self, count: int) -> list[int]:
        unknown = np.zeros(count, np.int64)
        score, entry = _best(
            self._gates, self._widths, self._product.shares(count), unknown, unknown
        )
        self._gates.open_to(self._channel.peer, "best score", score)

        won = self._channel.recv("nodes won", np.uint8, count) != 0
        winners = from_bits(self._gates.open_to_us("winning candidates", entry[:, won])) - 1
        if not ((winners >= 0) & (winners < len(self._matrix))).all():
            raise self._channel.refusal("winning candidates")
        table = np.array([self._matrix.column(winner) for winner in winners], np.bool_)
        self._lookup.open_bits(table.reshape(-1, self._matrix.rows))
        return [int(winner) for winner in winners]


def _best(gates: Gates, widths: Widths, sums: Array, limit: Ints, bar: Ints) -> tuple[Array, Array]:
    parts = spans(len(sums), max(_LANES // sums.shape[1], 1))
    permitted = np.full((2, sums.shape[1]), not gates.first)
    found = [
        best_on_shares(gates, widths, sums[part], permitted, limit[part], bar[part])
        for part in parts
    ]
    return np.hstack([score for score, _ in found]), np.hstack([entry for _, entry in found])
