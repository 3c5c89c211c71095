"""What `--check` asks of the optimiser's result."""

from __future__ import annotations

from eqsat.ir.core import Module
from eqsat.partition.result import Options
from eqsat.passes.job import Settings
from eqsat.semantics import CheckResult, check


def check_result(
    source: Module, result: Module, options: Options, settings: Settings
) -> CheckResult:
    """Under `keep` no op may change sides, unless a user's rules have rewritten the ops."""
    same_side = options.placement == "keep" and not settings.rules.files
    strict = options.strict_order
    return check(source, result, strict_order=strict, same_side=same_side, ops=settings.ops)
