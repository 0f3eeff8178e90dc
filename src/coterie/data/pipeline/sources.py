"""The leaves of a pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from coterie.data.blocks import Block, Column, Field, Indices, Source
from coterie.data.pipeline import cells
from coterie.data.pipeline.node import ENDLESS, Facts, Node, Run
from coterie.errors import CoterieError

_BLOCK_BYTES, _BLOCK_ROWS, _GENERATED_ROWS = 1 << 20, 4096, 32


class Read(Node):
    name = "read"

    def __init__(self, source: Source, columns: Sequence[str] | None = None) -> None:
        self._source, self._columns = source, list(source.fields if columns is None else columns)
        self.facts = Facts(
            length=sum(count for _, count in source.files),
            fields={name: source.fields[name] for name in self._columns},
            files=tuple(source.files),
            stride=min(max(_BLOCK_BYTES // max(source.row_bytes, 1), 1), _BLOCK_ROWS),
        )

    def read(self, run: Run, epoch: int, indices: Indices) -> Block:
        block = self._source.read(indices, self._columns)
        return {name: block[name] for name in self._columns} | {cells.ORIGIN: indices}

    def pruned(self, columns: Sequence[str]) -> Node:
        return Read(self._source, columns)


class Generate(Node):
    name = "generator"

    def __init__(self, make: Callable[[], Iterable[Mapping[str, Any]]]) -> None:
        if not callable(make):
            raise CoterieError(
                "Give the generator function itself, not what it returns: each epoch calls it anew."
            )
        self._make, files = make, (("generator", ENDLESS >> 20),)
        self.facts = Facts(None, None, files, _GENERATED_ROWS, readable=False, in_file_order=False)

    def flow(self, run: Run, epoch: int) -> Iterator[Block]:
        # Copies, because a generator may yield one dict again and again with new values.
        rows, done = map(self._copied, self._make()), 0
        while made := list(islice(rows, _GENERATED_ROWS)):
            for row in made:
                cells.require_columns(row, made[0])
            yield cells.from_rows(made, np.arange(done, done := done + len(made)))

    @staticmethod
    def _copied(row: Mapping[str, Any]) -> cells.Row:
        if not isinstance(row, Mapping):
            raise CoterieError(
                f"The generator gave a {type(row).__name__}. Yield dicts of columns."
            )
        return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in row.items()}


class Arrays:
    """A `Source` of columns in memory. Arrays are not copied until they are read."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        if not hasattr(columns, "keys") or not len(columns.keys()):
            raise CoterieError('Give a dict of columns, such as {"x": x, "y": y}.')
        self._columns, self.fields = {}, {}
        for name in columns:
            self._columns[name], self.fields[name] = _column(name, columns[name])
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            raise CoterieError(f"The columns differ in length: {lengths}. Give each a value a row.")
        self.files = [("arrays", lengths.popitem()[1])]
        arrays = [column for column in self._columns.values() if isinstance(column, np.ndarray)]
        self.row_bytes = sum(array[:1].nbytes for array in arrays)

    def read(self, indices: Indices, columns: Sequence[str]) -> Block:
        return {name: cells.gather(self._columns[name], indices) for name in columns}


def _column(name: str, data: Any) -> tuple[Column, Field]:
    if not isinstance(data, list | tuple):
        if (array := np.asarray(data)).ndim == 0:
            raise CoterieError(f"Column {name!r} is a single value. Give it a value for each row.")
        if array.dtype.kind not in "OUST":
            return array, Field(array.dtype, array.shape[1:])
        data = array.tolist()
    fields = set(map(cells.field_of, data))
    if any(isinstance(field.dtype, type) for field in fields):
        return list(data), Field(fields.pop().dtype if len(fields) == 1 else object)
    if len({field.shape for field in fields}) <= 1:
        return _column(name, np.array(data))
    dtype = np.result_type(*(field.dtype for field in fields if 0 not in field.shape))
    arrays = [np.asarray(row, dtype) for row in data]
    return arrays, Field(dtype, common_shape(name, [field.shape for field in fields]))


def common_shape(name: str, shapes: Iterable[tuple[int | None, ...]]) -> tuple[int | None, ...]:
    """None where sizes vary."""
    try:
        return tuple(
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)
        )
    except ValueError:
        raise CoterieError(f"Column {name!r} mixes arrays of different ranks.") from None
