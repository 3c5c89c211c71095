"""`-tf-extract-outside-compilation`: each cluster becomes a host program and a device program."""

from __future__ import annotations

from collections.abc import Callable

from eqsat.engine.rulefiles import built_in_files
from eqsat.engine.views import declared
from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.passes.calls import supply_calls
from eqsat.passes.gates import supply_gates
from eqsat.passes.grouping import plan_groups
from eqsat.passes.job import Job, Pass
from eqsat.passes.plan import Plan
from eqsat.passes.splittable import require_splittable
from eqsat.tf.devices import Devices, core_count
from eqsat.tf.ops import MAP_MARKER, MARKER

_RULES = ("calls", "markers", "launch", "groups", "exchanges", "extract", "twins", "shards")
_UNPRICED = "unpriced-count"


def extracting(planner: Callable[[Job], Plan]) -> Pass:
    """The pass that lowers the groups of some plan."""
    return Pass(_RULES, lambda job: _supply_plan(job, planner(job)))


def _supply_plan(job: Job, plan: Plan) -> list[Operation]:
    require_splittable(job)
    sites, facts = job.sites, job.facts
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
    supply_gates(job, plan)
    _supply_counts(job, plan)
    for branch, value in plan.predicates.items():
        facts["own-predicate"].append((site[branch], sites.value(value)))

    positions = [group.before for group in plan.groups]
    holders = {sites.parent(op) for op in positions}
    _supply_hosts(job, holders)
    _supply_shapes(job, [op for op in members if MAP_MARKER in op.attributes])
    twins = [op for op in members if op in holders]
    ends = [cluster.body.operations[-1] for cluster in job.clusters]
    return [
        *sites.neighbourhood([op for op in members if op not in holders]),
        *sites.producers_of(twins),
        *positions,
        *members,
        *ends,
        *supply_calls(job),
        *[op for op in sites.ops if MARKER in op.attributes or MAP_MARKER in op.attributes],
    ]


def _supply_counts(job: Job, plan: Plan) -> None:
    """A folder of rules that knows no `unpriced-count` sends the predicates of such loops."""
    site, counts = job.sites.site, plan.trip_counts
    unpriced = {loop for loop, count in counts.items() if not count.is_priced}
    if unpriced and _UNPRICED not in declared(built_in_files(["twins"], job.settings.rules)):
        counts = {loop: count for loop, count in counts.items() if count.is_priced}
    for loop, count in counts.items():
        job.facts["trip-count"].append((site[loop], count.trips))
        if loop in unpriced:
            job.facts[_UNPRICED].append((site[loop],))


def _supply_hosts(job: Job, holders: set[Operation | None]) -> None:
    devices = Devices(job.module)
    job.facts["has-tpu"].append((int(devices.has_tpu),))
    errors: list[Diagnostic] = []
    for cluster in job.clusters:
        if cluster in holders:
            site, replicated = job.sites.site[cluster], job.is_replicated(cluster)
            try:
                hosts = devices.hosts(cluster, replicated)
            except EqsatError as error:
                errors += error.diagnostics
                continue
            job.facts["core-host"].extend([(site, core, host) for core, host in enumerate(hosts)])
            job.facts["replicated" if replicated else "not-replicated"].append((site,))
            job.facts["core-count"].append((site, core_count(job.module, cluster)))
    if errors:
        raise EqsatError(errors)


def _supply_shapes(job: Job, mapped: list[Operation]) -> None:
    """The pieces of text from which rules/shards.egg makes the types of shards."""
    ops = [inner for op in mapped for inner in op.walk()]
    for type in dict.fromkeys([value.type for op in ops for value in (*op.operands, *op.results)]):
        tensor = types.as_tensor(type)
        if tensor is not None and tensor.shape:
            shape = "x".join(["?" if size is None else str(size) for size in tensor.shape])
            job.facts["shape-text"].append((type, shape, type[type.index("x") :]))


PASS = extracting(plan_groups)
