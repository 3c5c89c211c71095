"""Making a problem smaller without losing its least cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from eqsat.extract.graph import components, reachable
from eqsat.extract.greedy import greedy
from eqsat.extract.problem import Option, Origin, Problem, Work

_MOST_ROUNDS, _MOST_SWEEPS = 12, 20
_RIVALS = 12
"""A node is compared with this many of the cheapest in its class, and with as many for a child."""
_BITS = 1 << 28
"""For the sets of classes that each class is sure to need. Past it, the sets leave classes out."""


class Simplifier:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.settled: list[Origin] = []
        """The choices that it has made, of classes that may or may not be needed."""
        self.paid = 0
        """What it has taken out of the cost of every choice."""

    def run(self, work: Work) -> bool:
        """Changes the problem. False if a root has no finite term."""
        problem = self._problem
        for _ in range(_MOST_ROUNDS):
            before = problem.size
            work.left -= 15 * before + 60
            if not self._round():
                return False
            if not problem.roots or problem.size >= before * 0.98 or work.left <= 0:
                break
        return True

    def _round(self) -> bool:
        problem = self._problem
        graph, has_gains, most = problem.graph, problem.has_gains, problem.out_of_reach
        best, bounds = greedy(
            graph, lambda _, n, b: min(max(n.cost, 0) + sum([b[k] for k in n.children]), most)
        )
        if not problem.roots <= best.keys():
            return False
        for nodes in graph:
            nodes[:] = [node for node in nodes if all(map(best.__contains__, node.children))]
        live = reachable(problem.roots, problem.children)
        order = [eclass for eclass in best if eclass in live]
        needs = _Needs(graph, order)
        for eclass, nodes in enumerate(graph):
            nodes[:] = [n for n in nodes if eclass in live and not needs.has(n, eclass)]
        self._detach(needs.of_all(problem.roots))
        users = defaultdict[int, list[Option]](list)
        for node in problem.nodes:
            for child in node.children:
                users[child].append(node)
        free = set[int]()
        for eclass in order:
            nodes = graph[eclass]
            _forget(nodes, free)
            if len(nodes) > 1 and not has_gains:
                nodes[:] = _undominated(nodes, best[eclass], bounds, needs)
            self._shift(eclass, users[eclass])
            leaf = next((node for node in nodes if not node.cost and not node.children), None)
            if leaf and (len(nodes) == 1 or not has_gains):
                self.settled.append(leaf.origin)
                free.add(eclass)
                nodes.clear()
        _forget(problem.nodes, free)
        problem.roots -= free
        return True

    def _detach(self, required: Iterable[int]) -> None:
        """A class that every choice needs is a root. An edge to it only matters on a cycle."""
        problem = self._problem
        problem.roots.update(required)
        component = components(problem.roots, problem.children)
        for eclass, own in component.items():
            roots = problem.roots.intersection(problem.children(eclass))
            _forget(problem.graph[eclass], {root for root in roots if component[root] != own})

    def _shift(self, eclass: int, users: Sequence[Option]) -> None:
        """The least cost of a class is paid anyway at a root, or else by its only parent."""
        nodes = self._problem.graph[eclass]
        least = min([node.cost for node in nodes])
        if eclass in self._problem.roots:
            self.paid += least
        elif len({node.origin[0] for node in users}) == 1:
            for node in users:
                node.cost += least
        else:
            return
        for node in nodes:
            node.cost -= least


def _forget(nodes: Iterable[Option], classes: set[int]) -> None:
    for node in nodes:
        if not classes.isdisjoint(node.children):
            node.children = tuple([child for child in node.children if child not in classes])


class _Needs:
    """The classes that lie in every finite term of a class, as bits."""

    def __init__(self, graph: Sequence[Sequence[Option]], order: Sequence[int]) -> None:
        self._graph = graph
        width = _BITS // (len(order) + 1)
        self.bit = {eclass: (i < width) << i for i, eclass in enumerate(order)}
        self._below = dict.fromkeys(order, -1)
        for _ in range(_MOST_SWEEPS):
            before = dict(self._below)
            for eclass in order:
                common = -1
                for node in graph[eclass]:
                    common &= self.of(node.children)
                self._below[eclass] = common | self.bit[eclass]
            if before == self._below:
                return
        self._below = self.bit

    def of(self, classes: Iterable[int]) -> int:
        bits = 0
        for eclass in classes:
            bits |= self._below[eclass]
        return bits

    def has(self, node: Option, eclass: int) -> bool:
        """Whether every term of the node holds the class."""
        return eclass in node.children or bool(self.of(node.children) & self.bit[eclass])

    def of_all(self, roots: set[int]) -> set[int]:
        """The classes that every choice needs."""

        def common(eclass: int) -> set[int]:
            first, *others = self._graph[eclass]
            return set(first.children).intersection(*[node.children for node in others])

        bits = self.of(roots)
        return reachable([*roots, *[c for c, bit in self.bit.items() if bit & bits]], common)


def _undominated(
    nodes: Sequence[Option], best: Option, bounds: Mapping[int, int], needs: _Needs
) -> list[Option]:
    """Drop a node if a rival costs no more, even with the greedy terms of its further children.

    Those terms can take over all their classes without a cycle, so `best` always stays.
    """
    kept = [best]
    by_child = defaultdict[int, list[Option]](list)
    bit = needs.bit
    for node in sorted(nodes, key=lambda node: (node.cost, len(node.children))):
        own, bits = set(node.children), needs.of(node.children)
        rivals = kept[:_RIVALS] + [rival for k in own for rival in by_child[k][:_RIVALS]]
        for rival in rivals:
            cost = rival.cost
            for child in rival.children:
                if child not in own and not bit[child] & bits:
                    cost += bounds[child]
                    if cost > node.cost:
                        break
            if cost <= node.cost:
                break
        else:
            kept.append(node)
            if node.children:
                by_child[min(node.children, key=lambda k: len(by_child[k]))].append(node)
    return kept
