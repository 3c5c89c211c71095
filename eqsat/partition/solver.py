"""Choosing an option for each goal, at the least cost with shared work counted once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.core import Block
from eqsat.partition.choices import CONSTANT, INHERIT, Choices, Option
from eqsat.partition.formulation import Formulation
from eqsat.partition.levels import (
    Cycle,
    Levelled,
    Pick,
    as_written,
    earliest,
    level_pick,
    needs_first,
    option_level,
)
from eqsat.partition.skeleton import CannotOptimise

LARGEST_WHOLE = 8000
"""The most goals with a choice that one program decides."""
WINDOW = 600
"""How many it decides at a time otherwise."""
LARGEST_LEVELLED = 2500
"""The most variables and rows of a program with levels, which is far harder."""
_MOST_CUTS = 20
_TOLERANCE = 1e-5


class Outcome(NamedTuple):
    best: Levelled
    bound: dict[Block, int]
    """No pick has fewer round trips in a block."""
    limit: str = ""
    """What kept the solver from proving that `best` is the cheapest, if anything did."""


def solve(choices: Choices) -> Outcome:
    return _Solver(choices).solve()


class _Solver:
    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._fastest, self._earliest = earliest(choices)
        if not all(root in self._earliest for root in choices.roots):
            raise CannotOptimise(choices.skeleton.cluster, "a value cannot reach its user's side")
        for options in choices.options:
            if len(options) > 1:
                options[:] = [o for o in options if all(n in self._earliest for n in o.needs)]
        self._required = self._reach(through_choices=False)
        if self._await_inherited():
            self._fastest, self._earliest = earliest(choices)
        self._settled = {
            goal: option
            for goal, option in self._fastest.items()
            if goal in self._required and len(choices.options[goal]) == 1
        }
        reached = sorted(self._reach(through_choices=True) - self._settled.keys())
        self._open = {goal: choices.options[goal] for goal in reached}
        self._bound = dict.fromkeys(choices.skeleton.blocks, 0)
        for goal in self._required:
            block = choices.goals[goal].block
            self._bound[block] = max(self._bound[block], self._earliest[goal])

    def _reach(self, through_choices: bool) -> set[int]:
        """The goals that some pick needs, or else those that every pick needs."""
        found = set()
        stack = list(self._choices.roots)
        while stack:
            goal = stack.pop()
            if goal not in found:
                found.add(goal)
                options = self._choices.options[goal]
                if through_choices or len(options) == 1:
                    stack += [need for option in options for need in option.needs]
        return found

    def _await_inherited(self) -> bool:
        """Make control flow need what its blocks are sure to inherit, which tightens the bound."""
        options = self._choices.options
        inherited: dict[int, list[int]] = {}
        for goal in sorted(self._required):
            if len(options[goal]) == 1 and options[goal][0].kind is INHERIT:
                inherited.setdefault(self._choices.owner(goal), []).extend(options[goal][0].needs)
        for owner, goals in inherited.items():
            (run,) = options[owner]
            options[owner] = [run._replace(needs=(*run.needs, *goals))]
        return bool(inherited)

    def solve(self) -> Outcome:
        if not self._open:
            return Outcome(self._cheapest([self._level(self._settled)]), self._bound)
        found: list[Levelled | None] = []
        limit = f"more than {LARGEST_WHOLE:,} choices, which were made a part at a time"
        if len(self._open) <= LARGEST_WHOLE:
            limit = self._solve_whole(found)
        if limit:
            found.append(self._descend(as_written(self._choices)))
            if not any(each and each.round_trips == self._bound for each in found):
                found.append(self._descend(self._fastest))
        return Outcome(self._cheapest(found), self._bound, limit)

    def _cheapest(self, found: Sequence[Levelled | None]) -> Levelled:
        valid = [each for each in found if each is not None]
        if not valid:
            raise CannotOptimise(self._choices.skeleton.cluster, "its values need one another")
        return min(valid, key=lambda each: each.cost)

    def _level(self, pick: Pick) -> Levelled | None:
        try:
            return level_pick(self._choices, pick)
        except Cycle:
            return None

    def _solve_whole(self, found: list[Levelled | None]) -> str:
        """First without levels. They are added only if that result is dearer than it looked."""
        formulation = Formulation(self._choices, self._open, self._required)
        formulation.price_messages(self._settled, self._earliest, self._bound)
        fixed_cost = sum([option.cost for option in self._settled.values()])
        for has_levels in (False, True):
            best, promised, limit = self._acyclic_optimum(formulation)
            found.append(best)
            if best is None or limit or has_levels:
                break
            gap = best.cost - fixed_cost - promised
            if gap <= _TOLERANCE + best.cost * 1e-12:
                break
            formulation.add_levels(self._settled, self._earliest, best, gap)
            if formulation.program.size > LARGEST_LEVELLED:
                return "too many choices to weigh every round trip against the bytes it saves"
        return limit

    def _acyclic_optimum(self, formulation: Formulation) -> tuple[Levelled | None, float, str]:
        for _ in range(_MOST_CUTS):
            solution = formulation.program.solve()
            limit = "" if solution and solution.is_optimal else "the limit on branch and bound"
            if solution is None:
                return None, 0, limit
            pick = self._settled | formulation.read(solution)
            try:
                return level_pick(self._choices, pick), solution.cost, limit
            except Cycle as cycle:
                formulation.forbid(cycle.goals, pick)
        return None, 0, "the limit on cycles to rule out"

    def _descend(self, start: Pick) -> Levelled | None:
        """Improve a pick one window of goals at a time, and let no goal fall behind its level."""
        first = self._level(start)
        if first is None:
            return None
        deadline = dict(first.level)
        for goal, option in start.items():
            deadline.setdefault(goal, option_level(self._choices, goal, option, deadline))
        descent = _Descent(self._choices, start, deadline)
        goals = list(self._open)
        for offset in range(0, len(goals), WINDOW):
            descent.improve(goals[offset : offset + WINDOW])
        return self._cheapest([self._level(descent.pick), first])


class _Descent:
    def __init__(self, choices: Choices, start: Pick, deadline: dict[int, int]) -> None:
        self.pick = dict(start)
        self._choices = choices
        self._deadline = deadline
        self._uses: Counter[int] = Counter()
        self._count(choices.roots, 1)

    def _count(self, goals: Sequence[int], change: int) -> None:
        """Add or remove a use of each goal, and of its needs if it comes into use or goes out."""
        stack = list(goals)
        while stack:
            goal = stack.pop()
            self._uses[goal] += change
            if self._uses[goal] == (change > 0):
                stack += self.pick[goal].needs

    def _widened(self, goals: Sequence[int]) -> list[int]:
        """`goals`, and the unused ones that their options need, up to as many again."""
        found, seen = list(goals), set(goals)
        for goal in found:
            for need in [need for option in self._choices.options[goal] for need in option.needs]:
                if need not in seen and not self._uses[need] and len(found) < 2 * WINDOW:
                    seen.add(need)
                    found.append(need)
        return found

    def improve(self, goals: Sequence[int]) -> None:
        goals = self._widened(goals)
        window = set(goals)
        live = [goal for goal in goals if self._uses[goal]]
        inner = Counter([need for goal in live for need in self.pick[goal].needs])
        required = {goal for goal in live if self._uses[goal] > inner[goal]}
        options = {
            goal: [o for o in self._choices.options[goal] if self._is_usable(goal, o, window)]
            for goal in goals
        }
        formulation = Formulation(self._choices, options, required)
        solution = formulation.program.solve()
        if solution is None:
            return
        chosen = formulation.read(solution)
        if _is_cyclic(chosen):
            return
        # Whatever a changed goal needed stays in use until its new needs have been counted.
        changed = [goal for goal in chosen if chosen[goal] is not self.pick[goal]]
        old = [need for goal in changed if self._uses[goal] for need in self.pick[goal].needs]
        new = [need for goal in changed if self._uses[goal] for need in chosen[goal].needs]
        self.pick.update(chosen)
        self._count(new, 1)
        self._count(old, -1)

    def _is_usable(self, goal: int, option: Option, window: set[int]) -> bool:
        choices, deadline = self._choices, self._deadline
        outside = [need for need in option.needs if need not in window]
        for need in outside:
            is_met = self._uses[need] or self.pick[need].kind is CONSTANT
            if not is_met or goal in self.pick[need].needs:
                return False
        if option.kind is INHERIT:
            return deadline[option.needs[0]] <= deadline[choices.owner(goal)]
        return option_level(choices, goal, option, deadline) <= deadline[goal]


def _is_cyclic(pick: Pick) -> bool:
    try:
        needs_first({goal: [n for n in option.needs if n in pick] for goal, option in pick.items()})
    except Cycle:
        return True
    return False
