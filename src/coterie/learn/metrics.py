"""How good a model's scores are. The label holder computes this alone."""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Floats
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.scores import Scores

ROC_POINTS = 400


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # always finite: what these rows leave undefined is left out
    rows: int  # those with a label
    roc: Floats | None = None  # (points, 2): false and true positive rates
    notes: tuple[str, ...] = ()  # what was left out, and why


def disclosure(label_holder: bool) -> Disclosure:
    if label_holder:
        return Disclosure(hidden=("The metrics: you compute them alone, and nothing is sent.",))
    return Disclosure()


def evaluate_scores(scores: Scores) -> Evaluation:
    """Measure `scores` on the rows whose label is known."""
    if scores.truth is None or not (known := ~np.isnan(scores.truth)).any():
        raise CoterieError(
            "None of the scored rows has a label, so there is nothing to evaluate against. "
            "Score a table that has labels, or leave out the evaluation."
        )
    truth, prediction = scores.truth[known], scores.prediction[known]
    notes: tuple[str, ...] = ()
    if not known.all():
        notes = (f"Left out for want of a label: {(~known).sum():,} of {len(known):,} rows.",)
    measure = _regression if scores.classes is None else _binary
    return measure(truth, prediction, notes)


def _binary(truth: Floats, probability: Floats, notes: tuple[str, ...]) -> Evaluation:
    from sklearn import metrics as sk  # a second to import, which a partner never pays

    metrics = {
        "logloss": float(sk.log_loss(truth, probability, labels=[0, 1])),
        "accuracy": float(sk.accuracy_score(truth, probability > 0.5)),
    }
    if np.ptp(truth) == 0:
        why = "There is no AUC or ROC curve, because every labelled row has the same class."
        return Evaluation(metrics, len(truth), notes=(*notes, why))
    roc = np.column_stack(sk.roc_curve(truth, probability)[:2])
    return Evaluation({"auc": float(sk.auc(*roc.T)), **metrics}, len(truth), _thin(roc), notes)


def _regression(truth: Floats, value: Floats, notes: tuple[str, ...]) -> Evaluation:
    from sklearn import metrics as sk

    metrics = {
        "rmse": float(sk.root_mean_squared_error(truth, value)),
        "mae": float(sk.mean_absolute_error(truth, value)),
    }
    if np.ptp(truth) == 0:
        why = "There is no R², because every labelled row has the same value."
        return Evaluation(metrics, len(truth), notes=(*notes, why))
    return Evaluation({**metrics, "r2": float(sk.r2_score(truth, value))}, len(truth), notes=notes)


def _thin(roc: Floats) -> Floats:
    """Points evenly spaced along the curve, keeping both ends of any long stretch."""
    length = roc.sum(axis=1)  # rises from 0 to 2
    after = np.searchsorted(length, np.linspace(0, 2, ROC_POINTS // 2))
    return roc.take(np.union1d(after, after[1:] - 1), axis=0)
