"""Take rows from the roots of trees to their leaves, many trees at once."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from coterie.arrays import Array, Flags, Floats, Ints, kernel, spans
from coterie.crypto.lookup import NOTHING
from coterie.learn.boost.model import LEAF, OWN, Forest
from coterie.learn.boost.splits import Splits, passes
from coterie.progress import track
from coterie.workers import Threads, own_threads

_LANES = 1 << 17  # pairs of a tree and a row that are walked at once
_QUIET_BATCHES = 8  # too quick for a progress bar
_CACHED_ROWS = 1 << 10
_TEST = np.dtype([("feature", "i8"), ("low", "f8"), ("high", "f8"), ("missing", "?")], align=True)


class Directions(Protocol):
    def open_bits(self, wanted: Array, width: int) -> Flags: ...


class Walker:
    def __init__(self, splits: Splits, forest: Forest) -> None:
        self._forest, ours = forest, forest.owner == OWN
        # Every node gets a test. All rows pass a leaf's, and none a partner's.
        self._tests = _tests(splits, np.where(ours, forest.split, -1))
        self._tests[forest.owner == LEAF] = 0, -np.inf, np.inf, True
        partners = OWN + 1 + np.arange(forest.wins.shape[1])[:, None]
        self._wanted = np.where(forest.owner == partners, forest.split, NOTHING).astype(np.int32)
        self._left = forest.left.astype(np.int64)

    def walk(
        self,
        values: Floats,
        partners: Sequence[Directions],
        margin: Floats,
        credit: Floats | None = None,
    ) -> None:
        """Add each row's leaves to `margin` (outputs, rows); trees take the outputs in turn.

        `credit` (outputs, own columns and then partners, rows) collects each step's change.
        """
        batches = _batches(len(self._forest.root), margin.shape[1], together=bool(partners))
        in_order = partners or credit is not None or len(batches) == 1
        descend = partial(self._leaves, _for_kernels(values), partners, credit)
        reached = (Threads(1) if in_order else own_threads()).map(descend, batches)
        for (trees, rows), found in zip(_tracked(batches), reached, strict=True):
            # Tree by tree, so that batching never changes a score.
            for index, leaves in enumerate(found, trees.start):
                margin[index % len(margin), rows] += leaves

    def _leaves(
        self,
        x: Floats,
        partners: Sequence[Directions],
        credit: Floats | None,
        trees: slice,
        rows: slice,
    ) -> Floats:
        forest, wins = self._forest, self._forest.wins[trees].max(axis=0)
        node = np.repeat(forest.root[trees, None], rows.stop - rows.start, axis=1)
        for depth in range(forest.wins.shape[2]):
            left = np.zeros(node.size, np.bool_)
            for place, partner in enumerate(partners):
                wanted = self._wanted[place].take(node.ravel())
                left |= partner.open_bits(wanted, int(wins[place, depth]))
            parent = node if credit is None else node.copy()
            _step(self._tests, self._left, x, rows.start, left.reshape(node.shape), node)
            if credit is not None and credit.size:
                self._credit(credit[:, :, rows], trees.start, parent, node)
        return forest.value.take(node)

    def _credit(self, credit: Floats, first_tree: int, parent: Ints, node: Ints) -> None:
        forest, tree, row = self._forest, np.arange(len(node))[:, None], np.arange(node.shape[1])
        owner, columns = forest.owner[parent], credit.shape[1] - forest.wins.shape[1]
        source = np.where(owner > OWN, columns + owner - OWN - 1, self._tests["feature"][parent])
        where = (first_tree + tree) % len(credit), source, row
        np.add.at(credit, where, forest.value[node] - forest.value[parent])


def walk(
    splits: Splits, forest: Forest, values: Floats, partners: Sequence[Directions], margin: Floats
) -> None:
    Walker(splits, forest).walk(values, partners, margin)


def offers(splits: Splits, wins: Ints, values: Floats) -> Iterator[Flags]:
    """A partner's directions for every row at all of its splits, in the order of `walk`."""
    firsts, x = (np.cumsum(wins) - wins.ravel()).reshape(wins.shape), _for_kernels(values)
    for trees, rows in _tracked(_batches(len(wins), values.shape[1], together=True)):
        for counts, first in zip(wins[trees].T, firsts[trees].T, strict=True):
            slot = np.arange(counts.max())[:, None]
            tests = _tests(splits, np.where(slot < counts, first + slot, -1).ravel())
            table = np.empty((len(tests), rows.stop - rows.start), np.bool_)
            _try_all(tests, x, rows.start, table)
            yield table.reshape(len(slot), len(counts) * table.shape[1])


def _tests(splits: Splits, which: Ints) -> Array:
    """Those splits as records. No row passes where `which` is negative."""
    tests, real = np.array([(0, np.inf, -np.inf, False)], _TEST).repeat(len(which)), which >= 0
    for name, array in splits.take(which[real]).arrays().items():
        tests[name][real] = array
    return tests


def _for_kernels(values: Floats) -> Floats:
    """With a first column, which is the one that tests without a split read."""
    return np.ascontiguousarray(values) if len(values) else np.zeros((1, values.shape[1]))


def _batches(trees: int, rows: int, together: bool) -> list[tuple[slice, slice]]:
    """Parties that walk `together` take few trees at once, since each costs as the widest does."""
    most = _LANES if together else max(_CACHED_ROWS, _LANES // trees)
    return [
        (some_trees, some_rows)
        for some_rows in spans(rows, most)
        for some_trees in spans(trees, _LANES // min(rows, most))
    ]


def _tracked(batches: list[tuple[slice, slice]]) -> Iterator[tuple[slice, slice]]:
    return track(batches, "scoring") if len(batches) > _QUIET_BATCHES else iter(batches)


@kernel
def _step(tests: Array, children: Ints, x: Floats, start: int, left: Flags, node: Ints) -> None:
    """Move each of `node` (trees, rows from `start`) down by its test, or as `left` says."""
    for tree in range(len(node)):
        for i in range(node.shape[1]):
            at = np.uint64(node[tree, i])
            test = tests[at]
            value = x[np.uint64(test.feature), np.uint64(start + i)]
            goes_left = passes(value, test.low, test.high, test.missing) | left[tree, i]
            node[tree, i] = children[at] + 1 - goes_left


@kernel
def _try_all(tests: Array, x: Floats, start: int, table: Flags) -> None:
    for j in range(len(tests)):
        test = tests[j]
        feature, low, high, missing = test.feature, test.low, test.high, test.missing
        for i in range(table.shape[1]):
            table[j, i] = passes(x[feature, np.uint64(start + i)], low, high, missing)
