"""`-eqsat-simplify-tokens`: the laws of `mhlo.after_all`."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.context import Pass, PassContext


def _prepare(context: PassContext) -> list[Operation]:
    joins = context.sites.named("mhlo.after_all")
    if not joins:
        return []
    return [*context.sites.neighbourhood(joins), *context.sites.named("mhlo.send", "mhlo.recv")]


PASS = Pass(("after-all",), _prepare)
