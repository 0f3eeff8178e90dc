"""What the label holder wants learnt: its labels, weights and offsets, checked."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coterie.arrays import Floats
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.model import Target
from coterie.learn.boost.settings import BoostSettings, ObjectiveName, objective_of
from coterie.learn.objectives import MetricName, Objective
from coterie.learn.outcomes import Outcomes
from coterie.learn.sites.meeting import Meeting
from coterie.learn.sites.terms import open_sums

MAX_CLASSES = 100


@dataclass(frozen=True)
class Task:
    target: Target
    objective: Objective
    training: Outcomes
    validation: Outcomes | None
    emphasis: Floats  # each training row's weight in the gradients
    metric: MetricName
    sites: Meeting | None  # on a horizontal table, where only all sites' labels together need vary

    @classmethod
    def of(
        cls,
        table: Table,
        validation: Table | None,
        settings: BoostSettings,
        sites: Meeting | None = None,
    ) -> "Task":
        name, classes = _objective_and_classes(table, settings, sites)
        objective = objective_of(name, settings, len(classes or ()))
        training = Outcomes.of(table, classes, objective.power)
        if not sites:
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
        with np.errstate(divide="ignore", invalid="ignore"):
            total = partial(open_sums, sites.pool) if sites else np.asarray
            start = objective.start(training.y, emphasis, training.offset, total)
        if not np.isfinite(start).all() or (classes and len(classes) < 2):
            raise CoterieError(
                f"Over all sites, the label {table.schema.label!r} never varies, or a class has no "
                "weight, so there is nothing to learn. Check the column at each site."
            )
        target = Target(objective=name, classes=classes, start=start.tolist(), has_offset=offset)
        held_out = None
        if validation is not None:
            Outcomes.require_offset(validation, offset)
            held_out = Outcomes.of(validation, classes, objective.power)
            if metric == "auc" and not sites:
                held_out.require_variety(validation, classes)
        return cls(target, objective, training, held_out, emphasis, metric, sites)

    def measure(self, outcomes: Outcomes, margin: Floats) -> float:
        y, weight = outcomes.y, outcomes.weight
        if self.metric == self.objective.metric:
            return self.objective.loss(y, margin, weight)
        if self.metric == "auc" and len(np.unique(y[weight > 0])) < 2:
            return np.nan
        from sklearn import metrics  # slow to import

        measures = {
            "auc": metrics.roc_auc_score,
            "mae": metrics.mean_absolute_error,
            "rmse": metrics.root_mean_squared_error,
        }
        return float(measures[self.metric](y, self.objective.predict(margin), sample_weight=weight))

    def improves(self, measure: float, best: float) -> bool:
        """Whether a measure of the validation rows beats the best so far, at all sites together."""
        gain = best**2 - measure**2 if self.metric == "rmse" else best - measure
        gain = -gain if self.metric == "auc" else gain
        if not self.sites:
            return gain > 0
        assert self.validation is not None
        return self.sites.pool.open_positive(np.nan_to_num(gain) * self.validation.weight.sum())


def _metrics(name: ObjectiveName, objective: Objective) -> list[MetricName]:
    if name.startswith("multi"):
        return [objective.metric]
    return (
        [objective.metric, "auc"]
        if name == "binary:logistic"
        else [objective.metric, "rmse", "mae"]
    )


def _objective_and_classes(
    table: Table, settings: BoostSettings, sites: Meeting | None
) -> tuple[ObjectiveName, list[str] | None]:
    labels.require_labels(table)
    label, name = str(table.schema.label), settings.objective
    if name is None and table.schema.exposure is not None:
        name = "count:poisson"
    if name and name.startswith(("reg", "count")):
        return name, None
    text = sites.open_has_text_label() if sites else not table.frame[label].dtype.is_numeric()
    most = 2 if name == "binary:logistic" or not (name or text) else MAX_CLASSES
    classes = sites.open_classes(most) if sites else labels.classes(table)
    count = np.inf if classes is None else len(classes)
    if name is None and count > 2 and not text:
        return "reg:squarederror", None
    name = name or ("binary:logistic" if count <= 2 else "multi:softprob")
    if count > most:
        found = "many" if classes is None else f"{count}, such as {', '.join(classes[:5])}"
        raise CoterieError(
            f"{name} needs a label with {'two' if most == 2 else f'at most {most}'} values, but "
            f"{label!r} has {found}. Mend the column, or choose another objective."
        )
    return name, classes
