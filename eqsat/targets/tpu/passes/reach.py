"""The facts of rules/analysis/reach.egg."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.analysis.devices import Devices
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import PassContext

RULES = ("calls", "reach")


def supply_reach(context: PassContext) -> list[Operation]:
    """Supply each cluster's host and the calls, and return the ops that these are about."""
    devices = Devices(context.module)
    for cluster in context.clusters:
        numbered = context.module.syntax == 2024
        host = devices.first_host(cluster, context.is_replicated(cluster), numbered)
        context.facts["cluster-host"].append((context.sites.site[cluster], host))
    return [*context.clusters, *supply_calls(context)]
