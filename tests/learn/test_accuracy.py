"""Sealed boosting against XGBoost on the pooled table."""

import numpy as np
import polars as pl
import pytest
import xgboost
from samples import deal, public_frame, score_sealed, train_sealed
from sklearn.metrics import roc_auc_score

from coterie.learn.boost.binning import bin_edges
from coterie.learn.boost.settings import BoostSettings

PARAMS = {"n_estimators": 100, "max_depth": 5, "max_bin": 32, "learning_rate": 0.1}


def pooled_auc(features, y, train):
    model = xgboost.XGBClassifier(**PARAMS, n_jobs=1, enable_categorical=True)
    pooled = features.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    model.fit(pooled[:train], y[:train])
    return roc_auc_score(y[train:], model.predict_proba(pooled[train:])[:, 1])


def in_our_bins(features, train):
    for column in features.select(pl.exclude(pl.String)):
        edges = bin_edges(column[:train].cast(pl.Float64).to_numpy(), PARAMS["max_bin"])
        yield pl.Series(column.name, np.searchsorted(edges, column.to_numpy()))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("credit_default", "default.payment.next.month"),
        ("adult", "income"),
        ("bank_marketing", "y"),
    ],
)
def test_auc_is_that_of_pooled_xgboost(name, label):
    frame = public_frame(name).sample(fraction=1, shuffle=True, seed=0)
    features, train = frame.drop(label), int(0.8 * len(frame))
    columns = {"bank": features.columns[0::2], "shop": features.columns[1::2]}
    parts = train_sealed(deal(frame[:train], label, **columns), BoostSettings(**PARAMS))
    scores = score_sealed(parts, deal(frame[train:], label, **columns))
    ours = roc_auc_score(scores.truth, scores.prediction)

    y = (frame[label] == frame[label].max()).to_numpy()
    same_bins = pooled_auc(features.with_columns(in_our_bins(features, train)), y, train)
    own_bins = pooled_auc(features, y, train)
    print(f"{name}: sealed {ours:.4f}, XGBoost {same_bins:.4f}, with its own bins {own_bins:.4f}")
    assert ours == pytest.approx(same_bins, abs=0.003)
    assert ours > own_bins - 0.003  # ours spend fewer bins on ties, which can only help
