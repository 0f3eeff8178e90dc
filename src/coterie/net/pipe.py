"""Frames over one stream, read by the caller's own thread until the job winds down.

A party that leaves, for any reason, ends its frames with an empty one. The other end closes the
stream on reading it, which tells the leaver that everything arrived.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from coterie.errors import PeerError
from coterie.net.channel import MAX_FRAME

WINDOW = 8 << 20  # unread bytes on one stream before its sender blocks
MAX_MESSAGE = MAX_FRAME + (1 << 12)  # a frame, and a tunnel's TLS records around it
_MAX_HELD = 4 * WINDOW  # more than can be in flight, even through the listener


class PeerStopped(PeerError):
    """The echo of a failure elsewhere, as opposed to a fault that this party found."""


class PeerLost(PeerStopped):
    """A party went without a word."""


class Stream(Protocol):
    """Ordered messages. Closing, at either end, wakes both calls and drops what is unread."""

    def send(self, message: bytes) -> bool:
        """False once closed."""

    def recv(self) -> bytes:
        """Empty once closed."""

    def close(self) -> None: ...


class StreamPipe:
    def __init__(self, stream: Stream, explain_end: Callable[[], PeerError]) -> None:
        self._stream, self._explain_end = stream, explain_end
        self._reading, self._drainer = threading.Lock(), threading.Lock()
        self._draining = self._ended = False
        self._held: SimpleQueue[bytes] = SimpleQueue()

    def put(self, frame: bytes) -> None:
        if not 0 < len(frame) <= MAX_MESSAGE:
            raise ValueError(f"a frame cannot have {len(frame)} bytes")
        if not self._stream.send(frame):
            raise self._explain_end()

    def get(self) -> bytes:
        with self._reading:
            try:
                frame = None if self._draining else self._stream.recv()
            except BaseException:  # Ctrl-C leaves the read pending, so nobody may start another
                self._draining = True
                self._held.put(b"")
                raise
        if frame is None and not (frame := self._held.get()):
            self._held.put(b"")  # for the next call
        if not frame:
            self._stream.close()
            raise self._explain_end()
        return frame

    def end(self) -> None:
        if not self._ended:
            self._ended = True
            self._stream.send(b"")

    def drain(self) -> None:
        """Move the peer's remaining frames to memory, where `get` finds them after it has gone."""
        with self._drainer:
            with self._reading:
                if self._draining:
                    return
                self._draining = True
            room = _MAX_HELD
            while room > 0 and (frame := self._stream.recv()):
                self._held.put(frame)
                room -= max(len(frame), 64)  # tiny frames cost more than their length
            self._stream.close()
            self._held.put(b"")

    def has_unread(self) -> bool:
        """Meaningful after `drain`, which leaves one empty frame."""
        return self._held.qsize() > 1


def splice(source: Stream, sink: Stream) -> None:
    """Pass one direction of a stream on, holding one message at a time."""
    while sink.send(message := source.recv()) and message:
        pass
    source.recv()  # after the empty frame only the close can follow
    source.close()
    sink.close()
