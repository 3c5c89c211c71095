"""Split TPU programs between host and device by equality saturation. docs/api.md is the guide."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from eqsat.egraph import admission as _admission
from eqsat.ir import display as _display

__version__ = "0.1.0"

if TYPE_CHECKING:
    from eqsat.api import parse as parse
    from eqsat.api import parse_file as parse_file
    from eqsat.api import partition_module as partition_module
    from eqsat.api import print_module as print_module
    from eqsat.api import run_passes as run_passes
    from eqsat.batch.api import run_batch as run_batch
    from eqsat.egraph.invalid import InvalidOutput as InvalidOutput
    from eqsat.egraph.saturation import Limits as Limits
    from eqsat.egraph.saturation import Statistics as Statistics
    from eqsat.egraph.stored import encode as encode
    from eqsat.egraph.stored_reader import decode as decode
    from eqsat.ir.core import Module as Module
    from eqsat.ir.diagnostics import Diagnostic as Diagnostic
    from eqsat.ir.diagnostics import EqsatError as EqsatError
    from eqsat.ops.declarations import load_ops as load_ops
    from eqsat.partition.cost import CostModel as CostModel
    from eqsat.report.page import html_report as html_report
    from eqsat.semantics import check as check
    from eqsat.semantics.concrete import evaluate as evaluate
    from eqsat.semantics.custom import with_kernels as with_kernels
    from eqsat.workbench.api import check_rules as check_rules
    from eqsat.workbench.api import explain as explain
    from eqsat.workbench.api import extract_egraph as extract_egraph
    from eqsat.workbench.api import lint_rules as lint_rules
    from eqsat.workbench.api import list_rules as list_rules
    from eqsat.workbench.api import prove_rules as prove_rules
    from eqsat.workbench.api import rule_tables as rule_tables
    from eqsat.workbench.api import serialize_egraph as serialize_egraph
    from eqsat.workbench.api import why_not as why_not

# Each name is imported when it is first used, so that a command pays only for what it needs.
_HOMES = {
    "CostModel": "partition.cost",
    "Diagnostic": "ir.diagnostics",
    "EqsatError": "ir.diagnostics",
    "InvalidOutput": "egraph.invalid",
    "Limits": "egraph.saturation",
    "Module": "ir.core",
    "Statistics": "egraph.saturation",
    "check": "semantics",
    "check_rules": "workbench.api",
    "decode": "egraph.stored_reader",
    "encode": "egraph.stored",
    "evaluate": "semantics.concrete",
    "explain": "workbench.api",
    "extract_egraph": "workbench.api",
    "html_report": "report.page",
    "lint_rules": "workbench.api",
    "list_rules": "workbench.api",
    "load_ops": "ops.declarations",
    "parse": "api",
    "parse_file": "api",
    "partition_module": "api",
    "print_module": "api",
    "prove_rules": "workbench.api",
    "rule_tables": "workbench.api",
    "run_batch": "batch.api",
    "run_passes": "api",
    "serialize_egraph": "workbench.api",
    "why_not": "workbench.api",
    "with_kernels": "semantics.custom",
}


def _render(shown: Any, format: _display.Format) -> str:
    from eqsat.report.notebook import render

    return render(shown, format)


def _admit(module: Any, settings: Any) -> None:
    from eqsat.workbench.first_use import admit

    admit(module, settings)


_display.render = _render
_admission.admit = _admit

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'eqsat' has no attribute '{name}'")
        return getattr(importlib.import_module(f"eqsat.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
