"""The facts of rules/reach.egg."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes.calls import supply_calls
from eqsat.passes.job import Job
from eqsat.tf.devices import Devices

RULES = ("calls", "reach")


def supply_reach(job: Job) -> list[Operation]:
    """Supply each cluster's host and the calls, and return the ops that these are about."""
    devices = Devices(job.module)
    for cluster in job.clusters:
        numbered = job.module.syntax == 2024
        host = devices.first_host(cluster, job.is_replicated(cluster), numbered)
        job.facts["cluster-host"].append((job.sites.site[cluster], host))
    return [*job.clusters, *supply_calls(job)]
