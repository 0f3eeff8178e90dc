"""CSV, Parquet and record files, through datasets, tables and the command line."""

import gzip
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from coterie import CoterieError, Dataset, RecordWriter, Table
from coterie.app.cli import app

CLEAN = "id,code,amount,visits,note\n123456789012345678,007,1.5,2,NA\n2,010,2803676068,,=SUM(A1)\n"
UNTIDY = "\ufeffOrders\r\n\r\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace(
    ";;", ";N/A;"
).replace("\n", "\r\n\r\n")


def records(*arguments):
    return CliRunner().invoke(app, ["records", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.parametrize(
    "content", [CLEAN.encode(), UNTIDY.encode(), gzip.compress(CLEAN.encode())]
)
def test_a_csv_file_however_it_is_saved(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    (batch,) = Dataset.from_csv(tmp_path / "a.csv").batch(2)
    assert batch["id"].tolist() == [123456789012345678, 2]
    assert (batch["code"], batch["note"]) == (["007", "010"], ["NA", "=SUM(A1)"])
    np.testing.assert_array_equal(
        [batch["amount"], batch["visits"]], [[1.5, 2803676068], [2, np.nan]]
    )


def test_a_late_decimal_is_kept_and_a_stray_word_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n" + "1\n" * 20_000 + "2.5\n")
    assert Dataset.from_csv(path)[-1] == {"x": 2.5}
    path.write_text("x\n" + "1\n" * 20_000 + "two\n")
    with pytest.raises(CoterieError, match=r"'two'.*row 20,001"):
        Dataset.from_csv(path)[0]


def test_parquet_through_records_and_back(tmp_path):
    frame = pl.DataFrame(
        {
            "blob": [b"a\0", b"", b"c"],
            "fixed": np.arange(6, dtype=np.float32).reshape(3, 2),
            "id": [3, 2**40, 1],
            "name": ["é", "", "c"],
            "tokens": [[1, 2], [], [3]],
        }
    )
    frame.write_parquet(source := tmp_path / "in.parquet")
    both = Dataset.from_parquet([source, source])
    assert (len(both), both.shapes()["fixed"], both[3]["tokens"].tolist()) == (6, (2,), [1, 2])
    records("convert", source, tmp_path / "r")
    records("convert", tmp_path / "r", tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)
    assert "3 rows" in (info := records("info", tmp_path / "r"))
    assert "tokens: int64 [-1]" in info
    assert "fixed: [2.0, 3.0]" in records("head", tmp_path / "r", "-n", 2)
    for target, message in [
        ("out.csv", "Leave it out"),
        ("out.parquet", "--overwrite"),
        ("s", "Exactly one"),
    ]:
        with pytest.raises(CoterieError, match=message):
            records("convert", tmp_path / "r", tmp_path / target)
    assert not (tmp_path / "out.csv").exists()


def test_narrow_types_dates_and_odd_names_become_records(tmp_path):
    frame = pl.DataFrame(
        {
            "paid?": [True, None],
            "on": [date(2024, 2, 1), None],
            "n": pl.Series([1, 2], dtype=pl.UInt8),
            "ok": [True, False],
        }
    )
    frame.write_parquet(tmp_path / "in.parquet")
    assert "'paid?' is now paid_" in records("convert", tmp_path / "in.parquet", tmp_path / "r")
    assert Dataset.from_records(tmp_path / "r")[0] == {
        "n": 1,
        "ok": 1,
        "on": "2024-02-01",
        "paid_": 1,
    }


def test_csv_through_shards_and_back_keeps_text_as_text(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    records("convert", tmp_path / "in.csv", tmp_path / "r", "--shards", 2)
    records(
        "convert", tmp_path / "r1", tmp_path / "out.csv", "--column", "code", "--column", "note"
    )
    assert (tmp_path / "out.csv").read_text() == "code,note\n007,NA\n010,'=SUM(A1)\n"


def test_a_table_can_be_record_files(tmp_path):
    with RecordWriter(tmp_path / "r", shards=2) as writer:
        writer.write(
            {"phone": f"0{i}", "y": i % 2, "x": np.full(2, i / 2), "photo": b"?"} for i in range(6)
        )
    table = Table.read(tmp_path / "r0", id="phone", label="y", drop="photo")
    assert table.schema.features == {"x_0": "number", "x_1": "number"}
    assert sorted(table.frame.rows())[3] == ("03", 1.5, 1.5, 1)
    with pytest.raises(CoterieError, match="'photo' holds bytes"):
        Table.read(tmp_path / "r0", id="phone")


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("a,b\r1,x\r2,y\r", {"a": 2, "b": "y"}),
        ('a,b\n1,x\n2,5" pipe\n', {"a": 2, "b": '5" pipe'}),
        ("a,b\n1,1\n89014103211118510721,0\n", {"a": "89014103211118510721", "b": 0}),
        ("a,b\n,1\n123456789012345679,0\n", {"a": "123456789012345679", "b": 0}),
        ("a,b\n" + "1,2\n" * 3000 + "007,+4912345\n", {"a": "007", "b": "+4912345"}),
        ("a,b\n" + ",2\n" * 3000 + "1.5,3\n", {"a": 1.5, "b": 3}),
        ("a,b\n" + "1,2\n" * 600_000 + " \n3,4\n", {"a": 3, "b": 4}),
    ],
    ids=["cr", "inch", "long", "long with a gap", "late codes", "late number", "late blank row"],
)
def test_every_row_of_a_csv_file_counts(tmp_path, content, last):
    (tmp_path / "a.csv").write_bytes(content.encode())
    rows = Dataset.from_csv(tmp_path / "a.csv")
    assert (len(rows), rows[-1]) == (content.count(",") - 1, last)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n" + "1,2\n" * 3000 + "3\n", "Line 3,002"), ("a\n1.5\noops\n3\n", "'oops'")],
    ids=["cut short", "stray word"],
)
def test_a_damaged_csv_file_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(CoterieError, match=message):
        list(Dataset.from_csv(tmp_path / "a.csv"))


def test_files_may_order_their_columns_differently(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("b,a\n4,3\n")
    assert list(Dataset.from_csv(sorted(tmp_path.iterdir()))) == [
        {"a": 1, "b": 2},
        {"a": 3, "b": 4},
    ]


def test_ragged_matrices_keep_their_shape_through_parquet(tmp_path):
    with RecordWriter(tmp_path / "r", {"box": {"type": "int32", "shape": [-1, 2]}}) as writer:
        writer.write([{"box": np.arange(4).reshape(2, 2)}, {"box": np.zeros((0, 2), int)}])
    records("convert", tmp_path / "r", tmp_path / "out.parquet")
    assert [row["box"].tolist() for row in Dataset.from_parquet(tmp_path / "out.parquet")] == [
        [[0, 1], [2, 3]],
        [],
    ]
