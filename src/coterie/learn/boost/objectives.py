"""Losses, with their derivatives in the margin."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from coterie.arrays import Floats
from coterie.learn.boost.settings import ObjectiveName


class Objective(ABC):
    metric: ClassVar[str]

    @abstractmethod
    def start(self, y: Floats) -> float:
        """The best constant margin."""

    @abstractmethod
    def predict(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def loss(self, y: Floats, margin: Floats) -> float: ...


class Logistic(Objective):
    metric = "logloss"

    def start(self, y: Floats) -> float:
        return float(logit(y.mean()))

    def predict(self, margin: Floats) -> Floats:
        return expit(margin)

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        p = expit(margin)
        return p - y, np.maximum(p * (1 - p), 1e-16)

    def loss(self, y: Floats, margin: Floats) -> float:
        return float(np.mean(np.logaddexp(0, margin) - y * margin))


class SquaredError(Objective):
    metric = "rmse"

    def start(self, y: Floats) -> float:
        return float(y.mean())

    def predict(self, margin: Floats) -> Floats:
        return margin

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        return margin - y, np.ones_like(y)

    def loss(self, y: Floats, margin: Floats) -> float:
        return float(np.sqrt(np.mean((margin - y) ** 2)))


OBJECTIVES: dict[ObjectiveName, Objective] = {
    "binary:logistic": Logistic(),
    "reg:squarederror": SquaredError(),
}
