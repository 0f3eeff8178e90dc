"""Take rows through shared trees, from the leaves up. Nothing is opened, and nothing is rounded."""

import numpy as np

from coterie.arrays import Floats, spans
from coterie.learn.boost.shared.model import Trees
from coterie.learn.boost.shared.units import MARGIN_BITS
from coterie.mpc.fixed import Engine, Shared, where

_LANES = 1 << 21  # pairs of a leaf and a row at once


def sum_of_leaves(engine: Engine, trees: Trees, values: Floats) -> Shared:
    """For each row of `values`, which are our own columns as `Splits.read` gives them."""
    (count, width), splits = trees.leaves.shape, trees.splits
    place = np.cumsum(trees.owned).reshape(trees.owned.shape) - 1
    margin = np.zeros(values.shape[1], np.uint64)
    for rows in spans(len(margin), _LANES // width):
        size = rows.stop - rows.start
        for some in spans(count, _LANES // (width * size)):
            owned = trees.owned[some]
            which, goes_right = place[some][owned], np.zeros((*owned.shape, size), np.bool_)
            goes_right[owned] = ~splits.go_left(which[:, None], values[splits.feature[which], rows])
            reached = Shared(engine, trees.leaves[some, :, None], MARGIN_BITS)
            while nodes := reached.shape[1] // 2:
                level = goes_right[:, nodes - 1 : 2 * nodes - 1]
                reached = where(level, reached[:, 1::2], reached[:, 0::2])
            margin[rows] += reached.words.sum(axis=(0, 1))
    return Shared(engine, margin, MARGIN_BITS)
