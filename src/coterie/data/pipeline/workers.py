"""Threads that work ahead of a consumer, in order. Their number can change at any time."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

from coterie.errors import CoterieError

T = TypeVar("T")
Count = int | Literal["auto"]

MAX_WORKERS = 256
_MOST_AUTOMATIC = min(4 * (os.cpu_count() or 1), 32)  # more than cores, as many only wait on disks
_WINDOW, _STARVED, _SATED = 0.1, 0.1, 0.01  # seconds; shares of that time spent waiting


class Workers:
    """Only the consumer's thread may call this."""

    def __init__(self, count: Count) -> None:
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._closed, self.count = threading.Event(), 0
        self.choose(count)

    def choose(self, count: Count) -> None:
        if count != "auto" and not (isinstance(count, int) and 0 <= count <= MAX_WORKERS):
            raise CoterieError(f'workers is {count!r}. Give 0 to {MAX_WORKERS}, or "auto".')
        self._automatic, self._since, self._waited = count == "auto", time.monotonic(), 0.0
        self._resize(max(self.count, 1) if count == "auto" else count)

    def in_order(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Each task's result. At most two tasks a worker are under way or waiting to be taken."""
        ahead: deque[Future[T]] = deque()
        tasks = iter(tasks)
        try:
            while True:
                while len(ahead) < 2 * self.count and (task := next(tasks, None)):
                    ahead.append(Future())
                    self._tasks.put((ahead[-1], task))
                if ahead:
                    yield self._wait(ahead.popleft())
                elif task := next(tasks, None):
                    yield task()
                else:
                    return
        finally:
            for future in ahead:
                future.cancel()

    def close(self) -> None:
        self._closed.set()
        self._resize(0)
        for thread in self._threads:
            if thread is not threading.current_thread():  # the collector can run in any thread
                thread.join()

    def _wait(self, future: Future[T]) -> T:
        start = time.monotonic()
        result = future.result()
        self._waited += (now := time.monotonic()) - start
        if self._automatic and now - self._since > _WINDOW:
            share = self._waited / (now - self._since)
            change = (share > _STARVED) - (share < _SATED)
            self._resize(min(max(self.count + change, 1), _MOST_AUTOMATIC))
            self._since, self._waited = now, 0.0
        return result

    def _resize(self, count: int) -> None:
        count = 0 if self._closed.is_set() else count
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for _ in range(count, self.count):
            self._tasks.put(None)  # behind the waiting tasks, so that those still get done
        for _ in range(self.count, count):
            self._threads.append(
                threading.Thread(target=self._work, name="coterie-worker", daemon=True)
            )
            self._threads[-1].start()
        self.count = count

    def _work(self) -> None:
        while order := self._tasks.get():
            future, task = order
            if self._closed.is_set():
                future.cancel()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task())
                except BaseException as error:
                    future.set_exception(error)
            del order, future, task  # an idle worker should hold no rows
