"""How a site goes through its own rows, so that sites of any size keep step.

Source: SystemDS's federated schemes and runtime balancing. Semi-honest. Only the counts that the
options need are opened, and each is over all sites: the total, the least or the greatest.
"""

from typing import Any

import numpy as np

from coterie.arrays import ceil_div
from coterie.crypto.secure_sum import SecureSum
from coterie.data.pipeline.dataset import Dataset
from coterie.learn.paramserv.partition import Run, Share
from coterie.learn.paramserv.settings import Options

_BITS = 40  # of a row count
_RESIZES_TO = {"replicate_to_max": "max", "subsample_to_min": "min", "balance_to_avg": "avg"}
_PACED_BY = {
    "spread": "avg",
    "scale_batch": "avg",
    "cycle_avg": "avg",
    "baseline": "min",
    "cycle_min": "min",
    "cycle_max": "max",
}


def needed(options: Options) -> tuple[bool, str | None]:
    """Whether the total of rows is opened, and which extreme, if any."""
    measure = _RESIZES_TO.get(options.scheme) or _PACED_BY.get(options.balance)
    return options.weighted or measure == "avg", None if measure == "avg" else measure


def extreme_unit(options: Options) -> int:
    """An extreme is opened in rows if a scheme resizes to it, and otherwise only in batches."""
    return 1 if options.scheme in _RESIZES_TO else options.batch_size


def open_counts(sums: SecureSum, rows: int, options: Options) -> dict[str, int]:
    counts, (total, extreme) = {}, needed(options)
    if total:
        counts["total"] = int(sums.open_total(np.array([rows], np.int64))[0])
        counts["avg"] = counts["total"] // options.workers
    if extreme:
        unit, flip = extreme_unit(options), (1 << _BITS) - 1 if extreme == "min" else 0
        own, found = ceil_div(rows, unit) ^ flip, 0
        for bit in reversed(range(_BITS)):
            found |= int(sums.open_any(np.array([own >= found | 1 << bit]))[0]) << bit
        counts[extreme] = (found ^ flip) * unit
    return counts


def possible_counts(counts: dict[str, int], rows: int, options: Options) -> bool:
    """Whether `open_counts` could have given these at a site with so many rows."""
    total, extreme = needed(options)
    names = ["total", "avg"] * total + ([extreme] if extreme else [])
    return (
        counts.keys() == set(names)
        and all(0 < count < 1 << _BITS for count in counts.values())
        and rows <= min(counts.get("total", rows), counts.get("max", rows))
    )


def balanced(data: Dataset, rows: int, counts: dict[str, int], options: Options, pad: Any) -> Share:
    size, balance, pace = options.batch_size, options.balance, _PACED_BY.get(options.balance)
    if options.scheme == "shuffle":
        data = data.shuffle(options.seed)
    elif measure := _RESIZES_TO.get(options.scheme):
        if (target := counts[measure]) > rows:
            data = data.concat(data.sample(target - rows, options.seed, replace=True))
        elif target < rows:
            data = data.sample(target, options.seed)
        rows, pace = target, None  # all sites now have as many
    steps = ceil_div(counts[pace] if pace else rows, size)
    if balance == "spread" and rows > steps and rows % steps:
        size, longer = divmod(rows, steps)
        cut = longer * (size + 1)
        head = Run.of(data.take(cut), cut, size + 1, pad)
        return Share([head, Run.of(data.skip(cut), rows - cut, size, pad)], steps)
    if balance in ("spread", "scale_batch"):
        size = ceil_div(rows, steps)
    return Share([Run.of(data, rows, size, pad)], steps, rolls=balance != "baseline")
