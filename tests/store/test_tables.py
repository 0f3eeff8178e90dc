import pickle
import shutil

import numpy as np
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


def test_the_parquet_file_alone_keeps_rules_and_text_columns(tmp_path):
    rules = ({"op": "bin", "edges": {"code": [0.1, float("inf")]}},)
    raw = Table(FRAME, id="id", label="y", text="code")
    table = pickle.loads(pickle.dumps(raw.with_frame(raw.frame, rules=rules))).take(np.array([0]))
    save_table(table.with_frame(table.frame), tmp_path / "binned")
    copy = shutil.copy(tmp_path / "binned" / "table.parquet", tmp_path)
    assert raw.rules == ()
    for loaded in load_table(tmp_path / "binned"), Table.read(copy, id="id", label="y"):
        assert loaded.rules == rules
        assert loaded.frame.rows() == [("007", "01", "no")]


@pytest.mark.parametrize("stamp", ['{"version": 2}', "{"])
def test_metadata_that_cannot_be_understood_is_not_ignored(tmp_path, stamp):
    FRAME.write_parquet(tmp_path / "table.parquet", metadata={"coterie": stamp})
    with pytest.raises(CoterieError, match="newer Coterie"):
        Table.read(tmp_path / "table.parquet", id="id")
