import numpy as np
import polars as pl
import pytest
from acting import each_calls
from samples import deal, mixed_frame

import coterie
from coterie import CoterieError

FRAME = mixed_frame(400)


@pytest.fixture(scope="module")
def tables():
    return deal(FRAME, "flag", bank=["age"], shop=["score"], telco=["colour"])


def kept(tables):
    (ids,) = {tuple(table.frame["id"].cast(int)) for table in tables.values()}
    return list(ids)


def test_a_filter_keeps_rows_aligned_and_tells_only_the_next_party(tables):
    traffic, where = {}, {"bank": "age > 0", "shop": "score < 1", "telco": "colour <> 'red'"}
    result, _ = each_calls(coterie.filter, tables, where, traffic)
    shop = FRAME["score"].to_numpy() < 1  # a missing value does not pass
    telco = shop & (FRAME["colour"] != "red").to_numpy()
    final = telco & (FRAME["age"] > 0).to_numpy()
    assert kept(result) == np.flatnonzero(final).tolist()
    masks = {pair: f[-50:] for pair, sent in traffic.items() for f in sent if f[:4] == b"rows"}
    told = {("shop", "telco"): shop, ("telco", "bank"): telco}
    told |= {("bank", "shop"): final, ("bank", "telco"): final}
    assert masks == {pair: np.packbits(rows).tobytes() for pair, rows in told.items()}
    assert not any(b"score" in frame for sent in traffic.values() for frame in sent)


def test_filtering_by_label_is_an_explicit_choice(tables):
    where = {"bank": "flag = 'yes'"}
    with pytest.raises(CoterieError, match="by_label = true"):
        each_calls(coterie.filter, tables, where)
    result, _ = each_calls(coterie.filter, tables, where, by_label=True)
    assert kept(result) == (FRAME["flag"] == "yes").arg_true().to_list()


@pytest.mark.parametrize(("where", "message"), [("age", "no condition"), ("age > 9", "is left")])
def test_a_useless_condition_is_refused(tables, where, message):
    with pytest.raises(CoterieError, match=message):
        each_calls(coterie.filter, tables, {"bank": where})


def test_a_filter_is_replayed_on_the_columns_that_it_saw(tables):
    shift = {"rule": "derive", "name": "age", "sql": "age - 1"}
    shifted, _ = coterie.prepare(tables, {"bank": [shift]})
    filtered, rules = each_calls(coterie.filter, shifted, {"bank": "age > 0"})
    again, _ = each_calls(lambda table, own: (coterie.apply(own, table), None), tables, rules)
    assert kept(again) == kept(filtered) == (FRAME["age"] > 1).arg_true().to_list()


def test_a_sample_follows_its_seed(tables):
    first, same, other = (
        kept(each_calls(coterie.sample, tables, **settings)[0])
        for settings in ({"share": 0.25}, {"rows": 100}, {"rows": 100, "seed": 1})
    )
    assert first == same != other
    assert len(first) == len(other) == 100


def test_sampling_by_class_is_explicit_and_not_drawn_from_the_public_seed(tables):
    shares = {"bank": {"no": 0.5}}
    with pytest.raises(CoterieError, match="by_label = true"):
        each_calls(coterie.sample, tables, shares, share=1)
    with pytest.raises(CoterieError, match="Did you mean 'no'"):
        each_calls(coterie.sample, tables, {"bank": {"noo": 0.5}}, by_label=True)
    first, second = (
        kept(each_calls(coterie.sample, tables, shares, by_label=True)[0]) for _ in range(2)
    )
    assert first != second
    yes = pl.col("flag") == "yes"
    assert len(FRAME[first].filter(yes)) == len(FRAME.filter(yes))
    assert len(FRAME[first].filter(~yes)) == round(len(FRAME.filter(~yes)) / 2)
