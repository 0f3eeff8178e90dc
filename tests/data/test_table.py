import pickle
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from coterie.data.table import Table
from coterie.errors import CoterieError

DATA = {
    "id": [123456789012345678, 123456789012345679],
    "count": [3, None],
    "ratio": [float("nan"), float("inf")],
    "city": ["東京", None],
    "flag": [True, None],
    "day": [date(2024, 2, 29), None],
    "moment": [datetime(1970, 1, 2, 6), datetime(2024, 1, 1, 9, 30, 1)],
    "nothing": [None, None],
    "y": [True, False],
}


def table_of(id="id", **columns):
    return Table(pl.DataFrame({"id": range(len(next(iter(columns.values())))), **columns}), id=id)


def test_every_source_gives_the_same_table(tmp_path):
    frame, settings = pl.DataFrame(DATA), {"id": "id", "label": "y"}
    expected = Table(frame, **settings)
    assert expected.frame.row(0) == (
        ("123456789012345678", 3, None, "東京", 1, 19782, 1.25, None, "true")
    )
    frame.write_csv(tmp_path / "polars.csv")
    frame.write_parquet(tmp_path / "polars.parquet")
    pd.DataFrame(DATA).to_csv(tmp_path / "pandas.csv")
    sources = [frame.lazy(), pa.table(DATA), pd.DataFrame(DATA), pd.DataFrame(DATA).set_index("id")]
    tables = [Table(source, **settings) for source in sources]
    tables += [Table.read(path, **settings) for path in tmp_path.iterdir()]
    for table in [*tables, pickle.loads(pickle.dumps(expected))]:
        assert table.schema == expected.schema
        assert table.frame.schema == expected.frame.schema
        assert table.frame.rows() == expected.frame.rows()


def test_pandas_objects_and_categories():
    data = pd.DataFrame({"id": [1, "b"], 0: [1.5, "?"], "grade": pd.Categorical([1, 2])})
    assert Table(data, id="id").frame.rows() == [("1", 1.5, "1"), ("b", None, "2")]


