"""egglog's native module, loaded without the Python DSL, which takes ten times as long."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from eqsat.signals import signals_deferred

_NAME = "egglog.bindings"


def _load() -> ModuleType:
    package = None if _NAME in sys.modules else importlib.util.find_spec("egglog")
    folders = package and package.submodule_search_locations
    spec = importlib.machinery.PathFinder.find_spec(_NAME, folders) if folders else None
    if spec is None or spec.loader is None:
        return importlib.import_module(_NAME)
    module = importlib.util.module_from_spec(spec)
    # A later `import egglog` must find this copy: the native module can be set up only once.
    sys.modules[_NAME] = module
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from datetime import timedelta

    from egglog import bindings
else:
    # The native module panics if an exception interrupts the Python code that it runs.
    with signals_deferred():
        bindings = _load()


def seconds_of(span: timedelta) -> float:
    """A time from one of egglog's reports. 13.2 puts milliseconds in the field for microseconds."""
    from datetime import timedelta

    millisecond = timedelta(milliseconds=1)
    is_exact = bindings.RuleReport(None, millisecond, 0).search_and_apply_time == millisecond
    return span.total_seconds() if is_exact else span.seconds + span.microseconds / 1000


__all__ = ["bindings", "seconds_of"]
