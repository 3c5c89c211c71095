"""The greedy extractor: the best tree of each class, with shared work counted at each use."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from eqsat.extract.graph import Extraction, Graph, N, NoTerm, Priced, needed, total_cost

R = TypeVar("R", bound=Any)


def tree_cost(_: int, node: Priced, costs: Mapping[int, float]) -> float:
    return node.cost + sum([costs[child] for child in node.children])


def greedy(
    graph: Graph[N], rank: Callable[[int, N, Mapping[int, R]], R]
) -> tuple[dict[int, N], dict[int, R]]:
    """The node of lowest rank in each class that has a finite term, and that rank.

    `rank` is given a class, one of its nodes and the ranks of the children, and must not be below
    those. The earlier of two equal nodes wins. Classes come out after their children, as in Knuth's
    generalisation of Dijkstra's algorithm, so no chosen node needs itself.
    """
    choices: dict[int, N] = {}
    ranks: dict[int, R] = {}
    watchers: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    ready: list[tuple[R, int, int]] = []

    def advance(eclass: int, index: int, met: int) -> None:
        node = graph[eclass][index]
        children = node.children
        for position in range(met, len(children)):
            if children[position] not in ranks:
                watchers[children[position]].append((eclass, index, position + 1))
                return
        heapq.heappush(ready, (rank(eclass, node, ranks), eclass, index))

    for eclass, nodes in enumerate(graph):
        for index in range(len(nodes)):
            advance(eclass, index, 0)
    while ready:
        value, eclass, index = heapq.heappop(ready)
        if eclass not in ranks:
            ranks[eclass], choices[eclass] = value, graph[eclass][index]
            for watcher in watchers.pop(eclass, ()):
                if watcher[0] not in ranks:
                    advance(*watcher)
    return choices, ranks


def cheapest_trees(graph: Graph[N], roots: Sequence[int]) -> Extraction[N]:
    """The greedy choice, which takes a negative cost for 0. Raises `NoTerm`."""

    def rank(_: int, node: Priced, costs: Mapping[int, float]) -> float:
        return max(float(node.cost), 0) + sum([costs[child] for child in node.children])

    choices = greedy(graph, rank)[0]
    for root in roots:
        if root not in choices:
            raise NoTerm(root)
    choices = needed(choices, roots)
    return Extraction(choices, total_cost(choices.values()), "the greedy choice")
