"""What the op table says of each node of a cluster's value view, for the placement rules."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.ir import types
from eqsat.ir.attributes import as_dictionary
from eqsat.ir.core import Block, Operation
from eqsat.ops.forms import Form
from eqsat.ops.table import CONSTANT, MARKER, OpTable
from eqsat.partition.problem import DEVICE, HOST, ClusterShape, Side, Traits
from eqsat.targets.tpu.traffic import work_bytes


class Classifier:
    def __init__(
        self,
        shape: ClusterShape,
        graph: ValueGraph,
        ops: OpTable,
        is_free: bool,
        tied: Mapping[Operation, str],
    ) -> None:
        """`tied` has the markers that `choose_expressions` gave to host ops."""
        self._graph, self._ops, self._is_free = graph, ops, is_free
        self._homes = {marker: shape.block_of[op] for op, marker in tied.items()}
        self._attributes = cache(lambda text: as_dictionary(text) or {})
        self._known: dict[object, Traits] = {}
        written = [(node, shape.side[op]) for op, node in graph.node_of.items() if op in shape.side]
        self._written = {node for node, _ in written}
        self._host_names = {node.name for node, side in written if side is HOST}
        self._kernels = {self._kernel(node.name, self._types(node), side) for node, side in written}
        """Those that the source needs. They exist, whatever the op table knows."""
        self._constants = {
            number: node.attributes
            for number, nodes in enumerate(graph.nodes)
            for node in nodes
            if node.name == CONSTANT
        }

    def traits(self) -> dict[Node, Traits]:
        nodes = [node for each in self._graph.nodes for node in each if node.name != CONSTANT]
        return {node: self._traits(node) for node in nodes}

    def _types(self, node: Node) -> tuple[str, ...]:
        return node.type, *[self._graph.types[operand] for operand in node.operands]

    def _traits(self, node: Node) -> Traits:
        """A large program has few forms."""
        constants = tuple(map(self._constants.get, node.operands))
        key = node.name, node.attributes, self._types(node), constants, node in self._written
        if key not in self._known:
            self._known[key] = self._classify(*key)
        return self._known[key]

    def _classify(
        self,
        name: str,
        text: str,
        value_types: tuple[str, ...],
        constants: tuple[str | None, ...],
        is_written: bool,
    ) -> Traits:
        info, attributes = self._ops[name], self._attributes(text)
        values = [each and self._attributes(each).get("value") for each in constants]
        form = Form(name, attributes, value_types[1:], value_types[0], values, self._ops)
        lacks = [
            side
            for side in (HOST, DEVICE)
            if not form.has_kernel("host" if side is HOST else "device")
            and self._kernel(name, value_types, side) not in self._kernels
        ]
        differs, can_fail = not form.same_on_both_sides(), form.can_fail()
        fails = can_fail and HOST not in lacks
        traits = Traits(info.kind, work_bytes(name, value_types), lacks, differs, fails)
        if (home := self._homes.get(attributes.get(MARKER, ""))) is not None:
            return self._tied(traits, name, home)
        is_cheap = self._is_free and bool(info.kind)
        if is_written or (is_cheap and not differs and not can_fail):
            return traits
        if is_cheap:
            # A rule made it from an op that may not move.
            side = DEVICE if form.suits_device() else None if can_fail else HOST
        else:
            is_marked = name in self._host_names if self._is_free else MARKER in attributes
            side = DEVICE if form.suits_device() and not is_marked else HOST
        return traits._replace(belongs_on=side if self._runs(traits, name, side) else None)

    def _tied(self, traits: Traits, name: str, home: Block) -> Traits:
        if self._runs(traits, name, HOST):
            return traits._replace(tied_to=home)
        return traits._replace(lacks_kernel=(HOST, DEVICE))

    def _runs(self, traits: Traits, name: str, side: Side | None) -> bool:
        """Only of the cheap ops does the table know every type."""
        has_any = side is not HOST or self._ops[name].on_cpu or name in self._host_names
        return has_any and not (traits.kind and side in traits.lacks_kernel)

    def _kernel(self, name: str, value_types: tuple[str, ...], side: Side) -> tuple[object, ...]:
        """What selects the kernel. Only the host's are limited in rank."""
        tensors = [each for each in map(types.as_tensor, value_types) if each]
        rank = max([len(each.shape or ()) for each in tensors], default=0)
        is_too_high = side is HOST and rank > self._ops[name].host_rank
        return side, name, is_too_high and rank, *[each.element for each in tensors]
