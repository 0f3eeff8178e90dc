"""Hand out tasks and apply pushes, wherever the workers are."""

import time
from collections.abc import Sequence

from coterie.learn.paramserv.model import Model, averaged, copied, mixed
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Epoch, State
from coterie.learn.paramserv.worker import Functions, Place, Push, Task


class Server:
    def __init__(
        self,
        place: Place,
        groups: list[int],
        functions: Functions,
        options: Options,
        state: State,
        weights: Sequence[float] = (),
    ) -> None:
        """`groups` counts each worker's pushes in an epoch. `weights`, whose mean is 1, say what
        each worker's push counts for, in place of its rows."""
        self._weights = weights
        self._place, self._groups, self._functions = place, groups, functions
        self._options, self._state = options, state
        self._busy: set[int] = set()

    def run_epoch(self) -> Epoch:
        record, began = Epoch(len(self._state.history) + 1), time.perf_counter()
        if self._options.sync == "asp":
            for _ in range(sum(self._groups)):
                self._take_one(record)
        else:
            for group in range(max(self._groups)):
                self._round(group, record)
        record.seconds = time.perf_counter() - began
        record.waiting = max(record.seconds - record.compute, 0.0)
        return record

    def _round(self, group: int, record: Epoch) -> None:
        """Workers whose rows have run out sit the round out."""
        due = {worker for worker, groups in enumerate(self._groups) if group < groups}
        task, late = Task(self._state.model, record.epoch - 1, group), self._busy.copy()
        for worker in sorted(due - late):
            self._start(worker, task)
        pushes: list[Push] = []
        while len(pushes) < min(self._options.quorum, len(due)):
            push = self._wait(record)
            if push.worker not in late:
                pushes.append(push)
                continue
            late.remove(push.worker)
            record.discarded += 1
            if push.worker in due:
                self._start(push.worker, task)
        pushes.sort(key=lambda push: push.worker)  # so that rounding is the same in every run
        weights = [self._weight(push) for push in pushes]
        if self._options.combine != "sum":
            masses = weights if self._weights else [push.rows for push in pushes]
            weights = [mass / sum(masses) for mass in masses]
        self._apply([push.arrays for push in pushes], weights, record)
        record.rows += sum(push.rows for push in pushes)

    def _take_one(self, record: Epoch) -> None:
        """Each worker goes through its epochs at its own pace."""
        state = self._state
        for worker, groups in enumerate(self._groups):
            if worker not in self._busy and state.pushes[worker] < groups * self._options.epochs:
                self._start(worker, Task(state.model, *divmod(state.pushes[worker], groups)))
        weight = self._weight(push := self._wait(record))
        if self._options.combine != "sum":
            weight /= sum(map(bool, self._groups))
        if self._options.combine == "models" and weight < 1:
            if isinstance(push.arrays, dict) and isinstance(state.model, dict):
                state.model = push.arrays | state.model  # the first step may add optimiser state
            self._apply([push.arrays, state.model], [weight, 1 - weight], record)
        else:
            self._apply([push.arrays], [weight], record)
        state.pushes[push.worker] += 1
        record.rows += push.rows

    def _apply(self, pushed: Sequence[Model], weights: Sequence[float], record: Epoch) -> None:
        state = self._state
        if self._options.combine == "models":
            state.model = averaged(pushed, weights)
        else:
            # `update` may work in place, while a busy worker still reads the model.
            model = copied(state.model) if self._busy else state.model
            state.model = self._functions.step(model, mixed(pushed, weights))
        record.updates += 1

    def _weight(self, push: Push) -> float:
        return self._weights[push.worker] if self._weights else 1.0

    def _start(self, worker: int, task: Task) -> None:
        self._busy.add(worker)
        self._place.start(worker, task)

    def _wait(self, record: Epoch) -> Push:
        push = self._place.wait()
        self._busy.remove(push.worker)
        record.compute += push.seconds / len(self._groups)
        return push
