"""An integer linear program, and HiGHS to solve it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

Terms = Iterable[tuple[int, float]]
"""Variables with their coefficients."""

_MOST_NODES = 200
"""Branch-and-bound nodes. A limit on time would make the result differ from run to run."""
_LARGEST_TO_BRANCH = 8000
"""Variables and rows. Above this even the first node can take long."""
_DEAREST = 1e15
"""HiGHS takes much larger costs for infinite."""


def _stop_solver_threads() -> None:
    """A forked process would hand work to threads that it lacks. The next solve starts new ones."""
    if solver := getattr(sys.modules.get("highspy"), "Highs", None):
        solver.resetGlobalScheduler(True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_solver_threads)


class Solution(NamedTuple):
    values: list[float]
    cost: float
    is_optimal: bool


class Program:
    def __init__(self) -> None:
        self._costs: list[float] = []
        self._lowest: list[float] = []
        self._highest: list[float] = []
        self._whole: list[bool] = []
        self._row_lowest: list[float] = []
        self._row_highest: list[float] = []
        self._starts = [0]
        self._columns: list[int] = []
        self._coefficients: list[float] = []

    @property
    def size(self) -> int:
        return len(self._costs) + len(self._row_lowest)

    def variable(self, cost: float, lowest: float, highest: float, whole: bool = True) -> int:
        self._costs.append(min(cost, _DEAREST))
        self._lowest.append(lowest)
        self._highest.append(highest)
        self._whole.append(whole)
        return len(self._costs) - 1

    def require(self, terms: Terms, lowest: float, highest: float = math.inf) -> None:
        summed: dict[int, float] = {}
        for column, coefficient in terms:
            summed[column] = summed.get(column, 0) + coefficient
        self._columns += summed
        self._coefficients += summed.values()
        self._starts.append(len(self._columns))
        self._row_lowest.append(lowest)
        self._row_highest.append(highest)

    def solve(self) -> Solution | None:
        """The cheapest solution found. Most relaxations are whole already, and far quicker."""
        solution = self._run(whole=False)
        if solution is None:
            return None
        values = [value for value, whole in zip(solution.values, self._whole, strict=True) if whole]
        if all(abs(value - round(value)) < 1e-7 for value in values):
            return solution
        return self._run(whole=True) if self.size <= _LARGEST_TO_BRANCH else None

    def _run(self, whole: bool) -> Solution | None:
        import highspy

        problem = highspy.HighsLp()
        problem.num_col_, problem.num_row_ = len(self._costs), len(self._row_lowest)
        problem.col_cost_ = self._costs
        problem.col_lower_, problem.col_upper_ = self._lowest, self._highest
        problem.row_lower_, problem.row_upper_ = self._row_lowest, self._row_highest
        matrix = problem.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_, matrix.value_ = (
            self._starts,
            self._columns,
            self._coefficients,
        )
        if whole:
            kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
            problem.integrality_ = [kinds[each] for each in self._whole]
        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("parallel", "off")
        solver.setOptionValue("mip_rel_gap", 0.0)
        solver.setOptionValue("mip_max_nodes", _MOST_NODES)
        solver.passModel(problem)
        solver.run()
        info = solver.getInfo()
        if info.primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        is_optimal = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return Solution(solver.getSolution().col_value, info.objective_function_value, is_optimal)
