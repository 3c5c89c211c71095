"""`-tf-extract-head-tail-outside-compilation`: host ops that can run before or after the device."""

from __future__ import annotations

from collections.abc import Collection

from eqsat.ir.core import Operation
from eqsat.ir.diagnostics import EqsatError
from eqsat.targets.tpu.analysis.devices import Devices
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.ordering import Ordering
from eqsat.targets.tpu.passes.plan import Promise
from eqsat.targets.tpu.passes.splittable import require_splittable

_SHARED = ("markers", "dependence", "edges", "launch")


def _prepare(context: PassContext) -> list[Operation]:
    require_splittable(context)
    site, marked = context.sites.site, set(context.marked)
    embedding = context.settings.ops.having("embedding")
    focus: list[Operation] = []
    candidates: list[Operation] = []
    for cluster in context.clusters:
        own = [op for op in cluster.body.operations if op in marked]
        candidates += own
        for earlier, later in context.effects.order(cluster.body, embedding) if own else ():
            if earlier in marked or later in marked:
                context.facts["must-precede"].append((site[earlier], site[later]))
                focus += (earlier, later)
        ordering = Ordering(context, cluster, set(own), (), Promise.COMPATIBLE)
        unseen = ordering.waits_for_entry | ordering.holds_up_exit
        context.facts["needs-exchange"].extend([(site[op],) for op in own if op in unseen])
    return focus + _supply_moves(context, candidates)


def moving(head: Collection[Operation], tail: Collection[Operation]) -> Pass:
    """The pass that moves just these ops."""

    def prepare(context: PassContext) -> list[Operation]:
        for table, ops in (("in-head", head), ("in-tail", tail)):
            context.facts[table].extend(sorted([(context.sites.site[op],) for op in ops]))
        return _supply_moves(context, [*head, *tail])

    return Pass((*_SHARED, "moves"), prepare)


def _supply_moves(context: PassContext, candidates: list[Operation]) -> list[Operation]:
    """Supply the hosts, and return the ops that matter if the candidates move."""
    sites = context.sites
    devices = Devices(context.module)
    holders = {sites.parent(op) for op in candidates}
    clusters = [cluster for cluster in context.clusters if cluster in holders]
    for cluster in clusters:
        try:
            host = devices.first_host(cluster, context.is_replicated(cluster))
            context.facts["edge-host"].append((sites.site[cluster], host))
        except EqsatError as error:
            why = error.diagnostics[0]
            context.facts["no-edge-host"].append((sites.site[cluster], why.message, why.help))
    returned = sites.producers_of([cluster.body.operations[-1] for cluster in clusters])
    users = sites.users_of([value for cluster in clusters for value in cluster.results])
    return [*sites.neighbourhood(candidates), *returned, *users]


PASS = Pass((*_SHARED, "head-tail", "moves"), _prepare)
