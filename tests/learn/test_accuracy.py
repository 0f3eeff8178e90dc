"""Sealed boosting against XGBoost on the pooled table."""

import numpy as np
import polars as pl
import pytest
import xgboost
from samples import PlainModel, deal, public_frame, score_sealed, train_sealed
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from coterie.learn.boost.binning import bin_edges
from coterie.learn.boost.settings import BoostSettings

PARAMS = {"n_estimators": 100, "max_depth": 5, "max_bin": 32, "learning_rate": 0.1}


def pooled_auc(features, y, train):
    model = xgboost.XGBClassifier(**PARAMS, n_jobs=1, enable_categorical=True)
    x = pooled(features)
    model.fit(x[:train], y[:train])
    return roc_auc_score(y[train:], model.predict_proba(x[train:])[:, 1])


def in_our_bins(features, train):
    for column in features.select(pl.exclude(pl.String)):
        edges = bin_edges(column[:train].cast(pl.Float64).to_numpy(), PARAMS["max_bin"])
        yield pl.Series(column.name, np.searchsorted(edges, column.to_numpy()))


@pytest.mark.parametrize(
    ("name", "label", "parties"),
    [
        ("credit_default", "default.payment.next.month", 2),
        ("adult", "income", 2),
        ("adult", "income", 3),
        ("bank_marketing", "y", 2),
    ],
)
def test_auc_is_that_of_pooled_xgboost(name, label, parties):
    frame = public_frame(name).sample(fraction=1, shuffle=True, seed=0)
    features, train = frame.drop(label), int(0.8 * len(frame))
    columns = {f"party{i}": features.columns[i::parties] for i in range(parties)}
    parts = train_sealed(deal(frame[:train], label, **columns), BoostSettings(**PARAMS))
    scores = score_sealed(parts, deal(frame[train:], label, **columns))
    ours = roc_auc_score(scores.truth, scores.prediction)

    y = (frame[label] == frame[label].max()).to_numpy()
    same_bins = pooled_auc(features.with_columns(in_our_bins(features, train)), y, train)
    own_bins = pooled_auc(features, y, train)
    print(f"{name}, {parties}: {ours:.4f}, XGBoost {same_bins:.4f}, on its bins {own_bins:.4f}")
    assert ours == pytest.approx(same_bins, abs=0.003)
    assert ours > own_bins - 0.003  # ours spend fewer bins on ties, which can only help


def pooled(frame):
    return frame.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()


def test_multiclass_accuracy_is_that_of_pooled_xgboost():
    frame = public_frame("dry_bean").sample(fraction=1, shuffle=True, seed=0)
    features, train, params = (
        frame.drop("Class"),
        int(0.8 * len(frame)),
        PARAMS | {"n_estimators": 50},
    )
    columns = {"bank": features.columns[0::2], "shop": features.columns[1::2]}
    # The twin grows the same trees bit for bit, in a fraction of the time.
    model = PlainModel(deal(frame[:train], "Class", **columns), BoostSettings(**params))
    y = frame["Class"].rank("dense").to_numpy() - 1
    ours = np.mean(
        model.predict(deal(frame[train:], "Class", **columns)).argmax(axis=1) == y[train:]
    )
    theirs = xgboost.XGBClassifier(**params, n_jobs=1).fit(features[:train], y[:train])
    theirs = theirs.score(features[train:], y[train:])
    print(f"dry_bean: sealed {ours:.4f}, XGBoost {theirs:.4f}")
    assert ours == pytest.approx(theirs, abs=0.005)


@pytest.mark.parametrize(
    ("objective", "label", "power"),
    [("count:poisson", "numclaims", 1), ("reg:tweedie", "claimcst0", 1.5)],
)
def test_deviance_is_that_of_pooled_xgboost(objective, label, power):
    frame = public_frame("car_claims").sample(fraction=1, shuffle=True, seed=0)
    columns = {
        "bank": ["veh_value", "gender", "agecat"],
        "shop": ["veh_body", "veh_age", "area", "X_OBSTAT_"],
    }
    train, params = (
        int(0.8 * len(frame)),
        PARAMS | {"objective": objective, "n_estimators": 30, "max_depth": 3},
    )
    fitting, test = (
        deal(part, label, {"exposure": "exposure"}, **columns)
        for part in (frame[:train], frame[train:])
    )
    y, exposure = frame[label].to_numpy(), frame["exposure"].to_numpy()
    ours = score_sealed(train_sealed(fitting, BoostSettings(**params)), test).prediction

    x = pooled(frame.select(*columns["bank"], *columns["shop"]))
    start = np.log(
        exposure
        * (y * exposure ** (1 - power))[:train].sum()
        / (exposure ** (2 - power))[:train].sum()
    )
    model = xgboost.XGBRegressor(**params, n_jobs=1, enable_categorical=True)
    theirs = model.fit(x[:train], y[:train], base_margin=start[:train]).predict(
        x[train:], base_margin=start[train:]
    )
    ours, theirs = (mean_tweedie_deviance(y[train:], mean, power=power) for mean in (ours, theirs))
    print(f"car_claims, {objective}: sealed {ours:.4f}, XGBoost {theirs:.4f}")
    assert ours < 1.005 * theirs
