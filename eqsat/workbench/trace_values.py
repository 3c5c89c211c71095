"""The decisions of `-eqsat-saturate` in the value view."""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Hashable

from eqsat.egraph.database import Snapshot
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.value_extract import Choice, extract_cheapest
from eqsat.egraph.value_graph import Node, ValueGraph, arities
from eqsat.egraph.value_results import PICK, counterparts, without_tuples
from eqsat.ir.core import Module, Operation
from eqsat.ops.table import CONSTANT
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.saturate import saturated
from eqsat.workbench.decisions import (
    MOST_ALTERNATIVES,
    Alternative,
    Decision,
    EGraph,
    ENode,
    Traced,
)
from eqsat.workbench.loading import rerun
from eqsat.workbench.trace import Notes

_SKETCHED_DEPTH = 2


def trace_values(module: Module, settings: Settings) -> Traced:
    graph = saturated(module, rerun(settings, reader := _NoteReader()))
    if graph is None:
        return Traced(module, {}, {}, {})
    source, module = module, graph.module or module
    choices: dict[Operation, Choice] = {}
    result = extract_cheapest(module, graph, choices)
    choices = {op: choices[op] for op in result.op.walk() if op in choices}
    story = _Story(graph, reader, choices)

    # The extractor copies all other ops, and keeps their order.
    others = defaultdict[tuple[str, int], deque[Operation]](deque)
    for op in module.op.walk():
        others[op.name, op.offset].append(op)
    origins, decisions = {}, {}
    for op in result.op.walk():
        if op in choices:
            origins[op], decisions[op] = choices[op].origin, story.decision(choices[op])
        else:
            origins[op] = others[op.name, op.offset].popleft()
    kept = set(origins.values())
    removals = {op: story.removal(op) for op in graph.node_of if op not in kept}
    output = without_tuples(result)
    old, new = counterparts(module, source), counterparts(result, output)
    # An op with several results is told by its own tuple, which stands before its picks.
    return Traced(
        output,
        {new[op]: old[origins[op]] for op in reversed(origins)},
        {new[op]: decisions[op] for op in reversed(decisions)},
        {old[op]: removals[op] for op in removals if op.name != PICK},
    )


class _NoteReader(Statistics):
    def finish(self, snapshot: Snapshot) -> None:
        notes, types = Notes(snapshot), snapshot.type_texts()
        self.nodes = []
        """Each node as in `Node`, with egglog's classes, and its makers and replacers."""
        for table in [f"Op{arity}" for arity in arities(snapshot)]:
            for row in snapshot.tables[table].rows:
                name, *operands, attributes, type = row.inputs
                node = snapshot.string(name), operands, snapshot.string(attributes), types[type]
                key = table, *row.inputs
                self.nodes.append((node, notes.makers(key), notes.replacers(key)))
        self.integers = {
            row.output: notes.makers(("Integers", *row.inputs))
            for row in snapshot.tables["Integers"].rows
        }


class _Story:
    def __init__(
        self, graph: ValueGraph, reader: _NoteReader, choices: dict[Operation, Choice]
    ) -> None:
        self._graph = graph
        self._written = set(graph.node_of.values())
        self._makers: dict[Node, tuple[str, ...]] = {}
        self._replacers: dict[Node, tuple[str, ...]] = {}
        numbers = graph.numbers
        for eclass, makers in reader.integers.items():
            nodes = graph.nodes[numbers[eclass]] if eclass in numbers else ()
            self._makers.update({node: makers for node in nodes if node.name == CONSTANT})
        for (name, operands, attributes, type), makers, replacers in reader.nodes:
            node = graph.node(name, tuple([numbers.get(x, -1) for x in operands]), attributes, type)
            self._makers[node], self._replacers[node] = makers, replacers
        self._names: dict[int, str] = {}
        for value, number in graph.class_of.items():
            self._names.setdefault(number, value.name or "%?")
        self._chosen = {choice.number: choice.node for choice in choices.values()}
        self._egraph = self._drawing({choice.node for choice in choices.values()})

    def decision(self, choice: Choice) -> Decision:
        written = self._graph.node_of[choice.origin]
        cheapest = heapq.nsmallest(
            MOST_ALTERNATIVES, choice.costs, key=lambda n: (n != choice.node, choice.costs[n])
        )
        alternatives = [
            Alternative(
                f"{self._sketch(node, _SKETCHED_DEPTH)} : {node.type}",
                choice.costs[node],
                self._rules(node),
                node == choice.node,
            )
            for node in cheapest
        ]
        rules = self._rules(choice.node)
        if choice.node != written and not rules:
            rules = self._replacers.get(written, ())
        return Decision(rules, alternatives, len(choice.costs), self._egraph, choice.number)

    def removal(self, op: Operation) -> Decision:
        rules = self._replacers.get(self._graph.node_of[op], ())
        return Decision(rules, (), 0, self._egraph, self._graph.class_of[op.results[0]])

    def _rules(self, node: Node) -> tuple[str, ...]:
        return () if node in self._written else self._makers.get(node, ())

    def _sketch(self, node: Node, depth: int) -> str:
        def operand(number: int) -> str:
            if number in self._names:
                return self._names[number]
            below = self._chosen.get(number, self._graph.nodes[number][0])
            return self._sketch(below, depth - 1) if depth else "..."

        return f"{node.name}({', '.join(map(operand, node.operands))})"

    def _drawing(self, chosen: set[Node]) -> EGraph:
        classes: dict[Hashable, list[ENode]] = {}
        for number, nodes in enumerate(self._graph.nodes):
            classes[number] = [
                ENode(_label(node), node.operands, self._rules(node), node in chosen)
                for node in nodes
            ]
        defined = {op.results[0] for op in self._graph.node_of}
        for value, number in self._graph.class_of.items():
            if value not in defined:
                classes[number].insert(0, ENode(f"{value.name}\n{value.type}", (), (), True))
        return EGraph(classes)


def _label(node: Node) -> str:
    return "\n".join([node.name, *[node.attributes] * (node.attributes != "{}"), node.type])
