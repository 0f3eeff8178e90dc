"""Pull items from a pipeline."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal, Self

from coterie.data.pipeline import cells
from coterie.data.pipeline.cells import Row
from coterie.data.pipeline.node import Node, Run
from coterie.data.pipeline.workers import Count
from coterie.errors import CoterieError

Form = Literal["dict", "tuple", "pairs"]

_STATE_VERSION = 1
_FORMS: dict[str, Callable[[Row], Any]] = {
    "dict": lambda row: row,
    "tuple": lambda row: tuple(row.values()),
    "pairs": lambda row: list(row.items()),
}


class Rows:
    """An iterator over some epochs. Its threads end when it is exhausted, closed or dropped."""

    def __init__(
        self, node: Node, epochs: range, form: Form, workers: Count, state: Mapping[str, int] | None
    ) -> None:
        if form not in _FORMS:
            raise CoterieError(f'form is {form!r}. Choose "dict", "tuple" or "pairs".')
        self._node, self._form, self._end = node, _FORMS[form], epochs.stop
        self.epoch, self.position = (epochs.start, 0) if state is None else _resumed(state, node)
        self._run = Run(workers)
        self._rows: Iterator[Row] | None = None
        self._stop_workers = weakref.finalize(self, self._run.workers.close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while self.epoch < self._end:
            if self._rows is None:
                self._rows = _rows(self._run, self._node, self.epoch, self.position)
            try:
                row = next(self._rows, None)
            except BaseException:
                self.close()
                raise
            if row is not None:
                self.position += 1
                return self._form(row)
            if not self.position:  # an empty dataset; endless epochs of it would never end
                break
            self.epoch, self.position, self._rows = self.epoch + 1, 0, None
        self.close()
        raise StopIteration

    def next(self, count: int) -> list[Any]:
        """The next so many items, or those that are left."""
        return list(islice(self, count))

    @property
    def state(self) -> dict[str, int]:
        """Where the next item is. Pass it to `Dataset.iterate` to go on from there."""
        place = {"epoch": self.epoch, "position": self.position}
        return {"version": _STATE_VERSION, **place, "length": self._node.facts.length or 0}

    @property
    def workers(self) -> int:
        return self._run.workers.count

    @workers.setter
    def workers(self, count: Count) -> None:
        self._run.workers.choose(count)

    @property
    def seconds(self) -> dict[str, float]:
        """Time spent so far in each step itself, added over all workers, from the source on."""
        seen: Counter[str] = Counter()
        named = {}
        for node, seconds in self._run.seconds.copy().items():
            seen[node.name] += 1
            named[node.name + (f" {seen[node.name]}" if seen[node.name] > 1 else "")] = seconds
        return named

    def close(self) -> None:
        self._rows, self._end = None, 0
        self._stop_workers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _rows(run: Run, node: Node, epoch: int, start: int) -> Iterator[Row]:
    """Not a method: a generator that held its iterator would keep it, and its threads, alive."""
    for block in run.stream(node, epoch, start):
        yield from cells.rows(block)


def _resumed(state: Mapping[str, int], node: Node) -> tuple[int, int]:
    given = state if isinstance(state, Mapping) else {}
    numbers = [given.get(key) for key in ("version", "epoch", "position", "length")]
    if numbers[0] != _STATE_VERSION or not all(isinstance(n, int) and n >= 0 for n in numbers):
        raise CoterieError("This is not an iterator's `state`, or it is from a newer Coterie.")
    if state["length"] != (node.facts.length or 0):
        raise CoterieError(
            "This state was saved from a dataset of another length. Build the same pipeline on "
            "the same files, or start again without it."
        )
    return state["epoch"], state["position"]
