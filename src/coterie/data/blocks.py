"""Many rows at once, by column: what a source reads, and what flows through a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Field:
    """What one row holds in a column."""

    dtype: np.dtype[Any] | type  # a NumPy type, or a Python one such as str or bytes
    shape: tuple[int | None, ...] = ()  # None where rows differ


@dataclass(frozen=True)
class Ragged:
    """Arrays of varying size, end to end. Row i is values[offsets[i] : offsets[i + 1]]."""

    values: NDArray[Any]
    offsets: Indices  # one more than there are rows; the first need not be 0
    shape: tuple[int, ...]  # of a row, with -1 for the size that varies

    def __len__(self) -> int:
        return len(self.offsets) - 1


# An array has the rows along its first axis. A list holds text, bytes or any other objects.
Column: TypeAlias = NDArray[Any] | Ragged | list[Any]
Block: TypeAlias = dict[str, Column]


class Source(Protocol):
    """Rows that can be read in any order. It can be pickled, and read from several threads."""

    @property
    def fields(self) -> Mapping[str, Field]: ...

    @property
    def files(self) -> Sequence[tuple[str, int]]:
        """Each file's name and number of rows. Rows are numbered through them in turn."""

    @property
    def row_bytes(self) -> int:
        """About how large a row is, which decides how many are read at once."""

    def read(self, indices: Indices, columns: Sequence[str]) -> Block:
        """Those rows, in that order and perhaps repeated, in fresh memory that the caller owns."""
