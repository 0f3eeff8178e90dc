"""Train a model on several workers, each with a share of the rows. See docs/paramserv.md."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

from coterie.data.pipeline.dataset import Dataset
from coterie.errors import CoterieError
from coterie.learn.paramserv.local import local_workers
from coterie.learn.paramserv.model import checked, copied
from coterie.learn.paramserv.partition import partitioned
from coterie.learn.paramserv.server import Server
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Checkpoint, Epoch, State
from coterie.learn.paramserv.training import Loop, Result
from coterie.learn.paramserv.worker import Functions, Place, Worker

__all__ = ["Epoch", "Result", "train"]


def train(
    model: Sequence[Any] | Mapping[str, Any],
    data: Dataset,
    *,
    gradients: Callable[[Any, dict[str, Any]], Any],
    update: Callable[[Any, Any], Any],
    validate: Callable[[Any], Any] | None = None,
    workers: int = 2,
    sync: str = "bsp",
    backups: int | None = None,
    every: str | int = "batch",
    combine: str = "gradients",
    partition: str = "contiguous",
    batch_size: int = 64,
    pad: Any = None,
    epochs: int = 1,
    seed: int = 0,
    patience: int | None = None,
    stop: Callable[[Epoch], object] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    resume: bool = False,
    on: str = "local",
    address: str | None = None,
) -> Result:
    """Train a copy of `model`, a list or a dict of arrays.

    `gradients(model, batch)` gives the batch's mean gradients, `update(model, gradients)` the next
    model, and `validate(model)` a loss or a dict of numbers after each epoch.
    """
    given, began = locals().copy(), time.perf_counter()
    options = Options.parse({key: given[key] for key in Options.model_fields}, "paramserv.train")
    for name in "gradients", "update", "validate", "stop":
        if not callable(given[name]) and (
            given[name] is not None or name in ("gradients", "update")
        ):
            raise CoterieError(f"{name} is not a function. Give the function itself.")
    if patience and not validate:
        raise CoterieError("patience needs a loss to watch. Give validate too.")
    if address is not None and on != "ray":
        raise CoterieError('address names a Ray cluster. Give on="ray" too.')
    if resume and checkpoint is None:
        raise CoterieError("resume needs a file to go on from. Give checkpoint too.")

    state = State(copied(checked(model, "The model")), [0] * options.workers)
    shares, functions = partitioned(data, options, pad), Functions(gradients, update)
    saved = None
    if checkpoint is not None:
        run = options.model_dump(exclude={"epochs", "on"}) | {"rows": [s.rows for s in shares]}
        saved = Checkpoint(Path(checkpoint), run)
        state = _resumed(saved, state, resume, options.epochs)
    team = [Worker(index, share, functions, options) for index, share in enumerate(shares)]
    with _place(team, on, address) as place:
        server = Server(place, [worker.groups for worker in team], functions, options, state)
        return Loop(options, validate, stop, saved).run(server, state, began)


def _resumed(saved: Checkpoint, fresh: State, resume: bool, epochs: int) -> State:
    if not saved.path.exists():
        return fresh
    if not resume:
        raise CoterieError(f"{saved.path} exists. Give resume=True to go on, or name another file.")
    state = saved.load(fresh.model)
    if (done := len(state.history)) > epochs:
        raise CoterieError(f"{saved.path} is already at epoch {done}. Ask for at least as many.")
    return state


def _place(team: list[Worker], on: str, address: str | None) -> AbstractContextManager[Place]:
    return local_workers(team)
