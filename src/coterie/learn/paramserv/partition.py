"""Divide a dataset's rows among workers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.data.pipeline.dataset import Dataset
from coterie.errors import CoterieError
from coterie.learn.paramserv.settings import Options


@dataclass(frozen=True)
class Share:
    batches: Dataset
    rows: int


def partitioned(data: Dataset, options: Options, pad: Any) -> list[Share]:
    if not isinstance(data, Dataset):
        raise CoterieError('The rows must be a Dataset, such as Dataset.from_arrays({"x": x}).')
    if data.batch_size != 1:
        raise CoterieError("The dataset is already in batches. Give its rows, and batch_size.")
    if not (rows := data.count()):
        raise CoterieError("The dataset has no rows to train on. Check its files and filters.")
    parts = (_part(data, rows, options, worker) for worker in range(options.workers))
    return [Share(part.batch(options.batch_size, pad), count) for part, count in parts]


def _part(data: Dataset, rows: int, options: Options, worker: int) -> tuple[Dataset, int]:
    if options.partition == "overlap":
        seed = np.random.SeedSequence([options.seed, worker]).generate_state(1)[0]
        return data.shuffle(int(seed)), rows
    if options.partition == "round_robin":
        return data.shard(options.workers, worker), len(range(worker, rows, options.workers))
    if options.partition == "random":
        data = data.shuffle(options.seed)
    size = -(-rows // options.workers)
    rest, left = data.skip(worker * size), max(rows - worker * size, 0)
    # The last share is left open, so that its worker notices a dataset that has grown.
    return (rest.take(size), size) if left > size else (rest, left)
