"""Fit a column's bins: by quantile or width, which need no labels, and by ChiMerge, which does."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field

from coterie.arrays import Bytes, Flags, Floats, Ints
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.binning import bin_edges
from coterie.learn.rules.fitted import MAX_BINS, MISSING, Bins
from coterie.learn.rules.sheet import Sheet
from coterie.settings import Settings

Method = Literal["quantile", "width", "chimerge"]
Runs = list[list[int]]  # for each new bin, the old ones that it takes

FINE_BINS = 100  # where ChiMerge starts


class BinSettings(Settings):
    method: Method = "quantile"
    bins: int = Field(10, ge=2, le=MAX_BINS)  # at most, and besides that of missing values
    min_bin_size: float = Field(0, ge=0)  # a share of the rows, or from 1 up a number of them

    def first_bins(self, method: Method) -> int:
        return max(self.bins, FINE_BINS) if method == "chimerge" else self.bins

    def least_rows(self, rows: int) -> int:
        size = self.min_bin_size
        return math.ceil(round(size * rows if size < 1 else size, 6))


@dataclass(frozen=True)
class Binned:
    """A column's bins, and each row's."""

    bins: Bins
    codes: Bytes

    @classmethod
    def of(cls, sheet: Sheet, name: str, settings: BinSettings, method: Method) -> Self:
        """All that can be done without labels. For ChiMerge, these are the bins to merge."""
        most, least = settings.first_bins(method), settings.least_rows(len(sheet.table))
        if sheet.features[name] == "text":
            bins = _commonest(sheet.read(name, "text"), most, least)
        else:
            bins = Bins(column=name, edges=_edges(sheet.numbers(name), most, method).tolist())
        binned = cls(bins, bins.codes(sheet))
        return binned.merged(_large_enough(binned.sizes(), least))

    def sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=self.bins.count)

    def positives(self, y: Flags) -> Ints:
        return np.bincount(self.codes[y], minlength=self.bins.count)

    def merged(self, runs: Runs) -> Self:
        old, new = self.bins, np.zeros(self.bins.count, np.uint8)
        for code, run in enumerate(runs, 1):
            new[run] = code
        if np.array_equal(new, np.arange(old.count)):
            return self
        if old.edges is not None:
            bins = Bins(column=old.column, edges=[old.edges[run[-1] - 1] for run in runs[:-1]])
        else:
            assert old.groups is not None
            groups = [[word for code in run for word in old.groups[code - 1]] for run in runs]
            bins = Bins(column=old.column, groups=groups, other=old.other and int(new[old.other]))
        return type(self)(bins, new[self.codes])

    def chi_merged(self, positives: Ints, most: int) -> tuple[Self, Ints]:
        """Kerber's ChiMerge, and the new bins' positives: merge the two neighbours whose labels
        differ least, until `most` bins remain. Categories line up by their rate of positives."""
        sizes, order = self.sizes(), np.arange(1, self.bins.count)
        if self.bins.groups is not None:
            order = order[np.argsort(positives[order] / sizes[order].clip(1), kind="stable")]
        runs = [[int(code)] for code in order]
        counts = np.array([positives[order], sizes[order]], np.float64)
        while len(runs) > most:
            at = int(_chi_squares(counts[0], counts[1]).argmin())
            runs[at] += runs.pop(at + 1)
            counts[:, at] += counts[:, at + 1]
            counts = np.delete(counts, at + 1, axis=1)
        return self.merged(runs), np.array([positives[MISSING], *counts[0]], np.int64)


def positive_rows(table: Table) -> Flags:
    """The two-valued label that ChiMerge and weights of evidence are measured against."""
    labels.require_labels(table)
    classes = labels.classes(table)
    if classes is None or len(classes) != 2:
        raise CoterieError(
            f"WOE and ChiMerge need a label with two values, but {table.schema.label!r} has "
            f"{'many' if classes is None else len(classes)}. Check the label, or the rows."
        )
    flags: Flags = labels.class_indices(table, classes) == 1
    return flags


def _edges(values: Floats, bins: int, method: Method) -> Floats:
    if method != "width":
        edges = bin_edges(values[~np.isnan(values)], bins)
    elif len(finite := values[np.isfinite(values)]) and finite.min() < finite.max():
        with np.errstate(over="ignore"):
            edges = finite.min() + np.ptp(finite) * np.arange(1, bins) / bins
    else:
        edges = np.zeros(0)
    return np.unique(np.nan_to_num(edges))  # JSON has no infinity; the largest float does as well


def by_frequency(texts: pl.Series) -> pl.DataFrame:
    """Each `value` and its `count`, the commonest first."""
    counts = texts.drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])


def _commonest(texts: pl.Series, bins: int, least: int) -> Bins:
    """A bin for each frequent category, and one for the rest, if there are any."""
    counts = by_frequency(texts)
    groups = [[word] for word in counts.filter(pl.col("count") >= least)["value"].head(bins)]
    if len(groups) == len(counts):
        return Bins(column=texts.name, groups=groups)
    groups = [*groups[: bins - 1], []]
    return Bins(column=texts.name, groups=groups, other=len(groups))


def _large_enough(sizes: Ints, least: int) -> Runs:
    """Merge the smallest bin into its smaller neighbour, until all have `least` rows."""
    runs, rows = [[code] for code in range(1, len(sizes))], sizes[1:].tolist()
    while len(rows) > 1 and min(rows) < least:
        at = rows.index(min(rows))
        if at == len(rows) - 1 or (at > 0 and rows[at - 1] <= rows[at + 1]):
            at -= 1
        runs[at] += runs.pop(at + 1)
        rows[at] += rows.pop(at + 1)
    return runs


def _chi_squares(positives: Floats, sizes: Floats) -> Floats:
    """Pearson's statistic for each pair of neighbours; 0 where a margin is empty."""
    both, rows = positives[:-1] + positives[1:], sizes[:-1] + sizes[1:]
    cross = positives[:-1] * sizes[1:] - positives[1:] * sizes[:-1]
    squares: Floats = rows * cross**2 / (sizes[:-1] * sizes[1:] * both * (rows - both)).clip(1)
    return squares
