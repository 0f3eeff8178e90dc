"""Find the keys that many rows share, a bit at a time, from counts over all sites.

Source: the prefix tree of Zhu, Kairouz, McMahan, Suo and Li (arXiv 1902.08534), with exact counts.
Semi-honest. A prefix is extended only while enough rows have it, so a rare key is followed just one
bit past where it parts from the crowd. `mpc.pool` says what asking about a count opens.
"""

from collections.abc import Sequence

import numpy as np

from coterie.arrays import Ints, Words
from coterie.errors import CoterieError
from coterie.mpc.pool import Pool


class Keys:
    """One site's keys for each of some columns, to be counted by range."""

    def __init__(self, columns: Sequence[Words], bits: int) -> None:
        """Keys have at most 63 `bits`."""
        self.columns, self.bits = [np.sort(keys) for keys in columns], bits

    def below(self, column: Ints, key: Words) -> Ints:
        """How many of each column's keys are under each key. `column` ascends."""
        ends = np.searchsorted(column, np.arange(len(self.columns) + 1))
        parts = zip(self.columns, ends, ends[1:], strict=False)
        found = [np.searchsorted(keys, key[start:stop]) for keys, start, stop in parts]
        return np.concatenate([np.zeros(0, np.int64), *found])

    def within(self, column: Ints, low: Words, width: int) -> Ints:
        return self.below(column, low + np.uint64(width)) - self.below(column, low)


def open_frequent(
    pool: Pool, keys: Keys, least: int, rows: int, most: int | None = None
) -> tuple[Ints, Words] | None:
    """Columns and keys, in order, that at least `least` of all `rows` rows have.

    None, and early, if there are more than `most`.
    """
    column, key = np.arange(len(keys.columns)), np.zeros(len(keys.columns), np.uint64)
    for bit in reversed(range(keys.bits)):
        if not len(column):
            break
        column, key = (
            np.repeat(column, 2),
            np.add.outer(key, np.array([0, 1 << bit], np.uint64)).ravel(),
        )
        counts = keys.within(column, key, 1 << bit)
        kept = (
            pool.open_any(counts > 0)
            if least == 1
            else pool.open_at_least(counts, least, rows + least)
        )
        column, key = column[kept], key[kept]
        if most is not None and len(key) > most:
            return None
        if len(key) > len(keys.columns) * (rows // least):
            raise inconsistent()
    return column, key


def inconsistent() -> CoterieError:
    return CoterieError(
        "The sites' counts do not add up. Check that all run the same version of Coterie."
    )
