"""What `--check` asks of the optimiser's result."""

from __future__ import annotations

from eqsat.ir.core import Module
from eqsat.ops.table import OpTable
from eqsat.partition.problem import Options
from eqsat.semantics import CheckResult, check
from eqsat.targets.tpu.passes.context import Settings


def check_result(
    source: Module, result: Module, options: Options, settings: Settings
) -> CheckResult:
    """Under `keep` no op may change sides, unless a user's rules have rewritten the ops."""
    same_side = options.placement == "keep" and not settings.rules.has_own
    ops = promised_ops(source, settings.ops)
    strict = options.strict_order
    return check(source, result, strict_order=strict, same_side=same_side, ops=ops)


def promised_ops(source: Module, ops: OpTable) -> OpTable:
    """The optimiser keeps an op that nobody registered in order, as it does a declared one."""
    return ops.declaring({op.name for op in source.op.walk()})
