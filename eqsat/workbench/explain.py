"""`eqsat explain`: where each op of the output came from, and what else it could have been."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.saturation import Statistics
from eqsat.ir.core import Module, Operation, Syntax
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.memory import deep_recursion
from eqsat.partition.problem import Options
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.pipeline import require_readers, run_pipeline, with_inlining
from eqsat.targets.tpu.passes.registry import SATURATE, load_pass, pass_names
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.targets.tpu.planning import partition_with, plan
from eqsat.workbench.decisions import Alternative, Decision, Traced
from eqsat.workbench.drawing import DEPTH, as_dot
from eqsat.workbench.egraphs import serialized
from eqsat.workbench.loading import rerun
from eqsat.workbench.trace import Tracer
from eqsat.workbench.trace_placement import MakerReader, decisions
from eqsat.workbench.trace_statements import trace_statements
from eqsat.workbench.trace_values import trace_values

_EXCERPT_WIDTH = 100


class Explanation(NamedTuple):
    """An op of the output, or one that a pass removed."""

    name: str
    source: Location
    decisions: tuple[Decision, ...]
    """One for each pass that weighed the op, or an op that it was made for."""
    is_removed: bool = False

    @property
    def is_changed(self) -> bool:
        return self.is_removed or any(each.rules for each in self.decisions)

    def __str__(self) -> str:
        lines = [f"{self.source}: {self.name}{', removed' * self.is_removed}"]
        if written := self.source.text.strip():
            cut = len(written) > _EXCERPT_WIDTH
            lines.append(f"  source: {written[:_EXCERPT_WIDTH]}{'...' * cut}")
        for index, decision in enumerate(self.decisions, 1):
            lines += _describe(decision, self.is_removed and index == len(self.decisions))
        if not self.decisions:
            lines.append("  as written: no rule offered anything else")
        return "\n".join(["".join([c if c.isprintable() else "?" for c in line]) for line in lines])

    def dot(self, depth: int = DEPTH) -> str:
        """The e-graph around the op in the last pass that weighed it, for Graphviz."""
        if not self.decisions:
            raise error_at(self.source, "there is nothing to draw: no rule has touched this op")
        last = self.decisions[-1]
        title = f"{self.name} from {self.source}, in -{last.pass_name}"
        return as_dot(last.graph, last.root, title, depth)

    def record(self) -> dict[str, object]:
        """The same as plain data. An infinite cost is None."""
        return {
            "op": self.name,
            "source": self.source._asdict(),
            "removed": self.is_removed,
            "decisions": [
                {
                    "pass": each.pass_name,
                    "rules": each.rules,
                    **({"summary": each.summary} if each.summary else {}),
                    "alternatives": list(map(_record, each.alternatives)),
                    "alternatives_left_out": each.total - len(each.alternatives),
                }
                for each in self.decisions
            ],
        }


def _record(alternative: Alternative) -> dict[str, object]:
    text, cost, rules, is_chosen = alternative
    finite = int(cost) if math.isfinite(cost) else None
    return {"term": text, "cost": finite, "rules": rules, "chosen": is_chosen}


def _describe(decision: Decision, is_removal: bool) -> list[str]:
    rules = ", ".join(decision.rules)
    if is_removal:
        what = f"replaced by {rules}" if rules else "gone with what used or held it"
    else:
        what = f"made by {rules}" if rules else "kept as written"
    lines = [f"  {decision.summary}" if decision.summary else f"  -{decision.pass_name}: {what}"]
    for text, cost, makers, is_chosen in decision.alternatives:
        price = f"{cost:,.0f}" if math.isfinite(cost) else "inf"
        origin = ", ".join(makers) or "as written"
        lines.append(f"    {'*' if is_chosen else ' '} cost {price:<5} {text}  [{origin}]")
    if hidden := decision.total - len(decision.alternatives):
        lines.append(f"      and {hidden:,} more, none cheaper")
    return lines


def explanations(
    module: Module,
    passes: Sequence[str] | Options,
    settings: Settings,
    syntax: Syntax | None = None,
) -> list[Explanation]:
    """Every op of the output in the order of the text, and then the ops that were removed."""
    if isinstance(passes, Options):
        return _of_partition(module, passes, settings, syntax)
    require_readers(passes, settings.rules)
    # The untraced run reports any mistake, against the rules as their author wrote them.
    module = module.replace(syntax=run_pipeline(module, passes, settings, syntax).syntax)
    settings = rerun(settings, None, edit=Tracer(settings.rules))
    names = with_inlining(pass_names(passes, Location(module.source.name)), module, settings)
    runner = _TracingRunner([load_pass(name) for name in names], module, settings)
    history: dict[Operation, tuple[Decision, ...]] = {}
    removed = []
    with deep_recursion():
        for name in names:
            runner.traces = []
            result = runner.run(load_pass(name), module)
            for traced in runner.traces:
                for op, decision in sorted(traced.removals.items(), key=lambda r: r[0].offset):
                    past = (*history.get(op, ()), decision._replace(pass_name=name))
                    removed.append(Explanation(op.name, module.locate(op), past, True))
                history = {
                    op: history.get(traced.origins.get(op, op), ())
                    for op in traced.module.op.walk()
                }
                for op, decision in traced.decisions.items():
                    history[op] += (decision._replace(pass_name=name),)
            module = result
    return [
        Explanation(op.name, module.locate(op), history.get(op, ()))
        for op in _in_text_order(module.op)
    ] + removed


def egraph_of(
    module: Module, passes: Sequence[str], settings: Settings, syntax: Syntax | None = None
) -> dict[str, Any]:
    """What the value view's extractor is given in these passes, as egraph-serialize has it."""
    if SATURATE not in pass_names(passes, Location(module.source.name)):
        raise ValueError(f"the e-graph is that of {SATURATE}, which is not among the passes")
    require_readers(passes, settings.rules)
    statistics = Statistics()
    statistics.graphs = []
    watched = rerun(settings, statistics)
    run_pipeline(module, passes, watched, syntax)
    settings.diagnostics += watched.diagnostics
    return serialized(statistics.graphs)


