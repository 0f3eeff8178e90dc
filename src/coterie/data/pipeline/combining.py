"""Steps with several parents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from coterie.data.blocks import Block, Field, Indices
from coterie.data.pipeline import cells
from coterie.data.pipeline.cells import ORIGIN
from coterie.data.pipeline.node import ENDLESS, Node, Run, Select
from coterie.data.pipeline.positions import by_group
from coterie.data.pipeline.sources import common_shape
from coterie.errors import CoterieError

T = TypeVar("T")


class Concat(Node):
    name = "concat"

    def __init__(self, parents: Sequence[Node]) -> None:
        self.parents, facts = parents, [parent.facts for parent in parents]
        lengths = [f.length for f in facts if f.length is not None]
        if ENDLESS in [f.length for f in facts[:-1]]:
            raise CoterieError("Nothing can follow a dataset that repeats for ever.")
        known = [f.fields for f in facts if f.fields is not None]
        for other in known:
            cells.require_columns(other, known[0])
            for name, field in other.items():
                if field.dtype != known[0][name].dtype:
                    raise CoterieError(
                        f"Column {name!r} holds {known[0][name].dtype} in one dataset and "
                        f"{field.dtype} in another. Convert one with map."
                    )
        fields = {
            name: Field(field.dtype, common_shape(name, [other[name].shape for other in known]))
            for name, field in (known[0] if len(known) == len(facts) else {}).items()
        }
        self._first_origins = np.cumsum([0, *(sum(n for _, n in f.files) for f in facts)])
        self.facts = replace(
            facts[0],
            length=min(sum(lengths), ENDLESS)
            if len(lengths) == len(facts) or ENDLESS in lengths
            else None,
            fields=fields or None,
            files=tuple(file for f in facts for file in f.files),
            stride=min(f.stride for f in facts),
            readable=all(f.readable for f in facts),
            in_file_order=all(f.in_file_order for f in facts),
        )

    def size(self, run: Run, epoch: int) -> int:
        return min(sum(parent.size(run, epoch) for parent in self.parents), ENDLESS)

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        starts = np.cumsum([0, *(parent.size(run, epoch) for parent in self.parents[:-1])])

        def read(part: int, rows: Indices) -> Block:
            return self._ours(
                part, run.read(self.parents[part], epoch, indices[rows] - starts[part])
            )

        return by_group(np.searchsorted(starts, indices, "right") - 1, read)

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        for part, parent in enumerate(self.parents):
            for block in run.stream(parent, epoch):
                yield self._ours(part, block)

    def pruned(self, columns: Sequence[str]) -> Node:
        return Concat([parent.pruned(columns) for parent in self.parents])

    def _ours(self, part: int, block: Block) -> Block:
        """With columns in one order, and origins numbered through all parents' files."""
        origin = cells.origins(block)
        moved = np.where(origin < 0, -1, origin + self._first_origins[part])
        return {name: block[name] for name in self.facts.fields or block} | {ORIGIN: moved}


class Zip(Node):
    """As long as the shortest parent. Origins are those of the first."""

    name = "zip"

    def __init__(self, parents: Sequence[Node]) -> None:
        self.parents, facts = parents, [parent.facts for parent in parents]
        lengths = [f.length for f in facts if f.length is not None]
        known = [f.fields for f in facts if f.fields is not None]
        fields = _side_by_side(known)
        self.facts = replace(
            facts[0],
            length=min(lengths) if len(lengths) == len(facts) else None,
            fields=fields if len(known) == len(facts) else None,
            stride=min(f.stride for f in facts),
            readable=all(f.readable for f in facts),
            in_file_order=facts[0].in_file_order and lengths == [facts[0].length] * len(facts),
        )

    def size(self, run: Run, epoch: int) -> int:
        if not self.facts.readable:
            return super().size(run, epoch)
        return min(parent.size(run, epoch) for parent in self.parents)

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        return _side_by_side([run.read(parent, epoch, indices) for parent in self.parents])

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        streams = [run.stream(parent, epoch) for parent in self.parents]
        blocks: list[Block] = [{ORIGIN: []} for _ in streams]
        while True:
            blocks = [
                b if cells.size(b) else next(s, b) for b, s in zip(blocks, streams, strict=True)
            ]
            if not (count := min(map(cells.size, blocks))):
                return
            yield _side_by_side([cells.between(block, 0, count) for block in blocks])
            blocks = [cells.between(block, count, cells.size(block)) for block in blocks]

    def pruned(self, columns: Sequence[str]) -> Node:
        if self.facts.fields is None:
            return super().pruned(columns)
        own = [[c for c in columns if c in (parent.facts.fields or ())] for parent in self.parents]
        parents = [parent.pruned(kept) for parent, kept in zip(self.parents, own, strict=True)]
        return Select(Zip(parents), tuple(columns))


def _side_by_side(parts: Sequence[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for part in parts:
        if shared := (merged.keys() & part.keys()) - {ORIGIN}:
            raise CoterieError(f"Two datasets have a column {min(shared)!r}. Rename one, then zip.")
        merged |= {name: column for name, column in part.items() if name not in merged}
    return merged
