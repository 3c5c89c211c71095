"""The rows that the optimiser adds to the exact extractor's program: messages, levels, bytes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from eqsat.extract.exact import Exact
from eqsat.ir.core import Block
from eqsat.partition.graph import DOWN, INHERIT, UP, ENode, PlacementGraph
from eqsat.partition.levels import Levelled, node_level
from eqsat.partition.problem import BOTH

_MOST_CLOCKS = 6
"""A class without a choice gets a level variable only if it follows more than this many others."""


class Formulation:
    """Charges for the messages that each transfer takes even at its `earliest` level."""

    def __init__(
        self, graph: PlacementGraph, exact: Exact[ENode], earliest: Mapping[int, int]
    ) -> None:
        self._graph, self._exact, self._earliest = graph, exact, earliest
        self.bound = dict.fromkeys(graph.shape.owner, 0)
        """No plan has fewer round trips in a block."""
        for eclass in exact.required:
            block = graph.classes[eclass].block
            self.bound[block] = max(self.bound[block], earliest[eclass])
        program, model = exact.program, graph.model
        self._trips: dict[Block, int] = {}
        self._flush: dict[Block, int] = {}
        for block, fewest in self.bound.items():
            runs = graph.runs(block)
            self._trips[block] = program.variable(model.round_trip * runs, fewest, math.inf)
            if not graph.has_edge(block):
                self._flush[block] = program.variable(model.one_way * runs, 0, 1)
        for eclass, node, taken in self._all() if exact.variables else ():
            if messages := self._messages(eclass, node):
                count = node_level(graph, eclass, node, earliest) + (node.kind is UP)
                # A row that the bound meets would only tie independent parts together.
                if count <= self.bound[graph.classes[eclass].block]:
                    continue
                if taken is None:
                    program.require(messages, count)
                else:
                    program.require([*messages, (taken, -count)], 0)

    def cap_bytes(self, most: float) -> None:
        """May raise `Infeasible`."""
        left = most - sum([node.bytes for node in self._exact.settled.values()])
        terms = [(x, node.bytes) for _, node, x in self._all() if x is not None and node.bytes]
        self._exact.program.require(terms, -math.inf, left)

    def cap_round_trips(self, most: float) -> None:
        terms = [(x, self._graph.runs(block)) for block, x in self._trips.items()]
        self._exact.program.require(terms, -math.inf, most)

    def add_levels(self, incumbent: Levelled, gap: float) -> None:
        """Make the charge exact. `incumbent` costs `gap` more than the optimum without levels."""
        graph, program, earliest = self._graph, self._exact.program, self._earliest
        settled = self._exact.settled
        top = self._highest_levels(incumbent, gap)

        def clock(eclass: int) -> int:
            return program.variable(
                0, earliest[eclass], top[graph.classes[eclass].block], whole=False
            )

        own = [*self._exact.variables, *(c for c in settled if graph.classes[c].side is BOTH)]
        clocks = {eclass: [clock(eclass)] for eclass in own}
        timed = set(clocks)
        for eclass, node in settled.items():
            if eclass not in clocks:
                needs = () if node.kind is INHERIT else node.children
                clocks[eclass] = list(dict.fromkeys([c for need in needs for c in clocks[need]]))
                if clocks[eclass] and (node.kind is DOWN or len(clocks[eclass]) > _MOST_CLOCKS):
                    clocks[eclass] = [clock(eclass)]
                    timed.add(eclass)
        for eclass, node, taken in self._all():
            later = graph.owner(eclass) if node.kind is INHERIT else eclass
            slack = top[graph.classes[later].block] + 2
            # Each row below holds whatever the levels are, unless the node is taken.
            switch, relief = ([], 0) if taken is None else ([(taken, -slack)], slack)
            if later in timed:
                mine = [(clocks[later][0], 1.0), *switch]
                step = node.kind is DOWN
                for other in dict.fromkeys([c for need in node.children for c in clocks[need]]):
                    program.require([*mine, (other, -1)], step - relief)
                floor = max([earliest[need] for need in node.children], default=-1) + step
                program.require(mine, max(floor, -1 + (node.kind is UP)) - relief)
            if messages := self._messages(eclass, node):
                for other in clocks[eclass]:
                    program.require([*messages, (other, -1), *switch], (node.kind is UP) - relief)

    def _highest_levels(self, incumbent: Levelled, gap: float) -> dict[Block, int]:
        """For each block, a level that no plan cheaper than `incumbent` exceeds."""
        graph = self._graph
        charged = dict(incumbent.round_trips)
        replies = dict.fromkeys(charged, 0)
        for eclass, node, _ in self._all():
            block = graph.classes[eclass].block
            level = node_level(graph, eclass, node, self._earliest) + (node.kind is UP)
            charged[block] = max(charged[block], level)
            replies[block] += node.kind is DOWN
        for block in charged:
            price = graph.model.round_trip * graph.runs(block)
            charged[block] += int(min(gap / price if price else math.inf, replies[block]))
        return charged

    def _all(self) -> Iterator[tuple[int, ENode, int | None]]:
        """Every node that may be taken, with its variable unless it certainly is."""
        for eclass, node in self._exact.settled.items():
            yield eclass, node, None
        for eclass, variables in self._exact.variables.items():
            for node, x in variables:
                yield eclass, node, x

    def _messages(self, eclass: int, node: ENode) -> list[tuple[int, float]]:
        """The variables that count the messages on which a transfer can ride."""
        block = self._graph.classes[eclass].block
        if node.kind is DOWN:
            return [(self._trips[block], 1)]
        if node.kind is UP and block in self._flush:
            return [(self._trips[block], 1), (self._flush[block], 1)]
        return []
