import polars as pl
import pytest

from coterie.data.output import replacing_folder, write_atomically, write_csv
from coterie.errors import CoterieError


def test_a_private_file_replaces_a_public_one(tmp_path):
    path = tmp_path / "bank.key"
    write_atomically(path, b"old")
    write_atomically(path, b"new", private=True)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(CoterieError, match="Cannot write"):
        write_atomically(path / "inside", b"")


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    folder = tmp_path / "model"
    for name in ("first", "second"):
        with replacing_folder(folder) as new:
            (new / name).touch()
    with pytest.raises(KeyError), replacing_folder(folder) as new:
        (new / "third").touch()
        raise KeyError
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "second"]
    assert folder.stat().st_mode & 0o777 == 0o700


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=SUM(A1)", "@x", "-1+2", "-1", "+4915112345", "<script>", None]
    write_csv(pl.DataFrame({"=name": cells, "n": [-1.5] * 7}), tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").to_dict(as_series=False) == {
        "'=name": ["'=SUM(A1)", "'@x", "'-1+2", *cells[3:]],
        "n": [-1.5] * 7,
    }
