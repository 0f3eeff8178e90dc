"""Typed messages between two parties.

A message is a header (tag, element type, shape) and an array's bytes, cut into frames. The receiver
always states what it expects, and a count that comes from a peer is checked against a limit before
it sizes anything.

A channel also counts what it opens, for the audit log: every message whose tag is not in `masked`.
"""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter, ValidationError

from coterie.errors import PeerError
from coterie.net.masked import MASKED

T = TypeVar("T")
Way = Literal["to", "from"]  # the peer

CHUNK = 1 << 20
MAX_JSON = 1 << 22
_HEADER = struct.Struct("<28s3sB4Q")  # tag, dtype, dimensions, shape
MAX_FRAME = _HEADER.size + CHUNK


class Pipe(Protocol):
    """Ordered frames. Both calls block, and raise PeerError once the job has failed.

    `put` must accept at least two frames that the peer has not yet asked for.
    """

    def put(self, frame: bytes) -> None: ...
    def get(self) -> bytes: ...


class Channel:
    """One thread at a time may use a channel.

    `values` says how many values a message opens, if not one for each element of its array.
    """

    def __init__(self, pipe: Pipe, peer: str) -> None:
        self.pipe, self.peer = pipe, peer
        self.bytes_sent = self.bytes_received = 0
        self.opened = Counter[tuple[str, Way]]()
        self._idle_work: Callable[[], None] | None = None
        self._unread: Callable[[], None] | None = None

    def count_opening(self, what: str, values: int, *ways: Way) -> None:
        if values and what not in MASKED:
            for way in ways:
                self.opened[what, way] += int(values)

    def send(self, tag: str, array: NDArray[Any], values: int | None = None) -> None:
        # Counted first: a send that fails may still have arrived.
        self.count_opening(tag, array.size if values is None else values, "to")
        for frame in _frames(tag, array):
            self._put(frame)

    def recv(
        self, tag: str, dtype: DTypeLike, *shape: int, values: int | None = None
    ) -> NDArray[Any]:
        theirs = self._collect(tag, np.dtype(dtype), shape, iter(()))
        self.count_opening(tag, theirs.size if values is None else values, "from")
        return theirs

    def exchange(
        self,
        tag: str,
        array: NDArray[Any],
        shape: tuple[int, ...] | None = None,
        values: int | None = None,
    ) -> NDArray[Any]:
        """Send `array` and receive its like, frame for frame, so neither side's queue fills."""
        self.count_opening(tag, array.size if values is None else values, "to")
        outgoing, expected = _frames(tag, array), array.shape if shape is None else shape
        if self._idle_work and shape is None and array.nbytes <= CHUNK:
            self._put(next(outgoing))
            self._catch_up()
            self._idle_work()
            unread, self._unread = self._unread, None  # it follows the message that we wait for
            theirs = self._collect(tag, array.dtype, expected, outgoing)
            self._unread = unread
        else:
            theirs = self._collect(tag, array.dtype, expected, outgoing)
        self.count_opening(tag, theirs.size if values is None else values, "from")
        for frame in outgoing:
            self._put(frame)
        return theirs

    @contextmanager
    def filling_waits(self, work: Callable[[], None]) -> Iterator[None]:
        """Call `work` within each short exchange, once our part is sent. At one end it may `send` a
        message that opens nothing, for which the other end's calls `recv_later`."""
        self._idle_work = work
        try:
            yield
        finally:
            self._idle_work = None

    def recv_later(self, tag: str, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
        """An array that is filled when we next wait for any message."""
        array = np.empty(shape, dtype)
        self._unread = lambda: np.copyto(array, self.recv(tag, dtype, *shape))
        return array

    def send_count(self, tag: str, count: int) -> None:
        self.send(tag, np.array([count], np.uint64))

    def recv_count(self, tag: str, most: int) -> int:
        count = int(self.recv(tag, np.uint64, 1)[0])
        if count > most:
            raise self.refusal(tag)
        return count

    def send_json(self, tag: str, value: T, kind: type[T]) -> None:
        text = np.frombuffer(_adapter(kind).dump_json(value), np.uint8)
        self.send(tag, np.array([len(text)], np.uint64), values=0)
        self.send(tag, text, values=_items(value))

    def recv_json(self, tag: str, kind: type[T]) -> T:
        if (size := int(self.recv(tag, np.uint64, 1, values=0)[0])) > MAX_JSON:
            raise self.refusal(tag)
        text = self.recv(tag, np.uint8, size, values=0).tobytes()
        try:
            value: T = _adapter(kind).validate_json(text)
        except ValidationError:
            raise self.refusal(tag) from None
        self.count_opening(tag, _items(value), "from")
        return value

    def refusal(self, tag: str) -> PeerError:
        return PeerError(
            self.peer,
            f"did not send a valid {tag!r} message. "
            "Check that all parties run the same steps with the same version of Coterie.",
        )

    def _put(self, frame: bytes) -> None:
        self.pipe.put(frame)
        self.bytes_sent += len(frame)

    def _catch_up(self) -> None:
        if read := self._unread:
            self._unread = None
            read()

    def _collect(
        self, tag: str, dtype: np.dtype[Any], shape: tuple[int, ...], outgoing: Iterator[bytes]
    ) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        body, prefix = np.empty(size, np.uint8), _header(tag, dtype, shape)
        for start in range(0, max(size, 1), CHUNK):
            if (ours := next(outgoing, None)) is not None:
                self._put(ours)
            self._catch_up()
            frame, part = self.pipe.get(), body[start : start + CHUNK]
            if len(frame) != len(prefix) + len(part) or not frame.startswith(prefix):
                raise self.refusal(tag)
            self.bytes_received += len(frame)
            part[:] = np.frombuffer(frame, np.uint8, offset=len(prefix))
            prefix = b""
        return body.view(dtype).reshape(shape)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _items(value: object) -> int:
    """An empty list tells something too."""
    return max(len(value), 1) if isinstance(value, list | dict) else 1


@lru_cache(1024)
def _header(tag: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    if dtype.kind not in "uif":
        raise TypeError(f"only numbers travel, not {dtype}")
    return _HEADER.pack(
        tag.encode(), dtype.str.encode(), len(shape), *shape, *[0] * (4 - len(shape))
    )


def _frames(tag: str, array: NDArray[Any]) -> Iterator[bytes]:
    body = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    yield _header(tag, array.dtype, array.shape) + body[:CHUNK]
    for start in range(CHUNK, len(body), CHUNK):
        yield bytes(body[start : start + CHUNK])
