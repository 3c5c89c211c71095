"""The graph that a plan is extracted from: a cluster's fixed ops, and what the rules offer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from eqsat.egraph.value_graph import Node
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import CostModel
from eqsat.partition.problem import AFTER, DEVICE, HOST, Problem, Side
from eqsat.partition.target import Machine


class Kind(Enum):
    RUN = auto()
    """Run an op that stays as it is."""
    COMPUTE = auto()
    """Run a node of the value view."""
    TAKE = auto()
    """Use a value of the source: an outer one, a block's argument or the result of a RUN."""
    CONSTANT = auto()
    UP = auto()
    """From the device to the host. Without a value, it only says that the device got this far."""
    DOWN = auto()
    INHERIT = auto()
    RETURN = auto()
    FEE = auto()
    """A price that several nodes share."""


RUN, COMPUTE, TAKE, CONSTANT, UP, DOWN, INHERIT, RETURN, FEE = Kind


class EClass(NamedTuple):
    """Something to be had on one side in one block: a value, an op's run or a signal."""

    side: Side
    block: Block
    value: int | None = None
    """Its class in the value view."""


class ENode(NamedTuple):
    kind: Kind
    children: tuple[int, ...] = ()
    cost: float = 0.0
    subject: Operation | Node | Value | None = None
    bytes: float = 0.0
    """What crosses for it in a run of the cluster."""
    is_new: bool = False
    """The source does not do this here."""
    rules: tuple[str, ...] = ()
    """Those that offered it, if they were traced."""


