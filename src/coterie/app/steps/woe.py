"""The step that measures every party's columns against the label."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from coterie.app import rules as calls
from coterie.app.report.figures import Bar, Bars, Figure, Grid
from coterie.app.steps.base import Preview, Result, Seat
from coterie.app.steps.rules import Fitting
from coterie.data.output import write_csv
from coterie.disclosure import Disclosure
from coterie.learn import woe
from coterie.learn.rules.saved import Rules

MOST_SHOWN = 6  # columns with a table of their own; bins.csv holds all


class Woe(woe.WoeSettings, Fitting):
    op = "woe"
    title = "Weigh the evidence in each column"
    own_settings = calls.Chosen

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        table = woe.preview(source.table, self, self.own(seat.party).columns)
        preview = replace(source, table=table, rules=Rules(columns=table.rules))
        return preview, woe.disclosure(self, source.label_holder)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        before = inputs["table"]
        table, rules = calls.woe(before, self.mine().columns, **self.options())
        result = self.keep(before, (table, rules), folder)
        values, bins = _values(rules), rules.woe_table()
        write_csv(values, folder / "iv.csv")
        write_csv(bins, folder / "bins.csv")
        notes = tuple(self._notes(rules, label_holder=table.schema.label is not None))
        return replace(result, notes=notes, figures=tuple(_figures(values, bins)))

    def _notes(self, rules: Rules, label_holder: bool) -> Iterator[str]:
        kept = sum(found.kept for found in rules.evidence)
        yield f"{kept:,} of the {len(rules.evidence):,} columns that you measured are kept."
        if (method := self.method_at(False)) != self.method:
            yield f"The label holder bins by {self.method}, and partners by {method}."
        if not self.open_counts:
            whose = "Partners'" if label_holder else "Your"
            yield f"{whose} columns have an IV but no WOE, so they keep their values."


def _values(rules: Rules) -> pl.DataFrame:
    rows: list[tuple[Any, ...]] = [(e.column, e.iv, e.kept, False) for e in rules.evidence]
    for party, values in rules.partner_iv.items():
        rows += [(f"{party} {number}", iv, None, True) for number, iv in enumerate(values, 1)]
    schema = {"column": str, "iv": float, "kept": bool, "partner": bool}
    return pl.DataFrame(rows, schema, orient="row").sort("iv", descending=True, maintain_order=True)


def _figures(values: pl.DataFrame, bins: pl.DataFrame) -> Iterator[Figure]:
    bars = [
        Bar(f"{name} (dropped)" if kept is False else name, iv, partner)
        for name, iv, kept, partner in values.rows()
    ]
    caption = "By custom, under 0.02 is useless, over 0.3 strong, and over 0.5 worth a second look."
    yield Bars("Information value", caption, bars)
    for name, iv in values.filter(partner=False)["column", "iv"].head(MOST_SHOWN).rows():
        own = bins.filter(column=name).drop("column")
        known = own.select(column for column in own if not column.has_nulls())
        yield Grid(name, f"IV {iv:.4f}.", known.columns, known.rows())
