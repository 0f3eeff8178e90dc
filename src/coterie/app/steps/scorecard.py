"""The step that turns binary scores into points."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from coterie.app import statistics
from coterie.app.report.figures import Bar, Bars, Curves, Figure, Grid
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.app.steps.sheets import save_sheets
from coterie.disclosure import Disclosure
from coterie.learn import scorecard


class Scorecard(scorecard.ScorecardSettings, Step):
    op = "scorecard"
    title = "Turn scores into points"
    takes: ClassVar = {"scores": Kind.SCORES}
    gives: ClassVar = {}

    scores: str

    def terms(self) -> dict[str, Any]:
        return dict(self.inputs())  # the scale is the label holder's own business

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        return inputs["scores"], scorecard.disclosure(inputs["scores"].label_holder)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        card = statistics.scorecard(inputs["scores"], **self.options())
        if card is None:
            save_sheets(folder, self.op, {}, {})
            return Result((), 0, notes=("Only the label holder sees the points.",))
        ends = np.quantile(card.points, [0, 0.5, 1]).tolist()
        metrics = dict(zip(("min_points", "median_points", "max_points"), ends, strict=True))
        save_sheets(folder, self.op, {"points": card.to_frame(), "bands": card.bands}, metrics)
        classes = inputs["scores"].classes
        note = (
            f"points.csv holds each row's points. At {self.base_points:g}, the odds are "
            f"{self.base_odds:g} to 1 {'on' if self.favours == 'positive' else 'against'} "
            f"{classes[-1]!r}, and they double with every {self.pdo:g} more."
        )
        return Result((), len(card.points), metrics, (note,), tuple(_figures(card, classes)))


def _figures(card: scorecard.Scorecard, classes: list[str]) -> Iterator[Figure]:
    rising = card.bands.reverse()
    by_class = {
        f"label {name}": rising[column]
        for name, column in zip(classes, ("share_of_negatives", "share_of_positives"), strict=True)
        if column in rising and not rising[column].has_nulls()
    }
    corners = rising["from", "below"].to_numpy().ravel().tolist()
    outlines = {
        name: (corners, np.repeat(100 * shares.to_numpy(), 2).tolist())
        for name, shares in (by_class or {"all rows": rising["share"]}).items()
    }
    caption = f"The share of {'each class' if by_class else 'the rows'} in each band."
    yield Curves("Distribution of points", caption, outlines, "Points", "Per cent", filled=True)
    if card.parts is not None:
        sizes = [
            Bar(part.name, float(np.abs(part.to_numpy()).mean()))
            for part in card.parts.drop(scorecard.BASELINE)
        ]
        yield Bars("What moves the points", "The mean size of each part, up or down.", sizes)
    shown = card.bands.drop("share_of_positives", "share_of_negatives", strict=False)
    caption = (
        f"Rates are of {classes[-1]!r}. The cumulative columns describe the rows that a cut-off "
        "at the start of the band would accept."
    )
    yield Grid.of("Bands", caption, shown, shares=shown.columns[3:])
