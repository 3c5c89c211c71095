"""Keeps egglog 13 usable in a forked process, such as a worker of `multiprocessing.Pool`.

It starts a thread when it is loaded, and waits for that thread whenever it frees an e-graph. A
forked process has no such thread and would wait for ever. So it frees no e-graph that it inherited,
and makes its own with a second copy of the native module, which starts a new thread.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import struct
import threading
import weakref
from types import ModuleType
from typing import BinaryIO, Protocol

from eqsat.engine.native import bindings
from eqsat.ir.diagnostics import Location, error_at

_FIRST_SAFE_RELEASE = 14
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


class Owner(Protocol):
    """What holds an e-graph. A fork leaves it broken in the child."""

    broken: bool


_owners: weakref.WeakValueDictionary[int, Owner] = weakref.WeakValueDictionary()
_forking = threading.local()
_lock = threading.Lock()
_usable: ModuleType | None = bindings


def bindings_for(owner: Owner) -> ModuleType:
    """The native module with which `owner` can make an e-graph in this process."""
    global _usable
    _owners[id(owner)] = owner
    with _lock:
        if _usable is None:
            from importlib.metadata import version

            is_safe = int(version("egglog").partition(".")[0]) >= _FIRST_SAFE_RELEASE
            _usable = bindings if is_safe else _second_copy()
        return _usable


def _second_copy() -> ModuleType:
    """The dynamic loader sets a file up only once, so the copy needs a file of its own."""
    import tempfile

    name = "eqsat_forked.bindings"
    try:
        with open(bindings.__file__, "rb") as file, tempfile.NamedTemporaryFile() as copy:
            copy.write(_loaded_part(file))
            copy.flush()
            loader = importlib.machinery.ExtensionFileLoader(name, copy.name)
            spec = importlib.machinery.ModuleSpec(name, loader, origin=copy.name)
            module = importlib.util.module_from_spec(spec)
            loader.exec_module(module)
    except (OSError, ImportError) as error:
        message = f"egglog 13 cannot be loaded again in this forked process: {error}"
        help = "start workers with the method 'spawn', or set TMPDIR to a folder that can hold code"
        raise error_at(Location("eqsat"), message, help) from None
    return module


def _loaded_part(file: BinaryIO) -> bytes:
    """The library up to the end of its last segment. Most of the file is debugging symbols."""
    header, end = file.read(64), -1
    if header.startswith(_ELF64_LITTLE_ENDIAN):
        table, entry_size, entries = struct.unpack_from("<32xQ14xHH", header)
        file.seek(table)
        segments = [struct.unpack_from("<8xQ16xQ", file.read(entry_size)) for _ in range(entries)]
        end = max(offset + size for offset, size in segments)
    file.seek(0)
    return file.read(end)


def _hold_owners() -> None:
    """Python frees what other threads held before it calls `_abandon_owners`."""
    _forking.held = [owner for ref in _owners.valuerefs() if (owner := ref()) is not None]


def _release_owners() -> None:
    _forking.held = []


def _abandon_owners() -> None:
    global _lock, _usable
    _lock, _usable = threading.Lock(), None
    if _forking.held:
        import ctypes

        for owner in _forking.held:
            owner.broken = True
        # A reference that is never given back, not even when the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_forking.held))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_owners, after_in_parent=_release_owners, after_in_child=_abandon_owners
    )
