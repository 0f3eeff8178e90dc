"""Arithmetic in Z_q[X] / (X^N + 1), for the private product. Parameters live here.

    N = 4096, q = 2^(GAP + bits) with bits <= 64, ternary secrets, centred binomial noise (η = 21)

At q = 2^104 the lattice estimator gives 131 bits of classical security, and the 2024 homomorphic
encryption security guidelines allow q up to 2^106. A smaller q is only harder to attack.

A coefficient is two words: `low`, its GAP noise bits, and `high`, the payload above them. Products
are float64 FFTs on limbs, and fail rather than round wrongly. On the wire a polynomial is a few
planes of N bytes, which hold exactly the bits below q.
"""

import numpy as np
from scipy import fft

from coterie.arrays import Array, Bytes, Floats, Ints, ceil_div, kernel, spans
from coterie.crypto.aes import Stream, derive_key
from coterie.crypto.vectors import popcount

N, GAP, ETA = 4096, 40, 21
NARROW = 20  # bits in a limb that leaves room for long sums; else a limb has GAP bits
LOW = (1 << GAP) - 1
_HALF = N // 2
_TWIST = np.exp(1j * np.pi * np.arange(_HALF) / N)
_UNTWIST = _TWIST.conj() / _HALF
_MAX_RESIDUAL = 0.25


def planes(bits: int) -> int:
    return ceil_div(GAP + bits, 8)


