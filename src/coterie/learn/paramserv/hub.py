"""Rounds across parties without the secure sum: one site runs the server, and all are its workers.

Semi-honest. That site sees every push and every row count. The others see the model whenever they
pull it, so under asp they can work out what was pushed in between.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue

import numpy as np

from coterie.crypto.secure_sum import SecureSum
from coterie.learn.paramserv.server import Server
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Epoch, State
from coterie.learn.paramserv.wire import model_from, recv_model, send_model
from coterie.learn.paramserv.worker import Functions, Push, Task, Worker
from coterie.net.links import Links

_MOST = 1 << 40  # rows, or pushes
_Order = tuple[int, int] | None  # an epoch and a group, or the end of an epoch


class _Sites:
    """The server's place, with a thread for each site that is at work."""

    def __init__(self, links: Links, own: Worker, pool: ThreadPoolExecutor, models: bool) -> None:
        self._links, self._own, self._pool, self._models = links, own, pool, models
        self._latest: dict[int, Future[Push]] = {}
        self._done = SimpleQueue[Future[Push]]()
        self.own_pushes: list[tuple[int, float]] = []

    def start(self, worker: int, task: Task) -> None:
        self._latest[worker] = self._pool.submit(self._work, worker, task)
        self._latest[worker].add_done_callback(self._done.put)

    def wait(self) -> Push:
        return self._done.get().result()

    def settle(self) -> None:
        """Free the channels. Pushes that arrive meanwhile are kept for the next epoch."""
        for future in wait(self._latest.values()).done:
            future.result()

    def _work(self, worker: int, task: Task) -> Push:
        if worker == self._own.index:
            push = self._own.work(task)
            self.own_pushes.append((push.rows, push.seconds))
            return push
        channel = self._links.channels[self._links.parties[worker]]
        channel.send_json("task", (task.epoch, task.group), _Order)  # type: ignore[arg-type]
        send_model(channel, task.model)
        if not (rows := channel.recv_count("rows", _MOST)):
            raise channel.refusal("rows")
        return Push(worker, recv_model(channel, task.model, part=not self._models), rows, 0.0)


class HubRounds:
    def __init__(
        self,
        links: Links,
        sums: SecureSum,
        worker: Worker,
        rows: int,
        functions: Functions,
        options: Options,
        state: State,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._links, self._sums, self._worker, self._state = links, sums, worker, state
        self._place = _Sites(links, worker, pool, options.combine == "models")
        if links.name != links.orderer:
            for count in rows, worker.groups:
                links.channels[links.orderer].send_count("size", count)
            return
        sizes = {links.name: [rows, worker.groups]}
        for site, channel in links.channels.items():
            sizes[site] = [channel.recv_count("size", _MOST) for _ in range(2)]
            if not all(sizes[site]):
                raise channel.refusal("size")
        counts, groups = np.array([sizes[site] for site in links.parties]).T
        weights = (counts / counts.mean()).tolist() if options.weighted else [1.0] * len(counts)
        unbalanced = options.balance == "none" and options.scheme in ("keep", "shuffle")
        if options.weighted and unbalanced and options.combine != "sum":
            weights = []  # a larger site already pushes more rows, as a local worker does
        self._server = Server(self._place, groups.tolist(), functions, options, state, weights)

    def run_epoch(self) -> Epoch:
        links, state, began = self._links, self._state, time.perf_counter()
        record, own = Epoch(len(state.history) + 1, sites=links.parties), self._place.own_pushes
        if links.name == links.orderer:
            served = self._server.run_epoch()
            self._place.settle()
            tally = np.array([served.updates, served.discarded, *state.pushes], np.uint64)
            for channel in links.channels.values():
                channel.send_json("task", None, _Order)  # type: ignore[arg-type]
                channel.send("tally", tally)
        else:
            self._work_until_told(own)
            tally = links.channels[links.orderer].recv("tally", np.uint64, 2 + len(links.parties))
        record.updates, record.discarded, *state.pushes = tally.tolist()
        state.model = model_from(links, links.orderer, state.model)
        record.rows, record.compute = sum(r for r, _ in own), sum(s for _, s in own)
        own.clear()
        record.seconds = time.perf_counter() - began
        record.waiting = max(record.seconds - record.compute, 0.0)
        return record

    def open_vote(self, own: bool) -> bool:
        with self._sums.about("vote"):
            return bool(self._sums.open_any(np.array([own]))[0])

    def _work_until_told(self, done: list[tuple[int, float]]) -> None:
        hub = self._links.channels[self._links.orderer]
        order: _Order
        while order := hub.recv_json("task", _Order):  # type: ignore[arg-type]
            if order[0] < 0 or not 0 <= order[1] < self._worker.groups:
                raise hub.refusal("task")
            push = self._worker.work(Task(recv_model(hub, self._state.model), *order))
            hub.send_count("rows", push.rows)
            send_model(hub, push.arrays)
            done.append((push.rows, push.seconds))
