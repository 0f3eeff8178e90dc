"""A party's row-wise work as tasks on its own Ray cluster.

Tasks hold the party's binned columns or its one-time secrets. Ray moves them in the clear, so a
cluster must stay inside one party.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import ray

from coterie import workers
from coterie.errors import CoterieError
from coterie.interop.ray import ATTEMPTS, connected

T = TypeVar("T")

_MOST_AHEAD = 64  # tasks, whose arguments and results wait in Ray's memory


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


class Cluster:
    grain = 16

    def __init__(self) -> None:
        if not (cores := int(ray.cluster_resources().get("CPU", 0))):
            raise CoterieError("The Ray cluster has no cores. Start a worker node first.")
        self._ahead = min(2 * cores, _MOST_AHEAD)
        self._remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_call)

    def keep(self, value: object) -> Any:
        return ray.put(value)

    def map(self, function: Callable[..., T], tasks: workers.Tasks) -> Iterator[T]:
        started = (self._remote.remote(function, *task) for task in tasks)
        for result in workers.ahead(started, self._ahead):
            try:
                yield ray.get(result)
            except ray.exceptions.RayError as error:
                raise CoterieError(
                    f"A task on the Ray cluster failed: {_last_line(error)} Check that every node "
                    "has the same version of Coterie and enough memory."
                ) from error


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1].rstrip(".") + "."


@contextmanager
def sharded(address: str | None) -> Iterator[None]:
    on_stop = signal.getsignal(signal.SIGTERM)
    with connected(address):
        if on_stop is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_stop)  # Ray's would exit without telling the partners
        token = workers.cluster.set(Cluster())
        try:
            yield
        finally:
            workers.cluster.reset(token)
