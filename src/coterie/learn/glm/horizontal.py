"""Train a GLM on rows that are spread over sites. Every site ends with the whole model.

Source: Newton's method on sums of the sites' gradients and Hessians, as in Wu, Jiang, Kim and
Ohno-Machado (GLORE, JAMIA 2012). Semi-honest. Besides what `sites.meeting`, `sites.terms` and
`newton` open, all learn these sums over all rows: the weights, the weighted labels, and those of
`Family.fold`, which fit the best constant and give the loss its unit. For standard errors in a
family with a dispersion, Pearson's statistic and the count of rows with any weight open too.

Between two sites those sums are the other's once one's own are subtracted, and so is the gradient
at the optimum, where the two cancel. Each earlier step gives one more equation for each term.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coterie.arrays import Floats, spans
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.design import with_intercept
from coterie.learn.glm import inference
from coterie.learn.glm.families import Family, Folded, caution_at, family_of
from coterie.learn.glm.model import GlmManifest, Part, Target
from coterie.learn.glm.newton import Hessian, diverged, pooled_hessian
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.glm.solvers import LARGEST_COEFFICIENT, passes
from coterie.learn.glm.task import choose_family, choose_penalty
from coterie.learn.models import checkpoints_for
from coterie.learn.outcomes import Outcomes
from coterie.learn.sites import terms
from coterie.learn.sites.meeting import meet, require_crowd
from coterie.mpc.linear import MAX_ROWS_AT_ONCE, MAX_SOLVED
from coterie.mpc.pool import Pool
from coterie.net.links import Links
from coterie.store.checkpoints import Checkpoints

_ROUNDING = 1e-13  # of a mean, as a share of it
_LARGEST_OFFSET = 200  # under a log link, so that sums of exponentials stay finite


@dataclass(frozen=True)
class _Site:
    """Weights add up to 1 over all sites, so each site's sums are its part of a mean."""

    pool: Pool
    family: Family
    x: Floats  # (terms, own rows)
    folded: Folded
    penalty: Floats  # this site's part of that on each coefficient

    def hessian(self, curvature: Floats) -> Hessian:
        own = np.diag(self.penalty)
        for rows in spans(len(curvature), MAX_ROWS_AT_ONCE):
            own += self.x[:, rows] * curvature[rows] @ self.x[:, rows].T
        return pooled_hessian(self.pool, own)


def train(links: Links, table: Table, settings: GlmSettings) -> Part:
    check(table, settings)
    checkpoints, met = checkpoints_for(links, settings, table), meet(links, table)
    pool, table = met.pool, met.table
    may_classify = settings.family == "binomial" or not (settings.family or table.schema.exposure)
    classes = met.open_classes(2) if may_classify else None
    name, classes = choose_family(table, settings, classes)
    family = family_of(name, settings.power)
    rows = Outcomes.of(table, classes, family.objective.power)
    with pool.about("label"):
        weight = _open_weight(pool, table, rows)
        folded = family.fold(rows, 1, True, partial(terms.open_sums, pool))
    with pool.about("terms"):
        design = terms.open_design(met, table)
    if pool.engine and len(design.terms) >= MAX_SOLVED:
        raise CoterieError(
            f"The columns make {len(design.terms) + 1:,} terms, and two sites can solve for up to "
            f"{MAX_SOLVED}. Drop columns, above all text ones with many categories."
        )
    x = with_intercept(design.unbounded(table))
    penalty = np.full(len(x), choose_penalty(settings, weight / folded.divisor))
    penalty[0] = 0
    site = _Site(pool, family, x, folded, penalty / len(links.parties))
    beta, iterations, converged, degenerate = _irls(site, settings, checkpoints)
    errors = _open_errors(site, beta, rows) if settings.coefficients else np.full(len(x), np.nan)
    manifest = GlmManifest(
        **met.identity,
        settings=settings,
        family=name,
        widths={links.name: len(x)},
        design=design,
        iterations=iterations,
        converged=converged,
        degenerate=degenerate,
        target=Target(
            classes=classes,
            start=folded.start,
            scale=folded.scale,
            has_offset=labels.offsets(table) is not None,
            alone=None,
        ),
    )
    return Part(manifest, np.zeros(0, np.uint64), np.array([beta * folded.scale, errors]))


def check(table: Table, settings: GlmSettings) -> None:
    """Raise what `train` would about this site's own table. Others may have what it lacks."""
    if settings.solver == "sgd":
        raise CoterieError(
            'solver = "sgd" does not work on a horizontal table: each of its steps would open the '
            "gradient of a few rows, which can give those rows away. Use the default solver."
        )
    require_crowd(table)
    name, classes = choose_family(table, settings, labels.classes(table))
    power = family_of(name, settings.power).objective.power
    huge = np.abs(Outcomes.of(table, classes, power).offset) > _LARGEST_OFFSET
    if power and huge.any():
        raise CoterieError(
            f"The offset at {table.place(int(huge.argmax()))} is beyond ±{_LARGEST_OFFSET}, and "
            "this model takes it as a logarithm. Correct it, or name the column as `exposure`."
        )
    terms.require_summable(table)


def _open_weight(pool: Pool, table: Table, rows: Outcomes) -> float:
    """The total weight, once the label is seen to vary."""
    weight, amount = terms.open_sums(pool, np.array([rows.weight.sum(), rows.weight @ rows.y]))
    mean = amount / weight if weight else 0
    varies = np.abs(rows.y[rows.weight > 0] - mean) > _ROUNDING * abs(mean)
    if not pool.open_any(np.array([varies.any()]))[0]:
        raise CoterieError(
            f"The label {table.schema.label!r} has the same value in all sites' rows that have any "
            "weight, so there is nothing to learn. Check the column, and the rows that are left."
        )
    return float(weight)


def _irls(
    site: _Site, settings: GlmSettings, checkpoints: Checkpoints
) -> tuple[Floats, int, bool, bool]:
    """The coefficients, the iterations, whether they converged, and whether to a degenerate fit."""
    family, beta, hessian = site.family, np.zeros(len(site.x)), None
    beta += checkpoints.saved.get("beta", 0)
    for done in passes(settings, checkpoints, beta.copy, "iterating"):
        pull, curvature = family.derivatives(
            beta @ site.x, site.folded.inputs, caution_at(done - 1)
        )
        if hessian is None or not family.constant_curvature:
            hessian = site.hessian(curvature)
        step, converged = hessian.open_step(site.x @ pull - site.penalty * beta, settings.tol)
        beta += step
        if not np.abs(beta).max() < LARGEST_COEFFICIENT:
            raise diverged()
        if converged:
            return beta, done, True, not hessian.open_regular()
    return beta, done, False, False


def _open_errors(site: _Site, beta: Floats, rows: Outcomes) -> Floats:
    family, folded, eta = site.family, site.folded, beta @ site.x
    diagonal = site.hessian(family.derivatives(eta, folded.inputs, 0.0)[1]).open_inverse_diagonal()
    unit = 1 / folded.divisor
    if family.has_dispersion:
        own = inference.pearson(np.sum(family.squares(eta, folded.inputs), axis=1), folded)
        with site.pool.about("dispersion"):
            statistic = float(terms.open_sums(site.pool, np.array([own]))[0])
            counted = int(site.pool.open_total(np.array([np.count_nonzero(rows.weight)]))[0])
        unit = inference.unit_variance(statistic, folded, counted - len(beta))
    return inference.standard_errors(diagonal, unit)
