import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import PlainModel, deal, mixed_frame, score_sealed, train_sealed
from sklearn.metrics import log_loss, root_mean_squared_error

from coterie import CoterieError
from coterie.learn.boost import walk
from coterie.learn.boost.model import OWN, Part
from coterie.learn.boost.settings import BoostSettings

TWO = {"bank": ["age", "visits"], "shop": ["spend", "score", "colour"]}
THREE = {"bank": ["age"], "shop": ["spend", "colour"], "air": ["visits", "score"]}


def assert_same_arrays(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_array_equal(ours[name], theirs[name], err_msg=name)


@pytest.mark.parametrize(
    ("label", "rows", "columns", "params"),
    [
        ("flag", 5000, TWO, {}),
        ("amount", 3000, TWO, {"max_depth": 8, "max_bin": 256, "n_estimators": 2}),
        ("flag", 2000, THREE, {"gamma": 2.0, "min_child_weight": 10}),
        ("grade", 900, THREE, {"subsample": 0.6, "colsample_bytree": 0.5, "n_estimators": 2}),
        ("cost", 900, TWO, {"objective": "reg:tweedie", "monotone_constraints": {"spend": -1}}),
        ("amount", 10, TWO, {"min_child_weight": 0}),
        ("flag", 500, {"bank": [], "shop": ["spend"]}, {}),
        ("flag", 500, {"bank": ["age"], "shop": []}, {}),
    ],
)
def test_the_sealed_learner_equals_its_plain_twin(label, rows, columns, params):
    settings = BoostSettings(**{"n_estimators": 4} | params)
    tables = deal(mixed_frame(rows), label, **columns)
    fresh = deal(mixed_frame(300, seed=1), label, **columns)
    parts = train_sealed(tables, settings, validation=fresh)
    twin = PlainModel(tables, settings, validation=fresh)
    assert parts["bank"].manifest.target.history == twin.history
    assert_same_arrays(vars(parts["bank"].held), vars(twin.forest))
    assert_same_arrays(parts["bank"].splits.arrays(), twin.splits.arrays())
    for name, (splits, wins) in twin.partners.items():
        assert_same_arrays(parts[name].splits.arrays(), splits.arrays())
        assert_array_equal(parts[name].held, wins)
        assert (len(splits) > 0) == bool(columns[name])

    expected = twin.predict(fresh)
    assert_array_equal(score_sealed(parts, fresh).prediction, expected)


@pytest.mark.parametrize(
    ("label", "metric", "measure"),
    [("flag", "logloss", log_loss), ("amount", "rmse", root_mean_squared_error)],
)
def test_a_saved_model_scores_the_loss_that_was_logged(label, metric, measure, tmp_path):
    tables = deal(mixed_frame(2000), label, **TWO)
    for name, part in train_sealed(tables, BoostSettings(n_estimators=6)).items():
        part.save(tmp_path / name)
    parts = {name: Part.load(tmp_path / name) for name in tables}
    scores = score_sealed(parts, tables)
    logged = parts["bank"].manifest.target.history[f"train {metric}"]
    assert logged[-1] == pytest.approx(measure(scores.truth, scores.prediction), rel=1e-12)
    assert logged == sorted(logged, reverse=True)


def test_batching_never_changes_a_score(monkeypatch):
    tables = deal(mixed_frame(700), "flag", **TWO)
    twin = PlainModel(tables, BoostSettings(n_estimators=7))
    whole = twin.predict(tables)
    for lanes in (100, 1500):
        monkeypatch.setattr(walk, "_LANES", lanes)
        assert_array_equal(twin.predict(tables), whole)


@pytest.mark.parametrize("seed", range(6))
def test_a_partner_finds_nearly_the_gain_that_exact_arithmetic_does(seed):
    frame, settings = mixed_frame(300 * 3**seed, seed), BoostSettings(n_estimators=1, max_depth=1)
    columns = ["age", "spend", "score", "colour"]
    sealed = PlainModel(deal(frame, "amount", bank=[], shop=columns), settings).forest
    exact = PlainModel(deal(frame, "amount", bank=columns, shop=[]), settings).forest
    assert (sealed.owner[0], exact.owner[0]) == (OWN + 1, OWN)
    assert 0.95 * exact.gain[0] <= sealed.gain[0] <= exact.gain[0] * (1 + 1e-9)


@pytest.mark.parametrize("holder", ["bank", "shop"])
def test_a_small_group_at_either_end_is_found_but_never_below_the_least_weight(holder):
    x = np.repeat([0, 1, 2], [20, 60_000, 30])
    frame = pl.DataFrame({"x": x, "y": np.where(x == 0, 9.0, np.where(x == 2, -5.0, 0.0))})
    tables = deal(frame, "y", **{"bank": [], "shop": []} | {holder: ["x"]})
    for least, apart in [(20, x == 0), (21, x == 2), (31, x < 0)]:
        settings = BoostSettings(n_estimators=1, max_depth=1, min_child_weight=least)
        margins = PlainModel(tables, settings).predict(tables)
        assert_array_equal(margins != margins[100], apart)


def test_a_partner_finds_a_few_rows_among_a_million():
    rare = np.arange(2**20) % 200_000 == 7
    tables = deal(pl.DataFrame({"x": rare, "y": 1000.0 * rare}), "y", bank=[], shop=["x"])
    settings = BoostSettings(objective="reg:squarederror", n_estimators=1, max_depth=1)
    margins = PlainModel(tables, settings).predict(tables)
    assert_array_equal(margins > margins[0], rare)


@pytest.mark.parametrize("scale", [2.0**30, 2.0**-30])
def test_the_scale_of_the_label_does_not_matter(scale):
    frame, settings = mixed_frame(2000), BoostSettings(n_estimators=3, max_depth=3)
    small, large = (
        deal(frame.with_columns(pl.col("amount") * k), "amount", **TWO) for k in (1, scale)
    )
    assert_allclose(PlainModel(large, settings).predict(large) / scale,
                    PlainModel(small, settings).predict(small), rtol=1e-9)  # fmt: skip


def test_parts_of_different_runs_refuse_to_work_together():
    tables = deal(mixed_frame(200), "flag", **TWO)
    first, second = (train_sealed(tables, BoostSettings(n_estimators=1)) for _ in range(2))
    with pytest.raises(CoterieError, match="different model"):
        score_sealed({"bank": first["bank"], "shop": second["shop"]}, tables)
    with pytest.raises(CoterieError, match="Load your own part"):
        score_sealed({"bank": first["shop"], "shop": first["bank"]}, tables)


def test_a_damaged_part_is_refused(tmp_path):
    tables = deal(mixed_frame(200), "flag", **TWO)
    train_sealed(tables, BoostSettings(n_estimators=1))["bank"].save(tmp_path / "model")
    arrays = tmp_path / "model" / "part.safetensors"
    arrays.write_bytes(arrays.read_bytes()[:-1] + b"\x55")
    with pytest.raises(CoterieError, match="damaged"):
        Part.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (pl.lit("no"), {}, "same value in all 50"),
        (pl.col("colour"), {"objective": "binary:logistic"}, "two values"),
        (pl.when(pl.col("age") > 0).then("flag"), {}, "missing in"),
    ],
)
def test_unusable_labels_are_explained(change, params, message):
    tables = deal(mixed_frame(50).with_columns(flag=change), "flag", **TWO)
    with pytest.raises(CoterieError, match=message):
        train_sealed(tables, BoostSettings(**params))


def test_one_party_must_hold_the_label():
    with pytest.raises(CoterieError, match="but none does"):
        train_sealed(deal(mixed_frame(50), None, **TWO), BoostSettings())
