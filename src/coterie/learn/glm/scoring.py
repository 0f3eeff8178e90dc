"""Score rows with a GLM.

Semi-honest. Where the coefficients are shares, each row's linear predictor opens to the label
holder, who applies the link. Nobody else learns anything but the number of rows. A model of a
horizontal table is whole at each site, which sends nothing.
"""

from dataclasses import replace

import numpy as np

from coterie.arrays import Floats, spans
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.design import with_intercept
from coterie.learn.glm.families import family_of
from coterie.learn.glm.model import Part
from coterie.learn.glm.solvers import COEFFICIENT_BITS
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
    if manifest.layout == "horizontal":
        return _score_alone(table, part)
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
    if part.manifest.layout == "horizontal":
        _score_alone(table, part)
        return
    x = with_intercept(part.manifest.design.standardised(table), part.manifest.target is not None)
    _scores(table, part, np.zeros(len(table)), x)


def _score_alone(table: Table, part: Part) -> Scores:
    target = part.manifest.target
    assert target is not None and part.opened is not None
    with np.errstate(over="ignore", invalid="ignore"):
        x = with_intercept(part.manifest.design.unbounded(table))
        scores = _scores(table, part, part.opened[0] @ x / target.scale, x)
    assert scores is not None
    if not (finite := np.isfinite(scores.prediction)).all():
        raise CoterieError(
            f"The prediction at {table.place(int(finite.argmin()))} overflows: a value there is "
            "far beyond any in training. Check its unit, or correct it."
        )
    return scores


def _scores(table: Table, part: Part, eta: Floats, x: Floats) -> Scores | None:
    manifest = part.manifest
    if (target := manifest.target) is None:
        return None
    objective = family_of(manifest.family, manifest.settings.power).objective
    Outcomes.require_offset(table, target.has_offset)
    base = target.start + offsets(table, objective.power)

    def predict(eta: Floats) -> Floats:
        return objective.predict((base + target.scale * eta)[None])

    joint, alone = predict(eta), None if target.alone is None else predict(target.alone @ x)
    return replace(
        as_scores(table, manifest.family, target.classes, objective.power, joint), alone=alone
    )
