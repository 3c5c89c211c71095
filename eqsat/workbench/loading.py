"""Loading a user's rule files as a run would, without a program to run them on."""

from __future__ import annotations

from typing import Any

from eqsat.egraph.placement import placement_files
from eqsat.egraph.rulefiles import RuleFile, RuleOptions, all_files, built_in_files
from eqsat.egraph.running import require_compiling
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.views import (
    SCHEMAS,
    View,
    borrowed,
    claimed,
    declared,
    files_in,
    with_foundations,
)
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.partition.offers import rule_files
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.registry import SATURATE, load_pass, names_of_passes, passes_declaring
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.targets.tpu.passes.saturate import value_files

_EMPTY = Module(Operation("builtin.module"))


def rerun(settings: Settings, statistics: Statistics | None, **rules: Any) -> Settings:
    """Settings for a run of a tool's own, whose messages and figures are not the user's."""
    options = settings.rules._replace(**rules)
    return Settings(options, settings.ops, settings.limits, statistics, settings.host_mesh)


def compiled(options: RuleOptions) -> dict[View, list[RuleFile]]:
    """For each view that the user's files are in, all that is loaded. Raises at a mistake."""
    loaded: dict[View, list[RuleFile]] = {}
    if files_in("value", options):
        loaded["value"] = value_files(options)
    if files_in("statement", options):
        module = _EMPTY.replace(syntax=era_named(options))
        loaded["statement"] = Runner([load_pass(SATURATE)], module, Settings(options)).files
    if files_in("placement", options):
        loaded["placement"] = placement_files(rule_files(Options("free"), options), options)
    for files in loaded.values():
        require_compiling(files, options.disabled)
    return loaded


def compiled_in_place(file: RuleFile, options: RuleOptions) -> list[RuleFile]:
    """The same for a file in the folder of built-in rules."""
    files = with_foundations(file, options)
    require_compiling(files, options.disabled)
    return files


def require_loadable(options: RuleOptions) -> None:
    """Raise at a mistake in the user's files, or in those that `--rules-dir` has changed."""
    if options.directory is not None:
        shipped = {file.text for file in all_files(RuleOptions())}
        for file in all_files(options._replace(files=())):
            if file.text not in shipped:
                compiled_in_place(file, options)
        built_in_files(SCHEMAS["statement"], options)
    compiled(options)


def passes_named(options: RuleOptions) -> list[str]:
    """The passes that fill the tables which the user's rules read, or else `-eqsat-saturate`."""
    schema = declared(built_in_files(SCHEMAS["statement"], options))
    missing = borrowed(files_in("statement", options)) - schema
    module = _EMPTY.replace(syntax=era_named(options))
    return passes_declaring(missing, module, options) or [SATURATE]


def era_named(options: RuleOptions) -> Syntax | None:
    """2020, if the user's statement rules read a table that only the passes of 2020 have."""
    if not (missing := borrowed(files_in("statement", options))):
        return None
    now, then = (
        set[str]().union(*names_of_passes(_EMPTY.replace(syntax=era), options).values())
        for era in (None, 2020)
    )
    return 2020 if missing & (then - now) else None


def clashes(options: RuleOptions) -> dict[str, list[str]]:
    """For each name of the user's statement rules that some passes declare, those passes."""
    found: dict[str, list[str]] = {}
    taken = claimed(files_in("statement", options))
    for name, names in names_of_passes(_EMPTY, options).items() if taken else ():
        for each in sorted(names & taken):
            found.setdefault(each, []).append(name)
    return found
