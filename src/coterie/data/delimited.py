"""Read a CSV file, perhaps gzipped.

The standard library reads the first rows, to find the header and the notation, and finds the
line of a fault. Arrow reads the bulk: unlike Polars, it refuses a row of the wrong length.
"""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from coterie.data.columns import PADDED, Coded, Column, Notation, row_number
from coterie.data.schema import DecimalMark, Roles, TableSettings, assign_roles, check_size, fold
from coterie.data.sources import Source
from coterie.data.spelling import MISSING, is_missing
from coterie.errors import CoterieError

MAX_EXPANSION = 250  # real tables pack 3 to 30 times, and gzip can reach 1,000
_ALWAYS_UNPACKED = 1 << 28
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_SAMPLE_ROWS, _SAMPLE_CELLS = 500, 500_000
_BLOCK_BYTES = 1 << 21
_MISSING = sorted({form for word in ["", *MISSING] for form in (word, word.upper(), word.title())})


def from_csv(path: Path, settings: TableSettings, *, gzipped: bool) -> Source:
    try:
        content: Path | bytes = _gunzip(path) if gzipped else path
        if settings.encoding != "utf-8":
            packed = content.read_bytes() if isinstance(content, Path) else content
            content = packed.decode(settings.encoding).encode()
        file = _find_header(content, settings)
        roles = assign_roles(file.header, settings)
        sample = file.sample(roles.names)
        likely = settings.decimal or _likely_decimal(sample, roles, file.separator)
        measures = {
            name
            for name in roles.features
            if name not in roles.text and _is_measure(sample[name], likely)
        }
        table = _read(file, roles, measures, likely or ".", settings.rows)
    except UnicodeError:
        raise CoterieError(
            f"This is not {settings.encoding} text. Save it as UTF-8 CSV, or name its encoding, "
            'such as encoding = "cp1252" or "utf-16".'
        ) from None
    columns = {name: _to_column(table[str(file.position[name])]) for name in roles.names}
    return Source(
        roles, columns, Notation(settings.decimal, likely, settings.date_order, file.place)
    )


def _gunzip(path: Path) -> bytes:
    limit = max(_ALWAYS_UNPACKED, MAX_EXPANSION * path.stat().st_size)
    unpacked = io.BytesIO()
    try:
        with gzip.open(path) as file:
            while block := file.read(_BLOCK_BYTES):
                unpacked.write(block)
                if unpacked.tell() > limit:
                    raise CoterieError(
                        f"This file unpacks to over {MAX_EXPANSION} times its size. "
                        "If that is right, unpack it first."
                    )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CoterieError(f"This gzip file is damaged ({error}). Copy it again.") from None
    return unpacked.getvalue()


def _records(
    content: Path | bytes, separator: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    stream = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
    with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text, delimiter=separator, strict=strict)
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise CoterieError(
                f"Line {line:,} has an unmatched quote or an enormous cell ({error}). Correct it."
            ) from None


