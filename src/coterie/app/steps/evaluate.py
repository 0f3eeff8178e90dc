"""The step that measures scores against their labels."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

import coterie
from coterie.app.report import formats
from coterie.app.report.figures import Comparison, Curves, Figure, Grid, Line
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.app.steps.sheets import save_sheets
from coterie.disclosure import Disclosure
from coterie.learn import metrics

Tables = Mapping[str, pl.DataFrame]


class Evaluate(Step):
    op = "evaluate"
    title = "Measure the scores"
    takes: ClassVar = {"scores": Kind.SCORES}
    gives: ClassVar = {}

    scores: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["scores"]
        assert source.table is not None
        if source.label_holder and source.table.schema.label is None:
            raise coterie.CoterieError(
                "The scored table has no label to evaluate against. "
                "Name its `label` column, or remove this step."
            )
        return source, metrics.disclosure(source.label_holder)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        found = coterie.evaluate(inputs["scores"])
        if found is None:
            save_sheets(folder, "evaluation", {}, {})
            return Result((), 0, notes=("Only the label holder sees the metrics.",))
        save_sheets(folder, "evaluation", found.tables, found.metrics)
        weighted = inputs["scores"].weight is not None
        tables = {name: _for_people(table, weighted) for name, table in found.tables.items()}
        return Result((), found.rows, found.metrics, found.notes, tuple(_figures(tables)))


def _for_people(table: pl.DataFrame, weighted: bool) -> pl.DataFrame:
    """Without weights, a total weight is a number of rows."""
    return table if weighted else table.rename({"weight": "rows"}, strict=False)


def _figures(tables: Tables) -> Iterator[Figure]:
    if "comparison" in tables:
        yield _comparison(tables["comparison"])
    if "confusion" in tables:
        yield from _multiclass(tables)
    elif "thresholds" in tables:
        yield from _binary(tables)
    else:
        yield _calibration("Actual against predicted", tables["calibration"], "Mean label")
        buckets = tables["calibration"].drop("bucket", "lowest")
        yield Grid.of("By bucket", "Each bucket's highest prediction, and its means.", buckets)


def _comparison(table: pl.DataFrame) -> Figure:
    measure, alone, joint, improvement = table.row(0)
    outcome = "improves" if improvement > 0 else "worsens" if improvement < 0 else "stays"
    caption = (
        f"With their columns, {formats.measure(measure)} {outcome}"
        + (f" from {formats.number(alone)} to " if improvement else " at ")
        + f"{formats.number(joint)}. Both models have the same settings, and score the same rows."
    )
    rows = [(formats.measure(name), *values) for name, *values in table.rows()]
    header = "Measure", "Your columns alone", "With partners", "Improvement"
    return Comparison("What did the partners add?", caption, header, rows)


def _binary(tables: Tables) -> Iterator[Figure]:
    calibration = _calibration("Calibration", tables["calibration"], "Share that is positive")
    if "roc" in tables:
        names = {"roc": "With partners", "roc" + metrics.ALONE: "Your columns alone"}
        lines = {name: _line(tables[key]) for key, name in names.items() if key in tables}
        caption = "The dashed line is a model that guesses."
        labels = "False positive rate", "True positive rate"
        yield Curves("ROC curve", caption, lines, *labels, diagonal=True, rates=True)
        yield calibration
        yield from _lift(tables["lift"])
    else:
        yield calibration
    shown = tables["thresholds"][:, :7]
    caption = "A row is flagged at or above the threshold. thresholds.csv also has the counts."
    yield Grid.of("Thresholds", caption, shown, shares=shown.drop("threshold", "f1").columns)


def _lift(table: pl.DataFrame) -> Iterator[Figure]:
    share, gain = _line(table["cumulative_share", "cumulative_gain"])
    gains = {"gain": ([0, *share], [0, *gain])}
    caption = "How many of the positives the highest scores hold."
    labels = "Share of rows, highest scores first", "Share of positives"
    yield Curves("Gains", caption, gains, *labels, diagonal=True, rates=True)
    lifts = {
        "In the decile": _line(table["decile", "lift"]),
        "Cumulative": _line(table["decile", "cumulative_lift"]),
    }
    caption = "The rate of positives, as a multiple of the overall rate."
    yield Curves("Lift", caption, lifts, "Decile, highest scores first", "Lift")
    caption = "Rows that tie across a boundary are shared out in proportion."
    shares = "positive_rate", "cumulative_gain"
    yield Grid.of("Deciles", caption, table.drop("cumulative_share"), shares)


def _calibration(title: str, table: pl.DataFrame, y_label: str) -> Figure:
    caption = "In equal buckets. The dashed line is a perfect match."
    line = {title: _line(table["predicted", "actual"])}
    return Curves(title, caption, line, "Mean prediction", y_label, diagonal=True)


def _multiclass(tables: Tables) -> Iterator[Figure]:
    caption = "Each row counts as a prediction of its likeliest class."
    yield Grid.of("Classes", caption, tables["classes"], shares=("precision", "recall"))
    confusion = tables["confusion"]
    caption = "A row for each actual class, and a column for each predicted one."
    header = ["", *confusion["actual"]]
    yield Grid("Confusion matrix", caption, header, confusion.rows(), shaded=True)


def _line(points: pl.DataFrame) -> Line:
    x, y = points.get_columns()
    return x.to_list(), y.to_list()
