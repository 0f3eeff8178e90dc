import math

import numpy as np
import polars as pl
import pytest

from coterie.errors import CoterieError
from coterie.learn.metrics import ROC_POINTS, evaluate_scores
from coterie.learn.scores import Scores


def measure(truth, prediction, classes=("no", "yes")):
    return evaluate_scores(
        Scores(
            ids=pl.DataFrame({"id": [str(row) for row in range(len(prediction))]}),
            objective="binary:logistic" if classes else "reg:squarederror",
            classes=classes and list(classes),
            prediction=np.array(prediction, float),
            label=None,
            truth=None if truth is None else np.array(truth, float),
        )
    )


def test_binary_metrics_match_a_hand_calculation():
    found = measure([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    logloss = -math.log(0.9 * 0.6 * 0.35 * 0.8) / 4
    assert found.metrics == pytest.approx({"auc": 0.75, "logloss": logloss, "accuracy": 0.75})
    assert found.roc.tolist() == [[0, 0], [0, 0.5], [0.5, 0.5], [0.5, 1], [1, 1]]


def test_regression_metrics_match_a_hand_calculation():
    found = measure([1, 2, 3], [1, 2, 5], classes=None)
    assert found.metrics == pytest.approx({"rmse": math.sqrt(4 / 3), "mae": 2 / 3, "r2": -1})
    assert found.roc is None


def test_unlabelled_rows_are_left_out_and_counted():
    found = measure([0, np.nan, 1], [0.2, 0.99, 0.7])
    assert (found.rows, found.metrics["auc"]) == (2, 1)
    assert "1 of 3 rows" in found.notes[0]


@pytest.mark.parametrize(
    ("classes", "metrics", "absent"),
    [(("no", "yes"), {"logloss", "accuracy"}, "AUC"), (None, {"rmse", "mae"}, "R²")],
)
def test_a_constant_label_leaves_out_what_is_undefined(classes, metrics, absent):
    found = measure([1, 1], [0.0, 1.0], classes)
    assert found.metrics.keys() == metrics
    assert all(map(math.isfinite, found.metrics.values()))
    assert absent in found.notes[0]


@pytest.mark.parametrize("truth", [None, [np.nan]])
def test_scores_without_labels_are_refused(truth):
    with pytest.raises(CoterieError, match="None of the scored rows has a label"):
        measure(truth, [0.5])


def test_a_long_roc_curve_is_thinned_without_changing_its_area():
    rng = np.random.default_rng(0)
    probability = rng.random(20_000)
    found = measure(rng.random(20_000) < probability, probability)
    assert len(found.roc) <= ROC_POINTS
    assert found.roc[[0, -1]].tolist() == [[0, 0], [1, 1]]
    area = np.trapezoid(found.roc[:, 1], found.roc[:, 0])
    assert area == pytest.approx(found.metrics["auc"], abs=1e-3)
