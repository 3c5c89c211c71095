"""Why each round trip is there: the chain of dependences that forces it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from eqsat.egraph.value_graph import Node
from eqsat.ir.core import Operation
from eqsat.partition.graph import COMPUTE, DOWN, RUN, PlacementGraph
from eqsat.partition.levels import Levelled
from eqsat.partition.problem import DEVICE, HOST, Side
from eqsat.partition.scheduler import Order, Turn


class Chain(NamedTuple):
    runs: float
    """How often the round trip happens in one call."""
    links: list[tuple[Side, str, Operation]]
    """The side, name and source of ops that each need the one before: from the previous reply or
    the device, through the host, to the device op that waits."""


def chains(graph: PlacementGraph, chosen: Levelled, order: Order) -> Iterator[Chain]:
    users = defaultdict(list)
    for eclass, needs in chosen.needs.items():
        for need in needs:
            users[need].append(eclass)
    for block, steps in order.steps.items():
        for step in steps:
            if isinstance(step, Turn) and step.downs:
                reply = max(step.downs, key=chosen.level.__getitem__)
                path = [*reversed(_behind(graph, chosen, reply)), *users[reply][:1]]
                links = [_link(graph, chosen, eclass) for eclass in path if _is_op(chosen, eclass)]
                yield Chain(graph.problem.runs[block], links)


def _is_op(chosen: Levelled, eclass: int) -> bool:
    return chosen.choices[eclass].kind in (RUN, COMPUTE)


def _behind(graph: PlacementGraph, chosen: Levelled, eclass: int) -> list[int]:
    """The latest need of each class in turn, back to the previous reply or the first device op."""
    path = []
    while needs := chosen.needs[eclass]:
        eclass = max(needs, key=lambda need: (chosen.level[need], bool(chosen.needs[need])))
        if chosen.choices[eclass].kind is DOWN:
            break
        path.append(eclass)
        if (
            chosen.level[eclass] <= 0
            and graph.classes[eclass].side is not HOST
            and _is_op(chosen, eclass)
        ):
            break
    return path


def _link(graph: PlacementGraph, chosen: Levelled, eclass: int) -> tuple[Side, str, Operation]:
    node = chosen.choices[eclass]
    op = graph.source_op(eclass, node) or graph.shape.cluster
    name = node.subject.name if isinstance(node.subject, Node) else op.name
    return min(graph.classes[eclass].side, DEVICE), name, op
