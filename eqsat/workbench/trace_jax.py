"""The decisions that make the plan of a JAX function."""

from __future__ import annotations

from typing import Any

from eqsat.egraph.database import Snapshot
from eqsat.ir.core import Module, Operation
from eqsat.targets.jax.planning import JitOptions, planned
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.workbench.decisions import Decision
from eqsat.workbench.explain import Explanation
from eqsat.workbench.trace import Tracer
from eqsat.workbench.trace_placement import MakerReader, decisions
from eqsat.workbench.trace_statements import trace_statements

_ENDS = ("tf.Yield", "host.yield")


def explanations(jaxpr: Any, options: JitOptions) -> list[Explanation]:
    """In the order of the passes, and then for the values that cross."""
    rules = options.rules._replace(edit=Tracer(options.rules))
    settings = Settings(rules, statistics=MakerReader())
    found: list[tuple[Operation, Decision]] = []

    def run(pass_: Pass, module: Module) -> Module:
        class Tracing(Runner):
            def decode(self, context: PassContext, snapshot: Snapshot) -> Module:
                traced = trace_statements(module, context.sites, self.extract(context, snapshot))
                for op, decision in traced.decisions.items():
                    found.append((op, decision._replace(pass_name=pass_.rules[-1])))
                return traced.module

        return Tracing([pass_], module, settings).run(pass_, module)

    written, outcome = planned(jaxpr, options, settings, run)
    found += [each for plan in outcome.plans for each in decisions(plan)]
    found = [(op, each) for op, each in found if each.rules and op.name not in _ENDS]
    locate = written.program.locate
    return [Explanation(op.name, locate(op.offset), (each,)) for op, each in found]
