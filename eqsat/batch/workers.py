"""The executor behind `batch` and `fuzz`: warm processes, here or on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from eqsat.batch.cluster import ClusterWorkers
from eqsat.process import Process, unpack

_Result = TypeVar("_Result")


def open_workers(
    jobs: int | None = None, scheduler: str | None = None, timeout: float | None = None
) -> Workers:
    """`jobs` local processes, by default one for each core, or the workers of a Dask scheduler.

    A call whose process dies or times out raises `WorkerLost`, and the others go on. `size` says
    how many can run at once. Leaving the `with` block ends whatever is still pending.
    """
    if (jobs is not None and jobs < 1) or (timeout is not None and not timeout > 0):
        raise ValueError("jobs and timeout must be above 0")
    if scheduler is not None:
        return ClusterWorkers(scheduler, timeout)
    return _LocalWorkers(_cores() if jobs is None else jobs, timeout)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _LocalWorkers(Executor):
    """Each thread waits on a process of its own."""

    def __init__(self, jobs: int, timeout: float | None) -> None:
        self.size = jobs
        self._timeout = timeout
        self._processes = [Process() for _ in range(jobs)]
        self._unclaimed = [*self._processes]
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(jobs, "eqsat-worker", self._claim)

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        return self._threads.submit(self._call, pickle.dumps(partial(fn, *args, **kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for process in self._processes:
            process.abandon()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            process.close()

    def _claim(self) -> None:
        self._own.process = self._unclaimed.pop()

    def _call(self, request: bytes) -> Any:
        return unpack(self._own.process.call(request, self._timeout))


Workers = _LocalWorkers | ClusterWorkers
