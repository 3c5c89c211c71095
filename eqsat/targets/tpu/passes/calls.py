"""The facts of rules/analysis/calls.egg."""

from __future__ import annotations

from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation
from eqsat.ops.calls import callee, callees
from eqsat.targets.tpu.passes.context import PassContext


def supply_calls(context: PassContext) -> list[Operation]:
    """Supply `calls` and `refers-to`, and return the functions and the ops that name them."""
    sites = context.sites
    functions = sites.named("func.func")
    symbols = {(sites.parent(f), as_string(f.attributes.get("sym_name"))): f for f in functions}
    focus = list(functions)
    for op in sites.ops:
        for text in op.attributes.values():
            if "@" in text:
                break
        else:
            continue
        table = next((up for up in sites.ancestors(op) if up.name == "builtin.module"), op)
        for name in callees(op):
            if (function := symbols.get((table, name))) is not None:
                row = (sites.site[op], sites.site[function])
                context.facts["refers-to"].append(row)
                if callee(op) is not None:
                    context.facts["calls"].append(row)
                focus.append(op)
    return focus
