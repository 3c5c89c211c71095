"""Workers on a Dask cluster. Each of Dask's threads passes its calls on to a warm process."""

from __future__ import annotations

import logging
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

from eqsat.batch.version import version
from eqsat.ir.diagnostics import EqsatError, Location, error_at
from eqsat.process import Process, WorkerLost, unpack

_Result = TypeVar("_Result")

_RECOUNT_SECONDS = 2.0
_own = threading.local()


class ClusterWorkers(Executor):
    def __init__(self, address: str, timeout: float | None) -> None:
        self._address = address
        self._timeout = timeout
        self._threads = 0
        self._recount_at = 0.0
        self._client = _connect(address)
        self._executor = self._client.get_executor(pure=False)
        try:
            self._check_workers()
        except BaseException:
            self.shutdown()
            raise

    @property
    def size(self) -> int:
        """Workers may join and leave during a run."""
        if time.monotonic() > self._recount_at:
            self._threads = sum(self._ask(self._client.nthreads).values())
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
        return max(1, self._threads)

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        # As bytes, the call is not searched by Dask for keys and tasks, nor read by a worker of
        # another version.
        request = pickle.dumps(partial(fn, *args, **kwargs))
        remote = self._ask(self._executor.submit, _call, version(), request, self._timeout)
        local: Future[_Result] = Future()
        local.add_done_callback(lambda _: remote.cancel())
        remote.add_done_callback(partial(self._deliver, local))
        return local

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Closing a client that has lost its scheduler logs a traceback.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        try:
            self._client.close()
        finally:
            log.disabled = was_disabled

    def _check_workers(self) -> None:
        versions = self._ask(self._client.run, version, on_error="return")
        for worker, found in versions.items():
            if found != version():
                raise _mismatch(worker, version(), found)
        if not versions:
            print(f"{self._address}: waiting for a worker to join", file=sys.stderr)

    def _ask(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        from distributed import KilledWorker

        try:
            return method(*args, **kwargs)
        except (WorkerLost, EqsatError):
            raise
        except KilledWorker:
            raise WorkerLost("every Dask worker that took it up died") from None
        except Exception as error:
            is_connected = self._client.status == "running" and str(error)
            cause = " ".join(str(error).split()) if is_connected else "the connection was lost"
            raise error_at(Location(self._address), f"the Dask cluster failed: {cause}") from None

    def _deliver(self, local: Future[Any], remote: Future[bytes]) -> None:
        if local.set_running_or_notify_cancel():
            try:
                local.set_result(unpack(self._ask(remote.result)))
            except Exception as error:
                local.set_exception(error)


def _connect(address: str) -> Any:
    here = Location(address or "--scheduler")
    try:
        import distributed
    except ImportError:
        raise error_at(here, "a scheduler needs Dask", "pip install 'eqsat[dask]'") from None
    if not address.strip():
        # Dask would start a cluster of its own.
        raise error_at(here, "the scheduler's address is empty")
    client: Any = distributed.Client
    try:
        return client(address, set_as_default=False, name="eqsat")
    except Exception as error:
        raise error_at(here, f"cannot reach a Dask scheduler: {error}") from None


def _mismatch(worker: str, wanted: str, found: object) -> EqsatError:
    has = f"has eqsat {found}" if isinstance(found, str) else f"cannot load eqsat ({found})"
    message = f"this Dask worker {has}, but the client has {wanted}"
    return error_at(Location(worker), message, "install one version everywhere; restart the worker")


def _call(wanted: str, request: bytes, seconds: float | None) -> bytes:
    """Runs on a thread of a Dask worker, which may have joined after the first check."""
    if version() != wanted:
        from distributed import get_worker

        raise _mismatch(get_worker().address, wanted, version())
    process: Process = _own.__dict__.setdefault("process", Process())
    return process.call(request, seconds)
