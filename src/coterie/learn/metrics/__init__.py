"""How good a model's scores are. The label holder computes this alone."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from coterie.arrays import Flags, Floats
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.metrics import binary, multiclass, regression
from coterie.learn.metrics.common import Evaluation, Sample
from coterie.learn.scores import Scores

__all__ = ["ALONE", "Evaluation", "disclosure", "evaluate_scores"]

ALONE = "_alone"  # ends the name of a measure or table of the model without partners
LOSSES = {"logloss", "brier", "rmse", "mae", "deviance"}  # the measures where lower is better


def disclosure(label_holder: bool) -> Disclosure:
    if label_holder:
        return Disclosure(hidden=("The metrics: you compute them alone, and nothing is sent.",))
    return Disclosure()


def evaluate_scores(scores: Scores) -> Evaluation:
    """Measure `scores` on the rows that have a label and some weight."""
    if not isinstance(scores, Scores):
        raise CoterieError("Give evaluate the result of a model's `scores`, not of `predict`.")
    counted, notes = _counted_rows(scores)
    assert scores.truth is not None
    truth = scores.truth[counted]
    weight = np.ones(len(truth)) if scores.weight is None else scores.weight[counted]

    def measure(prediction: Floats) -> Evaluation:
        prediction = prediction[counted]
        if not np.isfinite(prediction).all():
            raise CoterieError(
                "Some predictions are infinite or not numbers, so they cannot be evaluated. "
                "Check the offsets, or train with a lower learning rate."
            )
        return _measure_for(scores)(Sample(truth, prediction, weight, scores.classes, scores.power))

    found = measure(scores.prediction)
    notes += found.notes
    if huge := [name for name, value in found.metrics.items() if not math.isfinite(value)]:
        notes += (f"Left out, as too large to compute: {', '.join(huge)}.",)
    found = replace(found, metrics=_finite(found.metrics), notes=notes)
    return found if scores.alone is None else _beside(found, measure(scores.alone))


def _measure_for(scores: Scores) -> Callable[[Sample], Evaluation]:
    if scores.classes is None:
        return regression.measure
    return binary.measure if scores.prediction.ndim == 1 else multiclass.measure


def _counted_rows(scores: Scores) -> tuple[Flags, tuple[str, ...]]:
    if scores.truth is None or not (known := ~np.isnan(scores.truth)).any():
        raise CoterieError(
            "None of the scored rows has a label, so there is nothing to evaluate against. "
            "Score a table that has labels, or leave out the evaluation."
        )
    counted = known if scores.weight is None else known & (scores.weight > 0)
    if not counted.any():
        raise CoterieError("Every labelled row has a weight of 0. Correct the `weight` column.")
    left_out = {"for want of a label": ~known, "for a weight of 0": known & ~counted}
    notes = [
        f"Left out {why}: {rows.sum():,} of {len(rows):,} rows."
        for why, rows in left_out.items()
        if rows.any()
    ]
    if scores.weight is not None:
        notes.append("Every measure and table counts each row by its weight.")
    return counted, tuple(notes)


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}


def _beside(joint: Evaluation, alone: Evaluation) -> Evaluation:
    """The joint model's evaluation, with what the partners added to the label holder's columns."""
    own = {name: value for name, value in _finite(alone.metrics).items() if name in joint.metrics}
    gains = [
        (joint.metrics[name] - value) * (-1 if name in LOSSES else 1) for name, value in own.items()
    ]
    comparison = pl.DataFrame(
        {
            "measure": list(own),
            "alone": list(own.values()),
            "joint": [joint.metrics[name] for name in own],
            "improvement": gains,
        }
    )
    metrics = joint.metrics | {name + ALONE: value for name, value in own.items()}
    curves = {name + ALONE: table for name, table in alone.tables.items() if name == "roc"}
    tables = {"comparison": comparison, **joint.tables, **curves}
    return replace(joint, metrics=metrics, tables=tables)
