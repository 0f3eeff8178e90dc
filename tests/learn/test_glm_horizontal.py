"""GLMs over sites with the same columns, against statsmodels on the pooled table."""

import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from glm_families import FAMILIES, each_family
from numpy.testing import assert_allclose
from parties import run_parties
from samples import mixed_frame

from coterie import CoterieError, Glm, Table
from coterie.crypto.secure_sum import SecureSum
from coterie.learn.design import Design
from coterie.learn.glm import scoring, training
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.outcomes import Outcomes
from coterie.mpc.group import Group
from coterie.net.identity import write_identity
from coterie.net.links import Links

FEATURES = ["age", "spend", "visits", "score", "colour"]
either = pytest.mark.parametrize("sites", [2, 3])


def table_of(frame, label, columns=FEATURES, **roles):
    frame = frame.with_row_index("id")
    return Table(frame, id="id", label=label, columns=columns, layout="horizontal", **roles)


def cut(frame, sites):
    """Very unequal parts, the first the smallest."""
    ends = (len(frame) * (np.arange(sites + 1) / sites) ** 3).astype(int)
    return {f"site{i}": frame[int(ends[i]) : int(ends[i + 1])] for i in range(sites)}


def spread(frame, sites, label, columns=FEATURES, **roles):
    return {n: table_of(part, label, columns, **roles) for n, part in cut(frame, sites).items()}


def fit(tables, dealer=False, **params):
    """One site's part, once all are seen to hold the same model."""
    settings = GlmSettings(**params)
    work = dict.fromkeys(tables, lambda links: training.train(links, tables[links.name], settings))
    first, *others = run_parties(work, dealer=dealer).values()
    for other in others:
        assert other.coefficients().equals(first.coefficients())
    return first


def predict(part, table):
    return scoring.score(Links(part.manifest.party, {}), table, part).prediction


def reference(table, family):
    classes = sorted(set(table.texts(table.schema.label))) if family == "binomial" else None
    rows, design = Outcomes.of(table, classes, table.schema.exposure and 1), Design.of(table)
    x = sm.add_constant(design.standardised(table).T)
    model = sm.GLM(rows.y, x, FAMILIES[family], offset=rows.offset, var_weights=rows.weight)
    return model.fit(), rows, design


def assert_matches_statsmodels(part, pooled, family):
    assert part.manifest.converged and not part.manifest.degenerate
    (theirs, rows, design), ours = reference(pooled, family), part.coefficients()
    assert ours["term"].to_list() == ["(intercept)", *design.names]
    deviance = FAMILIES[family].deviance(rows.y, predict(part, pooled), rows.weight)
    assert deviance == pytest.approx(theirs.deviance, rel=1e-5)
    unit = rows.y.std() if family == "gaussian" else 1
    assert_allclose(ours["standardised"], theirs.params, atol=0.002 * unit)
    errors = ours["standard_error"] * ours["standardised"] / ours["coefficient"]
    assert_allclose(errors, theirs.bse, rtol=0.005)


@pytest.mark.parametrize("sites", [2, 4])
@each_family
def test_each_family_on_skewed_sites_and_scales(family, label, roles, sites):
    frame = mixed_frame(800).sort(label)  # so the first site has one class, or only zeros
    frame = frame.with_columns(
        pl.col("age") + 1e9, pl.col("visits") * 1e9, pl.col("spend") * 1e-6, pl.col("amount") + 1e9
    )
    part = fit(spread(frame, sites, label, **roles), family=family, coefficients=True)
    assert_matches_statsmodels(part, table_of(frame, label, **roles), family)


@pytest.mark.parametrize(("sites", "dealer"), [(2, True), (5, False)])
def test_a_site_may_lack_categories_values_and_variety(sites, dealer):
    frame, row = mixed_frame(900).sort("colour"), pl.int_range(900)
    frame = frame.with_columns(
        age=pl.when(row >= 150).then("age"),
        spend=pl.when(row >= 300).then("spend").otherwise(2.5),
        same=0.1,
        empty=pl.lit(None, pl.Float64),
    )
    columns = [*FEATURES, "same", "empty"]
    tables = spread(frame, sites, "flag", columns)
    for table in tables.values():
        training.check(table, GlmSettings())
    part = fit(tables, dealer, coefficients=True)
    assert_matches_statsmodels(part, table_of(frame, "flag", columns), "binomial")


