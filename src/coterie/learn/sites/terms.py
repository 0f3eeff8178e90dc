"""The terms of a linear model over all sites' rows, standardised alike at every site.

Semi-honest. All learn each number column's count of values, mean and spread, and the counts of
listed categories and of gaps. Sums of floats also open the largest site's part to within a factor
of 256, which sets their scale. No smallest or largest value opens, and a term takes `FEWEST_ROWS`
values, or as many rows with its mark and without. Between two sites, each can work out all of this
for the other's rows.
"""

import numpy as np
from scipy.linalg import norm

from coterie.arrays import Floats
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.design import Design, Term
from coterie.learn.sites.categories import FEWEST_ROWS
from coterie.learn.sites.meeting import Meeting
from coterie.mpc.pool import Pool

_COARSE = 8  # scales are powers of two with exponents this far apart
_LARGEST = 1e250
_INFINITY = 3  # standard deviations from the mean
_ROUNDING = 1e-9  # of the mean square about a first estimate of the mean


def open_sums(pool: Pool, own: Floats) -> Floats:
    """Each sum has its own scale, so that a large one does not drown a small one."""
    units = _open_units(pool, np.abs(own))
    return pool.open_bounded(own / units, 0) * units


def require_summable(table: Table) -> None:
    for name, kind in table.schema.features.items():
        if kind == "number":
            sizes = np.abs(table.numbers(name))
            if (huge := np.isfinite(sizes) & (sizes > _LARGEST)).any():
                raise CoterieError(
                    f"Column {name!r} is beyond {_LARGEST:g} at {table.place(int(huge.argmax()))}. "
                    "Correct that value, or leave it empty."
                )


def open_design(met: Meeting, table: Table) -> Design:
    """As `Design.of` on all the rows, but for rare gaps and what stands in for infinities."""
    numbers: dict[int, Floats] = {}
    marks, counts, gaps = [], [], []
    for index, column in enumerate(met.columns):
        values = column.values(table)
        missing = np.isnan(values)
        gaps.append(missing.sum())
        if column.categories is None:
            numbers[index] = values[np.isfinite(values)]
        else:
            codes = range(1, len(column.categories))
            marks += [Term(column=index, kind="category", category=code) for code in codes]
            found = np.bincount(values[~missing].astype(np.int64), minlength=codes.stop)
            counts += found[1 : codes.stop].tolist()
    both = np.array([gaps, len(table) - np.array(gaps)])
    common = met.pool.open_at_least(both, FEWEST_ROWS, met.rows + FEWEST_ROWS).all(axis=0)
    for index in np.flatnonzero(common).tolist():
        marks.append(Term(column=index, kind="missing"))
        counts.append(gaps[index])
    shares = met.pool.open_total(np.array(counts, np.int64)) / met.rows
    terms = _open_numbers(met, numbers) + [
        term.model_copy(update={"mean": float(share), "spread": float(np.sqrt(share - share**2))})
        for term, share in zip(marks, shares, strict=True)
    ]
    return Design.checked(met.columns, sorted(terms, key=lambda term: term.column))


def _open_numbers(met: Meeting, numbers: dict[int, Floats]) -> list[Term]:
    """In two passes, so that a large mean cannot cancel a small spread."""
    pool, sizes = met.pool, np.array([len(values) for values in numbers.values()], np.int64)
    enough = pool.open_at_least(sizes, FEWEST_ROWS, met.rows + FEWEST_ROWS) if numbers else sizes
    kept = {index: numbers[index] for index, keep in zip(numbers, enough, strict=True) if keep}
    if not kept:
        return []
    counts = pool.open_total(sizes[enough])
    rough = open_sums(pool, np.array([values.sum() for values in kept.values()])) / counts
    offsets = [values - mean for values, mean in zip(kept.values(), rough, strict=True)]
    lengths = np.array([norm(offset) for offset in offsets])
    units = _open_units(pool, lengths)
    own = [
        np.array([offset.sum() for offset in offsets]) / units / np.sqrt(counts),
        (lengths / units) ** 2,
    ]
    shift, squares = pool.open_bounded(np.array(own), 1)
    means = rough + shift * units / np.sqrt(counts)
    terms = []
    for at in np.flatnonzero(squares - shift**2 > _ROUNDING * squares):
        mean, length = means[at], np.sqrt(squares[at] - shift[at] ** 2) * units[at]
        far = _INFINITY * length / np.sqrt(counts[at])
        moments = {"mean": mean, "spread": length / np.sqrt(met.rows)}
        terms.append(
            Term(column=list(kept)[at], kind="number", low=mean - far, high=mean + far, **moments)
        )
    return terms


def _open_units(pool: Pool, sizes: Floats) -> Floats:
    return np.ldexp(1.0, pool.open_exponents(sizes, _COARSE))
