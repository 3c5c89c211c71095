"""Extraction as an integer program, for a caller with rows of its own. No cost is negative."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Generic

from eqsat.extract.graph import Cycles, Extraction, Graph, N, NoTerm, needed, reachable
from eqsat.extract.greedy import greedy, tree_cost
from eqsat.extract.program import WORK, Program

_MOST_ROUNDS = 30
"""How often the cycles of a solution are ruled out, and the program is solved again."""


class Exact(Generic[N]):
    """An integer program with a variable for each node that may or may not be chosen.

    A caller can add variables and rows to `program` before any call of `solve`.
    """

    def __init__(
        self,
        graph: Graph[N],
        roots: Sequence[int],
        work: int = WORK,
        start: dict[int, N] | None = None,
    ) -> None:
        """Raises `NoTerm`. `work` bounds the solver's effort on each independent part.

        `start` is what `greedy` chose, by any rank, if the caller has run it.
        """
        self.roots = roots
        self.program = Program(work)
        self._greedy = greedy(graph, tree_cost)[0] if start is None else start
        for root in roots:
            if root not in self._greedy:
                raise NoTerm(root)
        self.graph: Graph[N] = [
            nodes if len(nodes) == 1 else [n for n in nodes if self._is_usable(eclass, n)]
            for eclass, nodes in enumerate(graph)
        ]
        """Without the nodes that can never be chosen."""
        self.required = reachable(roots, self._common_children)
        """The classes that every choice needs."""
        live = reachable(roots, lambda c: [k for node in self.graph[c] for k in node.children])
        self.settled: dict[int, N] = {}
        """The classes with one node that is needed anyway or is a free leaf, children first."""
        for eclass, node in self._greedy.items():
            is_free = eclass in live and not node.cost and not node.children
            if len(self.graph[eclass]) == 1 and (is_free or eclass in self.required):
                self.settled[eclass] = node
        self.variables = {
            eclass: [(node, self.program.variable(node.cost, 0, 1)) for node in self.graph[eclass]]
            for eclass in sorted(live - self.settled.keys())
        }
        for eclass in self.variables:
            self._add_rows(eclass)

    def _is_usable(self, eclass: int, node: N) -> bool:
        return all(child in self._greedy and child != eclass for child in node.children)

    def _common_children(self, eclass: int) -> Sequence[int]:
        first, *others = self.graph[eclass]
        return [c for c in first.children if all(c in other.children for other in others)]

    def _add_rows(self, eclass: int) -> None:
        """A class takes one node at most, so those with a common child share a row."""
        variables = self.variables[eclass]
        self.program.require([(x, 1) for _, x in variables], eclass in self.required, 1)
        for child in dict.fromkeys([child for node, _ in variables for child in node.children]):
            theirs = self.variables.get(child, ())
            makers = [(x, 1) for node, x in theirs if eclass not in node.children]
            if len(makers) < len(theirs) or (theirs and child not in self.required):
                users = [(x, -1) for node, x in variables if child in node.children]
                self.program.require(users + makers, 0)

    def solve(self, price: Callable[[dict[int, N]], float] | None = None) -> Extraction[N]:
        """The cheapest choice found. At a limit, the rounded relaxation and the greedy one compete.

        `price` replaces the sum of the nodes' costs, and may raise `Cycles` to reject a choice.
        Raises `Infeasible` if the caller's rows cannot be met, and `Cycles` if all were rejected.
        """

        def priced(choices: Mapping[int, N], limit: str = "") -> Extraction[N]:
            live = needed(choices, self.roots)
            cost = price(live) if price else math.fsum([node.cost for node in live.values()])
            return Extraction(live, cost, limit)

        limit = "the limit on cycles to rule out"
        for _ in range(_MOST_ROUNDS):
            if not self.program.solve():
                limit = "the limit on the solver's work"
                break
            values = self.program.values
            choices = {c: n for c, xs in self.variables.items() for n, x in xs if values[x] > 0.5}
            try:
                return priced(self.settled | choices)
            except Cycles as found:
                for cycle in found.cycles:
                    self._forbid(cycle, choices)
        candidates = []
        for each in (
            *map(self._rounded, (self.program.values, self.program.relaxed)),
            self._greedy,
        ):
            with suppress(Cycles):
                candidates.append(priced(each, limit))
        if not candidates:
            raise Cycles([])
        return min(candidates, key=lambda each: each.cost)

    def _forbid(self, cycle: Sequence[int], choices: Mapping[int, N]) -> None:
        """One of these classes must give up a child that is among them."""
        members = set(cycle)
        open = [eclass for eclass in sorted(members) if eclass in choices]
        terms = [(x, -1) for eclass in open for x in self._alike(eclass, choices[eclass], members)]
        self.program.require(terms, 1 - len(open))

    def _alike(self, eclass: int, chosen: N, members: set[int]) -> Iterator[int]:
        edges = members.intersection(chosen.children)
        return (x for node, x in self.variables[eclass] if edges.issubset(node.children))

    def _rounded(self, values: Sequence[float]) -> dict[int, N]:
        """The choice without a cycle that departs least from these values of the variables."""
        share = {(c, id(n)): values[x] for c, xs in self.variables.items() for n, x in xs}

        def distance(eclass: int, node: N, ranks: Mapping[int, float]) -> float:
            own = max(1 - share.get((eclass, id(node)), 1), 0)
            return own + sum([ranks[child] for child in node.children])

        return greedy(self.graph, distance)[0]
