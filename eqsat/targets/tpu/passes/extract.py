"""`-tf-extract-outside-compilation`: each cluster becomes a host program and a device program."""

from __future__ import annotations

from collections.abc import Callable

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ops.table import MAP_MARKER, MARKER
from eqsat.targets.tpu.analysis.devices import Devices, core_count
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.gates import supply_gates
from eqsat.targets.tpu.passes.grouping import plan_groups
from eqsat.targets.tpu.passes.plan import Plan
from eqsat.targets.tpu.passes.splittable import require_splittable

_RULES = ("calls", "markers", "launch", "groups", "exchanges", "extract", "mirrors", "shards")


def extracting(planner: Callable[[PassContext], Plan]) -> Pass:
    """The pass that lowers the groups of some plan."""
    return Pass(_RULES, lambda context: _supply_plan(context, planner(context)))


def _supply_plan(context: PassContext, plan: Plan) -> list[Operation]:
    require_splittable(context)
    sites, facts = context.sites, context.facts
    site = sites.site
    members = [op for group in plan.groups for op in group.ops]
    for number, group in enumerate(plan.groups):
        block = sites.block_number[sites.block_of[group.before]]
        facts["group"].append((number, block, site[group.before]))
        facts["member"].extend([(site[op], number, i) for i, op in enumerate(group.ops)])
        for table, values in (("group-input", group.inputs), ("group-output", group.outputs)):
            facts[table].extend([(number, i, 0, sites.value(v)) for i, v in enumerate(values)])
        if group.derived:
            facts["derived-group"].append((number,))
    supply_gates(context, plan)
    facts["trip-count"].extend([(site[loop], trips) for loop, trips in plan.trip_counts.items()])
    for branch, value in plan.predicates.items():
        facts["own-predicate"].append((site[branch], sites.value(value)))

    positions = [group.before for group in plan.groups]
    holders = {sites.parent(op) for op in positions}
    _supply_hosts(context, holders)
    _supply_shapes(context, [op for op in members if MAP_MARKER in op.attributes])
    mirrors = [op for op in members if op in holders]
    ends = [cluster.body.operations[-1] for cluster in context.clusters]
    return [
        *sites.neighbourhood([op for op in members if op not in holders]),
        *sites.producers_of(mirrors),
        *positions,
        *members,
        *ends,
        *supply_calls(context),
        *[op for op in sites.ops if MARKER in op.attributes or MAP_MARKER in op.attributes],
    ]


def _supply_hosts(context: PassContext, holders: set[Operation | None]) -> None:
    devices = Devices(context.module)
    context.facts["has-tpu"].append((int(devices.has_tpu),))
    errors: list[Diagnostic] = []
    for cluster in context.clusters:
        if cluster in holders:
            site, replicated = context.sites.site[cluster], context.is_replicated(cluster)
            try:
                hosts = devices.hosts(cluster, replicated)
            except EqsatError as error:
                errors += error.diagnostics
                continue
            context.facts["core-host"].extend(
                [(site, core, host) for core, host in enumerate(hosts)]
            )
            context.facts["replicated" if replicated else "not-replicated"].append((site,))
            context.facts["core-count"].append((site, core_count(context.module, cluster)))
    if errors:
        raise EqsatError(errors)


def _supply_shapes(context: PassContext, mapped: list[Operation]) -> None:
    """The pieces of text from which rules/passes/extract/shards.egg makes the types of shards."""
    ops = [inner for op in mapped for inner in op.walk()]
    for type in dict.fromkeys([value.type for op in ops for value in (*op.operands, *op.results)]):
        tensor = types.as_tensor(type)
        if tensor is not None and tensor.shape:
            shape = "x".join(["?" if size is None else str(size) for size in tensor.shape])
            context.facts["shape-text"].append((type, shape, type[type.index("x") :]))


PASS = extracting(plan_groups)
