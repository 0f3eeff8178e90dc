"""Score rows with a GLM whose coefficients are shares.

Semi-honest. Each row's linear predictor opens to the label holder, who applies the link. Nobody
else learns anything but the number of rows.
"""

from dataclasses import replace

import numpy as np

from coterie.arrays import Floats, spans
from coterie.data.table import Table
from coterie.learn.glm.families import family_of
from coterie.learn.glm.model import Part
from coterie.learn.glm.solvers import COEFFICIENT_BITS
from coterie.learn.glm.training import with_intercept
from coterie.learn.models import begin_scoring
from coterie.learn.outcomes import Outcomes, as_scores, offsets
from coterie.learn.scores import Scores
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import BITS, Shared
from coterie.mpc.linear import MAX_ROWS_AT_ONCE, Columns
from coterie.net.links import Links
from coterie.progress import track


def score(links: Links, table: Table, part: Part) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    manifest = part.manifest
    table = begin_scoring(links, manifest, table)
    x = with_intercept(manifest.design.standardised(table), manifest.target is not None)
    engine, eta = engine_for(links), np.zeros(len(table))
    beta = Shared(engine, part.share, COEFFICIENT_BITS)
    for rows in track(spans(len(table), MAX_ROWS_AT_ONCE), "scoring"):
        shared = (Columns(engine, x[:, rows], manifest.widths) @ beta).rescale(BITS)
        if manifest.target:
            eta[rows] = shared.open_to_us("linear predictors")
        else:
            shared.open_to(manifest.label_holder, "linear predictors")
    return _scores(table, part, eta, x)


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    x = with_intercept(part.manifest.design.standardised(table), part.manifest.target is not None)
    _scores(table, part, np.zeros(len(table)), x)


def _scores(table: Table, part: Part, eta: Floats, x: Floats) -> Scores | None:
    manifest = part.manifest
    if (target := manifest.target) is None:
        return None
    objective = family_of(manifest.family, manifest.settings.power).objective
    Outcomes.require_offset(table, target.has_offset)
    base = target.start + offsets(table, objective.power)
    joint, alone = (
        objective.predict((base + target.scale * e)[None]) for e in (eta, target.alone @ x)
    )
    return replace(
        as_scores(table, manifest.family, target.classes, objective.power, joint), alone=alone
    )
