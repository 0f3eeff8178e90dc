"""The label holder's inputs, in units that keep every sum over rows in the fixed-point range.

The weights and 2λ add up to at most 1, and a regression's first residuals have a weighted mean
square of 1. So H + 2λ and the sum of |g| are at most 1 whatever the data. The units stay private.
"""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Floats
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.task import Task

SUM_BITS = 34  # fraction bits of weights, of g and h, and of their sums
MARGIN_BITS = 24  # of margins and leaves
GAIN_BITS = 30
LEAST_PENALTY = -24  # λ is at least this power of two
_FARTHEST_START = 2.0**20  # of a logistic margin, whose gradient stopped changing long before


@dataclass(frozen=True)
class Inputs:
    """A partner gives zeros for all of these."""

    y: Floats
    margin: Floats
    weight: Floats
    penalty: float = 0.0
    least_weight: float = 0.0
    least_gain: float = 0.0
    scale: float = 1.0

    @classmethod
    def zeros(cls, rows: int) -> "Inputs":
        return cls(*np.zeros((3, rows)))

    @classmethod
    def of(cls, task: Task, settings: BoostSettings) -> "Inputs":
        # A power of two, so that whole weights stay exact and can tie with min_child_weight.
        unit = 2.0 ** -np.ceil(np.log2(task.emphasis.sum() + 2 * settings.reg_lambda))
        y, margin = task.training.y, task.target.start[0] + task.training.offset
        weight, scale = unit * task.emphasis, 1.0
        if task.target.objective == "reg:squarederror":
            y, margin = np.where(weight > 2.0 ** -(SUM_BITS + 1), y - margin, 0), np.zeros(len(y))
            scale = float(np.sqrt(np.average(y**2, weights=weight))) or 1.0
        return cls(
            y / scale,
            np.clip(margin, -_FARTHEST_START, _FARTHEST_START),
            weight,
            penalty=max(unit * settings.reg_lambda, 2.0**LEAST_PENALTY),
            # The floors rule out an empty side, and a gain that is only rounding.
            least_weight=np.clip(unit * settings.min_child_weight, 2.0 ** (1 - SUM_BITS), 1),
            least_gain=np.clip(unit * settings.gamma / scale**2, 2.0**-GAIN_BITS, 8),
            scale=scale,
        )
