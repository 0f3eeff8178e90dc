import math

import numpy as np
import polars as pl
import pytest
from acting import each_calls
from numpy.testing import assert_allclose
from samples import deal, mixed_frame

import coterie
from coterie import CoterieError, Table
from coterie.learn.woe import WoeSettings, disclosure

FRAME = mixed_frame(2000)
Y = (FRAME["flag"] == "yes").to_numpy()
BANK, SHOP = ["age", "visits"], ["spend", "score", "colour"]


@pytest.fixture(scope="module")
def tables():
    return deal(FRAME, "flag", bank=BANK, shop=SHOP)


def plain(groups, y=Y):
    """Each row's WOE, and the IV, when rows with one value make a bin."""
    woe, iv = np.zeros(len(y)), 0
    for group in set(groups):
        rows = np.array([g == group for g in groups])
        p, q = y[rows].sum(), (~y[rows]).sum()
        woe[rows] = weight = math.log(((p or 0.5) / y.sum()) / ((q or 0.5) / (~y).sum()))
        iv += (p / y.sum() - q / (~y).sum()) * weight
    return woe, iv


def expected(table, name, **settings):
    rule = {"rule": "bin", "columns": name, "min_bin_size": 0.02, **settings}
    return plain(coterie.prepare(table, [rule])[0].frame[name].to_list())


@pytest.mark.parametrize("method", ["quantile", "width"])
def test_by_default_only_the_iv_of_a_partner_opens(tables, method):
    traffic = {}
    result, rules = each_calls(coterie.woe, tables, None, traffic, method=method, encode=True)
    for party, names in ("bank", BANK), ("shop", SHOP):
        ivs = {name: expected(tables[party], name, method=method)[1] for name in names}
        assert rules[party].iv == pytest.approx(ivs, abs=1e-5)
        assert rules[party].woe_table()["rows"].min() >= 40
    assert rules["shop"].iv["colour"] == pytest.approx(
        plain(FRAME["colour"].to_list())[1], abs=1e-5
    )
    assert rules["bank"].partner_iv == {"shop": list(rules["shop"].iv.values())}
    assert_allclose(result["bank"].frame["age"], expected(tables["bank"], "age", method=method)[0])
    assert result["shop"].frame.equals(tables["shop"].frame)
    assert rules["shop"].woe_table()["positives"].is_null().all()
    sent = b"".join(frame for frames in traffic.values() for frame in frames)
    assert not any(word in sent for word in (b"label counts", b"colour", b"visits", b"green"))


@pytest.mark.parametrize("method", ["quantile", "chimerge"])
def test_open_counts_give_a_partner_what_pooling_would(tables, method):
    settings = {"method": method, "bins": 3}
    result, rules = each_calls(
        coterie.woe, tables, **settings, partner_method=method, open_counts=True, encode=True
    )
    pooled = deal(FRAME, "flag", all=BANK + SHOP)["all"]
    for party, names in ("bank", BANK), ("shop", SHOP):
        for name in names:
            woe, iv = expected(pooled, name, **settings)
            assert_allclose(result[party].frame[name], woe)
            assert rules[party].iv[name] == pytest.approx(iv)
    assert_allclose(rules["bank"].partner_iv["shop"], list(rules["shop"].iv.values()), atol=1e-6)


def test_chimerge_at_a_partner_is_an_explicit_choice(tables):
    with pytest.raises(CoterieError, match="open_counts = true"):
        coterie.woe(tables, partner_method="chimerge")
    choices = {"method": "chimerge"}, {"open_counts": True}
    choices += ({"open_counts": True, "partner_method": "chimerge"},)
    assert WoeSettings(**choices[0]).method_at(label_holder=False) == "quantile"
    for holder in True, False:
        assert len({disclosure(WoeSettings(**choice), holder) for choice in choices}) == 3


def test_selection_among_three_parties_leaves_unmeasured_columns_alone():
    tables = deal(FRAME, "flag", bank=BANK, shop=SHOP, telco=[])
    result, rules = each_calls(coterie.woe, tables, {"shop": ["spend", "score"]}, min_iv=0.1, top=1)
    assert list(result["bank"].schema.features) == ["age"]
    assert list(result["shop"].schema.features) == ["score", "colour"]
    assert rules["bank"].partner_iv["telco"] == []
    assert coterie.apply(rules["shop"], tables["shop"]).frame.equals(result["shop"].frame)


def test_awkward_columns_and_values_never_seen():
    y = np.arange(10) < 3
    columns = {"blank": [None] * 10, "same": [5] * 10, "unique": list("abcdefghij")}
    columns |= {"ends": np.where(y, -np.inf, np.inf), "word": np.where(y, "a", "b")}
    frame = pl.DataFrame({**columns, "y": y})
    tables = deal(frame, "y", bank=columns, shop=columns)
    _, rules = each_calls(coterie.woe, tables, min_bin_size=2, encode=True)
    woe, iv = plain(y.tolist(), y)
    for found in rules.values():
        ivs = {"blank": 0, "same": 0, "unique": 0, "ends": iv, "word": iv}
        assert found.iv == pytest.approx(ivs, abs=1e-5)
    new = frame[:3].with_columns(word=pl.Series(["a", "new", None])).with_row_index("id")
    assert_allclose(coterie.apply(rules["bank"], Table(new, id="id")).frame["word"], [woe[0], 0, 0])


@pytest.mark.parametrize(("label", "message"), [("colour", "has 4"), (None, "none does")])
def test_a_two_valued_label_is_needed(label, message):
    with pytest.raises(CoterieError, match=message):
        each_calls(coterie.woe, deal(FRAME, label, bank=["age"], shop=["spend"]))
