"""The label holder grows one tree, a level at a time, with or without secrecy from its partners."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from coterie.arrays import Flags, Floats, Ints
from coterie.crypto.indicators import Indicators
from coterie.crypto.lookup import NOTHING
from coterie.learn.boost.centring import Challenge, centre
from coterie.learn.boost.choosing import Widths
from coterie.learn.boost.level import Level
from coterie.learn.boost.model import LEAF, OWN, Tree
from coterie.learn.boost.settings import BoostSettings


class Partner(Protocol):
    candidates: int

    def contest(self, challenge: Challenge) -> Ints:
        """For each node, the partner's best score if that beats the bar, else the bar."""

    def route(self, won: Flags, slot: Ints) -> Flags:
        """Whether each row goes left. `slot` is its node's place among those won, or NOTHING."""

    def end_tree(self) -> None: ...


def grow(
    g: Floats, h: Floats, own: Indicators, partners: Sequence[Partner], settings: BoostSettings
) -> tuple[Tree, Floats]:
    """The tree, and the value of each row's leaf."""
    rivals = {owner: p for owner, p in enumerate(partners, OWN + 1) if p.candidates}
    tree = Tree(np.zeros((len(partners), settings.max_depth), np.int64))
    level, reached = Level(g, h, np.zeros(len(g), np.int64), 1, own, settings), np.zeros(len(g))
    for depth in range(settings.max_depth + 1):
        value = settings.learning_rate * level.weights()
        np.copyto(reached, np.append(value, 0)[level.node], where=level.node < level.count)
        if depth == settings.max_depth:
            tree.add_leaves(value)
            break
        owner, split, gain, left = _split(level, rivals, tree.wins[:, depth])
        tree.add_level(value, owner, split, gain)
        if (owner == LEAF).all():
            break
        level = _children(level, owner != LEAF, left)
    for partner in partners:
        partner.end_tree()
    return tree, reached


def _split(
    level: Level, rivals: dict[int, Partner], wins: Ints
) -> tuple[Ints, Ints, Floats, Flags]:
    """Each node's owner, split and gain, and whether each row goes left. Fills in `wins`."""
    own, winner = level.own, np.full(level.count, OWN)
    if rivals:
        challenge = centre(level, Widths.for_rows(own.rows))
        scores = [rival.contest(challenge) for rival in rivals.values()]
        winner = np.array([OWN, *rivals])[np.argmax([challenge.bar(), *scores], axis=0)]

    gain, split = level.best[0].copy(), level.best[1].copy()
    owner = np.where(gain > 0, OWN, LEAF)
    left = own.cells(np.append(split, 0)[level.node]) if len(own) else np.zeros(own.rows, np.bool_)
    for who, rival in rivals.items():
        won = winner == who
        wins[who - OWN - 1] = won.sum()
        slot = np.where(won, np.cumsum(won) - 1, NOTHING)
        theirs = rival.route(won, np.append(slot, NOTHING)[level.node])
        # The circuit rounds, so recheck. If the split is not allowed after all, ours stands.
        exact = level.gains(level.by_node(level.g * theirs), level.by_node(level.h * theirs))
        taken = won & (exact > 0)
        owner[taken], split[taken], gain[taken] = who, slot[taken], exact[taken]
        np.copyto(left, theirs, where=np.append(taken, False)[level.node])
    return owner, split, gain, left


def _children(level: Level, divided: Flags, left: Flags) -> Level:
    count = 2 * int(divided.sum())
    first_child = np.append(np.where(divided, 2 * np.cumsum(divided) - 2, count), count)
    node = np.minimum(first_child[level.node] + ~left, count)
    return replace(level, node=node, count=count)
