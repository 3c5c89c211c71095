"""The value view as a plain graph for each block, and the module rebuilt from the cheapest choice.

Inner blocks choose first, and take what the source computes around them as given. So no op enters
or leaves a region, and no block costs more than it did, however often it runs.
"""

from __future__ import annotations

import heapq
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from eqsat.egraph.saturation import Outcome, Statistics
from eqsat.egraph.sites import captured
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.extract import graph as plain
from eqsat.extract.graph import needed
from eqsat.extract.greedy import greedy, tree_cost
from eqsat.extract.search import cheapest
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import Diagnostic
from eqsat.ir.structure import ISOLATED

_WORK_WITH_TIES, _WORK_WITHOUT, _WORK_FOR_AN_OP = 400_000, 2_000_000, 1000
"""For each block: a search that also settles ties, and if that fails, one that does not."""
_TIE = 8
"""Freeing an op outside the block counts for this many ops that stay as they were written."""


class Choice(NamedTuple):
    """How an op of the output was chosen."""

    origin: Operation
    number: int
    node: Node
    costs: dict[Node, float]
    """Each node of the class, with the operands that only it needs. Infinite if out of reach."""


def extract_cheapest(
    module: Module,
    graph: ValueGraph,
    choices: dict[Operation, Choice] | None = None,
    notes: list[Diagnostic] | None = None,
    statistics: Statistics | None = None,
) -> Module:
    """The cheapest form of each block, with shared work counted once and unused ops dropped.

    A node costs 1 unless a rule says otherwise. At equal cost an op stays as it was written.
    `choices` is filled in, and `notes` is told of the first block that is not proven cheapest.
    """
    rewriter = _Rewriter(module, graph, choices, statistics.graphs if statistics else None)
    result = module.replace(op=rewriter.operation(module.op))
    if statistics is not None:
        statistics.extractions.append(Outcome(rewriter.total, not rewriter.unproven))
    if notes is not None and rewriter.unproven:
        message = "the result is not proven cheapest: extraction stopped at the limit on work"
        notes.append(Diagnostic(module.locate(rewriter.unproven[0]), message, "note"))
    return result


