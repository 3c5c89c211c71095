"""A lower bound by LM-cut (Helmert and Domshlak, 2009): extraction is planning without deletes.

Take any set of classes that holds a root. A choice without a cycle has a node there with no child
in the set, so it pays for one of these exits. Such a set is a landmark.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping, Set
from random import Random

from eqsat.extract.greedy import greedy
from eqsat.extract.problem import Bound, Option, Problem, Work

Landmark = tuple[int, frozenset[int]]
"""If this class is needed, so is an exit of these classes, which include it."""


def exits(problem: Problem, classes: Set[int]) -> list[Option]:
    return [n for c in sorted(classes) for n in problem.graph[c] if classes.isdisjoint(n.children)]


def heights_by(problem: Problem, costs: Mapping[Option, int]) -> dict[int, int]:
    """For each class, the least that the dearest path in a term of it can cost."""

    def height(_: int, node: Option, below: Mapping[int, int]) -> int:
        return costs[node] + max([below[child] for child in node.children], default=0)

    return greedy(problem.graph, height)[1]


def landmark_bound(problem: Problem, work: Work, seed: int) -> tuple[Bound, list[Landmark]]:
    """Shares the costs out among landmarks, with a third of `work` at most. `seed` breaks ties.

    No cost may be negative.
    """
    graph, random = problem.graph, Random(seed)
    slack = {node: node.cost for node in problem.nodes}
    children = {node: sorted(node.children, key=lambda _: random.random()) for node in slack}
    heights = heights_by(problem, slack)
    height = heights.__getitem__
    highest = {node: max(children[node], key=height, default=-1) for node in slack}
    heights[-1] = 0
    users: list[list[tuple[int, Option]]] = [[] for _ in graph]
    for eclass, nodes in enumerate(graph):
        for node in nodes:
            for child in node.children:
                users[child].append((eclass, node))

    def lower(changed: Iterable[tuple[int, Option]]) -> None:
        queue: list[tuple[int, int]] = []
        while True:
            for eclass, node in changed:
                work.left -= 1
                child = highest[node] = max(children[node], key=height, default=-1)
                if (value := slack[node] + heights[child]) < heights[eclass]:
                    heights[eclass] = value
                    heapq.heappush(queue, (value, eclass))
            while queue and queue[0][0] > heights[queue[0][1]]:
                heapq.heappop(queue)
            if not queue:
                return
            child = heapq.heappop(queue)[1]
            work.left -= 1 + len(users[child]) // 8
            changed = [user for user in users[child] if highest[user[1]] == child]

    total, landmarks, roots = 0, [], sorted(problem.roots, key=lambda _: random.random())
    reserve = work.left * 2 / 3
    work.left -= 5 * len(slack)
    while height(root := max(roots, key=height)) and work.left > reserve:
        zone, stack = {root}, [root]
        for eclass in stack:
            work.left -= 1 + len(graph[eclass]) // 4
            for node in graph[eclass]:
                if not slack[node] and highest[node] not in zone:
                    zone.add(highest[node])
                    stack.append(highest[node])
        cut = [(c, node) for c in stack for node in graph[c] if zone.isdisjoint(node.children)]
        least = min([slack[node] for _, node in cut])
        for _, node in cut:
            slack[node] -= least
        lower(cut)
        total += least
        landmarks.append((root, frozenset(zone)))
        work.left -= len(roots) // 16
    return Bound(total, slack), landmarks
