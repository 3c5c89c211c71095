"""The decisions of `eqsat partition`: where each op runs, and what kept it there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from eqsat.egraph.database import Snapshot
from eqsat.egraph.saturation import Statistics
from eqsat.egraph.value_graph import Node
from eqsat.ir.core import Operation
from eqsat.partition import graph as placing
from eqsat.partition.optimiser import Plan
from eqsat.partition.problem import BOTH, DEVICE, HOST, Side
from eqsat.workbench.decisions import MOST_ALTERNATIVES, Alternative, Decision, EGraph, ENode
from eqsat.workbench.trace import Notes

_WAYS = {
    placing.TAKE: "is given",
    placing.CONSTANT: "is a constant",
    placing.UP: "comes from the device",
    placing.DOWN: "comes from the host",
    placing.INHERIT: "comes from the block outside",
    placing.RUN: "runs as written",
    placing.RETURN: "is returned",
    placing.FEE: "a shared transfer",
}


class MakerReader(Statistics):
    def finish(self, snapshot: Snapshot) -> None:
        if "On" in snapshot.tables:
            self.makers = Notes(snapshot).makers


def decisions(plan: Plan) -> Iterator[tuple[Operation, Decision]]:
    """For each op of the cluster, but for constants."""
    graph, chosen = plan.solver.graph, plan.solution.best.choices
    classes = defaultdict(list)
    for eclass, number in graph.index.items():
        classes[eclass.value].append(number)
    drawn: dict[Hashable, list[ENode]] = {
        number: [
            ENode(_text(graph, number, node), node.children, node.rules, chosen.get(number) is node)
            for node in nodes
        ]
        for number, nodes in enumerate(graph.nodes)
    }
    for op, side in graph.shape.side.items():
        values = [graph.values.class_of.get(value) for value in op.results]
        if not graph.constants.keys().isdisjoint(values):
            continue
        own = [number for value in values if value is not None for number in classes[value]]
        nodes = [(number, node) for number in own for node in graph.nodes[number]]
        taken = [(number, node) for number, node in nodes if chosen.get(number) is node]
        nodes.sort(key=lambda each: each not in taken)
        alternatives = [
            Alternative(_text(graph, number, node), node.cost, node.rules, (number, node) in taken)
            for number, node in nodes[:MOST_ALTERNATIVES]
        ]
        changes = [node for _, node in taken if node.is_new or node.bytes]
        rules = tuple(dict.fromkeys([rule for node in changes for rule in node.rules]))
        # The op that converts a value for a transfer has no traits, and does not run this op again.
        sides = {graph.classes[n].side for n, node in taken if node.subject in graph.problem.traits}
        summary = _summary(graph, op, side, sides)
        root = [*[number for number, _ in taken], *own, graph.run_of.get(op)][0]
        yield (
            op,
            Decision(rules, alternatives, len(nodes), EGraph(drawn), root, "partition", summary),
        )


def _summary(graph: placing.PlacementGraph, op: Operation, side: Side, sides: set[Side]) -> str:
    node, other = graph.values.node_of.get(op), HOST if side is DEVICE else DEVICE
    if side is BOTH:
        return "holds host ops, so the host follows it"
    if node is None:
        return f"stays on the {side}: {graph.problem.fixed.get(op, 'it is not a pure op')}"
    if other in sides:
        return "runs on both sides" if side in sides else f"moves to the {other}"
    if not sides:
        return "does not run: its value is had in another way, or not needed"
    reasons = sorted(graph.barred.get((node, other), ()))
    return f"stays on the {side}: {'; '.join(reasons) or f'the {other} may run it, for no gain'}"


def _text(graph: placing.PlacementGraph, number: int, node: placing.ENode) -> str:
    side, block, _ = graph.classes[number]
    owner = graph.shape.owner[block]
    place = f" in region {owner.blocks.index(block)} of {owner.name}" * (
        owner is not graph.shape.cluster
    )
    if isinstance(node.subject, Node):
        return f"{side}{place}: compute {node.subject.name}"
    return f"{side}{place}: {_WAYS[node.kind]}{' in a vector' * node.is_new}"
