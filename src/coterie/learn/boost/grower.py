"""The label holder grows one tree, a level at a time, with or without secrecy from its partners."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints
from coterie.crypto.lookup import NOTHING
from coterie.learn.boost.centring import Challenge, centre
from coterie.learn.boost.choosing import Widths
from coterie.learn.boost.features import by_direction
from coterie.learn.boost.level import Level
from coterie.learn.boost.model import LEAF, OWN, Tree
from coterie.net.links import in_parallel


class Partner(Protocol):
    candidates: int

    def contest(self, challenge: Challenge) -> Ints:
        """For each node, the partner's best score if that beats the bar, else the bar."""

    def route(self, won: Flags, node: Ints) -> tuple[Flags, Ints]:
        """Whether each row at a node won goes left, and each such split's monotone direction."""

    def end_tree(self) -> None: ...

    def open_bits(self, wanted: Array, width: int) -> Flags:
        """Directions of validation rows in this round's trees, as `walk` asks for them."""

    def end_round(self, go_on: bool) -> None: ...


class _Choice(NamedTuple):
    """Each node's split."""

    owner: Ints
    split: Ints
    gain: Floats
    direction: Ints

    def unless(self, replaced: Flags, other: "_Choice") -> "_Choice":
        return _Choice(*(np.where(replaced, b, a) for a, b in zip(self, other, strict=True)))


def grow(level: Level, direction: Ints, partners: Sequence[Partner], margin: Floats) -> Tree:
    """The tree under the root `level`. Each row's leaf is added to its `margin`."""
    settings = level.settings
    rivals = {owner: p for owner, p in enumerate(partners, OWN + 1) if p.candidates}
    tree = Tree(np.zeros((len(partners), settings.max_depth), np.int64))
    while level.count:
        value, node = settings.learning_rate * level.weights, level.node
        if (depth := len(tree.levels)) == settings.max_depth:
            tree.add_leaves(value, level.totals.imag)
            margin += np.append(value, 0).take(node)
            break
        choice, children = _choose(level, direction, rivals, tree.wins[:, depth])
        tree.add_level(value, level.totals.imag, choice.owner, choice.split, choice.gain)
        if (leaves := choice.owner == LEAF).any():
            margin += np.append(value * leaves, 0).take(node)
        level = _bounded(children, choice.direction[~leaves])
    for partner in partners:
        partner.end_tree()
    return tree


def _choose(
    level: Level, direction: Ints, rivals: dict[int, Partner], wins: Ints
) -> tuple[_Choice, Level]:
    """The splits and their children. Fills in `wins`, the number of nodes that each partner won."""
    winner = _contest(level, rivals) if rivals else np.full(level.count, OWN)
    gain, split, _ = level.best
    ours = _Choice(np.where(gain > 0, OWN, LEAF), split, gain, np.append(direction, 0)[split])
    choice, left = ours, np.zeros(len(level.node), np.bool_)
    for who, rival in rivals.items():
        won = winner == who
        wins[who - OWN - 1] = won.sum()
        slot = np.where(won, np.cumsum(won) - 1, NOTHING)
        theirs, directions = rival.route(won, level.node)
        left |= theirs
        choice = choice.unless(won, _Choice(winner, slot, gain, np.append(directions, 0)[slot]))
    children = _children(level, choice, left)
    if not (won := winner != OWN).any():
        return choice, children

    # The circuit rounds, and knows no bounds on leaves. If ours is better after all, it stands.
    sums = np.zeros_like(level.totals)
    sums[choice.owner != LEAF] = children.totals[::2]
    exact = level.gains(sums, by_direction(choice.direction))
    taken = won & (exact > gain)
    choice = ours.unless(taken, choice._replace(gain=exact))
    return choice, children if (taken == won).all() else _children(level, choice, left)


def _contest(level: Level, rivals: dict[int, Partner]) -> Ints:
    """Who has each node's best split."""
    challenge = centre(level, Widths.for_rows(level.own.rows))
    scores = in_parallel(lambda rival: rival.contest(challenge), list(rivals.values()))
    winner: Ints = np.array([OWN, *rivals])[np.argmax([challenge.bar(), *scores], axis=0)]
    return winner


def _children(level: Level, choice: _Choice, left: Flags) -> Level:
    return level.divide(choice.owner != LEAF, np.where(choice.owner == OWN, choice.split, -1), left)


def _bounded(children: Level, direction: Ints) -> Level:
    """Under a monotone split, no leaf may cross the point between the two children's weights."""
    weights = children.weights.reshape(-1, 2)
    for pair in np.flatnonzero(direction):
        lower, higher = (2 * pair + np.arange(2))[:: direction[pair]]
        children.bounds[1, lower] = children.bounds[0, higher] = weights[pair].mean()
    return children
