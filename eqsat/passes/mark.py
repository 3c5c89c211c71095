"""`-tf-mark-ops-for-outside-compilation`: the ops that the device cannot compile get the marker."""

from __future__ import annotations

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.passes.calls import supply_calls
from eqsat.passes.job import Job, Pass
from eqsat.tf.kernels import host_only_type, is_collective, is_device_only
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
    mistyped = [op for op in job.sites.ops if host_only_type(op, job.settings.ops)]
    job.facts["no-kernel-for-type"].extend([(job.sites.site[op],) for op in mistyped])
    focus += mistyped + _supply_device_bound(job, names)
    return focus + ops_handling(job, types.STRING, types.VARIANT)


def _supply_device_bound(job: Job, names: list[str]) -> list[Operation]:
    """Supply the facts of rules/carried.egg, and return the ops that they are about."""
    table, rows = job.settings.ops, {}
    for name in names:
        if is_collective(name):
            rows[name] = "is a collective", int(table[name].on_cpu)
        elif is_device_only(name, table):
            # A TPU's runtime may bring kernels of its own, so the user is believed.
            rows[name] = "has no kernel on the host", 1
    job.facts["device-bound"].extend([(name, *row) for name, row in rows.items()])
    return [*job.sites.named(*rows), *supply_calls(job)] if rows else []


PASS = Pass(("calls", "markers", "support", "variants", "mark", "carried"), _prepare)
