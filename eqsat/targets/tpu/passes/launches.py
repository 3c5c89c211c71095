"""The two passes between markers and launches on the host.

`-tf-outside-compiled-to-host-launch` gives each marked op a launch, and
`-tf-device-host-launch-to-outside-compiled` turns launches into marked ops.
"""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.analysis.devices import Devices
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _supply_reach(context: PassContext) -> list[Operation]:
    """Supply each cluster's host and the calls, and return the ops that these are about."""
    devices = Devices(context.module)
    for cluster in context.clusters:
        numbered = context.module.syntax == 2024
        host = devices.first_host(cluster, context.is_replicated(cluster), numbered)
        context.facts["cluster-host"].append((context.sites.site[cluster], host))
    return [*context.clusters, *supply_calls(context)]


def _prepare_wrap(context: PassContext) -> list[Operation]:
    return [*_supply_reach(context), *context.marked]


def _prepare_hoist(context: PassContext) -> list[Operation]:
    launched = [op for launch in context.sites.named("tf_device.launch") for op in launch.walk()]
    return [*_supply_reach(context), *launched]


WRAP = Pass(("calls", "reach", "launch", "wrap"), _prepare_wrap)
HOIST = Pass(("calls", "reach", "hoist"), _prepare_hoist)
