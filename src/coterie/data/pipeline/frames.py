"""A CSV or Parquet file as typed frames, a batch at a time. Whole numbers with gaps become
floats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from coterie.data import spelling
from coterie.data.columns import PADDED, Notation, as_numbers, row_number
from coterie.data.csv_layout import find_layout
from coterie.data.delimited import gunzip, likely_decimal
from coterie.data.schema import TableSettings, find_column
from coterie.errors import CoterieError, suggestion

_HOW = ("separator", "decimal", "text")
_MOSTLY = 0.9  # of a column's first cells are numbers: then any word in it is a mistake


class ParquetFile:
    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # Polars would take a name that is no file for a URL
        self.path, scan = path, pl.scan_parquet(path.resolve(), glob=False)
        self.rows: int = scan.select(pl.len()).collect().item()
        self.schema = dict(scan.collect_schema())
        gaps = scan.select(pl.selectors.integer() | pl.selectors.boolean()).null_count().collect()
        self.schema |= {column.name: pl.Float64() for column in gaps if column.sum()}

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
        numbers = [name for name in names if name not in text and _look_numeric(sample[name])]
        self.schema: dict[str, pl.DataType] = dict.fromkeys(names, pl.String())
        self.schema |= dict.fromkeys(numbers, pl.Int64())
        self.rows = 0
        for frame in self._cells():  # one pass, to count rows and to see which numbers are whole
            self.rows += frame.height
            whole = [name for name in numbers if self.schema[name] == pl.Int64]
            gaps = frame.select(
                pl.selectors.by_name(whole).cast(pl.Int64, strict=False).null_count()
            )
            self.schema |= {column.name: pl.Float64() for column in gaps if column.item()}

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        done = 0
        for frame in self._cells():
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

    def _cells(self) -> Iterator[pl.DataFrame]:
        layout = self._layout
        scan = pl.scan_csv(
            layout.content,
            glob=False,
            has_header=False,
            separator=layout.separator,
            skip_lines=layout.lines_above,
            schema={str(index): pl.String for index in range(layout.width)},
        )
        named = {name: pl.col(str(layout.position[name])) for name in self.schema}
        cells = scan.select(**named).select(pl.all().str.strip_chars().fill_null(""))
        try:
            yield from cells.filter(pl.any_horizontal(pl.all() != "")).collect_batches()
        except pl.exceptions.PolarsError:
            layout.check_rows()
            raise


def _look_numeric(cells: pl.Series) -> bool:
    """Codes such as 007 stay text."""
    words = cells.filter(~spelling.is_missing(cells))
    parsed = (
        spelling.parse_numbers(words, ".").is_not_null()
        | spelling.parse_numbers(words, ",").is_not_null()
    )
    return (
        bool(len(words))
        and parsed.sum() >= _MOSTLY * len(words)
        and not words.str.contains(PADDED).any()
    )
