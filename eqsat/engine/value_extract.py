"""A module rebuilt from the value view, with each pure op in the cheapest form that is in scope."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.engine.value_graph import Node, ValueGraph
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.structure import ISOLATED

_SEARCHED_CLASSES, _SEARCHED_NODES, _SEARCHED_IN_A_CLASS = 256, 1024, 64
"""How much of what is not yet computed the search for one op's best form looks at."""

_Price = tuple[int, int]
"""The cost, and then the number of ops, so that a free op never justifies itself."""


class Choice(NamedTuple):
    """How an op of the output was chosen."""

    origin: Operation
    number: int
    node: Node
    costs: dict[Node, float]
    """Each node of the class, with the operands that only it needs. Infinite if out of reach."""


def extract_cheapest(
    module: Module, graph: ValueGraph, choices: dict[Operation, Choice] | None = None
) -> Module:
    """Each expression of `graph` is replaced where it stands, and those left unused are dropped.

    A node costs 1 unless a rule says otherwise. An operand that other ops use too is already paid
    for. At equal cost an op stays as it was written. `choices`, if given, is filled in.
    """
    rewriter = _Rewriter(module, graph, choices)
    op = rewriter.operation(module.op)
    used = {value for each in op.walk() if each not in rewriter.pure for value in each.operands}
    producer = {each.results[0]: each for each in rewriter.pure}
    stack = list(used)
    while stack:
        if (source := producer.pop(stack.pop(), None)) is not None:
            stack += source.operands
    return module.replace(op=_without(op, set(producer.values())))


def _without(op: Operation, dead: set[Operation]) -> Operation:
    if not op.regions:
        return op

    def kept(block: Block) -> Block:
        ops = [_without(each, dead) for each in block.operations if each not in dead]
        return Block(block.arguments, ops)

    return op.replace(regions=[Region([kept(b) for b in region.blocks]) for region in op.regions])


class _Rewriter:
    def __init__(
        self, module: Module, graph: ValueGraph, choices: dict[Operation, Choice] | None
    ) -> None:
        self._choices = choices
        self.pure: set[Operation] = set()
        self._graph = graph
        self._uses = Counter([value for op in module.op.walk() for value in op.operands])
        self._renamed: dict[Value, Value] = {}
        self._in_scope: dict[int, tuple[Value, _Price]] = {}
        """For each class at hand, its value and what would be saved by not using it."""

    def operation(self, op: Operation) -> Operation:
        outer = self._in_scope
        if op.name in ISOLATED:
            self._in_scope = {}
        # In a region of several blocks a use can come before its definition in the text.
        regions = [
            Region([self._block(block, len(region.blocks) == 1) for block in region.blocks])
            for region in op.regions
        ]
        self._in_scope = outer
        operands = [self._renamed.get(value, value) for value in op.operands]
        return op.replace(operands=operands, regions=regions)

    def _block(self, block: Block, may_rewrite: bool) -> Block:
        size = len(self._in_scope)
        self._offer(block.arguments)
        ops: list[Operation] = []
        for op in block.operations:
            if may_rewrite and op in self._graph.node_of:
                self._expression(op, ops)
            else:
                ops.append(self.operation(op))
                self._offer(op.results)
        while len(self._in_scope) > size:
            self._in_scope.popitem()
        return Block(block.arguments, ops)

    def _offer(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self._graph.class_of:
                self._in_scope.setdefault(self._graph.class_of[value], (value, (0, 0)))

    def _expression(self, op: Operation, ops: list[Operation]) -> None:
        result = op.results[0]
        number = self._graph.class_of[result]
        if number not in self._in_scope:
            self._offer([self._renamed.get(value, value) for value in op.operands])
            best = self._search(number, self._graph.node_of[op])
            value = self._emit(number, best, op, ops)
            self._in_scope[number] = value, best[number][0] if self._uses[result] == 1 else (0, 0)
        self._renamed[result] = self._in_scope[number][0]

    def _search(self, goal: int, written: Node) -> dict[int, tuple[_Price, Node]]:
        """The cheapest node of `goal`, and of the classes below it that are not at hand."""
        classes = [goal]
        nodes = {goal: self._graph.nodes[goal]}
        room = _SEARCHED_NODES
        for number in classes:
            for node in nodes[number]:
                for operand in node.operands:
                    is_new = operand not in nodes and operand not in self._in_scope
                    if is_new and len(classes) < _SEARCHED_CLASSES and room > 0:
                        nodes[operand] = self._graph.nodes[operand][:_SEARCHED_IN_A_CLASS]
                        room -= len(nodes[operand])
                        classes.append(operand)
        choices = [(goal, written)]
        choices += [(each, node) for each in reversed(classes) for node in nodes[each]]
        best: dict[int, tuple[_Price, Node]] = {}
        changed = True
        while changed:
            changed = False
            for number, node in choices:
                price = self._price(node, best)
                if price is not None and (number not in best or price < best[number][0]):
                    best[number] = price, node
                    changed = True
        return best

    def _price(self, node: Node, best: dict[int, tuple[_Price, Node]]) -> _Price | None:
        cost, size = self._graph.costs.get(node, 1), 1
        for operand in set(node.operands):
            if operand in self._in_scope:
                below = self._in_scope[operand][1]
            elif operand in best:
                below = best[operand][0]
            else:
                return None
            cost, size = cost + below[0], size + below[1]
        return cost, size

    def _emit(
        self, number: int, best: dict[int, tuple[_Price, Node]], op: Operation, ops: list[Operation]
    ) -> Value:
        if number not in self._in_scope:
            node = best[number][1]
            rivals = self._graph.nodes[number] if self._choices is not None else ()
            costs = {each: (self._price(each, best) or (math.inf,))[0] for each in rivals}
            operands = [self._emit(operand, best, op, ops) for operand in node.operands]
            is_written = node == self._graph.node_of[op]
            ops.append(op.replace(operands=operands) if is_written else node.build(operands, op))
            self.pure.add(ops[-1])
            if self._choices is not None:
                self._choices[ops[-1]] = Choice(op, number, node, costs)
            self._in_scope[number] = ops[-1].results[0], (0, 0)
        return self._in_scope[number][0]
