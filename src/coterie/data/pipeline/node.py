"""What every step of a pipeline provides, and one pass over such steps.

A step gives items (rows, or after `batch`, batches) in blocks, in two ways. `read` gives any items
by position, which makes shuffling, sharding, resuming and parallel work trivial. `flow` gives them
in turn, for steps that come after a filter or a generator, whose positions are not known ahead.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, TypeVar

import numpy as np

from coterie.data.blocks import Block, Field, Indices
from coterie.data.pipeline import cells
from coterie.data.pipeline.workers import Count, Workers
from coterie.errors import CoterieError, suggestion

T = TypeVar("T")
ENDLESS = 1 << 62


@dataclass(frozen=True)
class Facts:
    """What is known of a step's output without running anything."""

    length: int | None
    fields: Mapping[str, Field] | None
    files: tuple[tuple[str, int], ...]  # what origins are numbered through
    stride: int  # items in one block
    readable: bool = True  # by position, though that may first take a pass over a filter
    in_file_order: bool = True  # item i is still the sources' row i
    batch_size: int = 1
    repeat_count: int | None = 1

    @property
    def direct(self) -> bool:
        return self.readable and self.length is not None

    def locate(self, origin: int) -> tuple[str | None, int]:
        """A row's file and its index there. Padding has none."""
        for name, count in self.files if origin >= 0 else ():
            if origin < count:
                return name, origin
            origin -= count
        return None, -1


class Node:
    name: ClassVar[str]
    facts: Facts

    def read(self, run: "Run", epoch: int, indices: Indices) -> Block:
        raise NotImplementedError

    def size(self, run: "Run", epoch: int) -> int:
        """The length, even if finding it takes a pass."""
        if self.facts.length is not None:
            return self.facts.length
        return sum(map(cells.size, run.stream(self, epoch)))

    def flow(self, run: "Run", epoch: int) -> Iterator[Block]:
        return run.by_position(self, epoch, 0)

    def pruned(self, columns: Sequence[str]) -> "Node":
        """The same items with only those columns, reading no others if it can be helped."""
        return Select(self, tuple(columns))


@dataclass(frozen=True, eq=False)
class Unary(Node):
    parent: Node

    def __post_init__(self) -> None:
        object.__setattr__(self, "facts", self.describe(self.parent.facts))

    def describe(self, facts: Facts) -> Facts:
        return facts


@dataclass(frozen=True, eq=False)
class Itemwise(Unary):
    """A step that changes each item, and nothing about which items there are."""

    def change(self, block: Block) -> Block:
        raise NotImplementedError

    def read(self, run: "Run", epoch: int, indices: Indices) -> Block:
        return self.change(run.read(self.parent, epoch, indices))

    def size(self, run: "Run", epoch: int) -> int:
        return self.parent.size(run, epoch)

    def flow(self, run: "Run", epoch: int) -> Iterator[Block]:
        return run.on_each(self, self.change, run.stream(self.parent, epoch))


@dataclass(frozen=True, eq=False)
class Select(Itemwise):
    name = "select"
    columns: tuple[str, ...]

    def describe(self, facts: Facts) -> Facts:
        return replace(facts, fields=facts.fields and {c: facts.fields[c] for c in self.columns})

    def change(self, block: Block) -> Block:
        require_known(self.columns, block)
        return {name: block[name] for name in (*self.columns, cells.ORIGIN)}


def require_known(columns: Sequence[str], known: Mapping[str, object]) -> None:
    names = cells.names(known)
    for column in columns:
        if column not in known:
            raise CoterieError(f"The rows have no column {column!r}. {suggestion(column, names)}")


class Run:
    """The workers of one pass, and the time that each step takes in it."""

    def __init__(self, workers: Count = 0) -> None:
        self.workers = Workers(workers)
        self.seconds: dict[Node, float] = Counter()  # type: ignore[assignment]
        self._lock, self._thread = threading.Lock(), threading.local()

    def read(self, node: Node, epoch: int, indices: Indices) -> Block:
        return self._timed(node, partial(node.read, self, epoch, indices))

    def stream(self, node: Node, epoch: int, start: int = 0) -> Iterator[Block]:
        """Blocks, none of them empty, from item `start` on."""
        if node.facts.direct:
            yield from self.by_position(node, epoch, start)
            return
        blocks = node.flow(self, epoch)
        while (block := self._timed(node, partial(next, blocks, None))) is not None:
            if (count := cells.size(block)) > start:
                yield cells.between(block, start, count) if start else block
            start = max(start - count, 0)

    def by_position(self, node: Node, epoch: int, start: int) -> Iterator[Block]:
        count, stride = node.size(self, epoch), node.facts.stride
        parts = (np.arange(at, min(at + stride, count)) for at in range(start, count, stride))
        return self._in_order(partial(self.read, node, epoch, part) for part in parts)

    def on_each(
        self, node: Node, work: Callable[[Block], Block], blocks: Iterator[Block]
    ) -> Iterator[Block]:
        stride = node.facts.stride
        parts = (
            cells.between(block, at, at + stride)
            for block in blocks
            for at in range(0, cells.size(block), stride)
        )
        return self._in_order(partial(self._timed, node, partial(work, part)) for part in parts)

    def _in_order(self, tasks: Iterator[Callable[[], Block]]) -> Iterator[Block]:
        results = self.workers.in_order(tasks)
        while (block := self._timed(None, partial(next, results, None))) is not None:
            yield block

    def _timed(self, node: Node | None, work: Callable[[], T]) -> T:
        """Charge `node` for the time, less that of the steps that it calls on. Waiting is free."""
        outer, self._thread.inner = getattr(self._thread, "inner", 0.0), 0.0
        start = time.perf_counter()
        try:
            return work()
        finally:
            spent = time.perf_counter() - start
            if node is not None:
                with self._lock:
                    self.seconds[node] += spent - self._thread.inner
            self._thread.inner = outer + spent
