"""Score rows with shared trees.

Semi-honest. The sum of each row's leaves opens to the label holder, and no direction or single leaf
does. Nobody else learns anything but the number of rows.
"""

from dataclasses import replace

import numpy as np

from coterie.arrays import Floats, spans
from coterie.data.table import Table
from coterie.learn.boost.settings import objective_of
from coterie.learn.boost.shared.model import Part
from coterie.learn.boost.shared.walk import sum_of_leaves
from coterie.learn.boost.walk import walk
from coterie.learn.models import Inputs, begin_scoring
from coterie.learn.outcomes import as_scores, scoring_offsets
from coterie.learn.scores import Scores
from coterie.mpc.engines import engine_for
from coterie.net.links import Links
from coterie.progress import track

_ROWS = 1 << 14  # in one step of the progress bar


class Session:
    def __init__(self, links: Links, part: Part) -> None:
        self._part, self._engine = part, engine_for(links)

    def warm_up(self) -> None:
        trees = self._part.held
        sum_of_leaves(self._engine, trees, np.zeros((len(trees.splits.columns), 1)))

    def predict(self, inputs: Inputs) -> Floats | None:
        manifest, total = self._part.manifest, np.zeros(len(inputs))
        for rows in track(spans(len(inputs), _ROWS), "scoring"):
            shared = sum_of_leaves(self._engine, self._part.held, inputs.values[:, rows])
            if manifest.target:
                total[rows] = shared.open_to_us("margins")
            else:
                shared.open_to(manifest.label_holder, "margins")
        if (target := manifest.target) is None:
            return None
        margin = np.array(target.start)[:, None] + inputs.offset + target.scale * total
        return objective_of(target.objective, manifest.settings).predict(margin)


def read(table: Table, part: Part) -> Inputs:
    """`table` has been through the model's rules."""
    values, target = part.held.splits.read(table), part.manifest.target
    if target is None:
        return Inputs(values, np.zeros(len(table)))
    return Inputs(values, scoring_offsets(table, target.has_offset, None))


def score(links: Links, table: Table, part: Part) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    table = begin_scoring(links, part.manifest, table)
    inputs = read(table, part)
    return _scores(table, part, inputs, Session(links, part).predict(inputs))


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    _scores(table, part, read(table, part), np.zeros(len(table)))


def _scores(table: Table, part: Part, inputs: Inputs, prediction: Floats | None) -> Scores | None:
    if (target := part.manifest.target) is None or part.alone is None or prediction is None:
        return None
    margin = np.array(target.start)[:, None] + inputs.offset
    walk(*part.alone, part.alone[0].read(table), [], margin)
    return replace(
        as_scores(table, target.objective, target.classes, None, prediction),
        alone=objective_of(target.objective, part.manifest.settings).predict(margin),
    )
