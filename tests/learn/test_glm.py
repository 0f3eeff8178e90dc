"""GLMs on shares against statsmodels on the pooled table."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from glm_families import FAMILIES, each_family
from numpy.testing import assert_allclose
from parties import DEALER, run_parties
from samples import deal, mixed_frame, public_frame

from coterie import CoterieError
from coterie.learn.design import Design
from coterie.learn.glm import scoring, training
from coterie.learn.glm.model import Part
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.outcomes import Outcomes

TWO = {"bank": ["age", "visits"], "shop": ["spend", "score", "colour"]}
THREE = {"bank": ["age"], "shop": ["spend", "colour"], "air": ["visits", "score"]}


def fit(tables, dealer=True, traffic=None, **params):
    settings = GlmSettings(**params)
    work = dict.fromkeys(tables, lambda links: training.train(links, tables[links.name], settings))
    return run_parties(work, traffic, dealer)


def score(parts, tables, dealer=True):
    work = dict.fromkeys(
        tables, lambda links: scoring.score(links, tables[links.name], parts[links.name])
    )
    return run_parties(work, dealer=dealer)["bank"]


def pooled_terms(tables):
    return sm.add_constant(np.vstack([Design.of(t).standardised(t) for t in tables.values()]).T)


def reference(tables, family):
    table = tables["bank"]
    classes = sorted(set(table.texts(table.schema.label))) if family == "binomial" else None
    rows = Outcomes.of(table, classes, 1 if table.schema.exposure else None)
    model = sm.GLM(
        rows.y, pooled_terms(tables), FAMILIES[family], offset=rows.offset, var_weights=rows.weight
    )
    return model.fit(), rows


def assert_matches_statsmodels(tables, family, dealer):
    parts = fit(tables, dealer, family=family, coefficients=True)
    assert parts["bank"].manifest.converged and not parts["bank"].manifest.degenerate
    theirs, rows = reference(tables, family)
    ours = pl.concat([parts[name].coefficients() for name in tables])
    deviance = FAMILIES[family].deviance(
        rows.y, score(parts, tables, dealer).prediction, rows.weight
    )
    unit = rows.y.std() if family == "gaussian" else 1
    gap = np.abs(ours["standardised"].to_numpy() - theirs.params).max() / unit
    print(f"{family}: deviance {deviance / theirs.deviance - 1:+.1e}, coefficients {gap:.1e}")
    assert deviance == pytest.approx(theirs.deviance, rel=1e-4)
    assert gap < 0.002
    assert_allclose(ours["p_value"], theirs.pvalues, atol=0.005)
    errors = ours["standard_error"] * ours["standardised"] / ours["coefficient"]
    assert_allclose(errors, theirs.bse, rtol=0.01)


@pytest.mark.parametrize(("columns", "dealer"), [(TWO, False), (THREE, True)])
@each_family
def test_each_family_with_either_supply(family, label, roles, columns, dealer):
    frame = mixed_frame(800).with_columns(pl.col("age") * 1e9, pl.col("spend") * 1e-6 + 1e-3)
    assert_matches_statsmodels(deal(frame, label, roles, **columns), family, dealer)


@pytest.mark.parametrize("dealer", [True, False])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "tweedie"])
def test_public_tables(family, dealer):
    if family == "binomial":
        frame, label, roles = public_frame("credit_default"), "default.payment.next.month", {}
        names = frame.drop(label).columns
    else:
        frame = public_frame("car_claims")
        names = ["veh_value", "veh_body", "gender", "veh_age", "agecat", "area", "X_OBSTAT_"]
        frame = frame.with_columns(
            each=pl.col("claimcst0") / pl.col("numclaims"),
            rate=pl.col("claimcst0") / pl.col("exposure"),
        )
        label, roles = {
            "poisson": ("numclaims", {"exposure": "exposure"}),
            "gamma": ("each", {"weight": "numclaims"}),
            "tweedie": ("rate", {"weight": "exposure"}),
        }[family]
        frame = frame.filter(pl.col("clm") == 1) if family == "gamma" else frame
    frame = (
        frame
        if dealer
        else frame[:8000].filter(
            pl.len().over(names[1]) > 100 if family != "binomial" else pl.lit(True)
        )
    )
    assert_matches_statsmodels(
        deal(frame, label, roles, bank=names[0::2], shop=names[1::2]), family, dealer
    )


@pytest.mark.parametrize("dealer", [True, False])
@pytest.mark.parametrize(("family", "label"), [("binomial", "flag"), ("poisson", "claims")])
def test_sgd_comes_close(family, label, dealer):
    tables = deal(mixed_frame(2000), label, {} if dealer else {"weight": "years"}, **TWO)
    parts = fit(
        tables, dealer, family=family, solver="sgd", batch_size=250, learning_rate=0.5, max_iter=6
    )
    theirs, rows = reference(tables, family)
    deviance = FAMILIES[family].deviance(
        rows.y, score(parts, tables, dealer).prediction, rows.weight
    )
    assert deviance == pytest.approx(theirs.deviance, rel=0.01)


@pytest.mark.parametrize("solver", ["irls", "sgd"])
def test_alpha_is_scikit_learn_s(solver):
    from sklearn.linear_model import PoissonRegressor

    tables = deal(mixed_frame(1000), "cost", **TWO)
    params = {"batch_size": 1000, "learning_rate": 0.5, "max_iter": 30}
    parts = fit(tables, family="poisson", alpha=30, solver=solver, **params)
    x, y = pooled_terms(tables)[:, 1:], tables["bank"].numbers("cost")
    expected = PoissonRegressor(alpha=30, tol=1e-9).fit(x, y).predict(x)
    assert_allclose(score(parts, tables).prediction, expected, rtol=2e-3)


def test_saved_shares_score_alike_with_either_supply_and_show_nothing_alone(tmp_path):
    tables, fresh = (deal(mixed_frame(500, seed), "flag", **TWO) for seed in (0, 1))
    parts = fit(tables)
    for name, part in parts.items():
        part.save(tmp_path / name)
        assert part.coefficients() is None
        assert np.median(np.abs(part.share.view(np.int64))) > 2**58
    loaded = {name: Part.load(tmp_path / name) for name in tables}
    scores = score(parts, fresh)
    assert_allclose(score(loaded, fresh, dealer=False).prediction, scores.prediction, atol=1e-6)
    alone, _ = reference({"bank": tables["bank"]}, "binomial")
    assert_allclose(score(parts, tables).alone, alone.fittedvalues, atol=1e-4)


def test_collinear_columns_get_right_scores_and_no_standard_errors():
    frame = mixed_frame(600).with_columns(twin=pl.col("age") - pl.col("visits"))
    plain, doubled = (
        deal(frame, "flag", **TWO),
        deal(frame, "flag", bank=TWO["bank"], shop=[*TWO["shop"], "twin"]),
    )
    parts = fit(doubled, coefficients=True)
    assert parts["bank"].manifest.converged and parts["bank"].manifest.degenerate
    assert_allclose(
        score(parts, doubled).prediction, reference(plain, "binomial")[0].fittedvalues, atol=1e-3
    )
    found = pl.concat([part.coefficients() for part in parts.values()])
    assert found.filter(pl.col("standard_error").is_null())["term"].to_list() == [
        "age",
        "visits",
        "twin",
    ]


def test_separable_classes_are_told_apart():
    frame = mixed_frame(400).with_columns(flag=pl.col("age") + pl.col("spend") > 0)
    tables = deal(frame, "flag", **TWO)
    scores = score(fit(tables, max_iter=25), tables)
    assert ((scores.prediction > 0.5) == scores.truth).all()


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_a_rare_group_far_from_the_rest_needs_no_tuning(family):
    rng, rare = np.random.default_rng(0), np.arange(6000) < 30
    y = {
        "binomial": rng.random(6000) < np.where(rare, 0.7, 0.002),
        "poisson": rng.poisson(np.where(rare, 300, 0.05)),
        "gamma": rng.gamma(2, np.where(rare, 1e-3, 1e3)),
    }[family]
    tables = deal(pl.DataFrame({"rare": rare, "y": y}), "y", bank=[], shop=["rare"])
    parts = fit(tables, family=family)
    assert parts["bank"].manifest.converged
    assert_allclose(
        score(parts, tables).prediction[[0, -1]], [y[rare].mean(), y[~rare].mean()], rtol=0.02
    )


def test_rows_with_no_exposure_are_ignored_unless_they_have_claims():
    frame = mixed_frame(300).with_columns(
        years=pl.when(pl.col("claims") > 0)
        .then("years")
        .otherwise(pl.col("years") * (pl.col("age") > 0))
    )
    tables = deal(frame, "claims", {"exposure": "years"}, **TWO)
    scores = score(fit(tables), tables)
    assert (scores.prediction == 0).sum() == (frame["years"] == 0).sum() > 0
    assert scores.prediction.sum() == pytest.approx(frame["claims"].sum(), rel=1e-3)
    with pytest.raises(CoterieError, match="no exposure"):
        fit(
            deal(
                frame.with_columns(years=0.0 * pl.col("years") + (pl.col("age") > 0)),
                "claims",
                {"exposure": "years"},
                **TWO,
            )
        )


def test_failures_are_never_quiet():
    frame = mixed_frame(400)
    tables = deal(frame, "amount", **TWO)
    assert not fit(deal(frame, "flag", **TWO), max_iter=2)["shop"].manifest.converged
    with pytest.raises(CoterieError, match="left the fixed-point range"):
        fit(tables, solver="sgd", learning_rate=50, batch_size=50, max_iter=3)
    wild = deal(frame.with_columns(pl.col("spend") * 1e6), "amount", **TWO)
    with pytest.raises(CoterieError, match=r"'spend' is .* standard deviations"):
        score(fit(tables), wild)
    with pytest.raises(CoterieError, match="needs a dealer"):
        fit(deal(frame, "amount", **THREE), dealer=False)


def test_the_dealer_sees_shapes_and_nothing_else():
    def record(seed):
        traffic = {}
        fit(deal(mixed_frame(300, seed), "flag", **TWO), traffic=traffic, max_iter=2)
        return traffic

    first, second = record(0), record(1)
    for link, frames in first.items():
        if link[1] == DEALER:
            assert frames == second[link]
        else:
            assert list(map(len, frames)) == list(map(len, second[link]))
    assert first["bank", DEALER]
    assert len(first[DEALER, "shop"]) == 1  # its key


def test_rows_without_weight_change_no_standard_error():
    frame = mixed_frame(300)
    padded = pl.concat([frame, frame.with_columns(years=0.0)])
    fits = (
        fit(deal(f, "amount", {"weight": "years"}, **TWO), coefficients=True)
        for f in (frame, padded)
    )
    assert_allclose(*(parts["shop"].coefficients()["standard_error"] for parts in fits), rtol=1e-3)


def test_sgd_does_not_take_rare_positives_for_convergence():
    frame = mixed_frame(8000).with_columns(flag=pl.col("age").rank() > 7996)
    assert not fit(deal(frame, "flag", **TWO), solver="sgd", max_iter=2)["bank"].manifest.converged


def test_a_rare_marker_with_most_of_the_counts_stays_in_range():
    y = np.r_[4075, 1458, np.random.default_rng(0).poisson(0.5, 7998)]
    tables = deal(pl.DataFrame({"rare": np.arange(8000) < 2, "y": y}), "y", bank=[], shop=["rare"])
    assert score(fit(tables, family="poisson"), tables).prediction[0] == pytest.approx(
        2766.5, rel=0.01
    )


def test_as_many_terms_as_rows_give_no_standard_errors():
    parts = fit(deal(mixed_frame(3), "amount", bank=["age"], shop=["spend"]), coefficients=True)
    assert parts["shop"].coefficients()["p_value"].to_list() == [None]
