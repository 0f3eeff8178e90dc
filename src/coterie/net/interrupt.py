"""Stop the main thread's own work when another party fails.

Left alone, a party hears of a failure at its next message, which may be an hour of computing away.
"""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coterie.errors import PeerError
from coterie.net.links import Links
from coterie.net.status import GRACE, Board

_DELAY = GRACE + 0.5  # the streams are cut by then, so none is left in mid-call
_PATIENCE = 3.0  # seconds that the main thread gets to leave the block
_REPEAT = 0.1
_SIGNAL = signal.SIGBREAK if sys.platform == "win32" else signal.SIGUSR1


class WatchedLinks(Links):
    """Links that hear of a failure even while nobody uses them."""

    board: Board


@contextmanager
def interruptible(
    links: Links, if_stuck: Callable[[PeerError], object] | None = None
) -> Iterator[None]:
    """Raise another party's failure in the main thread, wherever in the block that is.

    Python cannot interrupt compiled code. If the block outlasts the failure all the same, another
    thread calls `if_stuck(failure)`, which may end the process. Not for work that calls
    `links.drop`. Outside the main thread, this does nothing.
    """
    main = threading.current_thread() is threading.main_thread()
    if not (main and isinstance(links, WatchedLinks)):
        yield
        return
    board, left, outer = links.board, threading.Event(), sys.exception()

    def stop(*_: object) -> None:
        # Code that is handling an error is on its way out, and must finish its cleaning up.
        if not left.is_set() and sys.exception() is outer and (failure := board.failure()):
            raise failure

    def watch() -> None:
        board.wait(lambda: board.status.failed or left.is_set())
        deadline = time.monotonic() + _DELAY + _PATIENCE
        left.wait(_DELAY)
        while not left.is_set() and (failure := board.failure()):
            if if_stuck and time.monotonic() > deadline:
                if_stuck(failure)
                return
            _signal_main_thread()
            left.wait(_REPEAT)

    watcher = threading.Thread(target=watch, name="coterie-watch", daemon=True)
    previous = signal.signal(_SIGNAL, stop)
    watcher.start()
    try:
        yield
    finally:
        left.set()
        board.post()  # wakes the watcher
        watcher.join()
        signal.signal(_SIGNAL, previous)


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(_SIGNAL)
    else:  # a real signal also wakes a thread that sleeps or waits for a lock
        signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
