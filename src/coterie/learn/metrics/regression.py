"""Measures of a predicted value."""

import numpy as np

from coterie.learn.metrics.common import Evaluation, Sample


def measure(sample: Sample) -> Evaluation:
    from sklearn import metrics as sk

    pair, weight = (sample.truth, sample.prediction), sample.weight
    metrics, notes = {}, []
    if sample.power is not None:
        if (deviance := _deviance(sample, sample.power)) is not None:
            metrics["deviance"] = deviance
        else:
            notes.append(
                "There is no deviance, because the model holds some label to be impossible: one "
                "below 0, of 0 under Gamma, or above 0 where the prediction is 0."
            )
    metrics["rmse"] = sk.root_mean_squared_error(*pair, sample_weight=weight)
    metrics["mae"] = sk.mean_absolute_error(*pair, sample_weight=weight)
    if sample.truth.min() < sample.truth.max():
        metrics["r2"] = sk.r2_score(*pair, sample_weight=weight)
    else:
        notes.append("There is no R², because every labelled row has the same value.")
    return Evaluation(metrics, len(sample), {"calibration": sample.calibration()}, tuple(notes))


def _deviance(sample: Sample, power: float) -> float | None:
    from sklearn.metrics import mean_tweedie_deviance

    # With no exposure, the prediction and the label are 0. That costs nothing, yet is refused.
    live = (sample.truth != 0) | (sample.prediction != 0)
    if not live.any():
        return 0.0
    truth, prediction, weight = sample.truth[live], sample.prediction[live], sample.weight[live]
    try:
        mean = mean_tweedie_deviance(truth, prediction, sample_weight=weight, power=power)
    except ValueError:
        return None
    return float(mean * np.sum(weight) / np.sum(sample.weight))
