"""Skip a step that all parties finished together, on the inputs and settings that they have now.

Each run of a step gets a random stamp, the same at every party. A party keeps it in a receipt, with
a digest of what the step was given, in which an earlier step's result counts as that step's stamp.
So whatever depends on a step that runs again, runs again. Only stamps are sent.
"""

import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from coterie.app.estimators import load_model
from coterie.app.job import Job
from coterie.app.plan import Plan, input_paths
from coterie.app.record import StepRecord
from coterie.app.report import figures
from coterie.app.results import digests
from coterie.app.steps.base import Kind
from coterie.app.steps.scoring import load_scores
from coterie.learn.rules.saved import Rules
from coterie.net.links import Links
from coterie.store.tables import load_table

_Stamp = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Receipt(BaseModel):
    given: str
    stamp: _Stamp
    record: StepRecord
    shown: str  # the step's figures, as JSON

    @classmethod
    def of(
        cls, given: str, stamp: str, record: StepRecord, shown: tuple[figures.Figure, ...]
    ) -> "Receipt":
        described = [[type(figure).__name__, asdict(figure)] for figure in shown]
        text = json.dumps(described, default=lambda value: np.asarray(value).tolist())
        return cls(given=given, stamp=stamp, record=record, shown=text)

    def figures(self) -> tuple[figures.Figure, ...]:
        found = []
        for kind, fields in json.loads(self.shown):
            if "bars" in fields:
                fields["bars"] = [figures.Bar(**bar) for bar in fields["bars"]]
            found.append(getattr(figures, kind)(**fields))
        return tuple(found)


class Lineage:
    """Where each of one party's inputs and results comes from."""

    def __init__(self, plan: Plan) -> None:
        self._job, self._party = plan.job, plan.party
        self._origins: dict[str, Any] = {
            name: plan.values[name].digest().hex() if kind is Kind.TABLE else digests(path)
            for name, (kind, path) in input_paths(plan.job, plan.party).items()
        }

    def given(self, name: str) -> str:
        step = self._job.steps[name]
        settings = [step.op, step.model_dump(mode="json", exclude=set(step.takes))]
        if step.own_settings:
            settings.append(step.own(self._party).model_dump(mode="json"))
        inputs = {key: self._origins[source] for key, source in self._job.inputs(name).items()}
        everything = [version("coterie"), self._job.data_parties, settings, inputs]
        return hashlib.sha256(json.dumps(everything).encode()).hexdigest()

    def settle(self, links: Links, name: str, earlier: Receipt | None) -> tuple[str, bool]:
        """The step's stamp, and whether it is the earlier one."""
        held = earlier.stamp if earlier and earlier.given == self.given(name) else None
        kind: Any = tuple[_Stamp | None, _Stamp]
        told = list(links.announce("stamp", (held, secrets.token_hex(16)), kind).values())
        finished = held is not None and all(theirs == held for theirs, _ in told)
        stamp = held if held and finished else told[0][1]
        for output in self._job.outputs(name):
            self._origins[output] = stamp + output.removeprefix(name)
        return stamp, finished


def restore(job: Job, output: str, results: Path) -> Any:
    """What a skipped step gave."""
    step, _, part = output.partition(".")
    loaders: Mapping[Kind, Any] = {
        Kind.TABLE: load_table,
        Kind.MODEL: load_model,
        Kind.RULES: Rules.load,
        Kind.SCORES: load_scores,
    }
    return loaders[job.outputs(step)[output]](results / step / part)
