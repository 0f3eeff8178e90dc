"""Measures of a probability for each of several classes."""

import numpy as np
import polars as pl

from coterie.learn.metrics.common import Evaluation, Sample, ratio


def measure(sample: Sample) -> Evaluation:
    from sklearn import metrics as sk

    assert sample.classes is not None
    names, truth = sample.classes, sample.truth.astype(np.int64)
    common = {"labels": np.arange(len(names)), "sample_weight": sample.weight}
    confusion = sk.confusion_matrix(truth, sample.prediction.argmax(axis=1), **common)
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = ratio(2 * right, actual + predicted)
    metrics = {
        "accuracy": right.sum() / actual.sum(),
        "logloss": sk.log_loss(truth, sample.prediction, **common),
        "macro_f1": f1.drop_nulls().to_numpy().mean(),  # over the classes seen or predicted
    }
    classes = {
        "class": names,
        "weight": actual,
        "precision": ratio(right, predicted),
        "recall": ratio(right, actual),
        "f1": f1,
    }
    columns = {f"predicted_{name}": column for name, column in zip(names, confusion.T, strict=True)}
    tables = {
        "classes": pl.DataFrame(classes),
        "confusion": pl.DataFrame({"actual": names} | columns),
    }
    notes: tuple[str, ...] = ()
    if absent := int((actual == 0).sum()):
        notes = (f"No labelled row has {absent:,} of the {len(names):,} classes.",)
    return Evaluation(metrics, len(sample), tables, notes)
