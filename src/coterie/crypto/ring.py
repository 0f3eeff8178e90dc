"""Arithmetic in Z_q[X] / (X^N + 1), for the private product. Parameters live here.

    N = 4096, q = 2^(8·planes) from 2^64 to 2^104, ternary secrets, centred binomial noise (η = 21)

At q = 2^104 the lattice estimator gives 131 bits of classical security, and the 2024 homomorphic
encryption security guidelines allow q up to 2^106. A smaller q is only harder to attack.

A coefficient is a word, `top`, for its upper 64 bits, and if q is larger, a word, `low`, for the
rest. A payload takes the upper bits of `top`, and the gap below it absorbs the noise. Products are
float64 FFTs on limbs, and fail rather than round wrongly. On the wire a polynomial is `planes`
times N bytes: the top words, then each byte of the low ones.
"""

import math

import numpy as np
from scipy import fft

from coterie.arrays import Array, Bytes, Floats, Ints, ceil_div, kernel
from coterie.crypto.aes import Stream, derive_key
from coterie.crypto.vectors import popcount

N, ETA = 4096, 21
_LEAST_GAP = 24  # bits: docs/scale.md says how often a sum is then off by one
_HALF = N // 2
_TWIST = np.exp(1j * np.pi * np.arange(_HALF) / N)
_UNTWIST = (_TWIST.conj() / _HALF).view(np.float64)
_MAX_RESIDUAL = 0.25


def planes_for(bits: int) -> int:
    """Bytes in a coefficient that carries `bits`. Whole words get a gap of 40, for dense sums."""
    return 13 if bits == 64 else max(ceil_div(bits + _LEAST_GAP, 8), 8)


def words_for(planes: int) -> int:
    return ceil_div(planes, 8)


def limbs_for(planes: int, terms: int) -> int:
    """How many limbs keep a sum of `terms` uniform coefficients within reach of a float64."""
    drift = max(terms / (32 * N), 1)  # rounding errors add up over the blocks of a long sum
    return ceil_div(8 * planes, int(46 - math.log2(terms * drift) / 2))


def public(seed: bytes, blocks: range, planes: int, limbs: int) -> Array:
    """Spectra (blocks, limbs, N / 2) of independent uniform polynomials."""
    spectra = np.empty((len(blocks), limbs, _HALF), np.complex128)
    wire = np.empty((1, planes, N), np.uint8)
    for place, block in enumerate(blocks):
        Stream(derive_key("product", seed, block)).fill(wire)
        spectra[place] = limb_spectra(wire, limbs)[0]
    return spectra


def limb_spectra(wire: Bytes, limbs: int) -> Array:
    """(n, planes, N) to the spectra (n, limbs, N / 2) of signed limbs, the lowest first."""
    low, top = coefficients(wire).swapaxes(0, 1)[[0, -1]]
    width, below = ceil_div(8 * wire.shape[1], limbs), _low_bits(wire.shape[1])
    digits, carry = np.empty((len(wire), limbs, N)), 0
    for place in range(limbs):
        shift = place * width
        digit = low >> shift | top << below - shift if shift < below else top >> shift - below
        digit = (digit & (1 << width) - 1) + carry
        carry = digit + (1 << width - 1) >> width
        digits[:, place] = digit - (carry << width)
    return spectrum(digits)


def spectrum(polynomials: Array) -> Array:
    """(..., N) to (..., N / 2) complex, where products are pointwise and X -> 1/X conjugates."""
    folded = np.empty((*polynomials.shape[:-1], _HALF), np.complex128)
    folded.real, folded.imag = polynomials[..., :_HALF], polynomials[..., _HALF:]
    folded *= _TWIST
    return fft.fft(folded, overwrite_x=True)


def indicator_spectra(codes: Bytes, bins: slice) -> Array:
    """(bins, blocks, N / 2): spectrum(codes == bin) for each block, with zeros after the end."""
    padded = np.full((ceil_div(len(codes), N), N), -1, np.int16)
    padded.reshape(-1)[: len(codes)] = codes
    folded = np.empty((bins.stop - bins.start, len(padded), N))
    _fold_marks(padded, bins.start, _TWIST.view(np.float64), folded)
    return fft.fft(folded.view(np.complex128), overwrite_x=True)


def noisy(spectra: Array, planes: int, out: Bytes | None = None) -> Bytes:
    """spectra (n, limbs, N / 2), which are used up, plus fresh noise, for the wire."""
    return _to_wire(spectra, planes, Stream.secret().words(len(spectra), N).view(np.int64), out)


def exact(spectra: Array, planes: int) -> Bytes:
    """Without noise, and so for our own use only."""
    return _to_wire(spectra, planes, np.zeros((len(spectra), N), np.int64), None)


