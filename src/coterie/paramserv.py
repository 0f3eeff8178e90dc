"""Train a model on several workers, each with a share of the rows. See docs/paramserv.md."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib.util import find_spec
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

__all__ = ["Epoch", "Result", "train", "train_torch"]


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


def train_torch(
    module: Any,
    loss: Callable[..., Any],
    optimizer: Any,
    data: Dataset,
    *,
    inputs: str | Sequence[str] = "x",
    target: str = "y",
    validate: Callable[[Any], Any] | None = None,
    **options: Any,
) -> Result:
    """Train a PyTorch module in place on `loss(module(*inputs), target)`. Options are `train`'s."""
    from coterie.interop.torch import Network, arrays_of, load

    combine, sync = options.get("combine", "gradients"), options.get("sync")
    if combine != "models" and (combine == "sum" or sync == "asp") and list(module.buffers()):
        raise CoterieError(
            "Summed or stale pushes would spoil the module's buffers, such as running variances. "
            'Give combine="models".'
        )
    columns = [inputs] if isinstance(inputs, str) else inputs
    network = Network(module, loss, optimizer, columns, target)
    result = train(
        arrays_of(module, optimizer),
        data,
        gradients=network.gradients,
        update=network.update,
        validate=partial(network.scored, validate) if validate else None,
        **options,
    )
    load(result.model, module, optimizer)
    return result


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
    if on == "local":
        return local_workers(team)
    if not find_spec("ray"):
        raise CoterieError('Ray is not installed. Install the extra: pip install "coterie[ray]".')
    from coterie.interop.ray import ray_workers

    return ray_workers(team, address)
