"""`-tf-mark-ops-for-outside-compilation`: the ops that the device cannot compile get the marker."""

from __future__ import annotations

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.passes.job import Job, Pass
from eqsat.tf.ops import MARKER


def ops_handling(job: Job, *kinds: str) -> list[Operation]:
    """The ops with an operand or result whose type mentions one of these element kinds."""
    sites = job.sites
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


def _prepare(job: Job) -> list[Operation]:
    names = sorted({op.name for op in job.sites.ops if op.name.startswith("tf.")})
    without_kernel = [name for name in names if not job.settings.ops[name].on_device]
    job.facts["tensorflow-op"].extend([(name,) for name in names])
    job.facts["no-device-kernel"].extend([(name,) for name in without_kernel])
    suspect = set(without_kernel)
    focus = [op for op in job.sites.ops if op.name in suspect or MARKER in op.attributes]
    return focus + ops_handling(job, types.STRING, types.VARIANT)


PASS = Pass(("markers", "support", "variants", "mark"), _prepare)
