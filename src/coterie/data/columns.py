"""Decide what one column holds, from all of its rows, whichever source it came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from coterie.data import spelling
from coterie.data.schema import DateOrder, DecimalMark
from coterie.data.spelling import only, spell
from coterie.errors import CoterieError

PADDED = r"^[+-]?0\d"  # "007" is probably a code, so its spelling is always worth keeping
_MOST_SPELLINGS = 10_000  # other numbers with more distinct values than this are no category
_MOST_LEVELS = 20  # a category such as 0, 1, 2, "3+" has no more numbers than this
_RARE = 0.05
_GLANCE = 1_000
_WHOLE_FLOAT = r"^-?(?:0|[1-9][0-9]*)\.0+$"
# Spaces of every kind, and the invisible marks that come with text copied from a web page.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
_EXPONENT = r"^[0-9](?:\.[0-9]+)?[eE]\+[0-9]{2}$"


@dataclass(frozen=True)
class Coded:
    """A text column as its distinct words, so that each is examined once."""

    words: pl.Series
    codes: pl.Series  # for each row an index into `words`, or null

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        words = texts.drop_nulls().unique(maintain_order=True)
        return cls(words, texts.cast(pl.Enum(words)).to_physical())

    def __len__(self) -> int:
        return len(self.codes)

    def by_row(self, by_word: pl.Series) -> pl.Series:
        return by_word.gather(self.codes)

    def count(self, chosen_words: pl.Series) -> int:
        return int(self.by_row(chosen_words).sum())

    def first(self, chosen_words: pl.Series) -> tuple[int, str]:
        row = self.by_row(chosen_words).arg_true()[0]
        return row, self.words[self.codes[row]]


Column = pl.Series | Coded


def row_number(row: int) -> str:
    return f"row {row + 1:,}"


@dataclass(frozen=True)
class Notation:
    """How a source writes its values, and how to point at one of its rows."""

    decimal: DecimalMark | None = None
    likely_decimal: DecimalMark | None = "."  # settles a column that reads both ways
    date_order: DateOrder | None = None
    place: Callable[[int], str] = row_number


def as_ids(name: str, column: pl.Series, notation: Notation) -> pl.Series:
    if column.dtype == pl.String and all(
        cells.str.contains(_WHOLE_FLOAT).all() for cells in (column.head(1), column)
    ):
        column = column.cast(pl.Float64)  # how pandas saves whole numbers that once had a gap
    if column.dtype.is_float():
        exact_below = 2.0 ** {"Float64": 53, "Float32": 24}.get(str(column.dtype), 11)
        column = column.cast(pl.Float64).fill_nan(None)
        inexact = (column != column.floor()) | (column.abs() >= exact_below)
        if inexact.any():
            row = inexact.arg_true()[0]
            raise CoterieError(
                f"Id column {name!r} holds floating-point numbers, and {column[row]} at "
                f"{notation.place(row)} is not an exact whole number. Load the ids as text."
            )
        column = column.cast(pl.Int64)
    ids = spell(column) if column.dtype.is_integer() else as_texts(name, column)
    if ids.has_nulls():
        raise CoterieError(
            f"Id column {name!r} is blank in {ids.null_count():,} of {len(ids):,} rows, first at "
            f"{notation.place(ids.is_null().arg_true()[0])}. Fill in or remove those rows."
        )
    if (rounded := ids.str.contains(_EXPONENT)).any():
        row = rounded.arg_true()[0]
        raise CoterieError(
            f"Id column {name!r} has {ids[row]!r} at {notation.place(row)}: a spreadsheet took it "
            "for a number and may have lost digits. Export the ids as text."
        )
    return ids


def as_texts(name: str, column: Column) -> pl.Series:
    """Outer spaces are trimmed, accents take one Unicode form, and only blanks are missing."""
    if isinstance(column, Coded):
        return column.by_row(as_texts(name, column.words))
    try:
        texts = spell(column).str.strip_chars(_PADDING)
    except pl.exceptions.PolarsError:
        raise CoterieError(
            f"Column {name!r} holds {column.dtype} values, which are neither numbers nor text. "
            "Convert it, or name it in `drop`."
        ) from None
    if (texts.str.len_bytes() != texts.str.len_chars()).any():  # ASCII needs no normalising
        texts = texts.str.normalize("NFC")
    blank = texts == ""
    return only(texts, ~blank) if blank.any() else texts


def infer(name: str, column: Column, notation: Notation) -> tuple[pl.Series, pl.Series | None]:
    """The column as Float64 or String, and its text too if the numbers do not give that back."""
    if isinstance(column, pl.Series):
        if column.dtype.is_numeric() or column.dtype == pl.Null:
            return column.cast(pl.Float64).fill_nan(None), None
        if column.dtype == pl.Boolean:
            return column.cast(pl.Float64), spell(column).cast(pl.Categorical)
        if column.dtype.is_temporal():
            dates = spell(column).cast(pl.Categorical) if column.dtype == pl.Date else None
            return _temporal_days(column), dates
        if column.dtype != pl.String:  # includes columns that their owner typed as categories
            return as_texts(name, column), None
        column = Coded.of(column)

    whole = column.words.cast(pl.Int32, strict=False)
    if whole.cast(pl.String).equals(column.words):  # the commonest case, settled at once
        return column.by_row(whole.cast(pl.Float64)), None
    words = as_texts(name, column.words)
    numbers = _parse(name, column, words, notation)
    strays = numbers.is_null() & ~spelling.is_missing(words)
    if strays.any():
        if _mostly_numbers(column, numbers, strays):
            raise _stray(name, column, strays, notation, f"or set text = [{name!r}] for categories")
        return column.by_row(words), None
    may_be_category = len(words) <= _MOST_SPELLINGS or words.str.contains(PADDED).any()
    if may_be_category and not spell(numbers).equals(words):
        return column.by_row(numbers), column.by_row(words.cast(pl.Categorical))
    return column.by_row(numbers), None


def as_label(name: str, column: Column, notation: Notation) -> pl.Series:
    """Like a feature, but classes keep their look: whole numbers are Int64, booleans are words."""
    values, spelled = infer(name, column, notation)
    if values.dtype == pl.String:
        return values
    if spelled is not None and spelling.parse_booleans(spell(spelled.unique())).count():
        return only(spell(spelled).str.to_lowercase(), values.is_not_null())
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(values) else values


def as_numbers(name: str, column: Column, notation: Notation) -> pl.Series:
    """A column that has to be numbers."""
    if isinstance(column, pl.Series):
        if column.dtype.is_numeric():
            return column.cast(pl.Float64).fill_nan(None)
        column = Coded.of(as_texts(name, column))
    words = as_texts(name, column.words)
    numbers = _parse(name, column, words, notation)
    strays = numbers.is_null() & ~spelling.is_missing(words)
    if strays.any():
        raise _stray(name, column, strays, notation, "or leave the cell blank")
    return column.by_row(numbers)


def _temporal_days(column: pl.Series) -> pl.Series:
    unit = pl.Duration if column.dtype in (pl.Duration, pl.Time) else pl.Datetime
    return spelling.days(column.cast(unit("us")).cast(pl.Int64))


def _parse(name: str, column: Coded, words: pl.Series, notation: Notation) -> pl.Series:
    """Each word as a number, in the one notation that explains the most words."""
    plain = words.cast(pl.Float64, strict=False).fill_nan(None)
    present = len(words) - spelling.is_missing(words).sum()
    if plain.count() == present and (
        (notation.decimal or notation.likely_decimal) == "."
        or not words.str.contains(".", literal=True).any()
    ):
        return plain
    if not words.str.contains(r"\d").any():
        return max(plain, spelling.parse_booleans(words), key=pl.Series.count)

    def read(parse: Callable[[pl.Series, Any], pl.Series], way: str) -> pl.Series:
        # A notation that explains none of a thousand words will not explain most of a million.
        step = len(words) // _GLANCE
        if step > 1 and not parse(words.gather_every(step), way).count():
            return plain.clear(len(plain))
        return parse(words, way)

    def choose(key: str, readings: Mapping[str, pl.Series], likely: str | None) -> pl.Series:
        best, *others = sorted(
            readings, key=lambda way: (readings[way].count(), way == likely), reverse=True
        )
        for other in others:
            differs = readings[best] != readings[other]
            tied = readings[best].count() == readings[other].count() == present
            if tied and likely is None and differs.any():
                row, word = column.first(differs)
                raise CoterieError(
                    f"Column {name!r} has {word!r} at {notation.place(row)}, which can be read in "
                    f'two ways. Set {key} = "{best}" or {key} = "{other}".'
                )
        return readings[best]

    marks = [notation.decimal] if notation.decimal else [".", ","]
    readings = {mark: read(spelling.parse_numbers, mark) for mark in marks}
    numbers = choose("decimal", readings, notation.likely_decimal)
    if numbers.count() == present:
        return numbers
    orders = [notation.date_order] if notation.date_order else ["dmy", "mdy"]
    readings = {order: read(spelling.parse_dates, order) for order in orders}
    return max(numbers, choose("date_order", readings, None), key=pl.Series.count)


def _mostly_numbers(column: Coded, numbers: pl.Series, strays: pl.Series) -> bool:
    """Whether the words are mistakes among numbers, and not levels of a category."""
    number_rows, stray_rows = column.count(numbers.is_not_null()), column.count(strays)
    if numbers.count() > _MOST_LEVELS:
        return numbers.count() > strays.sum()
    return (stray_rows == 1 and number_rows > 2) or stray_rows <= _RARE * number_rows


def _stray(
    name: str, column: Coded, strays: pl.Series, notation: Notation, alternative: str
) -> CoterieError:
    row, word = column.first(strays)
    count = column.count(strays)
    others = f" ({count:,} such cells in all)" if count > 1 else ""
    return CoterieError(
        f"Column {name!r} should hold numbers or dates, but has {word[:80]!r} at "
        f"{notation.place(row)}{others}. Correct it, {alternative}."
    )
