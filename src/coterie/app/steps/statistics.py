"""Steps in which each party describes its own columns."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import model_validator

from coterie.app import statistics
from coterie.app.report.figures import Figure, Grid, Histograms, Shares
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.app.steps.sheets import save_sheets
from coterie.disclosure import Disclosure
from coterie.learn import stability, summary

MOST_NAMED = 8  # columns in one note
MOST_HISTOGRAMS = 24
MOST_DRAWN = 6  # columns with a figure of their own; the CSV files hold all


class Summary(Step):
    op = "summary"
    title = "Summarise your columns"
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {}

    table: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        return inputs["table"], summary.disclosure()

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        found = statistics.summary(table)
        metrics: dict[str, float] = {"columns": len(found.columns)}
        save_sheets(folder, self.op, vars(found), metrics)
        figures = tuple(_summary_figures(found))
        return Result((), len(table), metrics, tuple(_oddities(found.columns)), figures)


def _oddities(columns: pl.DataFrame) -> Iterator[str]:
    count, distinct, text = pl.col("count"), pl.col("distinct"), pl.col("kind") == "text"
    oddities = {
        "Missing in every row": count == 0,
        "The same in every row": (distinct == 1) & (pl.col("missing") == 0),
        "Text that never repeats": text & (distinct == count) & (count > summary.TOP),
        "With infinities, which the figures leave out": pl.col("infinite") > 0,
    }
    for oddity, holds in oddities.items():
        if names := columns.filter(holds)["column"].to_list():
            yield f"{oddity}: {listed(names)}."


def listed(names: Sequence[str]) -> str:
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _summary_figures(found: summary.Summary) -> Iterator[Figure]:
    counts = "column", "count", "missing", "distinct"
    numbers = found.columns.filter(kind="number").drop("kind", "count", "infinite", "p05", "p95")
    if len(numbers):
        yield Grid.of("Numbers", "columns.csv also has the 5th and 95th percentiles.", numbers)
    ends = pl.first("from"), pl.last("to")
    shapes = found.histograms.group_by("column", maintain_order=True).agg(*ends, "rows")
    if len(shapes):
        caption = "The bars at the ends also count the outermost 1% of values."
        if len(shapes) > MOST_HISTOGRAMS:
            caption += f" histograms.csv has all {len(shapes):,} columns."
        yield Histograms("Distributions", caption, shapes.head(MOST_HISTOGRAMS).rows())
    described = pl.format("{} ({}%)", "value", (100 * pl.col("share")).round(1))
    commonest = found.categories.group_by("column").agg(commonest=described.head(3).str.join(", "))
    texts = found.columns.filter(kind="text").select(counts)
    texts = texts.join(commonest, "column", "left", maintain_order="left")
    if len(texts):
        yield Grid.of("Text", f"categories.csv has up to {summary.TOP} values of each.", texts)


class Stability(stability.StabilitySettings, Step):
    op = "stability"
    title = "Look for drift"
    takes: ClassVar = {
        "reference": Kind.TABLE,
        "table": Kind.TABLE,
        "reference_scores": Kind.SCORES,
        "scores": Kind.SCORES,
    }
    gives: ClassVar = {}

    reference: str | None = None
    table: str | None = None
    reference_scores: str | None = None
    scores: str | None = None

    @model_validator(mode="after")
    def _one_pair(self) -> Self:
        if list(self.inputs()) not in (["reference", "table"], ["reference_scores", "scores"]):
            raise ValueError("give `reference` and `table`, or `reference_scores` and `scores`")
        return self

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        reference, current = (inputs[key] for key in self.inputs())
        takes_part = self.table is not None or (reference.label_holder and current.label_holder)
        return current, stability.disclosure() if takes_part else Disclosure()

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        reference, current = (inputs[key] for key in self.inputs())
        found = statistics.stability(reference, current, **self.options())
        if found is None:
            save_sheets(folder, self.op, {}, {})
            return Result((), 0, notes=("Only the label holder sees the scores.",))
        indices = found.columns["psi"].to_list()
        metrics = {"max_psi" if self.table else "psi": max(indices, default=0)}
        if self.table:
            metrics["unstable_columns"] = sum(index >= stability.DRIFTING for index in indices)
        save_sheets(folder, self.op, {"columns": found.columns, "bins": found.bins}, metrics)
        rows = len(current) if self.table else len(current.ids)
        return Result((), rows, metrics, found.notes, tuple(_stability_figures(found)))


def _stability_figures(found: stability.Stability) -> Iterator[Figure]:
    caption = (
        f"From {stability.DRIFTING} is drifting, and from {stability.SHIFTED} shifted. Samples of "
        "these sizes from one population would show about the index under 'by chance'."
    )
    yield Grid.of("Population stability index", caption, found.columns)
    for rank, (name, index) in enumerate(found.columns["column", "psi"].head(MOST_DRAWN).rows()):
        if rank == 0 or index >= stability.DRIFTING:
            bins = found.bins.filter(column=name)["bin", "reference_share", "current_share"]
            caption = f"Each bin's share of the rows. The index is {index:.3f}."
            yield Shares(name, caption, ("reference", "current"), bins.rows())
