"""Losses, with XGBoost's derivatives. A margin is (outputs, rows); only softmax has several."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy

from coterie.arrays import Floats

MetricName = Literal["logloss", "mlogloss", "auc", "rmse", "mae", "deviance"]

Total = Callable[[Floats], Floats]  # adds sums over own rows to those over any other site's

_FLATTEST = 1e-16
_POISSON_STEP = 0.7


class Objective(ABC):
    metric: MetricName
    power: float | None = None  # of the variance, under a log link
    max_delta_step = np.inf

    @abstractmethod
    def start(self, y: Floats, weight: Floats, offset: Floats, total: Total = np.asarray) -> Floats:
        """The best constant margin for each output."""

    @abstractmethod
    def predict(self, margin: Floats) -> Floats:
        """(rows,), or (rows, classes)."""

    @abstractmethod
    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def loss(self, y: Floats, margin: Floats, weight: Floats) -> float: ...


class Logistic(Objective):
    metric = "logloss"

    def start(self, y: Floats, weight: Floats, offset: Floats, total: Total = np.asarray) -> Floats:
        ones, zeros, shift, size = total(np.array([y, 1 - y, offset, np.abs(offset)]) @ weight)
        start = np.log(ones / zeros) - shift / (ones + zeros)
        for _ in range(30 if size else 0):
            g, h = total(np.array(self.derivatives(y, start + offset)) @ weight)
            start -= np.clip(g / h, -1, 1)
        return np.array([start])

    def predict(self, margin: Floats) -> Floats:
        return np.asarray(expit(margin[0]))

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            p = 1 / (1 + np.exp(-margin))  # several times as fast as `expit`
        return p - y, np.maximum(p * (1 - p), _FLATTEST)

    def loss(self, y: Floats, margin: Floats, weight: Floats) -> float:
        against = (1 - 2 * y) * margin[0]
        losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        return float(np.average(losses, weights=weight))


class Softmax(Objective):
    metric = "mlogloss"

    def __init__(self, classes: int = 0) -> None:
        self._classes = classes

    def start(self, y: Floats, weight: Floats, offset: Floats, total: Total = np.asarray) -> Floats:
        logs = np.log(total(np.bincount(y.astype(np.int64), weight, self._classes).astype(float)))
        return np.asarray(logs - logs.mean())

    def predict(self, margin: Floats) -> Floats:
        return softmax(margin, axis=0).T

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        p = softmax(margin, axis=0)
        return p - (y == np.arange(len(p))[:, None]), np.maximum(2 * p * (1 - p), _FLATTEST)

    def loss(self, y: Floats, margin: Floats, weight: Floats) -> float:
        logs = log_softmax(margin, axis=0)[y.astype(np.int64), np.arange(len(y))]
        return -float(np.average(logs, weights=weight))


class SquaredError(Objective):
    metric = "rmse"

    def start(self, y: Floats, weight: Floats, offset: Floats, total: Total = np.asarray) -> Floats:
        return total(np.array([weight @ (y - offset)])) / total(np.array([weight.sum()]))

    def predict(self, margin: Floats) -> Floats:
        return margin.ravel()

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        return margin - y, np.ones_like(margin)

    def loss(self, y: Floats, margin: Floats, weight: Floats) -> float:
        return float(np.sqrt(np.average((margin[0] - y) ** 2, weights=weight)))


class Tweedie(Objective):
    """Poisson at power 1, and Gamma at power 2."""

    metric = "deviance"
    power: float

    def __init__(self, power: float) -> None:
        self.power = power
        # Unlike XGBoost we cap Gamma's steps too: far above its labels, Newton's step is huge.
        self.max_delta_step = _POISSON_STEP if power == 1 else 5.0

    def start(self, y: Floats, weight: Floats, offset: Floats, total: Total = np.asarray) -> Floats:
        pull, push = (total(np.array([weight @ term])) for term in self._terms(y, offset))
        return np.asarray(np.log(pull / push))

    def predict(self, margin: Floats) -> Floats:
        return np.exp(margin.ravel())

    def derivatives(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        pull, push = self._terms(y, margin)
        h = (self.power - 1) * pull + (2 - self.power) * push
        return push - pull, h * np.exp(_POISSON_STEP) if self.power == 1 else h

    def loss(self, y: Floats, margin: Floats, weight: Floats) -> float:
        p, mean = self.power, self.predict(margin)
        if p == 1:
            half = xlogy(y, y / mean) - y + mean
        elif p == 2:
            half = np.log(mean / y) + y / mean - 1
        else:
            pull, push = self._terms(y, margin[0])
            half = y ** (2 - p) / ((1 - p) * (2 - p)) - pull / (1 - p) + push / (2 - p)
        return 2 * float(np.average(half, weights=weight))

    def _terms(self, y: Floats, margin: Floats) -> tuple[Floats, Floats]:
        return y * np.exp((1 - self.power) * margin), np.exp((2 - self.power) * margin)
