"""Levels: how many round trips of its block must come before a class is at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eqsat.extract.graph import Cycles, children_first, reachable
from eqsat.extract.greedy import greedy
from eqsat.ir.core import Block
from eqsat.partition.graph import DOWN, FEE, INHERIT, UP, ENode, PlacementGraph

Choices = dict[int, ENode]


def node_level(graph: PlacementGraph, eclass: int, node: ENode, level: Mapping[int, int]) -> int:
    if node.kind is INHERIT or node.kind is FEE:
        return -(node.kind is FEE)
    latest = max([level[child] for child in node.children], default=-1)
    if node.kind is DOWN:
        return latest + 1
    return latest if latest >= 0 else 0 if node.kind is UP else graph.floor(eclass)


def earliest(graph: PlacementGraph) -> tuple[Choices, dict[int, int]]:
    """The lowest level of each class that can be had at all, and nodes that reach it."""
    depth, level = graph.shape.depth, _Levels()

    def rank(eclass: int, node: ENode, ranks: Mapping[int, tuple[int, int]]) -> tuple[int, int]:
        level.ranks = ranks
        return depth[graph.classes[eclass].block], node_level(graph, eclass, node, level)

    choices, ranks = greedy(graph.nodes, rank)
    return choices, {eclass: each for eclass, (_, each) in ranks.items()}


class _Levels(dict[int, int]):
    ranks: Mapping[int, tuple[int, int]]

    def __missing__(self, eclass: int) -> int:
        return self.ranks[eclass][1]


def as_written(graph: PlacementGraph) -> Choices:
    """The nodes that depart least from the source."""

    def changes(_: int, node: ENode, ranks: Mapping[int, int]) -> int:
        return max([ranks[child] for child in node.children], default=0) + node.is_new

    return greedy(graph.nodes, changes)[0]


class Levelled(NamedTuple):
    """The choices that the roots need."""

    choices: Choices
    """Each class comes after those that it needs."""
    needs: dict[int, Sequence[int]]
    """Within the class's block. Control flow needs what its blocks inherit."""
    level: dict[int, int]
    round_trips: dict[Block, int]
    cost: float


def levelled(graph: PlacementGraph, choices: Mapping[int, ENode]) -> Levelled:
    """Raises `Cycles`."""
    needs: dict[int, Sequence[int]] = {}
    heirs: defaultdict[int, list[int]] = defaultdict(list)
    for eclass in sorted(reachable(graph.roots, lambda each: choices[each].children)):
        node = choices[eclass]
        needs[eclass] = () if node.kind is INHERIT else node.children
        if node.kind is INHERIT:
            heirs[graph.owner(eclass)].append(eclass)
    for owner, classes in heirs.items():
        needs[owner] = (*needs[owner], *[choices[each].children[0] for each in classes])
    try:
        order = children_first(needs, needs.__getitem__)
    except Cycles as found:
        raise Cycles([_with_heirs(cycle, heirs, choices) for cycle in found.cycles]) from None
    level: dict[int, int] = {}
    for eclass in order:
        node = choices[eclass]
        node = node._replace(children=tuple(needs[eclass])) if eclass in heirs else node
        level[eclass] = node_level(graph, eclass, node, level)
    live = {eclass: choices[eclass] for eclass in order}
    return Levelled(live, needs, level, *_price(graph, live, level))


def _with_heirs(
    cycle: Sequence[int], heirs: Mapping[int, list[int]], choices: Mapping[int, ENode]
) -> list[int]:
    members = set(cycle)
    inner = [each for owner in cycle for each in heirs.get(owner, ())]
    return [*cycle, *[each for each in inner if choices[each].children[0] in members]]


def _price(
    graph: PlacementGraph, choices: Choices, level: Mapping[int, int]
) -> tuple[dict[Block, int], float]:
    """In a block without a tail, what is sent after the last round trip takes a message."""
    trips = dict.fromkeys(graph.shape.owner, 0)
    last_up = dict.fromkeys(graph.shape.owner, -1)
    for eclass, node in choices.items():
        if node.kind is DOWN or node.kind is UP:
            latest, block = trips if node.kind is DOWN else last_up, graph.classes[eclass].block
            latest[block] = max(latest[block], level[eclass])
    cost, model = sum([node.cost for node in choices.values()]), graph.model
    for block, count in trips.items():
        flushes = not graph.has_edge(block) and last_up[block] == count
        cost += graph.runs(block) * (model.round_trip * count + model.one_way * flushes)
    return trips, cost