def _to_wire(spectra: Array, planes: int, coins: Ints, out: Bytes | None) -> Bytes:
    limbs = fft.ifft(spectra, norm="forward", overwrite_x=True).view(np.float64)
    wire = np.empty((len(spectra), planes, N), np.uint8) if out is None else out
    if _finish(limbs, _UNTWIST, ceil_div(8 * planes, limbs.shape[1]), coins, words(wire), wire):
        raise ArithmeticError("a ring product lost precision")
    return wire


def tops(wire: Bytes) -> Ints:
    """A view (..., N) of the top words of (..., planes, N)."""
    return words(wire)[..., :N]


def coefficients(wire: Bytes) -> Ints:
    """(n, planes, N) to (n, words, N): any low words, and the top ones."""
    if wire.shape[1] == 8:
        return words(wire)[:, None]
    out = np.empty((len(wire), 2, N), np.int64)
    _unpack(words(wire), wire, out)
    return out


def carry(sums: Ints, planes: int) -> None:
    """Move what low words hold beyond their bits to the top ones, in sums (n, words, ...)."""
    if below := _low_bits(planes):
        sums[:, 1] += sums[:, 0] >> below
        sums[:, 0] &= (1 << below) - 1


def payloads(sums: Ints, bits: int) -> Ints:
    """Round down sums (n, words, ...), which are used up."""
    carry(sums, planes_for(bits))
    found: Ints = sums[:, -1] >> 64 - bits
    return found


def _low_bits(planes: int) -> int:
    return 8 * planes - 64


def words(wire: Bytes) -> Ints:
    """A view of each polynomial as one row of words, of which the first N are the top ones."""
    return wire.reshape(*wire.shape[:-2], -1).view(np.int64)


@kernel
def _fold_marks(codes: Array, first: int, twist: Floats, out: Floats) -> None:
    for place in range(len(out)):
        for block in range(len(codes)):
            for i in range(_HALF):
                x = 1.0 if codes[block, i] == first + place else 0.0
                y = 1.0 if codes[block, i + _HALF] == first + place else 0.0
                out[place, block, 2 * i] = x * twist[2 * i] - y * twist[2 * i + 1]
                out[place, block, 2 * i + 1] = x * twist[2 * i + 1] + y * twist[2 * i]


@kernel
def _finish(
    limbs: Floats, untwist: Floats, width: int, coins: Ints, rows: Ints, wire: Bytes
) -> int:
    """Returns how many values were too far from an integer. Uses up `coins`, as the low words."""
    inexact, coin, below = 0, (1 << ETA) - 1, 8 * wire.shape[1] - 64
    mask = (1 << below) - 1
    for p in range(len(limbs)):
        low, top = coins[p], rows[p]
        for i in range(N):
            low[i] = popcount(low[i] & coin) - popcount(low[i] >> ETA & coin)
            top[i] = 0
        for place in range(limbs.shape[1]):
            z, shift = limbs[p, place], place * width
            # A limb's sum is far wider than a limb, so it can straddle both words.
            inside = shift if shift < below else below
            down, up = below - inside, shift - inside
            for i in range(_HALF):
                x = z[2 * i] * untwist[2 * i] - z[2 * i + 1] * untwist[2 * i + 1]
                y = z[2 * i] * untwist[2 * i + 1] + z[2 * i + 1] * untwist[2 * i]
                first, second = np.rint(x), np.rint(y)
                inexact += (abs(x - first) > _MAX_RESIDUAL) | (abs(y - second) > _MAX_RESIDUAL)
                low[i] += np.int64(first) << inside & mask
                low[i + _HALF] += np.int64(second) << inside & mask
                top[i] += np.int64(first) >> down << up
                top[i + _HALF] += np.int64(second) >> down << up
        for i in range(N):
            top[i] += low[i] >> below
        for plane in range(8, wire.shape[1]):
            for i in range(N):
                wire[p, plane, i] = low[i] >> 8 * plane - 64
    return inexact


@kernel
def _unpack(rows: Ints, wire: Bytes, out: Ints) -> None:
    for p in range(len(wire)):
        for i in range(N):
            out[p, 0, i], out[p, 1, i] = wire[p, 8, i], rows[p, i]
        for plane in range(9, wire.shape[1]):
            for i in range(N):
                out[p, 0, i] |= np.int64(wire[p, plane, i]) << 8 * plane - 64


@kernel
def add_products(left: Array, right: Array, out: Array) -> None:
    """out[i, j] += Σ_b left[i, b] * right[b, j], on spectra."""
    for i in range(len(left)):
        for j in range(right.shape[1]):
            for b in range(left.shape[1]):
                for k in range(_HALF):
                    out[i, j, k] += left[i, b, k] * right[b, j, k]
