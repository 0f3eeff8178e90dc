"""The kinds of step that a job can hold. To add one, subclass `Step` and list it here."""

from coterie.app.steps.base import Step
from coterie.app.steps.boost import Boost
from coterie.app.steps.correlation import Correlation
from coterie.app.steps.evaluate import Evaluate
from coterie.app.steps.glm import Glm
from coterie.app.steps.rules import Apply, Filter, Prepare, Sample
from coterie.app.steps.scorecard import Scorecard
from coterie.app.steps.scoring import Predict
from coterie.app.steps.statistics import Stability, Summary
from coterie.app.steps.tables import Psi, Split
from coterie.app.steps.woe import Woe

OPS: dict[str, type[Step]] = {
    step.op: step
    for group in (
        (Psi, Split, Filter, Sample),
        (Prepare, Woe, Apply),
        (Boost, Glm, Predict),
        (Evaluate, Summary, Correlation, Stability, Scorecard),
    )
    for step in group
}
