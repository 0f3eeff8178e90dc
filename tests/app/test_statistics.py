import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scored import binary_scores, count_scores, multiclass_scores, scores_of

from coterie import CoterieError, Table
from coterie.app.statistics import scorecard, stability, summary

pytestmark = pytest.mark.filterwarnings("error")


def table(label=None, **columns):
    frame = pl.DataFrame(columns, strict=False).with_row_index("id")
    return Table(frame, id="id", label=label)


def index_of(old, new):
    old, new = (np.maximum(np.divide(counts, sum(counts)), 1e-4) for counts in (old, new))
    return pytest.approx(((new - old) * np.log(new / old)).sum())


def test_a_summary_matches_a_hand_calculation():
    found = summary(
        table(
            x=[1, 2, 6, np.inf, None],
            empty=[None] * 5,
            huge=[1e200, 3e200, 2e200, None, None],
            town=["b", "a", "b", None, "c"],
            bad=[True, False, True, True, None],
            label="bad",
        )
    )
    x, empty, huge, town, bad = found.columns.rows()
    figures = 3, math.sqrt(7), 1, 1.1, 1.5, 2, 4, 5.6, 6
    assert x == pytest.approx(("x", "number", 4, 1, 4, 1, *figures))
    assert (empty[2:5], set(empty[6:])) == ((0, 5, 0), {None})
    assert huge[6:8] == pytest.approx((2e200, 1e200))
    assert (town[:5], bad[2:5]) == (("town", "text", 4, 1, 3), (4, 1, 2))
    towns = found.categories.filter(column="town").drop("column").rows()
    assert towns == [("b", 2, 0.4), ("a", 1, 0.2), ("c", 1, 0.2)]


def test_an_outlier_does_not_flatten_a_histogram():
    values = np.append(np.random.default_rng(0).normal(size=999), 1e12)
    low, high = np.sort(values)[[10, -11]]
    counts, _ = np.histogram(values.clip(low, high), 20)
    assert summary(table(x=values)).histograms["rows"].to_list() == counts.tolist()


def test_a_summary_lists_no_values_of_text_that_never_repeats():
    found = summary({"bank": table(name=[f"person {row}" for row in range(20)])})
    assert found["bank"].categories.is_empty()


def test_the_index_of_numbers_matches_a_plain_computation():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=1000), np.append(rng.normal(0.6, 1, 700), [np.inf, -np.inf])
    edges = [-np.inf, *np.sort(old)[199:-1:200] + 1e-12, np.inf]
    counts = [*np.histogram(new, edges)[0], 30]
    found = stability(table(x=old), table(x=[*new, *[None] * 30]), bins=5)
    assert found.bins["current_rows"].to_list() == counts
    assert found.columns.row(0)[:3] == ("x", index_of([200] * 5 + [0], counts), "shifted")


def test_missing_unseen_and_rare_categories_have_their_bins():
    rare = [f"z{number:02}" for number in range(60)]
    old, new = ["a"] * 30 + [None] * 10 + rare, ["a"] * 5 + ["z59", "new", "newer", None]
    bins = stability(table(x=old), table(x=new)).bins.filter(pl.col("current_rows") > 0)
    assert bins["bin", "reference_rows", "current_rows"].rows() == [
        ("a", 30, 5),
        ("(other)", 11, 1),
        ("(unseen)", 0, 2),
        ("(missing)", 10, 1),
    ]


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ([5] * 20, [3] * 20, ([0, 1], [1, 0])),
        ([0] * 12 + [1] * 8, [-1] * 12 + [1] * 8, ([0, 12, 8], [12, 0, 8])),
        ([0] * 98 + [1] * 2, [0] * 90 + [1] * 10, ([98, 2], [90, 10])),
        ([None] * 4, ["a", None], ([0, 1], [1, 1])),
        ([np.inf] * 4, [np.inf, None], ([1, 0], [1, 1])),
        (["01", "x"], ["01", "01"], ([1, 1], [2, 0])),
    ],
)
def test_awkward_columns_still_show_their_drift(old, new, counts):
    assert stability(table(x=old), table(x=new)).columns["psi"][0] == index_of(*counts)
    assert stability(table(x=old), table(x=old)).columns["psi"][0] == 0


