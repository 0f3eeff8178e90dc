"""What a worker does between a pull and a push, and what the server asks of a place."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from coterie.data.pipeline.cells import Row
from coterie.errors import CoterieError
from coterie.learn.paramserv.model import Model, checked, copied, mapped, require_within
from coterie.learn.paramserv.partition import Run, Share
from coterie.learn.paramserv.settings import Options
from coterie.workers import cores


class Task(NamedTuple):
    """All that a worker needs, so that a new one can take over from a lost one."""

    model: Model
    epoch: int
    group: int  # which of the epoch's groups of batches


class Push(NamedTuple):
    worker: int
    arrays: Model  # accrued gradients, or the worker's model
    rows: int
    seconds: float


class Place(Protocol):
    """Where workers run. Each has one task at a time."""

    def start(self, worker: int, task: Task) -> None: ...

    def wait(self) -> Push:
        """The next push from any worker. It raises what a worker raised."""


@dataclass(frozen=True)
class Functions:
    """The user's two functions, with what they return checked."""

    gradients: Callable[[Any, Row], Any]
    update: Callable[[Any, Any], Any]

    def differentiate(self, model: Model, batch: Row) -> Model:
        found = checked(self.gradients(model, batch), "What `gradients` returns")
        require_within(found, model, "What `gradients` returns")
        return found

    def step(self, model: Model, gradients: Model) -> Model:
        stepped = checked(self.update(model, gradients), "What `update` returns")
        require_within(model, stepped, "What `update` returns")
        return stepped


class Worker:
    def __init__(self, index: int, share: Share, functions: Functions, options: Options) -> None:
        self.index, self._share, self._functions = index, share, functions
        self._batches, self._pushes_model = share.steps, options.combine == "models"
        periods: dict[str | int, int] = {"batch": 1, "epoch": max(self._batches, 1)}
        self._period = periods.get(options.every) or int(options.every)
        self.groups = -(-self._batches // self._period)  # pushes in an epoch
        self.varies = self.groups > 1 and share.count > self._period  # from one push to the next
        self.cancelled = False
        self._stream: Iterator[Row] = iter(())
        self._next: tuple[int, int] | None = None

    def work(self, task: Task) -> Push:
        began, first = time.perf_counter(), task.group * self._period
        places = range(first, min(first + self._period, self._batches))
        # `update` may work in place, and the pulled model is shared with other workers.
        model = copied(task.model) if self._pushes_model or len(places) > 1 else task.model
        accrued: Model = []
        for place in places:
            if self.cancelled:
                break
            found = self._functions.differentiate(model, self._batch(task.epoch, place))
            if not self._pushes_model:
                if place > first:
                    accrued = mapped(lambda total, more: total + more, accrued, found)
                else:
                    accrued = copied(found) if len(places) > 1 else found
            if self._pushes_model or place < places[-1]:
                model = self._functions.step(model, found)
        rows = sum(Run.rows_in(*self._share.locate(task.epoch, place)) for place in places)
        arrays = model if self._pushes_model else accrued
        return Push(self.index, arrays, rows, time.perf_counter() - began)

    def _batch(self, epoch: int, place: int) -> Row:
        run, at = self._share.locate(epoch, place)
        if self._next != (epoch, place) or not at:
            batches = run.batches.skip(at) if at else run.batches
            self._stream = batches.iterate(first_epoch=epoch)
        self._next = epoch, place + 1
        batch: Row = next(self._stream, {})
        surplus = at + 1 == run.count and next(self._stream, None)
        if surplus or len(next(iter(batch.values()), ())) != run.rows_in(at):
            raise CoterieError(
                "The dataset's number of rows changed between passes. Make its filters and "
                "generators give as many each time."
            )
        return batch


def blamed(error: BaseException, worker: int) -> BaseException:
    error.add_note(f"Raised in worker {worker}.")
    return error


def cores_each(workers: int) -> int:
    return max(cores() // workers, 1)
