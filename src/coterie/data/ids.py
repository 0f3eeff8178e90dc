"""Millions of ids as plain bytes, for work that is slow on text."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_KEEP = np.tril(np.full((17, 16), 0xFF, np.uint8), -1).view(np.uint64)  # row n keeps n bytes


class IdBytes:
    """The ids' UTF-8, end to end."""

    def __init__(self, ids: pl.Series) -> None:
        self.lengths = ids.str.len_bytes().to_numpy().astype(np.int64)
        self._starts = np.cumsum(self.lengths) - self.lengths
        text = ids.str.join("").cast(pl.Binary).item() + bytes(16)
        # NumPy moves complex numbers much faster than rows of bytes, and changes no bit.
        self._windows = np.ndarray(len(text) - 15, np.complex128, text, strides=1)

    def block(self, offset: int, rows: slice | NDArray[np.int64]) -> NDArray[np.uint64]:
        """(n, 2): each id's 16 bytes from `offset` on, with zeros after its end."""
        lengths = self.lengths[rows]
        starts = self._starts[rows] + np.minimum(lengths, offset)
        block: NDArray[np.uint64] = self._windows[starts].view(np.uint64).reshape(-1, 2)
        block &= _KEEP.take(np.clip(lengths - offset, 0, 16), axis=0)
        return block


def ties(ascending: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The places of the values that occur more than once."""
    same = ascending[1:] == ascending[:-1]
    return np.flatnonzero(np.r_[same, False] | np.r_[False, same])


def sorting_order(ids: list[pl.Series]) -> NDArray[np.int64]:
    """The order of distinct ids: by their bytes, column after column."""
    first = ids[0]
    least, most = (str(end).encode() for end in (first.min(), first.max()))
    shared = next((i for i, byte in enumerate(least) if byte != most[i]), len(least))
    leads = IdBytes(first).block(shared, slice(None))[:, 0].view(">u8").astype(np.uint64)
    order = np.argsort(leads)
    tied = ties(leads[order])
    rest = pl.DataFrame({f"id{i}": column.gather(order[tied]) for i, column in enumerate(ids)})
    order[tied] = order[tied][rest.select(pl.arg_sort_by(rest.columns)).to_series().to_numpy()]
    return order
