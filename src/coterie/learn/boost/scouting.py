"""Step 4 for a large level: score every fourth candidate, then the winner's neighbours.

Neighbours send nearly the same rows left, so this keeps nearly all of the best gain for a quarter
of the work. Both stages are `choosing`'s circuit, and the first one's winner stays in shares.
Nothing is opened here. Which candidates are neighbours stays with their owner too: it puts every
one in a run of four, and repeats those that have too few neighbours.
"""

from collections.abc import Iterator

import numpy as np

from coterie.arrays import Array, Flags, Ints, Words, ceil_div, spans
from coterie.crypto.indicators import Indicators
from coterie.crypto.product import MAX_COLUMNS
from coterie.errors import CoterieError
from coterie.learn.boost import choosing
from coterie.learn.boost.choosing import Widths
from coterie.mpc import circuits
from coterie.mpc.gates import Gates, to_bits

LARGE = 6000  # nodes times candidates, from which a second stage saves more than it costs
_RUN, _SCOUT = 4, 1  # a window's length, and its scout's place in it
_WIDEST = 1 / 8  # of the rows, at most, go different ways at the candidates of a run
_LABEL_BITS = MAX_COLUMNS.bit_length()
_MARKS = 46  # bits that a score leaves of one triple


def arranged(matrix: Indicators, max_depth: int) -> Ints:
    """An owner's candidates in the order that they are scored in, with any repeats."""
    if len(matrix) << max_depth - 1 < LARGE:
        return np.arange(len(matrix))
    order = np.concatenate([run[np.arange(_RUN) * len(run) // _RUN] for run in _runs(matrix)])
    if len(order) > MAX_COLUMNS:
        raise CoterieError(
            f"These columns make {len(order):,} candidate splits, where one with no close "
            f"neighbour counts {_RUN} times, and the limit is {MAX_COLUMNS:,}. "
            "Lower max_bin, or drop columns."
        )
    return order


def _runs(matrix: Indicators) -> Iterator[Ints]:
    sizes = zip(matrix.codes, np.diff(matrix.starts), strict=True)
    rows = matrix.range_sums(np.concatenate([np.bincount(c, minlength=size) for c, size in sizes]))
    follows = (np.diff(matrix.feature) == 0) & (np.diff(matrix.last) == 1)
    start = 0
    for at in range(1, len(matrix)):
        # Thresholds hold each other's rows, and categories do not.
        nested = matrix.first[at] == matrix.first[start]
        apart = rows[at] - rows[start] if nested else rows[start : at + 1].sum()
        if at - start == _RUN or not follows[at - 1] or apart > _WIDEST * matrix.rows:
            yield np.arange(start, at)
            start = at
    yield np.arange(start, len(matrix))


def best_on_shares(
    gates: Gates, widths: Widths, sums: Words, permitted: Flags, limit: Ints, bar: Ints, turn: int
) -> tuple[Array, Array]:
    """As `choosing.best_on_shares`, for candidates that are `arranged`. `turn` counts rounds."""
    if sums.size < LARGE:
        return choosing.best_on_shares(gates, widths, sums, permitted, limit, bar)
    entries, allowed = _windows(sums.shape, permitted, turn)
    # A candidate's record: the two addends of its sum, then its entry below what is permitted.
    records = np.zeros((*entries.shape, 3), np.uint64)
    records[..., int(gates.first)] = _gather(sums, entries)
    records[..., 2] = gates.public(entries) | (allowed[0] + 2 * allowed[1]) << _LABEL_BITS
    found = [
        _two_stages(gates, widths, records[part], limit[part], bar[part])
        for part in spans(len(sums), max(choosing.LANES // entries.shape[1], 1))
    ]
    return np.hstack([score for score, _ in found]), np.hstack([entry for _, entry in found])


def _two_stages(
    gates: Gates, widths: Widths, records: Words, limit: Ints, bar: Ints
) -> tuple[Array, Array]:
    def best(some: Words, bar: Ints, labels: Array) -> tuple[Array, Array]:
        addends, permitted = (
            np.moveaxis(some[..., :2], 2, 0),
            to_bits(some[..., 2] >> _LABEL_BITS, 2),
        )
        return choosing.best_of_addends(gates, widths, addends, permitted, limit, bar, labels)

    # A window's label has a mark for each of its digits, so that a round picks a whole digit.
    nodes, count = records.shape[:2]
    base, places = next((b, p) for p in range(1, 9) if (b := _root(count, p)) * p <= _MARKS)
    digits = np.unravel_index(np.append(0, np.arange(count)), (base,) * places)
    marks = np.sum([1 << digit + base * place for place, digit in enumerate(digits)], axis=0)
    labels = np.repeat(gates.public(to_bits(marks, base * places))[..., None], nodes, axis=2)
    _, winner = best(records[:, :, _SCOUT], np.zeros_like(bar), labels)

    window = np.zeros((nodes, base**places * _RUN * 3), np.uint64)
    window[:, : records[0].size] = records.reshape(nodes, -1)
    for one_hot in winner.reshape(places, base, nodes):
        window = circuits.pick(gates, one_hot, window.reshape(nodes, base, -1))
    window = window.reshape(nodes, _RUN, 3)
    entries = np.vstack([np.zeros(nodes, np.uint64), window[..., 2].T])
    return best(window, bar, to_bits(entries, _LABEL_BITS))


def best_in_plain(
    widths: Widths, sums: Ints, permitted: Flags, limit: Ints, bar: Ints, turn: int
) -> tuple[Ints, Ints]:
    """The twin of `best_on_shares`, bit for bit."""
    if sums.size < LARGE:
        return choosing.best_in_plain(widths, sums, permitted, limit, bar)
    entries, allowed = _windows(sums.shape, permitted, turn)
    windows, nodes = _gather(sums, entries), np.arange(len(sums))
    scouts = windows[..., _SCOUT], allowed[..., _SCOUT], limit, np.zeros_like(bar)
    chosen = np.maximum(choosing.best_in_plain(widths, *scouts)[1] - 1, 0)
    window = windows[nodes, chosen], allowed[:, nodes, chosen], limit, bar
    scores, place = choosing.best_in_plain(widths, *window)
    return scores, entries[nodes, chosen, place - 1] * (place > 0)


def _windows(shape: tuple[int, ...], permitted: Flags, turn: int) -> tuple[Ints, Flags]:
    """Entries (nodes, windows, _RUN), and what `permitted` says of each. Every run has one scout,
    whose place in it varies by node, depth and round, so that none is passed over for long."""
    nodes, candidates = shape
    first = (np.arange(nodes) + nodes.bit_length() + turn) % _RUN - _SCOUT
    flat = first[:, None] + np.arange(_RUN * ceil_div(candidates, _RUN))
    found = (flat % candidates).reshape(nodes, -1, _RUN)
    return found + 1, permitted[:, found]


def _gather(sums: Array, entries: Ints) -> Array:
    return np.take_along_axis(sums, entries.reshape(len(sums), -1) - 1, 1).reshape(entries.shape)


def _root(count: int, degree: int) -> int:
    """The least base in which so many digits can tell `count` things apart."""
    base = int(count ** (1 / degree))
    return base + int(base**degree < count)
