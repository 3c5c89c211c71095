"""From a jaxpr to a plan: read it, run the passes, and ask the optimiser."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.ir.memory import deep_recursion
from eqsat.partition.cost import CostModel
from eqsat.partition.optimiser import Outcome
from eqsat.targets.jax.arrays import is_sharded
from eqsat.targets.jax.jaxprs import Survey, opened
from eqsat.targets.jax.liveness import pruned
from eqsat.targets.jax.passes import Run, rewritten
from eqsat.targets.jax.program import body_of
from eqsat.targets.jax.reading import read
from eqsat.targets.jax.target import Plan, plan
from eqsat.targets.tpu.passes.context import Settings

_STATEFUL = ("ReadEffect", "WriteEffect", "AccumEffect", "InternalMutableArrayEffect")


@dataclass(frozen=True, eq=False)
class JitOptions:
    numpy_arguments: bool
    model: CostModel
    rules: RuleOptions

    def __repr__(self) -> str:
        return f"numpy_arguments={self.numpy_arguments}"


def obstacle(closed: Any) -> str:
    """Why a whole function stays as it is, if it does."""
    jaxpr, _ = opened(closed)
    if not any(map(Survey().has_callback, jaxpr.eqns)):
        return "it has no callbacks"
    effects = {type(each).__name__ for each in jaxpr.effects}
    avals = [v.aval for v in (*jaxpr.invars, *[v for eqn in jaxpr.eqns for v in eqn.outvars])]
    if effects.intersection(_STATEFUL) or not all(
        isinstance(a, jax.core.ShapedArray) for a in avals
    ):
        return "the function has refs or tokens"
    if "ErrorEffect" in effects:
        return "the function has checks that `checkify` has yet to transform"
    if any(map(is_sharded, avals)):
        return "the function has shardings in its types"
    if not all(type(size) is int for aval in avals for size in aval.shape):
        return "the function has symbolic shapes"
    return ""


def planned(
    jaxpr: Any, options: JitOptions, settings: Settings | None = None, run: Run | None = None
) -> tuple[Plan, Outcome[Plan]]:
    """The function as it was written, and the optimiser's answer."""
    settings = settings or Settings(options.rules)
    with deep_recursion():
        program, module = read(jaxpr, options.numpy_arguments, obstacle(jaxpr))
        module = pruned(program, module)
        written = Plan(program, body_of(module))
        module = rewritten(program, module, settings, run)
        return written, plan(program, module, options.model, settings)
