"""Divide a dataset's rows among workers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.data.pipeline.dataset import Dataset
from coterie.errors import CoterieError
from coterie.learn.paramserv.settings import Options


@dataclass(frozen=True)
class Run:
    """Rows in batches of one size, of which the last may be short."""

    batches: Dataset
    rows: int
    size: int

    @classmethod
    def of(cls, data: Dataset, rows: int, size: int, pad: Any) -> "Run":
        return cls(data.batch(size, pad), rows, size)

    @property
    def count(self) -> int:
        return -(-self.rows // self.size)

    def rows_in(self, batch: int) -> int:
        return min(self.size, self.rows - batch * self.size)


@dataclass(frozen=True)
class Share:
    runs: list[Run]
    steps: int  # batches in an epoch; past the last one, they wrap round
    rolls: bool = False  # whether an epoch starts where the one before ended

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self.runs)

    @property
    def count(self) -> int:
        return sum(run.count for run in self.runs)

    def locate(self, epoch: int, step: int) -> tuple[Run, int]:
        batch = (self.steps * epoch * self.rolls + step) % self.count
        for run in self.runs:
            if batch < run.count:
                break
            batch -= run.count
        return run, batch


def partitioned(data: Dataset, options: Options, pad: Any) -> list[Share]:
    rows = counted(data)
    parts = (_part(data, rows, options, worker) for worker in range(options.workers))
    runs = (Run.of(part, count, options.batch_size, pad) for part, count in parts)
    return [Share([run], run.count) for run in runs]


def counted(data: Dataset) -> int:
    if not isinstance(data, Dataset):
        raise CoterieError('The rows must be a Dataset, such as Dataset.from_arrays({"x": x}).')
    if data.batch_size != 1:
        raise CoterieError("The dataset is already in batches. Give its rows, and batch_size.")
    if not (rows := data.count()):
        raise CoterieError("The dataset has no rows to train on. Check its files and filters.")
    return rows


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
