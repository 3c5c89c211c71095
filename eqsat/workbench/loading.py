"""Loading a user's rule files as a run would, without a program to run them on."""

from __future__ import annotations

from eqsat.engine.database import warm_database
from eqsat.engine.rulefiles import RuleFile, RuleOptions, built_in_files
from eqsat.engine.views import SCHEMAS, View, borrowed, declared, files_in
from eqsat.ir.core import Module, Operation
from eqsat.passes.job import Settings
from eqsat.passes.pipeline import SATURATE, load_pass, passes_declaring
from eqsat.passes.runner import Runner
from eqsat.passes.saturate import value_files

_EMPTY = Module(Operation("builtin.module"))


def compiled(options: RuleOptions) -> dict[View, list[RuleFile]]:
    """For each view that the user's files are in, all that is loaded. Raises at a mistake."""
    loaded: dict[View, list[RuleFile]] = {}
    if files_in("value", options):
        loaded["value"] = value_files(options)
    if files_in("statement", options):
        loaded["statement"] = Runner([load_pass(SATURATE)], _EMPTY, Settings(options)).files
    for files in loaded.values():
        warm_database(files, options.disabled)
    return loaded


def passes_named(options: RuleOptions) -> list[str]:
    """The passes that fill the tables which the user's rules read, or else `-eqsat-saturate`."""
    schema = declared(built_in_files(SCHEMAS["statement"], options))
    missing = borrowed(files_in("statement", options)) - schema
    return passes_declaring(missing, _EMPTY, options) or [SATURATE]
