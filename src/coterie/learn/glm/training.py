"""Train a GLM: settle the family and the terms, share the inputs, and run a solver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, spans
from coterie.crypto.aes import Stream, derive_key
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.design import Design, open_widths, with_intercept
from coterie.learn.glm import horizontal, solvers
from coterie.learn.glm.families import Folded, family_of
from coterie.learn.glm.inference import open_coefficients
from coterie.learn.glm.model import GlmManifest, Part, Target
from coterie.learn.glm.plain import plain_irls
from coterie.learn.glm.settings import FamilyName, GlmSettings
from coterie.learn.glm.task import choose_family, choose_penalty
from coterie.learn.models import begin_training, checkpoints_for
from coterie.learn.outcomes import Outcomes
from coterie.mpc.engines import engine_for
from coterie.mpc.linear import MAX_ROWS_AT_ONCE, MAX_SOLVED, Columns
from coterie.mpc.matrix import blocks
from coterie.net.links import Links
from coterie.progress import track

_LARGEST_INPUT = 2.0**19


@dataclass(frozen=True)
class _Task:
    """The label holder's own."""

    family: FamilyName
    classes: list[str] | None
    folded: Folded
    penalty: float
    rows: int  # that have any weight


def train(links: Links, table: Table, settings: GlmSettings) -> Part:
    links.agree({"step": "glm", "layout": table.schema.layout, **settings.model_dump()})
    if table.horizontal:
        return horizontal.train(links, table, settings)
    identity = begin_training(links, table)
    holder, log_rows = identity["label_holder"], (len(table) - 1).bit_length()
    task = _task(table, settings) if links.name == holder else None
    name = links.announce("family", task.family if task else "gaussian", FamilyName)[holder]  # type: ignore[arg-type]
    family, design = family_of(name, settings.power), Design.of(table)
    x = with_intercept(design.standardised(table), task is not None)
    widths = open_widths(links, len(x))
    _require_solvable(sum(widths.values()), settings)

    engine, own = engine_for(links), blocks(widths)
    inputs = task.folded.inputs if task else np.zeros((family.inputs, len(table)))
    penalty = np.full(sum(widths.values()), task.penalty if task else 0.0)
    penalty[own[holder].start] = 0
    batches = [
        solvers.Batch(Columns(engine, x[:, part], widths), engine.private(inputs[:, part]))
        for part in track(_batches(len(table), settings), "preparing columns")
    ]
    shared_penalty = engine.private(penalty, solvers.COEFFICIENT_BITS)
    weighted = True
    if (name, settings.solver) == ("binomial", "sgd"):  # equal weights spare every step two rounds
        weighted = links.announce("weighted", table.schema.weight is not None, bool)[holder]
    tolerance = engine.private(settings.tol * task.folded.curvature**2 if task else 0, 50)
    problem = solvers.Problem(family, batches, shared_penalty, log_rows, tolerance, weighted)
    solve = solvers.irls if settings.solver == "irls" else solvers.sgd
    fit = solve(problem, settings, checkpoints_for(links, settings, table))
    if not fit.converged and not solvers.open_in_range(fit.beta):
        fix = (
            "Lower learning_rate, or use the default solver"
            if settings.solver == "sgd"
            else (
                "Raise alpha, or look for extreme values in the label, the weights and the columns"
            )
        )
        raise CoterieError(f"The fit diverged and left the fixed-point range. {fix}.")

    opened = target = None
    if settings.coefficients:
        folded, rows = (task.folded, task.rows) if task else (None, 0)
        opened = open_coefficients(links, holder, problem, fit.beta, own, folded, rows)
    if task:
        target = Target(
            classes=task.classes,
            start=task.folded.start,
            scale=task.folded.scale,
            has_offset=labels.offsets(table) is not None,
            alone=plain_irls(family, x, inputs, penalty[own[holder]], 2**log_rows).tolist(),
        )
    manifest = GlmManifest(
        **identity,
        settings=settings,
        family=name,
        widths=widths,
        design=design,
        iterations=fit.iterations,
        converged=fit.converged,
        degenerate=fit.degenerate,
        target=target,
    )
    return Part(manifest, fit.beta.words, opened)


def check(table: Table, settings: GlmSettings) -> None:
    """Raise what `train` would about this party's own table."""
    if table.horizontal:
        horizontal.check(table, settings)
        return
    _require_solvable(len(Design.of(table).terms), settings)
    if table.schema.label is not None:
        _task(table, settings)


def _task(table: Table, settings: GlmSettings) -> _Task:
    labels.require_labels(table)
    name, classes = choose_family(table, settings, labels.classes(table))
    family = family_of(name, settings.power)
    rows = Outcomes.of(table, classes, family.objective.power)
    rows.require_variety(table, classes)
    folded = family.fold(rows, 2 ** (len(table) - 1).bit_length(), settings.solver == "irls")
    if not (fits := np.abs(folded.inputs) < _LARGEST_INPUT).all():
        raise CoterieError(
            f"The label, weight or offset at {table.place(int(fits.all(axis=0).argmin()))} "
            "outweighs all other rows by too much for fixed point. Correct, cap or remove it."
        )
    penalty = choose_penalty(settings, float(rows.weight.sum()) / folded.divisor)
    return _Task(name, classes, folded, penalty, int((rows.weight > 0).sum()))


def _batches(rows: int, settings: GlmSettings) -> Sequence[slice | Array]:
    if settings.solver == "irls":
        return spans(rows, MAX_ROWS_AT_ONCE)
    order = Stream(derive_key("batches", settings.seed)).permutation(rows)
    return [np.sort(order[part]) for part in spans(rows, settings.batch_size)]


def _require_solvable(terms: int, settings: GlmSettings) -> None:
    if terms > MAX_SOLVED and (settings.solver == "irls" or settings.coefficients):
        raise CoterieError(
            f"The columns make {terms:,} terms, and IRLS and standard errors take up to "
            f'{MAX_SOLVED}. Drop columns or categories, or set solver = "sgd".'
        )
