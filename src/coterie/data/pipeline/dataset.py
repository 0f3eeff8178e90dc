"""`Dataset`: rows that need not fit in memory, and the steps that they go through."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from coterie.data.blocks import Field
from coterie.data.pipeline import cells, combining, positions, sources, transforms
from coterie.data.pipeline.cells import Row
from coterie.data.pipeline.iterator import Form, Rows
from coterie.data.pipeline.node import ENDLESS, Node, Run, require_known
from coterie.data.pipeline.workers import Count
from coterie.data.records.reader import Records
from coterie.errors import CoterieError

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


class UnknownLength(CoterieError, TypeError):
    """A TypeError, so that `list` and the like carry on without a length."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Lazy and immutable: each step returns a new dataset, and any can be the base of several."""

    _node: Node

    # Sources

    @classmethod
    def from_records(
        cls, paths: Paths, columns: Sequence[str] | None = None, key: str | bytes | None = None
    ) -> "Dataset":
        """MindRecord files. One path opens its whole set, and a list just those files."""
        return cls(sources.Read(Records(paths, key)))._with(columns)

    @classmethod
    def from_arrays(cls, columns: Mapping[str, Any]) -> "Dataset":
        return cls(sources.Read(sources.Arrays(columns)))

    @classmethod
    def from_csv(cls, paths: Paths, columns: Sequence[str] | None = None, **how: Any) -> "Dataset":
        """`how` takes `separator`, `decimal` and `text`, as a table's settings do."""
        from coterie.data.pipeline.tabular import Tabular  # Polars is slow to import

        return cls(sources.Read(Tabular.csv(paths, **how)))._with(columns)

    @classmethod
    def from_parquet(cls, paths: Paths, columns: Sequence[str] | None = None) -> "Dataset":
        from coterie.data.pipeline.tabular import Tabular

        return cls(sources.Read(Tabular.parquet(paths)))._with(columns)

    @classmethod
    def from_generator(cls, make: Callable[[], Iterable[Mapping[str, Any]]]) -> "Dataset":
        """`make` is called once an epoch, and must give the same rows for a resume to be exact."""
        return cls(sources.Generate(make))

    # Steps

    def select(self, *columns: str | Sequence[str]) -> "Dataset":
        """These columns, in this order. Others are not even read, unless a function needs them."""
        names = [n for given in columns for n in ([given] if isinstance(given, str) else given)]
        if not names or len(set(names)) < len(names):
            raise CoterieError(f"Cannot select {names}. Name at least one column, and each once.")
        if (fields := self._node.facts.fields) is not None:
            require_known(names, fields)
        return Dataset(self._node.pruned(names))

    def rename(self, names: Mapping[str, str]) -> "Dataset":
        return Dataset(transforms.Rename(self._node, dict(names)))

    def map(self, function: Callable[[Row], Mapping[str, Any]]) -> "Dataset":
        """`function` turns a row (after `batch`, a batch) into a new one."""
        return Dataset(transforms.Map(self._node, function))

    def filter(self, predicate: Callable[[Row], object]) -> "Dataset":
        return Dataset(transforms.Filter(self._node, predicate))

    def shuffle(self, seed: int = 0, by: positions.ShuffleBy = "rows") -> "Dataset":
        """The order depends on the seed and the epoch, and on nothing else."""
        return Dataset(positions.Shuffle(self._node, _whole(seed, "seed", None), by))

    def shard(self, count: int, index: int, pad: Mapping[str, Any] | None = None) -> "Dataset":
        """Items index, index + count, ... A shard that is one short ends with the row `pad`."""
        if _whole(index, "index") >= _whole(count, "count", 1):
            raise CoterieError(
                f"Of {count} shards there is none numbered {index}; they start at 0."
            )
        if pad is not None:
            fields = self._fields()
            if missing := fields.keys() - pad.keys():
                raise CoterieError(f"The padding row has no {min(missing)!r}. Give every column.")
            pad = {name: cells.conformed(name, pad[name], field) for name, field in fields.items()}
        return Dataset(positions.Stride(self._node, index, step=count, pad=pad))

    def batch(self, size: int, pad: Any = None, drop_last: bool = False) -> "Dataset":
        """`pad`, a value or one for each column by name, fills rows up to the batch's largest."""
        return Dataset(transforms.Batch(self._node, _whole(size, "size", 1), pad, drop_last))

    def repeat(self, times: int | None = None) -> "Dataset":
        """For ever by default. Each pass is shuffled anew."""
        times = None if times is None else _whole(times, "times", 1)
        return Dataset(positions.Repeat(self._node, times))

    def take(self, count: int) -> "Dataset":
        return Dataset(positions.Stride(self._node, 0, _whole(count, "count")))

    def skip(self, count: int) -> "Dataset":
        return Dataset(positions.Stride(self._node, _whole(count, "count")))

    def concat(self, *others: "Dataset") -> "Dataset":
        return Dataset(combining.Concat([part._node for part in (self, *others)]))

    def zip(self, *others: "Dataset") -> "Dataset":
        """All their columns side by side, for as long as the shortest lasts."""
        return Dataset(combining.Zip([part._node for part in (self, *others)]))

    def sample(self, count: int, seed: int = 0, replace: bool = False) -> "Dataset":
        """Random rows, drawn anew in each epoch."""
        if replace:
            return Dataset(
                positions.Draw(self._node, _whole(count, "count"), _whole(seed, "seed", None))
            )
        return self.shuffle(seed).take(count)

    def subset(self, indices: Iterable[int]) -> "Dataset":
        chosen = np.array([_whole(index, "an index", None) for index in indices], np.int64)
        return Dataset(positions.Subset(self._node, chosen))

    def per_class(self, count: int, column: str = "label") -> "Dataset":
        """The first `count` rows of each class, class by class. Shuffle first for random ones."""
        labels = self.select(column)
        if any(labels.shapes().values()):
            raise CoterieError(
                f"per_class needs one class in each row of {column!r}, before any batch."
            )
        return Dataset(positions.PerClass(self._node, labels._node, _whole(count, "count", 1)))

    def with_origin(self, file: str = "file", index: str = "index") -> "Dataset":
        """Add each row's file and its index there, as columns with these names."""
        return Dataset(transforms.WithOrigin(self._node, file, index))

    # Items

    def iterate(
        self,
        epochs: int | None = 1,
        *,
        first_epoch: int = 0,
        form: Form = "dict",
        workers: Count = 0,
        state: Mapping[str, int] | None = None,
    ) -> Rows:
        """`epochs=None` never ends. `state` goes on from where an iterator like this one was."""
        stop = ENDLESS if epochs is None else first_epoch + _whole(epochs, "epochs")
        return Rows(
            self._node, range(_whole(first_epoch, "first_epoch"), stop), form, workers, state
        )

    def __iter__(self) -> Rows:
        return self.iterate()

    def __getitem__(self, index: int) -> Row:
        """An item of the first epoch."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """Several at once; PyTorch's DataLoader looks for this name."""
        places = np.array(list(map(operator.index, indices)), np.int64)
        if (places < 0).any():
            places = np.where(places < 0, places + self.count(), places)
        if not self._node.facts.readable:
            found = [self.skip(place).iterate().next(1) for place in places.tolist() if place >= 0]
            rows = [row for one in found for row in one]
        elif len(places) and places.min() >= 0 and places.max() < self._node.size(Run(), 0):
            rows = list(cells.rows(Run().read(self._node, 0, places)))
        else:
            rows = []
        if len(rows) < len(places):
            raise IndexError(f"{list(indices)[:10]} is beyond the dataset's items")
        return rows

    # Questions

    def __len__(self) -> int:
        if (length := self._node.facts.length) in (None, ENDLESS):
            why = "never ends" if length else "has no known length; count() runs it to find out"
            raise UnknownLength(f"This dataset {why}.")
        return length or 0

    def __bool__(self) -> bool:
        return self._node.facts.length != 0

    def __repr__(self) -> str:
        facts = self._node.facts
        length = {None: "some", ENDLESS: "endless"}.get(facts.length) or f"{facts.length:,}"
        return (
            f"<Dataset of {length} items: {', '.join(facts.fields or ['columns not yet known'])}>"
        )

    def count(self) -> int:
        """The length, by a pass over any filter or generator."""
        return len(self) if self._node.facts.length else self._node.size(Run(), 0)

    @property
    def columns(self) -> list[str]:
        return list(self._fields())

    @property
    def types(self) -> dict[str, np.dtype[Any] | type]:
        return {name: field.dtype for name, field in self._fields().items()}

    def shapes(self, estimate: bool = False) -> dict[str, tuple[int | None, ...]]:
        """None marks a size that varies. `estimate` looks at every item, a short last batch too."""
        if not estimate:
            return {name: field.shape for name, field in self._fields().items()}
        found: dict[str, tuple[int | None, ...]] = {}
        for row in self._finite():
            for name, value in row.items():
                shape = cells.field_of(value).shape
                found[name] = sources.common_shape(name, [found.get(name, shape), shape])
        return found

    @property
    def batch_size(self) -> int:
        """That of the last `batch`, or 1."""
        return self._node.facts.batch_size

    @property
    def repeat_count(self) -> int | None:
        """That of the last `repeat`, or 1. None is for ever."""
        return self._node.facts.repeat_count

    def class_index(self, column: str = "label") -> dict[Any, int]:
        """Each class's place in sorted order. It reads that one column."""
        classes = set(positions.labels_of(self._finite().select(column)._node, 0))
        return {name: index for index, name in enumerate(sorted(classes))}

    def num_classes(self, column: str = "label") -> int:
        return len(self.class_index(column))

    def _fields(self) -> Mapping[str, Field]:
        """After a map or a generator, only an item can tell."""
        if (fields := self._node.facts.fields) is not None:
            return fields
        first: Row = next(iter(self.take(1)), {})
        return {name: cells.field_of(value) for name, value in first.items()}

    def _finite(self) -> "Dataset":
        if self._node.facts.length == ENDLESS:
            raise CoterieError("This dataset never ends. Ask before `repeat`.")
        return self

    def _with(self, columns: Sequence[str] | None) -> "Dataset":
        return self.select(columns) if columns else self


def _whole(value: int, name: str, least: int | None = 0) -> int:
    if isinstance(value, int | np.integer) and (least is None or value >= least):
        return int(value)
    raise CoterieError(
        f"{name} is {value!r}. Give a whole number{'' if least is None else f', {least} or more'}."
    )
