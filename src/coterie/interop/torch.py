"""A `Dataset` for PyTorch's DataLoader, and a module for the parameter server."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from coterie.data.pipeline.dataset import Dataset
from coterie.errors import CoterieError, suggestion
from coterie.learn.paramserv.model import Array

Arrays = dict[str, Array]


class TorchDataset(IterableDataset[dict[str, Any]]):  # type: ignore[misc]
    """Each of a loader's workers gives every nth item, so that together they give each item once.

    With batches from `Dataset.batch` and the loader's `batch_size=None`, the order is the
    dataset's own, whatever the number of workers.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._epoch = torch.zeros(
            (), dtype=torch.int64
        ).share_memory_()  # persistent workers see it

    def set_epoch(self, epoch: int) -> None:
        """Call it before each pass, for a new shuffle."""
        self._epoch.fill_(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = get_worker_info()
        part = self._dataset.shard(worker.num_workers, worker.id) if worker else self._dataset
        return part.iterate(first_epoch=int(self._epoch))

    def __len__(self) -> int:
        return len(self._dataset)


class Network:
    """A module, its loss and its optimiser, as a dict of arrays and the functions that train it.

    The optimiser's state is part of the model, so it is checkpointed and follows local steps. A
    buffer's "gradient" is how far the batch moved it, so batch normalisation is averaged too.
    """

    def __init__(
        self,
        module: Any,
        loss: Callable[..., Any],
        optimizer: Any,
        inputs: Sequence[str],
        target: str,
    ) -> None:
        tensors = _tensors(module).values()
        if any(t.device.type != "cpu" or t.dtype == torch.bfloat16 for t in tensors):
            raise CoterieError("The module must be on the CPU, in a type that NumPy has.")
        owned = {id(parameter) for parameter in module.parameters()}
        if any(id(p) not in owned for group in optimizer.param_groups for p in group["params"]):
            raise CoterieError("The optimiser has parameters that the module lacks. Build it anew.")
        self._loss, self._columns = loss, [*inputs, target]
        self._float = next(module.parameters()).dtype
        self._template = deepcopy((module, optimizer))
        self._replicas: dict[int, tuple[Any, Any]] = {}

    def gradients(self, model: Arrays, batch: dict[str, Any]) -> Arrays:
        module, _ = self._replica()
        load(model, module)
        *inputs, target = (self._tensor(batch, column) for column in self._columns)
        trained = _trained(module)
        loss = self._loss(module(*inputs), target)
        slopes = torch.autograd.grad(loss, list(trained.values()), materialize_grads=True)
        found = {name: s.to_dense().numpy() for name, s in zip(trained, slopes, strict=True)}
        for name, buffer in module.named_buffers():
            if buffer.dtype != torch.bool:
                old, new = model[name], buffer.detach().numpy()
                found[name] = np.subtract(old, new, out=np.zeros_like(old), where=old != new)
        return found

    def update(self, model: Arrays, gradients: Arrays) -> Arrays:
        module, optimizer = self._replica()
        load(model, module, optimizer)
        for name, parameter in _trained(module).items():
            parameter.grad = torch.tensor(gradients[name], dtype=parameter.dtype)
        optimizer.step()
        stepped = arrays_of(module, optimizer)
        for name, buffer in module.named_buffers():
            if name in gradients:
                moved = gradients[name] if buffer.is_floating_point() else np.rint(gradients[name])
                stepped[name] -= moved.astype(stepped[name].dtype)
        return stepped

    def scored(self, validate: Callable[[Any], Any], model: Arrays) -> Any:
        module = deepcopy(self._template[0]).eval()
        load(model, module)
        with torch.no_grad():
            return validate(module)

    def _replica(self) -> tuple[Any, Any]:
        if (thread := threading.get_ident()) not in self._replicas:
            self._replicas[thread] = deepcopy(self._template)
        return self._replicas[thread]

    def _tensor(self, batch: dict[str, Any], column: str) -> Any:
        if column not in batch:
            raise CoterieError(
                f"inputs or target names {column!r}, which the rows lack. "
                + suggestion(column, batch)
            )
        if (values := np.asarray(batch[column])).dtype.kind not in "biufc":
            raise CoterieError(f"Column {column!r} is not numeric. Convert it with a map.")
        return torch.tensor(
            values, dtype={"f": self._float, "i": torch.int64}.get(values.dtype.kind)
        )


def arrays_of(module: Any, optimizer: Any) -> Arrays:
    """Copies, by the module's own names. The optimiser's are named "PARAMETER:KEY"."""
    tensors = _tensors(module)
    for name, parameter in _trained(module).items():
        for key, value in optimizer.state.get(parameter, {}).items():
            if not torch.is_tensor(value):
                raise CoterieError(f"The optimiser's {key!r} is not a tensor. Use another kind.")
            tensors[f"{name}:{key}"] = value
    return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}


def load(model: Arrays, module: Any, optimizer: Any = None) -> None:
    tensors = _tensors(module)
    for name, tensor in tensors.items():
        np.copyto(tensor.detach().numpy(), model[name])
    if optimizer is not None:
        optimizer.state.clear()
        for name in model.keys() - tensors.keys():
            parameter, _, key = name.rpartition(":")
            optimizer.state[tensors[parameter]][key] = torch.tensor(model[name])


def frozen_digest(module: Any) -> str:
    """Of the parameters that are not trained, and so are no part of the model."""
    frozen = [p.detach().numpy().tobytes() for p in module.parameters() if not p.requires_grad]
    return hashlib.sha256(b"".join(frozen)).hexdigest()


def _trained(module: Any) -> dict[str, Any]:
    return {name: p for name, p in module.named_parameters() if p.requires_grad}


def _tensors(module: Any) -> dict[str, Any]:
    return _trained(module) | dict(module.named_buffers())
