"""Step 4 for a large level: score every fourth candidate, then the rest of the winner's run.

Neighbours send nearly the same rows left, so this keeps nearly all of the best gain for a quarter
of the work. Both stages are `choosing`'s circuit, and the first one's winner stays in shares.
Nothing is opened here. Which candidates are neighbours stays with their owner too: it puts every
one in a run of four, and repeats those that have too few neighbours.
"""

from collections.abc import Iterator

import numpy as np

from coterie.arrays import Array, Flags, Ints, Words, spans
from coterie.crypto.indicators import Indicators
from coterie.crypto.product import MAX_COLUMNS
from coterie.errors import CoterieError
from coterie.learn.boost import choosing
from coterie.learn.boost.choosing import Widths
from coterie.mpc import circuits
from coterie.mpc.gates import Gates, to_bits

LARGE = 6000  # nodes times candidates, from which a second stage saves more than it costs
_RUN = 4
_RUNS = 7  # a run spans at most about one part in this many of the rows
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
    """They follow from the numbers of bins alone, so their count says nothing of a histogram."""
    feature, first, last = np.diff([matrix.feature, matrix.first, matrix.last])
    follows = (feature == 0) & (last == 1) & (first >= 0)
    for family in np.split(np.arange(len(matrix)), np.flatnonzero(~follows) + 1):
        # Thresholds share the rows about equally, and the k-th category has at most a k-th.
        thresholds, start = matrix.first[family[0]] == matrix.first[family[-1]], 0
        while start < len(family):
            size = min(max((len(family) if thresholds else start) // _RUNS, 1), _RUN)
            yield family[start : (start := start + size)]


def best_on_shares(
    gates: Gates, widths: Widths, sums: Words, permitted: Flags, limit: Ints, bar: Ints, turn: int
) -> tuple[Array, Array]:
    """As `choosing.best_on_shares`, for candidates that are `arranged`. `turn` counts rounds."""
    if sums.size < LARGE:
        return choosing.best_on_shares(gates, widths, sums, permitted, limit, bar)
    found, places = [], _scout_places(len(sums), turn)
    for part in spans(len(sums), max(_RUN * choosing.LANES // sums.shape[1], 1)):
        entries, allowed = _windows(places[part], permitted)
        # A candidate's record: the two addends of its sum, then its entry below what is permitted.
        records = np.zeros((*entries.shape, 3), np.uint64)
        records[..., int(gates.first)] = _gather(sums[part], entries)
        records[..., 2] = gates.public(entries) | (allowed[0] + 2 * allowed[1]) << _LABEL_BITS
        found.append(_two_stages(gates, widths, records, limit[part], bar[part]))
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
    _, winner = best(records[:, :, 0], np.zeros_like(bar), labels)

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
    entries, allowed = _windows(_scout_places(len(sums), turn), permitted)
    windows, nodes = _gather(sums, entries), np.arange(len(sums))
    scouts = windows[..., 0], allowed[..., 0], limit, np.zeros_like(bar)
    chosen = np.maximum(choosing.best_in_plain(widths, *scouts)[1] - 1, 0)
    window = windows[nodes, chosen], allowed[:, nodes, chosen], limit, bar
    scores, place = choosing.best_in_plain(widths, *window)
    return scores, entries[nodes, chosen, place - 1] * (place > 0)


def _scout_places(nodes: int, turn: int) -> Ints:
    """In a run. They vary by node, depth and round, so that none is passed over for long."""
    return (np.arange(nodes) + nodes.bit_length() + turn) % _RUN


def _windows(places: Ints, permitted: Flags) -> tuple[Ints, Flags]:
    """Each run's entries, the scout's first: (nodes, runs, _RUN). And what `permitted` says."""
    starts = np.arange(0, permitted.shape[1], _RUN)[:, None]
    found = starts + (places[:, None, None] + np.arange(_RUN)) % _RUN
    return found + 1, permitted[:, found]


def _gather(sums: Array, entries: Ints) -> Array:
    return np.take_along_axis(sums, entries.reshape(len(sums), -1) - 1, 1).reshape(entries.shape)


def _root(count: int, degree: int) -> int:
    """The least base in which so many digits can tell `count` things apart."""
    base = int(count ** (1 / degree))
    return base + int(base**degree < count)
