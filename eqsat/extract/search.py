"""The exact extractor: the cheapest choice without a cycle, with shared work counted once.

It simplifies the graph and takes each independent part by itself. Lower bounds either meet the best
choice so far or rule nodes out, and then it starts over on what is left. Failing that, it branches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from eqsat.extract.graph import Extraction, Graph, N, as_fraction, needed, total_cost
from eqsat.extract.greedy import cheapest_trees, greedy
from eqsat.extract.improve import improve
from eqsat.extract.landmarks import Landmark, heights_by, landmark_bound
from eqsat.extract.problem import Bound, Option, Origin, Problem, Work
from eqsat.extract.relaxation import Relaxation
from eqsat.extract.simplify import Simplifier

_SMALL = 40
"""A part with no more nodes does without HiGHS."""
_DEEPEST = 100
"""How often the search may start over on a smaller problem, one inside the other."""
_SEEDS = 3
"""Other ties give other landmarks, and the relaxation gets them all."""


def cheapest(
    graph: Graph[N], roots: Sequence[int], work: float, start: Mapping[int, N] | None = None
) -> Extraction[N]:
    """No dearer than the greedy choice, or than `start`. Costs may be negative. Raises `NoTerm`."""
    costs = {cost: as_fraction(cost) for cost in {n.cost for nodes in graph for n in nodes}}
    scale = math.lcm(*[each.denominator for each in costs.values()])
    whole = {cost: int(each * scale) for cost, each in costs.items()}

    def price(choices: Mapping[int, N]) -> int:
        return sum([whole[node.cost] for node in choices.values()])

    best = cheapest_trees(graph, roots).choices
    if start is not None:
        best = min(needed(start, roots), best, key=price)
    classes = {
        c: [Option((*dict.fromkeys(n.children),), whole[n.cost], (c, i)) for i, n in enumerate(ns)]
        for c, ns in enumerate(graph)
    }
    found = _solve(Problem(classes, roots), price(best), Work(work), 0)
    if found is not None and found.cost < price(best):
        best = needed({c: graph[c][index] for c, index in found.origins}, roots)
    limit = "" if found is not None and found.is_proven else "the limit on work"
    return Extraction(best, total_cost(best.values()), limit)


class _Found(NamedTuple):
    cost: int
    origins: list[Origin]
    is_proven: bool
    """No choice is cheaper than both this one and the ceiling."""


def _solve(problem: Problem, ceiling: int, work: Work, depth: int) -> _Found | None:
    """None if there is no choice at all. Each part leaves half the work to the larger ones."""
    simplifier = Simplifier(problem)
    if not simplifier.run(work):
        return None
    cost, origins, is_proven = simplifier.paid, simplifier.settled, True
    parts = sorted(problem.parts(), key=lambda part: part.size)
    for part in parts:
        is_last = part is parts[-1]
        held = 0 if is_last else max(work.left, 0) / 2
        work.left -= held
        found = _Search(part, ceiling - cost if is_last else None, work, depth).run()
        work.left += held
        cost += found.cost
        origins += found.origins
        is_proven &= found.is_proven
    return _Found(cost, origins, is_proven)


class _Search:
    """Of one part. A method that returns True has shown that nothing lies below the ceiling."""

    def __init__(self, problem: Problem, ceiling: int | None, work: Work, depth: int) -> None:
        self._problem, self._work, self._depth = problem, work, depth
        self._unit = math.gcd(*[node.cost for node in problem.nodes]) or 1
        for node in problem.nodes:
            node.cost //= self._unit
        self._cost = self._out_of_reach = problem.out_of_reach
        self._origins: list[Origin] = []
        self._ceiling = self._cost if ceiling is None else -(-ceiling // self._unit)
        """Only a choice that costs less is of interest."""

    def run(self) -> _Found:
        self._try(lambda node: 0)
        is_proven = self._depth < _DEEPEST and self._prove()
        return _Found(self._cost * self._unit, self._origins, is_proven)

    def _keep(self, cost: int, origins: list[Origin]) -> None:
        if cost < self._cost:
            self._cost, self._origins, self._ceiling = cost, origins, min(cost, self._ceiling)

    def _try(self, penalty: Callable[[Option], int]) -> None:
        """The greedy choice by penalty and then by cost, improved."""
        problem, weight = self._problem, self._out_of_reach
        most = weight**2 << 64

        def rank(_: int, node: Option, ranks: Mapping[int, int]) -> int:
            below = sum([ranks[child] for child in node.children])
            return min(penalty(node) * weight + max(node.cost, 0) + below, most)

        choices = greedy(problem.graph, rank)[0]
        self._work.left -= 3 * problem.size
        improve(problem, choices, self._work)
        chosen = needed(choices, problem.roots).values()
        self._keep(sum([node.cost for node in chosen]), [node.origin for node in chosen])

    def _prove(self) -> bool:
        problem, work = self._problem, self._work
        landmarks: dict[Landmark, None] = {}
        reserve = work.left * 0.85
        for seed in () if problem.has_gains or work.left <= 0 else range(_SEEDS):
            bound, found = landmark_bound(problem, work, seed)
            landmarks.update(dict.fromkeys(found))
            if (verdict := self._narrow(bound)) is not None:
                return verdict
            if problem.size <= _SMALL:
                return self._branch()
            if work.left < reserve:
                break
        if work.left <= 0:
            return False
        relaxed = Relaxation(problem, self._ceiling, work)
        relaxed.require(landmarks)
        relaxed.solve({})
        while work.left > 0 and relaxed.break_cycles():
            relaxed.solve({})
        self._round(relaxed)
        verdict = self._narrow(relaxed.bound())
        return self._branch_on_fractions(relaxed) if verdict is None else verdict

    def _narrow(self, bound: Bound) -> bool | None:
        """Start over without the nodes that the bound rules out. None if those are few."""
        if bound.value < self._ceiling:
            self._try(bound.slack.__getitem__)
        if bound.value >= self._ceiling:
            return True
        dropped = self._ruled_out(bound)
        return self._descend(dropped) if len(dropped) * 5 > self._problem.size else None

    def _ruled_out(self, bound: Bound) -> set[Option]:
        self._work.left -= 4 * self._problem.size
        height, room = heights_by(self._problem, bound.slack), self._ceiling - bound.value
        return {
            node
            for node, slack in bound.slack.items()
            if slack + max([height[child] for child in node.children], default=0) >= room
        }

    def _descend(self, dropped: Iterable[Option]) -> bool:
        if self._work.left <= 0:
            return False
        rest = self._problem.without(set(dropped))
        found = _solve(rest, self._ceiling, self._work, self._depth + 1)
        if found is not None:
            self._keep(found.cost, found.origins)
        return found is None or found.is_proven

    def _branch(self) -> bool:
        """On the halves of a root."""
        nodes = max([self._problem.graph[root] for root in sorted(self._problem.roots)], key=len)
        half = len(nodes) // 2
        return self._descend(nodes[half:]) and self._descend(nodes[:half])

    def _round(self, relaxed: Relaxation) -> None:
        def penalty(node: Option) -> int:
            left_out = max(1 - relaxed.values[relaxed.column[node]], 0)
            return round(1000 * left_out) * (abs(node.cost) + 1)

        self._try(penalty)

    def _branch_on_fractions(self, relaxed: Relaxation) -> bool:
        """Depth first. Each entry holds the fixed variables, the parent's cost, and the step."""
        stack: list[tuple[dict[int, int], float, float]] = [({}, 0, 0)]
        rises = _Rises()
        visits = 0
        while stack and self._work.left > 0:
            fixed, before, step = stack.pop()
            if not relaxed.solve(fixed):
                continue
            if step:
                rises.note(next(reversed(fixed.items())), max(relaxed.cost - before, 0) / step)
            is_dear = relaxed.cost > relaxed.scaled(self._ceiling - 1)
            if is_dear and relaxed.bound().value >= self._ceiling:
                continue
            if relaxed.break_cycles():
                stack.append((fixed, 0, 0))
                continue
            fractions = {c: x for c, x in enumerate(relaxed.values) if 1e-6 < x < 1 - 1e-6}
            if not fractions or (visits := visits + 1) % 8 == 0:
                self._round(relaxed)
            if fractions:
                classes = {c: x for c, x in fractions.items() if c < len(self._problem.graph)}
                column = rises.best(classes or fractions)
                for value in 0, 1:
                    step = abs(value - fractions[column])
                    stack.append((fixed | {column: value}, relaxed.cost, step))
            elif (bound := relaxed.bound()).value < self._ceiling:
                # The costs are finer than floating point tells apart.
                if not (dropped := relaxed.excluded() | self._ruled_out(bound)):
                    return self._branch()
                if not self._descend(dropped):
                    return False
        return not stack


class _Rises:
    """Pseudocosts: how much fixing each variable to 0 or 1 has raised the relaxation's cost."""

    def __init__(self) -> None:
        self._rises: dict[tuple[int, int], float] = {}

    def note(self, fixing: tuple[int, int], rise: float) -> None:
        self._rises[fixing] = (self._rises.get(fixing, rise) + rise) / 2

    def best(self, fractions: Mapping[int, float]) -> int:
        usual = math.fsum(self._rises.values()) / max(len(self._rises), 1) or 1

        def promise(column: int) -> float:
            down, up = (self._rises.get((column, value), usual) + usual / 100 for value in (0, 1))
            return down * fractions[column] * up * (1 - fractions[column])

        return max(fractions, key=promise)
