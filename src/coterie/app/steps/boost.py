"""The step that trains boosted trees."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import coterie
from coterie.app.report.figures import Bar, Bars, Curve, Figure
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.disclosure import Disclosure
from coterie.learn.boost import disclosure
from coterie.learn.boost.settings import BoostSettings


class Boost(BoostSettings, Step):
    op = "boost"
    title = "Train boosted trees"
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {"": Kind.MODEL}

    table: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        coterie.Boost(**self.options()).check(source.table)
        model = Preview(source.label_holder, columns=tuple(source.table.schema.features))
        return model, disclosure.training(source.label_holder)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        table = inputs["table"]
        model = coterie.Boost(**self.options()).fit(table)
        model.save(folder)
        label_holder = table.schema.label is not None
        return Result(
            (model,),
            len(table),
            metrics={"trees": model.n_trees_}
            | {name: values[-1] for name, values in model.history_.items()},
            figures=(*_learning_curves(model), _importances(model, label_holder)),
        )


def _learning_curves(model: "coterie.Boost") -> Iterator[Figure]:
    for name, values in model.history_.items():
        yield Curve(
            "Learning curve",
            "Measured on the training rows after each tree.",
            x=range(1, len(values) + 1),
            y=values,
            x_label="Trees",
            y_label=name,
        )


def _importances(model: "coterie.Boost", label_holder: bool) -> Figure:
    own = model.importances_.items()
    if not label_holder:
        caption = "How many splits each of your columns won. Only the label holder knows gains."
        return Bars("Importance", caption, [Bar(column, int(splits)) for column, splits in own])
    bars = [Bar(column, gain) for column, gain in own]
    for partner, gain in model.partner_importances_.items():
        bars.append(Bar(f"{partner} (all its columns)", gain, partner=True))
    caption = "Share of the total gain. A partner's columns are known only as one total."
    return Bars("Importance", caption, bars, as_shares=True)
