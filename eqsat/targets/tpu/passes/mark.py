"""`-tf-mark-ops-for-outside-compilation`: the ops that the device cannot compile get the marker.

With `-tf-tpu-host-computation-expansion`, so do the trivial ops that only host ops use.
"""

from __future__ import annotations

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.ops.kernels import host_only_type, is_device_only
from eqsat.ops.table import MARKER
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext


def ops_handling(context: PassContext, *kinds: str) -> list[Operation]:
    """The ops with an operand or result whose type mentions one of these element kinds."""
    sites = context.sites
    values = [value for op in sites.ops for value in op.results]
    values += [value for block in sites.blocks for value in block.arguments]
    wanted = {type for type in {value.type for value in values} if any(k in type for k in kinds)}
    chosen = {value for value in values if value.type in wanted}
    if not chosen:
        return []
    return [
        op
        for op in sites.ops
        if not (chosen.isdisjoint(op.results) and chosen.isdisjoint(op.operands))
    ]


def _prepare(context: PassContext) -> list[Operation]:
    names = sorted({op.name for op in context.sites.ops if op.name.startswith("tf.")})
    without_kernel = [name for name in names if not context.settings.ops[name].on_device]
    context.facts["tensorflow-op"].extend([(name,) for name in names])
    context.facts["no-device-kernel"].extend([(name,) for name in without_kernel])
    suspect = set(without_kernel)
    focus = [op for op in context.sites.ops if op.name in suspect or MARKER in op.attributes]
    mistyped = [op for op in context.sites.ops if host_only_type(op, context.settings.ops)]
    context.facts["no-kernel-for-type"].extend([(context.sites.site[op],) for op in mistyped])
    focus += mistyped + _supply_device_bound(context, names)
    return focus + ops_handling(context, types.STRING, types.VARIANT)


def _supply_device_bound(context: PassContext, names: list[str]) -> list[Operation]:
    """Supply the facts of rules/analysis/carried.egg, and return the ops that they are about."""
    table, rows = context.settings.ops, {}
    for name in names:
        if table.has(name, "collective"):
            rows[name] = "is a collective", int(table[name].on_cpu)
        elif is_device_only(name, table):
            # A TPU's runtime may bring kernels of its own, so the user is believed.
            rows[name] = "has no kernel on the host", 1
    context.facts["device-bound"].extend([(name, *row) for name, row in rows.items()])
    return [*context.sites.named(*rows), *supply_calls(context)] if rows else []


def _around_trivial(context: PassContext) -> list[Operation]:
    trivial = context.sites.named(*context.settings.ops.having("trivial"))
    return context.sites.neighbourhood([*context.marked, *trivial])


EXPANSION = Pass(("markers", "dependence", "expansion"), _around_trivial)
PASS = Pass(("calls", "markers", "support", "variants", "mark", "carried"), _prepare)
