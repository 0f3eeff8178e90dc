"""Newton's equations when each site has a part of the gradient and of the Hessian.

Semi-honest. Among three or more sites both open as secure sums, and each site solves them. Between
two, the parts already are additive shares and are solved as such. Then only these open: the step,
whether it has converged, whether the Hessian is regular, how often it was divided by 16 to fit
fixed point, and when asked, its inverse's diagonal. Either way, a bit says that all parts are in
range.
"""

from typing import Protocol

import numpy as np

from coterie.arrays import Floats
from coterie.errors import CoterieError
from coterie.learn.glm import solvers
from coterie.mpc.fixed import Engine
from coterie.mpc.linear import UNIDENTIFIED, Factored
from coterie.mpc.pool import Pool

_SUMMED_EXPONENT = 24  # a part of a secure sum is under 2^this
_FAINTEST = 2.0**-30  # of an eigenvalue: well above the sum's rounding
_SHARED_ENTRY, _SHARED_DESCENT = 2.0**12, 2.0**8  # two parts and a penalty fit `Factored`
_SHRINKS = (1.0, 2.0**-4, 2.0**-8, 2.0**-12)


class Hessian(Protocol):
    def open_step(self, descent: Floats, tolerance: float) -> tuple[Floats, bool]:
        """From our part of minus the gradient; and whether the decrement is under `tolerance`."""

    def open_regular(self) -> bool: ...

    def open_inverse_diagonal(self) -> Floats: ...


def pooled_hessian(pool: Pool, own: Floats) -> Hessian:
    return _Summed(pool, own) if pool.engine is None else _OnShares(pool, pool.engine, own)


def diverged() -> CoterieError:
    return CoterieError(
        "The fit diverged and left the fixed-point range. Raise alpha, or look for extreme values "
        "in the label, the weights and the columns."
    )


class _Summed:
    """With one site, the plain twin."""

    def __init__(self, pool: Pool, own: Floats) -> None:
        self._pool, lower, matrix = pool, np.tril_indices(len(own)), np.zeros_like(own)
        matrix[lower] = self._open_sum("Hessian", own[lower])
        values, vectors = np.linalg.eigh(matrix, "L")
        self._inverse = vectors / np.maximum(values, _FAINTEST) @ vectors.T

    def open_step(self, descent: Floats, tolerance: float) -> tuple[Floats, bool]:
        descent = self._open_sum("gradient", descent)
        step: Floats = self._inverse @ descent
        return step, bool(step @ descent < tolerance)

    def open_regular(self) -> bool:
        return bool(self._inverse.diagonal().max() < UNIDENTIFIED)

    def open_inverse_diagonal(self) -> Floats:
        return np.diagonal(self._inverse)

    def _open_sum(self, what: str, own: Floats) -> Floats:
        if not _open_within(self._pool, own, 2.0**_SUMMED_EXPONENT):
            raise diverged()
        with self._pool.about(what):
            return self._pool.open_bounded(own, _SUMMED_EXPONENT)


class _OnShares:
    def __init__(self, pool: Pool, engine: Engine, own: Floats) -> None:
        self._pool, self._engine = pool, engine
        shrink = next((s for s in _SHRINKS if _open_within(pool, own * s, _SHARED_ENTRY)), None)
        if shrink is None:
            raise diverged()
        self._shrink, self._matrix = shrink, engine.private(own * shrink, solvers.COEFFICIENT_BITS)
        self._factored = Factored(self._matrix)

    def open_step(self, descent: Floats, tolerance: float) -> tuple[Floats, bool]:
        descent = descent * self._shrink
        if not _open_within(self._pool, descent, _SHARED_DESCENT):
            raise diverged()
        step, decrement = self._factored.solve(
            self._engine.private(descent, solvers.COEFFICIENT_BITS)
        )
        limit = self._engine.public(tolerance * self._shrink, decrement.bits)
        return step.open_to_all("step"), solvers.open_converged(decrement, limit)

    def open_regular(self) -> bool:
        return solvers.open_regular(self._matrix, self._factored)

    def open_inverse_diagonal(self) -> Floats:
        diagonal = self._factored.inverse_diagonal().open_to_all("variances")
        return np.where(diagonal < UNIDENTIFIED, diagonal * self._shrink, np.inf)


def _open_within(pool: Pool, own: Floats, limit: float) -> bool:
    with pool.about("in range"):
        return not pool.open_any(np.array([not (np.abs(own) < limit).all()]))[0]
