"""How modules and the optimiser's results look in Jupyter and IPython."""

from __future__ import annotations

from typing import TYPE_CHECKING

from eqsat.ir.core import Module
from eqsat.ir.display import Format
from eqsat.report.markup import counted, shorten, tag
from eqsat.syntax import print_module

if TYPE_CHECKING:
    from eqsat.targets.tpu.result import Partitioned

_MOST_LINES = 300
_MOST_COLUMNS = 400


def render(shown: Module | Partitioned, format: Format) -> str:
    if isinstance(shown, Module):
        return _excerpt(shown) if format == "text" else _module_html(shown)
    if format == "text":
        return shown.table()
    from eqsat.report.page import report_fragment

    return str(report_fragment(shown))


def _module_html(module: Module) -> str:
    ops = counted(sum(1 for _ in module.op.walk()), "op")
    summary = tag("summary", tag("b", module.source.name), f" {ops}, syntax of {module.syntax}")
    style = "max-height: 30em; overflow: auto; white-space: pre"
    return str(tag("details", summary, tag("pre", _excerpt(module), style=style), open=""))


def _excerpt(module: Module) -> str:
    """A notebook stores what it shows, so a large module is cut."""
    lines = print_module(module).rstrip("\n").split("\n")
    shown = [shorten(line, _MOST_COLUMNS) for line in lines[:_MOST_LINES]]
    if shown != lines:
        count = f"{len(shown):,} of {len(lines):,} lines, cut at {_MOST_COLUMNS} characters"
        shown.append(f"// {count}. eqsat.print_module gives the whole text.")
    return "\n".join(shown)
