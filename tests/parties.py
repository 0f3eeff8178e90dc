"""The in-memory twin of the real links: each party is a thread."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations

from coterie.errors import PeerError
from coterie.mpc.dealer import deal, dismiss
from coterie.net.channel import Channel
from coterie.net.links import Links

DEALER = "notary"


class MemoryPipe:
    def __init__(self, outbox, inbox, failed, peer, record):
        self.outbox, self.inbox, self.failed = outbox, inbox, failed
        self.peer, self.record = peer, record

    def put(self, frame):
        if self.record is not None:
            self.record.append(frame)
        self._wait(lambda: self.outbox.put(frame, timeout=0.05))

    def get(self):
        return self._wait(lambda: self.inbox.get(timeout=0.05))

    def _wait(self, attempt):
        while True:
            try:
                return attempt()
            except (queue.Empty, queue.Full):
                if self.failed.is_set():
                    raise PeerError(self.peer, "failed") from None


def run_parties(work, traffic=None, dealer=False):
    """Run {name: function(links)}; return {name: result}, or raise the first failure.

    `traffic`, a dict, collects the frames sent, under (sender, receiver). With `dealer`, one more
    party serves the others.
    """
    if dealer:
        dealt = {name: partial(_with_dealer, task) for name, task in work.items()}
        results = run_parties(dealt | {DEALER: lambda links: deal(links.dealt_by(DEALER))}, traffic)
        return {name: results[name] for name in work}
    queues = {pair: queue.Queue(2) for pair in permutations(work, 2)}
    failed, errors = threading.Event(), []

    def pipe(name, peer):
        record = None if traffic is None else traffic.setdefault((name, peer), [])
        return MemoryPipe(queues[name, peer], queues[peer, name], failed, peer, record)

    def play(name):
        links = Links(
            name, {peer: Channel(pipe(name, peer), peer) for peer in work if peer != name}
        )
        try:
            return work[name](links)
        except BaseException as error:
            errors.append(error)
            failed.set()

    with ThreadPoolExecutor(len(work)) as pool:
        results = dict(zip(work, pool.map(play, work), strict=True))
    if errors:
        raise errors[0]
    return results


def _with_dealer(task, links):
    links = links.dealt_by(DEALER)
    result = task(links)
    dismiss(links)
    return result


def run_pair(left, right, traffic=None):
    """Run left(channel) against right(channel); return both results."""
    work = {
        "left": lambda links: left(links.channels["right"]),
        "right": lambda links: right(links.channels["left"]),
    }
    return tuple(run_parties(work, traffic).values())
