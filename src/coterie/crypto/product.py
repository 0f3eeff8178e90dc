"""The private product: additive shares of D^T v, for the host's fixed D and the guest's fresh v.

Source: a ring form of the inner product from LWE with a reusable digest and local rounding (Abram,
Roy and Scholl, ePrint 2024/814, figures 3 and 9). Semi-honest, under ring-LWE.

With public a_b (one for each block of N rows) and a', and ā(X) = a(1/X):

    once         host -> guest   H_j = Σ_b D_jb·ā_b + r_j·ā' + e_j     for each column j
    each vector  guest -> host   c_b = a_b·s + e_b + Δ·v_b,   k = a'·s + e'
    shares       host  floor((Σ_b <D_jb, c_b> + <r_j, k>) / Δ)        guest  -floor(<H_j, s> / Δ)

The host sees ring-LWE samples under a secret used once, and learns only how many vectors there are.
The guest sees columns masked by ring-LWE samples, and learns only how many there are. Nothing is
opened. The shares add up mod 2^bits, except that a sum is off by one with probability about 2^-29
at a million rows; nobody may retry on that. Secrets live in these objects alone and are never
saved.
"""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from coterie.arrays import Array, Bytes, Ints, Words, ceil_div, spans
from coterie.crypto import ring
from coterie.crypto.aes import Stream, joint_seed
from coterie.crypto.indicators import Indicators
from coterie.crypto.ring import GAP, NARROW, N
from coterie.crypto.vectors import LANES
from coterie.net.channel import Channel
from coterie.progress import track

MAX_COLUMNS = 100_000
_HINT_COLUMNS = 256  # in one message
_HINT_IN_MEMORY = 1 << 30
_DOT_COLUMNS = 64  # unpacked at once
_VECTORS = LANES // 2  # in one message: each has a low and a high word
_BLOCKS = 4  # in one message
_MAX_SECRETS = 256  # prepared at once, so that their dot products are one matrix product


class _Side:
    def __init__(self, channel: Channel, rows: int, columns: int, bits: int) -> None:
        self._channel, self._rows, self._columns, self._bits = channel, rows, columns, bits
        self._blocks, self._seed = ceil_div(rows, N), joint_seed(channel)
        self._prepared = 0

    def _next_batch(self) -> int:
        count = min(max(self._prepared, 2 * _VECTORS), _MAX_SECRETS)
        self._prepared += count
        return count

    def _recv(self, tag: str, count: int) -> Bytes:
        return self._channel.recv(tag, np.uint8, count, ring.planes(self._bits), N)


class Guest(_Side):
    def __init__(self, channel: Channel, rows: int, columns: int, bits: int) -> None:
        super().__init__(channel, rows, columns, bits)
        self._a = ring.public(self._seed, self._blocks, bits, GAP)
        self._hint = _storage((columns, ring.planes(bits), N))
        for part in track(spans(columns, _HINT_COLUMNS), "preparing columns"):
            self._hint[part] = self._recv("hint", part.stop - part.start)
        self._unused: list[tuple[Array, Ints]] = []  # a secret's spectrum, and its shares

    def shares(self, count: int, vectors: Callable[[slice, slice], Ints]) -> Words:
        """(count, columns). `vectors(which, rows)` gives that part of the (count, rows) matrix."""
        shares: list[Ints] = []
        for which in spans(count, _VECTORS):
            size = which.stop - which.start
            if len(self._unused) < size:
                self._prepare()
            secrets, ours = zip(*(self._unused.pop(0) for _ in range(size)), strict=True)
            shares += ours
            spectra = np.array(secrets)[:, None]
            for block, rows in enumerate(spans(self._rows, N)):
                payload = np.zeros((size, N), np.int64)
                payload[:, : rows.stop - rows.start] = vectors(which, rows)
                if block % _BLOCKS == 0:
                    parts = []
                parts.append(ring.noisy(spectra * self._a[block], GAP, self._bits, payload))
                if len(parts) == _BLOCKS or rows.stop == self._rows:
                    self._channel.send("ciphertext", np.concatenate(parts))
        return np.array(shares).view(np.uint64)

    def _prepare(self) -> None:
        secrets = ring.ternary(Stream.secret(), self._next_batch())
        spectra = ring.spectrum(secrets)
        self._channel.send("keys", ring.noisy(spectra[:, None] * self._a[-1], GAP, self._bits))
        floats = secrets.T.astype(np.float64)
        parts = (self._hint[part] for part in spans(self._columns, _DOT_COLUMNS))
        dots = np.vstack([ring.join_dots(ring.dot_limbs(part) @ floats) for part in parts])
        self._unused += zip(spectra, -_rounded(dots).T, strict=True)


