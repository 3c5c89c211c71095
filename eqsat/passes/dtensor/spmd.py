"""`-dtensor-spmd-expansion`: the transfers, and the constants and elementwise ops round them."""

from __future__ import annotations

import re

from eqsat.ir.attributes import STRING
from eqsat.ir.core import Operation
from eqsat.passes.calls import supply_calls
from eqsat.passes.dtensor.facts import NONE, MeshFacts
from eqsat.passes.job import Job, Pass

_SPLAT = re.compile(rf'(dense<(?:(?!"0x){STRING}|[^\["<>]+)>) : .*')


def _prepare(job: Job) -> list[Operation]:
    """Every op of a mesh gains a `_layout`, so all ops are in focus."""
    sites = job.sites
    meshes = MeshFacts(job)
    meshes.supply(sites.ops)
    supply_calls(job)
    if job.settings.host_mesh is not None:
        job.facts["mesh-is-tpu-host"].append((meshes.mesh(job.settings.host_mesh),))
    for op in sites.named("tf.Const"):
        splat = _SPLAT.fullmatch(op.attributes.get("value", ""))
        job.facts["dtensor-splat"].append((sites.site[op], splat[1] if splat else NONE))
    return sites.ops


PASS = Pass(
    (
        *("calls", "dtensor", "dtensor-pairs"),
        *("dtensor-roles", "dtensor-shards", "dtensor-shard-limits"),
        *("dtensor-spmd", "dtensor-spmd-limits", "dtensor-lowering"),
    ),
    _prepare,
)
