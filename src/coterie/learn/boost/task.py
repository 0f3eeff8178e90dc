"""What the label holder wants learnt: its labels, weights and offsets, checked."""

from dataclasses import dataclass

import numpy as np

from coterie.arrays import Floats
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.model import Target
from coterie.learn.boost.settings import BoostSettings, ObjectiveName, objective_of
from coterie.learn.objectives import MetricName, Objective
from coterie.learn.outcomes import Outcomes

MAX_CLASSES = 100


@dataclass(frozen=True)
class Task:
    target: Target
    objective: Objective
    training: Outcomes
    validation: Outcomes | None
    emphasis: Floats  # each training row's weight in the gradients
    metric: MetricName

    @classmethod
    def of(cls, table: Table, validation: Table | None, settings: BoostSettings) -> "Task":
        name, classes = _objective_and_classes(table, settings)
        objective = objective_of(name, settings)
        training = Outcomes.of(table, classes, objective.power)
        training.require_variety(table, classes)
        metric = settings.eval_metric or objective.metric
        offset = labels.offsets(table) is not None
        for wrong, what in [
            (offset and name.startswith("multi"), "An offset"),
            (settings.scale_pos_weight != 1 and name != "binary:logistic", "scale_pos_weight"),
            (metric not in _metrics(name, objective), f"eval_metric {metric!r}"),
        ]:
            if wrong:
                raise CoterieError(f"{what} does not go with {name}. Leave it out.")

        emphasis = training.weight * np.where(training.y == 1, settings.scale_pos_weight, 1)
        start = objective.start(training.y, emphasis, training.offset).tolist()
        target = Target(objective=name, classes=classes, start=start, has_offset=offset)
        held_out = None
        if validation is not None:
            Outcomes.require_offset(validation, offset)
            held_out = Outcomes.of(validation, classes, objective.power)
            if metric == "auc":
                held_out.require_variety(validation, classes)
        return cls(target, objective, training, held_out, emphasis, metric)

    def measure(self, outcomes: Outcomes, margin: Floats) -> float:
        y, weight = outcomes.y, outcomes.weight
        if self.metric == self.objective.metric:
            return self.objective.loss(y, margin, weight)
        from sklearn import metrics  # slow to import

        measures = {
            "auc": metrics.roc_auc_score,
            "mae": metrics.mean_absolute_error,
            "rmse": metrics.root_mean_squared_error,
        }
        return float(measures[self.metric](y, self.objective.predict(margin), sample_weight=weight))


def _metrics(name: ObjectiveName, objective: Objective) -> list[MetricName]:
    if name.startswith("multi"):
        return [objective.metric]
    return (
        [objective.metric, "auc"]
        if name == "binary:logistic"
        else [objective.metric, "rmse", "mae"]
    )


def _objective_and_classes(
    table: Table, settings: BoostSettings
) -> tuple[ObjectiveName, list[str] | None]:
    labels.require_labels(table)
    classes, label, name = labels.classes(table), table.schema.label, settings.objective
    count = np.inf if classes is None else len(classes)
    if name is None and table.schema.exposure is not None:
        name = "count:poisson"
    elif name is None:
        text = not table.frame[str(label)].dtype.is_numeric()
        name = "binary:logistic" if count <= 2 else "multi:softprob" if text else "reg:squarederror"
    if name.startswith(("reg", "count")):
        return name, None
    most = 2 if name == "binary:logistic" else MAX_CLASSES
    if count > most:
        found = "many" if classes is None else f"{count}, such as {', '.join(classes[:5])}"
        raise CoterieError(
            f"{name} needs a label with {'two' if most == 2 else f'at most {most}'} values, but "
            f"{label!r} has {found}. Mend the column, or choose another objective."
        )
    return name, classes
