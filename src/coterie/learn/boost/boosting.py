"""The label holder's loop: a tree for each output in each round, until the measure stops
gaining."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coterie.learn.boost.features import Features
from coterie.learn.boost.grower import Partner, grow
from coterie.learn.boost.level import Level
from coterie.learn.boost.model import OWN, Forest, Tree
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.splits import Splits
from coterie.learn.boost.task import Task
from coterie.learn.boost.walk import walk
from coterie.progress import track

History = dict[str, list[float]]


def boost(
    task: Task, own: Features, partners: Sequence[Partner], settings: BoostSettings
) -> tuple[Splits, Forest, History]:
    """The history goes on past the trees that early stopping keeps."""
    start = np.array(task.target.start)[:, None]
    outcomes = {"train": task.training} | (
        {"validation": task.validation} if task.validation else {}
    )
    margins = {name: start + rows.offset for name, rows in outcomes.items()}
    history: History = {f"{name} {task.metric}": [] for name in outcomes}
    cap = (
        task.objective.max_delta_step
        if settings.max_delta_step is None
        else settings.max_delta_step
    )
    bounds, root = np.array([[-1.0], [1.0]]) * (cap or np.inf), np.zeros(own.matrix.rows, np.int64)

    trees: list[Tree] = []
    for done in track(range(1, settings.n_estimators + 1), "growing trees"):
        derivatives = task.objective.derivatives(task.training.y, margins["train"])
        for margin, g, h in zip(margins["train"], *derivatives, strict=True):
            weight = task.emphasis * own.sampled_rows(len(trees))
            permitted = own.permitted(len(trees))
            level = Level(g * weight, h * weight, root, bounds, own.matrix, permitted, settings)
            tree, values = grow(level, own.direction, partners)
            trees.append(tree)
            margin += values
        if own.validation is not None:
            newest = Forest.of(trees[-len(start) :])
            walk(own.splits, newest, own.validation, partners, margins["validation"])
        for measures, (name, rows) in zip(history.values(), outcomes.items(), strict=True):
            measures.append(task.measure(rows, margins[name]))

        kept, patience = done, settings.early_stopping_rounds or np.inf
        if settings.early_stopping_rounds:
            kept = 1 + int((np.argmax if task.metric == "auc" else np.argmin)(measures))
        for partner in partners:
            partner.end_round(done - kept < patience)
        if done - kept >= patience:
            break

    forest = Forest.of(trees[: kept * len(start)])
    ours = forest.owner == OWN  # these number candidates so far; keep only the ones in use
    renumbered = np.where(ours, np.cumsum(ours) - 1, forest.split)
    return own.splits.take(forest.split[ours]), replace(forest, split=renumbered), history
