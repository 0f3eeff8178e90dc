"""A table's label as classes or as values to regress on, and the weights and offsets with it."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coterie.data.spelling import spell
from coterie.data.table import Schema, Table
from coterie.errors import CoterieError, suggestion

MAX_NUMERIC_CLASSES = 100
MAX_VALUE = 1e50  # its square, summed over any table, is still a float


def classes(table: Table) -> list[str] | None:
    """The distinct labels in order, the positive one last; None for a continuous label."""
    distinct = _label(table).drop_nulls().unique()
    if distinct.dtype.is_numeric() and len(distinct) > MAX_NUMERIC_CLASSES:
        return None
    return in_order(spell(distinct), table.schema)


def words(table: Table) -> pl.Series:
    """The distinct labels as text."""
    return spell(_label(table).drop_nulls().unique())


def in_order(spellings: Iterable[str], schema: Schema) -> list[str] | None:
    # Of the spellings of one class the last in sorted order names it: "yes", not "Yes".
    names: dict[float | str, str] = {_key(word): word for word in sorted(spellings)}
    found = sorted(names.values(), key=str.casefold)
    numbers = pl.Series(found, dtype=pl.String).cast(pl.Float64, strict=False).fill_nan(None)
    if not numbers.has_nulls():
        if len(numbers) > MAX_NUMERIC_CLASSES:
            return None
        found = spell(numbers.sort()).to_list()
    positive = schema.positive
    if positive is not None and len(found) == 2:
        if _key(positive) not in names:
            raise CoterieError(
                f"`positive` is {positive!r}, which is not a value of label "
                f"{schema.label!r}. {suggestion(positive, found)}"
            )
        found.sort(key=lambda name: _key(name) == _key(positive))
    return found


def class_indices(table: Table, classes: Sequence[str]) -> NDArray[np.int64]:
    """Each row's position in `classes`, or -1 where it has no label."""
    label = _label(table)
    distinct = label.drop_nulls().unique()
    position = {_key(name): index for index, name in enumerate(classes)}
    found = pl.Series([position.get(_key(word)) for word in spell(distinct)], dtype=pl.Int64)
    indices = label.replace_strict(distinct, found, default=None, return_dtype=pl.Int64)
    if found.has_nulls():
        row = (indices.is_null() & label.is_not_null()).arg_true()[0]
        word = spell(label[row : row + 1])[0]
        raise CoterieError(
            f"Label {label.name!r} has {word!r} at {table.place(row)}, which is not one of the "
            f"classes. {suggestion(word, classes)}"
        )
    return indices.fill_null(-1).to_numpy(writable=True)


def values(table: Table) -> NDArray[np.float64]:
    """The label as finite numbers, or NaN where it is missing."""
    name = _label(table).name
    numbers = table.numbers(name)
    if len(infinite := np.flatnonzero(np.abs(numbers) > MAX_VALUE)):
        raise CoterieError(
            f"Label {name!r} is infinite or beyond {MAX_VALUE:g} at {table.place(infinite[0])}. "
            "Correct or remove that row."
        )
    return numbers.copy()


def require_labels(table: Table) -> None:
    label = _label(table)
    if label.has_nulls():
        raise CoterieError(
            f"Label {label.name!r} is missing in {label.null_count():,} of {len(label):,} rows, "
            f"first at {table.place(label.is_null().arg_true()[0])}. Fill in or remove those rows."
        )


def weights(table: Table) -> NDArray[np.float64] | None:
    """Each row's weight; None if the table names no `weight`."""
    found = _amounts(table, "weight")
    if found is not None and not found.any():
        raise CoterieError(
            f"The weight {table.schema.weight!r} is 0 in every row. Name another column, or none."
        )
    return found


def offsets(table: Table) -> NDArray[np.float64] | None:
    """The offset plus the log of the exposure (-inf where that is 0); None if neither is named."""
    offset, exposure = _amounts(table, "offset"), _amounts(table, "exposure")
    if exposure is None:
        return offset
    with np.errstate(divide="ignore"):
        logged: NDArray[np.float64] = np.log(exposure)
    return logged if offset is None else offset + logged


def _amounts(table: Table, role: str) -> NDArray[np.float64] | None:
    if (name := getattr(table.schema, role)) is None:
        return None
    numbers = table.numbers(name)
    faults = {
        "missing": np.isnan(numbers),
        f"infinite or beyond {MAX_VALUE:g}": np.abs(numbers) > MAX_VALUE,
        "negative": (numbers < 0) & (role != "offset"),
    }
    for fault, found in faults.items():
        if len(rows := np.flatnonzero(found)):
            raise CoterieError(
                f"The {role} {name!r} is {fault} in {len(rows):,} of {len(table):,} rows, first at "
                f"{table.place(rows[0])}. Correct or remove those rows."
            )
    return numbers.copy()


def _label(table: Table) -> pl.Series:
    if table.schema.label is None:
        raise CoterieError("The table has no label; name its column with `label`.")
    return table.frame[table.schema.label]


def _key(word: str) -> float | str:
    """What all spellings of one class share: 1, 1.0 and true; Yes and YES."""
    folded = word.strip().casefold()
    if folded in ("false", "true"):
        return float(folded == "true")
    try:
        return float(folded) if folded != "nan" and "_" not in folded else folded
    except ValueError:
        return folded
