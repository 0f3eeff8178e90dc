"""Scores made by hand, for whatever measures them."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from coterie.learn.scores import Scores


def scores_of(truth, prediction, classes=("no", "yes"), **others):
    prediction = np.array(prediction, float)
    objective = "multi:softprob" if prediction.ndim == 2 else "binary:logistic"
    for name in {"weight", "alone"} & others.keys():
        others[name] = np.array(others[name], float)
    return Scores(
        ids=pl.DataFrame({"id": pl.int_range(len(prediction), eager=True).cast(pl.String)}),
        objective=objective if classes else "reg:squarederror",
        classes=classes and list(classes),
        prediction=prediction,
        truth=None if truth is None else np.array(truth, float),
        **others,
    )


def binary_scores(rows=2000, classes=("no", "yes"), column="income"):
    rng = np.random.default_rng(0)
    own, partner = rng.normal(size=(2, rows))
    probability = expit(own + partner - 2.5)
    parts = pl.DataFrame({"baseline": np.full(rows, -2.5), column: own, "shop": partner})
    truth = rng.random(rows) < probability
    return scores_of(truth, probability, classes, alone=expit(own - 2.2), contributions=parts)


def count_scores(rows=2000):
    rng = np.random.default_rng(0)
    own, partner = rng.normal(0, 0.5, size=(2, rows))
    mean, weight = np.exp(own + partner), rng.uniform(0.5, 2, rows)
    return scores_of(rng.poisson(mean), mean, None, power=1, alone=np.exp(own), weight=weight)


def multiclass_scores(rows=2000, classes=("a", "b", "c")):
    rng = np.random.default_rng(0)
    own, partner = rng.normal(size=(2, rows, len(classes)))
    truth = (2 * (own + partner) + rng.gumbel(size=own.shape)).argmax(axis=1)
    return scores_of(truth, softmax(2 * (own + partner), 1), classes, alone=softmax(own, 1))
