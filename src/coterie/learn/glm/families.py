"""Each family's derivatives, written once for shares and for plain arrays.

The label holder folds its labels, weights and offsets into a few numbers for each row, scaled so
that the loss starts with a curvature near 1 whatever the label's unit. The linear predictor `eta`
then starts from zero, and is what the model adds to the best constant.

Far from the optimum Newton's step can be huge, so `caution` (0 to 1) blends in a curvature that has
the same mean at the optimum, but under which no row asks for a step of more than about 2 / caution.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from coterie.arrays import Floats
from coterie.learn.glm.settings import FamilyName
from coterie.learn.objectives import Logistic, Objective, SquaredError, Total, Tweedie
from coterie.learn.outcomes import Outcomes
from coterie.mpc import functions
from coterie.mpc.fixed import BITS, Shared

Values = Any  # Shared, or Floats
_NOTHING = -1000.0  # stands for log(0)
_LARGEST_LOG = 8.0  # leaves room under exp's range for the model to move


@dataclass(frozen=True)
class Folded:
    """A prediction is link^-1(offset + start + scale * eta)."""

    inputs: Floats  # (Family.inputs, rows)
    start: float
    scale: float
    divisor: float  # of the summed loss: the total weight times the starting curvature
    squares_unit: float = 1.0  # of the first of `Family.squares`
    curvature: float = 1.0  # at the start, of the loss as it is scaled


class Family(ABC):
    inputs: int
    objective: Objective
    has_dispersion = True
    constant_curvature = False

    @abstractmethod
    def fold(
        self, rows: Outcomes, total: float, unit_curvature: bool, pooled: Total = np.asarray
    ) -> Folded:
        """Weights are scaled to add up to `total`, over all the rows that `pooled` adds."""

    @abstractmethod
    def derivatives(self, eta: Values, inputs: Values, caution: float) -> tuple[Values, Values]:
        """Minus the gradient, and the curvature: Fisher's at caution 0."""

    def quick_pull(self, eta: Shared, inputs: Shared, weighted: bool) -> Shared:
        """Minus the gradient from an unrounded `eta`, in as few rounds as will do for SGD."""
        pull: Shared = self.derivatives(eta.rescale(BITS), inputs, 0)[0]
        return pull

    def squares(self, eta: Values, inputs: Values) -> list[Values]:
        """Terms whose sums add up to Pearson's statistic."""
        raise NotImplementedError

    def _start(self, rows: Outcomes, pooled: Total) -> float:
        return float(self.objective.start(rows.y, rows.weight, rows.offset, pooled)[0])


class Gaussian(Family):
    inputs, objective, constant_curvature = 2, SquaredError(), True

    def fold(
        self, rows: Outcomes, total: float, unit_curvature: bool, pooled: Total = np.asarray
    ) -> Folded:
        start = self._start(rows, pooled)
        gap = np.where(rows.weight > 0, rows.y - rows.offset - start, 0)
        squares, divisor = pooled(np.array([rows.weight @ gap**2, rows.weight.sum()])).tolist()
        scale = float(np.sqrt(squares / divisor)) or 1.0
        return Folded(np.array([gap / scale, rows.weight * total / divisor]), start, scale, divisor)

    def derivatives(self, eta: Values, inputs: Values, caution: float) -> tuple[Values, Values]:
        return inputs[1] * (inputs[0] - eta), inputs[1]

    def squares(self, eta: Values, inputs: Values) -> list[Values]:
        return [inputs[1] * (inputs[0] - eta) * (inputs[0] - eta)]


class Binomial(Family):
    inputs, objective, has_dispersion = 3, Logistic(), False

    def fold(
        self, rows: Outcomes, total: float, unit_curvature: bool, pooled: Total = np.asarray
    ) -> Folded:
        start = self._start(rows, pooled)
        base = np.clip(start + rows.offset, _NOTHING, -_NOTHING)
        own = [rows.weight @ (expit(base) * expit(-base)), rows.weight.sum()]
        curvature, weight = pooled(np.array(own)).tolist()
        divisor = curvature if unit_curvature else weight
        inputs = np.array([rows.y, rows.weight * total / divisor, base])
        return Folded(inputs, start, 1.0, divisor, curvature=curvature / divisor)

    def derivatives(self, eta: Values, inputs: Values, caution: float) -> tuple[Values, Values]:
        y, weight, margin = inputs[0], inputs[1], eta + inputs[2]
        p = functions.sigmoid(margin) if isinstance(margin, Shared) else expit(margin)
        pull = weight * (y - p)
        # With c = caution / 2, this is (1 - c)·p(1 - p) + c·(y - p)², as y² = y.
        c = caution / 2
        return pull, weight * (p * ((1 - c) - (1 - 2 * c) * p - 2 * c * y) + c * y)

    def quick_pull(self, eta: Shared, inputs: Shared, weighted: bool) -> Shared:
        residual = inputs[0] - functions.rough_sigmoid(eta + inputs[2])
        return inputs[1] * residual if weighted else residual


class LogLink(Family):
    """The gradient is w·y·μ^(1-p) - w·μ^(2-p): a pull and a push, each one exponential."""

    inputs = 3

    def __init__(self, power: float) -> None:
        self.power, self.objective, self.has_dispersion = power, Tweedie(power), power != 1

    def fold(
        self, rows: Outcomes, total: float, unit_curvature: bool, pooled: Total = np.asarray
    ) -> Folded:
        start = self._start(rows, pooled)
        mean = np.exp(start + rows.offset)
        push = rows.weight * mean ** (2 - self.power)
        divisor = float(pooled(np.array([push.sum()]))[0])
        terms = push * total / divisor * (rows.y / mean) ** np.array([[1], [0], [2]])
        unit = max(float(terms[2].max()) / np.exp(_LARGEST_LOG), 1.0)
        terms[2] /= unit
        inputs = np.log(terms, out=np.full_like(terms, _NOTHING), where=terms > 0)
        if self.power in (1, 2):  # that term does not depend on eta
            inputs[int(self.power) - 1] = terms[int(self.power) - 1]
        return Folded(inputs, start, 1.0, divisor, unit)

    def derivatives(self, eta: Values, inputs: Values, caution: float) -> tuple[Values, Values]:
        pull, push = self._term(eta, inputs[0], 1), self._term(eta, inputs[1], 2)
        if not caution:
            return pull - push, push
        share = (1 - caution) * (self.power - 1) + caution / 2
        return pull - push, push + share * (pull - push)

    def squares(self, eta: Values, inputs: Values) -> list[Values]:
        pull, push = self._term(eta, inputs[0], 1), self._term(eta, inputs[1], 2)
        return [self._term(eta, inputs[2], 0), push - 2 * pull]

    def _term(self, eta: Values, given: Values, degree: int) -> Values:
        if degree == self.power:
            return given
        exponent = given + eta * (degree - self.power)
        if isinstance(exponent, Shared):
            return functions.exp(exponent)
        return np.exp(np.minimum(exponent, functions.EXP_RANGE[1]))


def family_of(name: FamilyName, power: float) -> Family:
    if name in ("gaussian", "binomial"):
        return Gaussian() if name == "gaussian" else Binomial()
    return LogLink({"poisson": 1, "gamma": 2}.get(name, power))


def caution_at(iteration: int) -> float:
    """It never reaches zero, which costs a little speed at the end and keeps every step bounded."""
    return max(0.5**iteration, 1 / 16)
