"""Objectives, weights, sampling, early stopping, constraints and contributions."""

import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from samples import PlainModel, deal, mixed_frame, score_sealed, train_sealed
from scipy.special import logit
from sklearn import metrics

from coterie import CoterieError, Table
from coterie.learn import woe
from coterie.learn.boost.features import Features
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.rules import replay_for_scoring

TWO = {"bank": ["age", "visits"], "shop": ["spend", "score", "colour"]}
NUMBERS = ["age", "spend", "score"]


def coarse_frame(rows):
    """So few distinct values that any binning keeps them all."""
    return mixed_frame(rows).with_columns(pl.col(NUMBERS).round().clip(-2, 2))


@pytest.mark.parametrize(
    ("label", "params"),
    [
        ("flag", {"objective": "binary:logistic", "scale_pos_weight": 3, "gamma": 4}),
        ("grade", {"objective": "multi:softprob"}),
        ("amount", {"objective": "reg:squarederror", "min_child_weight": 30, "reg_lambda": 5}),
        ("claims", {"objective": "count:poisson"}),
        ("price", {"objective": "reg:gamma"}),
        ("cost", {"objective": "reg:tweedie", "tweedie_variance_power": 1.3}),
    ],
)
def test_on_its_own_columns_the_label_holder_grows_xgboost_s_trees(label, params):
    frame, params = coarse_frame(2000), params | {"max_depth": 3, "learning_rate": 0.3}
    tables = deal(frame, label, {"weight": "years"}, bank=NUMBERS, shop=[])
    ours = PlainModel(tables, BoostSettings(n_estimators=5, **params))
    start = np.tile(ours.task.target.start, (len(frame), 1))
    x, y = frame.select(NUMBERS).to_numpy(), ours.task.training.y
    rows = xgboost.DMatrix(x, y, weight=frame["years"], base_margin=start)
    classes = {"num_class": 3} if label == "grade" else {}
    theirs = xgboost.train(params | classes | {"nthread": 1}, rows, 5).predict(rows)
    assert_allclose(ours.predict(tables), theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("label", "roles", "params", "measure"),
    [
        ("grade", {}, {}, metrics.log_loss),
        ("flag", {"offset": "years"}, {"eval_metric": "auc"}, metrics.roc_auc_score),
        ("claims", {"exposure": "years"}, {}, metrics.mean_poisson_deviance),
        ("price", {"weight": "years"}, {"objective": "reg:gamma"}, metrics.mean_gamma_deviance),
        (
            "cost",
            {},
            {"objective": "reg:tweedie"},
            lambda *a, **k: metrics.mean_tweedie_deviance(*a, **k, power=1.5),
        ),
    ],
)
def test_early_stopping_keeps_the_best_round_and_logs_what_the_model_scores(
    label, roles, params, measure
):
    tables, held_out = (deal(mixed_frame(400, seed), label, roles, **TWO) for seed in (0, 1))
    settings = BoostSettings(learning_rate=1, max_depth=3, early_stopping_rounds=2, **params)
    parts = train_sealed(tables, settings, validation=held_out)
    target = parts["bank"].manifest.target
    _, logged = target.history.values()
    assert len(logged) < 100
    assert parts["shop"].trees == parts["bank"].trees == (len(logged) - 2) * len(target.start)
    assert logged[-3] == (max if "eval_metric" in params else min)(logged)

    scores = score_sealed(parts, held_out, contributions=True)
    assert logged[-3] == pytest.approx(
        measure(scores.truth, scores.prediction, sample_weight=scores.weight)
    )
    margins = scores.contributions.to_numpy().reshape(400, len(target.start), -1).sum(axis=2)
    if label == "grade":
        assert_allclose(np.exp(margins) / np.exp(margins).sum(axis=1)[:, None], scores.prediction)
    else:
        assert_allclose(
            margins[:, 0], (logit if label == "flag" else np.log)(scores.prediction), atol=1e-9
        )


