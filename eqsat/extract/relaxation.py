"""The linear relaxation of a problem, which rules a cycle out only once it has been met.

HiGHS works in floating point, so it only proposes dual values. Any such values give a bound, and
that is worked out in whole numbers: an inexact or unfinished solution can only weaken it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from eqsat.extract.graph import Cycles, children_first
from eqsat.extract.landmarks import Landmark, exits
from eqsat.extract.problem import Bound, Option, Problem, Work
from eqsat.extract.program import new_solver

_LARGEST = 1 << 20
"""Larger costs are scaled down to this."""
_FINE = 1 << 40
"""Dual values are rounded to one part in this."""

_Row = tuple[list[int], list[int]]
"""The first variables add up to no less than the second."""


class Relaxation:
    """A variable says of each class that it is needed, and then of each node that it is chosen."""

    def __init__(self, problem: Problem, ceiling: int, work: Work) -> None:
        """Only choices that cost less than `ceiling` are of interest."""
        self._problem, self._work = problem, work
        graph, nodes, has_gains = problem.graph, problem.nodes, problem.has_gains
        self.column = {node: len(graph) + index for index, node in enumerate(nodes)}
        self._costs = [0] * len(graph)
        self._costs += [node.cost if has_gains else min(node.cost, ceiling) for node in nodes]
        self._top = max([*map(abs, self._costs), _LARGEST])
        count = len(self._costs)
        self.values = [0.0] * count
        """The last solution."""
        self.cost = 0.0
        """Its cost, scaled."""
        self._fixed: Mapping[int, int] = {}
        self._rows: list[_Row] = []
        self._entries = 0
        self._solver = new_solver()
        self._solver.setOptionValue("presolve", "off")
        self._solver.addVars(count, [c in problem.roots for c in range(count)], [1] * count)
        self._solver.changeColsCost(count, range(count), [*map(self.scaled, self._costs)])
        self._add([([c], self._columns(nodes)) for c, nodes in enumerate(graph)], highest=0)
        users = defaultdict[int, defaultdict[int, list[int]]](lambda: defaultdict(list))
        for eclass, nodes in enumerate(graph):
            for node in nodes:
                for child in set(node.children) - problem.roots:
                    users[child][eclass].append(self.column[node])
        self._add([([child], xs) for child in users for xs in users[child].values()])
        if has_gains:
            self._add([([x for xs in users[c].values() for x in xs], [c]) for c in users])

    def scaled(self, cost: int) -> float:
        return cost * _LARGEST / self._top

    def _columns(self, nodes: Iterable[Option]) -> list[int]:
        return [self.column[node] for node in nodes]

    def _add(self, rows: Sequence[_Row], highest: float = math.inf) -> None:
        starts = [0, *accumulate([len(more) + len(less) for more, less in rows])]
        columns = [column for more, less in rows for column in more + less]
        signs = [sign for more, less in rows for sign in [1] * len(more) + [-1] * len(less)]
        bounds = [0] * len(rows), [highest] * len(rows)
        self._solver.addRows(len(rows), *bounds, len(columns), starts[:-1], columns, signs)
        self._rows += rows
        self._entries += len(columns)
        self._work.left -= len(columns) // 2 + 2 * len(rows)

    def require(self, landmarks: Iterable[Landmark]) -> None:
        self._add([(self._columns(exits(self._problem, zone)), [c]) for c, zone in landmarks])

    def solve(self, fixed: Mapping[int, int]) -> bool:
        """With these values for some variables. False if there is no solution."""
        import highspy

        solver, work = self._solver, self._work
        for column, _ in sorted(self._fixed.items() - fixed.items()):
            solver.changeColBounds(column, 0, 1)
        for column, value in sorted(fixed.items() - self._fixed.items()):
            solver.changeColBounds(column, value, value)
        self._fixed = fixed
        size = len(self._rows) + len(self._costs)
        iteration = 20 + size / 150 + self._entries / 500
        most = min(max(work.left / iteration, 0), 1e9)
        solver.setOptionValue("simplex_iteration_limit", int(most))
        solver.run()
        work.left -= 200 + size / 2 + max(solver.getInfo().simplex_iteration_count, 0) * iteration
        if (solution := solver.getSolution()).value_valid:
            self.values, self.cost = solution.col_value, solver.getObjectiveValue()
        return bool(solver.getModelStatus() != highspy.HighsModelStatus.kInfeasible)

    def bound(self) -> Bound:
        """It holds for the choices that agree with the fixed variables."""
        graph, solution = self._problem.graph, self._solver.getSolution()
        reduced = [cost * _FINE for cost in self._costs]
        for index, dual in enumerate(solution.row_dual if solution.dual_valid else ()):
            if dual > 0 or (dual and index < len(graph)):
                amount = round(dual * _FINE) * self._top // _LARGEST
                for columns, change in zip(self._rows[index], (-amount, amount), strict=True):
                    for column in columns:
                        reduced[column] += change
        self._work.left -= len(reduced) / 2 + self._entries / 50
        total = 0
        for column, value in (dict.fromkeys(self._problem.roots, 1) | dict(self._fixed)).items():
            total += reduced[column] * value
            reduced[column] = 0
        total += sum([each for each in reduced if each < 0])
        slack = {
            node: (max(reduced[self.column[node]], 0) + max(reduced[eclass], 0)) // _FINE
            for eclass, nodes in enumerate(graph)
            for node in nodes
        }
        return Bound(-(-total // _FINE), slack)

    def break_cycles(self) -> bool:
        """Cut off cycles among the nodes that the last solution mostly chose. False if none is."""
        values, column = self.values, self.column
        chosen = {
            eclass: node.children
            for eclass, nodes in enumerate(self._problem.graph)
            if values[eclass] > 0.5
            for node in nodes
            if values[column[node]] > 0.5
        }
        cuts = []
        try:
            children_first(chosen, lambda eclass: chosen.get(eclass, ()))
        except Cycles as found:
            for cycle in found.cycles:
                eclass, zone = max(cycle, key=values.__getitem__), frozenset(cycle)
                leaving = sum([values[column[node]] for node in exits(self._problem, zone)])
                if leaving < values[eclass] - 0.01:
                    cuts.append((eclass, zone))
            self.require(cuts)
        return bool(cuts)

    def excluded(self) -> set[Option]:
        """The nodes that the fixed variables leave no room for."""
        fixed, found = self._fixed, set[Option]()
        for eclass, nodes in enumerate(self._problem.graph):
            is_full = fixed.get(eclass) == 0 or any(map(fixed.get, self._columns(nodes)))
            found.update([node for node in nodes if not fixed.get(self.column[node], not is_full)])
        return found
