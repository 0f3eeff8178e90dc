"""Serve as one party until interrupted, and join the others again whenever a link is lost."""

import gc
import itertools
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from coterie.app import dealing, party
from coterie.app.audit.entries import SERVING_LOG
from coterie.app.audit.inputs import digest_of
from coterie.app.audit.trail import Trail
from coterie.app.job import Job
from coterie.app.plan import Plan, check_identity
from coterie.app.serving import disclosure, protocol
from coterie.app.serving.caps import Caps, Ledger
from coterie.app.serving.desk import Desk
from coterie.app.serving.gate import read_token
from coterie.app.serving.holdings import Holdings, find_model, load_holdings
from coterie.app.serving.http import make_api
from coterie.app.serving.stopping import stopping_between_batches
from coterie.app.terminal import say, show_disclosure
from coterie.disclosure import CAVEAT, Disclosure
from coterie.errors import CoterieError
from coterie.learn.models import Session
from coterie.net.links import Links
from coterie.net.pipe import PeerStopped
from coterie.net.roster import split_address

LEDGER = "queries.sqlite"
_BATCHES_AN_ENTRY = 2048  # all parties count alike, and so swap their logs' heads together
_PAUSE, _LONGEST_PAUSE = 0.2, 10.0  # seconds between attempts to connect
_MAX_CONNECTIONS = 1_000
_Hook = Callable[[], None]


@dataclass(frozen=True)
class Server:
    job: Job
    name: str
    out: Path
    key: Path | None
    listen: str | None
    model: str | None
    table: str | None
    caps: Caps
    http: str
    token_file: Path | None
    timeout: float

    def run(self) -> None:
        job = self.job
        job.require_party(self.name)
        if self.name == job.dealer:
            self._show(dealing.serving())
            return self._stay_linked(self._deal, {})
        host, port = split_address(self.http, lowest_port=0)
        token = read_token(self.token_file, host)
        folder = find_model(job, self.name, self.out, self.model)
        holdings = load_holdings(job, self.name, folder, self.table)
        model = holdings.model
        gc.freeze()  # or each full collection walks the table's ids while requests wait
        say(f"Model {folder}; table {holdings.source.path}, {len(holdings.rows):,} rows.")
        told = disclosure.serving(model, self.caps)
        if job.dealer and model.on_shares:
            told += dealing.served_by(job.dealer)
        self._show(told, linked=not model.horizontal_)
        inputs = {"model": digest_of(folder), "table": digest_of(job.locate(holdings.source.path))}
        if not model.holds_label_:
            with closing(Ledger(self.out / self.name / LEDGER, self.caps)) as ledger:
                return self._stay_linked(partial(self._answer, holdings, ledger), inputs)
        desk = Desk(holdings, self.timeout)
        with _listening(make_api(desk, token), host, port):
            if model.horizontal_:
                alone = Links(self.name, {})
                desk.work(alone, _begin(alone, holdings))
            return self._stay_linked(partial(self._lead, desk), inputs)

    def _show(self, told: Disclosure, linked: bool = True) -> None:
        job = self.job
        if linked:
            show_disclosure("Connecting", Plan(job, self.name).connecting)
            if job.dealer and job.parties[job.dealer].address:
                told += disclosure.relayed_by(job.dealer)
        show_disclosure(f"What you, {self.name}, reveal and learn by serving", told)
        say(f"\n{CAVEAT}\n", "italic")

    def _deal(self, after_batch: _Hook) -> None:
        _log("Ready.")
        party.serve()

    def _lead(self, desk: Desk, after_batch: _Hook) -> None:
        with party.with_dealer(self.job.dealer) as links:
            desk.work(links, _begin(links, desk.holdings), after_batch)

    def _answer(self, holdings: Holdings, ledger: Ledger, after_batch: _Hook) -> None:
        with party.with_dealer(self.job.dealer) as links:
            session = _begin(links, holdings)
            while True:
                protocol.answer(links, holdings, session, ledger)
                after_batch()

    def _stay_linked(self, work: Callable[[_Hook], None], inputs: dict[str, str]) -> None:
        check_identity(self.job, self.name, self.key)
        _log(f"Waiting for {', '.join(name for name in self.job.parties if name != self.name)}.")
        pause = _PAUSE
        while True:
            try:
                with party.linked(self.job.path, self.name, self.key, math.inf, self.listen):
                    party.all_links().agree({"the command": "serve"})
                    with self._audited(inputs) as after_batch:
                        work(after_batch)
            except PeerStopped as error:
                _log(f"Lost {error.peer}. Reconnecting.")
                pause = _PAUSE
            except CoterieError as error:  # such as another model, while parties upgrade in turn
                _log(f"Cannot serve yet: {error}")
                pause = min(2 * pause, _LONGEST_PAUSE)
            time.sleep(pause)

    @contextmanager
    def _audited(self, inputs: dict[str, str]) -> Iterator[_Hook]:
        """Yields what to do after each batch.

        One connection is one run in the log. A dealer sees no batches, so it is no witness.
        """
        job, batches = self.job, itertools.count()
        witnesses = () if self.name == job.dealer else job.data_parties
        path, credentials = self.out / self.name / SERVING_LOG, party.current_credentials()
        trail = Trail(path, party.all_links(), credentials, witnesses)

        def after_batch() -> None:
            stop_if_asked()
            if not next(batches) % _BATCHES_AN_ENTRY:
                trail.settle()
                trail.begin("serve", "serve")

        with trail.run(job.digest(), inputs), stopping_between_batches() as stop_if_asked:
            trail.begin("serve", "serve")
            yield after_batch


def _begin(links: Links, holdings: Holdings) -> Session:
    session = protocol.begin(links, holdings)
    _log("Ready.")
    return session


@contextmanager
def _listening(api: FastAPI, host: str, port: int) -> Iterator[None]:
    """HTTP gets a thread, since only the main one can be interrupted while it waits on a link."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise CoterieError(
            f"Cannot offer the API at {host}, port {port}: {error.strerror}. Choose another --http."
        ) from None
    # Connections inherit this. Without it, each response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        api,
        log_level=logging.ERROR,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="coterie-http")
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    _log(f"The API is at http://{shown}:{listener.getsockname()[1]}")
    with listener:
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _log(text: str) -> None:
    say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")
