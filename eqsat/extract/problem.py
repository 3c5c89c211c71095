"""The graph as the exact search holds it, with whole numbers for costs."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from eqsat.extract.graph import reachable

Origin = tuple[int, int]
"""A node's class in the caller's graph, and its index there."""


@dataclass(slots=True, eq=False)
class Option:
    """What is left of a node: the children and the cost that still depend on choosing it."""

    children: tuple[int, ...]
    cost: int
    origin: Origin


class Bound(NamedTuple):
    """No choice costs less than `value` and the slack of its nodes together."""

    value: int
    slack: Mapping[Option, int]


@dataclass(slots=True)
class Work:
    """What a search may still do, in steps of about one visit to a node."""

    left: float


class Problem:
    def __init__(self, classes: Mapping[int, Iterable[Option]], roots: Iterable[int]) -> None:
        """Copies the nodes, and numbers the classes afresh."""
        number = {eclass: index for index, eclass in enumerate(classes)}
        self.graph = [
            [Option(tuple([number[k] for k in n.children]), n.cost, n.origin) for n in nodes]
            for nodes in classes.values()
        ]
        self.roots = {number[root] for root in roots}

    @property
    def size(self) -> int:
        return sum(map(len, self.graph))

    @property
    def nodes(self) -> list[Option]:
        return [node for nodes in self.graph for node in nodes]

    @property
    def has_gains(self) -> bool:
        """With a negative cost, needing less is not always better."""
        return any(node.cost < 0 for node in self.nodes)

    @property
    def out_of_reach(self) -> int:
        """More than any choice costs."""
        return sum([abs(node.cost) for node in self.nodes]) + 1

    def children(self, eclass: int) -> list[int]:
        return [child for node in self.graph[eclass] for child in node.children]

    def without(self, dropped: Container[Option]) -> Problem:
        kept = [[node for node in nodes if node not in dropped] for nodes in self.graph]
        return Problem(dict(enumerate(kept)), self.roots)

    def parts(self) -> list[Problem]:
        """What the roots reach, in parts that share no class."""
        live = sorted(reachable(self.roots, self.children))
        neighbours = {eclass: self.children(eclass) for eclass in live}
        for eclass in live:
            for child in self.children(eclass):
                neighbours[child].append(eclass)
        parts = []
        for eclass in live:
            if eclass in neighbours:
                part = reachable([eclass], neighbours.pop)
                parts.append(Problem({c: self.graph[c] for c in sorted(part)}, self.roots & part))
        return parts
