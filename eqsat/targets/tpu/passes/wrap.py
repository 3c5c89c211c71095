"""`-tf-outside-compiled-to-host-launch`: each marked op gets a launch on the host."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes import reach
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _prepare(context: PassContext) -> list[Operation]:
    return [*reach.supply_reach(context), *context.marked]


PASS = Pass((*reach.RULES, "launch", "wrap"), _prepare)
