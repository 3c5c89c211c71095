"""`-tf-device-host-launch-to-outside-compiled`: launches on the host become marked ops."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes import reach
from eqsat.passes.job import Job, Pass


def _prepare(job: Job) -> list[Operation]:
    launched = [op for launch in job.sites.named("tf_device.launch") for op in launch.walk()]
    return [*reach.supply_reach(job), *launched]


PASS = Pass((*reach.RULES, "hoist"), _prepare)
