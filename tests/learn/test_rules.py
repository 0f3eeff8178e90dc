import json
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from samples import mixed_frame
from scipy.stats import chi2_contingency

import coterie
from coterie import CoterieError, Rules, Table
from coterie.learn.rules import replay_for_scoring, sql, text_columns, validate

RULES = [
    {"rule": "derive", "name": "load", "sql": "spend / 3 + IF(colour = 'red', AGE, 0)"},
    {"rule": "fill"},
    {"rule": "bin", "columns": "age", "method": "chimerge", "bins": 4},
    {"rule": "one_hot"},
    {"rule": "scale", "columns": ["spend", "score", "visits"]},
    {"rule": "drop", "columns": ["visits"]},
]


@pytest.fixture(scope="module")
def frame():
    return mixed_frame(300).drop("amount").with_row_index("id")


def table(label=None, **columns):
    return Table(pl.DataFrame(columns, strict=False).with_row_index("id"), id="id", label=label)


def after(rule, x, **settings):
    return coterie.prepare(table(x=x), [{"rule": rule, **settings}])[0].frame.drop("id")


@pytest.mark.parametrize(
    ("x", "settings", "filled"),
    [
        ([1, 1, 2, 8, np.inf], {"method": "mean"}, 3),
        ([1, 1, 2, 8], {}, 1.5),
        ([2, 1, 1, 8], {"method": "mode"}, 1),
        ([1, 2], {"value": -1}, -1),
        (["b", "a", "b"], {}, "b"),
        (["b", "a"], {"value": "none"}, "none"),
        (["b", "a"], {"method": "mean"}, None),
        ([], {}, 0),
    ],
)
def test_fill(x, settings, filled):
    assert after("fill", [*x, None], **settings)["x"].to_list() == [*x, filled]


def test_scale():
    x = np.array([1e9, 2e9, 6e9])
    assert_allclose(after("scale", x)["x"], (x - x.mean()) / x.std())
    scaled = after("scale", [1, 2, 5, None, np.inf], method="min_max")["x"]
    assert scaled.to_list() == [0, 0.25, 1, None, np.inf]
    assert after("scale", [0.1] * 7)["x"].to_list() == [0] * 7


def test_one_hot_gives_zeros_for_missing_and_unseen_values():
    _, rules = coterie.prepare(table(x=["b", "a", None]), [{"rule": "one_hot"}])
    new = coterie.apply(rules, table(x=["a", "c", None, "b"])).frame.drop("id")
    assert new.to_dict(as_series=False) == {"x=a": [1, 0, 0, 0], "x=b": [0, 0, 0, 1]}
    assert after("one_hot", [f"n{i}" for i in range(200)]).width == 0


@pytest.mark.parametrize(
    ("x", "settings", "expected"),
    [
        ([1, 2, 3, 100, None], {"bins": 2}, [1, 1, 2, 2, None]),
        ([0, 5, 6, 10, -np.inf], {"bins": 2, "method": "width"}, [1, 1, 2, 2, 1]),
        ([0, 1, 8, 9, 20], {"bins": 4, "method": "width", "min_bin_size": 2}, [1, 1, 2, 2, 2]),
        ([-np.inf, 0, np.inf], {}, [1, 2, 3]),
        ([7, 7], {"method": "width"}, [1, 1]),
        ([None, None], {}, [None, None]),
        (["a", "b", "b", "c", None], {"bins": 2, "columns": "x"}, [2, 1, 1, 2, None]),
    ],
)
def test_bins(x, settings, expected):
    binned, rules = coterie.prepare(table(x=x), [{"rule": "bin", **settings}])
    assert binned.frame["x"].to_list() == expected
    assert validate(json.loads(json.dumps(rules.columns, allow_nan=False))) == binned.rules


def test_chimerge_equals_the_textbook():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 15, 3000)
    y = rng.random(3000) < 0.3 + 0.2 * np.sin(x / 2)
    groups = [[value] for value in range(15)]
    while len(groups) > 4:
        counts = [np.bincount(y[np.isin(x, group)]) for group in groups]
        pairs = [counts[at : at + 2] for at in range(len(groups) - 1)]
        at = np.argmin([chi2_contingency(pair, correction=False).statistic for pair in pairs])
        groups[at] += groups.pop(at + 1)
    rule = {"rule": "bin", "method": "chimerge", "bins": 4}
    _, rules = coterie.prepare(table("y", x=x, y=y), [rule])
    assert rules.columns[0]["edges"] == [group[-1] + 0.5 for group in groups[:-1]]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ln(x)", [0, None, None]),
        ("x IS NOT DISTINCT FROM 1", [1, 0, 0]),
        (
            "CASE WHEN (\"x\" > 0) THEN 'it''s (select)' ELSE '--' END",
            ["it's (select)", "--", "--"],
        ),
        ("x IN (-1, 2.5e3)", [0, 1, None]),
        ("2", [2, 2, 2]),
    ],
)
def test_derive(sql, expected):
    assert after("derive", [1, -1, None], name="result", sql=sql)["result"].to_list() == expected


