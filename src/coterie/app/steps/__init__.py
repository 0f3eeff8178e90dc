"""The kinds of step that a job can hold. To add one, subclass `Step` and list it here."""

from coterie.app.steps.base import Step
from coterie.app.steps.boost import Boost
from coterie.app.steps.evaluate import Evaluate
from coterie.app.steps.scoring import Predict
from coterie.app.steps.tables import Psi, Split

OPS: dict[str, type[Step]] = {step.op: step for step in (Psi, Split, Boost, Predict, Evaluate)}
