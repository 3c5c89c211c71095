"""Control flow and clusters as the executor sees them: one node, with the effects of all in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from eqsat.ir.attributes import as_string
from eqsat.ir.core import Operation, Value
from eqsat.ops.calls import callees
from eqsat.semantics.footprints import ANYTHING, Access, handles
from eqsat.semantics.program import CALLS, CLUSTERS, Action, Program, Step
from eqsat.semantics.terms import CONSTANT

_DISSOLVED = ("tf_device.launch", "tf_device.parallel_execute", "tf_device.replicate")
_UNKNOWN = Access(ANYTHING, True)


class Node(NamedTuple):
    inputs: list[Value]
    """Its operands, and the outer values that its regions use."""
    accesses: list[Access] | None
    """What it may touch, on any path."""
    is_dissolved: bool = False
    """Its ops join the graph that holds it."""
    on_device: bool = False
    is_opaque: bool = True
    """It starts after all its inputs, and its results wait for all its effects."""


class Nodes:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._nodes: dict[Step, Node] = {}
        self._constants = {v for op in program.ops() if op.name == CONSTANT for v in op.results}

    def __getitem__(self, step: Step) -> Node:
        if step.action is not Action.CONTROL:
            return Node(list(step.operands), step.accesses)
        if step not in self._nodes:
            self._nodes[step] = self._node(step)
        return self._nodes[step]

    def _node(self, step: Step) -> Node:
        op, nested = step.op, list(step.op.walk())
        made = {value for each in nested for value in each.results}
        arguments = {a for each in nested for block in each.blocks for a in block.arguments}
        used = dict.fromkeys(value for each in nested for value in each.operands)
        inputs = [value for value in used if value not in made and value not in arguments]
        device = as_string(op.attributes.get("device")) or ""
        on_device = op.name in CLUSTERS or (
            op.name.startswith("tf_device.launch")
            and any(word in device for word in ("TPU", "GPU"))
            and "HOST" not in device
        )
        found: set[Access] = set()
        if not step.is_stateless and "_mesh" not in op.attributes:
            found = {a for a in self._accesses(nested, made) if a.resource not in arguments}
            for name in self._callees(nested):
                found |= self._called.get(name, {_UNKNOWN})
        is_folded = "While" not in op.name and not self._constants.isdisjoint(op.operands[:1])
        is_lowered = op.attributes.get("_lower_using_switch_merge") == "true" or (
            is_folded and op.name not in CALLS
        )
        is_dissolved = op.name in _DISSOLVED and not on_device
        return Node(
            inputs, list(found), is_dissolved, on_device, not (is_lowered or step.is_stateless)
        )

    def _accesses(self, ops: Iterable[Operation], made: set[Value]) -> Iterator[Access]:
        """A call writes the handles that it takes, and a handle made inside may name anything.

        To TensorFlow a handle that a `tf.WhileRegion` carries is a new one, and orders nothing.
        """
        for op in ops:
            step = self._program.step(op)
            touched = handles(op) if _passes_handles(step) else step.accesses
            if touched is None:
                yield _UNKNOWN
            for access in touched or ():
                yield _UNKNOWN if access.resource in made else access

    def _callees(self, ops: Iterable[Operation]) -> set[str]:
        calls = (op for op in ops if self._program.step(op).action is Action.CONTROL)
        return {name for op in calls for name in callees(op)}

    @cached_property
    def _called(self) -> dict[str, set[Access]]:
        """What each function and its callees touch, besides the handles that it is given."""
        program, news, callers = self._program, [], defaultdict(set)
        for name, (*ops, function) in program.contents.items():
            made = {value for op in ops for value in op.results}
            own = self._accesses(ops, made) if function.blocks else [_UNKNOWN]
            news += [(name, access) for access in own if not isinstance(access.resource, Value)]
            for callee in program.references[name]:
                callers[callee].add(name)
        found: dict[str, set[Access]] = {name: set() for name in program.functions}
        while news:
            name, access = news.pop()
            if access not in found[name]:
                found[name].add(access)
                news += [(caller, access) for caller in callers[name]]
        return found


def _passes_handles(step: Step) -> bool:
    return step.action is Action.CONTROL and step.name != "tf.WhileRegion"