def ternary(stream: Stream, count: int) -> Array:
    out = np.empty((count, N), np.int8)
    for part in spans(count, 16):
        out[part] = stream.words(part.stop - part.start, N // 2).view(np.uint32) % np.uint32(3)
    out -= 1
    return out


def public(seed: bytes, blocks: int, bits: int, limb: int) -> Array:
    """Spectra (blocks + 1, limbs, N / 2) of independent uniform polynomials: each a_b, then a'."""
    keys = (derive_key("product", seed, block) for block in range(blocks + 1))
    return np.array([spectrum(_uniform(key, bits, limb)) for key in keys])


def _uniform(key: bytes, bits: int, limb: int) -> Floats:
    """The polynomial that `key` stands for, as signed limbs (limbs, N) of 40 or 20 bits."""
    words = Stream(key).words(ceil_div(GAP + bits, GAP), N).view(np.int64) >> 64 - GAP
    if limb == GAP:
        return words.astype(np.float64)
    upper = words + (1 << limb - 1) >> limb
    limbs = np.stack([words - (upper << limb), upper], axis=1).reshape(-1, N)
    return limbs[: ceil_div(GAP + bits, limb)].astype(np.float64)


def spectrum(polynomials: Array) -> Array:
    """(..., N) to (..., N / 2) complex, where products are pointwise and X -> 1/X conjugates."""
    folded = np.empty((*polynomials.shape[:-1], _HALF), np.complex128)
    folded.real, folded.imag = polynomials[..., :_HALF], polynomials[..., _HALF:]
    folded *= _TWIST
    return fft.fft(folded, overwrite_x=True)


def indicator_spectra(codes: Bytes, bins: int) -> Array:
    """spectrum(codes == bin) for each bin, with zeros beyond len(codes)."""
    folded = np.zeros((bins, _HALF), np.complex128)
    first, second = codes[:_HALF], codes[_HALF:]
    folded[first, np.arange(len(first))] = _TWIST[: len(first)]
    folded[second, np.arange(len(second))] += 1j * _TWIST[: len(second)]
    return fft.fft(folded, overwrite_x=True)


def noisy(spectra: Array, limb: int, bits: int, payload: Ints | None = None) -> Bytes:
    """spectra (n, limbs, N / 2), plus fresh noise, plus 2^GAP * payload (n, N), for the wire."""
    if payload is None:
        payload = np.zeros((len(spectra), N), np.int64)
    return _to_wire(
        spectra, limb, bits, Stream.secret().words(len(spectra), N).view(np.int64), payload
    )


def payloads(spectra: Array, bits: int) -> Ints:
    """The high words (n, N) of spectra on narrow limbs. They are for our own use only."""
    nothing = np.zeros((len(spectra), N), np.int64)
    return coefficients(_to_wire(spectra, NARROW, bits, nothing, nothing))[:, 1]


def _to_wire(spectra: Array, limb: int, bits: int, coins: Ints, payload: Ints) -> Bytes:
    limbs = fft.ifft(spectra, norm="forward", overwrite_x=True).view(np.float64)
    wire = np.empty((len(spectra), planes(bits), N), np.uint8)
    if _finish(limbs, _UNTWIST.view(np.float64), limb, coins, payload, bits, wire):
        raise ArithmeticError("a ring product lost precision")
    return wire


def narrow_spectra(wire: Bytes) -> Array:
    """(n, limbs, N / 2), for a 64-bit payload."""
    words = coefficients(wire)[:, [0, 0, 1, 1, 1, 1]] >> NARROW * np.c_[[0, 1, 0, 1, 2, 3]]
    return spectrum(words & (1 << NARROW) - 1)


def coefficients(wire: Bytes) -> Ints:
    """(n, planes, N) to (n, 2, N): the low and the high words."""
    out = np.empty((len(wire), 2, N), np.int64)
    _unpack(wire, out)
    return out


def dot_limbs(wire: Bytes) -> Floats:
    """(limbs, n, N), narrow enough that a float64 dot product with a ternary vector is exact."""
    low, high = coefficients(wire).swapaxes(0, 1)
    limbs = [low, high & LOW, high >> GAP][: ceil_div(8 * wire.shape[1], GAP)]
    return np.array(limbs, np.float64)


def join_dots(dots: Floats) -> Ints:
    """Dot products of `dot_limbs`, (limbs, ...), as low and high words (..., 2)."""
    low, *upper = dots.astype(np.int64)
    high = sum(limb << GAP * place for place, limb in enumerate(upper))
    return np.stack([low, high], axis=-1)


@kernel
def _finish(
    limbs: Floats, untwist: Floats, limb: int, coins: Ints, payload: Ints, bits: int, wire: Bytes
) -> int:
    """Returns how many values were too far from an integer."""
    inexact, coin = 0, (1 << ETA) - 1
    keep = -1 if bits == 64 else (1 << bits) - 1  # bits above q would expose the secret
    low, high = np.empty(N, np.int64), np.empty(N, np.int64)
    for p in range(len(limbs)):
        for i in range(N):
            low[i] = popcount(coins[p, i] & coin) - popcount(coins[p, i] >> ETA & coin)
            high[i] = payload[p, i]
        for place in range(limbs.shape[1]):
            z, shift = limbs[p, place], place * limb
            # A limb's sum is far wider than a limb, so it can straddle both words.
            inside, down, up = min(shift, GAP), max(GAP - shift, 0), max(shift - GAP, 0)
            for i in range(_HALF):
                x = z[2 * i] * untwist[2 * i] - z[2 * i + 1] * untwist[2 * i + 1]
                y = z[2 * i] * untwist[2 * i + 1] + z[2 * i + 1] * untwist[2 * i]
                inexact += max(abs(x - np.rint(x)), abs(y - np.rint(y))) > _MAX_RESIDUAL
                first, second = np.int64(np.rint(x)), np.int64(np.rint(y))
                low[i] += first << inside & LOW
                low[i + _HALF] += second << inside & LOW
                high[i] += first >> down << up
                high[i + _HALF] += second >> down << up
        for i in range(N):
            high[i] = high[i] + (low[i] >> GAP) & keep
        for plane in range(wire.shape[1]):
            word = low if 8 * plane < GAP else high
            shift = 8 * plane if 8 * plane < GAP else 8 * plane - GAP
            for i in range(N):
                wire[p, plane, i] = word[i] >> shift
    return inexact


@kernel
def _unpack(wire: Bytes, out: Ints) -> None:
    for p in range(len(wire)):
        for plane in range(wire.shape[1]):
            word = out[p, 0] if 8 * plane < GAP else out[p, 1]
            shift = 8 * plane if 8 * plane < GAP else 8 * plane - GAP
            kept = -1 if shift else 0
            for i in range(N):
                word[i] = word[i] & kept | np.int64(wire[p, plane, i]) << shift


@kernel
def add_products(left: Array, right: Array, out: Array) -> None:
    """out[i, j] += left[i] * right[j], on spectra."""
    for i in range(len(left)):
        for j in range(len(right)):
            for k in range(left.shape[1]):
                out[i, j, k] += left[i, k] * right[j, k]
