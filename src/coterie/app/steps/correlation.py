"""The step that correlates every party's columns with each other."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

import coterie
from coterie.app.report.figures import Figure, Grid, Matrix
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.app.steps.sheets import save_sheets
from coterie.app.steps.statistics import listed
from coterie.disclosure import Disclosure
from coterie.learn import correlation

MOST_PAIRS = 12
MOST_SHADED = 24  # terms of all parties


class Correlation(correlation.CorrelationSettings, Step):
    op = "correlation"
    title = "Correlate columns across parties"
    needs_vertical = True
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {}

    table: str

    @property
    def on_shares(self) -> bool:
        return True

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        correlation.check(source.table)
        return source, correlation.disclosure(self)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        found = coterie.correlation(table, **self.options())
        pairs, sheets, notes = _across(found.pearson), {"pearson": found.pearson}, []
        metrics: dict[str, float] = {"terms": len(found.pearson)}
        if len(pairs):
            metrics["max_correlation"] = abs(pairs["correlation"][0])
        if found.vif is not None:
            sheets["vif"] = found.vif
            if known := found.vif["vif"].drop_nulls().to_list():
                metrics["max_vif"] = max(known)
            if collinear := found.vif.filter(pl.col("vif").is_null())["term"].to_list():
                notes.append(
                    f"Other terms determine these, so they have no VIF: {listed(collinear)}."
                )
        save_sheets(folder, self.op, sheets, metrics)
        return Result((), len(table), metrics, tuple(notes), tuple(_figures(found, pairs)))


def _across(pearson: pl.DataFrame) -> pl.DataFrame:
    """Pairs of an own term and a partner's, the strongest first."""
    own = {name.rstrip("_") for name in ("term", *pearson["term"])}  # clashes get underscores
    theirs = [name for name in pearson.columns if name.rstrip("_") not in own]
    pairs = pearson.select("term", *(pearson[name] for name in theirs)).unpivot(index="term")
    pairs = pairs.select(your_term="term", partner_term="variable", correlation="value")
    return pairs.sort(pl.col("correlation").cast(float).abs(), descending=True, maintain_order=True)


def _figures(found: correlation.Correlation, pairs: pl.DataFrame) -> Iterator[Figure]:
    caption = "Partners' terms are known only by number. pearson.csv has every pair."
    yield Grid.of("Strongest pairs across parties", caption, pairs.head(MOST_PAIRS))
    if found.vif is not None:
        caption = "Against all parties' other terms. By custom, over 5 or 10 is collinear."
        yield Grid.of("Variance inflation", caption, found.vif.sort("vif", descending=True))
    if (pearson := found.pearson).width - 1 <= MOST_SHADED and len(pearson):
        caption = "A row for each of your terms. Green is positive, and amber negative."
        yield Matrix("Pearson correlation", caption, pearson.columns[1:], pearson.rows())
