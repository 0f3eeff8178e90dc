"""Add the sites' arrays, so that only the sum opens.

Source: the pairwise masks of Bonawitz and others (ePrint 2017/281), without recovery from dropouts.
Semi-honest. Each pair of sites agrees a key by X25519, over a channel that is encrypted end to end
under their pinned identities even when relayed. One adds the key's AES-CTR stream and the other
subtracts it, so the masks cancel only in the sum over all sites. If a site drops out, nothing
opens.

All sites learn the sum. For floats they also learn the power of two just above the largest value at
any other site, which sets the fixed-point scale. Sites that collude learn the sum over the rest,
and nothing finer. With two sites, each can subtract its own array and has the other's.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from coterie.arrays import Array, Flags, Floats, Ints, Words, spans
from coterie.crypto.aes import Stream, derive_key
from coterie.errors import CoterieError
from coterie.net.channel import Channel
from coterie.net.links import Links

_EXPONENTS = np.arange(-900, 901)
_PART = 1 << 15  # values masked at once, within the cache


class Masks:
    """One site's side of the arithmetic. A stream only moves on, so no mask is used twice."""

    def __init__(self, name: str, keys: Mapping[str, bytes]) -> None:
        self._streams = [(np.add if name < p else np.subtract, Stream(k)) for p, k in keys.items()]
        self._whole_bits = 62 - len(keys).bit_length()  # the rest is room for the sum

    def hide(self, values: Array, exponent: int) -> Words:
        """Flat values under 2^exponent, in masked fixed point."""
        masked, scaled = np.empty(len(values), np.int64), np.empty(_PART)
        for part in spans(len(values), _PART):
            these = scaled[: part.stop - part.start]
            np.multiply(values[part], 2.0 ** (self._whole_bits - exponent), out=these, dtype=float)
            masked[part] = np.rint(these, out=these)
            self.cover(masked[part].view(np.uint64))
        return masked.view(np.uint64)

    def cover(self, words: Words) -> Words:
        mask = np.empty_like(words)
        for apply, stream in self._streams:
            stream.fill(mask)
            apply(words, mask, out=words)
        return words

    def decode(self, total: Words, exponent: int) -> Floats:
        return np.multiply(
            total.view(np.int64), 2.0 ** (exponent - self._whole_bits), dtype=np.float64
        )


class SecureSum:
    def __init__(self, links: Links) -> None:
        self._links = links
        keys = {peer: _agreed_key(channel) for peer, channel in links.channels.items()}
        self._masks = Masks(links.name, keys)
        self._subject = ""

    @contextmanager
    def about(self, subject: str) -> Iterator[None]:
        """Name what the block opens, for the audit log: "SUBJECT: sums" in place of "sums"."""
        outer, self._subject = self._subject, f"{subject}: "
        try:
            yield
        finally:
            self._subject = outer

    def open_sum(self, values: Array) -> Floats:
        """All sites give one shape. A site's rounding error is under 2^-55 of the largest value,
        for up to 64 sites."""
        flat = np.ravel(values)
        largest = max(float(flat.max(initial=0)), -float(flat.min(initial=0)))
        return self.open_bounded(values, int(self.open_exponents(np.array([largest]))[0]))

    def open_bounded(self, values: Array, exponent: int) -> Floats:
        """As `open_sum`, for values that all sites know to be under 2^exponent."""
        total = self._open("sums", self._masks.hide(np.ravel(values), exponent))
        return self._masks.decode(total, exponent).reshape(np.shape(values))

    def open_total(self, counts: Ints) -> Ints:
        """The exact sum of whole numbers."""
        return self._open_whole("totals", counts)

    def open_any(self, flags: Flags) -> Flags:
        """Whether any other site sets each flag opens too, but not how many do."""
        marks = Stream.secret().words(*flags.shape) * flags
        return np.asarray(self._open_whole("flags", marks.view(np.int64)) != 0)

    def open_exponents(self, sizes: Floats, step: int = 1) -> Ints:
        """For each size, the least multiple e of `step` with every site's size under 2^e."""
        exponents = _EXPONENTS[_EXPONENTS % step == 0]
        if not (sizes < 2.0 ** exponents[-1]).all():
            raise CoterieError("A value to be summed is missing, infinite or beyond 1e269.")
        with self.about("scale"):
            reached = self.open_any(sizes[:, None] >= 2.0 ** exponents[:-1])
        found: Ints = exponents[reached.sum(axis=1)]
        return found

    def _open_whole(self, what: str, numbers: Ints) -> Ints:
        masked = self._masks.cover(numbers.astype(np.uint64).ravel())
        return self._open(what, masked).view(np.int64).reshape(numbers.shape)

    def _open(self, what: str, masked: Words) -> Words:
        links = self._links
        for channel in links.channels.values():
            channel.count_opening(self._subject + what, len(masked), "to", "from")
        if links.name != links.orderer:
            links.channels[links.orderer].send("masked part", masked)
            return links.channels[links.orderer].recv("sum of parts", np.uint64, len(masked))
        for channel in links.channels.values():
            masked += channel.recv("masked part", np.uint64, len(masked))
        for channel in links.channels.values():
            channel.send("sum of parts", masked)
        return masked


def _agreed_key(channel: Channel) -> bytes:
    private = X25519PrivateKey.generate()
    ours = private.public_key().public_bytes_raw()
    theirs = channel.exchange("mask key", np.frombuffer(ours, np.uint8)).tobytes()
    try:
        secret = private.exchange(X25519PublicKey.from_public_bytes(theirs))
    except ValueError:  # a point of low order
        raise channel.refusal("mask key") from None
    return derive_key("pairwise mask", secret, *sorted([ours, theirs]))
