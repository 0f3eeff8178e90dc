"""Take rows from the roots of trees to their leaves, many trees at once."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints, spans
from coterie.crypto.lookup import NOTHING
from coterie.learn.boost.model import LEAF, OWN, Forest
from coterie.learn.boost.splits import Splits
from coterie.progress import track

_LANES = 1 << 16  # pairs of a tree and a row that are walked at once
_QUIET_BATCHES = 8  # too quick for a progress bar


class Directions(Protocol):
    def open_bits(self, wanted: Array, width: int) -> Flags: ...


def walk(
    splits: Splits,
    forest: Forest,
    values: Floats,
    partners: Sequence[Directions],
    margin: Floats,
    credit: Floats | None = None,
) -> None:
    """Add each row's leaves to `margin` (outputs, rows); trees take the outputs in turn.

    `credit` (outputs, own columns and then partners, rows) collects each step's change in value.
    """
    for trees, rows in _batches(len(forest.root), margin.shape[1]):
        x, wins = values[:, rows], forest.wins[trees].max(axis=0)
        node = np.repeat(forest.root[trees], x.shape[1])
        tree, row = np.divmod(np.arange(len(node)), x.shape[1])
        for depth in range(forest.wins.shape[2]):
            owner, split = forest.owner[node], forest.split[node]
            left, ours = owner == LEAF, np.flatnonzero(owner == OWN)
            column = splits.feature[split[ours]]
            left[ours] = splits.go_left(split[ours], x[column, row[ours]])
            for place, partner in enumerate(partners):
                wanted = np.where(owner == OWN + 1 + place, split, NOTHING)
                left |= partner.open_bits(wanted, int(wins[place, depth]))
            parent, node = node, forest.left[node] + ~left
            if credit is not None and credit.size:
                source = np.where(owner == LEAF, 0, len(values) + owner - OWN - 1)
                source[ours] = column
                where = (trees.start + tree) % len(margin), source, rows.start + row
                np.add.at(credit, where, forest.value[node] - forest.value[parent])
        # Tree by tree, so that batching never changes a score.
        for index, leaves in enumerate(forest.value[node].reshape(-1, x.shape[1]), trees.start):
            margin[index % len(margin), rows] += leaves


def offers(splits: Splits, wins: Ints, values: Floats) -> Iterator[Flags]:
    """A partner's directions for every row at all of its splits, in the order of `walk`."""
    firsts = (np.cumsum(wins) - wins.ravel()).reshape(wins.shape)
    for trees, rows in _batches(len(wins), values.shape[1]):
        for counts, first in zip(wins[trees].T, firsts[trees].T, strict=True):
            slot, tree = np.nonzero(np.arange(counts.max())[:, None] < counts)
            which = first[tree] + slot
            table = np.zeros((counts.max(), len(counts), rows.stop - rows.start), np.bool_)
            table[slot, tree] = splits.go_left(which[:, None], values[splits.feature[which], rows])
            yield table.reshape(len(table), table.shape[1] * table.shape[2])


def _batches(trees: int, rows: int) -> Iterator[tuple[slice, slice]]:
    batches = [
        (some_trees, some_rows)
        for some_rows in spans(rows, _LANES)
        for some_trees in spans(trees, max(_LANES // rows, 1))
    ]
    return track(batches, "scoring") if len(batches) > _QUIET_BATCHES else iter(batches)
