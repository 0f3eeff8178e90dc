"""Steps that choose and order items, by mapping their own positions to their parent's."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count as counting
from typing import Any, Literal

import numpy as np

from coterie.data.blocks import Block, Indices
from coterie.data.pipeline import cells
from coterie.data.pipeline.node import ENDLESS, Facts, Node, Run, Unary
from coterie.data.pipeline.order import drawn, key_of, permuted
from coterie.errors import CoterieError

ShuffleBy = Literal["rows", "files", "within files"]


class Remembered:
    """Positions that took a pass to find, for the last two epochs. Copies start empty."""

    def __init__(self) -> None:
        self._lock, self._found = threading.Lock(), dict[int, Indices]()

    def get(self, epoch: int, find: Callable[[], Indices]) -> Indices:
        with self._lock:
            if epoch not in self._found:
                self._found = dict(list(self._found.items())[-1:]) | {epoch: find()}
            return self._found[epoch]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Remembered, ()


@dataclass(frozen=True, eq=False)
class Reorder(Unary):
    def place(self, run: Run, epoch: int, indices: Indices) -> Indices:
        raise NotImplementedError

    def describe(self, facts: Facts) -> Facts:
        if not facts.readable or facts.length == ENDLESS:
            raise CoterieError(
                f"{self.name} needs rows that can be reached in any order, and a known number of "
                "them. Put it before `repeat`; write a generator's rows to record files first."
            )
        return replace(facts, in_file_order=False)

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        return run.read(self.parent, epoch, self.place(run, epoch, indices))

    def size(self, run: Run, epoch: int) -> int:
        return self.parent.size(run, epoch) if self.facts.length is None else self.facts.length

    def pruned(self, columns: Sequence[str]) -> Node:
        return replace(self, parent=self.parent.pruned(columns))


@dataclass(frozen=True, eq=False)
class Shuffle(Reorder):
    name = "shuffle"
    seed: int
    by: ShuffleBy

    def describe(self, facts: Facts) -> Facts:
        if self.by not in ("rows", "files", "within files"):
            raise CoterieError(f'by is {self.by!r}. Choose "rows", "files" or "within files".')
        if self.by != "rows" and not facts.in_file_order:
            raise CoterieError(f"Shuffle by {self.by!r} before any step that drops or moves rows.")
        return super().describe(facts)

    def place(self, run: Run, epoch: int, indices: Indices) -> Indices:
        key = key_of(self.by, self.seed, epoch)
        if self.by == "rows":
            return permuted(indices, self.size(run, epoch), key)
        sizes = np.array([count for _, count in self.facts.files])
        order = np.arange(len(sizes))
        order = permuted(order, len(sizes), key) if self.by == "files" else order
        ends = np.cumsum(sizes[order])
        turn = np.searchsorted(ends, indices, "right")
        file = order[turn]
        within = indices - ends[turn] + sizes[file]
        for one in np.unique(file).tolist() if self.by == "within files" else ():
            within[file == one] = permuted(within[file == one], int(sizes[one]), key_of(key, one))
        placed: Indices = (np.cumsum(sizes) - sizes)[file] + within
        return placed


@dataclass(frozen=True, eq=False)
class Draw(Reorder):
    """With replacement."""

    name = "sample"
    count: int
    seed: int

    def describe(self, facts: Facts) -> Facts:
        return replace(super().describe(facts), length=self.count)

    def place(self, run: Run, epoch: int, indices: Indices) -> Indices:
        if not (rows := self.parent.size(run, epoch)):
            raise CoterieError("There are no rows to sample from.")
        return drawn(indices, rows, key_of(self.name, self.seed, epoch))


@dataclass(frozen=True, eq=False)
class Subset(Reorder):
    name = "subset"
    indices: Indices

    def describe(self, facts: Facts) -> Facts:
        if facts.length is not None:
            self._within(self.indices, facts.length)
        return replace(super().describe(facts), length=len(self.indices))

    def place(self, run: Run, epoch: int, indices: Indices) -> Indices:
        return self._within(self.indices[indices], self.parent.size(run, epoch))

    @staticmethod
    def _within(indices: Indices, rows: int) -> Indices:
        if len(wrong := indices[(indices < 0) | (indices >= rows)]):
            raise CoterieError(f"There is no row {wrong[0]}: rows go from 0 to {rows - 1}.")
        return indices


@dataclass(frozen=True, eq=False)
class PerClass(Reorder):
    name = "per_class"
    labels: Node  # the parent's items, with the one column that holds their class
    count: int
    _kept: Remembered = field(default_factory=Remembered, init=False)

    def describe(self, facts: Facts) -> Facts:
        return replace(super().describe(facts), length=None)

    def size(self, run: Run, epoch: int) -> int:
        return len(self._positions(epoch))

    def place(self, run: Run, epoch: int, indices: Indices) -> Indices:
        return self._positions(epoch)[indices]

    def _positions(self, epoch: int) -> Indices:
        def find() -> Indices:
            members: dict[Any, list[int]] = {}
            for position, label in enumerate(labels_of(self.labels, epoch)):
                if len(found := members.setdefault(label, [])) < self.count:
                    found.append(position)
            return np.array([at for label in sorted(members) for at in members[label]], np.int64)

        return self._kept.get(epoch, find)


def labels_of(node: Node, epoch: int) -> Iterator[Any]:
    """Every value of a node's one column, as Python objects."""
    for block in Run().stream(node, epoch):
        (column,) = (block[name] for name in cells.names(block))
        for cell in [column] if isinstance(column, np.ndarray) else cells.values(column):
            labels = cell if isinstance(cell, list) else np.ravel(np.array(cell, object)).tolist()
            if any(label is None or label != label for label in labels):
                raise CoterieError("A row has no class. Filter out such rows first.")
            yield from labels


