"""Where a party does its row-wise work: on its own cores, or on its own cluster.

This is each party's own affair. No message and no result depends on it.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import starmap
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Tasks = Iterable[tuple[Any, ...]]


class Workers(Protocol):
    @property
    def grain(self) -> int:
        """How many times larger a task should be than one that is worth a thread."""

    def keep(self, value: object) -> Any:
        """A stand-in for a value that many tasks take as an argument."""

    def map(self, function: Callable[..., T], tasks: Tasks) -> Iterator[T]:
        """function(*task) for each task, in order. The caller's thread draws the tasks, a few
        ahead. A task may be run again, but gives one result."""


class Threads:
    """Worth it for kernels and library calls, which free the GIL."""

    grain = 1

    def __init__(self, count: int) -> None:
        self._count = count

    def keep(self, value: object) -> Any:
        return value

    def map(self, function: Callable[..., T], tasks: Tasks) -> Iterator[T]:
        if self._count == 1:
            yield from starmap(function, tasks)
            return
        with ThreadPoolExecutor(self._count) as pool:
            for future in ahead((pool.submit(function, *task) for task in tasks), 2 * self._count):
                yield future.result()


cluster: ContextVar[Workers | None] = ContextVar("cluster", default=None)
_sharers: list[int] = []


def own_workers(others_wait: bool = False) -> Workers:
    return cluster.get() or own_threads(others_wait)


def own_threads(others_wait: bool = False) -> Threads:
    """Parties on one machine divide its cores, except while the others wait."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    share = int(given) if given.isdecimal() and int(given) else cores() // max(_sharers, default=1)
    return Threads(cores() if others_wait else min(max(share, 1), cores()))


@contextmanager
def sharing_cores(parties: int) -> Iterator[None]:
    """While so many parties run on this machine. It holds for every thread."""
    _sharers.append(parties)
    try:
        yield
    finally:
        _sharers.remove(parties)


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, each given once `count` later ones have been drawn."""
    drawn = deque[T]()
    for item in items:
        drawn.append(item)
        if len(drawn) > count:
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()
