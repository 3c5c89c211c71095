"""Extracting the cheapest plan: the exact extractor, with round trips and caps."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from eqsat.extract.exact import Exact
from eqsat.extract.graph import Cycles, NoTerm, reachable
from eqsat.extract.greedy import greedy, tree_cost
from eqsat.extract.program import Infeasible
from eqsat.ir.core import Block
from eqsat.partition.formulation import Formulation
from eqsat.partition.graph import COMPUTE, DOWN, INHERIT, RUN, UP, PlacementGraph
from eqsat.partition.levels import Choices, Levelled, as_written, earliest, levelled
from eqsat.partition.problem import HOST, CannotOptimise

_TOLERANCE = 1e-5


class Usage(NamedTuple):
    """In one run of a cluster."""

    bytes: float
    round_trips: float

    def is_within(self, cap: Usage) -> bool:
        return self.bytes <= cap.bytes + 0.5 and self.round_trips <= cap.round_trips + _TOLERANCE


class Solution(NamedTuple):
    best: Levelled
    bound: dict[Block, int]
    """No plan has fewer round trips in a block."""
    limit: str = ""
    """What kept the solver from proving that `best` is the cheapest, if anything did."""


class Solver:
    def __init__(self, graph: PlacementGraph) -> None:
        self.graph = graph
        _await_inherited(graph)

    @cached_property
    def _earliest(self) -> tuple[Choices, dict[int, int]]:
        return earliest(self.graph)

    def usage(self, chosen: Levelled | None = None) -> Usage:
        """That of a plan, or else of the one in which no op moves."""
        chosen = chosen or levelled(self.graph, as_written(self.graph))
        trips = [self.graph.runs(block) * count for block, count in chosen.round_trips.items()]
        return Usage(sum([node.bytes for node in chosen.choices.values()]), sum(trips))

    def solve(self, cap: Usage | None = None) -> Solution | None:
        """None if no plan keeps to `cap`. Raises `CannotOptimise`.

        Levels are added only if the first answer is dearer than it looked without them.
        """
        graph = self.graph
        if cap is None and all(len(nodes) == 1 for nodes in graph.nodes):
            with suppress(Cycles):
                only = levelled(graph, {c: nodes[0] for c, nodes in enumerate(graph.nodes)})
                return Solution(_without_idle_mirrors(graph, only), only.round_trips)
        fastest, levels = self._earliest
        try:
            exact = Exact(graph.nodes, graph.roots, start=fastest)
        except NoTerm:
            reason = "a value cannot reach its user's side"
            raise CannotOptimise(graph.shape.cluster, reason) from None
        formulation = Formulation(graph, exact, levels)
        found: list[Levelled] = []

        def price(choices: Choices) -> float:
            found.append(levelled(graph, choices))
            return found[-1].cost

        limit = "the limit on cycles to rule out"
        try:
            if cap is not None:
                formulation.cap_bytes(cap.bytes)
                formulation.cap_round_trips(cap.round_trips)
            limit = exact.solve(price).limit
            promised = exact.program.cost + sum([node.cost for node in exact.settled.values()])
            gap = found[-1].cost - promised
            if exact.variables and not limit and gap > _TOLERANCE + promised * 1e-12:
                formulation.add_levels(found[-1], gap)
                limit = exact.solve(price).limit
        except Infeasible:
            if cap is not None:
                return None
        except Cycles:
            pass
        for choices in (as_written(graph), greedy(graph.nodes, tree_cost)[0]) if limit else ():
            with suppress(Cycles):
                price(choices)
        if not found:
            raise CannotOptimise(graph.shape.cluster, "its values need one another")
        within = [each for each in found if cap is None or self.usage(each).is_within(cap)]
        best = min(within, key=lambda each: each.cost, default=None)
        return best and Solution(_without_idle_mirrors(graph, best), formulation.bound, limit)


def _await_inherited(graph: PlacementGraph) -> None:
    """Make control flow need what its blocks are sure to inherit, which tightens the bound."""
    nodes = graph.nodes
    inherited: dict[int, list[int]] = {}
    roots = graph.roots if len(graph.shape.owner) > 1 else ()
    forced = reachable(roots, lambda c: nodes[c][0].children if len(nodes[c]) == 1 else ())
    for eclass in sorted(forced):
        if len(nodes[eclass]) == 1 and nodes[eclass][0].kind is INHERIT:
            inherited.setdefault(graph.owner(eclass), []).extend(nodes[eclass][0].children)
    for owner, classes in inherited.items():
        (run,) = nodes[owner]
        nodes[owner] = [run._replace(children=(*run.children, *classes))]


def _without_idle_mirrors(graph: PlacementGraph, chosen: Levelled) -> Levelled:
    """A branch that has no host work left in it needs no predicate on the host."""
    busy = set()
    for eclass, node in chosen.choices.items() if graph.predicates else ():
        is_work = node.kind in (RUN, COMPUTE) and graph.classes[eclass].side is HOST
        if is_work or node.kind in (UP, DOWN):
            while graph.classes[eclass].block is not graph.shape.root:
                eclass = graph.owner(eclass)
                busy.add(eclass)
    choices = dict(chosen.choices)
    idle = [eclass for eclass in graph.predicates if eclass not in busy]
    for eclass in idle:
        children = list(choices[eclass].children)
        children.remove(graph.predicates[eclass])
        choices[eclass] = choices[eclass]._replace(children=tuple(children))
    return levelled(graph, choices) if idle else chosen
