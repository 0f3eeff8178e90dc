"""List the texts that are common over all sites, without saying who has them.

Semi-honest. Texts are counted under their hashes (`keys`), so a rare one is never spelt out. For a
common one, each bit of its spelling opens as an OR over the sites. All learn the lists and their
order; `mpc.pool` says what else asking about a count opens.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from coterie.arrays import Ints, Words
from coterie.learn.columns import MAX_CATEGORIES
from coterie.learn.sites.keys import Keys, inconsistent, open_frequent
from coterie.mpc.pool import Pool

FEWEST_ROWS = 5  # with a value, or in a range of values, for the other sites to hear of it
_RAREST = 4096  # a category has one row in this many, or more
_HASH_BITS, _LENGTH_BITS = 63, 10
LONGEST = 2**_LENGTH_BITS - 1  # bytes; a longer text is never listed


class _Texts:
    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self._spellings: dict[tuple[int, int], bytes] = {}
        hashed = []
        for index, texts in enumerate(columns):
            counts = texts.filter(texts.str.len_bytes() <= LONGEST).alias("text").value_counts()
            words = [text.encode() for text in counts["text"]]
            keys = [int.from_bytes(hashlib.sha256(word).digest()[:8]) >> 1 for word in words]
            self._spellings |= {(index, key): word for key, word in zip(keys, words, strict=True)}
            hashed.append(np.repeat(np.array(keys, np.uint64), counts["count"].to_numpy()))
        self.keys = Keys(hashed, _HASH_BITS)

    def open_spellings(self, pool: Pool, column: Ints, key: Words) -> list[str]:
        ours = [self._spellings.get(at, b"") for at in zip(column, key, strict=True)]
        places = 1 << np.arange(_LENGTH_BITS)
        sizes = np.array([len(word) for word in ours], np.int64)
        sizes = pool.open_any(sizes[:, None] & places != 0) @ places
        padded = b"".join(word.ljust(size, b"\0") for word, size in zip(ours, sizes, strict=True))
        bits = np.unpackbits(np.frombuffer(padded, np.uint8)).view(np.bool_)
        letters = np.split(np.packbits(pool.open_any(bits)), np.cumsum(sizes))[:-1]
        try:
            return [word.tobytes().decode() for word in letters]
        except UnicodeDecodeError:
            raise inconsistent() from None


def open_categories(pool: Pool, columns: Sequence[pl.Series], rows: int) -> list[list[str]]:
    """Each column's common texts, commonest first. `rows` counts all sites'."""
    texts, least = _Texts(columns), max(FEWEST_ROWS, rows // _RAREST)
    found = open_frequent(pool, texts.keys, least, rows)
    assert found is not None
    column, key = found
    while (crowded := (surplus := np.bincount(column)[column] - MAX_CATEGORIES) > 0).any():
        if least > rows:
            raise inconsistent()
        least += least // 8 + 1
        counts = texts.keys.within(column[crowded], key[crowded], 1)
        crowded[crowded.copy()] = ~pool.open_at_least(counts, least, rows + least)
        before: Ints = np.cumsum(crowded) - crowded
        dropped = crowded & (before - before[np.searchsorted(column, column)] < surplus)
        column, key = column[~dropped], key[~dropped]
    order = np.lexsort([_open_ranks(pool, column, texts.keys.within(column, key, 1), rows), column])
    lists: list[list[str]] = [[] for _ in columns]
    words = texts.open_spellings(pool, column[order], key[order])
    for index, word in zip(column[order], words, strict=True):
        lists[index].append(word)
    return lists


def open_distinct(pool: Pool, texts: pl.Series, rows: int, most: int) -> list[str] | None:
    """Every text that any site has. None, with none spelt out, if there are more than `most`."""
    own = _Texts([texts.unique()])
    found = open_frequent(pool, own.keys, 1, rows, most)
    return found and own.open_spellings(pool, *found)


def _open_ranks(pool: Pool, column: Ints, counts: Ints, rows: int) -> Ints:
    """How many of its column's keys come before each: the commoner, and of equals the earlier."""
    later = np.searchsorted(column, column, "right") - np.arange(len(column)) - 1
    first = np.repeat(np.arange(len(column)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
    ahead = pool.open_at_least(counts[first] - counts[second], 0, rows)
    return np.bincount(np.where(ahead, second, first), minlength=len(column))
