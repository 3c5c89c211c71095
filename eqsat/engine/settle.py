"""Choosing terms in a statement e-graph of any shape, as a user's rules can make it.

The passes' own e-graphs are shallow and have no cycles, so `Extraction` prices them from the top.
Here classes are settled from the bottom, cheapest first (Knuth's form of Dijkstra's algorithm).
Nothing recurses, and no chosen term holds itself.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from eqsat.engine.database import Snapshot
from eqsat.engine.extract import LIST_TABLES, EClass, Extraction, Node
from eqsat.engine.sites import Sites
from eqsat.ir.core import Operation


class _Option(NamedTuple):
    """One way to write a class, a block or an op that no rule has touched."""

    goal: Hashable
    node: Node | None
    cost: float
    parts: list[Hashable]


class SettledExtraction(Extraction):
    def __init__(self, snapshot: Snapshot, sites: Sites, surcharge: int = 0) -> None:
        """An op that is left as it was written costs `surcharge` more."""
        super().__init__(snapshot, sites)
        self._surcharge = surcharge
        self._sorts = {name: table.input_sorts for name, table in snapshot.tables.items()}
        self._terms = {c: self._rivals.get(c) or [node] for c, node in self._best.items()}
        self._settled: dict[Hashable, tuple[float, int]] = {}
        """The cost and the size of each goal's best option."""
        if self._rivals:
            self._rivals = {}
            self._settle([*self._term_options(), *self._source_options()])

    def alternatives(self, eclass: EClass) -> list[tuple[Node, float]]:
        if not self._settled:
            self._settle([*self._term_options(), *self._source_options()])
        nodes = self._terms.get(eclass, ())
        return [(node, self._total(self._option(eclass, node))[0]) for node in nodes]

    def _settle(self, options: list[_Option]) -> None:
        waiting = defaultdict(list)
        missing = [len(option.parts) for option in options]
        ready: list[tuple[float, bool, int, int]] = []

        def offer(index: int) -> None:
            node = options[index].node
            cost, size = self._total(options[index])
            # At equal cost a rewritten form beats the source, and a small one a large one.
            heapq.heappush(ready, (cost, node is not None and node[0] == "Source", size, index))

        for index, option in enumerate(options):
            for part in option.parts:
                waiting[part].append(index)
            if not option.parts:
                offer(index)
        while ready:
            cost, _, size, index = heapq.heappop(ready)
            goal, node, _, _ = options[index]
            if goal in self._settled:
                continue
            self._settled[goal] = cost, size
            if node is not None and isinstance(goal, EClass):
                self._best[goal] = node
            for user in waiting.pop(goal, ()):
                missing[user] -= 1
                if not missing[user]:
                    offer(user)

    def _total(self, option: _Option) -> tuple[float, int]:
        parts = [self._settled.get(part, (math.inf, 0)) for part in option.parts]
        return option.cost + sum([cost for cost, _ in parts]), 1 + sum([size for _, size in parts])

    def _term_options(self) -> Iterator[_Option]:
        return (self._option(c, node) for c, nodes in self._terms.items() for node in nodes)

    def _source_options(self) -> Iterator[_Option]:
        for block in self._sites.blocks:
            yield _Option(block, None, 0, [self._site(op) for op in block.operations])
        for op in self._sites.ops:
            if op not in self.rewritten and op not in self.must_lower:
                yield _Option(op, None, self._prices.get(op.name, 1), [*op.blocks])

    def _site(self, op: Operation) -> Hashable:
        return self.rewritten.get(op, op)

    def _option(self, eclass: EClass, node: Node) -> _Option:
        name, fields = node
        sorts = self._sorts[name]
        if name in LIST_TABLES:
            fields = self.items(name, fields[0])
            sorts = ["Vals" if name == "Values" else ""] * len(fields)
        parts: list[Hashable] = [
            field
            for sort, field in zip(sorts, fields, strict=True)
            if sort not in ("i64", "String", "List") and (sort != "Vals" or field in self._terms)
        ]
        cost: float = 0
        if name in ("Op", "RegionOp"):
            cost = self._prices.get(self.snapshot.string(fields[1]), 1)
        elif name in ("Source", "Edited", "SourceRegions", "Body"):
            cost, inside = self._of_source(name, self.snapshot.integer(fields[0]))
            parts += inside
        return _Option(eclass, node, cost, parts)

    def _of_source(self, name: str, number: int) -> tuple[float, list[Hashable]]:
        if not 0 <= number < len(self._sites.blocks if name == "Body" else self._sites.ops):
            return math.inf, []
        if name == "Body":
            block = self._sites.blocks[number]
            end = self._sites.terminator(block)
            return 0, [self._site(op) for op in block.operations if op is not end]
        op = self._sites.ops[number]
        price = 0 if name == "SourceRegions" else self._prices.get(op.name, 1)
        return price + (self._surcharge if name == "Source" else 0), [*op.blocks]
