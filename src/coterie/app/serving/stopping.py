"""Put Ctrl-C and SIGTERM off until a batch ends. One that lands inside a send can wedge gRPC."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE = 3.0  # seconds after which we stop anyway, since a peer may be frozen


@contextmanager
def stopping_between_batches() -> Iterator[Callable[[], None]]:
    """Yields what to call between batches. A second signal interrupts at once."""
    asked = False
    insist = threading.Timer(_GRACE, os.kill, (os.getpid(), signal.SIGTERM))

    def stop_if_asked() -> None:
        if asked:
            raise KeyboardInterrupt

    def ask(*_: object) -> None:
        nonlocal asked
        stop_if_asked()
        asked = True
        insist.start()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop_if_asked
    finally:
        insist.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)
        stop_if_asked()  # also if a link failed meanwhile