@dataclass(frozen=True, eq=False)
class Stride(Reorder):
    """items[start:stop:step], which is `skip`, `take` and `shard`. A `pad` row evens shards out."""

    name = "slice"
    start: int
    stop: int = ENDLESS
    step: int = 1
    pad: Mapping[str, Any] | None = None

    def describe(self, facts: Facts) -> Facts:
        length = None if facts.length is None else self._count(facts.length)
        return replace(facts, length=length, in_file_order=False)

    def size(self, run: Run, epoch: int) -> int:
        if self.facts.length is None and not self.facts.readable:
            return Node.size(self, run, epoch)  # the parent may never end
        return self._count(self.parent.size(run, epoch))

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        places = self.start + indices * self.step
        if (real := places < self.parent.size(run, epoch)).all():
            return run.read(self.parent, epoch, places)
        parts = [run.read(self.parent, epoch, places[real])] if real.any() else []
        order = np.where(real, np.cumsum(real) - 1, real.sum())
        return cells.picked(cells.joined([*parts, self._padding()]), order)

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        seen = 0
        for block in run.stream(self.parent, epoch) if self.stop > self.start else ():
            places = np.arange(seen, seen := seen + cells.size(block))
            wanted = (places >= self.start) & (places < self.stop)
            yield cells.picked(
                block, np.flatnonzero(wanted & ((places - self.start) % self.step == 0))
            )
            if seen >= self.stop:
                return
        if self._count(seen) > len(range(self.start, seen, self.step)):
            yield self._padding()

    def pruned(self, columns: Sequence[str]) -> Node:
        pad = self.pad and {name: self.pad[name] for name in columns}
        return replace(self, parent=self.parent.pruned(columns), pad=pad)

    def _count(self, items: int) -> int:
        if min(items, self.stop) == ENDLESS:
            return ENDLESS
        return len(range(0 if self.pad else self.start, min(items, self.stop), self.step))

    def _padding(self) -> Block:
        return cells.from_rows([dict(self.pad or {})], np.array([-1]))


@dataclass(frozen=True, eq=False)
class Repeat(Unary):
    """Each pass is an epoch of its own to the steps before."""

    name = "repeat"
    times: int | None

    def describe(self, facts: Facts) -> Facts:
        length = facts.length and min(facts.length * (self.times or ENDLESS), ENDLESS)
        if length is None and self.times is None:
            length = ENDLESS
        return replace(
            facts,
            length=length,
            readable=facts.direct,
            in_file_order=False,
            repeat_count=self.times,
        )

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        passes, within = np.divmod(indices, self.parent.facts.length or 1)
        return by_group(
            passes, lambda n, rows: run.read(self.parent, self._epoch(epoch, n), within[rows])
        )

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        for n in range(self.times) if self.times else counting():
            block = None
            for block in run.stream(self.parent, self._epoch(epoch, n)):
                yield block
            if block is None and self.times is None:  # or it would spin for ever
                return

    def pruned(self, columns: Sequence[str]) -> Node:
        return replace(self, parent=self.parent.pruned(columns))

    def _epoch(self, epoch: int, n: int) -> int:
        return epoch * (self.times or 1 << 32) + n


def by_group(groups: Indices, read: Callable[[int, Indices], Block]) -> Block:
    """Read each group's items together, then put all back in their order."""
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups).tolist()}
    block = cells.joined([read(group, rows) for group, rows in members.items()])
    if (np.diff(groups) >= 0).all():
        return block
    return cells.picked(block, np.argsort(np.concatenate(list(members.values()))))