def test_contributions_name_own_columns_and_each_partner_once():
    frame = mixed_frame(1000).with_columns(idle=1.0)
    tables = deal(frame, "amount", bank=["age", "idle"], shop=["spend", "colour"], air=["score"])
    scores = score_sealed(train_sealed(tables, BoostSettings(n_estimators=5)), tables, None, True)
    parts = scores.contributions
    assert parts.columns == ["baseline", "age", "idle", "air", "shop"]
    assert not parts["idle"].to_numpy().any()
    assert np.corrcoef(parts["age"], frame["age"])[0, 1] > 0.8
    assert_allclose(parts.sum_horizontal(), scores.prediction)
    alone = {"bank": tables["bank"]}
    assert_array_equal(
        scores.alone, PlainModel(alone, BoostSettings(n_estimators=5)).predict(alone)
    )


def test_exposure_scales_predictions_and_rows_without_any_are_ignored():
    frame = coarse_frame(600)
    idle = frame[:50].with_columns(years=0.0, claims=pl.lit(0, pl.Int64))

    def tables(rows):
        return deal(rows, "claims", {"exposure": "years"}, bank=NUMBERS, shop=[])

    model, padded = (
        PlainModel(tables(f), BoostSettings(n_estimators=5))
        for f in (frame, pl.concat([frame, idle]))
    )
    expected = model.predict(tables(frame))
    assert_allclose(padded.predict(tables(frame)), expected)
    assert_allclose(model.predict(tables(frame.with_columns(pl.col("years") * 2))), 2 * expected)
    assert not model.predict(tables(idle)).any()


@pytest.mark.parametrize(
    "constraints", [{"age": -1, "spend": 1}, {"bank": {"age": -1}, "shop": {"SPEND": 1}}]
)
def test_constraints_hold_on_any_party_s_columns(constraints):
    frame = mixed_frame(1500).with_columns(
        y=(3 * pl.col("age")).sin() * (3 * pl.col("spend")).cos() + pl.col("spend") - pl.col("age")
    )
    tables = deal(frame, "y", **TWO)
    axis = pl.Series(np.linspace(-3, 3, 25))
    grid = axis.to_frame("age").join(
        axis.to_frame("spend"), how="cross", maintain_order="left_right"
    )
    grid = deal(
        grid.join(frame[:1].drop("age", "spend"), how="cross", maintain_order="left"), "y", **TWO
    )

    def steps(**params):
        surface = (
            PlainModel(tables, BoostSettings(n_estimators=30, learning_rate=0.5, **params))
            .predict(grid)
            .reshape(25, 25)
        )
        return -np.diff(surface, axis=0), np.diff(surface, axis=1)

    assert all(step.min() < -0.1 for step in steps())
    for step in steps(monotone_constraints=constraints):
        assert step.min() >= -1e-12
        assert step.max() > 0.1


def test_private_constraints_stay_with_their_owner():
    tables, traffic = deal(mixed_frame(200), "flag", **TWO), {}
    settings = BoostSettings(n_estimators=1, monotone_constraints={"shop": {"spend": 1}})
    parts = train_sealed(tables, settings, traffic)
    assert b"spend" not in b"".join(traffic["shop", "bank"])
    assert "spend" not in parts["bank"].manifest.model_dump_json()


def test_samples_follow_the_seed_and_the_party_s_own_data():
    def draws(seed, data_seed=0):
        table = deal(mixed_frame(4000, data_seed), "flag", bank=[*NUMBERS, "colour"])["bank"]
        own = Features(
            "bank", table, None, BoostSettings(subsample=0.3, colsample_bytree=0.5, seed=seed)
        )
        columns = [set(own.matrix.feature[own.permitted(tree)[0]]) for tree in range(20)]
        return own.sampled_rows(0), columns

    rows, columns = draws(0)
    assert rows.mean() == pytest.approx(0.3, abs=0.03)
    assert {len(sample) for sample in columns} == {2}
    assert set.union(*columns) == {0, 1, 2, 3}
    assert_array_equal(draws(0)[0], rows)
    assert not np.array_equal(draws(1)[0], rows)
    assert not np.array_equal(draws(0, data_seed=1)[0], rows)


