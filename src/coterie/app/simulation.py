"""Every party on this machine: real processes and real links, with throw-away identities."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Self, TypeVar, cast

import cloudpickle

from coterie import progress
from coterie.errors import CoterieError, PeerError
from coterie.net.identity import generate
from coterie.net.pipe import PeerLost, PeerStopped
from coterie.net.roster import Roster
from coterie.workers import cores

T = TypeVar("T")

_WIND_DOWN = 30.0  # seconds that a busy party gets to notice another's failure by itself
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Simulation:
    """One process for each party, kept from run to run. `listener` defaults to the first."""

    def __init__(self, names: Sequence[str], listener: str | None = None) -> None:
        if not names or len(set(names)) != len(names):
            raise CoterieError(f"Cannot simulate {list(names)}. Name each party exactly once.")
        self.names = list(names)
        self._identities = {name: generate(name) for name in names}
        self._roster = Roster(
            {name: identity.certificate for name, identity in self._identities.items()},
            names[0] if listener is None else listener,
            "127.0.0.1:1",  # until the listener has bound a free port
        )
        self._replies: SimpleQueue[tuple[str, str, bytes]] = SimpleQueue()
        self._workers: dict[str, _Worker] = {}
        self._introduced = self._closed = False
        try:
            for name in names:
                self._workers[name] = _Worker(name, len(names), self._replies)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return not self._closed and all(w.process.poll() is None for w in self._workers.values())

    def run(self, work: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """Call each party's function in its process. A failure closes the simulation."""
        if self._closed:
            raise CoterieError("This simulation is closed. Start a new one.")
        if set(work) != set(self.names):
            raise CoterieError(f"Give work to each of {self.names}, not to {list(work)}.")
        try:
            tasks = {name: _pickled(name, task) for name, task in work.items()}
            if not self._introduced:
                self._introduce()
            for name, task in tasks.items():
                self._workers[name].send((Path.cwd(), sys.path, task))
            return self._collect()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._closed = True
        for worker in self._workers.values():
            worker.dismiss()
        for worker in self._workers.values():
            worker.reap()

    def _introduce(self) -> None:
        roster, listener = self._roster, self._roster.listener
        self._workers[listener].send((roster, listener, self._identities[listener].key))
        if dialers := [name for name in self.names if name != listener]:
            roster = replace(roster, address=f"127.0.0.1:{self._expect('port')}")
        for name in dialers:
            self._workers[name].send((roster, name, self._identities[name].key))
        for _ in self.names:
            self._expect("ready")
        self._introduced = True

    def _expect(self, expected: str) -> Any:
        """Before the links are up, parties cannot see each other fail, so we wait for nobody."""
        name, kind, value = self._receive()
        if kind != expected:
            raise _root_cause({name: value})
        return value

    def _collect(self) -> dict[str, Any]:
        results: dict[str, Any] = {}
        errors: dict[str, Exception] = {}
        deadline, lost = None, set[str]()  # a frozen party will never answer
        with suppress(Empty):
            while len(results.keys() | errors.keys() | lost) < len(self.names):
                name, kind, value = self._receive(deadline)
                if kind == "result":
                    results[name] = value
                elif kind == "error":
                    errors.setdefault(name, value)
                    if isinstance(value, PeerLost):
                        lost.add(value.peer)
                    deadline = deadline or time.monotonic() + _WIND_DOWN
                elif tell := progress.listener.get():
                    tell(*value)
        if errors:
            raise _root_cause({name: errors[name] for name in self.names if name in errors})
        return {name: results[name] for name in self.names}

    def _receive(self, deadline: float | None = None) -> tuple[str, str, Any]:
        timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
        name, kind, payload = self._replies.get(timeout=timeout)
        return name, kind, pickle.loads(payload)


class _Worker:
    def __init__(self, name: str, parties: int, replies: SimpleQueue[tuple[str, str, bytes]]):
        limits = dict.fromkeys(_THREAD_LIMITS, str(max(cores() // parties, 1)))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "coterie.app.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**limits, **os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the driver, which then dismisses its workers
        )
        self._orders = cast(IO[bytes], self.process.stdin)
        self._reader = threading.Thread(target=self._read, args=(name, replies), daemon=True)
        self._reader.start()

    def send(self, order: object) -> None:
        with suppress(OSError):  # `_read` reports a worker that has gone
            pickle.dump(order, self._orders)
            self._orders.flush()

    def dismiss(self) -> None:
        with suppress(OSError):
            self._orders.close()

    def reap(self) -> None:
        self._reader.join(timeout=3)
        self.process.kill()
        self.process.wait()

    def _read(self, name: str, replies: SimpleQueue[tuple[str, str, bytes]]) -> None:
        with cast(IO[bytes], self.process.stdout) as pipe, suppress(EOFError, pickle.PickleError):
            while True:
                kind, payload = pickle.load(pipe)
                replies.put((name, kind, payload))
        code = self.process.wait()
        hint = " It was killed, perhaps for lack of memory." if code == -9 else ""
        error = CoterieError(f"its process ended with exit code {code}.{hint}")
        replies.put((name, "error", pickle.dumps(error)))


def _pickled(name: str, task: Callable[[], object]) -> bytes:
    try:
        return cast(bytes, cloudpickle.dumps(task))
    except (pickle.PicklingError, TypeError) as error:
        raise CoterieError(
            f"The work of {name} cannot be sent to its process: {error}. "
            "Open files, locks and connections inside the work itself."
        ) from error


def _root_cause(errors: dict[str, Exception]) -> Exception:
    """A party's own error, else a fault that it found in a peer, else the echo of a failure."""
    name = min(
        errors, key=lambda n: (isinstance(errors[n], PeerError), isinstance(errors[n], PeerStopped))
    )
    error = errors[name]
    if isinstance(error, CoterieError):
        return CoterieError(f"{name}: {error}")
    error.add_note(f"Raised in the process of party {name!r}.")
    return error


_cached: Simulation | None = None
_cache_lock = threading.Lock()


def simulate(work: Mapping[str, Callable[[], T]]) -> dict[str, T]:
    """Run `work`, in the processes of the last call if that had the same parties."""
    global _cached
    with _cache_lock:
        if _cached is None or not _cached.is_alive or set(_cached.names) != set(work):
            _close_cached()
            _cached = Simulation(list(work))
        return _cached.run(work)


@atexit.register
def _close_cached() -> None:
    if _cached is not None:
        _cached.close()
