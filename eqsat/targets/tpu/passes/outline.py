"""`-eqsat-outline-device`: clusters become functions that tokens can be threaded through."""

from __future__ import annotations

from eqsat.egraph.sites import captured
from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.names import FreshNames
from eqsat.targets.tpu.passes.tokens import TRANSFERS

_SYMBOLS = ("func.func", "builtin.module")


def _prepare(context: PassContext) -> list[Operation]:
    sites, facts = context.sites, context.facts
    names = FreshNames(context.module)
    for cluster in context.clusters:
        holder = next(op for op in sites.ancestors(cluster) if op.name in _SYMBOLS)
        stem = as_string(holder.attributes.get("sym_name")) or "module"
        site = sites.site[cluster]
        facts["outline-name"].append((site, *names.take(f"{stem}_device")))
        facts["captures"].extend(
            [(site, i, sites.value(v)) for i, v in enumerate(captured(cluster))]
        )
    return [*context.clusters, *supply_calls(context), *sites.named(*TRANSFERS)]


PASS = Pass(("calls", "communication", "outline"), _prepare)
