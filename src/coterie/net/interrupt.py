"""Stop the main thread safely, on Ctrl-C or when another party fails.

Left alone, a party hears of a failure at its next message, which may be an hour of computing away.
"""

import _thread
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from coterie.errors import PeerError
from coterie.net.links import Links
from coterie.net.status import GRACE, Board

_DELAY = GRACE + 0.5  # the streams are cut by then, so none is left in mid-call
_PATIENCE = 2.0  # seconds that the main thread gets to leave the block
_REPEAT = 0.01
_SIGNAL = signal.Signals["SIGBREAK" if sys.platform == "win32" else "SIGUSR1"]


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
    if not (_is_main_thread() and isinstance(links, WatchedLinks)):
        yield
        return
    board, left, outer = links.board, threading.Event(), sys.exception()

    def stop(_: int, frame: FrameType | None) -> None:
        # Code that is handling an error is on its way out, and must finish its cleaning up.
        if left.is_set() or sys.exception() is not outer or _is_in_grpc(frame):
            return
        if failure := board.failure():
            raise failure

    def watch() -> None:
        board.wait(lambda: board.status.failed or left.is_set())
        deadline = time.monotonic() + _DELAY + _PATIENCE
        left.wait(_DELAY)
        while not left.is_set() and (failure := board.failure()):
            if if_stuck and time.monotonic() > deadline:
                if_stuck(failure)
                return
            _signal_main_thread(_SIGNAL)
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


@contextmanager
def safe_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back while gRPC is starting an operation.

    An exception there leaves the operation off gRPC's books. Its thread then dies on the result,
    and closing hangs for ever.
    """
    last_seen = None

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal last_seen
        if frame and _is_in_grpc(frame):
            place = frame.f_code, frame.f_lasti
            blocked = place == last_seen and frame.f_code is threading.Condition.wait.__code__
            if not blocked:
                last_seen = place
                # Unlike a Thread, this takes no lock that the interrupted code might hold.
                _thread.start_new_thread(_signal_main_thread, (signal.Signals(number), _REPEAT))
                return
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ()
    for number in numbers:
        if signal.getsignal(number) is signal.default_int_handler:
            signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.default_int_handler)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_in_grpc(frame: FrameType | None) -> bool:
    callers = traceback.walk_stack(frame) if frame else ()
    return any(caller.f_globals.get("__package__") == "grpc" for caller, _ in callers)


def _signal_main_thread(number: signal.Signals, delay: float = 0) -> None:
    time.sleep(delay)
    if sys.platform == "win32":
        _thread.interrupt_main(number)
    else:  # a real signal also wakes a thread that sleeps or waits for a lock
        signal.pthread_kill(threading.main_thread().ident or 0, number)