@pytest.mark.parametrize(
    "sql",
    [
        "x IN (SELECT x FROM read_csv('FILE'))",
        "(FROM read_csv('FILE'))",
        "x /* ' */ + (SELECT 1) /* ' */",
        "x -- comment",
        "E'\\'' || (SELECT 1) || ''",
        "$$a$$",
        "\"read_csv\"('FILE')",
        "x - avg(x)",
        "x = ANY(x)",
        "abs(x) OVER (ORDER BY x)",
        "random()",
        "current_date",
        "columns('.*')",
    ],
)
def test_an_expression_sees_one_row_and_nothing_else(sql, tmp_path, monkeypatch):
    sql = sql.replace("FILE", str(tmp_path / "other.csv"))
    monkeypatch.setattr(pl, "sql_expr", lambda sql: pytest.fail("Polars saw it"))
    with pytest.raises(CoterieError, match=r"not allowed|Cannot read"):
        after("derive", [1], name="z", sql=sql)
    with pytest.raises(CoterieError, match=r"not allowed|Cannot read"):
        validate([{"rule": "derive", "name": "z", "sql": sql, "columns": {}}])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"rule": "fil"}, "rule 1: unknown rule 'fil'. Did you mean 'fill'?"),
        ({"rule": "fill", "colums": []}, "Did you mean 'columns'?"),
        ({"rule": "fill", "method": "meen"}, "Did you mean 'mean'?"),
        ({"rule": "fill", "method": "constant"}, "`value` goes with"),
        ({"rule": "fill", "columns": "age", "value": "x"}, "holds numbers"),
        ({"rule": "scale", "columns": "agee"}, "Did you mean 'age'?"),
        ({"rule": "scale", "columns": "colour"}, "holds text"),
        ({"rule": "drop", "columns": "flag"}, "only features"),
        ({"rule": "derive", "name": "id", "sql": "1"}, "only features"),
        ({"rule": "derive", "name": "z", "sql": "FLAG = 'yes'"}, "from the label 'flag'"),
        ({"rule": "derive", "name": "z", "sql": "colour > 1"}, "Cannot evaluate"),
        ({"rule": "derive", "name": "z", "sql": "age +"}, "Cannot evaluate"),
    ],
)
def test_a_mistake_is_named(frame, rule, message):
    with pytest.raises(CoterieError, match=re.escape(message)):
        coterie.prepare(Table(frame, id="id", label="flag"), [rule])


def test_saved_rules_give_a_row_the_same_alone_or_in_a_batch(frame, tmp_path):
    fitted, rules = coterie.prepare(Table(frame, id="id", label="flag"), RULES)
    rules.save(tmp_path)
    assert (tmp_path / "rules/manifest.json").stat().st_mode & 0o077 == 0
    assert Rules.load(tmp_path) == rules
    alone = [coterie.apply(tmp_path, Table(frame[i], id="id", label="flag")) for i in range(20)]
    assert_frame_equal(pl.concat(t.frame for t in alone), fitted.frame[:20], check_exact=True)


def test_replay_copes_with_columns_moved_added_respelled_or_not_needed(frame):
    fitted, _ = coterie.prepare(Table(frame, id="id", label="flag"), RULES)
    new = frame.select(frame.columns[::-1]).drop("visits").rename({"age": "Age"})
    new = new.with_columns(load=pl.lit("stale"), extra=1)
    replayed = replay_for_scoring(Table(new, id="id", text=["spend"]), fitted.rules)
    assert_frame_equal(replayed.frame[fitted.frame.columns], fitted.frame, check_exact=True)
    with pytest.raises(CoterieError, match="has no column 'spend'"):
        replay_for_scoring(Table(frame.drop("spend"), id="id"), fitted.rules)


def test_categories_stay_categories_when_new_ones_look_like_numbers():
    _, rules = coterie.prepare(table(x=["01", "x", "y"]), [{"rule": "one_hot"}])
    assert text_columns(rules.columns) == {"x"}
    assert coterie.apply(rules, table(x=["01", "1"])).frame["x=01"].to_list() == [1, 0]


def test_no_rule_is_applied_twice_or_over_others(frame):
    raw = Table(frame, id="id", label="flag")
    half, _ = coterie.prepare(raw, RULES[:3])
    whole, _ = coterie.prepare(half, RULES[3:])
    for start in raw, half, whole:
        assert_frame_equal(replay_for_scoring(start, whole.rules).frame, whole.frame)
    other, _ = coterie.prepare(raw, [{"rule": "scale"}])
    for start, rules in (other, whole.rules), (whole, half.rules):
        with pytest.raises(CoterieError, match="other rules"):
            replay_for_scoring(start, rules)


def test_roles_pass_through(frame):
    weighted = Table(frame.with_columns(w=2.0), id="id", label="flag", weight="w")
    rules = [{"rule": "scale"}, {"rule": "select", "columns": ["age", "flag"]}]
    result, _ = coterie.prepare(weighted, rules)
    assert result.frame.columns == ["id", "age", "w", "flag"]
    assert_frame_equal(result.frame.drop("age"), weighted.frame["id", "w", "flag"])


@pytest.mark.parametrize(
    "rule",
    [
        {"rule": "spline"},
        {"rule": "scale", "column": "x", "centre": 0, "spread": 0},
        {"rule": "bin", "column": "x", "edges": [2, 1]},
        {"rule": "bin", "column": "x", "edges": [1], "woe": [0]},
    ],
)
def test_a_damaged_rule_is_refused(rule):
    with pytest.raises(CoterieError, match="rule 1 is damaged"):
        validate([rule])


def test_a_forgotten_operator_is_not_taken_for_an_alias():
    with pytest.raises(CoterieError, match="stray name"):
        sql.columns_in("debt income")
