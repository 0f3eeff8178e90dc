"""The training loop: an epoch, then validation, the checkpoint, and whether to stop."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from coterie.errors import CoterieError
from coterie.learn.paramserv.model import copied, named
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Checkpoint, Epoch, State


@dataclass(frozen=True)
class Result:
    model: Any  # a list or a dict, as was given
    history: list[Epoch]
    stopped_early: bool

    @property
    def epsilon(self) -> float | None:
        """With `noise`, the privacy spent by this call and by those that it resumed."""
        return self.history[-1].epsilon


class Rounds(Protocol):
    def run_epoch(self) -> Epoch: ...


@dataclass(frozen=True)
class Loop:
    options: Options
    validate: Callable[[Any], Any] | None
    stop: Callable[[Epoch], object] | None
    checkpoint: Checkpoint | None

    def run(
        self, server: Rounds, state: State, began: float, anywhere: Callable[[bool], bool] = bool
    ) -> Result:
        """`anywhere` says whether a thing holds at any site, so that all decide alike."""
        setup = time.perf_counter() - began
        while len(state.history) < self.options.epochs and not self._exhausted(state.history):
            record = server.run_epoch()
            record.setup, setup = setup, 0.0
            state.history.append(record)
            self._assess(state, record, anywhere)
            if self.checkpoint:
                self.checkpoint.save(state)
            if anywhere(bool(self.stop and self.stop(record))):
                break
        early = len(state.history) < self.options.epochs
        return Result(state.best or state.model, state.history, early)

    def _assess(self, state: State, record: Epoch, anywhere: Callable[[bool], bool]) -> None:
        if any(np.isnan(array).any() for array in named(state.model).values()):
            raise CoterieError(
                f"The model holds NaN after epoch {record.epoch}. Lower the learning rate, or "
                "look for missing values in the rows."
            )
        if self.validate:
            record.metrics = _metrics(self.validate(copied(state.model)))
        if self.options.patience:
            if "loss" not in record.metrics:
                raise CoterieError('patience needs a loss. Return one named "loss" from validate.')
            record.improved = anywhere(not _since_best(state.history))
            if record.improved:
                state.best = copied(state.model)

    def _exhausted(self, history: list[Epoch]) -> bool:
        patience = self.options.patience
        if patience is None or len(history) <= patience:
            return False
        return not any(epoch.improved for epoch in history[-patience:])


def _since_best(history: list[Epoch]) -> int:
    losses = np.nan_to_num([epoch.metrics.get("loss", math.nan) for epoch in history], nan=math.inf)
    return len(history) - 1 - int(np.argmin(losses))


def _metrics(found: Any) -> dict[str, float]:
    try:
        if isinstance(found, tuple):
            found = dict(zip(("loss", "accuracy"), found, strict=True))
        pairs = found.items() if isinstance(found, Mapping) else [("loss", found)]
        return {str(name): float(value) for name, value in pairs}
    except (TypeError, ValueError):
        raise CoterieError(
            "validate must return a loss, a pair of loss and accuracy, or a dict of numbers."
        ) from None
