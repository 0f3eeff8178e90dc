"""The two ends of a connection: the listener's, and a dialer's.

Each dialer opens one control stream, which carries the status, and then one lane for each of its
peers. A lane to another dialer is spliced by the listener to that dialer's lane back.
"""

import math
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import combinations
from typing import Any

from pydantic import ValidationError

from coterie.errors import CoterieError
from coterie.net.pipe import Stream, splice
from coterie.net.roster import Roster
from coterie.net.status import DONE, FAILED, GRACE, Board, Hello, Status
from coterie.net.transport import Client, DialedStream, Server

_CONTROL = ""  # in place of a peer's name
_REDIAL = 0.05  # seconds; gRPC's own back-off limits how often this reaches the network
_PATIENCE = 2.0  # seconds of refusals before a dialer believes them; one may be a restart
_MAX_HELLO = 1 << 16  # bytes; enough for some 500 parties


class End(ABC):
    def __init__(self, roster: Roster, name: str) -> None:
        self.roster, self.name, self.hello = roster, name, Hello.of(roster)
        self.peers = sorted(set(roster.certificates) - {name})
        self.board = Board({name: self.hello})
        self.refusal: CoterieError | None = None  # why we will never be let in
        self.obstacle = ""  # why we are not in yet
        self.last_sign = time.monotonic()  # that the listener is alive, though we are not in
        self.cut_off = threading.Event()
        self._streams: dict[tuple[str, str], Stream] = {}  # by dialer and lane
        self._threads: list[threading.Thread] = []

    @abstractmethod
    def lanes(self) -> dict[str, Stream]:
        """A stream to each peer. Call once all have come."""

    @abstractmethod
    def report(self, word: bytes) -> None:
        """Say that this party is DONE or has FAILED."""

    @abstractmethod
    def close(self) -> None: ...

    def spawn(self, work: Callable[..., object], *arguments: Any) -> threading.Thread:
        thread = threading.Thread(target=work, args=arguments, name="coterie-link", daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def cut_lanes(self) -> None:
        """Wake whatever is blocked on a peer. Control streams stay, to show who is still alive."""
        with self.board.changed:
            self.cut_off.set()
            self.board.post(failed=self.name)  # no effect if the job has ended already
        for (_, lane), stream in list(self._streams.items()):
            if lane != _CONTROL:
                stream.close()

    def cut(self) -> None:
        self.cut_lanes()
        for stream in list(self._streams.values()):
            stream.close()

    def _join_threads(self) -> None:
        for thread in self._threads:  # the list may grow meanwhile
            thread.join()


class Listener(End):
    def __init__(self, roster: Roster, key: bytes, bind: str) -> None:
        super().__init__(roster, roster.listener)
        self._done: set[str] = set()
        self._connected: set[str] = set()
        self._server = Server(roster, key, bind, self._accept)
        self.port = self._server.port

    def lanes(self) -> dict[str, Stream]:
        streams, count = self._streams, len(self.peers) * (len(self.peers) + 1)
        self.board.wait(lambda: len(streams) == count or self.cut_off.is_set())
        if len(streams) < count:
            raise self.board.explain_end(self.name)
        for one, other in combinations(self.peers, 2):
            self.spawn(splice, streams[one, other], streams[other, one])
            self.spawn(splice, streams[other, one], streams[one, other])
        return {peer: streams[peer, self.name] for peer in self.peers}

    def report(self, word: bytes) -> None:
        self._record(self.name, word)

    def wait_for_survivors(self, lost: str, timeout: float) -> None:
        """Each hangs up on noticing the loss, or is lost too. Until then it is merely busy."""
        self.board.wait(lambda: self._connected <= {lost}, min(timeout, threading.TIMEOUT_MAX))

    def close(self) -> None:
        # Dialers hang up once they have the final status, and until then may need the relay.
        linger = GRACE * (10 if self.board.status.done else 1)
        self.board.wait(lambda: not self._connected or self.cut_off.is_set(), linger)
        self.cut()
        self._server.close()
        self._join_threads()

    def _accept(self, dialer: str, lane: str, stream: Stream) -> bool:
        with self.board.changed:
            known = lane != dialer and (lane == _CONTROL or lane in self.roster.certificates)
            if not known or (dialer, lane) in self._streams or self.cut_off.is_set():
                return False
            self._streams[dialer, lane] = stream
            if lane == _CONTROL:
                self._connected.add(dialer)
                self.spawn(self._hear, dialer, stream)
                self.spawn(self._tell, stream)
            self.board.changed.notify_all()
        return True

    def _hear(self, dialer: str, control: Stream) -> None:
        try:
            hello = Hello.model_validate_json(control.recv()[:_MAX_HELLO])
        except ValidationError:
            self._record(dialer, b"")
        else:
            with self.board.changed:  # even after a failure, so that latecomers see a mismatch
                hellos = self.board.status.hellos | {dialer: hello}
                self.board.status = self.board.status.model_copy(update={"hellos": hellos})
                self.board.changed.notify_all()
            self._record(dialer, control.recv())
            control.recv()  # nothing but the close may follow
        with self.board.changed:
            self._connected.remove(dialer)
            self.board.post(failed=dialer, lost=True)

    def _tell(self, control: Stream) -> None:
        told = None
        while self.board.wait(lambda: self.board.status is not told or self.cut_off.is_set()):  # noqa: B023
            told = self.board.status
            if self.cut_off.is_set() or not control.send(told.model_dump_json().encode()):
                return

    def _record(self, party: str, word: bytes) -> None:
        with self.board.changed:
            if word != DONE:
                self.board.post(failed=party, lost=word != FAILED)
                return
            self._done.add(party)
            if len(self._done) == len(self.roster.certificates):
                self.board.post(done=True)


class Dialer(End):
    def __init__(self, roster: Roster, name: str, key: bytes, again: bool = False) -> None:
        """`again`: the listener may yet be winding up our last links, and refuse us until then."""
        super().__init__(roster, name)
        self._patience = math.inf if again else _PATIENCE
        self._finished = False
        self._client = Client(roster, name, key)
        self.spawn(self._dial)

    def lanes(self) -> dict[str, Stream]:
        return {peer: self._open(peer) for peer in self.peers}

    def report(self, word: bytes) -> None:
        self._finished |= word == DONE
        if self.roster.listener in self.board.status.hellos:
            self._streams[self.name, _CONTROL].send(word)
            self.board.wait_for_end(GRACE if word == FAILED else 0)  # the sign that it was heard

    def close(self) -> None:
        self.cut()
        self._join_threads()
        self._client.close()

    def _open(self, lane: str) -> DialedStream:
        with self.board.changed:
            stream = self._streams[self.name, lane] = self._client.open(lane)
            if self.cut_off.is_set():
                stream.close()
        return stream

    def _dial(self) -> None:
        hopeful = time.monotonic()
        while not self.cut_off.is_set():
            control = self._open(_CONTROL)
            control.send(self.hello.model_dump_json().encode())
            if message := control.recv():
                self.last_sign = time.monotonic() + GRACE  # the listener gives up first
                self._hear(message, control)
                return
            control.close()
            code, self.obstacle = control.why_closed()
            if code == "ALREADY_EXISTS":
                self.last_sign = time.monotonic()
            if (refusal := self._explain_refusal(code, self.obstacle)) is None:
                hopeful = time.monotonic()
            elif time.monotonic() - hopeful > self._patience:
                self.refusal = CoterieError(refusal)
                self.board.post()
                return
            self.cut_off.wait(_REDIAL)

    def _hear(self, message: bytes, control: Stream) -> None:
        while message:
            try:
                status = Status.model_validate_json(message)
            except ValidationError:
                break
            if not self._can_be_true(status):
                break
            self.obstacle = ""
            self.board.post(**dict(status))
            message = control.recv()
        self.board.post(failed=self.roster.listener, lost=True)

    def _can_be_true(self, status: Status) -> bool:
        if (hello := status.hellos.get(self.roster.listener)) is None:
            return False
        known = status.failed is None or status.failed in hello.fingerprints
        return known and (self._finished or not status.done)

    def _explain_refusal(self, code: str, details: str) -> str | None:
        """None if waiting may help."""
        listener, address = self.roster.listener, self.roster.address
        if code == "ALREADY_EXISTS":
            return (
                f"{listener} has already let in {self.name}. Stop that run before starting another."
            )
        if "CERTIFICATE_VERIFY_FAILED" in details:
            return (
                f"Whatever listens at {address} does not have the certificate that the job pins "
                f"for {listener}. Check the address, and ask {listener} for its certificate."
            )
        # In TLS 1.3 a refused client finishes its handshake and is then hung up on. A proxy with
        # nothing behind it yet hangs up sooner, during the handshake.
        hung_up = re.search("socket closed|reset|broken pipe|alert", details, re.IGNORECASE)
        if code == "PERMISSION_DENIED" or (hung_up and "handshake" not in details.lower()):
            return (
                f"{listener} refused the certificate of {self.name} "
                f"({self.hello.fingerprints[self.name][:16]}). "
                f"Check that {listener}'s copy of the job pins it, under that name."
            )
        return None
