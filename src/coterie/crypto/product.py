"""The private product: additive shares of D^T v, for the host's fixed D and the guest's fresh v.

Source: a ring form of the inner product from LWE with a reusable digest and local rounding (Abram,
Roy and Scholl, ePrint 2024/814, figures 3 and 9). Semi-honest, under ring-LWE.

With public a_b (one for each block of N rows) and a', and ā(X) = a(1/X):

    once         host -> guest   H_j = Σ_b D_jb·ā_b + r_j·ā' + e_j     for each column j
    each vector  guest -> host   c_b = a_b·s + e_b + Δ·v_b,   k = a'·s + e'
    shares       host  floor((Σ_b <D_jb, c_b> + <r_j, k>) / Δ)        guest  -floor(<H_j, s> / Δ)

The host sees ring-LWE samples under a secret used once, and learns only how many vectors there are.
The guest sees columns masked by ring-LWE samples, and learns only how many there are. Nothing is
opened. The shares add up mod 2^bits, except that a sum is off by one with probability at most about
2.6·√(rows + 5461) / Δ, where Δ >= 2^24; nobody may retry on that. Secrets are never saved.

The functions at the end are tasks for a party's own `workers`. A task that is run again draws new
noise under the same secret, so only the two classes send, and they send each task's one result.
"""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from coterie.arrays import Array, Bytes, Ints, Words, ceil_div, kernel, spans
from coterie.crypto import ring, ternary
from coterie.crypto.aes import joint_seed
from coterie.crypto.indicators import Indicators
from coterie.crypto.ring import N
from coterie.crypto.vectors import LANES
from coterie.net.channel import Channel
from coterie.progress import track
from coterie.workers import own_threads, own_workers

MAX_COLUMNS = 100_000
_COLUMNS = 16  # of the hint, in one message
_HINT_IN_MEMORY = 1 << 30
BLOCKS = 3  # in one message
_CARRY = 256  # blocks, whose low words add up to under 2^60
_AT_ONCE = 16  # polynomials transformed together
_SQUARE = 4  # or as many blocks of as many bins
_SECRETS = (64, 256)  # the least and most prepared at once, but for the first: they share tables


class _Side:
    def __init__(self, channel: Channel, rows: int, columns: int, bits: int) -> None:
        self._channel, self._rows, self._columns, self._bits = channel, rows, columns, bits
        self._planes, self._blocks = ring.planes_for(bits), ceil_div(rows, N)
        self._seed, self._workers = joint_seed(channel), own_workers()
        self._shards = spans(self._blocks, BLOCKS * self._workers.grain)  # of blocks
        self._words, self._prepared = ring.words_for(self._planes), 0
        self._together = 2 * LANES // self._words  # vectors in one message: two cache lines a row

    def _next_batch(self, wanted: int) -> int:
        least, most = _SECRETS
        count = min(max(self._prepared, least), most) if self._prepared else wanted
        self._prepared += count
        return count

    def _recv(self, tag: str, *shape: int) -> Bytes:
        return self._channel.recv(tag, np.uint8, *shape, self._planes, N)


