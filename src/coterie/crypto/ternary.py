"""Secret polynomials with uniform coefficients in {-1, 0, 1}, and their inner products.

Four coefficients make one code. An inner product looks each code up in a table of the 81 signed
sums of four values, which many secrets share.
"""

import numpy as np

from coterie.arrays import Array, Bytes, Ints, kernel, spans
from coterie.crypto import ring
from coterie.crypto.aes import Stream
from coterie.crypto.lines import add, load, plus, store
from coterie.crypto.ring import N
from coterie.crypto.vectors import LANES, aligned_zeros

_DIGITS = 4
_CODES = 3**_DIGITS
_POWERS = (1, 3, 9, 27)
_SIGNS = (np.arange(_CODES)[:, None] // _POWERS + 1) % 3 - 1  # 0, 1, -1
_TABLES = 4  # that stay in the first-level cache together


def draw(count: int) -> Bytes:
    """The codes (count, N / 4) of fresh secrets."""
    stream, codes = Stream.secret(), np.empty((count, N // _DIGITS), np.uint8)
    for part in spans(count, 32):
        codes[part] = stream.words(*codes[part].shape) % np.uint64(_CODES)
    return codes


def coefficients(codes: Bytes) -> Array:
    return _SIGNS.astype(np.int8).take(codes, axis=0).reshape(len(codes), N)


def spectra(codes: Bytes) -> Array:
    return ring.spectrum(coefficients(codes))


def by_table(codes: Bytes) -> Bytes:
    """Codes in the order in which `dots` reads them."""
    return codes.reshape(len(codes), -1, _TABLES).swapaxes(0, 1).copy()


def dots(wire: Bytes, secrets: Bytes) -> Ints:
    """Inner products (polynomials, words, secrets), for secrets `by_table`."""
    words = ring.words_for(wire.shape[1])
    found = np.empty((len(wire), words, secrets.shape[1]), np.int64)
    tables = aligned_zeros(_TABLES * _CODES, LANES)
    for part in spans(len(wire), LANES // words):
        values = ring.coefficients(wire[part]).reshape(-1, N)
        sums = aligned_zeros(secrets.shape[1], LANES)
        _dots(values, secrets, tables, sums)
        found[part] = sums.T[: len(values)].reshape(-1, words, len(sums))
    return found


@kernel
def _dots(values: Ints, secrets: Bytes, tables: Ints, sums: Ints) -> None:
    for step in range(len(secrets)):
        for digit in range(_TABLES * _DIGITS):
            one = digit // _DIGITS * _CODES + _POWERS[digit % _DIGITS]
            for lane in range(len(values)):
                value = values[np.uint64(lane), np.uint64(step * _TABLES * _DIGITS + digit)]
                tables[np.uint64(one), np.uint64(lane)] = value
                tables[np.uint64(one + _POWERS[digit % _DIGITS]), np.uint64(lane)] = -value
        for first in range(0, _TABLES * _CODES, _CODES):
            for size in _POWERS[1:]:
                up, down = load(tables, first + size), load(tables, first + 2 * size)
                for code in range(first + 1, first + size):
                    line = load(tables, code)
                    store(tables, code + size, plus(line, up))
                    store(tables, code + 2 * size, plus(line, down))
        for j in range(len(sums)):
            total = load(tables, secrets[step, j, 0])
            for table in range(1, _TABLES):
                total = plus(total, load(tables, table * _CODES + secrets[step, j, table]))
            add(sums, j, total)
