"""On which side, and in which block, each node of the value view may run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from eqsat.engine.value_graph import CONSTANT, Node, ValueGraph
from eqsat.ir import types
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import work_bytes
from eqsat.partition.mobility import CHEAP, is_alike, is_cheap, suits
from eqsat.partition.risks import Risks
from eqsat.partition.skeleton import DEVICE, HOST, Side, Skeleton
from eqsat.passes.checked import MEASURES
from eqsat.tf.ops import MARKER, OpTable

_CHANGE = 1e-3
"""What any change to the source costs, so that one which gains nothing is not made."""


class Placement:
    def __init__(self, skeleton: Skeleton, graph: ValueGraph, ops: OpTable, free: bool) -> None:
        self.graph = graph
        self.constants: dict[int, Node | Operation] = {}
        """The classes that are constants. Either side has them for nothing."""
        self.outer_constants: dict[int, Value] = {}
        self.origins: defaultdict[Node, list[Operation]] = defaultdict(list)
        """The ops of the source that each node stands for."""
        self._skeleton = skeleton
        self._model = skeleton.survey.model
        self._ops = ops
        self._free = free
        self._written: set[tuple[Node, Side, Block]] = set()
        self._host_work: dict[str, int] = {}
        """The names of the host's nodes, with the most work that one of them takes."""
        for number, nodes in enumerate(graph.nodes):
            if constant := next((node for node in nodes if node.name == CONSTANT), None):
                self.constants[number] = constant
        for value in skeleton.outer_values:
            op = skeleton.survey.sites.producer.get(value)
            if op is not None and _is_constant(op):
                self.constants[graph.number(value)] = op
                self.outer_constants.setdefault(graph.number(value), value)
        for op, side in skeleton.side.items():
            if _is_constant(op):
                self.constants[graph.number(op.results[0])] = op
            elif (node := graph.node_of.get(op)) is not None:
                self.origins[node].append(op)
                self._written.add((node, side, skeleton.block_of(op)))
                if side is HOST:
                    work = max(self._work(node), self._host_work.get(node.name, 0))
                    self._host_work[node.name] = work
        self.risks = Risks(skeleton, graph, self.constants)
        self.host_fed = self._find_host_fed()
        """The classes that the device may gain by receiving. It can make any other for nothing."""

    def _find_host_fed(self) -> set[int]:
        graph, skeleton = self.graph, self._skeleton
        values = [v for op, side in skeleton.side.items() if side is HOST for v in op.results]
        values += [v for v in skeleton.outer_values if not skeleton.survey.lives_on_device(v)]
        stack = [graph.number(value) for value in values]
        users = defaultdict(list)
        for number, nodes in enumerate(graph.nodes):
            for node in nodes:
                for operand in node.operands:
                    users[operand].append(number)
                if node not in self.origins and not self._may_run(node, DEVICE, skeleton.root):
                    stack.append(number)
        # The device's compiler may need these as constants, and what it receives is not one.
        measures = [
            op for op, side in skeleton.side.items() if side is DEVICE and op.name in MEASURES
        ]
        known = {*self.constants, *[graph.number(v) for op in measures for v in op.results]}
        found = set(known)
        while stack:
            number = stack.pop()
            if number not in found:
                found.add(number)
                stack += users.get(number, ())
        return found - known

    def false_twins(self) -> list[Operation]:
        """Host ops that share a node with a device op, though the device cannot do their work."""
        side = self._skeleton.side
        return [
            op
            for node, ops in self.origins.items()
            if node.name in CHEAP and any(side[op] is DEVICE for op in ops)
            for op in ops
            if side[op] is HOST and self._differs(node)
        ]

    def _differs(self, node: Node) -> bool:
        is_same = is_alike(node.name, node.type) and not self.risks.may_cross_bounds(node)
        return not (is_same and self._is_safe(node, DEVICE, self._skeleton.root))

    def is_fixed(self, op: Operation) -> bool:
        """Whether the op runs just once, on its own side, whatever is chosen."""
        return op not in self.graph.node_of and not _is_constant(op)

    def nodes(self, number: int, side: Side, block: Block) -> Iterator[tuple[Node, float, bool]]:
        """The nodes of a class that may run there, the cost of one run, and whether it is new."""
        for node in self.graph.nodes[number]:
            is_new = (node, side, block) not in self._written
            if number not in node.operands and (not is_new or self._may_run(node, side, block)):
                work = self._work(node) if side is HOST else 0
                cost = self.graph.costs.get(node, 0) + work * self._model.host_byte
                yield node, cost + _CHANGE * is_new, is_new

    def _types(self, node: Node) -> list[str]:
        return [node.type, *[self.graph.types[operand] for operand in node.operands]]

    def _work(self, node: Node) -> int:
        return work_bytes(node.name, *self._types(node))

    def _may_run(self, node: Node, side: Side, block: Block) -> bool:
        """Whether a node may run where the source does not have it."""
        if self._free and self._is_cheap(node):
            return self._may_join(node, side, block)
        if node in self.origins:
            return False
        info = self._ops[node.name]
        compiles = info.on_device and not any(types.STRING in type for type in self._types(node))
        if self._free and compiles and node.name in CHEAP and (sides := self.risks.sides(node)):
            # The algebra made it from an op that may not move.
            return sides == {side} and (side is DEVICE or self._may_join(node, side, block))
        belongs_on_host = node.name in self._host_work if self._free else MARKER in node.attributes
        if compiles and not belongs_on_host:
            return side is DEVICE
        if side is not HOST or not (info.on_cpu or node.name in self._host_work):
            return False
        return not (self._free and node.name in CHEAP) or self._is_safe(node, HOST, block)

    def _is_cheap(self, node: Node) -> bool:
        info = self._ops[node.name]
        return (
            is_cheap(node.name, self._types(node))
            and info.on_device
            and info.on_cpu
            and all(operand in self.constants for operand in node.operands[CHEAP[node.name] :])
            and not self.risks.may_cross_bounds(node)
        )

    def _may_join(self, node: Node, side: Side, block: Block) -> bool:
        return (side is DEVICE or self._is_within_limit(node)) and self._is_safe(node, side, block)

    def _is_safe(self, node: Node, side: Side, block: Block) -> bool:
        if not suits(side, node.name, self._types(node)):
            return False
        if side is HOST:
            return not self.risks.adds_failure(node, block)
        return not self.risks.loses_failure(node)

    def _is_within_limit(self, node: Node) -> bool:
        """A form of the host's own op that takes no more work than it does has not moved."""
        limit, work = self._model.max_moved_bytes, self._work(node)
        sides = {self._skeleton.side[op] for op in self.origins.get(node, ())}
        is_own = sides != {DEVICE} and work <= self._host_work.get(node.name, -1)
        return limit is None or work <= limit or is_own


def _is_constant(op: Operation) -> bool:
    return op.name == CONSTANT and len(op.results) == 1 and not op.operands
