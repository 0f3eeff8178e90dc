"""The two protocols that use public-key operations, on libsodium's Ed25519 group.

Base transfers: Chou and Orlandi, "The Simplest Protocol for Oblivious Transfer" (ePrint 2015/267).
The sender gets two random keys; the receiver gets the one it chose; neither learns anything else.

Equality: Diffie-Hellman blinding (Meadows, 1986). Both learn whether their values are equal, and
nothing else, however easy the values are to guess.

Both are semi-honest, under Diffie-Hellman with a random oracle.
"""

import hashlib
import os

import numpy as np
from nacl import bindings as sodium

from coterie.arrays import Bytes
from coterie.crypto.aes import derive_key
from coterie.net.channel import Channel

_POINT = 32
_times = sodium.crypto_scalarmult_ed25519_noclamp
_times_base = sodium.crypto_scalarmult_ed25519_base_noclamp
_add, _subtract = sodium.crypto_core_ed25519_add, sodium.crypto_core_ed25519_sub


def offer_keys(channel: Channel, count: int) -> list[tuple[bytes, bytes]]:
    a = _scalar()
    public = _times_base(a)
    _send(channel, "base offer", [public])
    gap = _times(a, public)
    keys = []
    for index, reply in enumerate(_recv(channel, "base choice", count)):
        shared = _times(a, reply)
        zero, one = (_key(index, public, reply, p) for p in (shared, _subtract(shared, gap)))
        keys.append((zero, one))
    return keys


def choose_keys(channel: Channel, choices: Bytes) -> list[bytes]:
    (public,) = _recv(channel, "base offer", 1)
    scalars = [_scalar() for _ in choices]
    options = [(point, _add(point, public)) for point in map(_times_base, scalars)]
    replies = [pair[choice] for pair, choice in zip(options, choices.tolist(), strict=True)]
    _send(channel, "base choice", replies)
    return [_key(i, public, replies[i], _times(b, public)) for i, b in enumerate(scalars)]


def open_equality(channel: Channel, value: bytes) -> bool:
    """Both sides call this, and both learn the answer."""
    channel.count_opening("equality", 1, "to", "from")
    # The sum of two mapped hashes is uniform in the group; one alone is not.
    digest = hashlib.sha512(b"coterie/1/equality" + value).digest()
    point = _add(*map(sodium.crypto_core_ed25519_from_uniform, (digest[:32], digest[32:])))
    blind = _scalar()
    _send(channel, "blinded once", [_times(blind, point)])
    theirs = _times(blind, _recv(channel, "blinded once", 1)[0])
    _send(channel, "blinded twice", [theirs])
    return _recv(channel, "blinded twice", 1) == [theirs]


def _scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(os.urandom(64))


def _key(index: int, *points: bytes) -> bytes:
    return derive_key("base transfer", index, *points)


def _send(channel: Channel, tag: str, points: list[bytes]) -> None:
    channel.send(tag, np.frombuffer(b"".join(points), np.uint8).reshape(-1, _POINT))


def _recv(channel: Channel, tag: str, count: int) -> list[bytes]:
    points = [row.tobytes() for row in channel.recv(tag, np.uint8, count, _POINT)]
    if not all(map(sodium.crypto_core_ed25519_is_valid_point, points)):
        raise channel.refusal(tag)
    return points
