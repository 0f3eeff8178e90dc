from math import inf

import pytest

from coterie.errors import CoterieError


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "?", "N/A", "NaN", "null"], [1, None, None, None, None, None]),
        (["", ""], [None, None]),
        (["inf", "-Infinity", "1e-6", "1e+09"], [inf, -inf, 1e-6, 1e9]),
        (["1,234.5", "1,234", "1'000", "1 000", "1,00,000"], [1234.5, 1234, 1e3, 1e3, 1e5]),
        (["1.234,5", "1.234", "0,25"], [1234.5, 1234, 0.25]),
        (["−2", "(3.5)", "4-", "-$5", "6 €", "12.3%"], [-2, -3.5, -4, -5, 6, 0.123]),
        (["true", "FALSE", ""], [1, 0, None]),
        (["１２５００．５", "－３％"], [12500.5, -0.03]),
        (["1970-01-02", "1970/1/3", "4 Jan 1970", "January 5, 1970", "06-Jan-70"], [1, 2, 3, 4, 5]),
        (["02.01.1970", "13.01.1970"], [1, 12]),
        (["1/2/1970", "1/13/1970 6:00 PM"], [1, 12.75]),
        (["1970-01-02T12:00:00Z", "1970-01-02 06:30:00.000-05:30"], [1.5, 1.5]),
    ],
)
def test_spellings_of_numbers(column, cells, expected):
    table = column(cells)
    assert table.schema.features == {"x": "number"}
    assert table.frame["x"].to_list() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "NA", "gold", "?"],
        ["0", "1", "2", "3+", "3+"],
        ["1.2.3", "10.0.1"],
        ["yes", "no"],
        [f"customer {i}" for i in range(3000)],
    ],
)
def test_categories_stay_text(column, cells):
    assert column(cells).frame["x"].to_list() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "twelve", "4"],
        ["1", "2", *["twelve"] * 50, *map(str, range(30))],
        ["2024-01-01", "2024-01-02", "2024-02-30", "2024-01-04"],
    ],
)
def test_a_stray_word_is_reported_unless_the_column_is_declared_text(column, cells):
    with pytest.raises(CoterieError, match=rf"'{cells[2]}' at row 3 \(line 4\).*text = \['x'\]"):
        column(cells)
    assert column(cells, text=["x"]).frame["x"].to_list() == cells


@pytest.mark.parametrize(
    ("cell", "separator", "key", "readings"),
    [
        ("1.234", ";", "decimal", {".": 1.234, ",": 1234}),
        ("1,234", ",", "decimal", {".": 1234, ",": 1.234}),
        ("01/02/1970", ",", "date_order", {"dmy": 31, "mdy": 1}),
    ],
)
def test_an_ambiguous_value_needs_a_setting(column, cell, separator, key, readings):
    with pytest.raises(CoterieError, match=rf"'{cell}' at row 1 \(line 2\).*{key} ="):
        column([cell], separator)
    for way, expected in readings.items():
        assert column([cell], separator, **{key: way}).numbers("x").tolist() == [expected]


def test_another_column_can_settle_the_decimal_mark(read):
    assert read("id;a;b\n1;1.234;0,5\n").frame.row(0) == ("1", 1234, 0.5)
    assert read("id;a;b\n1;1.234;0.5\n").frame.row(0) == ("1", 1.234, 0.5)
