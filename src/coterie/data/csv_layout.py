"""Where a CSV file's header and rows are, from its first lines; also finds the line of a fault."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from coterie.data.columns import row_number
from coterie.data.schema import check_size, fold
from coterie.errors import CoterieError

SAMPLE_ROWS = 500
_SAMPLE_CELLS = 500_000
_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"


@dataclass
class Layout:
    content: Path | bytes  # UTF-8
    separator: str
    header_line: int
    header: list[str]

    def __post_init__(self) -> None:
        self.position = {name: index for index, name in enumerate(self.header)}
        named = max(index + 1 for index, name in enumerate(self.header) if name)
        limit = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(self.header))
        self.top = list(islice(self.rows(), limit))
        if not self.top:
            raise CoterieError("There are no rows below the header. Export the table again.")
        # The header and the rows may differ in how many empty cells trail them.
        widths = Counter(len(cells) for _, cells in self.top)
        self.width = max(named, widths.most_common(1)[0][0])
        self.lines_above = self.top[0][0] - 1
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
                f"Line {line:,} should have {expected:,} cells but has {len(cells):,}: "
                f"{self.separator.join(cells)[:80]!r}. Complete or remove it, and put quotes round "
                f"any value that holds {self.separator!r}."
            )


def find_layout(
    content: Path | bytes,
    id_names: list[str],
    separators: str | None,
    check_header: Callable[[list[str]], object] = len,
) -> Layout:
    """The header is the first row that names an id column; rows above it are a title."""
    ids = set(map(fold, id_names))
    candidates = []
    for separator in separators or _SEPARATORS:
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
    check_header(header)
    return Layout(content, separator, line, header)


def open_bytes(content: Path | bytes) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _records(
    content: Path | bytes, separator: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    with io.TextIOWrapper(open_bytes(content), encoding="utf-8-sig", newline="") as text:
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
