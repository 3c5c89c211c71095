"""The graph that the extractors take: numbered classes, each with nodes that have costs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar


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

Graph = Sequence[Sequence[N]]
"""The nodes of each class. No cost is negative."""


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


def reachable(roots: Iterable[int], children: Callable[[int], Iterable[int]]) -> set[int]:
    found, stack = set(), list(roots)
    while stack:
        if (eclass := stack.pop()) not in found:
            found.add(eclass)
            stack += children(eclass)
    return found


def needed(choices: Mapping[int, N], roots: Iterable[int]) -> dict[int, N]:
    """The choices that the roots need, each after its children. Raises `Cycles`."""
    return {c: choices[c] for c in children_first(roots, lambda c: choices[c].children)}
