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
from coterie.learn.models import begin_scoring
from coterie.learn.outcomes import Outcomes, as_scores, offsets
from coterie.learn.scores import Scores
from coterie.mpc.engines import engine_for
from coterie.net.links import Links
from coterie.progress import track

_ROWS = 1 << 14  # in one step of the progress bar


def score(links: Links, table: Table, part: Part) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    manifest = part.manifest
    table = begin_scoring(links, manifest, table)
    values = part.held.splits.read(table)
    engine, total = engine_for(links), np.zeros(len(table))
    for rows in track(spans(len(table), _ROWS), "scoring"):
        shared = sum_of_leaves(engine, part.held, values[:, rows])
        if manifest.target:
            total[rows] = shared.open_to_us("margins")
        else:
            shared.open_to(manifest.label_holder, "margins")
    return _scores(table, part, total)


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    part.held.splits.read(table)
    _scores(table, part, np.zeros(len(table)))


def _scores(table: Table, part: Part, total: Floats) -> Scores | None:
    if (target := part.manifest.target) is None or part.alone is None:
        return None
    objective = objective_of(target.objective, part.manifest.settings)
    Outcomes.require_offset(table, target.has_offset)
    margin = np.array(target.start)[:, None] + offsets(table, None)
    prediction = objective.predict(margin + target.scale * total)
    walk(*part.alone, part.alone[0].read(table), [], margin)
    return replace(
        as_scores(table, target.objective, target.classes, None, prediction),
        alone=objective.predict(margin),
    )
