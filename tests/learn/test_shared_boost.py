from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from parties import run_parties
from samples import PlainModel, deal, mixed_frame, public_frame
from sklearn.metrics import roc_auc_score

from coterie.errors import CoterieError
from coterie.learn.boost.features import Features
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.shared import contest, grower, scoring, training, walk
from coterie.learn.boost.shared.model import Part
from coterie.learn.boost.shared.units import MARGIN_BITS, SUM_BITS
from coterie.learn.boost.task import Task
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import decode

TWO = {"shop": ["age", "visits"], "bank": ["spend", "score", "colour"]}
THREE = {"bank": ["age", "visits"], "air": ["spend"], "shop": ["score", "colour"]}
SMALL = {"n_estimators": 3, "max_depth": 2, "max_bin": 4, "learning_rate": 0.5}


def train(tables, dealer=True, traffic=None, **options):
    settings = BoostSettings(**SMALL | options)
    work = dict.fromkeys(tables, lambda links: training.train(links, tables[links.name], settings))
    return run_parties(work, traffic, dealer)


def score(parts, tables, dealer=True, traffic=None):
    work = dict.fromkeys(
        tables, lambda links: scoring.score(links, tables[links.name], parts[links.name])
    )
    scores, *others = run_parties(work, traffic, dealer).values()
    assert others == [None] * len(others)
    return scores


def exact(frame, label, columns, roles=None, **options):
    """The exact learner's predictions, from those columns in one place."""
    pooled = deal(frame, label, roles, pool=[name for names in columns for name in names])
    return PlainModel(pooled, BoostSettings(**SMALL | options)).predict(pooled)


def replay(parts, tables, settings):
    """Grow the same trees in plain: each split must be nearly the best, and each leaf exact.

    Near-ties may fall either way, and would change every later tree of an independent twin.
    """
    own = {name: Features(name, table, None, settings) for name, table in tables.items()}
    holder = next(iter(tables))
    task, nodes = Task.of(tables[holder], None, settings), 2**settings.max_depth - 1
    margin, penalty = task.target.start[0] + task.training.offset, settings.reg_lambda
    chosen = {}
    for name, part in parts.items():
        splits = part.held.splits
        x = splits.read(tables[name])[splits.feature]
        for i, place in enumerate(zip(*np.nonzero(part.held.owned), strict=True)):
            assert place not in chosen
            chosen[place] = splits.go_left(i, x[i])
    unit = parts[holder].manifest.target.scale
    leaves = unit * decode(sum(part.held.leaves for part in parts.values()), MARGIN_BITS)

    for tree in range(settings.n_estimators):
        weight = task.emphasis * own[holder].sampled_rows(tree)
        g, h = weight * np.array(task.objective.derivatives(task.training.y, margin))
        allowed = [
            f.matrix.column(j) for f in own.values() for j in f.permitted(tree)[0].nonzero()[0]
        ]
        inside = [np.ones(len(g), bool)]
        for node in range(nodes):
            rows, left = inside[node], chosen.get((tree, node), np.ones(len(g), bool))
            sides = np.array([[rows & side, rows & ~side] for side in [left, *allowed]])
            whole = (rows @ g) ** 2 / (rows @ h + penalty)
            gains = ((sides @ g) ** 2 / (sides @ h + penalty)).sum(axis=1) - whole
            gains[(sides @ h).min(axis=1) < settings.min_child_weight] = -np.inf
            # The circuit measures a gain plus this, to within a few percent.
            shift = whole * penalty / (rows @ h + 2 * penalty)
            taken = gains[0] if (tree, node) in chosen else settings.gamma
            assert taken >= settings.gamma
            assert taken + shift >= 0.93 * (gains.max() + shift) - 1e-6 * unit**2
            inside += list(sides[0])
        ends = np.array(inside[nodes:])
        expected = -settings.learning_rate * (ends @ g) / (ends @ h + penalty)
        assert_allclose(leaves[tree], expected, rtol=2e-3, atol=1e-3 * unit)
        margin = margin + leaves[tree] @ ends
    return task.objective.predict(margin[None])


def assert_like_the_twin(frame, label, columns, roles=None, dealer=True, **options):
    tables = deal(frame, label, roles, **columns)
    parts = train(tables, dealer, **options)
    scores = score(parts, tables, dealer)
    assert_allclose(scores.prediction, replay(parts, tables, BoostSettings(**SMALL | options)))
    return parts, scores


