"""Linear algebra on shares: a table of private columns, and small positive definite systems."""

from collections.abc import Mapping

import numpy as np

from coterie.arrays import Flags, Floats
from coterie.mpc import functions
from coterie.mpc.fixed import Engine, Shared, concatenate, encode, stack
from coterie.mpc.matrix import ENTRY_BITS

COLUMN_BITS = 13
LARGEST = 2.0 ** (ENTRY_BITS - 1 - COLUMN_BITS) - 1  # of a standardised value
SMALLEST_PIVOT, _LARGEST_PIVOT = -16, 14  # as powers of two
UNIDENTIFIED = 2.0 ** (-SMALLEST_PIVOT - 2)  # an inverse's diagonal beyond this rests on that floor
MAX_ROWS_AT_ONCE, MAX_SOLVED = 1 << 13, 500
_BITS = 24


class Columns:
    """Every party's standardised columns, for some rows. `own` is (own columns, rows).

    Products come unrounded, with COLUMN_BITS more fraction bits for each factor of X.
    """

    __array_ufunc__ = None

    def __init__(self, engine: Engine, own: Floats, widths: Mapping[str, int]) -> None:
        if not (np.abs(own) <= LARGEST).all():
            raise OverflowError("a standardised value is out of range")
        entries = np.ascontiguousarray(encode(own, COLUMN_BITS).view(np.int64))
        self._matrix, self.rows = engine.supply.matrix(entries, widths), own.shape[1]

    def __matmul__(self, w: Shared) -> Shared:
        return w.linear(self._matrix.times).halved(COLUMN_BITS)

    def __rmatmul__(self, v: Shared) -> Shared:
        return v[None].linear(self._matrix.transposed_times)[0].halved(COLUMN_BITS)

    def gram(self, weights: Shared) -> Shared:
        """X^T diag(weights) X."""
        scaled = weights.linear(self._matrix.scaled)
        return scaled.linear(self._matrix.transposed_times).halved(2 * COLUMN_BITS)


class Factored:
    """A^-1 = W^T D^-1 W, by symmetric elimination, for entries of A under 2^14.

    A pivot under 2^SMALLEST_PIVOT is raised to that, so collinear columns share their weight
    instead of dividing by zero. Nothing is opened.
    """

    def __init__(self, matrix: Shared) -> None:
        size, engine = len(matrix), matrix.engine
        # Columns that are eliminated already make room for those of W.
        rest, rows, inverses = matrix.rescale(_BITS), [], []
        for k in range(size):
            inverse = functions.reciprocal(rest[0, k], SMALLEST_PIVOT, _LARGEST_PIVOT, _BITS)
            one = engine.public([1], _BITS)
            row = concatenate([rest[0, :k], one, rest[0, k + 1 :]])
            rows.append(row * (np.arange(size) <= k))
            inverses.append(inverse)
            if k + 1 < size:
                factors = rest[1:, k].exactly_times(inverse).rescale(_BITS - 2)
                cleared = rest[1:] * (np.arange(size) != k)
                rest = cleared - factors[:, None].exactly_times(row).rescale(_BITS)
        self._w, self._inverse = stack(rows), stack(inverses)

    def solve(self, b: Shared) -> tuple[Shared, Shared]:
        """A^-1 b and b^T A^-1 b, for results and b under 2^9, with b's fraction bits (up to 28)."""
        forward = self._w.exactly_times(b).sum(axis=1).rescale(b.bits)
        scaled = forward.exactly_times(self._inverse).rescale(_BITS)
        solution = self._w.exactly_times(scaled[:, None]).sum(axis=0).rescale(b.bits)
        return solution, forward.exactly_times(scaled).sum()

    def regular(self) -> Flags:
        """Shared bits, one for each pivot: whether it was well above the floor."""
        return self._inverse < UNIDENTIFIED

    def inverse_diagonal(self) -> Shared:
        """For results under 2^20."""
        squares = self._w.rescale(20).exactly_times(self._w.rescale(20)).rescale(22)
        return squares.exactly_times(self._inverse.rescale(20)[:, None]).sum(axis=0).rescale(20)
