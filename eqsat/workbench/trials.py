"""Running a user's rules on one program, and checking what they claim of it.

Extraction would hide a wrong rule whose result costs more than the source. So in the value view
each equality in the e-graph is checked, and in the statement view a rewritten op always wins.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.extract import Extraction
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.memory import deep_recursion
from eqsat.semantics import Verdict, check
from eqsat.semantics.results import BadKernel
from eqsat.syntax import parse, print_module
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.registry import load_pass
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.targets.tpu.passes.saturate import saturated
from eqsat.workbench.instances import module_of

BEFORE, AFTER = "before.mlir", "after.mlir"

_MOST_EQUALITIES = 16
_SURCHARGE = 1000


class Counterexample(NamedTuple):
    guilty: tuple[str, ...]
    """The rules without any one of which the fault is gone, but for those that only state facts."""
    before: str
    after: str
    """Empty if the rules gave no valid program."""
    message: str


class Trial(NamedTuple):
    fault: Counterexample | None = None
    """Its guilty rules are not yet known."""
    is_decided: bool = True


def try_values(module: Module, settings: Settings) -> Trial:
    try:
        graph = saturated(module, settings)
    except EqsatError as error:
        return _refused(module, error)
    trials = []
    for before, after in islice(_Equalities(graph), _MOST_EQUALITIES) if graph else ():
        if after is None:
            return _refused(before, "a rule builds an op that is not valid")
        trials.append(_compare(before, after, settings))
        if trials[-1].fault:
            return trials[-1]
    return Trial(None, all(trial.is_decided for trial in trials))


def try_statements(module: Module, passes: Sequence[str], settings: Settings) -> Trial:
    loaded = [load_pass(name)._replace(rewrite_values=None) for name in passes]
    result = module
    try:
        runner = _EagerRunner(loaded, module, settings)
        with deep_recursion():
            for each in loaded:
                result = runner.run(each, result)
    except EqsatError as error:
        return _refused(module, error)
    return Trial() if result is module else _compare(module, result, settings)


def _refused(module: Module, error: EqsatError | str) -> Trial:
    return Trial(Counterexample((), print_module(module), "", str(error)))


def _compare(before: Module, after: Module, settings: Settings) -> Trial:
    first, second = print_module(before), print_module(after)
    if first == second:
        return Trial()
    try:
        result = check(parse(first, BEFORE), parse(second, AFTER), ops=settings.ops)
    except BadKernel:
        raise
    except EqsatError as error:
        return Trial(Counterexample((), first, second, str(error)))
    fault = Counterexample((), first, second, str(result.findings[0])) if result.findings else None
    return Trial(fault, result.verdict is not Verdict.UNDECIDED)


class _EagerRunner(Runner):
    def extract(self, context: PassContext, snapshot: Snapshot) -> Extraction:
        return Extraction(snapshot, context.sites, _SURCHARGE)


_Form = Value | Node
"""A way to compute a class: as the source computes one of its values, or by one of its nodes."""


class _Equalities:
    """Pairs of functions that the e-graph holds equal: a class's first form, and each other."""

    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._definitions = {op.results[0]: op for op in graph.node_of}
        self._forms: list[list[_Form]] = [[] for _ in graph.nodes]
        for value, number in graph.class_of.items():
            self._forms[number].append(value)
        written = set(graph.node_of.values())
        for forms, nodes in zip(self._forms, graph.nodes, strict=True):
            forms += [node for node in nodes if node not in written]

    def __iter__(self) -> Iterator[tuple[Module, Module | None]]:
        for forms in self._forms:
            for other in forms[1:]:
                arguments: dict[Value, None] = {}
                # Of two values of the source, a rule has most likely rewritten the later one.
                pair = (other, forms[0]) if isinstance(other, Value) else (forms[0], other)
                sides = [self._side(form, arguments) for form in pair]
                before, after = (module_of([*arguments], *side) for side in sides)
                if before is not None:
                    yield before, after

    def _side(
        self, goal: _Form, arguments: dict[Value, None]
    ) -> tuple[list[Operation], list[Value]]:
        built: dict[_Form, Operation] = {}

        def build(form: _Form) -> Value:
            if form in built:
                return built[form].results[0]
            if isinstance(form, Node):
                operands = [build(self._forms[number][0]) for number in form.operands]
                op = form.build(operands, Operation(form.name))
            elif form in self._definitions:
                op = self._definitions[form]
                for operand in op.operands:
                    build(operand)
            else:
                arguments[form] = None
                return form
            built[form] = op
            return op.results[0]

        with deep_recursion():
            result = build(goal)
        return list(built.values()), [result]
