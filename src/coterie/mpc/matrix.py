"""A table whose columns stay with their owners, times shared vectors. Nothing here opens a
value."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from coterie.arrays import Ints, Words, kernel

ENTRY_BITS = 28  # with the sign


def blocks(widths: Mapping[str, int]) -> dict[str, slice]:
    """Where each party's columns lie among all."""
    ends = np.cumsum(list(widths.values())).tolist()
    return {party: slice(end - widths[party], end) for party, end in zip(widths, ends, strict=True)}


class Matrix(ABC):
    """X has a row for each customer, and each party's columns in the order of `widths`.

    It is held transposed: `own` is (own columns, rows). All results are exact or off by one.
    """

    def __init__(self, own: Ints, widths: Mapping[str, int]) -> None:
        self.rows, self.width = own.shape[1], sum(widths.values())
        self.blocks = {party: block for party, block in blocks(widths).items() if widths[party]}

    @abstractmethod
    def times(self, w: Words) -> Words:
        """X w: (width,) to (rows,)."""

    @abstractmethod
    def transposed_times(self, vectors: Words) -> Words:
        """X^T v for each: (count, rows) to (count, width)."""

    @abstractmethod
    def scaled(self, weights: Words) -> Words:
        """Each row times its weight: (rows,) to (width, rows)."""


def combine_columns(columns: Words, w: Words) -> Words:
    out = np.zeros(columns.shape[1], np.uint64)
    _combine_columns(columns, np.ascontiguousarray(w), out)
    return out


def dot_columns(columns: Words, vectors: Words) -> Words:
    out = np.zeros((len(vectors), len(columns)), np.uint64)
    _dot_columns(columns, np.ascontiguousarray(vectors), out)
    return out


@kernel
def _combine_columns(columns: Words, w: Words, out: Words) -> None:
    for j in range(len(w)):
        column, factor = columns[j], w[j]
        for i in range(len(out)):
            out[i] += column[i] * factor


@kernel
def _dot_columns(columns: Words, vectors: Words, out: Words) -> None:
    last = len(columns) - 1
    for start in range(0, columns.shape[1], 1024):
        for j in range(0, len(columns), 4):  # four columns share each load of a vector
            a, b = columns[j, start:], columns[min(j + 1, last), start:]
            c, d = columns[min(j + 2, last), start:], columns[min(j + 3, last), start:]
            for k in range(len(vectors)):
                v = vectors[k, start : start + 1024]
                va = vb = vc = vd = np.uint64(0)
                for i in range(len(v)):
                    va += a[i] * v[i]
                    vb += b[i] * v[i]
                    vc += c[i] * v[i]
                    vd += d[i] * v[i]
                sums = (va, vb, vc, vd)
                for lane in range(min(4, len(columns) - j)):
                    out[k, j + lane] += sums[lane]
