"""Fit a GLM on shares, by Newton's method (IRLS) or by mini-batch gradient descent.

Semi-honest; the arithmetic is `mpc`'s. Labels, residuals, gradients and coefficients stay in
shares. All parties learn one bit after each iteration or epoch, whether it has converged, and if it
never does, one more: whether the coefficients stayed in range. IRLS ends with one more again:
whether some combination of terms was too faint for fixed point to fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array, Flags
from coterie.crypto.aes import Stream, derive_key
from coterie.learn.glm.families import Family, caution_at
from coterie.learn.glm.settings import GlmSettings
from coterie.mpc import circuits
from coterie.mpc.fixed import BITS, Shared, stack, total
from coterie.mpc.linear import COLUMN_BITS, Columns, Factored
from coterie.progress import track
from coterie.store.checkpoints import Checkpoints

COEFFICIENT_BITS = 26
LARGEST_COEFFICIENT = 1000


@dataclass(frozen=True)
class Batch:
    x: Columns
    inputs: Shared

    def eta(self, beta: Shared) -> Shared:
        return (self.x @ beta).rescale(BITS)


@dataclass(frozen=True)
class Problem:
    """Weights add up to 2^log_rows, so that a mean over all rows only moves the point."""

    family: Family
    batches: list[Batch]
    penalty: Shared  # on each coefficient
    log_rows: int
    tolerance: Shared  # private, since for SGD it scales with the label's variance
    weighted: bool  # if not, `quick_pull` leaves the weights out

    def hessian(self, curvatures: list[Shared]) -> Factored:
        # Rounding is unbiased and the same in every entry, so few bits will do for the weights.
        # Entries get 14 bits of room, or 10 where that leaves the weights too few.
        spare = 62 - 2 * COLUMN_BITS - self.log_rows
        bits = min(max(spare - 14, min(spare - 10, 8), 4), 16)
        pairs = zip(self.batches, curvatures, strict=True)
        grams = [batch.x.gram(h.rescale(bits)).rescale(COLUMN_BITS + bits) for batch, h in pairs]
        return Factored(total(grams).halved(self.log_rows) + self.penalty.linear(np.diag))


@dataclass(frozen=True)
class Fit:
    beta: Shared
    iterations: int
    converged: bool
    degenerate: bool = False


def irls(problem: Problem, settings: GlmSettings, checkpoints: Checkpoints) -> Fit:
    family, beta, hessian = problem.family, _start(problem, checkpoints), None
    for done in passes(settings, checkpoints, lambda: beta.words, "iterating"):  # noqa: B023
        pulls, curvatures = [], []
        for batch in problem.batches:
            pull, curvature = family.derivatives(
                batch.eta(beta), batch.inputs, caution_at(done - 1)
            )
            pulls.append(pull @ batch.x)
            curvatures.append(curvature)
        if hessian is None or not family.constant_curvature:
            hessian = problem.hessian(curvatures)
        step, decrement = hessian.solve(_descent(problem, total(pulls), beta))
        beta += step
        if open_converged(decrement, problem.tolerance):
            return Fit(beta, done, True, not open_regular(beta, hessian))
    return Fit(beta, done, False)


def sgd(problem: Problem, settings: GlmSettings, checkpoints: Checkpoints) -> Fit:
    """The result is the mean over the last half epoch, which is much less noisy than the last
    step."""
    beta, batches = _start(problem, checkpoints), problem.batches
    rows = sum(batch.x.rows for batch in batches)
    weight = 2**problem.log_rows / rows  # of an average row
    missing = 1.0 if problem.weighted else weight
    rate = settings.learning_rate * missing / weight / max(batch.x.rows for batch in batches)
    fraction, exponent = np.frexp(rate)
    for done in passes(settings, checkpoints, lambda: beta.words, "epochs"):  # noqa: B023
        order = Stream(derive_key("sgd", settings.seed, done)).permutation(len(batches))
        pulls, visited = [], []
        for batch in (batches[index] for index in order):
            pull = problem.family.quick_pull(batch.x @ beta, batch.inputs, problem.weighted)
            pulls.append(pull @ batch.x)
            step = pulls[-1].exactly_times(fraction, 10).halved(-int(exponent))
            if settings.alpha:
                beta -= problem.penalty * beta * settings.learning_rate
            beta += step.rescale(COEFFICIENT_BITS)
            visited.append(beta)
        later = visited[len(visited) // 2 :]
        mean = (
            total(later).rescale(BITS).exactly_times(1 / len(later), 30).rescale(COEFFICIENT_BITS)
        )
        descent = _descent(problem, total(pulls).rescale(12) * missing, mean)
        if open_converged(descent.exactly_times(descent).sum(), problem.tolerance):
            return Fit(mean, done, True)
    return Fit(mean, done, False)


def open_in_range(beta: Shared) -> bool:
    """An overflow leaves random words, which are hardly ever all small."""
    above_low, above_high = beta.at_least([-LARGEST_COEFFICIENT, LARGEST_COEFFICIENT])
    return _open(beta, above_low ^ above_high, "in range")


def open_regular(beside: Shared, hessian: Factored) -> bool:
    return _open(beside, hessian.regular(), "regular")


def passes(
    settings: GlmSettings, checkpoints: Checkpoints, beta: Callable[[], Array], what: str
) -> Iterator[int]:
    """The numbers of the iterations still to do. Between them, `beta()` may be saved."""
    for done in track(range(checkpoints.done + 1, settings.iterations + 1), what):
        yield done
        if done < settings.iterations:
            checkpoints.after(done, lambda: {"beta": beta()})


def _start(problem: Problem, checkpoints: Checkpoints) -> Shared:
    words = checkpoints.saved.get("beta", np.zeros(problem.penalty.shape, np.uint64))
    return Shared(problem.penalty.engine, words, COEFFICIENT_BITS)


def _descent(problem: Problem, pull: Shared, beta: Shared) -> Shared:
    return pull.halved(problem.log_rows).rescale(COEFFICIENT_BITS) - problem.penalty * beta


def open_converged(measure: Shared, tolerance: Shared) -> bool:
    """Bounded on both sides, so that an overflow does not pass for a small value."""
    tolerance = tolerance.rescale(measure.bits)
    above_low, above_high = stack([measure + tolerance, measure - tolerance]).at_least(0)[
        0, :, None
    ]
    return _open(measure, above_low ^ above_high, "converged")


def _open(beside: Shared, bits: Flags, what: str) -> bool:
    gates = beside.engine.gates
    return bool(gates.open_to_all(what, circuits.all_of(gates, bits[:, None]))[0])
