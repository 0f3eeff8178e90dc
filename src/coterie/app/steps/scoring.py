"""The step that scores rows with a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.data.output import write_csv
from coterie.disclosure import Disclosure
from coterie.learn.join import require_vertical
from coterie.learn.models import prepared_like
from coterie.learn.scores import side_by_side
from coterie.store.manifest import Manifest, write_manifest

PREDICTIONS, CONTRIBUTIONS = "predictions.csv", "contributions.csv"
_ALONE = Disclosure(hidden=("Your rows and scores: you hold the whole model, and send nothing.",))


class ScoresManifest(Manifest):
    kind: Literal["scores"] = "scores"
    version: int = 1
    rows: int
    file: str | None = None  # only the label holder has one
    classes: list[str] | None = None


class Predict(Step):
    op = "predict"
    title = "Score rows"
    takes: ClassVar = {"model": Kind.MODEL, "table": Kind.TABLE}
    gives: ClassVar = {"": Kind.SCORES}

    model: str
    table: str
    contributions: bool = False

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source, table = inputs["model"], inputs["table"].table
        assert source.model is not None
        assert table is not None
        if self.contributions:
            source.model.require_contributions()
        if source.table is None:
            source.model.check_scoring(table)
        else:
            prepared_like(source.table, table)
        # The scores go to whoever held the label in training; these rows need not have one.
        holder = source.label_holder
        if source.horizontal or (source.table is None and source.model.horizontal_):
            return Preview(True, table), _ALONE
        require_vertical(table)
        return Preview(holder, table), source.model.scoring_disclosure(holder)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        rows = len(inputs["table"])
        scores = inputs["model"].scores(inputs["table"], self.contributions)
        if scores is None:
            write_manifest(folder, ScoresManifest(rows=rows))
            return Result((None,), rows, notes=("The scores go to the label holder only.",))
        write_csv(scores.to_frame(), folder / PREDICTIONS)
        write_manifest(folder, ScoresManifest(rows=rows, file=PREDICTIONS, classes=scores.classes))
        what = f"probability of {scores.classes[-1]!r}" if scores.classes else "predicted value"
        what = "likeliest class and probabilities" if scores.prediction.ndim == 2 else what
        notes = [f"{PREDICTIONS} holds each row's {what}."]
        if scores.contributions is not None:
            write_csv(side_by_side([*scores.ids, *scores.contributions]), folder / CONTRIBUTIONS)
            notes.append(f"{CONTRIBUTIONS} holds the parts that add up to each row's margin.")
        return Result((scores,), rows, notes=tuple(notes))
