"""The graph that the extractors take: numbered classes, each with nodes that have costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Generic, NamedTuple, Protocol, TypeVar


class Priced(Protocol):
    """A node. Callers add what they need to know of it."""

    @property
    def children(self) -> Sequence[int]: ...

    @property
    def cost(self) -> float: ...


class Node(NamedTuple):
    children: Sequence[int] = ()
    cost: float = 0.0
    label: object = None


N = TypeVar("N", bound=Priced)
T = TypeVar("T")

Graph = Sequence[Sequence[N]]
"""The nodes of each class."""

Rooted = tuple[Graph[Node], Sequence[int]]
"""A graph and its roots."""


class Extraction(NamedTuple, Generic[N]):
    choices: dict[int, N]
    """For the classes that the roots need, each after its children."""
    cost: float
    limit: str = ""
    """What kept the search from proving that no choice is cheaper, if anything did."""


class NoTerm(Exception):
    """Every node of this root needs a class that is empty, or itself."""

    def __init__(self, root: int) -> None:
        super().__init__(f"class {root} has no finite term")
        self.root = root


class Cycles(Exception):
    """In each list, every class's chosen node needs the next class, and the last the first."""

    def __init__(self, cycles: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.cycles = cycles


def as_fraction(cost: float) -> Fraction:
    """A cost counts as the shortest decimal that spells it, so that 0.1 and 0.2 make 0.3."""
    return Fraction(repr(cost))


def total_cost(nodes: Iterable[Priced]) -> float:
    """The sum, rounded once. A whole one is an `int`."""
    counts = Counter([node.cost for node in nodes])
    total = sum([as_fraction(cost) * count for cost, count in counts.items()], Fraction())
    return round(total) if total.denominator == 1 or abs(total) > 2**53 else float(total)


def children_first(roots: Iterable[int], children: Callable[[int], Iterable[int]]) -> list[int]:
    """The classes below `roots`, each after its children. Raises `Cycles`."""
    order: dict[int, None] = {}
    cycles, blamed = [], set[int]()
    for root in roots:
        path = {} if root in order else {root: (0, iter(children(root)))}
        stack = list(path)
        while stack:
            for child in path[stack[-1]][1]:
                if child in path:
                    if stack[-1] not in blamed:
                        cycles.append(stack[path[child][0] :])
                        blamed.update(cycles[-1])
                elif child not in order:
                    path[child] = len(stack), iter(children(child))
                    stack.append(child)
                    break
            else:
                del path[stack[-1]]
                order[stack.pop()] = None
    if cycles:
        raise Cycles(cycles)
    return list(order)


def reachable(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> set[T]:
    found, stack = set(), list(roots)
    while stack:
        if (eclass := stack.pop()) not in found:
            found.add(eclass)
            stack += children(eclass)
    return found


def needed(choices: Mapping[int, N], roots: Iterable[int]) -> dict[int, N]:
    """The choices that the roots need, each after its children. Raises `Cycles`."""
    return {c: choices[c] for c in children_first(roots, lambda c: choices[c].children)}


def components(roots: Iterable[int], children: Callable[[int], Iterable[int]]) -> dict[int, int]:
    """For each class below `roots`, one class that stands for its strongly connected component."""
    component: dict[int, int] = {}
    depth: dict[int, int] = {}
    unplaced: list[int] = []
    starts: list[int] = []
    path = [(-1, iter(roots))]
    while path:
        for child in path[-1][1]:
            if child not in depth:
                depth[child] = len(unplaced)
                starts.append(len(unplaced))
                unplaced.append(child)
                path.append((child, iter(children(child))))
                break
            while child not in component and starts[-1] > depth[child]:
                starts.pop()
        else:
            eclass = path.pop()[0]
            if path and starts[-1] == depth[eclass]:
                component.update(dict.fromkeys(unplaced[starts[-1] :], eclass))
                del unplaced[starts.pop() :]
    return component