def _of_partition(
    module: Module, options: Options, settings: Settings, syntax: Syntax | None = None
) -> list[Explanation]:
    """Every op of the clusters that `eqsat partition` plans, in the order of the text."""
    settings.diagnostics += partition_with(module, options, settings, syntax).notes
    settings = rerun(settings, MakerReader(), edit=Tracer(settings.rules))
    found = [
        each for p in plan(module, options, settings, syntax)[1].plans for each in decisions(p)
    ]
    return [Explanation(op.name, module.locate(op), (decision,)) for op, decision in found]


def _in_text_order(top: Operation) -> Iterable[Operation]:
    stack = [top]
    while stack:
        op = stack.pop()
        yield op
        stack += reversed([inner for block in op.blocks for inner in block.operations])


def select(
    found: Sequence[Explanation], lines: Sequence[int] = (), names: Sequence[str] = ()
) -> list[Explanation]:
    """The ops from these source lines that have these names.

    With neither, the ops that changed. If none did, those for which rules offered something else.
    """
    if lines or names:
        found = [each for each in found if not lines or each.source.line in lines]
        return [each for each in found if not names or each.name in names]
    changed = [each for each in found if each.is_changed]
    return changed or [each for each in found if any(d.total > 1 for d in each.decisions)]


class _TracingRunner(Runner):
    traces: list[Traced]

    def rewrite_values(
        self, rewrite: Callable[[Module, Settings], Module], module: Module
    ) -> Module:
        self.traces.append(trace_values(module, self.settings))
        return self.traces[-1].module

    def decode(self, context: PassContext, snapshot: Snapshot) -> Module:
        self.traces.append(
            trace_statements(context.module, context.sites, self.extract(context, snapshot))
        )
        return self.traces[-1].module
