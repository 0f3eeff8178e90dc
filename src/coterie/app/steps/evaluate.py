"""The step that measures scores against their labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import coterie
from coterie.app.report.figures import Curve
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.disclosure import Disclosure
from coterie.learn import metrics
from coterie.store.manifest import Manifest, write_manifest


class EvaluationManifest(Manifest):
    kind: Literal["evaluation"] = "evaluation"
    version: int = 1
    metrics: dict[str, float]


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
        write_manifest(folder, EvaluationManifest(metrics=found.metrics if found else {}))
        if found is None:
            return Result((), 0, notes=("Only the label holder sees the metrics.",))
        figures = []
        if found.roc is not None:
            x, y = found.roc.T.tolist()
            caption = "The dashed line is a model that guesses."
            labels = "False positive rate", "True positive rate"
            figures.append(Curve("ROC curve", caption, x, y, *labels, diagonal=True))
        return Result((), found.rows, found.metrics, found.notes, tuple(figures))