class _Rewriter:
    def __init__(
        self,
        module: Module,
        graph: ValueGraph,
        choices: dict[Operation, Choice] | None,
        graphs: list[plain.Rooted] | None,
    ) -> None:
        self.graph = graph
        self.choices = choices
        self.graphs = graphs
        self.total = 0
        self.unproven: list[Operation] = []
        self.uses = cache(lambda: Counter([v for op in module.op.walk() for v in op.operands]))
        self.contenders = cache(self._contenders)
        self.in_scope: dict[int, Value] = {}
        """The first value of each class. It keeps its identity, whichever op comes to define it."""
        self._renamed: dict[Value, Value] = {}
        self._used: set[Value] = set()

    def operation(self, op: Operation) -> Operation:
        outer = self.in_scope
        if op.name in ISOLATED:
            self.in_scope = {}
        # In a region of several blocks a use can come before its definition in the text.
        regions = [
            Region([self._block(op, block, len(region.blocks) == 1) for block in region.blocks])
            for region in op.regions
        ]
        self.in_scope = outer
        operands = [self._renamed.get(value, value) for value in op.operands]
        return op.replace(operands=operands, regions=regions)

    def _block(self, owner: Operation, block: Block, may_rewrite: bool) -> Block:
        graph, size = self.graph, len(self.in_scope)
        self._offer(block.arguments)
        ops: list[Operation] = []
        pure: dict[Value, Operation] = {}
        for op in block.operations:
            copy = self.operation(op)
            if may_rewrite and op in graph.node_of:
                result = op.results[0]
                self._offer(copy.operands)
                if (first := self.in_scope.get(graph.class_of[result])) is not None:
                    self._renamed[result] = first
                    continue
                pure[result] = op
            self._offer(op.results)
            ops.append(copy)
        has_choice = any(len(graph.nodes[graph.class_of[value]]) > 1 for value in pure)
        is_watched = self.choices is not None or self.graphs is not None
        if is_selected := has_choice or (pure and is_watched):
            ops = _Selection(self, ops, pure).cheapest(owner)
        while len(self.in_scope) > size:
            self.in_scope.popitem()
        kept = []
        for op in reversed(ops):
            if not op.results or op.results[0] not in pure or op.results[0] in self._used:
                self._used.update(op.operands)
                kept.append(op)
                if not is_selected and op.results and op.results[0] in pure:
                    self.total += self.cost(graph.node_of[pure[op.results[0]]])
        return Block(block.arguments, kept[::-1])

    def _offer(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.graph.class_of:
                self.in_scope.setdefault(self.graph.class_of[value], value)

    def cost(self, node: Node) -> int:
        return self.graph.costs.get(node, 1)

    def _contenders(self, number: int) -> list[Node]:
        """A constant beats whatever costs no less. Its class may have nodes from every block."""
        nodes = self.graph.nodes[number]
        best = heapq.nsmallest(1, [node for node in nodes if not node.operands], key=self.cost)
        return best + [node for node in nodes if not best or self.cost(node) < self.cost(best[0])]


class _Option(NamedTuple):
    children: Sequence[int] = ()
    cost: int = 0
    node: Node | None = None
    """None for a value from outside the block, and for an op that is no expression."""


class _Selection:
    """One block's plain graph. The first classes are its ops, each with the written node first.

    An op that is no expression needs the one before it, so a use before a definition is a cycle.
    """

    def __init__(
        self, rewriter: _Rewriter, ops: list[Operation], pure: dict[Value, Operation]
    ) -> None:
        self._rewriter = rewriter
        self._ops = ops
        self._position = {value: i for i, op in enumerate(ops) for value in op.results}
        self._origins = {self._position[value]: op for value, op in pure.items()}
        self._numbers = {self._position[value]: rewriter.graph.class_of[value] for value in pure}
        self._classes: dict[int, int] = {}
        """The class here of each class of the e-graph that no op of the block defines."""
        self._roots = [i for i in range(len(ops)) if i not in self._origins]

    def cheapest(self, owner: Operation) -> list[Operation]:
        graph = self._translate(self._rewriter.contenders)
        if self._rewriter.graphs is not None:
            labelled = [[self._labelled(c, each) for each in ns] for c, ns in enumerate(graph)]
            self._rewriter.graphs.append((labelled, self._roots))
        work = _WORK_FOR_AN_OP * len(self._ops)
        tied = self._with_ties(graph)
        written = needed({c: nodes[0] for c, nodes in enumerate(tied) if nodes}, self._roots)
        found, _, limit = cheapest(tied, self._roots, _WORK_WITH_TIES + work, written)
        chosen = {c: graph[c][tied[c].index(option)] for c, option in found.items()}
        if limit:
            chosen, _, limit = cheapest(graph, self._roots, _WORK_WITHOUT + work, chosen)
        if limit:
            self._rewriter.unproven.append(owner)
        self._rewriter.total += sum([option.cost for option in chosen.values()])
        return self._emit(chosen)

    def _labelled(self, eclass: int, option: _Option) -> plain.Node:
        if option.node is not None:
            label = option.node.name
        elif eclass < len(self._ops):
            label = self._ops[eclass].name
        else:
            label = self._rewriter.in_scope[self._numbers[eclass]].name or "%?"
        return plain.Node(option.children, option.cost, label)

    def _class(self, number: int) -> int:
        if (value := self._rewriter.in_scope.get(number)) in self._position:
            return self._position[value]
        eclass = self._classes.setdefault(number, len(self._ops) + len(self._classes))
        self._numbers[eclass] = number
        return eclass

    def _translate(self, nodes_of: Callable[[int], list[Node]]) -> list[list[_Option]]:
        rewriter, values = self._rewriter, self._rewriter.graph
        graph: list[list[_Option]] = []
        previous: list[int] = []
        while (eclass := len(graph)) < len(self._ops) + len(self._classes):
            number = self._numbers.get(eclass)
            if number is None:
                used = [self._position.get(value) for value in captured(self._ops[eclass])]
                graph.append([_Option([*previous, *[c for c in used if c in self._origins]])])
                previous = [eclass]
            elif eclass not in self._origins and number in rewriter.in_scope:
                graph.append([_Option()])
            else:
                written = [values.node_of[self._origins[eclass]]] if eclass in self._origins else []
                graph.append([])
                for node in dict.fromkeys([*written, *nodes_of(number)]):
                    cost = rewriter.cost(node)
                    graph[-1].append(_Option([*map(self._class, node.operands)], cost, node))
        return graph

    def _with_ties(self, graph: list[list[_Option]]) -> list[list[_Option]]:
        """Ties go to the form that frees an op outside the block, and then to the written one."""
        rewriter, unit = self._rewriter, _TIE * len(graph) + 1

        def tie(eclass: int, index: int, node: Node | None) -> int:
            if node is not None:
                return index > 0 or eclass not in self._origins
            if (number := self._numbers.get(eclass)) is None or not rewriter.graph.nodes[number]:
                return 0
            return _TIE * (rewriter.uses()[rewriter.in_scope[number]] == 1)

        return [
            [
                _Option(n.children, n.cost * unit + tie(c, i, n.node), n.node)
                for i, n in enumerate(ns)
            ]
            for c, ns in enumerate(graph)
        ]

    def _tree_costs(self, graph: list[list[_Option]], shared: set[int]) -> dict[int, float]:
        """What each class costs if those in `shared` are paid for."""
        paid = shared.union(self._roots)
        cut = [[_Option()] if c in paid else nodes for c, nodes in enumerate(graph)]
        return dict.fromkeys(range(len(graph)), math.inf) | greedy(cut, tree_cost)[1]

    def _emit(self, chosen: dict[int, _Option]) -> list[Operation]:
        """An op keeps its place, unless its operands come later or its first user earlier."""
        rewriter, count = self._rewriter, len(self._ops)
        ready = {c: c for c in self._roots}
        for c, option in chosen.items():
            ready.setdefault(c, max([ready[k] for k in option.children], default=0))
        place = {c: max(c, ready[c]) for c in chosen}
        origins = dict(self._origins)
        for c, option in reversed(chosen.items()):
            for child in option.children:
                if child >= count and place[c] < place[child]:
                    origins[child] = origins[c]
                place[child] = min(place[child], place[c])
        ops: dict[int, Operation] = {}
        values = ChainMap({}, rewriter.in_scope)
        for c in sorted(chosen, key=place.__getitem__):
            node = chosen[c].node
            if c < count and (node is None or node == rewriter.graph.node_of[origins[c]]):
                ops[c] = self._ops[c]
            elif node is not None:
                op = node.build([values[number] for number in node.operands], origins[c])
                ops[c] = op.replace(results=[values.setdefault(self._numbers[c], op.results[0])])
        if rewriter.choices is not None:
            rewriter.choices.update(self._explained(chosen, ops, origins))
        return list(ops.values())

    def _explained(
        self, chosen: dict[int, _Option], ops: dict[int, Operation], origins: dict[int, Operation]
    ) -> Iterator[tuple[Operation, Choice]]:
        users = Counter([child for option in chosen.values() for child in set(option.children)])
        graph = self._translate(self._rewriter.graph.nodes.__getitem__)
        costs = self._tree_costs(graph, {c for c in users if users[c] > 1})
        for c, op in ops.items():
            if (node := chosen[c].node) is not None:
                prices: dict[Node, float] = {}
                for children, own, rival in graph[c]:
                    only = [k for k in set(children) if users[k] <= (k in chosen[c].children)]
                    price = own + sum([costs[k] for k in only])
                    prices[rival or node] = price if math.isinf(price) else int(price)
                yield op, Choice(origins[c], self._numbers[c], node, prices)
