"""Parameter-server workers as Ray actors.

Ray moves rows and pickled code in the clear, so a cluster must stay inside one party.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from threadpoolctl import threadpool_limits

from coterie.errors import CoterieError
from coterie.learn.paramserv.worker import Place, Push, Task, Worker, blamed
from coterie.workers import cores

ATTEMPTS = 4  # at one task; a task that kills every worker must not be tried for ever


class _Actor:
    def __init__(self, team: list[Any], index: int, threads: int) -> None:
        """The team's reference is in a list, or Ray would fetch it here and hide any error."""
        self._team, self._index, self._threads = team[0], index, threads
        self._worker: Worker | None = None

    def work(self, task: Task | None) -> Push | None:
        if self._worker is None:
            self._worker = ray.get(self._team)[self._index]
            threadpool_limits(min(self._threads, cores()))
        return task and self._worker.work(task)


class _Actors:
    def __init__(self, workers: Sequence[Worker]) -> None:
        try:
            self._team = ray.put(list(workers))  # together, so that their rows are stored once
        except TypeError as error:
            raise CoterieError(
                f"Ray cannot send the functions or the dataset to its workers: {error}. "
                "Create locks, files and connections inside the functions."
            ) from None
        self._threads = max(int(ray.cluster_resources().get("CPU", 1)) // len(workers), 1)
        # They reserve no cores, so that they cannot wait for ever on a small or busy cluster.
        self._kind = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_Actor)
        self._actors = [self._spawn(worker.index) for worker in workers]
        self._running: dict[Any, tuple[int, Any, int]] = {}
        self._stored: tuple[Task | None, Any] = None, None

    def warm_up(self) -> None:
        for worker in range(len(self._actors)):
            self._send(worker, None)
        while self._running:
            self.wait()

    def start(self, worker: int, task: Task) -> None:
        if task is not self._stored[0]:  # a round's workers share one copy of the model
            self._stored = task, ray.put(task)
        self._send(worker, self._stored[1])

    def wait(self) -> Push:
        while True:
            (done,), _ = ray.wait(list(self._running))
            worker, task, attempt = self._running.pop(done)
            try:
                push: Push = ray.get(done)
                return push
            except ray.exceptions.RayTaskError as error:
                raise blamed(error.cause, worker) from error
            except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
                if attempt == ATTEMPTS:
                    raise CoterieError(
                        f"Worker {worker} died {attempt} times at the same batches. Look for a "
                        "crash in the functions, or give it more memory."
                    ) from error
                ray.kill(self._actors[worker])
                self._actors[worker] = self._spawn(worker)
                self._send(worker, task, attempt + 1)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def _spawn(self, worker: int) -> Any:
        return self._kind.remote([self._team], worker, self._threads)

    def _send(self, worker: int, task: Any, attempt: int = 1) -> None:
        self._running[self._actors[worker].work.remote(task)] = worker, task, attempt


@contextmanager
def ray_workers(workers: Sequence[Worker], address: str | None) -> Iterator[Place]:
    with connected(address):
        place = _Actors(workers)
        try:
            place.warm_up()
            yield place
        finally:
            place.close()


@contextmanager
def connected(address: str | None = None) -> Iterator[None]:
    """To the cluster at `address`; else to the Ray already in use, or to a new local instance."""
    if ray.is_initialized():
        if address not in (None, ray.get_runtime_context().gcs_address):
            raise CoterieError("Ray is already connected. Leave out address, or shut Ray down.")
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        stack.callback(ray.shutdown)
        if address in (None, "local"):
            _start_private_instance(stack)
        else:
            try:
                ray.init(address, logging_level="ERROR")
            except (ConnectionError, ValueError) as error:
                raise CoterieError(
                    f"Cannot reach Ray at {address}: {error}. Check the address and the cluster."
                ) from None
        yield


def _start_private_instance(stack: ExitStack) -> None:
    # Ray's name for single-machine mode, in which it uses loopback alone.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # workers import what the caller can
    # With the dashboard and statistics off, Ray still starts a process that asks cloud metadata
    # services where it runs. No option prevents that, and nothing here needs the process.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init("local", num_cpus=cores(), include_dashboard=False, logging_level="ERROR")