@either
def test_alpha_is_scikit_learn_s(sites):
    from sklearn.linear_model import PoissonRegressor

    pooled = table_of(frame := mixed_frame(600), "cost")
    part = fit(spread(frame, sites, "cost"), family="poisson", alpha=30)
    x = Design.of(pooled).standardised(pooled).T
    expected = PoissonRegressor(alpha=30, tol=1e-9).fit(x, frame["cost"]).predict(x)
    assert_allclose(predict(part, pooled), expected, rtol=2e-3)
    assert part.coefficients()["standard_error"].is_null().all()


@either
@pytest.mark.parametrize("alpha", [None, 0])
def test_collinear_columns_get_right_scores_and_no_standard_errors(sites, alpha):
    frame = mixed_frame(600).with_columns(twin=pl.col("age") - pl.col("visits"))
    plain, columns = ["age", "spend", "visits"], ["age", "spend", "visits", "twin"]
    part = fit(spread(frame, sites, "flag", columns), coefficients=True, alpha=alpha)
    assert part.manifest.converged and part.manifest.degenerate
    expected = reference(table_of(frame, "flag", plain), "binomial")[0].fittedvalues
    assert_allclose(predict(part, table_of(frame, "flag", columns)), expected, atol=1e-3)
    unsure = part.coefficients().filter(pl.col("standard_error").is_null())
    assert unsure["term"].to_list() == ["age", "visits", "twin"]


@either
def test_separable_classes_are_told_apart_with_a_warning(sites):
    frame = mixed_frame(400).with_columns(flag=pl.col("age") + pl.col("spend") > 0)
    part = fit(spread(frame, sites, "flag", ["age", "spend"]), max_iter=25)
    assert ((predict(part, table_of(frame, "flag")) > 0.5) == frame["flag"].to_numpy()).all()
    assert not part.manifest.converged or part.manifest.degenerate


@either
def test_a_rare_marker_with_most_of_the_counts_stays_in_range(sites):
    y = np.r_[40750, 14580, np.random.default_rng(0).poisson(0.5, 59_998)]
    frame = pl.DataFrame({"rare": np.arange(60_000) < 2, "y": y})
    part = fit(spread(frame, sites, "y", ["rare"]), family="poisson")
    found = predict(part, table_of(frame[:3], "y", ["rare"]))
    assert part.manifest.converged
    assert_allclose(found[1:], [27665, y[2:].mean()], rtol=0.01)


@either
def test_no_term_holds_an_extreme_or_describes_a_few_rows(sites):
    frame, row = mixed_frame(400), pl.int_range(400)
    frame = frame.with_columns(
        age=pl.when(row == 1).then(np.inf).when(row != 0).then("age"),
        lone=pl.when(row < 3).then("spend"),
    )
    design = fit(spread(frame, sites, "amount", ["age", "lone"])).manifest.design
    (term,) = design.terms
    ages = frame["age"][2:]
    assert (term.low, term.high) == pytest.approx(ages.mean() + np.array([-3, 3]) * ages.std(0))


def test_one_of_two_sites_keeps_back_a_lone_number():
    frame = mixed_frame(400).with_columns(age=pl.when(pl.int_range(400) >= 49).then("age"))
    number, gap = fit(spread(frame, 2, "amount", ["age"])).manifest.design.terms
    assert (number.mean, gap.mean) == pytest.approx((frame["age"][50:].mean(), 50 / 400))


def test_two_sites_sum_no_gradient_or_hessian(monkeypatch):
    def record(iterations):
        sums, opened = [], set()
        with monkeypatch.context() as patch:
            add, combine = SecureSum._open, Group.combine
            patch.setattr(SecureSum, "_open", lambda *a: sums.append(len(a[2])) or add(*a))
            patch.setattr(Group, "combine", lambda *a, **k: opened.add(a[1]) or combine(*a, **k))
            fit(spread(mixed_frame(200), 2, "flag", ["age", "spend"]), max_iter=iterations)
        return sorted(sums), {what for what in opened if not what.startswith(("masked", "and"))}

    (few, _), (many, opened) = record(1), record(50)
    assert few == many
    assert {what.rpartition(": ")[2] for what in opened} == {
        "flags",
        "step",
        "converged",
        "regular",
    }


