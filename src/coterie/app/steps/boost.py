"""The step that trains boosted trees."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import coterie
from coterie.app.report.figures import Bar, Bars, Curves, Figure
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.disclosure import Disclosure
from coterie.learn.boost import disclosure
from coterie.learn.boost.horizontal import disclosure as horizontal_disclosure
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.shared import disclosure as shared_disclosure

XGBOOST = "xgboost.json"


class Boost(BoostSettings, Step):
    op = "boost"
    title = "Train boosted trees"
    takes: ClassVar = {"table": Kind.TABLE, "validation": Kind.TABLE}
    gives: ClassVar = {"": Kind.MODEL}

    table: str
    validation: str | None = None

    @property
    def on_shares(self) -> bool:
        return self.shared

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source, validation = inputs["table"], inputs.get("validation")
        assert source.table is not None
        self.require_parties(seat.parties)
        model = coterie.Boost(**self.options())
        model.check(seat.party, source.table, validation.table if validation else None)
        if source.horizontal:
            told = horizontal_disclosure.training(len(seat.parties), self)
        elif self.shared:
            told = shared_disclosure.training(source.label_holder)
        else:
            own = self.seen_by(seat.party)
            told = disclosure.training(source.label_holder, own, validation is not None)
        return replace(source, model=model), told

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = coterie.Boost(**self.options()).fit(inputs["table"], inputs.get("validation"))
        model.save(folder)
        rounds, notes = model.n_rounds_, []
        if rounds is not None and rounds < self.n_estimators:
            notes.append(f"Early stopping kept {rounds} of up to {self.n_estimators} rounds.")
        if model.horizontal_:
            model.to_xgboost(folder / XGBOOST)
            notes.append(f"Measures are of your own rows. {XGBOOST} is the model for XGBoost.")
        if self.shared:
            notes.append("Nobody sees a leaf or a gain: each party holds only shares of them.")
        elif model.holds_label_ and not any(
            (model.importances_ | model.partner_importances_).values()
        ):
            notes.append("No split was worth making, so every row gets the same score.")
        last = {name: values[(rounds or 0) - 1] for name, values in model.history_.items()}
        return Result(
            (model,),
            len(inputs["table"]),
            metrics={"trees": model.n_trees_}
            | {name: value for name, value in last.items() if math.isfinite(value)},
            notes=tuple(notes),
            figures=(*_learning_curve(model), _importances(model)),
            warnings=(model.left_out_,) if model.left_out_ else (),
        )


def _learning_curve(model: "coterie.Boost") -> Iterator[Figure]:
    if history := model.history_:
        series = {name.split()[0]: (range(1, len(y) + 1), y) for name, y in history.items()}
        metric, caption = next(iter(history)).split()[1], "Measured after each round."
        kept = model.n_rounds_ if model.settings.early_stopping_rounds else None
        yield Curves("Learning curve", caption, series, "Rounds", metric, x_mark=kept)


def _importances(model: "coterie.Boost") -> Figure:
    own = model.importances_.items()
    if model.on_shares or not model.holds_label_:
        who = "Nobody" if model.on_shares else "Only the label holder"
        caption = f"How many splits each of your columns won. {who} knows gains."
        return Bars("Importance", caption, [Bar(column, int(splits)) for column, splits in own])
    bars = [Bar(column, gain) for column, gain in own]
    for partner, gain in model.partner_importances_.items():
        bars.append(Bar(f"{partner} (all its columns)", gain, partner=True))
    caption = "Share of the total gain."
    if model.partner_importances_:
        caption += " A partner's columns are known only as one total."
    return Bars("Importance", caption, bars, as_shares=True)
