"""A warm child process that runs one call at a time, so that a crash or a hang costs one call.

The standard pool cannot do this: it gives up every pending call when one process dies, it cannot
stop a call, and Dask's workers, being daemons, may not start it.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import IO, Any

from eqsat.signals import signals_deferred

# Ctrl-C reaches the whole process group, and it is the parent that answers it.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:];"
    "from eqsat.process import serve; serve()"
)
_PR_SET_PDEATHSIG = 1
_BROKEN = (EOFError, OSError, pickle.UnpicklingError)
"""What a pipe raises when its other end has died."""
_replies: IO[bytes]


class WorkerLost(BrokenExecutor):
    """The process that ran a call died. Other calls are not affected."""

    status = 0
    note: Any = None
    """The last that the call left."""


class TimedOut(WorkerLost):
    """A call took too long, and its process was killed."""


class Process:
    """Belongs to one thread. It starts with the first call, and again after it has died."""

    def __init__(self, environment: Mapping[str, str] = {}, is_quiet: bool = False) -> None:
        self._environment = environment
        self._errors = subprocess.DEVNULL if is_quiet else None
        self._child: subprocess.Popen[bytes] | None = None
        self._abandoned = False

    def call(self, request: bytes, seconds: float | None) -> bytes:
        """Run a pickled function. `unpack` reads the reply."""
        was_warm = self._child is not None
        try:
            return self._await_reply(self._hand_over(request), seconds)
        except _BROKEN:
            lost = self._bury()
        except BaseException:
            self.close()
            raise
        if was_warm and not self._abandoned:
            # It died while idle, so the call is not to blame.
            return self.call(request, seconds)
        raise lost

    def _await_reply(self, replies: IO[bytes], seconds: float | None) -> bytes:
        start, note = time.monotonic(), None
        timer = threading.Timer(min(seconds or 0, threading.TIMEOUT_MAX), self._kill)
        if seconds is not None:
            timer.start()
        try:
            while not isinstance(message := pickle.load(replies), bytes):
                note = message
            return message
        except _BROKEN:
            lost = self._bury()
            if seconds is not None and time.monotonic() - start >= seconds:
                lost = TimedOut(f"timed out after {seconds:g} s")
            lost.note = note
            raise lost from None
        finally:
            if seconds is not None:
                timer.cancel()
                timer.join()

    def abandon(self) -> None:
        """End the call in progress, from any thread."""
        self._abandoned = True
        if child := self._child:
            # The call may have a process of its own to end.
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)
        self._kill()

    def close(self) -> None:
        if self._child is not None:
            self._bury()

    def _hand_over(self, request: bytes) -> IO[bytes]:
        """Wait until the child has taken the call up, so that start-up is not timed."""
        if self._child is None:
            command = [sys.executable, "-c", _START, *map(str, sys.path)]
            with signals_deferred():
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    env={**os.environ, **self._environment},
                )
        if self._abandoned:
            raise EOFError
        assert self._child.stdin and self._child.stdout
        _send(self._child.stdin, request)
        pickle.load(self._child.stdout)
        return self._child.stdout

    def _kill(self) -> None:
        if child := self._child:
            child.kill()

    def _bury(self) -> WorkerLost:
        child, self._child = self._child, None
        if child is None:
            return WorkerLost("the worker process could not be started")
        with suppress(OSError), child:
            child.kill()
        status = child.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        lost = WorkerLost(f"the worker process died ({cause})")
        lost.status = status
        return lost


def unpack(reply: bytes) -> Any:
    """What the call returned. What it raised is raised again."""
    returned, value = pickle.loads(reply)
    if not returned:
        raise value
    return value


def leave_note(note: tuple[object, ...] | None) -> None:
    """From inside a call: what the parent is to know if this process dies."""
    _send(_replies, note)


def serve() -> None:
    """The child's loop. Standard input and output carry the calls; stray prints go to stderr."""
    global _replies
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _end_with_parent()
    # The IR has no cycles, so collecting often only costs time.
    gc.set_threshold(200_000, 50, 100)
    requests, _replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(*_BROKEN, KeyboardInterrupt):
        while True:
            _send(_replies, _answer(pickle.load(requests)))
    os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        try:
            function = pickle.loads(request)
        finally:
            _send(_replies, b"")
        return pickle.dumps((True, function()))
    except Exception as error:
        import traceback

        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        try:
            reply = pickle.dumps((False, error))
            pickle.loads(reply)
        except Exception:
            return pickle.dumps((False, RuntimeError(f"{type(error).__name__}: {error}")))
        return reply


def _end_with_parent() -> None:
    """Linux ends the child at once, even inside egglog. Elsewhere it finishes its call first."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
