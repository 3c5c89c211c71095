"""`-tf-tpu-host-computation-expansion`: trivial ops that only host ops use go to the host."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _prepare(context: PassContext) -> list[Operation]:
    trivial = context.sites.named(*context.settings.ops.having("trivial"))
    return context.sites.neighbourhood([*context.marked, *trivial])


PASS = Pass(("markers", "dependence", "expansion"), _prepare)
