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
from coterie.learn.models import Inputs, begin_scoring
from coterie.learn.outcomes import as_scores, scoring_offsets
from coterie.learn.scores import Scores
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import BITS, Shared
from coterie.mpc.linear import MAX_ROWS_AT_ONCE, Columns
from coterie.net.links import Links
from coterie.progress import track

_MATRICES = 64  # a dealer keeps each one's masks until the parties begin anew


class Session:
    def __init__(self, links: Links, part: Part) -> None:
        self._links, self._part, self._matrices = links, part, 0
        if part.manifest.layout == "vertical":
            self._engine = engine_for(links)

    def warm_up(self) -> None:
        if (manifest := self._part.manifest).layout == "vertical":
            self._times_coefficients(np.zeros((manifest.widths[manifest.party], 1)))

    def predict(self, inputs: Inputs) -> Floats | None:
        part, manifest = self._part, self._part.manifest
        if manifest.layout == "horizontal":
            return _whole(part, inputs)
        eta = np.zeros(len(inputs))
        for rows in track(spans(len(inputs), MAX_ROWS_AT_ONCE), "scoring"):
            shared = self._times_coefficients(inputs.values[:, rows])
            if manifest.target:
                eta[rows] = shared.open_to_us("linear predictors")
            else:
                shared.open_to(manifest.label_holder, "linear predictors")
        return _linked(part, inputs, eta) if manifest.target else None

    def _times_coefficients(self, x: Floats) -> Shared:
        self._matrices += 1
        if self._links.dealer and not self._matrices % _MATRICES:
            self._engine = engine_for(self._links)
        beta = Shared(self._engine, self._part.share, COEFFICIENT_BITS)
        return (Columns(self._engine, x, self._part.manifest.widths) @ beta).rescale(BITS)


def read(table: Table, part: Part) -> Inputs:
    """`table` has been through the model's rules."""
    manifest, whole = part.manifest, part.manifest.layout == "horizontal"
    with np.errstate(over="ignore", invalid="ignore"):
        x = manifest.design.unbounded(table) if whole else manifest.design.standardised(table)
    if (target := manifest.target) is None:
        return Inputs(x, np.zeros(len(table)))
    power = family_of(manifest.family, manifest.settings.power).objective.power
    inputs = Inputs(with_intercept(x), scoring_offsets(table, target.has_offset, power))
    if whole and not (finite := np.isfinite(_whole(part, inputs))).all():
        raise CoterieError(
            f"The prediction at {table.place(int(finite.argmin()))} overflows: a value there is "
            "far beyond any in training. Check its unit, or correct it."
        )
    return inputs


def score(links: Links, table: Table, part: Part) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    table = begin_scoring(links, part.manifest, table)
    inputs = read(table, part)
    return _scores(table, part, inputs, Session(links, part).predict(inputs))


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    _scores(table, part, read(table, part), np.zeros(len(table)))


def _whole(part: Part, inputs: Inputs) -> Floats:
    target, eta = part.manifest.target, np.zeros(len(inputs))
    assert target is not None and part.opened is not None
    with np.errstate(over="ignore", invalid="ignore"):
        # Term by term, so that batching never changes a score.
        for coefficient, term in zip(part.opened[0], inputs.values, strict=True):
            eta += coefficient * term
        return _linked(part, inputs, eta / target.scale)


def _linked(part: Part, inputs: Inputs, eta: Floats) -> Floats:
    manifest, target = part.manifest, part.manifest.target
    assert target is not None
    objective = family_of(manifest.family, manifest.settings.power).objective
    return objective.predict((target.start + inputs.offset + target.scale * eta)[None])


def _scores(table: Table, part: Part, inputs: Inputs, prediction: Floats | None) -> Scores | None:
    manifest = part.manifest
    if (target := manifest.target) is None or prediction is None:
        return None
    power = family_of(manifest.family, manifest.settings.power).objective.power
    alone = None if target.alone is None else _linked(part, inputs, target.alone @ inputs.values)
    return replace(
        as_scores(table, manifest.family, target.classes, power, prediction), alone=alone
    )
