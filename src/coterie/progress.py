"""Progress of long work. Silent unless the application listens."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Called with (what, done, total).
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("progress", default=None)


def track(items: Sequence[T], what: str) -> Iterator[T]:
    tell = listener.get() or (lambda *_: None)
    for done, item in enumerate(items):
        tell(what, done, len(items))
        yield item
    tell(what, len(items), len(items))