@pytest.mark.parametrize("label", ["flag", "amount"])
@pytest.mark.parametrize(("columns", "dealer"), [(TWO, False), (TWO, True), (THREE, True)])
def test_the_model_is_the_exact_learners(label, columns, dealer):
    frame = mixed_frame(400)
    _, scores = assert_like_the_twin(frame, label, columns, dealer=dealer)
    assert_allclose(scores.alone, exact(frame, label, list(columns.values())[:1]))
    pooled = exact(frame, label, columns.values())
    errors = [np.mean((p - scores.truth) ** 2) for p in (scores.prediction, pooled)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


@pytest.mark.parametrize(
    ("label", "roles", "options"),
    [
        ("flag", {"weight": "price", "offset": "years"}, {"scale_pos_weight": 3}),
        ("amount", {"weight": "cost", "offset": "price"}, {"reg_lambda": 500}),
        ("flag", None, {"min_child_weight": 25}),
        ("amount", None, {"min_child_weight": 100}),
        ("flag", None, {"gamma": 12}),
        ("flag", None, {"subsample": 0.5, "colsample_bytree": 0.5}),
        ("amount", None, {"max_depth": 6, "max_bin": 16}),
        ("amount", None, {"gamma": 600_000}),
        ("amount", None, {"gamma": 1e300}),
        ("flag", None, {"reg_lambda": 1e-12, "min_child_weight": 0}),
    ],
)
def test_settings_mean_what_they_do_in_the_exact_learner(label, roles, options):
    assert_like_the_twin(mixed_frame(400), label, TWO, roles, **options)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_labels_unit_is_free(unit):
    frame = mixed_frame(400).with_columns(pl.col("amount") * unit)
    assert_like_the_twin(frame, "amount", TWO)


@pytest.mark.parametrize("columns", [{"a": [], "b": TWO["bank"]}, {"a": TWO["bank"], "b": []}])
def test_a_party_may_have_no_features(columns):
    assert_like_the_twin(mixed_frame(400), "amount", columns)


def test_working_in_parts_changes_nothing(monkeypatch):
    monkeypatch.setattr(grower, "_ROWS", 1200)
    monkeypatch.setattr(walk, "_LANES", 1200)
    options = {"n_estimators": 1, "max_depth": 3, "min_child_weight": 20}
    assert_like_the_twin(mixed_frame(400), "amount", TWO, **options)


def test_a_node_with_no_useful_split_is_nobodys():
    frame = mixed_frame(400).with_columns(flag=pl.col("colour") == "blue")
    parts, _ = assert_like_the_twin(frame, "flag", TWO)
    assert not parts["shop"].held.owned.any()
    assert parts["bank"].held.owned.tolist() == [[True, False, False]] * 3
    assert parts["bank"].importances() == {"spend": 0, "score": 0, "colour": 3}


def test_division_holds_over_its_range():
    rng = np.random.default_rng(0)
    h = np.r_[2.0**-24, 1, 2 ** rng.uniform(-24, 0, 3000)]
    g = np.clip(h * rng.choice([-1, 1], len(h)) * 2 ** rng.uniform(-10, 15, len(h)), -4, 4)
    g, h = np.rint(np.array([g, h]) * 2**SUM_BITS) / 2**SUM_BITS

    def play(links):
        engine = engine_for(links)
        found = contest.divide(engine.public(g, SUM_BITS), engine.public(h, SUM_BITS))
        return [x.open_to_all("t") for x in found]

    ratio, inverse = run_parties(dict.fromkeys("ab", play), dealer=True)["a"]
    assert_allclose(ratio * h, g, atol=2**-25)
    assert_allclose(inverse * h, 1, atol=2**-25)


def test_saved_parts_score_exactly_the_same_with_either_supply(tmp_path):
    parts = train(deal(mixed_frame(300), "flag", **TWO))
    fresh = deal(mixed_frame(50, seed=1), "flag", **TWO)
    for name, part in parts.items():
        part.save(tmp_path / name)
    loaded = {name: Part.load(tmp_path / name) for name in parts}
    before, after = score(parts, fresh), score(loaded, fresh, dealer=False)
    assert_array_equal(after.prediction, before.prediction)
    assert_array_equal(after.alone, before.alone)
    assert (loaded["bank"].trees, loaded["bank"].manifest.target) == (3, None)

    part = parts["bank"]
    replace(part, held=replace(part.held, owned=~part.held.owned[1:])).save(tmp_path / "bad")
    with pytest.raises(CoterieError, match="damaged"):
        Part.load(tmp_path / "bad")


@pytest.mark.parametrize("dealer", [False, True])
def test_message_sizes_do_not_depend_on_labels(dealer):
    def sizes(flag):
        tables, traffic = deal(mixed_frame(200).with_columns(flag=flag), "flag", **TWO), {}
        score(train(tables, dealer, traffic, n_estimators=2), tables, dealer, traffic)
        return {pair: [len(frame) for frame in frames] for pair, frames in traffic.items()}

    assert sizes(pl.col("age") > 0) == sizes(pl.col("colour") == "red")


@pytest.mark.parametrize(
    ("label", "options", "named"),
    [
        ("grade", {}, "multi:softprob"),
        ("claims", {"objective": "count:poisson"}, "count:poisson"),
        ("flag", {"monotone_constraints": {"age": 1}}, "monotone_constraints"),
        ("flag", {"early_stopping_rounds": 2}, "early_stopping_rounds"),
        ("flag", {"max_delta_step": 1}, "max_delta_step"),
        ("flag", {"max_depth": 13}, "max_depth"),
    ],
)
def test_what_shared_trees_cannot_do_is_refused(label, options, named):
    tables = deal(mixed_frame(50), label, **TWO)
    with pytest.raises(CoterieError, match=named):
        training.check("shop", tables["shop"], BoostSettings(**options))
    with pytest.raises(CoterieError, match=named):
        train(tables, **options)


def test_auc_is_that_of_pooled_xgboost():
    label, rows = "default.payment.next.month", 6000
    frame = public_frame("credit_default").sample(16_000, shuffle=True, seed=0)
    x, y = frame.drop(label), frame[label].to_numpy()
    columns = {"bank": x.columns[0::2], "shop": x.columns[1::2]}
    options = {"n_estimators": 15, "max_depth": 3, "max_bin": 32, "learning_rate": 0.3}
    parts = train(deal(frame[:rows], label, **columns), **options)
    scores = score(parts, deal(frame[rows:], label, **columns))
    pooled = xgboost.XGBClassifier(**options, n_jobs=1).fit(x[:rows], y[:rows])
    theirs = roc_auc_score(y[rows:], pooled.predict_proba(x[rows:])[:, 1])
    ours = roc_auc_score(scores.truth, scores.prediction)
    print(f"shared {ours:.4f}, XGBoost {theirs:.4f}")
    assert ours == pytest.approx(theirs, abs=0.005)