class Guest(_Side):
    def __init__(self, channel: Channel, rows: int, columns: int, bits: int) -> None:
        super().__init__(channel, rows, columns, bits)
        limbs = ring.limbs_for(self._planes, N)
        public = partial(ring.public, self._seed, planes=self._planes, limbs=limbs)
        self._a = [self._workers.keep(public(range(s.start, s.stop))) for s in self._shards]
        self._a_key = public(range(self._blocks, self._blocks + 1))
        self._hint = _storage((columns, self._planes, N))
        for part in track(spans(columns, _COLUMNS), "preparing columns"):
            self._hint[part] = self._recv("hint", part.stop - part.start)
        self._unused = deque[tuple[Bytes, Ints]]()  # a secret, and our shares under it

    def shares(self, count: int, vectors: Callable[[slice, slice], Ints]) -> Words:
        """(count, columns). `vectors(which, rows)` gives that part of the (count, rows) matrix."""

        def add(which: slice, rows: slice, wire: Bytes) -> None:
            for block, part in zip(ring.tops(wire), spans(rows.stop - rows.start, N), strict=True):
                inside = slice(rows.start + part.start, rows.start + part.stop)
                block[:, : part.stop - part.start] += vectors(which, inside) << 64 - self._bits

        return self._shares(count, add)

    def node_shares(self, count: int, words: Ints, node: Ints) -> Words:
        """The same, where vector i has `words` in the rows whose `node` is i, and else zeros."""

        def add(which: slice, rows: slice, wire: Bytes) -> None:
            _add_words(words[rows], node[rows], which.start, 64 - self._bits, ring.words(wire))

        return self._shares(count, add)

    def _shares(self, count: int, add: Callable[[slice, slice, Bytes], None]) -> Words:
        while len(self._unused) < count:
            self._prepare(count)
        secrets, ours = zip(*(self._unused.popleft() for _ in range(count)), strict=True)
        groups = spans(count, self._together)
        spectra = (ternary.spectra(np.array(secrets[which])) for which in groups)
        tasks = ((group, a, self._planes) for group in spectra for a in self._a)
        for index, wire in enumerate(self._workers.map(masks, tasks)):
            group, shard = divmod(index, len(self._shards))
            wire = np.require(wire, requirements="W")
            add(groups[group], rows_of(self._shards[shard], self._rows), wire)
            for blocks in spans(len(wire), BLOCKS):
                self._channel.send("ciphertext", wire[blocks])
        return np.array(ours).view(np.uint64)

    def _prepare(self, wanted: int) -> None:
        secrets, local = ternary.draw(self._next_batch(wanted)), own_threads()
        for part in spans(len(secrets), _COLUMNS):
            keys = masks(ternary.spectra(secrets[part]), self._a_key, self._planes)
            self._channel.send("keys", keys[0])
        ordered = ternary.by_table(secrets)
        tasks = ((self._hint[part], ordered) for part in spans(self._columns, _COLUMNS))
        ours = [ring.payloads(dots, self._bits) for dots in local.map(ternary.dots, tasks)]
        self._unused += zip(secrets, -np.vstack(ours).T, strict=True)


class Host(_Side):
    def __init__(self, channel: Channel, matrix: Indicators, bits: int) -> None:
        super().__init__(channel, matrix.rows, len(matrix), bits)
        self._matrix, blinds = matrix, ternary.draw(len(matrix))
        hint = _in_messages(self._hint(blinds))
        for _ in track(spans(len(matrix), _COLUMNS), "preparing columns"):
            channel.send("hint", next(hint))
        self._blinds = ternary.by_table(blinds)
        self._parts = [
            self._workers.keep(matrix.some_rows(rows_of(shard, matrix.rows)))
            for shard in self._shards
        ]
        self._unused = deque[Ints]()  # for each of the guest's secrets, <r_j, k> (words, columns)

    def shares(self, count: int) -> Words:
        """(count, columns)."""
        while len(self._unused) < count:
            self._prepare(count)
        groups, matrix = spans(count, self._together), self._matrix
        sums = np.array([self._unused.popleft() for _ in range(count)])
        tasks = (
            (part, self._ciphertext(shard, which))
            for which in groups
            for part, shard in zip(self._parts, self._shards, strict=True)
        )
        histograms = self._workers.map(_bin_sums, tasks)
        for which in groups:
            lanes = self._words * (which.stop - which.start)
            total = matrix.empty_histogram(lanes)
            for shard in self._shards:
                total += next(histograms)
                if shard.stop % _CARRY < shard.stop - shard.start:
                    ring.carry(total.reshape(-1, self._words), self._planes)
            sums[which] += matrix.range_sums(total).T[:lanes].reshape(-1, *sums.shape[1:])
        return ring.payloads(sums, self._bits).view(np.uint64)

    def _ciphertext(self, shard: slice, which: slice) -> list[Bytes]:
        return [
            self._recv("ciphertext", blocks.stop - blocks.start, which.stop - which.start)
            for blocks in spans(shard.stop - shard.start, BLOCKS)
        ]

    def _hint(self, blinds: Bytes) -> Iterator[Bytes]:
        matrix, workers = self._matrix, own_workers(others_wait=True)
        limbs = ring.limbs_for(self._planes, self._rows + N)
        adjoints = ring.public(self._seed, range(self._blocks + 1), self._planes, limbs)
        kept = workers.keep(np.conjugate(adjoints, out=adjoints))
        features, starts = np.unique(matrix.feature, return_index=True)
        ranges = (np.split(array, starts[1:]) for array in (matrix.first, matrix.last, blinds))
        tasks = (
            (matrix.codes[feature], *columns, kept, self._planes)
            for feature, *columns in zip(features, *ranges, strict=True)
        )
        return workers.map(_hint_of_feature, tasks)

    def _prepare(self, wanted: int) -> None:
        parts = spans(self._next_batch(wanted), _COLUMNS)
        keys = [self._recv("keys", part.stop - part.start) for part in parts]  # frees the guest
        for dots in own_threads().map(ternary.dots, ((part, self._blinds) for part in keys)):
            self._unused += list(dots)