@either
def test_failures_are_never_quiet(sites):
    frame = mixed_frame(200)
    tables = spread(frame, sites, "claims", ["age"])
    assert not fit(tables, family="poisson", max_iter=1).manifest.converged
    wild = table_of(frame.with_columns(pl.col("age") * 1e6), "claims")
    with pytest.raises(CoterieError, match="overflows"):
        predict(fit(tables, family="poisson"), wild)
    for value in "yes", 0, 0.1:
        with pytest.raises(CoterieError, match="nothing to learn"):
            fit(spread(frame.with_columns(y=pl.lit(value)), sites, "y", ["age"]))
    with pytest.raises(CoterieError, match="two values"):
        fit(spread(frame.sort("grade"), sites, "grade", ["age"]), family="binomial")


def test_check_finds_local_problems():
    frame = mixed_frame(50)
    for table, params, message in [
        (table_of(frame, "flag"), {"solver": "sgd"}, "gradient of a few rows"),
        (table_of(frame, "amount"), {"family": "gamma"}, "is negative"),
        (table_of(frame.with_columns(age=1e300), "flag"), {}, "'age' is beyond"),
        (table_of(frame, "claims", offset="amount"), {"family": "poisson"}, "as a logarithm"),
    ]:
        with pytest.raises(CoterieError, match=message):
            Glm(**params).check("site", table)
    with pytest.raises(CoterieError, match="at least 5 rows"):
        fit({"a": table_of(frame[:4], "flag"), "b": table_of(frame[4:], "flag")})


def test_python_fits_saves_and_scores_alone(tmp_path):
    pooled = table_of(frame := mixed_frame(400), "flag")
    tables = spread(frame, 2, "flag")
    model = Glm().fit(tables)
    expected = reference(pooled, "binomial")[0].fittedvalues
    assert_allclose(model.predict_proba(tables)[:, 1], expected, atol=1e-3)
    model.save(tmp_path)
    loaded = Glm.load(tmp_path / "site1")
    assert loaded.coefficients_.equals(model.coefficients_)
    assert (loaded.predict_proba(pooled) == model.predict_proba(pooled)).all()
    with pytest.raises(CoterieError, match="no contributions"):
        loaded.scores(pooled, contributions=True)


def test_a_job_file_with_three_sites(tmp_path):
    frame = mixed_frame(600).sort("flag")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f'address = "127.0.0.1:{probe.getsockname()[1]}", '
    parties, sources = ["[parties]"], ["[tables.rows]", 'layout = "horizontal"']
    for site, rows in cut(frame.with_row_index("id"), 3).items():
        write_identity(site, tmp_path)
        rows.select("id", "flag", *FEATURES).write_csv(tmp_path / f"{site}.csv")
        parties.append(f'{site} = {{ {address * (site == "site0")}certificate = "{site}.pem" }}')
        sources.append(f'{site} = {{ path = "{site}.csv", id = "id", label = "flag" }}')
    steps = [
        "[steps]",
        'model = { op = "glm", table = "rows", coefficients = true }',
        'scores = { op = "predict", model = "model", table = "rows" }',
    ]
    (tmp_path / "job.toml").write_text("\n".join(parties + sources + steps))
    command = [sys.executable, "-m", "coterie", "simulate", "job.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    theirs, results = reference(table_of(frame, "flag"), "binomial")[0], tmp_path / "results"
    scores = pl.concat(map(pl.read_csv, results.glob("*/scores/predictions.csv"))).sort("id")
    assert_allclose(scores["prediction"], theirs.fittedvalues, atol=1e-3)
    found = pl.read_csv(results / "site0/model/coefficients.csv")
    assert_allclose(found["p_value"], theirs.pvalues, atol=0.005)
    assert "Hessian summed over all sites" in (results / "site0/report.html").read_text()
