"""Bin edges for rows that are spread over sites, from counts alone.

Semi-honest. Values are ordered as 32-bit floats. One that fills over two bins gets its own, and
the other rows are cut into equal parts by bisection, which stops while its range still holds
several rows, so no rare value is pinned down. All learn the edges, the ranges that the bisection
went through, and which bins are empty; `mpc.pool` says what else asking about a count opens.
"""

from collections.abc import Iterable

import numpy as np

from coterie.arrays import Floats, Ints, Words
from coterie.learn.sites.categories import FEWEST_ROWS
from coterie.learn.sites.keys import Keys, open_frequent
from coterie.mpc.pool import Pool

_BITS, _SIGN = 32, np.uint32(1 << 31)
_LARGEST = float(np.finfo(np.float32).max)
_SLACK = 4  # an edge is off by less than one part in this many of a bin

Marks = tuple[Ints, Words]  # columns and keys, in order


def open_edges(pool: Pool, columns: Iterable[Floats], bins: int, rows: int) -> list[Floats]:
    """Each column's upper edges of at most `bins` bins. `rows` counts all sites'."""
    keys = Keys([_keys(values[~np.isnan(values)]) for values in columns], _BITS)
    with pool.about("bin edges"):
        return _open_edges(pool, keys, bins, rows)


def _open_edges(pool: Pool, keys: Keys, bins: int, rows: int) -> list[Floats]:
    heavy = open_frequent(pool, keys, max(2 * rows // bins + 1, FEWEST_ROWS), rows)
    assert heavy is not None
    walls = _open_occupied(pool, keys, _merged(heavy, (heavy[0], heavy[1] + np.uint64(1))))
    light = [k[~np.isin(k, heavy[1][heavy[0] == index])] for index, k in enumerate(keys.columns)]
    parts = bins - np.bincount(walls[0], minlength=len(light))
    quantiles = _open_quantiles(pool, Keys(light, _BITS), parts, rows)
    column, key = _open_occupied(pool, keys, _merged(walls, quantiles))
    return [_just_under(key[column == index]) for index in range(len(light))]


def as_float32(edges: Floats) -> Floats:
    """The thresholds t for which float32(x) < t exactly where x <= edge."""
    with np.errstate(over="ignore"):
        return np.asarray(np.nextafter(edges, np.inf).astype(np.float32), np.float64)


def _open_quantiles(pool: Pool, keys: Keys, parts: Ints, rows: int) -> Marks:
    column = np.repeat(np.arange(len(parts)), parts - 1)
    step = 1 + np.arange(len(column)) - np.searchsorted(column, column)
    size, parts = np.array([len(k) for k in keys.columns], np.int64)[column], parts[column]
    low, width = np.zeros(len(column), np.uint64), np.full(len(column), 1 << _BITS, np.uint64)
    bound, active = 2 * _SLACK * int(parts.max(initial=1)) * (rows + 1), np.arange(len(column))
    # Each test is a multiple of a count minus a multiple of the column's size, so it adds up.
    for bit in reversed(range(_BITS)):
        if not len(active):
            break
        at, middle = column[active], low[active] + np.uint64(1 << bit)
        excess = parts[active] * keys.below(at, middle) - step[active] * size[active]
        low[active] = np.where(pool.open_at_least(excess, 0, bound), low[active], middle)
        width[active], inside = 1 << bit, keys.within(at, low[active], 1 << bit)
        tests = [_SLACK * parts[active] * inside - size[active], inside]
        limits = np.array([[0], [FEWEST_ROWS]])
        active = active[pool.open_at_least(np.array(tests), limits, bound).all(axis=0)]
    ends = keys.below(column, low) + keys.below(column, low + width)
    lower_is_nearer = pool.open_at_least(parts * ends - 2 * step * size, 0, bound)
    return column, np.where(lower_is_nearer, low, low + width)


def _open_occupied(pool: Pool, keys: Keys, edges: Marks) -> Marks:
    """Without the edges that leave an empty bin above them, or nothing below."""
    column, key = edges
    last = np.append(column[1:] != column[:-1], True)[: len(column)]
    following = np.where(last, np.uint64(1 << _BITS), np.roll(key, -1))
    below = keys.below(column, key)
    kept = pool.open_any(np.array([below > 0, keys.below(column, following) > below])).all(axis=0)
    return column[kept], key[kept]


def _merged(*marks: Marks) -> Marks:
    both = np.unique(np.hstack([(column << 33) + key.astype(np.int64) for column, key in marks]))
    return both >> 33, (both & (1 << 33) - 1).astype(np.uint64)


def _keys(values: Floats) -> Words:
    """Whole numbers in the order of the values as 32-bit floats."""
    bits = (np.clip(values, -_LARGEST, _LARGEST).astype(np.float32) + 0).view(np.uint32)  # no -0
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN).astype(np.uint64)


def _just_under(keys: Words) -> Floats:
    """The greatest 64-bit floats that have smaller keys."""
    both = np.array([keys - np.uint64(1), keys], np.uint32)
    under, at = np.where(both >= _SIGN, both ^ _SIGN, ~both).view(np.float32)
    under = np.where(at == 0, np.nextafter(at, -np.ones_like(at)), under)
    middle = (under.astype(np.float64) + at) / 2
    edges: Floats = np.where(middle.astype(np.float32) < at, middle, np.nextafter(middle, -np.inf))
    return edges
