"""egglog 13 in a forked process, such as a worker of `multiprocessing.Pool`.

It starts a thread when it is loaded, and waits for that thread whenever it frees an e-graph. A
forked process has no such thread and would wait for ever. So it keeps the e-graphs that it
inherited, and leaves its rules to a worker.
"""

from __future__ import annotations

import os
import threading
import weakref
from functools import cache

_FIRST_SAFE_RELEASE = 14

_owners: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_forking = threading.local()
_first_process = os.getpid()


def keep_across_forks(owner: object) -> None:
    _owners[id(owner)] = owner


def can_free_egraphs() -> bool:
    return os.getpid() == _first_process or _is_safe_release()


@cache
def _is_safe_release() -> bool:
    from importlib.metadata import version

    return int(version("egglog").partition(".")[0]) >= _FIRST_SAFE_RELEASE


def _hold_owners() -> None:
    """Python frees what other threads held before it calls `_abandon_owners`."""
    _forking.held = [ref() for ref in _owners.valuerefs()]


def _abandon_owners() -> None:
    if _forking.held:
        import ctypes

        # A reference that is never given back, not even when the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_forking.held))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_owners,
        after_in_parent=lambda: _forking.held.clear(),
        after_in_child=_abandon_owners,
    )
