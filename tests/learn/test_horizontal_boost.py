import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from parties import run_parties
from samples import mixed_frame, public_frame
from sklearn.metrics import roc_auc_score

from coterie import Boost, CoterieError, Table
from coterie.app.party import acting_as
from coterie.crypto.secure_sum import SecureSum
from coterie.learn.boost.horizontal import levels
from coterie.store import checkpoints

FEATURES = ["age", "spend", "visits", "score", "colour"]


def sites_of(frame, count, label, columns=FEATURES, **roles):
    """Sites of very unequal sizes, in the frame's order."""
    cuts = (len(frame) * (np.arange(count + 1) / count) ** 2).astype(int)
    frame = frame.with_row_index("id")
    settings = {"id": "id", "label": label, "columns": columns, "layout": "horizontal", **roles}
    return {f"site{i}": Table(frame[cuts[i] : cuts[i + 1]], **settings) for i in range(count)}


def fit(tables, validation=None, traffic=None, folder=None, **settings):
    def play(links):
        model, name = Boost(**{"n_estimators": 4, "max_depth": 3} | settings), links.name
        with acting_as(links):
            if folder is None:
                return model.fit(tables[name], validation and validation[name])
            with checkpoints.keeping(folder / name, every=0):
                return model.fit(tables[name], validation and validation[name])

    return run_parties(dict.fromkeys(tables, play), traffic)


def for_xgboost(frame, model):
    frame = frame.select(column.name for column in model._columns).to_pandas()
    for name, known in model.categories_.items():
        frame[name] = pd.Categorical(frame[name].where(frame[name].isin(known)))
    return frame


TASKS = [
    ("flag", {}, {}),
    ("grade", {}, {}),
    ("amount", {"weight": "years"}, {"colsample_bytree": 0.6}),
    ("claims", {"exposure": "years"}, {}),
    ("flag", {"offset": "years"}, {"scale_pos_weight": 2, "monotone_constraints": {"age": -1}}),
    ("cost", {}, {"objective": "reg:tweedie"}),
    ("price", {}, {"objective": "reg:gamma", "gamma": 3}),
]


