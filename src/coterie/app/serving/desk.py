"""Where the label holder's requests wait, and are scored together with all others that wait."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from coterie.app.serving import protocol
from coterie.app.serving.caps import Verdict
from coterie.app.serving.features import Cell, Reader
from coterie.app.serving.holdings import Holdings, Id
from coterie.app.serving.metrics import Metrics
from coterie.arrays import Floats
from coterie.errors import CoterieError
from coterie.learn.models import Inputs, Session
from coterie.net.links import Links

MAX_WAITING = 10_000  # rows
_HEARTBEAT = 0.25  # seconds without a request before the partners get an empty batch
_SILENCE = 2.0  # seconds without their answer before requests are turned away


class Unavailable(CoterieError):
    """The same request may work later."""


@dataclass
class Query:
    id: Id  # empty only if no party has to look it up
    features: dict[str, Cell] | None
    refusals: dict[str, Verdict] = field(default_factory=dict)  # by party
    prediction: Floats | None = None


@dataclass
class _Request:
    queries: Sequence[Query]
    done: Future[None] = field(default_factory=Future)


class Desk:
    """Any thread may `submit`; one does the `work`."""

    def __init__(self, holdings: Holdings, timeout: float) -> None:
        self.holdings, self.reader, self.timeout = holdings, Reader(holdings), timeout
        self._changed = threading.Condition()
        self._waiting: deque[_Request] = deque()
        self._rows = 0
        self._ready_until = -math.inf
        self.metrics = Metrics(lambda: self.ready, lambda: self._rows)

    @property
    def ready(self) -> bool:
        return time.monotonic() < self._ready_until

    def submit(self, queries: Sequence[Query]) -> Future[None]:
        """Done once each query has its prediction or its refusals."""
        request = _Request(queries)
        with self._changed:
            if not self.ready:
                raise _disconnected()
            if self._rows + len(queries) > MAX_WAITING:
                raise Unavailable("Too many requests are waiting. Try again shortly.")
            self._waiting.append(request)
            self._rows += len(queries)
            self._changed.notify()
        return request.done

    def work(
        self, links: Links, session: Session, after_batch: Callable[[], None] = lambda: None
    ) -> NoReturn:
        """Score until the links fail or the process is interrupted."""
        batch: list[_Request] = []
        try:
            while True:
                self._score(links, session, batch)
                after_batch()
                batch = self._next_batch()
        finally:
            with self._changed:
                self._ready_until, self._rows = -math.inf, 0
                batch += [r for r in self._waiting if r.done.set_running_or_notify_cancel()]
                self._waiting.clear()
            for request in batch:
                if not request.done.done():
                    request.done.set_exception(_disconnected())

    def _next_batch(self) -> list[_Request]:
        batch, room = [], protocol.MAX_ROWS
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, _HEARTBEAT)
            while self._waiting and len(self._waiting[0].queries) <= room:
                request = self._waiting.popleft()
                self._rows -= len(request.queries)
                if request.done.set_running_or_notify_cancel():
                    batch.append(request)
                    room -= len(request.queries)
        return batch

    def _score(self, links: Links, session: Session, batch: list[_Request]) -> None:
        queries, inputs = self._read(links.name, batch)
        self._ready_until = min(self._ready_until, time.monotonic() + _SILENCE)
        for party, verdicts in protocol.open_ids(links, [query.id for query in queries]).items():
            for query, verdict in zip(queries, verdicts, strict=True):
                if verdict is not Verdict.FOUND:
                    query.refusals[party] = verdict
        self._ready_until = time.monotonic() + max(self.timeout, _SILENCE)
        accepted = np.array([not query.refusals for query in queries], np.bool_)
        protocol.open_accepted(links, accepted)
        if len(rows := np.flatnonzero(accepted)):
            predictions = session.predict(inputs.take(rows))
            assert predictions is not None
            for row, prediction in zip(rows, predictions, strict=True):
                queries[row].prediction = prediction
            self.metrics.batch_rows.observe(len(rows))
        for request in batch:
            if not request.done.done():
                request.done.set_result(None)

    def _read(self, name: str, batch: list[_Request]) -> tuple[list[Query], Inputs]:
        """The queries that we can do our part of, and our inputs for them."""
        try:
            for request in batch:
                self.reader.parse_numbers([q.features for q in request.queries if q.features])
            return self._inputs(name, [query for request in batch for query in request.queries])
        except Exception as error:  # this is all local, so no value in a request may end the links
            if len(batch) == 1:
                unread = CoterieError("The model's rules cannot read these features. Check them.")
                batch[0].done.set_exception(error if isinstance(error, CoterieError) else unread)
                return self._inputs(name, [])
        # One request's bad value must not fail the others, nor be shown to them.
        each = [self._read(name, [request]) for request in batch]
        return [q for queries, _ in each for q in queries], Inputs.joined([i for _, i in each])

    def _inputs(self, name: str, queries: list[Query]) -> tuple[list[Query], Inputs]:
        known, stored, given = self.holdings.rows, [], []
        for query in queries:
            if query.features is not None:
                given.append(query)
            elif query.id in known:
                stored.append(query)
            else:
                query.refusals[name] = Verdict.UNKNOWN
        inputs = self.holdings.inputs.take(np.array([known[q.id] for q in stored], np.int64))
        if given:
            read = self.reader.inputs([q.id for q in given], [q.features or {} for q in given])
            inputs = Inputs.joined([inputs, read])
        # In the order asked, or partners could tell which ids are not read from our table.
        kept = [query for query in queries if not query.refusals]
        gathered = np.argsort([query.features is not None for query in kept], kind="stable")
        return kept, inputs.take(np.argsort(gathered))


def _disconnected() -> Unavailable:
    return Unavailable("Not all parties are connected. Try again shortly.")
