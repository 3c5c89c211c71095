"""Settings of the whole interpreter that work on the IR changes for a while."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_RECURSION_LIMIT = 10_000
"""Enough for the deepest nesting that the parser accepts, with a launch round every level."""

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Setting:
    """The first thread to need it changes it, and the last one puts it back."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        self._read, self._write = read, write
        self._users = 0
        self._before = None

    @contextmanager
    def held_at(self, value: Any) -> Iterator[None]:
        with _lock:
            if not self._users:
                self._before = self._read()
                self._write(value)
            self._users += 1
        try:
            yield
        finally:
            with _lock:
                self._users -= 1
                if not self._users and self._read() == value:
                    self._write(self._before)


_collector = _Setting(gc.isenabled, lambda is_on: gc.enable() if is_on else gc.disable())
_recursion = _Setting(sys.getrecursionlimit, sys.setrecursionlimit)


@contextmanager
def collector_paused() -> Iterator[None]:
    """The IR has no cycles, so the collector would walk a growing module many times in vain."""
    with _collector.held_at(False):
        yield


@contextmanager
def deep_recursion() -> Iterator[None]:
    with _recursion.held_at(max(sys.getrecursionlimit(), _RECURSION_LIMIT)):
        yield
