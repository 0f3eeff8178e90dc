"""Steps that change items, or drop some."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from coterie.data.blocks import Block, Field, Indices
from coterie.data.pipeline import cells
from coterie.data.pipeline.cells import ORIGIN, Row
from coterie.data.pipeline.node import ENDLESS, Facts, Itemwise, Node, Run, Unary, require_known
from coterie.data.pipeline.positions import Remembered
from coterie.errors import CoterieError

T = TypeVar("T")
_CALLS = 32  # rows that a user's function gets in one block, so that workers share them evenly


class RowError(CoterieError):
    """A user's function failed. `__cause__` is its error, and `row` what it was given."""

    row: Row
    file: str | None
    index: int


def _apply(step: Unary, function: Callable[[Row], T], block: Block) -> list[T]:
    results: list[T] = []
    for row in cells.rows(block):
        try:
            results.append(function(row))
        except Exception as cause:
            file, index = step.facts.locate(int(cells.origins(block)[len(results)]))
            place = "a padding row" if file is None else f"row {index} of {file}"
            error = RowError(
                f"{step.name} failed at "
                f"{'the batch from ' if step.facts.batch_size > 1 else ''}{place}: "
                f"{type(cause).__name__}: {cause}"
            )
            error.row, error.file, error.index = row, file, index
            raise error from cause
    return results


