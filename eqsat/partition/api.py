"""The optimiser, from Python."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from eqsat.api import Path, deliver, rule_options
from eqsat.engine.saturation import Limits, Statistics
from eqsat.ir.core import Module, Syntax
from eqsat.ir.diagnostics import Diagnostic
from eqsat.partition.cost import CostModel
from eqsat.partition.optimiser import optimise
from eqsat.partition.result import Options, Partitioned
from eqsat.passes.job import Settings
from eqsat.tf.ops import BUILT_IN_OPS, OpTable


def partition_module(
    module: Module,
    *,
    placement: Literal["keep", "free"] = "keep",
    algebra: bool = True,
    strict_order: bool = False,
    move_floats: bool = True,
    move_gathers: bool = True,
    cost_model: CostModel | None = None,
    syntax: Syntax | None = None,
    rules: Path | Iterable[Path] = (),
    rules_dir: Path | None = None,
    disable_rules: str | Iterable[str] = (),
    ops: OpTable = BUILT_IN_OPS,
    limits: Limits | None = None,
    statistics: Statistics | None = None,
    diagnostics: list[Diagnostic] | None = None,
) -> Partitioned:
    """Split the clusters of `module` between host and device, as `eqsat partition` does.

    The result holds the new module, its traffic, and the same for the TensorFlow-compatible
    pipeline. The arguments from `rules` on are those of `run_passes`.
    """
    model = cost_model or CostModel()
    options = Options(placement, algebra, strict_order, move_floats, model, move_gathers)
    options.validate()
    settings = Settings(rule_options(rules, rules_dir, disable_rules), ops, limits, statistics)
    result = optimise(module, options, settings, syntax)
    deliver(settings.diagnostics, diagnostics)
    return result
