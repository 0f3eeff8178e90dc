"""Measures of the positive class's probability."""

import numpy as np
import polars as pl

from coterie.arrays import Floats
from coterie.learn.metrics.common import Evaluation, Ranking, Sample, ratio

ROC_POINTS = 400


def measure(sample: Sample) -> Evaluation:
    from sklearn import metrics as sk  # a second to import, which a partner never pays

    truth, probability, weight = sample.truth, sample.prediction, sample.weight
    metrics = {
        "logloss": sk.log_loss(truth, probability, sample_weight=weight, labels=[0, 1]),
        "brier": sk.mean_squared_error(truth, probability, sample_weight=weight),
        "accuracy": np.average(truth == (probability > 0.5), weights=weight),
    }
    calibration = sample.calibration()
    tables = {"calibration": calibration, "thresholds": _thresholds(sample.ranking, calibration)}
    if np.ptp(truth) == 0:
        why = "There is no AUC, KS, Gini or lift, because every labelled row has the same class."
        return Evaluation(metrics, len(sample), tables, (why,))
    false, true, _ = sk.roc_curve(truth, probability, sample_weight=weight)
    auc = sk.auc(false, true)
    ranks = {"auc": auc, "ks": np.abs(true - false).max(), "gini": 2 * auc - 1}
    curves = {"roc": _roc(false, true), "lift": _lift(calibration)}
    return Evaluation(ranks | metrics, len(sample), curves | tables)


def _roc(false: Floats, true: Floats) -> pl.DataFrame:
    """Points evenly spaced along the curve, keeping both ends of any long stretch."""
    length = false + true  # rises from 0 to 2
    after = np.searchsorted(length, np.linspace(0, length[-1], ROC_POINTS // 2))
    kept = np.union1d(after, after[1:] - 1)
    return pl.DataFrame({"false_positive_rate": false[kept], "true_positive_rate": true[kept]})


def _lift(calibration: pl.DataFrame) -> pl.DataFrame:
    """The same buckets with the likeliest positives first."""
    rate, decile = pl.col("actual"), pl.int_range(1, pl.len() + 1)
    gain = rate.cum_sum() / rate.sum()
    return calibration.reverse().select(
        decile.alias("decile"),
        "lowest",
        "highest",
        "weight",
        positive_rate=rate,
        lift=rate / rate.mean(),
        cumulative_share=decile / pl.len(),
        cumulative_gain=gain,
        cumulative_lift=gain * pl.len() / decile,
    )


def _thresholds(ranking: Ranking, calibration: pl.DataFrame) -> pl.DataFrame:
    """What comes of flagging the rows at or above each threshold."""
    # Tenths alone would say little about a rare class, so each bucket adds a round value.
    near_buckets = [float(f"{lowest:.2g}") for lowest in calibration["lowest"][1:]]
    thresholds = np.union1d(np.arange(1, 10) / 10, near_buckets)
    below = np.searchsorted(ranking.levels, thresholds)
    total, positives = ranking.weight[-1], ranking.actual[-1]
    passed, missed = ranking.weight[below], ranking.actual[below]
    flagged, caught = total - passed, positives - missed
    return pl.DataFrame(
        {
            "threshold": thresholds,
            "flagged": flagged / total,
            "precision": ratio(caught, flagged),
            "recall": ratio(caught, positives),
            "false_positive_rate": ratio(flagged - caught, total - positives),
            "f1": ratio(2 * caught, flagged + positives),
            "accuracy": (caught + passed - missed) / total,
            "true_positives": caught,
            "false_positives": flagged - caught,
            "false_negatives": missed,
            "true_negatives": passed - missed,
        }
    )