def _short_stride(facts: Facts) -> int:
    return min(facts.stride, max(_CALLS // facts.batch_size, 1))


@dataclass(frozen=True, eq=False)
class Map(Itemwise):
    name = "map"
    function: Callable[[Row], Mapping[str, Any]]

    def describe(self, facts: Facts) -> Facts:
        return replace(facts, fields=None, stride=_short_stride(facts))

    def change(self, block: Block) -> Block:
        made: list[Row] = []

        def call(row: Row) -> None:
            if not isinstance(result := self.function(row), Mapping):
                raise TypeError(f"it must return a dict of columns, not {type(result).__name__}")
            made.append(dict(result))
            cells.require_columns(result, made[0])

        _apply(self, call, block)
        return cells.from_rows(made, block[ORIGIN])


@dataclass(frozen=True, eq=False)
class Filter(Unary):
    name = "filter"
    predicate: Callable[[Row], object]
    _kept: Remembered = field(default_factory=Remembered, init=False)

    def describe(self, facts: Facts) -> Facts:
        readable = facts.readable and facts.length != ENDLESS
        stride = _short_stride(facts)
        return replace(facts, length=None, in_file_order=False, readable=readable, stride=stride)

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        def sift(block: Block) -> Block:
            return cells.picked(block, np.flatnonzero(self._passes(block)))

        return run.on_each(self, sift, run.stream(self.parent, epoch))

    def size(self, run: Run, epoch: int) -> int:
        return len(self._positions(epoch)) if self.facts.readable else super().size(run, epoch)

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        return run.read(self.parent, epoch, self._positions(epoch)[indices])

    def _positions(self, epoch: int) -> Indices:
        def find() -> Indices:
            passes = [self._passes(block) for block in Run().stream(self.parent, epoch)]
            return np.flatnonzero(np.concatenate([np.zeros(0, bool), *passes]))

        return self._kept.get(0 if self.parent.facts.in_file_order else epoch, find)

    def _passes(self, block: Block) -> Any:
        return np.array(_apply(self, lambda row: bool(self.predicate(row)), block), bool)


@dataclass(frozen=True, eq=False)
class Rename(Itemwise):
    name = "rename"
    names: Mapping[str, str]

    def describe(self, facts: Facts) -> Facts:
        return replace(facts, fields=facts.fields and self._renamed(facts.fields))

    def change(self, block: Block) -> Block:
        return self._renamed(block)

    def pruned(self, columns: Sequence[str]) -> Node:
        if self.facts.fields is None:
            return super().pruned(columns)
        old = {new: name for name, new in self.names.items()}
        names = {old[column]: column for column in columns if column in old}
        return Rename(self.parent.pruned([old.get(column, column) for column in columns]), names)

    def _renamed(self, columns: Mapping[str, T]) -> dict[str, T]:
        require_known(list(self.names), columns)
        renamed = {self.names.get(name, name): column for name, column in columns.items()}
        if len(renamed) < len(columns):
            raise CoterieError(f"Renaming by {dict(self.names)} gives two columns one name.")
        return renamed


@dataclass(frozen=True, eq=False)
class WithOrigin(Itemwise):
    name = "with_origin"
    file: str
    index: str

    def describe(self, facts: Facts) -> Facts:
        if facts.batch_size > 1:
            raise CoterieError("with_origin must come before batch.")
        added = {self.file: Field(str), self.index: Field(np.dtype(np.int64))}
        return replace(facts, fields=facts.fields and self._with(facts.fields, added))

    def change(self, block: Block) -> Block:
        origin, files = cells.origins(block), self.facts.files
        starts = np.cumsum([0, *(count for _, count in files)])
        file = np.searchsorted(starts, origin, "right") - 1  # -1 for padding
        names = [*(name for name, _ in files), ""]
        index = np.where(file < 0, -1, origin - starts[file])
        return self._with(block, {self.file: [names[i] for i in file], self.index: index})

    def _with(self, columns: Mapping[str, T], added: Mapping[str, T]) -> dict[str, T]:
        if taken := columns.keys() & added.keys():
            raise CoterieError(f"There is a column {min(taken)!r}. Give with_origin another name.")
        return {**columns, **added}


@dataclass(frozen=True, eq=False)
class Batch(Unary):
    name = "batch"
    rows: int
    pad: Any  # a value, one for each column by name, or None
    drop_last: bool

    def describe(self, facts: Facts) -> Facts:
        if isinstance(self.pad, Mapping) and facts.fields:
            require_known(list(self.pad), facts.fields)
        fields = facts.fields and {
            name: Field(field.dtype, (self.rows, *field.shape))
            for name, field in facts.fields.items()
        }
        return replace(
            facts,
            length=facts.length
            if facts.length in (None, ENDLESS)
            else self._count(facts.length or 0),
            fields=fields,
            stride=max(facts.stride // self.rows, 1),
            in_file_order=False,
            batch_size=self.rows,
        )

    def size(self, run: Run, epoch: int) -> int:
        return self.facts.length or self._count(self.parent.size(run, epoch))

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        rows = indices[:, None] * self.rows + np.arange(self.rows)
        real = rows < self.parent.size(run, epoch)
        return self._stacked(run.read(self.parent, epoch, rows[real]), real.sum(axis=1).tolist())

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        waiting, count = [], 0
        for block in run.stream(self.parent, epoch):
            waiting.append(block)
            count += cells.size(block)
            if full := count // self.rows:
                rows = cells.joined(waiting)
                yield self._stacked(rows, [self.rows] * full)
                waiting, count = [cells.between(rows, full * self.rows, count)], count % self.rows
        if count and not self.drop_last:
            yield self._stacked(cells.joined(waiting), [count])

    def pruned(self, columns: Sequence[str]) -> Node:
        pad = self.pad
        if isinstance(pad, Mapping):
            pad = {name: value for name, value in pad.items() if name in columns}
        return replace(self, parent=self.parent.pruned(columns), pad=pad)

    def _count(self, rows: int) -> int:
        return rows // self.rows if self.drop_last else -(-rows // self.rows)

    def _stacked(self, block: Block, sizes: list[int]) -> Block:
        ends, batches = np.cumsum(sizes).tolist(), Block()
        for name in cells.names(block):
            pad = self.pad.get(name) if isinstance(self.pad, Mapping) else self.pad
            batches[name] = [
                cells.stacked(name, cells.cut(block[name], end - size, end), pad)
                for size, end in zip(sizes, ends, strict=True)
            ]
        return batches | {ORIGIN: cells.origins(block)[np.subtract(ends, sizes)]}
