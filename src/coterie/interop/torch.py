"""A `Dataset` for PyTorch's DataLoader."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from coterie.data.pipeline.dataset import Dataset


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