class PlacementGraph:
    """Made in two steps: the fixed ops ask for values, and offers.py adds the rules' answers."""

    def __init__(self, problem: Problem, machine: Machine, model: CostModel) -> None:
        self.problem, self.machine, self.model = problem, machine, model
        self.shape = shape = problem.shape
        self.values = values = problem.graph
        self.classes: list[EClass] = []
        self.nodes: list[list[ENode]] = []
        self.roots: list[int] = []
        self.index: dict[EClass, int] = {}
        """The classes of values."""
        self.run_of: dict[Operation, int] = {}
        self.results: dict[Value, int] = {}
        self.predicates: dict[int, int] = {}
        """For the run of a branch, its predicate on the host."""
        self.barred: dict[tuple[Node, Side], list[str]] = {}
        self.origins: defaultdict[Node, list[Operation]] = defaultdict(list)
        """The ops of the source that each node stands for."""
        self.constants: dict[int, Node | Operation | Value] = {
            number: node
            for number, nodes in enumerate(values.nodes)
            for node in reversed(nodes)
            if node.name == machine.constant
        }
        """By class. A `Value` is one from outside, which needs no op."""
        self._in_view = set(values.class_of)
        self._shared: dict[object, int] = {}
        self.home: dict[Value, tuple[Side, Block, int | None]] = {
            value: (DEVICE, block, None) for block in shape.owner for value in block.arguments
        }
        """Where each value that no node computes is defined, and the run that it waits for."""
        for op, side in shape.side.items():
            if op in values.node_of:
                self.origins[values.node_of[op]].append(op)
            elif not (op.results and op.results[0] in problem.constants):
                block = shape.block_of[op]
                run = self.run_of[op] = self.add(EClass(side, block))
                self.home.update(dict.fromkeys(op.results, (min(side, DEVICE), block, run)))
        for value, op in problem.constants.items():
            if value in self._in_view:
                self._note_constant(value, op)
        self.written = {
            (node, shape.side[op], shape.block_of[op])
            for node, ops in self.origins.items()
            for op in ops
            if op in shape.side
        }
        for op, run in self.run_of.items():
            self.nodes[run].append(self._run(op))
            self.roots.append(run)
        for block in shape.owner:
            self._finish(block)
        returned = shape.root.operations[-1].operands
        for result, value in zip(shape.cluster.results, returned, strict=True):
            if result in problem.wanted:
                self.results[result] = self.add(EClass(AFTER, shape.root, self.number(value)))
                self.roots.append(self.results[result])

    def number(self, value: Value) -> int:
        if value in self.problem.constants and value not in self._in_view:
            self._note_constant(value, self.problem.constants[value])
        return self.values.number(value)

    def _note_constant(self, value: Value, op: Operation) -> None:
        number = self.values.number(value)
        if not isinstance(self.constants.get(number), Value):
            self.constants[number] = op if op in self.shape.side else value

    def has_edge(self, block: Block) -> bool:
        """Whether the host can work before the device enters the block, and after it leaves."""
        return block is self.shape.root and self.machine.has_host_program

    def floor(self, eclass: int) -> int:
        """The earliest level: how many round trips of its block come first, or -1 for the head."""
        side, block, _ = self.classes[eclass]
        return -1 if side is HOST and self.has_edge(block) else 0

    def runs(self, block: Block) -> float:
        """How often the block runs when the cluster does."""
        return self.problem.runs[block] / (self.problem.runs[self.shape.root] or 1)

    def owner(self, eclass: int) -> int:
        """The run of the control flow in whose block `eclass` is."""
        return self.run_of[self.shape.owner[self.classes[eclass].block]]

    def is_at_hand(self, value: Value, side: Side, block: Block) -> bool:
        """Whether this is the value's own place, and no rule could offer another way to it.

        It then needs no class, unless a cap on held bytes has the scheduler count its uses.
        """
        home = self.home.get(value) if self.model.max_held_bytes is None else None
        return home is not None and home[:2] == (side, block) and value not in self._in_view

    def find(self, value: Value, side: Side, block: Block) -> int:
        return self.class_of(EClass(side, block, self.number(value)))

    def type_of(self, eclass: int) -> str:
        """A signal has none."""
        number = self.classes[eclass].value
        return "" if number is None else self.values.types[number]

    def source_op(self, eclass: int, node: ENode) -> Operation | None:
        """The op of the source that a node runs, or runs again."""
        if isinstance(node.subject, Node):
            ops = self.origins.get(node.subject, ())
            here = (op for op in ops if self.shape.side[op] is self.classes[eclass].side)
            return next(here, ops[0] if ops else None)
        return node.subject if isinstance(node.subject, Operation) else None

    def add(self, eclass: EClass, *nodes: ENode) -> int:
        self.classes.append(eclass)
        self.nodes.append([*nodes])
        return len(self.classes) - 1

    def class_of(self, eclass: EClass) -> int:
        if eclass not in self.index:
            self.index[eclass] = self.add(eclass)
        return self.index[eclass]

    def shared(self, key: object, eclass: EClass, node: ENode) -> int:
        if key not in self._shared:
            self._shared[key] = self.add(eclass, node)
        return self._shared[key]

    def _needs(self, values: Sequence[Value], side: Side, block: Block) -> list[int]:
        found = [
            self.home[v][2] if self.is_at_hand(v, side, block) else self.find(v, side, block)
            for v in values
        ]
        return [each for each in found if each is not None]

    def _run(self, op: Operation) -> ENode:
        shape, effects = self.shape, self.problem.effects
        side, block = shape.side[op], shape.block_of[op]
        children = self._needs([*shape.operands(op)], min(side, DEVICE), block)
        if op in self.problem.tested:
            self.predicates[self.run_of[op]] = self.find(op.operands[0], HOST, block)
            children.append(self.predicates[self.run_of[op]])
        children += [self.run_of[earlier] for earlier in effects.follows.get(op, ())]
        for earlier in effects.awaits.get(op, ()):
            children.append(self._signal(UP if side is HOST else DOWN, earlier, block, [earlier]))
        if op in effects.waits_for_entry:
            children.append(self._signal(UP, block, block, []))
        work = self.problem.work.get(op, self.machine.host_work(op)) if side is HOST else 0
        return ENode(RUN, tuple(children), work * self.model.host_byte * self.runs(block), op)

    def _signal(self, kind: Kind, key: Operation | Block, block: Block, of: list[Operation]) -> int:
        node = ENode(kind, tuple([self.run_of[op] for op in of]))
        return self.shared((kind, key), EClass(HOST if kind is UP else DEVICE, block), node)

    def _finish(self, block: Block) -> None:
        if block is not self.shape.root:
            self.roots += self._needs(block.operations[-1].operands, DEVICE, block)
        if fenced := [op for op in block.operations if op in self.problem.effects.holds_up_exit]:
            self.roots.append(self._signal(DOWN, block, block, fenced))
