from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import run_parties

from coterie import CoterieError, Table
from coterie.learn.join import join, require_aligned
from coterie.learn.split import SplitSettings, split


def table(ids, **more):
    return Table(pl.DataFrame({"id": ids, "row": range(len(ids))}), id="id", **more)


def at_all(work, traffic=None, **tables):
    return run_parties({name: partial(work, table=t) for name, t in tables.items()}, traffic)


def assert_joined(**ids):
    expected = sorted(set.intersection(*map(set, ids.values())))
    for name, joined in at_all(join, **{name: table(own) for name, own in ids.items()}).items():
        assert joined.frame["id"].to_list() == expected
        assert [ids[name][int(row)] for row in joined.numbers("row")] == expected


@pytest.mark.parametrize("sizes", [(1, 1), (3, 70_000), (120_000, 100_000), (900, 700, 800)])
def test_the_join_is_the_plain_intersection(sizes):
    rng = np.random.default_rng(0)
    draws = (rng.choice(2 * max(sizes), size - 1, replace=False) for size in sizes)
    assert_joined(**{f"p{i}": ["all", *map(str, ids)] for i, ids in enumerate(draws)})


@settings(max_examples=8, deadline=None, derandomize=True)
@given(*[st.sets(st.text("0aé漢\x00\x80", min_size=1, max_size=40), max_size=60)] * 2)
def test_ids_of_any_length_and_script(ours, theirs):
    alike = ["7", "007", "a" * 15, "a" * 16, "a" * 17, "123456789012345678", "123456789012345679"]
    assert_joined(bank=[*ours, "NA", "b" * 99], shop=list({*theirs, *alike, "NA", "b" * 99}))


def test_composite_keys_do_not_run_together():
    bank = Table(pl.DataFrame({"a": ["ab", "x", "x"], "b": ["c", "2", "1"]}), id=["a", "b"])
    shop = Table(pl.DataFrame({"p": ["x", "a", "x"], "q": ["1", "bc", "2"]}), id=["p", "q"])
    for joined in at_all(join, bank=bank, shop=shop).values():
        assert joined.frame.rows() == [("x", "1"), ("x", "2")]
    with pytest.raises(CoterieError, match="bank names 2, shop names 1"):
        at_all(join, bank=bank, shop=table(["x"]))


@pytest.mark.parametrize(
    ("ids", "message"), [(["7", "7"], "Ids must be unique"), (["007"], "no id in common")]
)
def test_unusable_ids_are_explained(ids, message):
    with pytest.raises(CoterieError, match=message):
        at_all(join, bank=table(ids), shop=table(["7", "8"]))


def test_traffic_shows_neither_ids_nor_the_overlap():
    def record(start):
        traffic, ids = {}, [f"customer{i}" for i in range(1000)]
        at_all(join, traffic, bank=table(ids[:500]), shop=table(ids[start : start + 500]))
        return [frame for frames in dict(sorted(traffic.items())).values() for frame in frames]

    few, many = record(490), record(10)
    assert list(map(len, few)) == list(map(len, many))
    assert not any(b"customer" in frame for frame in few)
    assert not {frame for frame in few if len(frame) > 200} & set(record(490))


@pytest.mark.parametrize(
    ("ids", "message"), [(["a"], "bank has 2, shop has 1"), (["b", "a"], "same order")]
)
def test_rows_that_do_not_match_are_refused(ids, message):
    with pytest.raises(CoterieError, match=message):
        at_all(require_aligned, bank=table(["a", "b"]), shop=table(ids))


def test_a_split_is_alike_everywhere_and_follows_the_seed():
    def ids(**params):
        rows = table([str(i) for i in range(100)])
        found = at_all(partial(split, settings=SplitSettings(**params)), bank=rows, shop=rows)
        bank, shop = ([part.frame["id"].to_list() for part in pair] for pair in found.values())
        assert bank == shop
        return bank

    train, test = ids(test=0.3)
    assert len(test) == 30
    assert sorted(map(int, train + test)) == list(range(100))
    assert ids(test=0.3) == [train, test] != ids(test=0.3, seed=1)
    with pytest.raises(CoterieError, match="leaves one part empty"):
        ids(test=0.001)
