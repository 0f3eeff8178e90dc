"""One simulated party: `python -m coterie.app.worker`, started by a Simulation.

Pickles pass only between the user's own driver and this child, over standard input and output.
Parties talk to each other through the same links as in a real job.
"""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO

import cloudpickle

from coterie import progress
from coterie.app.audit.signing import Credentials
from coterie.app.party import acting_as, last_words, signing_with
from coterie.net.connect import open_links

_LAST_WORDS = 2.0  # seconds in which interrupted work may record its failure


class _Driver:
    def __init__(self) -> None:
        orders, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what the work prints must not land among the replies
        self.orders: SimpleQueue[Any] = SimpleQueue()
        self._replying = threading.Lock()
        threading.Thread(target=self._listen, args=(orders,), daemon=True).start()

    def reply(self, kind: str, value: object = None) -> None:
        message = pickle.dumps((kind, cloudpickle.dumps(value)))
        with self._replying, suppress(OSError):  # `_listen` deals with a driver that has gone
            self._replies.write(message)
            self._replies.flush()

    def _listen(self, orders: BinaryIO) -> None:
        """However the driver ends, its pipe closes, and this process follows."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.orders.put(pickle.load(orders))
        os.kill(os.getpid(), signal.SIGINT)
        self.orders.put(None)  # in case the signal reached another thread
        time.sleep(_LAST_WORDS)
        os._exit(1)


def _serve(driver: _Driver) -> None:
    roster, name, key = driver.orders.get()
    listening = name == roster.listener
    with (
        open_links(
            roster,
            name,
            key,
            listen="127.0.0.1:0" if listening else None,
            on_listening=lambda port: driver.reply("port", port),
        ) as links,
        acting_as(links),
        signing_with(Credentials(key, roster.certificates, simulated=True)),
    ):
        driver.reply("ready")
        last_words.set(lambda error: driver.reply("error", error))
        if listening:
            progress.listener.set(lambda *event: driver.reply("progress", event))
        while order := driver.orders.get():
            folder, sys.path[:], task = order
            os.chdir(folder)
            result = pickle.loads(task)()
            # Without this, a party that expects more from us would wait for ever.
            links.announce("finished", True, bool)
            driver.reply("result", result)
            del order, task, result  # an idle party should hold no data


def _portable(error: BaseException) -> BaseException:
    """The error, with the traceback that pickling would drop."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    if not isinstance(copy, Exception):  # a party's SystemExit must not end the driver
        copy = RuntimeError(repr(error))
    copy.add_note(trace)
    return copy


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"
    try:
        driver = _Driver()
        try:
            _serve(driver)
        except BaseException as error:
            driver.reply("error", _portable(error))
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(0)  # skips a slow teardown, and any threads that the work left


if __name__ == "__main__":
    main()