def test_settings_choose_columns_and_rows():
    frame = pl.DataFrame(DATA)
    table = Table(frame, id=" ID", label="Y", columns=["flag", "city", "day"], drop="day", rows=1)
    assert table.frame.columns == ["id", "city", "flag", "y"]
    assert repr(table) == "<Table: 1 rows, id 'id', 1 number and 1 text features, label 'y'>"
    assert Table(frame, id="id", columns=[]).schema.features == {}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lable": "y"}, "Did you mean 'label'"),
        ({"drop": ["cty"]}, "named in `drop`.*Did you mean 'city'"),
        ({"label": "id"}, "both the id and the label"),
        ({"rows": 0}, "greater than 0"),
        ({"id": []}, "at least 1"),
        ({"encoding": "rot13"}, "expected an encoding"),
        ({"positive": 1}, "no `label`"),
        ({"label": "y", "weight": "y"}, "both the label and the weight"),
        ({"duplicates": "frist"}, "Did you mean 'first'"),
        ({"combine": {"count": "sum"}}, 'needs duplicates = "first" or "last"'),
        ({"duplicates": "last", "combine": {"city": "sum"}}, "text, which has no sum"),
        ({"duplicates": "last", "combine": {"count": "total"}}, "'sum', 'mean'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(CoterieError, match=message):
        Table(pl.DataFrame(DATA), **{"id": "id", **settings})


def test_unusable_data():
    with pytest.raises(CoterieError, match=r"Table\.read"):
        Table("loans.csv", id="id")
    with pytest.raises(CoterieError, match="no rows"):
        Table(pl.DataFrame(DATA).clear(), id="id")
    with pytest.raises(CoterieError, match="neither numbers nor text"):
        table_of(x=[[1], [2]])


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_name_that_polars_would_expand_is_refused(name):
    with pytest.raises(CoterieError, match="rename that column"):
        table_of(**{name: [1]})


def test_ids_become_text():
    assert table_of("k", k=[" 007 ", "7", "Юля"]).frame["k"].to_list() == ["007", "7", "Юля"]
    assert table_of("k", k=[7.0, 1e15]).frame["k"].to_list() == ["7", "1000000000000000"]
    assert table_of("k", k=["7.0", "10.0"]).frame["k"].to_list() == ["7", "10"]
    assert table_of("k", k=["7.0", "7"]).frame["k"].to_list() == ["7.0", "7"]
    assert table_of("k", k=["\u200b7\xa0", "\ufeff8"]).frame["k"].to_list() == ["7", "8"]
    for inexact in (1.5, 1e17, float("inf")):
        with pytest.raises(CoterieError, match="row 2 is not an exact whole number"):
            table_of("k", k=[1.0, inexact])


def test_blank_and_repeated_ids():
    with pytest.raises(CoterieError, match="'b' is blank in 2 of 3 rows, first at row 2"):
        table_of(["a", "b"], a=[1, 2, 3], b=["x", " ", None])
    table_of(["a", "b"], a=["1", "11"], b=["11", "1"]).require_unique_ids()
    with pytest.raises(CoterieError, match=r"in 1 of 3 rows, for example '2' \+ 'x'"):
        table_of(["a", "b"], a=[1, 2, 2], b=["x"] * 3)


ORDERS = "id,spend,item\na,1,01\nb,,02\nc,5,03\na,2,04\nb,,\na,,06\n"


def test_repeated_ids_need_a_choice(read):
    with pytest.raises(CoterieError, match=r"3 of 6 rows.*'a' at row 4 \(line 5\).*duplicates ="):
        read(ORDERS)
    with pytest.raises(CoterieError, match="3 of 6 rows"):
        read(ORDERS, duplicates="keep").require_unique_ids()
    with pytest.raises(CoterieError, match="leaves no rows"):
        read("id\na\na\n", duplicates="drop")


@pytest.mark.parametrize(
    ("choice", "items"),
    [("first", ["01", "02", "03"]), ("last", ["03", None, "06"]), ("drop", ["03"])],
)
def test_which_repeated_rows_stay(read, choice, items):
    assert read(ORDERS, duplicates=choice).texts("item").to_list() == items


@pytest.mark.parametrize(("way", "figure"), [("sum", 3), ("mean", 1.5), ("min", 1), ("max", 2)])
def test_repeated_rows_can_be_combined(read, way, figure):
    table = read(ORDERS, text="item", duplicates="first", combine={"Spend": way, "item": "count"})
    assert table.frame.rows() == [("a", figure, 3), ("b", None, 1), ("c", 5, 1)]
    assert table.schema.features == {"spend": "number", "item": "number"}


def test_a_known_category_may_be_nearly_all_numbers(column):
    cells = [*map(str, range(200)), "3+"]
    assert column(cells, known_text=["X", "absent"]).frame["x"].to_list() == cells


@pytest.mark.parametrize(
    "cells", [["01", "1", "1.10"], ["NA", "", "2"], ["", "", ""], ["True", "False", "True"]]
)
def test_a_category_that_looks_like_numbers_keeps_its_text(column, cells):
    table = column(cells).take(np.array([2, 1, 0]))
    assert table.with_frame(table.frame).texts("X ").fill_null("").to_list() == cells[::-1]


def test_new_values_do_not_inherit_old_text(column):
    table = column(["01", "02"])
    doubled = table.with_frame(table.frame.with_columns(pl.col("x") * 2))
    assert doubled.texts("x").to_list() == ["2", "4"]
    assert table.with_frame(table.frame, features={}).frame.columns == ["id"]


def test_numbers_from_a_column_taken_for_text(column):
    assert_array_equal(column(["1.5", "N/A", ""], text=["x"]).numbers("x"), [1.5, np.nan, np.nan])
    with pytest.raises(CoterieError, match=r"'many' at row 2 \(id '1'\)"):
        column(["1", "many"]).numbers("x")
    with pytest.raises(CoterieError, match="no column 'age'"):
        column(["1"]).numbers("age")
