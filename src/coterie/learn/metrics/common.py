"""What the measures of every kind of model take, give and share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from coterie.arrays import Floats

BUCKETS = 10


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # always finite: what these rows leave undefined is left out
    rows: int  # those with a label and some weight
    tables: dict[str, pl.DataFrame]  # null where undefined
    notes: tuple[str, ...] = ()  # what was left out, and why


@dataclass(frozen=True)
class Sample:
    """The rows to measure: each has a label, a finite prediction and a positive weight."""

    truth: Floats
    prediction: Floats
    weight: Floats
    classes: list[str] | None
    power: float | None

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def ranking(self) -> "Ranking":
        order = np.argsort(self.prediction)
        ranked, weight = self.prediction[order], self.weight[order]
        last = np.append(ranked[1:] != ranked[:-1], True)  # of each run of ties
        amounts = weight, weight * self.truth[order], weight * ranked
        return Ranking(ranked[last], *(np.append(0, np.cumsum(each)[last]) for each in amounts))

    def calibration(self) -> pl.DataFrame:
        """Mean prediction and label in buckets of equal weight, the lowest predictions first.

        Rows that tie across a boundary are shared out in proportion, so their order never matters.
        """
        ranking, count = self.ranking, min(BUCKETS, len(self))
        bounds = np.linspace(0, ranking.weight[-1], count + 1)
        size = bounds[1]
        slack = size * 1e-9  # rounding must not lend a bucket its neighbour's end
        return pl.DataFrame(
            {
                "bucket": np.arange(1, count + 1),
                "lowest": ranking.level_at(bounds[:-1] + slack),
                "highest": ranking.level_at(bounds[1:] - slack),
                "weight": np.full(count, size),
                "predicted": np.diff(np.interp(bounds, ranking.weight, ranking.predicted)) / size,
                "actual": np.diff(np.interp(bounds, ranking.weight, ranking.actual)) / size,
            }
        )


@dataclass(frozen=True)
class Ranking:
    """Running totals: entry i covers the rows below `levels[i]`, and one more entry covers all."""

    levels: Floats  # the distinct predictions, rising
    weight: Floats
    actual: Floats  # of weight × label
    predicted: Floats  # of weight × prediction

    def level_at(self, weight: Floats) -> Floats:
        return self.levels[np.searchsorted(self.weight[1:], weight)]


def ratio(top: Floats, bottom: Floats | float) -> pl.Series:
    """Null where there is nothing to divide by."""
    return pl.Series(top / np.where(bottom > 0, bottom, np.nan), nan_to_null=True)
