import gzip
from pathlib import Path

import pytest

from coterie.data import delimited, labels
from coterie.data.table import Table
from coterie.errors import CoterieError

CLEAN = "id,amount,city\n007,1250.5,Zürich\n7,,None\nNA,-3,Oslo\n"
ROWS = [("007", 1250.5, "Zürich"), ("7", None, "None"), ("NA", -3.0, "Oslo")]
SHARED = Path(__file__).parents[3] / "shared" / "data"


def long_file(line, rows=20_000):
    """`line` comes far below the rows that are sampled."""
    return "id,small,varied\n" + "".join(f"{i},{i % 3},{i}.5\n" for i in range(1, rows)) + line


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("1250.5", "1.250,5"),
        CLEAN.replace("id,amount", '"ID","amount"').replace("1250.5", '"1,250.5"'),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("city\n", "city,\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("ü", "u\u0308"),
        'Loans, by city\n"as of\nMay"\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_files_as_people_save_them(read, content):
    table = read(content)
    assert table.frame.rows() == ROWS
    assert table.schema.features == {"amount": "number", "city": "text"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(CoterieError, match="encoding ="):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).frame.rows() == ROWS


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("x,2803676068,1", ("x", 2803676068.0, 1.0)),
        ("x,0.5,N/A", ("x", 0.5, None)),
        ('x,?,"1,234.5"', ("x", None, 1234.5)),
        ("x,1,\n,,\n", ("x", 1.0, None)),
    ],
)
def test_types_come_from_every_row(read, line, row):
    table = read(long_file(line))
    assert (len(table), table.frame.row(0), table.frame.row(-1)) == (20_000, ("1", 1, 1.5), row)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x,1,lots", r"'varied'.*'lots' at row 20,000 \(line 20,001\)"),
        ("\n\nx,few,1", r"'small'.*'few' at row 20,000 \(line 20,003\)"),
        ("x,1", "Line 20,001 should have 3 cells but has 2"),
        ("x,1,2,3", "Line 20,001 should have 3 cells but has 4"),
        ('x,1,"2\ny,1,2\n', "Line 20,001 has an unmatched quote"),
        (",1,2", r"blank in 1 of 20,000 rows, first at row 20,000 \(line 20,001\)"),
        ("Total,1,2", "line 20,001.*looks like a sum"),
        ("1.23457E+17,1,2", "may have lost digits"),
        ("é,1,2", "not utf-8 text"),
    ],
)
def test_a_fault_far_down_is_located(read, line, message):
    with pytest.raises(CoterieError, match=message):
        read(long_file(line).encode("cp1252"))


def test_decimal_commas_in_a_long_file(read):
    content = long_file("").replace(",", ";").replace(".", ",") + "x;1;1.234\n"
    assert read(content).numbers("varied")[[0, -1]].tolist() == [1.5, 1234]


def test_quotes_and_line_breaks_inside_cells(read):
    table = read('id,item\n1,"a\nb, ""c"""\n2,5" disk\n')
    assert table.texts("item").to_list() == ['a\nb, "c"', '5" disk']


def test_the_row_limit_ignores_empty_and_later_rows(read):
    assert read("id,x\n1,1\n,\n2,2\n3,a\n4,b\n", rows=2).frame.rows() == [("1", 1.0), ("2", 2.0)]


def test_a_blank_id_is_not_an_empty_row_when_other_columns_are_dropped(read):
    with pytest.raises(CoterieError, match="blank in 1 of 2 rows"):
        read("id,a,b\n1,2,3\n,4,\n", columns=[])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,x\n", "no rows"),
        ("idd;x\n1;2\n", "no column 'id'.*Did you mean 'idd'"),
        ("id,x,x\n1,2,3\n", "Two columns are named 'x'"),
        ("id,x\n1,2,5\n2,3,5\n", "Line 2 should have 2 cells"),
        ("id" + ",x" * 20_000, "limit is 20,000"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 cut short", "damaged"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ],
    ids=range(9),
)
def test_unusable_files(read, content, message):
    with pytest.raises(CoterieError, match=message):
        read(content)


def test_gzip_expansion_is_limited(read, monkeypatch):
    monkeypatch.setattr(delimited, "_ALWAYS_UNPACKED", 1000)
    with pytest.raises(CoterieError, match="250 times"):
        read(gzip.compress(b"0" * 1_000_000))


def test_a_path_is_one_local_file(tmp_path):
    (tmp_path / "a[1].csv").write_text(CLEAN, encoding="utf-8")
    table = Table.read(tmp_path / "a[1].csv", id="id")
    with (tmp_path / "a[1].parquet").open("wb") as file:
        table.frame.write_parquet(file)
    assert Table.read(tmp_path / "a[1].parquet", id="id").frame.rows() == ROWS
    with pytest.raises(CoterieError, match="Cannot read"):
        Table.read(tmp_path / "*.csv", id="id")
    with pytest.raises(CoterieError, match="not a file"):
        Table.read(tmp_path, id="id")


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are not present")
@pytest.mark.parametrize(
    ("name", "id", "label", "rows", "texts", "last_class"),
    [
        ("credit_default", "ID", "default.payment.next.month", 30_000, 0, 6_636),
        ("adult", "fnlwgt", "income", 48_842, 9, 11_687),
        ("bank_marketing", "age", "y", 45_211, 9, 5_289),
        ("car_claims", "agecat", "clm", 67_856, 4, 4_624),
        ("dry_bean", "Area", "Class", 13_611, 0, 2_636),
    ],
)
def test_public_data_sets(name, id, label, rows, texts, last_class):
    table = Table.read(SHARED / f"{name}.csv.gz", id=id, label=label, duplicates="keep")
    classes = labels.classes(table)
    assert len(table) == rows
    assert list(table.schema.features.values()).count("text") == texts
    assert (labels.class_indices(table, classes) == len(classes) - 1).sum() == last_class
