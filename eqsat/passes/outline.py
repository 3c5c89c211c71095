"""`-eqsat-outline-device`: clusters become functions that tokens can be threaded through."""

from __future__ import annotations

from eqsat.engine.sites import captured
from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation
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
            [(site, i, sites.value(v)) for i, v in enumerate(captured(cluster))]
        )
    return [*job.clusters, *supply_calls(job), *sites.named(*TRANSFERS)]


PASS = Pass(("calls", "communication", "outline"), _prepare)