def test_a_partner_s_tree_uses_only_its_sampled_columns():
    tables = deal(mixed_frame(1000), "amount", bank=[], shop=[*NUMBERS, "colour"])
    splits, wins = PlainModel(
        tables, BoostSettings(n_estimators=8, colsample_bytree=0.25)
    ).partners["shop"]
    used = [
        set(features) for features in np.split(splits.feature, np.cumsum(wins.sum(axis=1))[:-1])
    ]
    assert {len(features) for features in used} == {1}
    assert len(set.union(*used)) > 1


@pytest.mark.parametrize("holder", ["bank", "shop"])
@pytest.mark.parametrize("like", [0.0, 1.0])
def test_missing_values_learn_their_direction(holder, like):
    frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, None] * 50, "y": [0.0, 0.0, 1.0, like] * 50})
    tables = deal(frame, "y", **{"bank": [], "shop": []} | {holder: ["x"]})
    model = PlainModel(tables, BoostSettings(n_estimators=1, max_depth=1, learning_rate=1))
    low, _, high, missing = model.predict(tables)[:4]
    assert low < high
    assert missing == (high if like else low)


@pytest.mark.parametrize(
    ("label", "roles", "params", "message"),
    [
        ("amount", {}, {"objective": "count:poisson"}, "is negative in"),
        ("cost", {}, {"objective": "reg:gamma"}, "try Tweedie"),
        ("flag", {"exposure": "years"}, {"objective": "binary:logistic"}, "log link"),
        ("grade", {"offset": "years"}, {}, "An offset does not go with multi"),
        ("amount", {}, {"eval_metric": "auc"}, "'auc' does not go"),
        ("amount", {}, {"objective": "multi:softprob"}, "at most 100"),
        ("flag", {}, {"early_stopping_rounds": 3}, "Name a `validation` table"),
        ("flag", {}, {"monotone_constraints": {"spent": 1}}, "no party has a column 'spent'"),
        ("flag", {}, {"monotone_constraints": {"colour": 1}}, "is text"),
        ("flag", {}, {"monotone_constraints": {"shap": {"spend": 1}}}, "Did you mean 'shop'"),
    ],
)
def test_settings_that_cannot_work_are_explained(label, roles, params, message):
    with pytest.raises(CoterieError, match=message):
        train_sealed(deal(mixed_frame(150), label, roles, **TWO), BoostSettings(**params))


def test_scored_rows_must_be_combined_as_the_training_rows_were():
    frame = mixed_frame(200).with_row_index("id")
    bank = Table(frame, id="id", label="flag", columns=["age"])
    orders = {"id": "id", "columns": ["spend"], "duplicates": "first"}
    summed = Table(pl.concat([frame, frame]), **orders, combine={"spend": "sum"})
    parts = train_sealed({"bank": bank, "shop": summed}, BoostSettings(n_estimators=1))
    assert len(score_sealed(parts, {"bank": bank, "shop": summed}).prediction) == 200
    with pytest.raises(CoterieError, match="'spend' was the sum"):
        score_sealed(parts, {"bank": bank, "shop": Table(frame, **orders)})


def test_a_constraint_may_name_a_column_that_a_rule_dropped():
    tables = deal(mixed_frame(200), "flag", **TWO)
    tables["shop"] = replay_for_scoring(tables["shop"], [{"rule": "drop", "columns": ["spend"]}])
    settings = BoostSettings(n_estimators=1, monotone_constraints={"spend": 1})
    assert list(train_sealed(tables, settings)["shop"].importances()) == ["score", "colour"]


def test_a_constraint_on_a_woe_encoded_column_is_refused():
    table = deal(mixed_frame(200), "flag", **TWO)["bank"]
    encoded = woe.preview(table, woe.WoeSettings(encode=True), None)
    with pytest.raises(CoterieError, match="loses its order"):
        Features("bank", encoded, None, BoostSettings(monotone_constraints={"age": 1}))
