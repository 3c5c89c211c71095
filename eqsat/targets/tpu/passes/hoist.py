"""`-tf-device-host-launch-to-outside-compiled`: launches on the host become marked ops."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes import reach
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _prepare(context: PassContext) -> list[Operation]:
    launched = [op for launch in context.sites.named("tf_device.launch") for op in launch.walk()]
    return [*reach.supply_reach(context), *launched]


PASS = Pass((*reach.RULES, "hoist"), _prepare)
