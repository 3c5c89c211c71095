"""Signals that arrive at a bad moment. Only the main thread gets them, so others need no care."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Ended(BaseException):
    pass


@contextmanager
def handling(numbers: Iterable[int], handler: Any) -> Iterator[None]:
    """Use `handler` for a while. A signal that is ignored stays so."""
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Ctrl-C and a request to end take effect when the block is done."""
    arrived: list[int] = []
    try:
        with handling([signal.SIGINT, *_ENDING], lambda number, _: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """A signal that would end the process at once first runs the block's clean-up."""

    def unwind(number: int, _: object) -> None:
        raise _Ended(number)

    try:
        with handling([n for n in _ENDING if signal.getsignal(n) == signal.SIG_DFL], unwind):
            yield
    except _Ended as ended:
        signal.raise_signal(ended.args[0])
        raise
