"""On which side, and in which block, each node of the value view may run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from eqsat.engine.value_graph import CONSTANT, Node, ValueGraph
from eqsat.ir import types
from eqsat.ir.attributes import as_dictionary
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import work_bytes
from eqsat.partition.skeleton import DEVICE, HOST, Side, Skeleton
from eqsat.tf.forms import Form
from eqsat.tf.ops import MARKER, OpTable

_CHANGE = 1e-3
"""What any change to the source costs, so that one which gains nothing is not made."""


class Placement:
    def __init__(
        self,
        skeleton: Skeleton,
        graph: ValueGraph,
        ops: OpTable,
        free: bool,
        tied: Mapping[Operation, str],
    ) -> None:
        """`tied` has the markers that `choose_expressions` gave to host ops."""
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
        self._homes = {marker: skeleton.block_of(op) for op, marker in tied.items()}
        self._allowed: dict[tuple[Node, Side], bool] = {}
        self._kernels: set[tuple[object, ...]] = set()
        """Those that the source needs. They exist, whatever the op table knows."""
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
                self._kernels.add(self._kernel(node, side))
                if side is HOST:
                    work = max(self._work(node), self._host_work.get(node.name, 0))
                    self._host_work[node.name] = work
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
        on_device = [op for op, side in skeleton.side.items() if side is DEVICE]
        measures = [op for op in on_device if self._ops[op.name].kind == "measure"]
        known = {*self.constants, *[graph.number(v) for op in measures for v in op.results]}
        found = set(known)
        while stack:
            number = stack.pop()
            if number not in found:
                found.add(number)
                stack += users.get(number, ())
        return found - known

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

    def _kernel(self, node: Node, side: Side) -> tuple[object, ...]:
        """What selects the kernel. Only the host's are limited in rank."""
        tensors = [each for each in map(types.as_tensor, self._types(node)) if each]
        rank = max([len(each.shape or ()) for each in tensors], default=0)
        is_too_high = side is HOST and rank > self._ops[node.name].host_rank
        return side, node.name, is_too_high and rank, *[each.element for each in tensors]

    def _may_run(self, node: Node, side: Side, block: Block) -> bool:
        """Whether a node may run where the source does not have it."""
        home = self._homes.get(_attributes(node).get(MARKER, "")) if self._homes else None
        if home is not None and (side is not HOST or block is not home):
            return False
        if (node, side) not in self._allowed:
            self._allowed[node, side] = self._suits(node, side, home is not None)
        return self._allowed[node, side]

    def _suits(self, node: Node, side: Side, is_tied: bool) -> bool:
        result, *operands = self._types(node)
        constants = [self.constants.get(operand) for operand in node.operands]
        values = [_attributes(each).get("value") if each else None for each in constants]
        form = Form(node.name, _attributes(node), operands, result, values, self._ops)
        info = self._ops[node.name]
        is_cheap = self._free and info.kind
        has_kernel = not info.kind or form.has_kernel("host" if side is HOST else "device")
        has_kernel = has_kernel or self._kernel(node, side) in self._kernels
        if is_tied:
            return has_kernel and (info.on_cpu or node.name in self._host_work)
        if is_cheap and form.may_move():
            return has_kernel and (side is DEVICE or self._is_within_limit(node))
        if node in self.origins or not has_kernel:
            return False
        if is_cheap:
            # A rule made it from an op that may not move.
            return side is DEVICE if form.suits_device() else side is HOST and not form.can_fail()
        belongs_on_host = node.name in self._host_work if self._free else MARKER in node.attributes
        if form.suits_device() and not belongs_on_host:
            return side is DEVICE
        return side is HOST and (info.on_cpu or node.name in self._host_work)

    def _is_within_limit(self, node: Node) -> bool:
        """A form of the host's own op that takes no more work than it does has not moved."""
        limit, work = self._model.max_moved_bytes, self._work(node)
        sides = {self._skeleton.side[op] for op in self.origins.get(node, ())}
        is_own = sides != {DEVICE} and work <= self._host_work.get(node.name, -1)
        return limit is None or work <= limit or is_own


def _attributes(op: Node | Operation) -> Mapping[str, str]:
    return (as_dictionary(op.attributes) or {}) if isinstance(op, Node) else op.attributes


def _is_constant(op: Operation) -> bool:
    return op.name == CONSTANT and len(op.results) == 1 and not op.operands
