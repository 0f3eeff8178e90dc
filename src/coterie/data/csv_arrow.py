"""The careful way to read a CSV file's rows: block by block, checking the length of each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from coterie.data.columns import Coded, Column
from coterie.data.csv_layout import Layout
from coterie.data.schema import Roles, check_size
from coterie.data.spelling import MISSING
from coterie.errors import CoterieError

_MISSING = sorted({form for word in ["", *MISSING] for form in (word, word.upper(), word.title())})
_RETRIES = 3


def read_carefully(
    layout: Layout, roles: Roles, measures: set[str], decimal: str, rows: int | None
) -> dict[str, Column]:
    """`measures` are parsed as they are read, unless a later row holds no plain number."""
    keys = {name: str(layout.position[name]) for name in roles.names}
    last = str(layout.width - 1)
    failures = 0
    while True:
        types = dict.fromkeys(keys.values(), pa.dictionary(pa.int32(), pa.string()))
        types |= {keys[name]: pa.string() for name in roles.ids}
        types |= {keys[name]: pa.float64() for name in measures}
        types.setdefault(last, pa.string())
        try:
            table = _read_blocks(layout, types, decimal, rows)
            break
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise UnicodeError from None
            failed = re.match(r"In CSV column #(\d+).*to double", str(error))
            if not failed or not measures:
                layout.check_rows()
                raise CoterieError(f"This is not valid CSV ({error}). Export it again.") from None
            failures += 1
            measures = measures - {layout.header[int(failed[1])]} if failures <= _RETRIES else set()
    if "\n" in str(table[last][-1].as_py()):  # an unclosed quote swallows the rest of the file
        layout.check_rows()
    return {name: _to_column(table[key]) for name, key in keys.items()}


def _read_blocks(layout: Layout, types: dict[str, Any], decimal: str, rows: int | None) -> Any:
    kept, count = [], 0
    for block in blocks(layout, types, decimal):
        kept.append(block)
        count += len(block)
        if rows and count >= rows:
            break
        check_size(rows=count)
    return pa.Table.from_batches(kept).slice(0, rows)


def blocks(layout: Layout, types: dict[str, Any], decimal: str = ".") -> Iterator[Any]:
    """Arrow batches whose columns are named by position, without the file's empty rows."""

    def is_blank(text: str) -> bool:
        return not text.replace(layout.separator, "").strip()

    # A Python handler can abort the process at exit if Arrow fails while it holds one, so it is
    # used only once a short row has turned out to be blank.
    given = 0
    for handler in (None, lambda row: "skip" if is_blank(row.text) else "error"):
        try:
            with _open(layout, types, decimal, handler) as reader:
                seen = 0
                for block in reader:
                    empty, kept = _empty_rows(block), block.select(list(types))
                    kept = kept.filter((~empty).to_arrow()) if empty.any() else kept
                    yield kept.slice(min(max(given - seen, 0), len(kept)))
                    seen += len(kept)
                    given = max(given, seen)
            return
        except pa.ArrowInvalid as error:
            short = re.search(r"columns, got \d+: (.*)", str(error), re.DOTALL)
            if handler or not short or not is_blank(short[1].removesuffix("...")):
                raise


def _open(layout: Layout, types: dict[str, Any], decimal: str, handler: Any) -> Any:
    content, names = layout.content, [str(index) for index in range(layout.width)]
    return arrow_csv.open_csv(
        pa.OSFile(str(content)) if isinstance(content, Path) else pa.py_buffer(content),
        arrow_csv.ReadOptions(
            skip_rows=layout.lines_above,
            column_names=names,
            block_size=max(1 << 21, layout.width << 12),
            use_threads=False,
        ),
        arrow_csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=handler
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()) | types,
            null_values=_MISSING,  # applies to the measures alone
            decimal_point=decimal,
        ),
    )


def _empty_rows(block: Any) -> pl.Series:
    empty = pl.repeat(True, len(block), eager=True)
    for cells in block.columns:
        if pa.types.is_floating(cells.type):
            empty &= pl.Series(cells).is_null()
        else:
            empty &= pl.Series(cells.cast(pa.string())).str.strip_chars() == ""
        if not empty.any():
            break
    return empty


def _to_column(cells: Any) -> Column:
    if not pa.types.is_dictionary(cells.type):
        return pl.Series(pl.from_arrow(cells, rechunk=False))
    merged = cells.combine_chunks()
    words, codes = pl.Series(merged.dictionary), pl.Series(merged.indices)
    used = codes.unique().sort()
    if len(used) < len(words):  # words from rows past the limit must not sway the column's type
        return Coded(words.gather(used), used.search_sorted(codes))
    return Coded(words, codes)