def rows_of(blocks: slice, rows: int) -> slice:
    return slice(blocks.start * N, min(blocks.stop * N, rows))


def _in_messages(hints: Iterable[Bytes]) -> Iterator[Bytes]:
    """Cut anew, so that no size tells how many columns a feature has."""
    columns = chain.from_iterable(hints)
    while message := list(islice(columns, _COLUMNS)):
        yield np.array(message)


def _storage(shape: tuple[int, int, int]) -> Bytes:
    if np.prod(shape) <= _HINT_IN_MEMORY:
        return np.empty(shape, np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)


@kernel
def _add_words(words: Ints, node: Ints, first: int, shift: int, wire: Ints) -> None:
    for block in range(len(wire)):
        values, nodes = words[block * N : (block + 1) * N], node[block * N :]
        for vector in range(wire.shape[1]):
            for i in range(len(values)):
                wire[block, vector, i] += values[i] << shift & -(nodes[i] == first + vector)


def _hint_of_feature(
    codes: Bytes, first: Ints, last: Ints, blinds: Bytes, adjoints: Array, planes: int
) -> Bytes:
    """H_j for the columns of one feature: sum by bin, then by range, then blind."""
    below = np.zeros((last.max() + 2, *adjoints.shape[1:]), np.complex128)
    for blocks in spans(len(adjoints) - 1, _SQUARE):
        for bins in spans(len(below) - 1, _SQUARE):
            marks = ring.indicator_spectra(codes[rows_of(blocks, len(codes))], bins)
            ring.add_products(marks, adjoints[blocks], below[1:][bins])
    for code in range(1, len(below)):
        below[code] += below[code - 1]
    hint = np.empty((len(first), planes, N), np.uint8)
    for part in spans(len(hint), _SQUARE):
        total = below[last[part] + 1]
        total -= below[first[part]]
        ring.add_products(ternary.spectra(blinds[part])[:, None], adjoints[-1:], total)
        ring.noisy(total, planes, hint[part])
    return hint


def masks(secrets: Array, a: Array, planes: int) -> Bytes:
    """a_b·s + e (blocks, secrets, planes, N), from spectra."""
    wire = np.empty((len(a), len(secrets), planes, N), np.uint8)
    for blocks in spans(len(a), max(_AT_ONCE // len(secrets), 1)):
        products = (a[blocks, None] * secrets[:, None]).reshape(-1, *a.shape[1:])
        ring.noisy(products, planes, wire[blocks].reshape(-1, planes, N))
    return wire


def _bin_sums(matrix: Indicators, ciphertext: list[Bytes]) -> Ints:
    _, vectors, planes, _ = ciphertext[0].shape
    histogram = matrix.empty_histogram(vectors * ring.words_for(planes))
    for block, wire in enumerate(chain.from_iterable(ciphertext)):
        matrix.add_rows(block * N, ring.coefficients(wire).reshape(-1, N), histogram)
    return histogram
