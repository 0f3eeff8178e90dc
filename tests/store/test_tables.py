import polars as pl
import pytest

from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.store.tables import load_table, save_table

FRAME = pl.DataFrame({"id": ["007", "7"], "code": ["01", "NA"], "y": ["no", "yes"]})


def test_round_trip(tmp_path):
    table = Table(FRAME, id="id", label="y", positive="no")
    save_table(table, tmp_path / "joined[1]")
    loaded = load_table(tmp_path / "joined[1]")
    assert loaded.schema == table.schema
    assert loaded.frame.rows() == [("007", 1.0, "no"), ("7", None, "yes")]
    assert loaded.texts("code").to_list() == ["01", "NA"]


def test_a_changed_file_is_noticed(tmp_path):
    folder = tmp_path / "joined"
    save_table(Table(FRAME, id="id"), folder)
    FRAME.head(1).write_parquet(folder / "table.parquet")
    with pytest.raises(CoterieError, match="does not match its manifest"):
        load_table(folder)
    (folder / "table.parquet").write_bytes(b"PAR1")
    with pytest.raises(CoterieError, match="damaged"):
        load_table(folder)
