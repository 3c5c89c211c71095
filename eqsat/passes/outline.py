"""`-eqsat-outline-device`: clusters become functions that tokens can be threaded through."""

from __future__ import annotations

from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation, Value
from eqsat.passes.calls import supply_calls
from eqsat.passes.job import Job, Pass
from eqsat.passes.names import FreshNames
from eqsat.passes.tokens import TRANSFERS

_SYMBOLS = ("func.func", "builtin.module")


def _prepare(job: Job) -> list[Operation]:
    sites, facts = job.sites, job.facts
    names = FreshNames(job.module)
    for cluster in job.clusters:
        holder = next(op for op in sites.ancestors(cluster) if op.name in _SYMBOLS)
        stem = as_string(holder.attributes.get("sym_name")) or "module"
        site = sites.site[cluster]
        facts["outline-name"].append((site, *names.take(f"{stem}_device")))
        facts["captures"].extend(
            [(site, i, sites.value(v)) for i, v in enumerate(_captures(cluster))]
        )
    return [*job.clusters, *supply_calls(job), *sites.named(*TRANSFERS)]


def _captures(cluster: Operation) -> list[Value]:
    """The outer values that the cluster uses."""
    ops = list(cluster.walk())
    defined = {value for op in ops for value in op.results}
    defined.update([value for op in ops if op.regions for b in op.blocks for value in b.arguments])
    return list(dict.fromkeys([v for op in ops for v in op.operands if v not in defined]))


PASS = Pass(("calls", "communication", "outline"), _prepare)
