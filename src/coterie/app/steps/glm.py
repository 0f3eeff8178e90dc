"""The step that trains a generalised linear model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

import coterie
from coterie.app.report.figures import Figure, Grid
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.app.steps.statistics import listed
from coterie.data.output import write_csv
from coterie.disclosure import Disclosure
from coterie.learn.glm import disclosure
from coterie.learn.glm.settings import GlmSettings

COEFFICIENTS = "coefficients.csv"
_CAPTION = (
    "Per unit of each term, on the link's scale; 'standardised' is per standard deviation. The "
    "intercept is for a row with every party's terms at their means."
)


class Glm(GlmSettings, Step):
    op = "glm"
    title = "Train a linear model"
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {"": Kind.MODEL}

    table: str

    @property
    def on_shares(self) -> bool:
        return True

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source, model = inputs["table"], coterie.Glm(**self.options())
        assert source.table is not None
        model.check(seat.party, source.table)
        if source.horizontal:
            return replace(source, model=model), disclosure.between_sites(len(seat.parties), self)
        return replace(source, model=model), disclosure.training(source.label_holder, self)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = coterie.Glm(**self.options()).fit(inputs["table"])
        model.save(folder)
        notes = [f"The family is {model.family_}."]
        figures: list[Figure] = []
        if (coefficients := model.coefficients_) is None:
            notes.append("Nobody sees a coefficient: each party holds only shares of them.")
        else:
            write_csv(coefficients, folder / COEFFICIENTS)
            figures.append(Grid.of("Your coefficients", _CAPTION, coefficients))
            unsure = coefficients.filter(pl.col("standard_error").is_null())["term"].to_list()
            if not self.coefficients:
                notes.append("For standard errors and p-values, set coefficients = true.")
            elif unsure:
                notes.append(
                    "These terms have no standard error, because they are collinear with others or "
                    f"separate the classes, so do not interpret them: {listed(unsure)}."
                )
        return Result(
            (model,),
            len(inputs["table"]),
            metrics={"iterations": model.n_iter_, "converged": int(model.converged_)},
            notes=tuple(notes),
            figures=tuple(figures),
            warnings=tuple(filter(None, [model.warning_, model.left_out_])),
        )