@pytest.mark.parametrize(("label", "roles", "settings"), TASKS)
def test_sites_grow_the_pooled_trees_and_xgboost_scores_them_alike(
    label, roles, settings, tmp_path
):
    frame = mixed_frame(1500).sort(label)  # so that most sites lack a class
    pooled = sites_of(frame, 1, label, **roles)
    expected = fit(pooled, **settings)["site0"].scores(pooled["site0"]).prediction
    for count in 3, 2:
        models = list(fit(sites_of(frame, count, label, **roles), **settings).values())
        first, *others = (model.scores(pooled["site0"]).prediction for model in models)
        for other in others:
            np.testing.assert_array_equal(other, first)
        if count == 3:
            np.testing.assert_allclose(first, expected, rtol=1e-9, atol=1e-9)
        else:  # the circuit rounds gains by about 3%, so it may prefer a neighbour
            assert np.corrcoef(first.ravel(), expected.ravel())[0, 1] > 0.98

    models[0].to_xgboost(tmp_path / "model.json")
    fresh = mixed_frame(500, seed=1).with_columns(pl.col("colour").replace("grey", "new"))
    fresh = fresh.with_columns(colour=pl.when(pl.col("age") < 1).then("colour"))
    margin = {"offset": fresh["years"], "exposure": fresh["years"].log()}.get(next(iter(roles), ""))
    rows = xgboost.DMatrix(
        for_xgboost(fresh, models[0]), base_margin=margin, enable_categorical=True
    )
    theirs = xgboost.Booster(model_file=tmp_path / "model.json").predict(rows)
    ours = models[0].scores(sites_of(fresh, 1, label, **roles)["site0"]).prediction
    np.testing.assert_allclose(theirs, ours, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("count", [2, 5])
def test_auc_on_skewed_sites_is_that_of_pooled_xgboost(count):
    frame = public_frame("adult").sample(fraction=1, shuffle=True, seed=0)
    test, train = frame[:10_000], frame[10_000:]
    lean = (train["income"] == ">50K").to_numpy() + np.random.default_rng(0).random(
        len(train)
    ) * 1.5
    settings = {"n_estimators": 30, "max_depth": 5, "max_bin": 32, "learning_rate": 0.3}
    model = fit(sites_of(train[np.argsort(lean)], count, "income", None), **settings)["site0"]
    ours = model.predict_proba(sites_of(test, 1, "income", None)["site0"])[:, 1]
    x = frame.drop("income").with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    y = (frame["income"] == ">50K").to_numpy()
    peer = xgboost.XGBClassifier(**settings, enable_categorical=True).fit(x[10_000:], y[10_000:])
    theirs = peer.predict_proba(x[:10_000])[:, 1]
    auc = roc_auc_score(y[:10_000], ours), roc_auc_score(y[:10_000], theirs)
    print(f"{count} sites: AUC {auc[0]:.4f}, pooled XGBoost {auc[1]:.4f}")
    assert auc[0] > auc[1] - 0.003


@pytest.mark.parametrize(("count", "metric"), [(2, "logloss"), (3, "logloss"), (3, "auc")])
def test_sites_stop_together_where_the_pooled_measure_is_best(count, metric):
    train = sites_of(mixed_frame(400), count, "flag")
    held_out = sites_of(mixed_frame(400, 1).sort("flag"), count, "flag")
    settings = {"n_estimators": 40, "learning_rate": 0.8, "early_stopping_rounds": 3}
    models = fit(train, held_out, eval_metric=metric, **settings)
    curves = [np.nan_to_num(m.history_[f"validation {metric}"]) for m in models.values()]
    pooled = np.average(curves, axis=0, weights=[len(rows) for rows in held_out.values()])
    best = 1 + (pooled.argmax() if metric == "auc" else pooled.argmin())
    assert {model.n_rounds_ for model in models.values()} == {best}
    assert len(pooled) == best + 3


def test_two_sites_open_no_histogram_and_no_count(monkeypatch):
    opened, plain = [], SecureSum._open
    monkeypatch.setattr(
        SecureSum, "_open", lambda self, *a: opened.append((a[0], len(a[1]))) or plain(self, *a)
    )
    fit(sites_of(mixed_frame(600), 2, "flag"), n_estimators=1)
    assert max(size for what, size in opened if what == "sums") == 2 * 4  # a pair for each node
    assert [size for what, size in opened if what == "totals"] == [1, 1]  # of rows, at each site


@pytest.mark.parametrize("count", [2, 3])
def test_a_run_that_a_site_left_goes_on_to_the_same_model(count, tmp_path, monkeypatch):
    tables = sites_of(mixed_frame(600), count, "grade")
    settings, roots, plain = {"n_estimators": 5, "subsample": 0.8}, [], levels.open_root
    unbroken = fit(tables, **settings)["site0"]

    def failing(level, sites):
        if sites.identity["party"] == "site1":
            roots.append(level)
            if len(roots) == 11:
                raise KeyboardInterrupt
        return plain(level, sites)

    monkeypatch.setattr("coterie.learn.boost.horizontal.training.open_root", failing)
    with pytest.raises(KeyboardInterrupt):
        fit(tables, folder=tmp_path, **settings)
    resumed = fit(tables, folder=tmp_path, **settings)["site0"]
    assert len(roots) == 11 + 2 * 3
    np.testing.assert_array_equal(resumed.predict_proba(tables), unbroken.predict_proba(tables))
    assert resumed.history_ == unbroken.history_

    tables["site0"] = tables["site0"].take(np.arange(50))
    fit(tables, folder=tmp_path, **settings)
    assert len(roots) == 17 + 5 * 3


def test_a_saved_model_scores_alone_with_contributions(tmp_path):
    tables = sites_of(mixed_frame(600), 3, "amount")
    model = fit(tables)["site1"]
    model.save(tmp_path)
    loaded, rows = Boost.load(tmp_path), Table(mixed_frame(50).with_row_index("id"), id="id")
    parts = loaded.contributions(rows).drop("id").sum_horizontal()
    np.testing.assert_allclose(parts, model.predict(rows))
    assert loaded.scores(tables).to_frame()["site"].unique().sort().to_list() == list(tables)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"flag": pl.lit("yes")}, {}, "never varies"),
        ({}, {"shared": True}, "Leave out `shared`"),
        ({}, {"monotone_constraints": {"site0": {"age": 1}}}, "no column 'site0'"),
        ({"flag": "grade"}, {"objective": "binary:logistic"}, "two values"),
    ],
)
def test_refusals(change, settings, message):
    with pytest.raises(CoterieError, match=message):
        fit(sites_of(mixed_frame(90).with_columns(**change), 3, "flag"), **settings)


@pytest.mark.parametrize(("least", "isolated"), [(10, True), (10.1, False)])
def test_two_sites_keep_min_child_weight_exactly(least, isolated):
    group = np.arange(400) % 40 == 0
    frame = pl.DataFrame({"x": group * 1.0, "z": np.arange(400) % 2, "y": group * 9.0})
    settings = {"objective": "reg:squarederror", "max_depth": 1, "min_child_weight": least}
    used = fit(sites_of(frame, 2, "y", None), **settings)["site0"].importances_
    assert (used["x"] > 0, used["z"] > 0) == (isolated, not isolated)
