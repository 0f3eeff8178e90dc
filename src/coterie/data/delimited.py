"""Read a CSV file, perhaps gzipped."""

import gzip
import io
import zlib
from functools import partial
from pathlib import Path

import polars as pl

from coterie.data.columns import PADDED, Coded, Column, Notation
from coterie.data.csv_layout import SAMPLE_ROWS, Layout, find_layout, open_bytes
from coterie.data.schema import DecimalMark, Reading, Roles, assign_roles, fold
from coterie.data.sources import Source
from coterie.data.spelling import is_missing
from coterie.errors import CoterieError

MAX_EXPANSION = 250  # real tables pack 3 to 30 times, and gzip can reach 1,000
_ALWAYS_UNPACKED = 1 << 28
_TOTALS = ("total", "totals", "grand total", "sum")


def from_csv(path: Path, settings: Reading) -> Source:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    try:
        content: Path | bytes = gunzip(path) if gzipped else path
        if settings.encoding != "utf-8":
            with open_bytes(content) as file:
                content = file.read().decode(settings.encoding).encode()
        check = partial(assign_roles, settings=settings)
        source = _read(find_layout(content, settings.ids, settings.separator, check), settings)
    except UnicodeError:
        raise CoterieError(
            f"This is not {settings.encoding} text. Save it as UTF-8 CSV, or name its encoding, "
            'such as encoding = "cp1252" or "utf-16".'
        ) from None
    ids = source.columns[source.roles.ids[0]] if source.roles.ids else None
    if isinstance(ids, pl.Series) and fold(ids[-1]) in _TOTALS:
        raise CoterieError(
            f"The last row, {source.notation.place(len(ids) - 1)}, has the id {ids[-1]!r} and "
            "looks like a sum of the others. Remove it, or move it up if it is a record."
        )
    return source


def _read(layout: Layout, settings: Reading) -> Source:
    roles = assign_roles(layout.header, settings)
    sample = layout.sample([name for name in roles.names if name not in {*roles.ids, *roles.text}])
    likely = settings.decimal or likely_decimal(list(sample.values()), layout.separator)
    measures = {name for name, cells in sample.items() if _is_measure(cells, likely)}
    marks = pl.Series(
        sorted({mark.strip() for mark in settings.missing or ()} - {""}), dtype=pl.String
    )
    if marks.str.contains(r"(?i)\d|inf").any():  # such as -999, which must be seen as text
        measures = set()
    columns = None
    # Polars cannot insist on decimal commas, and holds every column even if few are wanted.
    whole = settings.rows is None and 2 * len(roles.names) >= layout.width
    if likely != "," and whole and roles.ids:
        columns = _read_quickly(layout, roles, measures)
    if columns is None:
        from coterie.data.csv_arrow import read_carefully  # Arrow is slow to import

        columns = read_carefully(layout, roles, measures, likely or ".", settings.rows)
    if len(marks):
        columns = {name: _blanked(column, marks) for name, column in columns.items()}
    notation = Notation(settings.decimal, likely, settings.date_order, layout.place)
    return Source(roles, columns, notation)


def _blanked(column: Column, marks: pl.Series) -> Column:
    if isinstance(column, Coded):
        return Coded(_blank(column.words, marks), column.codes)
    return _blank(column, marks) if column.dtype == pl.String else column


def _blank(texts: pl.Series, marks: pl.Series) -> pl.Series:
    return texts.set(texts.str.strip_chars().is_in(marks.implode()).fill_null(False), "")


def _read_quickly(layout: Layout, roles: Roles, measures: set[str]) -> dict[str, Column] | None:
    """A clean file at Polars' speed; None if there is any doubt that it is clean."""
    # Polars pads a short row with nulls, which only a last column without blanks gives away.
    if not all(cells[-1] for _, cells in layout.top):
        return None
    types: list[pl.DataType] = [pl.String()] * layout.width
    for name in {*roles.names} - {*roles.ids}:
        coded = pl.Categorical(pl.Categories.random())
        types[layout.position[name]] = pl.Float64() if name in measures else coded
    try:
        with open_bytes(layout.content) as file:
            found = pl.read_csv(
                file,
                has_header=False,
                skip_lines=layout.lines_above,
                separator=layout.separator,
                schema={f"column_{index}": dtype for index, dtype in enumerate(types)},
            ).get_columns()
    except pl.exceptions.PolarsError:
        return None
    ids = found[layout.position[roles.ids[0]]]
    blank_ids = ids.has_nulls() or (ids.str.strip_chars() == "").any()
    if blank_ids or found[-1].has_nulls() or len(ids) < len(layout.top):
        return None
    return {name: _to_column(found[layout.position[name]]) for name in roles.names}


def _to_column(cells: pl.Series) -> Column:
    if isinstance(cells.dtype, pl.Categorical):
        return Coded(cells.dtype.categories.to_series(), cells.to_physical())
    return cells


def gunzip(path: Path) -> bytes:
    limit = max(_ALWAYS_UNPACKED, MAX_EXPANSION * path.stat().st_size)
    unpacked = io.BytesIO()
    try:
        with gzip.open(path) as file:
            while block := file.read(1 << 20):
                unpacked.write(block)
                if unpacked.tell() > limit:
                    raise CoterieError(
                        f"This file unpacks to over {MAX_EXPANSION} times its size. "
                        "If that is right, unpack it first."
                    )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CoterieError(f"This gzip file is damaged ({error}). Copy it again.") from None
    return unpacked.getvalue()


def likely_decimal(sample: list[pl.Series], separator: str) -> DecimalMark | None:
    """The mark that the first rows prove, for columns such as "1.234" that prove nothing."""
    cells = pl.concat([pl.Series(dtype=pl.String), *sample])
    either_way = cells.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    proof = cells.filter(~either_way)
    points = proof.str.contains(r"^[+-]?[\d,]*\.\d+$").sum()
    commas = proof.str.contains(r"^[+-]?[\d.]*,\d+$").sum()
    if points != commas:
        return "." if points > commas else ","
    doubtful = separator == ";" or cells.filter(either_way).str.contains(",").any()
    return None if doubtful else "."


def _is_measure(cells: pl.Series, decimal: DecimalMark | None) -> bool:
    """Plain numbers too varied to be a category, which can be parsed as they are read."""
    if cells.n_unique() <= SAMPLE_ROWS // 4:
        return False
    numbers = cells.filter(~is_missing(cells))
    if decimal == ",":
        numbers = numbers.str.replace_many([",", "."], [".", ","])
    return (
        not numbers.cast(pl.Float64 if decimal else pl.Int64, strict=False).has_nulls()
        and not numbers.str.contains(PADDED).any()
    )
