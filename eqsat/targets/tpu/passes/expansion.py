"""`-tf-tpu-host-computation-expansion`: trivial ops that only host ops use go to the host."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _prepare(context: PassContext) -> list[Operation]:
    return context.sites.neighbourhood(
        [*context.marked, *context.sites.named("tf.Identity", "tf.Cast")]
    )


PASS = Pass(("markers", "dependence", "expansion"), _prepare)
