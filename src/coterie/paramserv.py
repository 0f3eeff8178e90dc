"""Train a model on several workers, each with a share of the rows. See docs/paramserv.md."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from coterie.app.party import current_links
from coterie.app.sharding import require_ray
from coterie.data.pipeline.dataset import Dataset
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError, suggestion
from coterie.learn.paramserv.local import local_workers
from coterie.learn.paramserv.model import checked, copied
from coterie.learn.paramserv.partition import partitioned
from coterie.learn.paramserv.server import Server
from coterie.learn.paramserv.settings import ACROSS_PARTIES, Options
from coterie.learn.paramserv.state import Checkpoint, Epoch, State
from coterie.learn.paramserv.training import Loop, Result
from coterie.learn.paramserv.worker import Functions, Place, Worker

__all__ = ["Epoch", "Result", "disclosure", "train", "train_torch"]


def train(
    model: Sequence[Any] | Mapping[str, Any],
    data: Dataset | Mapping[str, Dataset],
    *,
    gradients: Callable[[Any, dict[str, Any]], Any],
    update: Callable[[Any, Any], Any],
    validate: Callable[[Any], Any] | None = None,
    workers: int | None = None,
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
    scheme: str = "keep",
    balance: str = "spread",
    weighting: bool | None = None,
    secure: bool = True,
    clip: float | None = None,
    noise: float | None = None,
    delta: float = 1e-5,
    min_sites: int | None = None,
) -> Result:
    """Train a copy of `model`, a list or a dict of arrays.

    `gradients(model, batch)` gives the batch's mean gradients, `update(model, gradients)` the next
    model, and `validate(model)` a loss or a dict of numbers after each epoch.

    Inside `coterie.connect`, `on="parties"` trains with the other parties, each on its own rows. A
    dict of datasets by party simulates that. `scheme` and the options after it are for these alone.
    """
    given, began = locals().copy(), time.perf_counter()
    del given["model"], given["data"]
    if isinstance(data, Mapping):
        if on not in ("local", "parties") or not all(isinstance(d, Dataset) for d in data.values()):
            raise CoterieError(
                'The rows must be a Dataset, such as Dataset.from_arrays({"x": x}), or to simulate '
                'on="parties", a dict with one for each party.'
            )
        options = _options(given, len(data))
    else:
        options = _options(given, len(current_links().parties) if on == "parties" else None)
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
    if isinstance(data, Mapping):
        return _simulated(state.model, data, given)
    functions, loop = Functions(gradients, update), Loop(options, validate, stop, None)
    if on == "parties":
        from coterie.learn.paramserv.sites import train_at_site

        links = current_links()
        path = None if checkpoint is None else Path(str(checkpoint).replace("{party}", links.name))
        return train_at_site(links, data, pad, functions, loop, state, path, resume, began)
    shares, saved = partitioned(data, options, pad), None
    if checkpoint is not None:
        run = options.model_dump(exclude={"epochs", "on"}) | {"rows": [s.rows for s in shares]}
        saved = Checkpoint(Path(checkpoint), run)
        state = saved.resumed(state, resume, options.epochs)
    team = [Worker(index, share, functions, options) for index, share in enumerate(shares)]
    with _place(team, on, address) as place:
        server = Server(place, [worker.groups for worker in team], functions, options, state)
        return replace(loop, checkpoint=saved).run(server, state, began)


def train_torch(
    module: Any,
    loss: Callable[..., Any],
    optimizer: Any,
    data: Dataset | Mapping[str, Dataset],
    *,
    inputs: str | Sequence[str] = "x",
    target: str = "y",
    validate: Callable[[Any], Any] | None = None,
    **options: Any,
) -> Result:
    """Train a PyTorch module in place on `loss(module(*inputs), target)`. Options are `train`'s."""
    from coterie.interop.torch import Network, arrays_of, frozen_digest, load

    combine, sync = options.get("combine", "gradients"), options.get("sync")
    if combine != "models" and (combine == "sum" or sync == "asp") and list(module.buffers()):
        raise CoterieError(
            "Summed or stale pushes would spoil the module's buffers, such as running variances. "
            'Give combine="models".'
        )
    if options.get("clip") and list(module.buffers()):
        raise CoterieError(
            "Clipping and noise would spoil the module's buffers, such as running variances. "
            "Use layers that have none, such as GroupNorm."
        )
    if options.get("clip") and combine == "models" and any(optimizer.state.values()):
        raise CoterieError(
            "Clipping would spoil the optimiser's state, which is averaged with the models. "
            'Give combine="gradients".'
        )
    if options.get("on") == "parties" and isinstance(data, Dataset):
        from coterie.app.party import current_links

        current_links().agree({"the digest of frozen parameters": frozen_digest(module)})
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


def disclosure(sites: int, **options: Any) -> Disclosure:
    """What training across so many sites with `train`'s `options` reveals. It needs no links."""
    from coterie.learn.paramserv.disclosure import disclosed

    return disclosed(_options(_DEFAULTS | options, sites))


_DEFAULTS: dict[str, Any] = dict(train.__kwdefaults__ or {}, gradients=None, update=None)


def _options(given: dict[str, Any], sites: int | None) -> Options:
    chosen = {key: value for key, value in given.items() if key in Options.model_fields}
    if unknown := given.keys() - _DEFAULTS.keys():
        key = min(unknown)
        raise CoterieError(f"There is no option {key!r}. {suggestion(key, _DEFAULTS)}")
    if sites is None:
        for key in ACROSS_PARTIES:
            if given[key] != _DEFAULTS[key]:
                raise CoterieError(f'{key} is for training across parties. Give on="parties" too.')
        chosen["workers"] = 2 if given["workers"] is None else given["workers"]
    elif given["workers"] not in (None, sites) or given["partition"] != _DEFAULTS["partition"]:
        raise CoterieError(
            "Each site is one worker, on its own rows. Leave out workers and partition; "
            "scheme and balance say how a site goes through its rows."
        )
    else:
        chosen |= {"workers": sites, "on": "parties"}
    return Options.parse(chosen, "paramserv.train")


def _simulated(model: Any, sites: Mapping[str, Dataset], given: dict[str, Any]) -> Result:
    from coterie.app.simulation import simulate

    if (checkpoint := given["checkpoint"]) is not None and "{party}" not in str(checkpoint):
        checkpoint = Path(checkpoint).with_stem(Path(checkpoint).stem + ".{party}")
    given = given | {"on": "parties", "checkpoint": checkpoint}
    results = simulate({name: partial(train, model, rows, **given) for name, rows in sites.items()})
    return results[next(iter(sites))]


def _place(team: list[Worker], on: str, address: str | None) -> AbstractContextManager[Place]:
    if on == "local":
        return local_workers(team)
    require_ray()
    from coterie.interop.ray import ray_workers

    return ray_workers(team, address)
