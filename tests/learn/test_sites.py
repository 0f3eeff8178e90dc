import numpy as np
import polars as pl
import pytest
from parties import run_parties

from coterie import CoterieError, Table
from coterie.learn.sites.categories import open_categories, open_distinct
from coterie.learn.sites.edges import as_float32, open_edges
from coterie.learn.sites.meeting import meet
from coterie.mpc.pool import Pool


def among(sites, rows, work):
    """work(pool, rows of this site) at sites of very unequal sizes; all must agree."""
    cuts = (rows * (np.arange(sites + 1) / sites) ** 3).astype(int)
    found = run_parties(
        {
            f"site{i}": lambda links, i=i: work(Pool(links), slice(cuts[i], cuts[i + 1]))
            for i in range(sites)
        }
    )
    first, *others = found.values()
    for other in others:
        np.testing.assert_equal(other, first)
    return first


def awkward_columns(rows):
    rng = np.random.default_rng(0)
    smooth = rng.normal(size=rows)
    return [
        np.sort(smooth),
        np.where(rng.random(rows) < 0.9, 0, rng.lognormal(8, 1, rows)),
        rng.integers(-3, 4, rows).astype(float),
        (rng.random(rows) < 0.01).astype(float),
        np.where(rng.random(rows) < 0.5, np.nan, smooth * 1e-6),
        np.select([smooth > 2, smooth < -2], [np.inf, -np.inf], smooth * 1e9),
        np.full(rows, 7.0),
        np.full(rows, np.nan),
    ]


def edges_among(sites, columns, bins):
    rows = len(columns[0])
    return among(
        sites, rows, lambda pool, own: open_edges(pool, [c[own] for c in columns], bins, rows)
    )


@pytest.mark.parametrize("sites", [2, 4])
@pytest.mark.parametrize("bins", [2, 5, 32])
def test_edges_are_those_of_the_pooled_rows(sites, bins):
    columns = awkward_columns(3000)
    edges = edges_among(sites, columns, bins)
    np.testing.assert_equal(edges, edges_among(1, columns, bins))
    assert all(len(found) < bins for found in edges)


def test_edges_make_even_bins_and_keep_ties_apart():
    columns = awkward_columns(8000)
    smooth, zeros, few, flag, gaps, wild, constant, empty = (
        np.bincount(np.searchsorted(edges, values[~np.isnan(values)]))
        for values, edges in zip(columns, edges_among(1, columns, 32), strict=True)
    )
    for counts in smooth, zeros[1:], gaps, wild[1:-1]:
        assert len(counts) >= 28
        assert counts.max() < 1.6 * counts.mean()
    assert zeros[0] == (columns[1] == 0).sum()
    assert few.tolist() == np.unique(columns[2], return_counts=True)[1].tolist()
    assert (len(flag), len(constant), len(empty)) == (2, 1, 0)


def test_no_edge_is_a_rare_value_and_each_is_exact_in_32_bits():
    columns = awkward_columns(500)
    found = edges_among(1, columns, 255)
    assert not np.isin(as_float32(found[0]), columns[0].astype(np.float32)).any()
    for edges in found:
        assert (edges.astype(np.float32) < as_float32(edges)).all()
        assert (np.nextafter(edges, np.inf).astype(np.float32) == as_float32(edges)).all()


@pytest.mark.parametrize("sites", [1, 2, 3])
def test_categories_are_the_common_ones_in_order(sites):
    words = ["é"] * 5 + ["rare"] * 4 + ["b"] * 40 + ["a" * 300] * 51
    crowd = [f"c{i}" for i in range(300) for _ in range(5 + (i < 200))]
    columns = [pl.Series(words * 1), pl.Series(crowd), pl.Series([str(i) for i in range(100)])]
    spread = [np.linspace(0, 1999, len(column)).astype(int) for column in columns]

    def work(pool, own):
        held = [c.filter((at >= own.start) & (at < own.stop)) for c, at in zip(columns, spread)]  # noqa: B905
        return open_categories(pool, held, 2000), open_distinct(pool, held[0], 2000, 4)

    (few, many, unique), distinct = among(sites, 2000, work)
    assert few == ["a" * 300, "b", "é"]
    assert set(many[:200]) == {f"c{i}" for i in range(200)}
    assert len(many) == 254
    assert unique == []
    assert set(distinct) == set(words)


def meeting(frames, then=lambda met, table: met.columns):
    def work(links):
        frame = pl.DataFrame(frames[links.name]).with_row_index("id")
        table = Table(frame, id="id", label="y", layout="horizontal")
        return then(meet(links, table), table)

    return run_parties(dict.fromkeys(frames, work))


def test_sites_may_order_spell_and_type_their_columns_differently():
    frames = {
        "a": {"Ward": ["1"] * 6, "age": [1.0] * 6, "y": ["Yes"] * 6},
        "b": {"age": [2.0] * 7, "ward": ["X"] * 7, "y": ["yes"] + ["no"] * 6},
    }
    for columns, classes in meeting(frames, lambda m, t: (m.columns, m.open_classes(2))).values():
        assert [(c.name, c.categories) for c in columns] == [("Ward", ["X", "1"]), ("age", None)]
        assert classes == ["no", "yes"]


def test_a_column_that_one_site_lacks_is_named():
    with pytest.raises(CoterieError, match="b has the column 'z', and a has not"):
        meeting({"a": {"x": range(5), "y": 0}, "b": {"x": range(5), "z": 2, "y": 1}})


def test_amounts_are_not_spelt_out_as_classes():
    frames = {f"s{i}": {"x": range(20), "y": [0.0] * 19 + [9.5 + i]} for i in range(3)}
    assert set(meeting(frames, lambda met, _: met.open_classes(2)).values()) == {None}


def test_a_column_that_fewer_than_three_sites_have_is_left_out_everywhere():
    frames = {f"s{i}": {"x": range(9), "z": [1.5 if i else None] * 9, "y": 1} for i in range(3)}
    for met in meeting(frames, lambda met, _: met).values():
        assert met.identity["left_out"] == ("z",)
        assert (met.table.frame["x"].count(), met.table.frame["z"].count()) == (9, 0)


def test_a_site_of_very_few_rows_is_refused():
    with pytest.raises(CoterieError, match="at least 5 rows"):
        meeting({"a": {"x": range(4), "y": 0}, "b": {"x": range(50), "y": 1}})
