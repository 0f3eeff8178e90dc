"""Open to each party its own coefficients and their variances, when the job asks for them.

Semi-honest. Besides those, the label holder learns Pearson's statistic (as one or two sums) in the
families that have a dispersion, and tells the others two numbers that put their coefficients and
standard errors in the label's unit.
"""

import numpy as np
from pydantic import BaseModel, Field

from coterie.arrays import Floats
from coterie.learn.glm.families import Folded
from coterie.learn.glm.solvers import Problem
from coterie.mpc.fixed import Shared, stack, total
from coterie.mpc.linear import UNIDENTIFIED
from coterie.net.links import Links


class _Units(BaseModel):
    scale: float = Field(gt=0, allow_inf_nan=False)
    variance: float = Field(ge=0, allow_inf_nan=False)


def open_coefficients(
    links: Links,
    holder: str,
    problem: Problem,
    beta: Shared,
    blocks: dict[str, slice],
    folded: Folded | None,
    rows: int,
) -> Floats:
    """(2, own terms): standardised coefficients and standard errors, NaN where not identified."""
    family, batches = problem.family, problem.batches
    etas = [batch.eta(beta) for batch in batches]
    pairs = list(zip(etas, (batch.inputs for batch in batches), strict=True))
    hessian = problem.hessian([family.derivatives(*pair, 0.0)[1] for pair in pairs])
    coefficients, variances = (
        stack([beta, hessian.inverse_diagonal()])
        .T.open_blocks("coefficients", links.name, blocks)
        .T
    )

    variance = 1 / folded.divisor if folded else 0.0
    if family.has_dispersion:
        squares = total([stack(family.squares(*pair)).sum(axis=1) for pair in pairs])
        if folded:
            statistic = pearson(squares.open_to_us("dispersion"), folded) / 2**problem.log_rows
            variance = unit_variance(statistic, folded, rows - len(beta))
        else:
            squares.open_to(holder, "dispersion")
    ours = _Units(scale=folded.scale if folded else 1, variance=variance)
    units = links.announce("units", ours, _Units)[holder]
    return np.array([coefficients * units.scale, standard_errors(variances, units.variance)])


def pearson(sums: Floats, folded: Folded) -> float:
    """From the sums of `Family.squares`."""
    return float(sums[0] * folded.squares_unit + sums[1:].sum())


def unit_variance(statistic: float, folded: Folded, freedom: int) -> float:
    """What turns the Hessian's inverse into variances, in a family with a dispersion."""
    return max(statistic, 0) * folded.scale**2 / freedom if freedom > 0 else 0.0


def standard_errors(inverse_diagonal: Floats, unit: float) -> Floats:
    identified = (inverse_diagonal > 0) & (inverse_diagonal < UNIDENTIFIED) & (unit > 0)
    return np.sqrt(np.where(identified, inverse_diagonal, np.nan) * unit)
