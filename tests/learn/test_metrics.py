import math
from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp
from scored import binary_scores, count_scores, multiclass_scores, scores_of
from sklearn import metrics as sk

from coterie.errors import CoterieError
from coterie.learn.metrics import evaluate_scores
from coterie.learn.metrics.binary import ROC_POINTS

pytestmark = pytest.mark.filterwarnings("error")
KINDS = [binary_scores, count_scores, multiclass_scores]


def measure(*arguments, **others):
    return evaluate_scores(scores_of(*arguments, **others))


def test_binary_metrics_match_a_hand_calculation():
    found = measure([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    logloss, brier = -math.log(0.9 * 0.6 * 0.35 * 0.8) / 4, (0.01 + 0.16 + 0.65**2 + 0.04) / 4
    assert found.metrics == pytest.approx(
        {"auc": 0.75, "ks": 0.5, "gini": 0.5, "logloss": logloss, "brier": brier, "accuracy": 0.75}
    )
    assert found.tables["roc"].rows() == [(0, 0), (0, 0.5), (0.5, 0.5), (0.5, 1), (1, 1)]


def test_auc_ks_and_thresholds_are_right_under_ties():
    scores = binary_scores(500)
    truth, tied = scores.truth == 1, scores.prediction.round(1)
    found = measure(truth, tied)
    pairs = np.sign(tied[truth, None] - tied[~truth])
    assert found.metrics["auc"] == pytest.approx((pairs.mean() + 1) / 2)
    assert found.metrics["ks"] == pytest.approx(ks_2samp(tied[truth], tied[~truth]).statistic)
    for row in found.tables["thresholds"].drop_nulls().iter_rows(named=True):
        flagged = tied >= row["threshold"]
        tn, fp, fn, tp = sk.confusion_matrix(truth, flagged).ravel()
        rates = tp / (tp + fp), tp / (tp + fn), fp / (fp + tn), sk.f1_score(truth, flagged)
        expected = flagged.mean(), *rates, (tp + tn) / 500, tp, fp, fn, tn
        assert list(row.values())[1:] == pytest.approx(expected)


def test_deciles_match_sorting_and_cutting():
    scores = binary_scores()
    order = np.argsort(-scores.prediction)
    truth, ranked = (each[order].reshape(10, -1) for each in (scores.truth, scores.prediction))
    tables = evaluate_scores(scores).tables
    lift = tables["lift"].to_dict(as_series=False)
    assert (lift["highest"], lift["lowest"]) == (list(ranked[:, 0]), list(ranked[:, -1]))
    assert lift["lift"] == pytest.approx(truth.mean(axis=1) / truth.mean())
    assert lift["cumulative_gain"] == pytest.approx(truth.sum(axis=1).cumsum() / truth.sum())
    assert lift["cumulative_lift"][1] == pytest.approx(truth[:2].mean() / truth.mean())
    assert tables["calibration"]["predicted"].to_list() == pytest.approx(ranked.mean(axis=1)[::-1])


def test_a_constant_score_has_no_lift_however_the_rows_are_ordered():
    found = measure([1] * 5 + [0] * 15, [0.3] * 20)
    assert found.tables["lift"]["lift"].to_list() == pytest.approx([1] * 10)
    assert (found.metrics["auc"], found.metrics["ks"]) == (0.5, 0)


def test_thresholds_reach_a_rare_class():
    scores = binary_scores()
    flagged = measure(scores.truth, scores.prediction / 100).tables["thresholds"]["flagged"]
    assert flagged[:9].to_list() == pytest.approx(np.arange(9, 0, -1) / 10, abs=0.02)


@pytest.mark.parametrize("make", KINDS)
def test_a_weight_counts_as_so_many_copies_of_the_row(make):
    scores, copies = make(200), np.random.default_rng(1).integers(0, 4, 200)
    weighted = evaluate_scores(replace(scores, weight=copies.astype(float)))
    names = "truth", "prediction", "alone"
    repeated = {name: getattr(scores, name).repeat(copies, axis=0) for name in names}
    plain = evaluate_scores(replace(scores, weight=None, **repeated))
    assert weighted.metrics == pytest.approx(plain.metrics)
    assert weighted.rows == np.count_nonzero(copies)
    for name, table in plain.tables.items():
        assert_frame_equal(weighted.tables[name], table)


@pytest.mark.parametrize("make", KINDS)
def test_the_model_without_partners_is_measured_beside_the_joint_one(make):
    scores = make()
    found = evaluate_scores(scores)
    alone = evaluate_scores(replace(scores, prediction=scores.alone, alone=None)).metrics
    assert {name: found.metrics[f"{name}_alone"] for name in alone} == alone
    for name, before, after, improvement in found.tables["comparison"].rows():
        assert (before, after) == (alone[name], found.metrics[name])
        assert improvement == abs(after - before)


@pytest.mark.parametrize("rows", [1, 2, 10])
@pytest.mark.parametrize("make", KINDS)
def test_very_few_rows_give_finite_figures(make, rows):
    found = evaluate_scores(make(rows))
    assert found.metrics and all(map(math.isfinite, found.metrics.values()))
    cells = [cell for table in found.tables.values() for row in table.rows() for cell in row]
    assert all(math.isfinite(cell) for cell in cells if isinstance(cell, float))


def test_regression_metrics_match_a_hand_calculation():
    found = measure([1, 2, 3], [1, 2, 5], None)
    assert found.metrics == pytest.approx({"rmse": math.sqrt(4 / 3), "mae": 2 / 3, "r2": -1})
    assert found.tables["calibration"]["predicted", "actual"].rows() == [(1, 1), (2, 2), (5, 3)]


def test_deviance_counts_a_row_without_exposure_as_free():
    found = measure([0, 2, 0], [0.5, 1, 0], None, power=1, weight=[1, 2, 1])
    assert found.metrics["deviance"] == pytest.approx((1 + 2 * 2 * (2 * math.log(2) - 1)) / 4)
    tweedie = measure([0, 4], [1, 1], None, power=1.5)
    assert tweedie.metrics["deviance"] == pytest.approx((4 + 4) / 2)


@pytest.mark.parametrize(("truth", "power"), [([-1, 1], 1), ([0, 1], 2)])
def test_an_impossible_label_leaves_out_the_deviance(truth, power):
    found = measure(truth, [1, 2], None, power=power)
    assert "deviance" not in found.metrics
    assert "no deviance" in found.notes[0]


def test_multiclass_measures_match_a_hand_calculation():
    likely = np.eye(4)[[0, 1, 1, 2]] * 0.6 + 0.1
    found = measure([0, 0, 1, 1], likely, ["actual", "b", "c", "d"])
    assert found.metrics == pytest.approx(
        {"accuracy": 0.5, "logloss": -math.log(0.07) / 2, "macro_f1": (2 / 3 + 1 / 2 + 0) / 3}
    )
    assert found.tables["confusion"].rows()[:2] == [("actual", 1, 1, 0, 0), ("b", 0, 1, 1, 0)]
    assert found.tables["classes"].rows()[2:] == [("c", 0, 0, None, 0), ("d", 0, None, None, None)]


def test_unlabelled_rows_are_left_out_and_counted():
    found = measure([0, np.nan, 1], [0.2, 0.99, 0.7])
    assert (found.rows, found.metrics["auc"]) == (2, 1)
    assert "1 of 3 rows" in found.notes[0]


@pytest.mark.parametrize(
    ("classes", "metrics", "absent"),
    [(("no", "yes"), {"logloss", "brier", "accuracy"}, "AUC"), (None, {"rmse", "mae"}, "R²")],
)
def test_a_constant_label_leaves_out_what_is_undefined(classes, metrics, absent):
    found = measure([1, 1], [0.0, 1.0], classes)
    assert found.metrics.keys() == metrics
    assert absent in found.notes[0]


@pytest.mark.parametrize(
    ("scores", "problem"),
    [
        (scores_of(None, [0.5]), "None of the scored rows has a label"),
        (scores_of([np.nan], [0.5]), "None of the scored rows has a label"),
        (scores_of([1], [0.5], weight=[0]), "weight of 0"),
        (scores_of([1], [np.inf], None), "infinite"),
        (np.array([0.5]), "a model's `scores`"),
    ],
)
def test_what_cannot_be_measured_is_refused(scores, problem):
    with pytest.raises(CoterieError, match=problem):
        evaluate_scores(scores)


def test_a_long_roc_curve_is_thinned_without_changing_its_area():
    found = evaluate_scores(binary_scores(20_000))
    false, true = found.tables["roc"]
    assert len(false) <= ROC_POINTS
    assert found.tables["roc"][[0, -1]].rows() == [(0, 0), (1, 1)]
    assert np.trapezoid(true, false) == pytest.approx(found.metrics["auc"], abs=1e-3)