def test_columns_are_matched_by_name_and_strays_are_named():
    old, new = table(a=[1, 2], b=[3, 4], c=[5, 6]), table(d=[0, 0], B=[3, 4], a=[1, 2])
    found = stability({"bank": old}, {"bank": new})["bank"]
    assert found.columns["column", "psi"].rows() == [("a", 0), ("b", 0)]
    assert [note[-2] for note in found.notes] == ["c", "d"]


def test_the_index_of_scores_is_that_of_their_predictions():
    old = binary_scores()
    new = replace(old, prediction=old.alone)
    plain = stability(table(prediction=old.prediction), table(prediction=new.prediction))
    assert stability(old, new).bins.equals(plain.bins)
    many = stability(multiclass_scores(), multiclass_scores()).columns
    assert many["column", "psi"].rows() == [(f"probability_{name}", 0) for name in "abc"]
    assert stability(None, None) is None


def test_points_rise_as_the_odds_against_the_positive_class_double():
    scores = scores_of(None, [1 / 51, 1 / 101, 1 / 26, 0, 1])
    points = scorecard(scores).points
    assert points[:3] == pytest.approx([600, 620, 580])
    assert np.isfinite(points).all() and points[4] < 0 < 1000 < points[3]
    limited = scorecard(scores, min_points=590, max_points=850).points
    assert limited == pytest.approx([600, 620, 590, 850, 590])
    scale = {"base_points": 100, "base_odds": 1, "pdo": 10, "favours": "positive"}
    assert scorecard(scores_of(None, [0.5, 0.8]), **scale).points == pytest.approx([100, 120])
    assert scorecard(None) is None


@pytest.mark.parametrize("limits", [{}, {"min_points": 520, "max_points": 600}])
def test_parts_add_up_to_the_points(limits):
    scores = binary_scores()
    card = scorecard(scores, **limits)
    assert card.points == pytest.approx(
        scorecard(replace(scores, contributions=None), **limits).points
    )
    frame = card.to_frame()
    assert frame.drop("id", "points").sum_horizontal().to_numpy() == pytest.approx(card.points)
    expected = scores.contributions["shop"].to_numpy() * -20 / math.log(2)
    assert frame["points_shop"].to_numpy() == pytest.approx(expected)


def test_bands_match_a_plain_computation():
    scores = replace(binary_scores(), weight=np.linspace(1, 3, 2000))
    card = scorecard(scores)
    assert card.bands["rows"].sum() == 2000
    for band in card.bands.filter(pl.col("rows") > 0).iter_rows(named=True):
        above = card.points >= band["from"]
        inside = above & (card.points < band["below"])
        assert band["cumulative_share"] == pytest.approx(np.average(above, weights=scores.weight))
        for name, rows in ("actual_rate", inside), ("cumulative_rate", above):
            rate = np.average(scores.truth[rows], weights=scores.weight[rows])
            assert band[name] == pytest.approx(rate)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: summary(pl.DataFrame()), "coterie.Table"),
        (lambda: stability(table(a=[1]), table(b=[1])), "no column in common"),
        (lambda: stability(table(a=[1]), binary_scores(5)), "two of a kind"),
        (lambda: stability({"a": table(a=[1])}, {"b": table(a=[1])}), "same parties"),
        (lambda: stability(count_scores(5), binary_scores(5)), "different things"),
        (lambda: stability(None, None, bins=1), "stability.bins"),
        (lambda: scorecard(count_scores(5)), "two classes"),
        (lambda: scorecard(multiclass_scores(5)), "two classes"),
        (lambda: scorecard(np.zeros(3)), "a model's `scores`"),
        (lambda: scorecard(None, pdo=0), "scorecard.pdo"),
        (lambda: scorecard(None, min_points=2, max_points=1), "below max_points"),
        (lambda: scorecard(replace(binary_scores(2), prediction=np.ones(2))), "do not add up"),
    ],
)
def test_bad_input_is_explained(call, problem):
    with pytest.raises(CoterieError, match=problem):
        call()
