"""Workers as threads, which share the model without copying it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread

from threadpoolctl import ThreadpoolController

from coterie.learn.paramserv.worker import Place, Push, Task, Worker, blamed, cores_each


class _Threads:
    def __init__(self, count: int) -> None:
        self.tasks = [SimpleQueue[Task | None]() for _ in range(count)]
        self.pushes = SimpleQueue[Push | BaseException]()

    def start(self, worker: int, task: Task) -> None:
        self.tasks[worker].put(task)

    def wait(self) -> Push:
        if isinstance(push := self.pushes.get(), BaseException):
            raise push
        return push

    def serve(self, worker: Worker, pools: ThreadpoolController) -> None:
        try:
            # OpenMP's limit belongs to each thread, unlike that of BLAS.
            pools.select(user_api="openmp").limit(limits=cores_each(len(self.tasks)))
            while (task := self.tasks[worker.index].get()) is not None:
                self.pushes.put(worker.work(task))
        except BaseException as error:
            self.pushes.put(blamed(error, worker.index))


@contextmanager
def local_workers(workers: Sequence[Worker]) -> Iterator[Place]:
    place, pools = _Threads(len(workers)), ThreadpoolController()
    threads = [Thread(target=place.serve, args=(one, pools), daemon=True) for one in workers]
    with pools.limit(limits=cores_each(len(workers))):
        for thread in threads:
            thread.start()
        try:
            yield place
        finally:
            for worker in workers:
                worker.cancelled = True
                place.tasks[worker.index].put(None)
            for thread in threads:
                thread.join()
    while not place.pushes.empty():  # a straggler may have failed after the last round
        place.wait()
