"""An integer linear program, solved by HiGHS one independent part at a time.

Limits are on work. One on time would make the result differ from run to run.
"""

from __future__ import annotations

import math
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

Terms = Iterable[tuple[int, float]]
"""Variables with their coefficients."""

WORK = 10_000_000
"""For each part: the steps of the search, times its rows and variables to the power 1.5.

A step is a round of cuts or a branch. The first few, which simplify the part, are always taken.
"""
_FIRST_STEPS, _MOST_STEPS = 2, 1000

_ITERATIONS = 10
"""The simplex iterations that a relaxation may take, for each of its rows and variables."""
_BATCH = 4000
"""Small parts go to HiGHS together, up to this size, since each call has a fixed cost."""
_DEAREST = 1e15
"""HiGHS takes much larger costs for infinite."""
_OPTIONS: dict[str, float | str] = {
    "output_flag": False,
    "parallel": "off",
    "mip_rel_gap": 0.0,
    # Each of these would do work that no step counts.
    "mip_detect_symmetry": False,
    "mip_pscost_minreliable": 0,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


def new_solver() -> Any:
    import highspy

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, setting in _OPTIONS.items():
        solver.setOptionValue(name, setting)
    return solver


def _stop_solver_threads() -> None:
    """A forked process would hand work to threads that it lacks. The next solve starts new ones."""
    if solver := getattr(sys.modules.get("highspy"), "Highs", None):
        solver.resetGlobalScheduler(True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_solver_threads)


class Infeasible(Exception):
    pass


class _Variable(NamedTuple):
    cost: float
    lowest: float
    highest: float
    is_whole: bool


class _Row(NamedTuple):
    columns: tuple[int, ...]
    coefficients: tuple[float, ...]
    lowest: float
    highest: float


class _Part(NamedTuple):
    columns: list[int]
    rows: list[_Row]

    @property
    def size(self) -> int:
        return len(self.columns) + len(self.rows)


class Program:
    def __init__(self, work: int = WORK) -> None:
        self.values: list[float] = []
        """The last solution. A part in which the search found none holds its relaxation's."""
        self.relaxed: list[float] = []
        """The last solution without the demand for whole numbers."""
        self._work = work
        self._variables: list[_Variable] = []
        self._rows: list[_Row] = []
        self._leader: list[int] = []
        """A union-find over the variables that share a row."""
        self._changed: set[int] = set()
        self._unproven: set[int] = set()

    def variable(self, cost: float, lowest: float, highest: float, whole: bool = True) -> int:
        column = len(self._variables)
        self._variables.append(_Variable(min(cost, _DEAREST), lowest, highest, whole))
        self._leader.append(column)
        self.values.append(lowest)
        self.relaxed.append(lowest)
        return column

    def require(self, terms: Terms, lowest: float, highest: float = math.inf) -> None:
        summed: dict[int, float] = {}
        for column, coefficient in terms:
            summed[column] = summed.get(column, 0) + coefficient
        if not summed:
            if not lowest <= 0 <= highest:
                raise Infeasible
            return
        self._rows.append(_Row(tuple(summed), tuple(summed.values()), lowest, highest))
        first, *others = map(self._find, summed)
        for other in others:
            self._leader[other] = first
        self._changed.add(first)

    @property
    def cost(self) -> float:
        return math.fsum([v.cost * x for v, x in zip(self._variables, self.values, strict=True)])

    def solve(self) -> bool:
        """Solve the parts that have new rows. True if `values` is proven optimal."""
        batch: list[_Part] = []
        size = 0
        for part in self._changed_parts():
            if batch and size + part.size > _BATCH:
                self._solve(batch)
                batch, size = [], 0
            batch.append(part)
            size += part.size
        if batch:
            self._solve(batch)
        return not self._unproven

    def _find(self, column: int) -> int:
        leader = self._leader
        while leader[column] != column:
            leader[column] = leader[leader[column]]
            column = leader[column]
        return column

    def _changed_parts(self) -> Iterator[_Part]:
        changed, self._changed = set(map(self._find, self._changed)), set()
        leaders = list(map(self._find, range(len(self._variables))))
        parts: defaultdict[int, _Part] = defaultdict(lambda: _Part([], []))
        for column, leader in enumerate(leaders):
            parts[leader].columns.append(column)
        for row in self._rows:
            parts[leaders[row.columns[0]]].rows.append(row)
        return (part for leader, part in parts.items() if leader in changed)

    def _solve(self, parts: list[_Part]) -> None:
        """Most relaxations are whole already, and far quicker."""
        is_relaxed = self._run(parts, branch=False)
        hard = [part for part in parts if not (is_relaxed and self._is_whole(part))]
        self._unproven.difference_update(*[part.columns for part in parts])
        if len(hard) > 1 and self._run(hard, branch=True):
            return
        for part in hard:
            if not self._run([part], branch=True):
                self._unproven.update(part.columns)

    def _is_whole(self, part: _Part) -> bool:
        values = [self.values[c] for c in part.columns if self._variables[c].is_whole]
        return all(abs(value - round(value)) < 1e-7 for value in values)

    def _run(self, parts: list[_Part], branch: bool) -> bool:
        """Keep the best solution that HiGHS finds. True if it is optimal."""
        import highspy

        columns = [column for part in parts for column in part.columns]
        size = sum([part.size for part in parts])
        steps, most = (
            count(),
            _FIRST_STEPS + min(self._work // (size * math.isqrt(size)), _MOST_STEPS),
        )

        def stop_at_limit(event: Any) -> None:
            if next(steps) >= most:
                event.interrupt()

        solver = new_solver()
        solver.setOptionValue("simplex_iteration_limit", _ITERATIONS * size)
        solver.setOptionValue("presolve", "choose" if branch else "off")
        solver.cbMipInterrupt.subscribe(stop_at_limit)
        solver.passModel(self._model(columns, [r for part in parts for r in part.rows], branch))
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            raise Infeasible
        if solver.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
            for column, value in zip(columns, solver.getSolution().col_value, strict=True):
                self.values[column] = value
                if not branch:
                    self.relaxed[column] = value
        return bool(solver.getModelStatus() == highspy.HighsModelStatus.kOptimal)

    def _model(self, columns: list[int], rows: list[_Row], branch: bool) -> Any:
        import highspy

        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = len(columns), len(rows)
        costs, lowest, highest, whole = zip(*[self._variables[c] for c in columns], strict=True)
        model.col_cost_, model.col_lower_, model.col_upper_ = [*costs], [*lowest], [*highest]
        model.row_lower_ = [row.lowest for row in rows]
        model.row_upper_ = [row.highest for row in rows]
        place = {column: index for index, column in enumerate(columns)}
        matrix, starts = model.a_matrix_, [0]
        for row in rows:
            starts.append(starts[-1] + len(row.columns))
        matrix.format_, matrix.start_ = highspy.MatrixFormat.kRowwise, starts
        matrix.index_ = [place[column] for row in rows for column in row.columns]
        matrix.value_ = [value for row in rows for value in row.coefficients]
        if branch:
            kinds = highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger
            model.integrality_ = [kinds[each] for each in whole]
        return model