class Host(_Side):
    def __init__(self, channel: Channel, matrix: Indicators, bits: int) -> None:
        super().__init__(channel, matrix.rows, len(matrix), bits)
        self._matrix = matrix
        self._blinds = ring.ternary(Stream.secret(), len(matrix))
        adjoints = ring.public(self._seed, self._blocks, bits, NARROW).conj()
        # The guest is idle until the hint arrives, so use every core.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for part in track(spans(len(matrix), _HINT_COLUMNS), "preparing columns"):
                features = matrix.feature[part]
                runs = np.split(
                    np.arange(part.start, part.stop), np.flatnonzero(np.diff(features)) + 1
                )
                hints = pool.map(lambda run: self._hint(run, adjoints), runs)
                channel.send("hint", np.concatenate(list(hints)))
        self._unused: list[Ints] = []  # for each of the guest's secrets, <r_j, k> (columns, 2)

    def shares(self, count: int) -> Words:
        """(count, columns)."""
        shares: list[Ints] = []
        for which in spans(count, _VECTORS):
            size = which.stop - which.start
            if len(self._unused) < size:
                self._prepare()
            histogram = self._matrix.empty_histogram()
            low, high = histogram[:, 0::2], histogram[:, 1::2]
            for blocks in spans(self._blocks, _BLOCKS):
                wire = self._recv("ciphertext", (blocks.stop - blocks.start) * size)
                for block, part in enumerate(spans(len(wire), size), blocks.start):
                    words = ring.coefficients(wire[part]).reshape(-1, N)
                    self._matrix.add_rows(block * N, words, histogram)
                high += low >> GAP
                low &= ring.LOW
            sums = self._matrix.range_sums(histogram).reshape(-1, _VECTORS, 2)
            shares += [_rounded(sums[:, i] + self._unused.pop(0)) for i in range(size)]
        return np.array(shares).view(np.uint64)

    def _hint(self, columns: Ints, adjoints: Array) -> Bytes:
        """H_j for some columns of one feature: sum by bin, then by range, then blind."""
        matrix = self._matrix
        feature = matrix.feature[columns[0]]
        bins = int(matrix.starts[feature + 1] - matrix.starts[feature])
        below = np.zeros((bins + 1, *adjoints.shape[1:]), np.complex128)
        for block, rows in enumerate(spans(matrix.rows, N)):
            marks = ring.indicator_spectra(matrix.codes[feature, rows], bins)
            ring.add_products(marks, adjoints[block], below[1:])
        for code in range(bins):
            below[code + 1] += below[code]
        total = below[matrix.last[columns] + 1] - below[matrix.first[columns]]
        ring.add_products(ring.spectrum(self._blinds[columns]), adjoints[-1], total)
        return ring.noisy(total, NARROW, self._bits)

    def _prepare(self) -> None:
        keys = ring.dot_limbs(self._recv("keys", self._next_batch()))
        flat = keys.reshape(-1, N)
        dots = [
            flat @ self._blinds[part].T.astype(np.float64)
            for part in spans(self._columns, 2 * _DOT_COLUMNS)
        ]
        self._unused += list(ring.join_dots(np.hstack(dots).reshape(*keys.shape[:2], -1)))


def _rounded(words: Ints) -> Ints:
    rounded: Ints = words[..., 1] + (words[..., 0] >> GAP)
    return rounded


def _storage(shape: tuple[int, int, int]) -> Bytes:
    if np.prod(shape) <= _HINT_IN_MEMORY:
        return np.empty(shape, np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
