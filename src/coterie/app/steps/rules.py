"""Steps that fit rules to a table, and the one that replays them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from coterie.app import rules as calls
from coterie.app.party import current_links
from coterie.app.report.figures import Figure, Grid
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.rules import recipes, replay_for_scoring, rows
from coterie.learn.rules.replay import describe
from coterie.learn.rules.saved import Rules
from coterie.store.tables import save_table


class Fitting(Step):
    """Gives a table, and the rules that made it."""

    needs_vertical = True
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {"": Kind.TABLE, ".rules": Kind.RULES}

    table: str

    def mine(self) -> Any:
        """While the step runs: this party's own settings."""
        return self.own(current_links().name)

    def keep(self, before: Table, fitted: tuple[Table, Rules], folder: Path) -> Result:
        table, rules = fitted
        save_table(table, folder)
        rules.save(folder)
        return replace(_result(before, table), outputs=fitted)


def replayed(source: Preview, rules: Rules) -> tuple[Preview, Disclosure]:
    """A dry run of `rules` on the party's own table, and what a real one would tell."""
    assert source.table is not None
    table, disclosure = replay_for_scoring(source.table, rules.columns), recipes.DISCLOSURE
    if rules.rows is not None:
        table, disclosure = rules.rows.preview(table), rules.rows.disclosure(source.label_holder)
    return replace(source, table=table, rules=rules), disclosure


class Prepare(calls.RuleSettings, Fitting):
    op = "prepare"
    title = "Prepare columns"
    own_settings = calls.RuleSettings

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        step = super().parse(values, where)
        if any(rule.keys() & {"columns", "sql"} for rule in step.rules):
            raise CoterieError(
                f"{where}: these rules are compared with the other parties', so they cannot name "
                f"columns. Put such a rule in your own section, [{where}.PARTY]."
            )
        return step

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        table, rules = calls.prepare(source.table, self.own(seat.party).rules + self.rules)
        return replace(source, table=table, rules=rules), recipes.DISCLOSURE

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        return self.keep(table, calls.prepare(table, self.mine().rules + self.rules), folder)


class Filter(rows.FilterSettings, Fitting):
    op = "filter"
    title = "Filter rows"
    own_settings = calls.Condition

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        rule = rows.Filter.fit(source.table, self.own(seat.party).where, self)
        return replayed(source, Rules(columns=source.table.rules, rows=rule))

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        return self.keep(table, calls.filter(table, self.mine().where, **self.options()), folder)


class Sample(rows.SampleSettings, Fitting):
    op = "sample"
    title = "Sample rows"
    own_settings = rows.ClassShares

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        rule = rows.Sample(**self.options(), shares=self.own(seat.party).shares)
        return replayed(source, Rules(columns=source.table.rules, rows=rule))

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        return self.keep(table, calls.sample(table, self.mine().shares, **self.options()), folder)


class Apply(Step):
    op = "apply"
    title = "Replay fitted rules"
    needs_vertical = True
    takes: ClassVar = {"rules": Kind.RULES, "table": Kind.TABLE}
    gives: ClassVar = {"": Kind.TABLE}

    rules: str
    table: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        rules = inputs["rules"].rules
        assert rules is not None
        return replayed(inputs["table"], rules)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = calls.apply(inputs["rules"], inputs["table"])
        save_table(table, folder)
        return _result(inputs["table"], table)


def _result(before: Table, after: Table) -> Result:
    notes = []
    if len(after) < len(before):
        notes.append(f"{len(after):,} of {len(before):,} rows are kept.")
    figures: list[Figure] = []
    if added := describe(after.rules[len(before.rules) :]):
        caption = "In order. A model trained on this table applies them to raw rows."
        figures.append(Grid("Your rules", caption, ("rule", "columns", "fitted"), added))
    metrics: dict[str, float] = {"features": len(after.schema.features)}
    return Result((after,), len(after), metrics, tuple(notes), tuple(figures))
