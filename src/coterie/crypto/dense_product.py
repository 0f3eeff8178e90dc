"""The private product for a matrix of integers: shares of M v, for the host's M and the guest's v.

This is `product` with the packing of Cheetah (Huang and others, ePrint 2022/207): a polynomial
holds several short rows of M side by side, and one ring product gives all their inner products.
Source, assumptions and who learns what are as there, with D_gb the part of M for group g of its
rows and block b of its columns:

    once         host -> guest   H_g = Σ_b D_gb·ā_b + r_g·ā' + e_g
    each vector  guest -> host   c_b = a_b·s + e_b + Δ·v_b,   k = a'·s + e'
    shares       host  floor((Σ_b D_gb·c̄_b + r_g·k̄) / Δ)      guest  -floor(H_g·s̄ / Δ)

Each side learns only the shape of M and the number of vectors. A sum may be off by one, more often
than for a 0/1 matrix, so these shares are to be truncated and never opened as they are.
"""

from collections.abc import Iterator

import numpy as np

from coterie.arrays import Array, Bytes, Ints, Words, ceil_div, spans
from coterie.crypto import ring, ternary
from coterie.crypto.aes import joint_seed
from coterie.crypto.ring import N
from coterie.net.channel import Channel

_PLANES = ring.planes_for(64)
_WIDE = ring.limbs_for(_PLANES, N)  # limbs, of a polynomial that meets a secret
_NARROW = 6  # limbs, of a polynomial that meets M
_GROUPS = 16  # transformed at once


class _Side:
    def __init__(self, channel: Channel, outputs: int, inputs: int) -> None:
        self._channel, self._outputs, self._width = channel, outputs, min(inputs, N)
        self._stacked = N // self._width  # rows of M in one polynomial
        self._groups, self._blocks = ceil_div(outputs, self._stacked), ceil_div(inputs, self._width)
        self._seed = joint_seed(channel)

    def _recv(self, tag: str, count: int) -> Bytes:
        return self._channel.recv(tag, np.uint8, count, _PLANES, N)

    def _rounded(self, spectra: Array) -> Ints:
        """The payloads at the start of each packed row."""
        high = ring.tops(ring.exact(spectra, _PLANES))
        return high[:, : self._stacked * self._width : self._width].ravel()


class Guest(_Side):
    def __init__(self, channel: Channel, outputs: int, inputs: int) -> None:
        super().__init__(channel, outputs, inputs)
        self._a = ring.public(self._seed, range(self._blocks + 1), _PLANES, _WIDE)
        self._hint = self._recv("hint", self._groups)

    def shares(self, vectors: Words) -> Words:
        """(count, inputs) to (count, outputs)."""
        secrets = ternary.spectra(ternary.draw(len(vectors)))
        for secret, vector in zip(secrets, vectors, strict=True):
            payload = np.zeros((self._blocks + 1, N), np.int64)
            payload.reshape(-1)[: len(vector)] = vector.view(np.int64)
            wire = ring.noisy(secret * self._a, _PLANES)
            ring.tops(wire)[:] += payload
            self._channel.send("ciphertext", wire)
        parts = []
        for groups in spans(self._groups, _GROUPS):
            hint = ring.limb_spectra(self._hint[groups], _WIDE)
            parts.append([-self._rounded(hint * secret.conj()) for secret in secrets])
        return np.hstack(parts)[:, : self._outputs].view(np.uint64)


class Host(_Side):
    def __init__(self, channel: Channel, matrix: Ints) -> None:
        """`matrix` (outputs, inputs) has entries under 2^28, with a mean square under 2^36."""
        super().__init__(channel, *matrix.shape)
        padded = np.zeros((self._groups * self._stacked, self._blocks * self._width))
        padded[: matrix.shape[0], : matrix.shape[1]] = matrix
        tiles = padded.reshape(self._groups, self._stacked, self._blocks, -1).swapaxes(1, 2)
        # The blind r is one more block of each group, which meets a' and k.
        blocks = np.zeros((self._groups, self._blocks + 1, N))
        blocks[:, :-1, : tiles[0, 0].size] = tiles.reshape(self._groups, self._blocks, -1)
        blocks[:, -1] = ternary.coefficients(ternary.draw(self._groups))
        self._spectra = ring.spectrum(blocks)
        adjoints = ring.public(self._seed, range(self._blocks + 1), _PLANES, _NARROW).conj()
        hint = [ring.noisy(total, _PLANES) for total in self._times(adjoints)]
        channel.send("hint", np.concatenate(hint))

    def shares(self, count: int) -> Words:
        """(count, outputs)."""
        found = []
        for _ in range(count):
            wire = self._recv("ciphertext", self._blocks + 1)
            adjoints = ring.limb_spectra(wire, _NARROW).conj()
            found.append(np.concatenate([self._rounded(total) for total in self._times(adjoints)]))
        return np.array(found)[:, : self._outputs].view(np.uint64)

    def _times(self, adjoints: Array) -> Iterator[Array]:
        for groups in spans(self._groups, _GROUPS):
            total = np.zeros((groups.stop - groups.start, *adjoints.shape[1:]), np.complex128)
            ring.add_products(self._spectra[groups], adjoints, total)
            yield total
