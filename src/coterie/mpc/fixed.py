"""Fixed-point arrays on additive shares mod 2^64, which read like NumPy's.

Sources: Beaver (Crypto 1991) for products; comparison adds the two `Supply.addends` in a Boolean
circuit. Semi-honest. All that crosses a link is masked by fresh uniform values, so nobody learns
anything until `open_to_all`, or `open_to_us` and `open_to`.

A value with `bits` fraction bits must stay within ±2^(62 - bits), and so must a product before it
is rounded, which has the fraction bits of both factors. Rounding errs by less than one last place.
Shares cannot show an overflow: callers bound their inputs.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from coterie.arrays import Array, Flags, Floats, Words, spans
from coterie.mpc import circuits
from coterie.mpc.gates import Gates, pack, to_bits, unpack
from coterie.mpc.supply import Supply

BITS = 20  # by default: steps of 1e-6, and products up to 4e6
_AT_ONCE = 1 << 18  # elements in one message

Operand: TypeAlias = "Shared | ArrayLike"


def encode(values: ArrayLike, bits: int) -> Words:
    scaled = np.rint(np.asarray(values, np.float64) * 2.0**bits)
    if not (np.abs(scaled) < 2.0**62).all():
        raise OverflowError(f"a value does not fit fixed point with {bits} fraction bits")
    return np.asarray(scaled, np.int64).view(np.uint64)


def decode(words: Words, bits: int) -> Floats:
    return words.view(np.int64) / 2.0**bits


class Engine:
    def __init__(self, supply: Supply) -> None:
        self.supply, self.group, self.gates = supply, supply.group, Gates(supply)

    def private(self, values: ArrayLike, bits: int = BITS) -> "Shared":
        """The sum of what each party gives: its own input, or zeros of the same shape."""
        return Shared(self, encode(values, bits), bits)

    def public(self, values: ArrayLike, bits: int = BITS) -> "Shared":
        return Shared(self, self.group.public(encode(values, bits)), bits)

    def count(self, bits: Flags) -> "Shared":
        """Shared bits as the numbers 0 and 1."""
        return Shared(self, self.supply.to_words(bits), 0)

    def product(self, x: Words, y: Words) -> Words:
        def multiply(x: Words, y: Words) -> Words:
            a, b, ab = self.supply.triples(len(x))
            d, e = self.group.combine("masked factors", np.stack([x - a, y - b]), np.add)
            product: Words = ab + d * b + e * (a + d if self.group.first else a)
            return product

        return in_parts(multiply, x, y)

    def keep(self, bits: Flags, x: "Shared") -> "Shared":
        """x where the shared bit is 1, else 0. Exact, and far cheaper than a product."""

        def select(bits: Flags, x: Words) -> Words:
            masks, (r, b, rb) = self.supply.bit_triples(len(x))
            flipped = self.supply.unmask_bits(bits ^ masks)
            rx = rb + r * self.group.combine("masked values", x - b, np.add)
            return np.asarray(np.where(flipped, x - rx, rx))

        return Shared(self, in_parts(select, bits, x.words), x.bits)


@dataclass(frozen=True, eq=False)
class Shared:
    engine: Engine
    words: Words
    bits: int

    __array_ufunc__ = None  # so that `array * shared` comes here

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape

    @property
    def T(self) -> "Shared":
        return self.linear(np.transpose)

    def linear(self, function: Callable[[Words], Array]) -> "Shared":
        """Apply to the shares what only moves or adds elements."""
        return Shared(self.engine, np.asarray(function(self.words)), self.bits)

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> "Shared":
        return self.linear(lambda words: words[index])

    def reshape(self, *shape: int) -> "Shared":
        return self.linear(lambda words: words.reshape(shape))

    def sum(self, axis: int | None = None) -> "Shared":
        return self.linear(lambda words: words.sum(axis))

    def rescale(self, bits: int) -> "Shared":
        """The same values with another number of fraction bits."""
        if bits >= self.bits:
            return Shared(self.engine, np.asarray(self.words << np.uint64(bits - self.bits)), bits)
        supply, shift = self.engine.supply, min(self.bits - bits, 62)
        return Shared(self.engine, in_parts(lambda x: supply.truncate(x, shift), self.words), bits)

    def halved(self, times: int) -> "Shared":
        """Divided by 2^times, exactly and for free: only the point moves."""
        return Shared(self.engine, self.words, self.bits + times)

    def __neg__(self) -> "Shared":
        return self.linear(np.negative)

    def __add__(self, other: Operand) -> "Shared":
        if not isinstance(other, Shared):
            other = self.engine.public(other, self.bits if _whole(other) else max(self.bits, BITS))
        bits = max(self.bits, other.bits)
        return self.rescale(bits).linear(lambda words: np.add(words, other.rescale(bits).words))

    __radd__ = __add__

    def __sub__(self, other: Operand) -> "Shared":
        return -(-self + other)

    def __rsub__(self, other: ArrayLike) -> "Shared":
        return -self + other

    def exactly_times(self, other: Operand, bits: int = BITS) -> "Shared":
        """The product before rounding. A public factor gets `bits` fraction bits, unless whole."""
        if isinstance(other, Shared):
            words = self.engine.product(self.words, other.words)
            return Shared(self.engine, words, self.bits + other.bits)
        bits = 0 if _whole(other) else bits
        words = np.asarray(np.multiply(self.words, encode(other, bits)))
        return Shared(self.engine, words, self.bits + bits)

    def __mul__(self, other: Operand) -> "Shared":
        """Rounded to the finer factor's fraction bits."""
        product = self.exactly_times(other)
        return product.rescale(max(self.bits, product.bits - self.bits))

    __rmul__ = __mul__

    def __matmul__(self, other: "Shared") -> "Shared":
        """For small matrices and vectors: it takes one product for each term."""
        if not isinstance(other, Shared):
            return NotImplemented
        left = self.reshape(-1, self.shape[-1], 1)
        terms = left.exactly_times(other.reshape(len(other), -1)).sum(axis=1)
        return terms.rescale(max(self.bits, other.bits)).reshape(*self.shape[:-1], *other.shape[1:])

    def at_least(
        self, limits: ArrayLike, within: int | None = None, step: int | None = None
    ) -> Flags:
        """Shared bits (limits, ...) of x >= limit, for each of some public limits.

        It is cheaper if |x - limit| < 2^within is known, and cheaper still if the answer may be
        either for x under 2^step above the limit.
        """
        gates, edges = self.engine.gates, encode(limits, self.bits).reshape(-1, 1)
        low = 0 if step is None else max(self.bits + step, 0)
        width = (64 if within is None else min(self.bits + within + 1, 64)) - low
        flat, found = self.words.ravel(), np.empty((len(edges), self.words.size), np.bool_)
        for part in spans(len(flat), max(_AT_ONCE // len(edges), 1)):
            u, v = self.engine.supply.addends(flat[part])
            theirs = pack(to_bits(v >> np.uint64(low), width))[:, None]
            ours = np.zeros((width, len(edges), theirs.shape[2]), np.uint64)
            if gates.first:
                planes = to_bits((u - edges) >> np.uint64(low), width).reshape(-1, len(u))
                ours = pack(planes).reshape(ours.shape)
            carry = circuits.greater(gates, ours[:-1], gates.invert(theirs[:-1]))
            found[:, part] = unpack(gates.invert(ours[-1] ^ theirs[-1] ^ carry), len(u))
        return found.reshape(len(edges), *self.shape)

    def __ge__(self, other: Operand) -> Flags:
        bits: Flags = (self - other).at_least(0)[0, ...]
        return bits

    def __lt__(self, other: Operand) -> Flags:
        return self.engine.gates.invert(self >= other)

    def __le__(self, other: Operand) -> Flags:
        return other - self >= 0

    def __gt__(self, other: Operand) -> Flags:
        return other - self < 0

    def open_to_all(self, what: str) -> Floats:
        return decode(self.engine.group.combine(what, self.words, np.add), self.bits)

    def open_to_us(self, what: str) -> Floats:
        """The others call `open_to`, and learn nothing."""
        channels = self.engine.group.channels.values()
        shares = [self.words, *(channel.recv(what, np.uint64, *self.shape) for channel in channels)]
        return decode(np.asarray(np.sum(shares, axis=0)), self.bits)

    def open_to(self, party: str, what: str) -> None:
        self.engine.group.channels[party].send(what, self.words)

    def open_blocks(self, what: str, us: str, blocks: Mapping[str, slice]) -> Floats:
        """Each party learns its own block, along the first axis, and nothing of the others."""
        ours = self.words[blocks[us]]
        for peer, channel in self.engine.group.channels.items():
            ours = ours + channel.exchange(what, self.words[blocks[peer]], ours.shape)
        return decode(ours, self.bits)


def where(bits: Flags, if_one: Shared, if_zero: Operand) -> Shared:
    return if_one.engine.keep(bits, if_one - if_zero) + if_zero


def clip(x: Shared, low: float, high: float, within: int | None = None) -> Shared:
    above_low, above_high = x.at_least([low, high], within)
    excess = x.engine.keep(np.stack([above_low, above_high]), stack([x - low, x - high]))
    return excess[0] - excess[1] + low


def total(parts: Sequence[Shared]) -> Shared:
    return reduce(operator.add, parts)


def concatenate(parts: Sequence[Shared], axis: int = 0) -> Shared:
    bits = max(part.bits for part in parts)
    words = np.concatenate([part.rescale(bits).words for part in parts], axis)
    return Shared(parts[0].engine, words, bits)


def stack(parts: Sequence[Shared]) -> Shared:
    return concatenate([part[None] for part in parts])


def in_parts(function: Callable[..., Words], *arrays: Array) -> Words:
    """Apply an elementwise protocol to broadcast arrays, in flat parts that bound its memory."""
    shaped = np.broadcast_arrays(*arrays)
    flat, out = [array.ravel() for array in shaped], np.empty(shaped[0].size, np.uint64)
    for part in spans(len(out), _AT_ONCE):
        out[part] = function(*(array[part] for array in flat))
    return out.reshape(shaped[0].shape)


def _whole(values: ArrayLike) -> bool:
    return np.asarray(values).dtype.kind in "biu"
