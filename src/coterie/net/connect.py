"""Open one party's links to all the others, and close them in good order.

Assumes that each party got the others' certificates by a way that it trusts. The network sees only
TLS. The listener also sees the size and timing of what two dialers send each other, and is believed
about who failed. Of a failure, the others learn the party's name and nothing else.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from coterie import progress
from coterie.errors import CoterieError, PeerError
from coterie.net.channel import Channel, Pipe
from coterie.net.ends import Dialer, End, Listener
from coterie.net.interrupt import WatchedLinks, safe_interrupts
from coterie.net.links import Links
from coterie.net.pipe import PeerStopped, StreamPipe
from coterie.net.roster import Roster, split_address
from coterie.net.status import DONE, FAILED, GRACE
from coterie.net.transport import bind_address
from coterie.net.tunnel import Tunnel

_LINGER = 10.0  # seconds for which a listener stays to show latecomers a mismatch
_REGROUP = 8.0  # seconds in which survivors of a loss must meet again, once none of them is busy


class _Regrouping(PeerStopped):
    """Winds the old links up as after any failure."""


@contextmanager
def open_links(
    roster: Roster,
    name: str,
    key: bytes,
    *,
    wait: float = 3600,
    listen: str | None = None,
    on_listening: Callable[[int], object] | None = None,
) -> Iterator[Links]:
    """Wait up to `wait` seconds for all parties. Leaving cleanly waits until all have finished.

    The listener binds `listen` if given, where port 0 means any free one, and then calls
    `on_listening(port)`.
    """
    roster.check_key(name, key)
    if not wait >= 0:
        raise CoterieError(f"Cannot wait {wait} seconds. Give a number that is not negative.")
    if listen is not None:
        split_address(listen, lowest_port=0)
        if name != roster.listener:
            raise CoterieError(f"{name} only dials out, to {roster.listener}; leave out `listen`.")

    def listening(port: int) -> None:
        nonlocal listen
        if listen is not None:  # links that are reopened must be found at the same port
            listen = f"{listen.rpartition(':')[0]}:{port}"
        if on_listening:
            on_listening(port)

    def reopen(lost: str) -> Links:
        nonlocal roster
        with suppress(_Regrouping), stack.pop_all():
            raise _Regrouping(lost, "was lost.")
        left = {party: pem for party, pem in roster.certificates.items() if party != lost}
        roster = replace(roster, certificates=left)
        return stack.enter_context(_opened(roster, name, key, wait, listen, None, again=True))

    with safe_interrupts(), ExitStack() as stack:
        links = stack.enter_context(_opened(roster, name, key, wait, listen, listening))
        links.reopen = reopen
        yield links


@contextmanager
def _opened(
    roster: Roster,
    name: str,
    key: bytes,
    wait: float,
    listen: str | None,
    on_listening: Callable[[int], object] | None,
    again: bool = False,
) -> Iterator[Links]:
    if len(roster.certificates) == 1:
        yield Links(name, {})
        return
    end = (
        Listener(roster, key, listen or bind_address(roster.address))
        if name == roster.listener
        else Dialer(roster, name, key, again)
    )
    pipes: dict[str, StreamPipe] = {}
    with closing(end):
        try:
            if on_listening and isinstance(end, Listener):
                on_listening(end.port)
            _gather(end, wait, again)
            end.spawn(_cut_after_failure, end)
            for peer, stream in end.lanes().items():
                pipes[peer] = StreamPipe(stream, partial(end.board.explain_end, peer))
                end.spawn(_drain_after_failure, end, pipes[peer])
            # All parties take their peers in name order, so tunnels' handshakes cannot deadlock.
            channels = {p: Channel(_private(end, key, p, pipes[p]), p) for p in end.peers}
            links = WatchedLinks(name, channels, roster.listener)
            links.board = end.board
            yield links
            _finish(end, pipes)
        except BaseException as error:
            end.report(FAILED)
            if isinstance(error, Exception):  # an interrupt may have left a stream in mid-call
                _deliver(end, pipes)
            if isinstance(error, _Regrouping) and isinstance(end, Listener):
                end.wait_for_survivors(error.peer, wait)
            raise


def _gather(end: End, wait: float, again: bool) -> None:
    """Return once every party has come with the same roster and version."""
    board, deadline = end.board, time.monotonic() + wait
    tell = progress.listener.get() or (lambda *_: None)
    while True:
        status = board.status
        missing = ", ".join(peer for peer in end.peers if peer not in status.hellos)
        present = sum(peer in status.hellos for peer in end.peers)
        tell(f"Waiting for {', '.join(end.peers)}", present, len(end.peers))
        for party, hello in status.hellos.items():
            if mismatch := end.hello.mismatch(hello, party):
                if isinstance(end, Listener):
                    linger = min(_LINGER, deadline - time.monotonic())
                    board.wait(lambda: len(board.status.hellos) > len(end.peers), linger)
                raise CoterieError(mismatch)
        if not missing:
            return
        if end.refusal:
            raise end.refusal
        if status.failed:
            raise PeerError(status.failed, f"stopped waiting; {missing} never came.")
        until = min(deadline, end.last_sign + _REGROUP) if again else deadline
        if (left := until - time.monotonic()) <= 0:
            raise _lost_too(end) if again else _timeout(end, missing, wait)
        board.wait(lambda: board.status is not status or end.refusal, min(left, 60))  # noqa: B023


def _lost_too(end: End) -> PeerError:
    absent = (p for p in (end.roster.listener, *end.peers) if p not in end.board.status.hellos)
    return PeerError(next(absent, end.roster.listener), "was lost as well. Run the job again.")


def _timeout(end: End, missing: str, wait: float) -> CoterieError:
    listener, address = end.roster.listener, end.roster.address
    if listener in end.board.status.hellos:
        return CoterieError(
            f"{missing} never came in {wait:g} s. Check that every party runs the job "
            f"and can reach {address}."
        )
    return CoterieError(
        f"{listener} never answered at {address} in {wait:g} s. Check that it runs the job and "
        f"that the port is open. ({end.obstacle or 'No reply.'})"
    )


def _private(end: End, key: bytes, peer: str, pipe: Pipe) -> Pipe:
    if end.roster.listener in (end.name, peer):
        return pipe
    return Tunnel(pipe, end.roster, end.name, key, peer)


def _cut_after_failure(end: End) -> None:
    end.board.wait_for_end()
    if end.board.status.failed:
        end.cut_off.wait(GRACE)
        end.cut_lanes()


def _drain_after_failure(end: End, pipe: StreamPipe) -> None:
    end.board.wait_for_end()
    pipe.drain()


def _deliver(end: End, pipes: dict[str, StreamPipe]) -> None:
    """Return once each peer has all that we sent, has left too, or is cut off."""
    threads = [end.spawn(work) for pipe in pipes.values() for work in (pipe.end, pipe.drain)]
    for thread in threads:
        thread.join()


def _finish(end: End, pipes: dict[str, StreamPipe]) -> None:
    _deliver(end, pipes)
    for peer, pipe in pipes.items():
        if pipe.has_unread():
            raise end.board.failure() or PeerError(
                peer, "sent more than was expected. Check that all parties run the same steps."
            )
    end.report(DONE)
    end.board.wait_for_end()
    if failure := end.board.failure():
        raise failure
