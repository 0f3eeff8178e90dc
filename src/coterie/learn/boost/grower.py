"""The label holder grows one tree, a level at a time, with or without secrecy from its partners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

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

    def route(self, won: Flags, slot: Ints) -> tuple[Flags, Ints]:
        """Whether each row goes left, and the monotone direction of each split won.

        `slot` is the place of each row's node among those won, or NOTHING.
        """

    def end_tree(self) -> None: ...

    def open_bits(self, wanted: Array, width: int) -> Flags:
        """Directions of validation rows in this round's trees, as `walk` asks for them."""

    def end_round(self, go_on: bool) -> None: ...


@dataclass
class _Choice:
    """Each node's split."""

    owner: Ints
    split: Ints
    gain: Floats
    direction: Ints
    left: Flags  # of each row


def grow(level: Level, direction: Ints, partners: Sequence[Partner]) -> tuple[Tree, Floats]:
    """The tree under the root `level`, and the value of each row's leaf."""
    settings = level.settings
    rivals = {owner: p for owner, p in enumerate(partners, OWN + 1) if p.candidates}
    tree = Tree(np.zeros((len(partners), settings.max_depth), np.int64))
    reached = np.zeros(len(level.node))
    for depth in range(settings.max_depth + 1):
        value = settings.learning_rate * level.weights(*level.totals)
        np.copyto(reached, np.append(value, 0)[level.node], where=level.node < level.count)
        if depth == settings.max_depth:
            tree.add_leaves(value, level.totals[1])
            break
        choice = _choose(level, direction, rivals, tree.wins[:, depth])
        tree.add_level(value, level.totals[1], choice.owner, choice.split, choice.gain)
        if (choice.owner == LEAF).all():
            break
        level = _children(level, choice)
    for partner in partners:
        partner.end_tree()
    return tree, reached


def _choose(level: Level, direction: Ints, rivals: dict[int, Partner], wins: Ints) -> _Choice:
    """Fills in `wins`, the number of nodes that each partner won."""
    own, winner = level.own, np.full(level.count, OWN)
    if rivals:
        challenge = centre(level, Widths.for_rows(own.rows))
        scores = in_parallel(lambda rival: rival.contest(challenge), list(rivals.values()))
        winner = np.array([OWN, *rivals])[np.argmax([challenge.bar(), *scores], axis=0)]

    gain, split, _ = level.best
    left = own.cells(np.append(split, 0)[level.node]) if len(own) else np.zeros(own.rows, np.bool_)
    owner = np.where(gain > 0, OWN, LEAF)
    choice = _Choice(owner, split.copy(), gain.copy(), np.append(direction, 0)[split], left)
    for who, rival in rivals.items():
        won = winner == who
        wins[who - OWN - 1] = won.sum()
        slot = np.where(won, np.cumsum(won) - 1, NOTHING)
        theirs, directions = rival.route(won, np.append(slot, NOTHING)[level.node])
        directions = np.append(directions, 0)[slot]
        # The circuit rounds, and knows no bounds on leaves. If ours is better after all, it stands.
        sums = level.by_node(level.g * theirs), level.by_node(level.h * theirs)
        exact = level.gains(*sums, by_direction(directions))
        taken = won & (exact > gain)
        choice.owner[taken], choice.split[taken] = who, slot[taken]
        choice.gain[taken], choice.direction[taken] = exact[taken], directions[taken]
        np.copyto(choice.left, theirs, where=np.append(taken, False)[level.node])
    return choice


def _children(level: Level, choice: _Choice) -> Level:
    divided = choice.owner != LEAF
    count = 2 * int(divided.sum())
    first_child = np.append(np.where(divided, 2 * np.cumsum(divided) - 2, count), count)
    node = np.minimum(first_child[level.node] + ~choice.left, count)
    children = level.descend(divided, node)
    # Under a monotone split, no leaf may cross the point between the two children's weights.
    weights = children.weights(*children.totals).reshape(-1, 2)
    for pair in np.flatnonzero(direction := choice.direction[divided]):
        lower, higher = (2 * pair + np.arange(2))[:: direction[pair]]
        children.bounds[1, lower] = children.bounds[0, higher] = weights[pair].mean()
    return children
