"""The label holder's loop: a tree for each output in each round, until the measure stops
gaining."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coterie.arrays import Floats
from coterie.learn.boost.features import Features
from coterie.learn.boost.grower import Partner, grow
from coterie.learn.boost.level import Level
from coterie.learn.boost.model import OWN, Forest, Tree, read_forest
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.splits import Splits
from coterie.learn.boost.task import Task
from coterie.learn.boost.walk import walk
from coterie.progress import track
from coterie.store.checkpoints import Arrays, Checkpoints

History = dict[str, list[float]]


@dataclass
class _State:
    """`margins` and `measures` are of the training rows, then of any validation rows."""

    trees: list[Tree]
    margins: list[Floats]
    measures: list[list[float]]
    kept: int = 0  # rounds

    def arrays(self) -> Arrays:
        margins = {f"margin {index}": margin for index, margin in enumerate(self.margins)}
        numbers = {"measures": np.array(self.measures), "kept": np.array([self.kept])}
        return vars(Forest.of(self.trees)) | margins | numbers

    @classmethod
    def read(cls, arrays: Arrays) -> "_State":
        measures = arrays["measures"].tolist()
        margins = [arrays[f"margin {index}"].copy() for index in range(len(measures))]
        return cls(read_forest(arrays).trees(), margins, measures, int(arrays["kept"][0]))


def boost(
    task: Task,
    own: Features,
    partners: Sequence[Partner],
    settings: BoostSettings,
    checkpoints: Checkpoints | None = None,
    widen: Callable[[Level], Level] = lambda root: root,
    history: bool = True,
) -> tuple[Splits, Forest, History]:
    """The history goes on past the trees that early stopping keeps.

    `widen` turns a root over own rows into one over all sites'. Without `history`, the training
    rows are not measured.
    """
    start = np.array(task.target.start)[:, None]
    outcomes = [task.training, *([task.validation] if task.validation else [])]
    state = _State([], [start + rows.offset for rows in outcomes], [[] for _ in outcomes])
    if checkpoints and checkpoints.done:
        state = _State.read(checkpoints.saved)
    trees, margins, measures = state.trees, state.margins, state.measures
    cap = settings.max_delta_step
    cap = task.objective.max_delta_step if cap is None else cap

    for done in track(range(len(measures[0]) + 1, settings.n_estimators + 1), "growing trees"):
        derivatives = task.objective.derivatives(task.training.y, margins[0])
        for margin, g, h in zip(margins[0], *derivatives, strict=True):
            weight = task.emphasis * own.sampled_rows(len(trees))
            g *= weight
            h *= weight
            root = Level.root(g, h, cap or np.inf, own.matrix, own.permitted(len(trees)), settings)
            trees.append(grow(widen(root), own.direction, partners, margin))
        if own.validation is not None:
            walk(own.splits, Forest.of(trees[-len(start) :]), own.validation, partners, margins[1])
        for past, rows, margin in zip(measures, outcomes, margins, strict=True):
            past.append(
                task.measure(rows, margin) if history or rows is task.validation else np.nan
            )

        patience, watched = settings.early_stopping_rounds, measures[-1]
        if not patience or done == 1 or task.improves(watched[-1], watched[state.kept - 1]):
            state.kept = done
        go_on = done - state.kept < (patience or 1)
        for partner in partners:
            partner.end_round(go_on)
        if not go_on:
            break
        if checkpoints:
            checkpoints.after(done, state.arrays)

    forest = Forest.of(trees[: state.kept * len(start)])
    ours = forest.owner == OWN  # these number candidates so far; keep only the ones in use
    renumbered = np.where(ours, np.cumsum(ours) - 1, forest.split)
    names = f"train {task.metric}", f"validation {task.metric}"
    measured = dict(zip(names, measures, strict=False))
    return own.splits.take(forest.split[ours]), replace(forest, split=renumbered), measured
