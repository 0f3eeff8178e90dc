"""A CSV or Parquet file as typed frames, a batch at a time. Whole numbers with gaps become
floats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from coterie.data import spelling
from coterie.data.columns import PADDED, Notation, as_numbers, row_number
from coterie.data.csv_arrow import blocks
from coterie.data.csv_layout import find_layout
from coterie.data.delimited import gunzip, likely_decimal
from coterie.data.schema import DecimalMark, TableSettings, find_column
from coterie.errors import CoterieError, suggestion

_HOW = ("separator", "decimal", "text")
_MARKS: tuple[DecimalMark, ...] = (".", ",")
_RARE = 0.05
_EXACT = 2**53


class ParquetFile:
    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # Polars would take a name that is no file for a URL
        self.path, scan = path, pl.scan_parquet(path.resolve(), glob=False)
        self.rows: int = scan.select(pl.len()).collect().item()
        self.schema = dict(scan.collect_schema())
        gaps = scan.select(pl.selectors.integer() | pl.selectors.boolean()).null_count().collect()
        for name in (column.name for column in gaps if column.sum()):
            largest = scan.select(pl.selectors.by_name(name).cast(pl.Float64).abs().max()).collect()
            self.schema[name] = pl.String() if (largest.item() or 0) >= _EXACT else pl.Float64()

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        scan = pl.scan_parquet(self.path.resolve(), glob=False)
        return iter(scan.select(pl.selectors.by_name(columns)).collect_batches())


class CsvFile:
    def __init__(self, path: Path, **how: Any) -> None:
        for key in how.keys() - _HOW:
            raise CoterieError(f"Unknown setting {key!r}. {suggestion(key, _HOW)}")
        settings = TableSettings.parse({"id": "none", **how}, "from_csv")
        with path.open("rb") as file:
            content = gunzip(path) if file.read(2) == b"\x1f\x8b" else path.resolve()
        self.path, self._layout = path, find_layout(content, [], settings.separator)
        names = [name for name in self._layout.header if name]
        if len(set(names)) < len(names):
            raise CoterieError("Two columns have the same name. Rename one.")
        sample = self._layout.sample(names)
        likely = likely_decimal(list(sample.values()), self._layout.separator)
        self._notation = Notation(decimal=settings.decimal, likely_decimal=likely)

        text = {find_column(name, names, "text") for name in settings.text}
        tallies = {name: _Tally(codes=name in text) for name in names}
        self.rows = 0
        for frame in self._cells(names):  # every row counts towards a column's type
            self.rows += frame.height
            for name, tally in tallies.items():
                tally.add(frame[name])
        self.schema = {name: tally.kind() for name, tally in tallies.items()}

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        done = 0
        for frame in self._cells(columns):
            yield pl.DataFrame([self._typed(frame[name], done) for name in columns])
            done += frame.height

    def _typed(self, words: pl.Series, first_row: int) -> pl.Series:
        if (kind := self.schema[words.name]) != pl.Float64:
            return words.cast(kind)
        plain = words.cast(pl.Float64, strict=False)
        if plain.null_count() == (words == "").sum() and self._is_plain():
            return plain
        notation = replace(self._notation, place=lambda row: row_number(first_row + row))
        return as_numbers(words.name, words, notation).alias(words.name)

    def _is_plain(self) -> bool:
        return (self._notation.decimal or self._notation.likely_decimal) == "."

    def _cells(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        keys = {name: str(self._layout.position[name]) for name in columns}
        last, frame = str(self._layout.width - 1), None
        try:
            for block in blocks(self._layout, dict.fromkeys([*keys.values(), last], pa.string())):
                if len(block):
                    frame = pl.DataFrame(block)
                    yield pl.DataFrame({n: frame[key].str.strip_chars() for n, key in keys.items()})
        except pa.ArrowInvalid as error:
            self._layout.check_rows()
            raise CoterieError(f"This is not valid CSV ({error}). Export it again.") from None
        if frame is not None and "\n" in frame[last][-1]:  # an unclosed quote swallows the rest
            self._layout.check_rows()


@dataclass
class _Tally:
    """What a column's cells look like."""

    codes: bool  # such as 007 or +4912345, which a number would spell differently
    whole: bool = True
    long: bool = False  # has more digits than a float keeps
    numbers: int = 0
    words: int = 0

    def add(self, cells: pl.Series) -> None:
        if self.codes:
            return
        self.codes = cells.str.contains(rf"{PADDED}|^\+\d{{7,}}$").any()
        self.long |= cells.str.contains(r"^-?\d{16,}$").any()
        self.whole &= not cells.cast(pl.Int64, strict=False).has_nulls()
        odd = cells.filter(cells.cast(pl.Float64, strict=False).fill_nan(None).is_null())
        present = odd.filter(~spelling.is_missing(odd))
        point, comma = (spelling.parse_numbers(present, mark).is_null() for mark in _MARKS)
        self.words += (words := int((point & comma).sum()))
        self.numbers += len(cells) - len(odd) + len(present) - words

    def kind(self) -> pl.DataType:
        """A few words among numbers are mistakes, which reading the column then reports."""
        wordy = self.words > max(_RARE * self.numbers, self.numbers > 1)
        if self.codes or wordy or not self.numbers or (self.long and not self.whole):
            return pl.String()
        return pl.Int64() if self.whole else pl.Float64()
