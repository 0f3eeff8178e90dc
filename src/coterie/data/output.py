"""Write results whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from coterie.errors import CoterieError

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def write_atomically(path: str | Path, data: bytes, private: bool = False) -> None:
    """A private file can be read by its owner alone, from the moment it exists."""
    with replacing_file(Path(path), private) as file:
        file.write(data)


def write_csv(frame: pl.DataFrame, path: str | Path) -> None:
    with replacing_file(Path(path)) as file:
        defused(frame).write_csv(file)


def read_written_csv(path: Path) -> pl.DataFrame:
    """What `write_csv` was given, all as text."""
    try:
        frame = pl.read_csv(path.read_bytes(), infer_schema=False)
    except (OSError, pl.exceptions.PolarsError):
        raise CoterieError(f"{path} is missing or damaged. Run its step again.") from None
    mark = f"^'({_FORMULA.removeprefix('^')})"
    frame.columns = pl.Series(frame.columns).str.replace(mark, "$1").to_list()
    return frame.select(pl.all().str.replace(mark, "$1"))


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    names = _defuse(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [_defuse(column).alias(name) for column, name in zip(frame, names, strict=True)]
    )


@contextmanager
def replacing_folder(path: str | Path) -> Iterator[Path]:
    """Yield an empty, owner-only folder that becomes `path` if the block succeeds."""
    with _explaining(path):
        target = Path(path).resolve()
        if target.exists() and not target.is_dir():
            raise CoterieError(f"Cannot write the folder {path}: a file has that name. Move it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        new, old = _sibling(target), _sibling(target)
        new.mkdir(mode=0o700)
        try:
            yield new
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(new, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)


@contextmanager
def replacing_file(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    with _explaining(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        new = _sibling(path)
        mode = 0o600 if private else 0o666
        try:
            with open(new, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            new.replace(path)
        finally:
            new.unlink(missing_ok=True)


@contextmanager
def _explaining(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CoterieError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a place that you may write to and that has room."
        ) from error


def _sibling(path: Path) -> Path:
    return path.parent / f".{path.name[:50]}.{secrets.token_hex(6)}.tmp"


def _defuse(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    texts = column.cast(pl.String)
    risky = texts.str.contains(_FORMULA)
    if not risky.any():
        return texts
    return ("'" + texts).zip_with(risky & ~texts.str.contains(_NUMBER), texts)
