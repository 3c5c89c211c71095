"""On which side, and in which block, each node of the value view may run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from eqsat.engine.value_graph import CONSTANT, Node, ValueGraph
from eqsat.ir import types
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import work_bytes
from eqsat.partition.mobility import CHEAP, DIVISIONS, is_float, is_plain
from eqsat.partition.result import Options
from eqsat.partition.skeleton import DEVICE, HOST, Side, Skeleton
from eqsat.tf.ops import MARKER, OpTable

_CHANGE = 1e-3
"""What any change to the source costs, so that one which gains nothing is not made."""
_GATHER = "tf.GatherV2"
_POSITIVE = re.compile(r"\{value = dense<[1-9][0-9]*> :")

_Selection = tuple[str, tuple[int, ...]]
"""An op without its first operand: what is picked, or divided by, whatever it is applied to."""


class Placement:
    def __init__(
        self, skeleton: Skeleton, graph: ValueGraph, ops: OpTable, options: Options
    ) -> None:
        self.graph = graph
        self.constants: dict[int, Node | Operation] = {}
        """The classes that are constants. Either side has them for nothing."""
        self.outer_constants: dict[int, Value] = {}
        self.origins: defaultdict[Node, list[Operation]] = defaultdict(list)
        """The ops of the source that each node stands for."""
        self._skeleton = skeleton
        self._model = skeleton.survey.model
        self._ops = ops
        self._free = options.placement == "free"
        self._move_gathers = options.move_gathers
        self._written: set[tuple[Node, Side, Block]] = set()
        self._host_names: set[str] = set()
        self._selections: dict[Side, dict[_Selection, Operation]] = {HOST: {}, DEVICE: {}}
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
                self._selections[side].setdefault(_selection(node), op)
                if side is HOST:
                    self._host_names.add(node.name)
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
                if node not in self.origins and not self._may_run(node, DEVICE):
                    stack.append(number)
        found = set(self.constants)
        while stack:
            number = stack.pop()
            if number not in found:
                found.add(number)
                stack += users.get(number, ())
        return found.difference(self.constants)

    def is_fixed(self, op: Operation) -> bool:
        """Whether the op runs just once, on its own side, whatever is chosen."""
        return op not in self.graph.node_of and not _is_constant(op)

    def nodes(self, number: int, side: Side, block: Block) -> Iterator[tuple[Node, float, bool]]:
        """The nodes of a class that may run there, the cost of one run, and whether it is new."""
        for node in self.graph.nodes[number]:
            is_new = (node, side, block) not in self._written
            if number not in node.operands and (not is_new or self._may_run(node, side)):
                work = self._work(node) if side is HOST else 0
                cost = self.graph.costs.get(node, 0) + work * self._model.host_byte
                yield node, cost + _CHANGE * is_new, is_new

    def unchecked_gathers(self, chosen: Iterable[tuple[Side, Node]]) -> list[Operation]:
        """The host's gathers whose indices only the device now takes."""
        ran = {(side, _selection(node)) for side, node in chosen if node.name == _GATHER}
        return [
            op
            for selection, op in self._selections[HOST].items()
            if (DEVICE, selection) in ran and (HOST, selection) not in ran
        ]

    def _types(self, node: Node) -> list[str]:
        return [node.type, *[self.graph.types[operand] for operand in node.operands]]

    def _work(self, node: Node) -> int:
        return work_bytes(node.name, *self._types(node))

    def _may_run(self, node: Node, side: Side) -> bool:
        """Whether a node may run where the source does not have it."""
        if self._free and self._is_cheap(node):
            return self._may_join_host(node) if side is HOST else self._may_join_device(node)
        if node in self.origins:
            return False
        info = self._ops[node.name]
        compiles = info.on_device and not any(types.STRING in type for type in self._types(node))
        belongs_on_host = node.name in self._host_names if self._free else MARKER in node.attributes
        if compiles and not belongs_on_host:
            return side is DEVICE
        has_kernel = info.on_cpu or node.name in self._host_names
        return side is HOST and has_kernel and not (self._free and self._fails_on_host(node))

    def _is_cheap(self, node: Node) -> bool:
        info = self._ops[node.name]
        return (
            node.name in CHEAP
            and info.on_device
            and info.on_cpu
            and all(map(is_plain, self._types(node)))
            and all(operand in self.constants for operand in node.operands[CHEAP[node.name] :])
        )

    def _may_join_host(self, node: Node) -> bool:
        if _selection(node) in self._selections[HOST]:
            return not self._fails_on_host(node)
        limit = self._model.max_moved_bytes
        return (limit is None or self._work(node) <= limit) and not self._fails_on_host(node)

    def _may_join_device(self, node: Node) -> bool:
        """A failure of the host's must not be lost, but for a gather's if the user allows it."""
        if node.name == _GATHER:
            return self._move_gathers or _selection(node) not in self._selections[HOST]
        return node.name not in self._host_names or not self._can_fail(node)

    def _fails_on_host(self, node: Node) -> bool:
        """Whether the host could stop at this node where it does not in the source."""
        is_known = len(node.operands) > 1 and _selection(node) in self._selections[HOST]
        return self._can_fail(node) and not is_known

    def _can_fail(self, node: Node) -> bool:
        """The host stops at a bad index or a zero divisor, where the device goes on."""
        if node.name in DIVISIONS and not is_float(node.type):
            divisors = self.graph.nodes[node.operands[-1]]
            return not any(_POSITIVE.match(each.attributes) for each in divisors)
        return node.name == _GATHER


def _selection(node: Node) -> _Selection:
    return node.name, node.operands[1:]


def _is_constant(op: Operation) -> bool:
    return op.name == CONSTANT and len(op.results) == 1 and not op.operands
