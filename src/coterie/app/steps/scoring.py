"""The step that scores rows with a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl

from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.data.output import replacing_file, write_csv
from coterie.disclosure import Disclosure
from coterie.learn.join import require_vertical
from coterie.learn.models import prepared_like
from coterie.learn.scores import Scores, side_by_side
from coterie.store.manifest import Manifest, read_manifest, write_manifest

PREDICTIONS, CONTRIBUTIONS = "predictions.csv", "contributions.csv"
_EXACT = "scores.parquet"  # all that later steps take, for a resumed run
_ALONE = Disclosure(hidden=("Your rows and scores: you hold the whole model, and send nothing.",))


class ScoresManifest(Manifest):
    kind: Literal["scores"] = "scores"
    version: int = 1
    rows: int
    file: str | None = None  # only the label holder has one
    classes: list[str] | None = None
    objective: str = ""
    power: float | None = None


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
        _save_scores(scores, folder)
        what = f"probability of {scores.classes[-1]!r}" if scores.classes else "predicted value"
        what = "likeliest class and probabilities" if scores.prediction.ndim == 2 else what
        notes = [f"{PREDICTIONS} holds each row's {what}."]
        if scores.contributions is not None:
            write_csv(side_by_side([*scores.ids, *scores.contributions]), folder / CONTRIBUTIONS)
            notes.append(f"{CONTRIBUTIONS} holds the parts that add up to each row's margin.")
        return Result((scores,), rows, notes=tuple(notes))


def _save_scores(scores: Scores, folder: Path) -> None:
    label = None if scores.label is None else scores.label.to_frame()
    frames = {"ids": scores.ids, "label": label, "contributions": scores.contributions}
    arrays = {name: getattr(scores, name) for name in ("prediction", "truth", "weight", "alone")}
    columns = [frame.to_struct(name) for name, frame in frames.items() if frame is not None]
    columns += [pl.Series(name, array) for name, array in arrays.items() if array is not None]
    with replacing_file(folder / _EXACT) as file:
        pl.DataFrame(columns).write_parquet(file, compression="lz4", statistics=False)
    described = {name: getattr(scores, name) for name in ("classes", "objective", "power")}
    write_manifest(folder, ScoresManifest(rows=len(scores.ids), file=PREDICTIONS, **described))


def load_scores(folder: Path) -> Scores | None:
    manifest = read_manifest(folder, ScoresManifest)
    if manifest.file is None:
        return None
    with (folder / _EXACT).open("rb") as file:
        found: dict[str, Any] = {
            column.name: column.struct.unnest() if column.dtype == pl.Struct else column.to_numpy()
            for column in pl.read_parquet(file)
        }
    if "label" in found:
        found["label"] = found["label"].to_series()
    return Scores(**found, **manifest.model_dump(include={"classes", "objective", "power"}))
