"""Running a user's rules on one program, and checking what they claim of it.

Extraction would hide a wrong rule whose result costs more than the source. So in the value view
each equality in the e-graph is checked, and in the statement view a rewritten op always wins.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.extract import Extraction
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ir.diagnostics import EqsatError, Location
from eqsat.ir.memory import deep_recursion
from eqsat.ir.types import as_tuple
from eqsat.ops.calls import functions
from eqsat.semantics import check
from eqsat.semantics.channels import Wiring, transfer_of
from eqsat.semantics.results import BadKernel, CannotDecide, Finding
from eqsat.syntax import parse, print_module
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.registry import load_pass
from eqsat.targets.tpu.passes.runner import Runner
from eqsat.targets.tpu.passes.saturate import saturated
from eqsat.workbench.instances import Input, Instance, module_of
from eqsat.workbench.samples import Pair

BEFORE, AFTER = "before.mlir", "after.mlir"

_MOST_EQUALITIES = 16
_SURCHARGE = 1000
_UNKNOWN_OP = re.compile(r"(?:no kernel|made-up results) for (\w+\.[\w.]*\w)")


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
    unknown_ops: tuple[str, ...] = ()
    """The ops without a kernel on which a difference rests."""
    is_idle: bool = False
    """The rules made no two values equal."""


def try_values(
    program: Instance, settings: Settings, rounds: bool = False, searches: bool = False
) -> Trial:
    """`rounds` allows differences by rounding. `searches` brings in the checker and its solver."""
    module = program.module
    try:
        graph = saturated(module, settings)
    except EqsatError as error:
        return _refused(module, error)
    main = functions(module)["main"].body if program.inputs else Block((), [])
    inputs = dict(zip(main.arguments, program.inputs or (), strict=True))
    trials = []
    for before, after, arguments in islice(_Equalities(graph), _MOST_EQUALITIES) if graph else ():
        if after is None:
            return _refused(before, "a rule builds an op that is not valid")
        if before.source.text != after.source.text:
            given = None if program.inputs is None else [inputs.get(each) for each in arguments]
            trials.append(_equate(before, after, given, settings, rounds, searches))
            if trials[-1].fault:
                return trials[-1]
    unknown = dict.fromkeys([name for trial in trials for name in trial.unknown_ops])
    return Trial(None, all(trial.is_decided for trial in trials), (*unknown,), not trials)


def _equate(
    before: Module,
    after: Module,
    inputs: Sequence[Input | None] | None,
    settings: Settings,
    rounds: bool,
    searches: bool,
) -> Trial:
    texts = before.source.text, after.source.text
    pair = Pair(before, after, settings.ops, rounds)
    if pair.unknown_ops:
        checked = _compare(before, after, settings)
        is_equal = checked.is_decided and not checked.fault
        return Trial() if is_equal else Trial(None, False, pair.unknown_ops)
    if inputs is None and not rounds:
        return _compare(before, after, settings)
    try:
        found = pair.difference(inputs or [None] * len(pair.arguments))
    except CannotDecide:
        return Trial(None, False)
    if found:
        kind, message, lines = found
        places = _return_of(BEFORE, texts[0]), _return_of(AFTER, texts[1])
        return Trial(Counterexample((), *texts, str(Finding(kind, message, *places, lines))))
    if rounds or not searches or any(each and each.is_fixed for each in inputs or ()):
        return Trial()
    return Trial(_compare(before, after, settings).fault)


def _return_of(name: str, text: str) -> Location:
    return Location(name, text.count("\n", 0, text.rindex("return")) + 1, 1)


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
    shown = [each for each in result.findings if not _UNKNOWN_OP.search(each.message)]
    doubts = [*result.undecided, *[each.message for each in result.findings]]
    unknown = dict.fromkeys(_UNKNOWN_OP.findall(" ".join(doubts)))
    if shown and _is_miswired(before):
        return Trial(None, False)
    if shown:
        return Trial(Counterexample((), first, second, str(shown[0])))
    return Trial(None, not doubts, (*unknown,))


def _is_miswired(module: Module) -> bool:
    """Its sends and receives do not pair up, so it is no valid program and refutes nothing."""
    transfers = [*filter(None, [transfer_of(op, op.name) for op in module.op.walk()])]
    return len(transfers) > 1 and any(Wiring(transfers).faults())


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

    def __iter__(self) -> Iterator[tuple[Module, Module | None, list[Value]]]:
        for forms, type in zip(self._forms, self._graph.types, strict=True):
            for other in forms[1:] if as_tuple(type) is None else ():
                arguments: dict[Value, None] = {}
                # Of two values of the source, a rule has most likely rewritten the later one.
                pair = (other, forms[0]) if isinstance(other, Value) else (forms[0], other)
                sides = [self._side(form, arguments) for form in pair]
                before, after = (module_of([*arguments], *side) for side in sides)
                if before is not None:
                    yield before, after, [*arguments]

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
