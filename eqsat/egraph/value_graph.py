"""The saturated value view, read out of egglog in an order that is the same on every run."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.egraph.saturation import Stop
from eqsat.egraph.value_nodes import integers_text
from eqsat.egraph.value_results import PICK
from eqsat.ir.attributes import as_dictionary
from eqsat.ir.core import Module, Operation, Value
from eqsat.ops.table import CONSTANT


class Node(NamedTuple):
    """One way to compute a class: an op on other classes."""

    name: str
    operands: tuple[int, ...]
    attributes: str
    type: str

    def build(self, operands: Sequence[Value], origin: Operation) -> Operation:
        """A new op, which takes its place in the source from `origin`."""
        attributes = as_dictionary(self.attributes) or {}
        results = [Value(self.type)]
        properties = origin.properties if origin.name == self.name else frozenset()
        return Operation(
            self.name, operands, results, attributes, (), origin.offset, origin.loc, properties
        )


class ValueGraph:
    """Classes of equal values, numbered from 0."""

    def __init__(self, stop: Stop | None = None, module: Module | None = None) -> None:
        self.module = module
        """That of the ops here. It has tuples where rules pick from several results."""
        self.spellings: dict[tuple[str, str], str] = {}
        """By an op's name and its attributes without defaults, how the source first has them."""
        self.class_of: dict[Value, int] = {}
        self.types: list[str] = []
        self.nodes: list[list[Node]] = []
        self.node_of: dict[Operation, Node] = {}
        """Each expression as it was written."""
        self.costs: dict[Node, int] = {}
        """The costs that rules have set."""
        self.numbers: dict[Hashable, int] = {}
        """The number of each of egglog's classes."""
        self.stop = stop
        """The limit that ended saturation, if one did."""

    def node(self, name: str, operands: tuple[int, ...], attributes: str, type: str) -> Node:
        """The node for a row of the e-graph."""
        return Node(name, operands, self.spellings.get((name, attributes), attributes), type)

    def add_class(self, type: str) -> int:
        self.types.append(type)
        self.nodes.append([])
        return len(self.types) - 1

    def number(self, value: Value) -> int:
        """The class of `value`. One that the rules never saw gets a class of its own."""
        if value not in self.class_of:
            self.class_of[value] = self.add_class(value.type)
        return self.class_of[value]


_Row = tuple[Node, Hashable, int | None]
"""A node whose operands are still egglog's classes, then its own class and its cost."""


def read_graph(
    module: Module,
    snapshot: Snapshot,
    values: Sequence[Value],
    attributes: Mapping[Operation, tuple[str, str]],
    stop: Stop | None,
    has_tuples: bool,
) -> ValueGraph:
    """`attributes` has each op's as the e-graph holds them, and as they were written."""
    graph = ValueGraph(stop, module)
    for op, (text, written) in attributes.items():
        graph.spellings.setdefault((op.name, text), written)
    numbers = graph.numbers
    sources = dict(snapshot.rows("Value"))
    for index, value in enumerate(values):
        key = sources.get(index, value)
        if key not in numbers:
            numbers[key] = graph.add_class(value.type)
        graph.class_of[value] = numbers[key]
    for op, (text, _) in attributes.items():
        operands = tuple([graph.class_of[value] for value in op.operands])
        node = graph.node_of[op] = graph.node(op.name, operands, text, op.results[0].type)
        _require_type(module, op, graph.types[graph.class_of[op.results[0]]], node.type)
    for value in values:
        _require_type(module, module.op, graph.types[graph.class_of[value]], value.type)
    rows = [row for row in _rows(snapshot, graph) if has_tuples or not _is_tuple(row)]
    for number, node, cost in _in_order(rows, numbers, graph):
        _require_type(module, module.op, graph.types[number], node.type)
        if as_dictionary(node.attributes) is None:
            message = f"a rule gave {node.name} the attributes '{node.attributes[:80]}'"
            raise module.error(module.op, message, 'write a dictionary, such as "{}"')
        graph.nodes[number].append(node)
        if cost is not None:
            graph.costs[node] = max(cost, 0)
    return graph


def _is_tuple(row: _Row) -> bool:
    return row[0].type.startswith("tuple<") or row[0].name == PICK


def _require_type(module: Module, op: Operation, first: str, second: str) -> None:
    if first != second:
        raise module.error(op, f"a rule made a value of type {first} equal to one of type {second}")


def arities(snapshot: Snapshot) -> list[int]:
    """The numbers of operands for which there is a table of nodes."""
    return sorted([int(name[2:]) for name in snapshot.tables if re.fullmatch(r"Op\d+", name)])


def _rows(snapshot: Snapshot, graph: ValueGraph) -> Iterator[_Row]:
    types = snapshot.type_texts()
    prices = {PICK: 0, **dict(snapshot.rows("price"))}
    constants = set()
    for arity in arities(snapshot):
        costs = {row[:-1]: row[-1] for row in snapshot.rows(f"cost{arity}")}
        for row in snapshot.rows(f"Op{arity}"):
            name, *operands, attributes, type, result = row
            cost = costs.get(row[:-1], prices.get(name))
            yield graph.node(name, tuple(operands), attributes, types[type]), result, cost
            if name == CONSTANT:
                constants.add(result)
    for items, type, result in snapshot.rows("Integers"):
        literal = integers_text(snapshot.integers(items), types[type])
        if literal and result not in constants:
            yield Node(CONSTANT, (), literal, types[type]), result, prices.get(CONSTANT)


def _in_order(
    rows: list[_Row], numbers: dict[Hashable, int], graph: ValueGraph
) -> Iterator[tuple[int, Node, int | None]]:
    """The nodes by their contents, each after its operands' classes have been given numbers."""
    waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
    ready: list[tuple[Node, int]] = []

    def offer(index: int) -> None:
        name, classes, attributes, type = rows[index][0]
        for operand in classes:
            if operand not in numbers:
                waiting[operand].append(index)
                return
        operands = tuple([numbers[operand] for operand in classes])
        heapq.heappush(ready, (Node(name, operands, attributes, type), index))

    for index in range(len(rows)):
        offer(index)
    while ready:
        node, index = heapq.heappop(ready)
        _, result, cost = rows[index]
        if result not in numbers:
            numbers[result] = graph.add_class(node.type)
            for user in waiting.pop(result, ()):
                offer(user)
        yield numbers[result], node, cost