@dataclass
class _File:
    content: Path | bytes
    separator: str
    header_line: int
    header: list[str]

    def __post_init__(self) -> None:
        self.position = {name: index for index, name in enumerate(self.header)}
        self.named = max(index + 1 for index, name in enumerate(self.header) if name)
        limit = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.header))
        self.top = list(islice(self.rows(), limit))
        if not self.top:
            raise CoterieError("There are no rows below the header. Export the table again.")
        # The header and the rows may differ in how many empty cells trail them.
        widths = Counter(len(cells) for _, cells in self.top)
        self.width = max(self.named, widths.most_common(1)[0][0])
        for line, cells in self.top:
            self._check_row(line, cells)

    def rows(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        records = _records(self.content, self.separator, strict=strict)
        return (record for record in records if record[0] > self.header_line)

    def sample(self, names: list[str]) -> dict[str, pl.Series]:
        columns = list(zip(*(cells for _, cells in self.top), strict=True))
        return {name: pl.Series(columns[self.position[name]]).str.strip_chars() for name in names}

    def place(self, row: int) -> str:
        line, _ = next(islice(self.rows(), row, None))
        return f"{row_number(row)} (line {line:,})"

    def check_rows(self) -> None:
        """Slow, so only called to explain a fault."""
        for line, cells in self.rows(strict=True):
            self._check_row(line, cells)

    def _check_row(self, line: int, cells: list[str]) -> None:
        if len(cells) != self.width or any(map(str.strip, cells[len(self.header) :])):
            expected = len(self.header) if len(cells) == self.width else self.width
            raise CoterieError(
                f"Line {line:,} has {len(cells):,} cells instead of {expected:,}: "
                f"{self.separator.join(cells)[:80]!r}. Complete or remove it, and put quotes round "
                f"any value that holds {self.separator!r}."
            )


def _find_header(content: Path | bytes, settings: TableSettings) -> _File:
    """The header is the first row that names an id column; rows above it are a title."""
    ids = set(map(fold, settings.ids))
    candidates = []
    for separator in settings.separator or _SEPARATORS:
        for line, cells in islice(_records(content, separator), _TITLE_ROWS):
            check_size(columns=len(cells))
            header = [cell.strip() for cell in cells]
            is_header = not ids.isdisjoint(map(fold, header))
            candidates.append(((is_header, sum(map(bool, header)), -line), separator, line, header))
            if is_header:
                break
    if not candidates:
        raise CoterieError("The file is empty. Export the table again.")
    # With no such row, the first of the fullest rows gives the best message about the id.
    _, separator, line, header = max(candidates, key=lambda candidate: candidate[0])
    assign_roles(header, settings)
    return _File(content, separator, line, header)


def _likely_decimal(
    sample: dict[str, pl.Series], roles: Roles, separator: str
) -> DecimalMark | None:
    """The mark that the first rows prove, for columns such as "1.234" that prove nothing."""
    values = [cells for name, cells in sample.items() if name not in {*roles.ids, *roles.text}]
    cells = pl.concat([pl.Series(dtype=pl.String), *values])
    either_way = cells.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    proof = cells.filter(~either_way)
    points = proof.str.contains(r"^[+-]?[\d,]*\.\d+$").sum()
    commas = proof.str.contains(r"^[+-]?[\d.]*,\d+$").sum()
    if points != commas:
        return "." if points > commas else ","
    doubtful = separator == ";" or cells.filter(either_way).str.contains(",").any()
    return None if doubtful else "."


def _is_measure(cells: pl.Series, decimal: DecimalMark | None) -> bool:
    """Plain numbers too varied to be a category, which Arrow can parse as it reads."""
    numbers = cells.filter(~is_missing(cells))
    if decimal == ",":
        numbers = numbers.str.replace_many([",", "."], [".", ","])
    return (
        numbers.n_unique() > _SAMPLE_ROWS // 4
        and not numbers.cast(pl.Float64 if decimal else pl.Int64, strict=False).has_nulls()
        and not numbers.str.contains(PADDED).any()
    )


def _read(file: _File, roles: Roles, measures: set[str], decimal: str, rows: int | None) -> Any:
    """An Arrow table whose columns are named by their position in the file."""
    coded = pa.dictionary(pa.int32(), pa.string())
    types = {
        str(file.position[name]): pa.float64() if name in measures else coded
        for name in roles.names
    }
    ids = [str(file.position[name]) for name in roles.ids]
    last = str(file.width - 1)
    types = {last: pa.string()} | types | dict.fromkeys(ids, pa.string())
    try:
        table = None if rows else _read_at_once(file, types, decimal)
        if table is None or _blank(table[ids[0]]).any():
            table = _read_in_blocks(file, types, decimal, rows)
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        if failed := re.search(r"column #(\d+).*to double", str(error)):
            # A later row is not a plain number, so this column needs a closer look after all.
            return _read(file, roles, measures - {file.header[int(failed[1])]}, decimal, rows)
        file.check_rows()
        raise CoterieError(f"This is not a valid CSV file ({error}). Export it again.") from None
    if "\n" in str(table[last][-1].as_py()):  # an unclosed quote swallows the rest of the file
        file.check_rows()
    return table


def _read_at_once(file: _File, types: dict[str, Any], decimal: str) -> Any:
    """The quick way, on all cores; None if some row has the wrong length."""
    try:
        return arrow_csv.read_csv(**_options(file, types, decimal))
    except pa.ArrowInvalid as error:
        if "CSV parse error" in str(error):
            return None
        raise


def _read_in_blocks(file: _File, types: dict[str, Any], decimal: str, rows: int | None) -> Any:
    """Skips rows that hold only separators and spaces, and stops at the row limit."""
    every_column = {str(index): pa.string() for index in range(file.width)} | types
    options = _options(file, every_column, decimal)
    options["read_options"].use_threads = False
    options["parse_options"].invalid_row_handler = lambda row: (
        "error" if row.text.replace(file.separator, "").strip() else "skip"
    )
    blocks, count = [], 0
    with arrow_csv.open_csv(**options) as reader:
        for block in reader:
            empty = reduce(pl.Series.__and__, map(_blank, block.columns))
            blocks.append(block.select(list(types)).filter((~empty).to_arrow()))
            count += len(blocks[-1])
            if rows and count >= rows:
                break
            check_size(rows=count)
    return pa.Table.from_batches(blocks).slice(0, rows)


def _options(file: _File, types: dict[str, Any], decimal: str) -> dict[str, Any]:
    content = file.content
    return {
        "input_file": pa.OSFile(str(content))
        if isinstance(content, Path)
        else pa.py_buffer(content),
        "read_options": arrow_csv.ReadOptions(
            skip_rows=file.top[0][0] - 1,
            column_names=[str(index) for index in range(file.width)],
            block_size=max(_BLOCK_BYTES, file.width << 12),
        ),
        "parse_options": arrow_csv.ParseOptions(delimiter=file.separator, newlines_in_values=True),
        "convert_options": arrow_csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=_MISSING,  # applies to the measures alone
            decimal_point=decimal,
        ),
    }


def _blank(cells: Any) -> pl.Series:
    if pa.types.is_floating(cells.type):
        return pl.Series(cells).is_null()
    return pl.Series(cells.cast(pa.string())).str.strip_chars() == ""


def _to_column(cells: Any) -> Column:
    if not pa.types.is_dictionary(cells.type):
        return pl.Series(cells)
    merged = cells.combine_chunks()
    words, codes = pl.Series(merged.dictionary), pl.Series(merged.indices)
    used = codes.unique().sort()
    if len(used) < len(words):  # words from rows past the limit must not sway the column's type
        return Coded(words.gather(used), used.search_sorted(codes))
    return Coded(words, codes)
