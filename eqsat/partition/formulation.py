"""The choice among options as an integer program."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from eqsat.ir.core import Block
from eqsat.partition.choices import DOWN, INHERIT, UP, Choices, Option
from eqsat.partition.levels import Levelled, Pick, option_level
from eqsat.partition.program import Program, Solution
from eqsat.partition.skeleton import BOTH

_MOST_CLOCKS = 6
"""A goal without a choice gets a level variable only if it follows more than this many others."""


class Formulation:
    """One variable for each option of the `open` goals. A need that is not open counts as met."""

    def __init__(
        self, choices: Choices, open: Mapping[int, Sequence[Option]], required: Collection[int]
    ) -> None:
        self.program = program = Program()
        self._choices = choices
        self._variables = {
            goal: [(option, program.variable(option.cost, 0, 1)) for option in options]
            for goal, options in open.items()
        }
        self._trips: dict[Block, int] = {}
        self._flush: dict[Block, int] = {}
        for goal, variables in self._variables.items():
            program.require([(x, 1) for _, x in variables], goal in required, 1)
            # A goal takes one option at most, so those with a common need share a row.
            for need in dict.fromkeys([need for option, _ in variables for need in option.needs]):
                if need in open:
                    users = [(x, -1) for option, x in variables if need in option.needs]
                    makers = [(x, 1) for way, x in self._variables[need] if goal not in way.needs]
                    program.require(users + makers, 0)

    def read(self, solution: Solution) -> Pick:
        return {
            goal: option
            for goal, variables in self._variables.items()
            for option, x in variables
            if solution.values[x] > 0.5
        }

    def forbid(self, goals: Sequence[int], pick: Pick) -> None:
        """These goals may not all take the options that they have in `pick`."""
        taken = [x for g in goals for way, x in self._variables.get(g, ()) if way is pick[g]]
        self.program.require([(x, -1) for x in dict.fromkeys(taken)], 1 - len(set(taken)))

    def price_messages(
        self, settled: Pick, earliest: Mapping[int, int], bound: Mapping[Block, int]
    ) -> None:
        """Charge for the messages that each transfer takes even at its earliest level."""
        program, skeleton, model = self.program, self._choices.skeleton, self._choices.model
        for block, fewest in bound.items():
            runs = skeleton.runs(block)
            self._trips[block] = program.variable(model.round_trip * runs, fewest, math.inf)
            if block is not skeleton.root:
                self._flush[block] = program.variable(model.one_way * runs, 0, 1)
        for goal, option, taken in self._all(settled):
            if messages := self._messages(goal, option):
                count = option_level(self._choices, goal, option, earliest) + (option.kind is UP)
                if taken is None:
                    program.require(messages, count)
                elif count:
                    program.require([*messages, (taken, -count)], 0)

    def add_levels(
        self, settled: Pick, earliest: Mapping[int, int], incumbent: Levelled, gap: float
    ) -> None:
        """Make the charge exact. `incumbent` costs `gap` more than the optimum without levels."""
        choices, program = self._choices, self.program
        top = self._highest_levels(settled, earliest, incumbent, gap)

        def clock(goal: int) -> int:
            return program.variable(0, earliest[goal], top[choices.goals[goal].block], whole=False)

        own = [*self._variables, *(g for g in settled if choices.goals[g].side is BOTH)]
        clocks = {goal: [clock(goal)] for goal in own}
        timed = set(clocks)
        for goal, option in settled.items():
            if goal not in clocks:
                needs = () if option.kind is INHERIT else option.needs
                clocks[goal] = list(dict.fromkeys([c for need in needs for c in clocks[need]]))
                if clocks[goal] and (option.kind is DOWN or len(clocks[goal]) > _MOST_CLOCKS):
                    clocks[goal] = [clock(goal)]
                    timed.add(goal)
        for goal, option, taken in self._all(settled):
            later = choices.owner(goal) if option.kind is INHERIT else goal
            slack = top[choices.goals[later].block] + 2
            # Each row below holds whatever the levels are, unless the option is taken.
            switch, relief = ([], 0) if taken is None else ([(taken, -slack)], slack)
            if later in timed:
                mine = [(clocks[later][0], 1.0), *switch]
                step = option.kind is DOWN
                for other in dict.fromkeys([c for need in option.needs for c in clocks[need]]):
                    program.require([*mine, (other, -1)], step - relief)
                floor = max([earliest[need] for need in option.needs], default=-1) + step
                program.require(mine, max(floor, -1 + (option.kind is UP)) - relief)
            if messages := self._messages(goal, option):
                for other in clocks[goal]:
                    program.require([*messages, (other, -1), *switch], (option.kind is UP) - relief)

    def _highest_levels(
        self, settled: Pick, earliest: Mapping[int, int], incumbent: Levelled, gap: float
    ) -> dict[Block, int]:
        """For each block, a level that no pick cheaper than `incumbent` exceeds."""
        choices = self._choices
        charged = dict(incumbent.round_trips)
        replies = dict.fromkeys(charged, 0)
        for goal, option, _ in self._all(settled):
            block = choices.goals[goal].block
            level = option_level(choices, goal, option, earliest) + (option.kind is UP)
            charged[block] = max(charged[block], level)
            replies[block] += option.kind is DOWN
        for block in charged:
            price = choices.model.round_trip * choices.skeleton.runs(block)
            charged[block] += int(min(gap / price if price else math.inf, replies[block]))
        return charged

    def _all(self, settled: Pick) -> Iterator[tuple[int, Option, int | None]]:
        """Every option that may be taken, with its variable unless it certainly is."""
        for goal, option in settled.items():
            yield goal, option, None
        for goal, variables in self._variables.items():
            for option, x in variables:
                yield goal, option, x

    def _messages(self, goal: int, option: Option) -> list[tuple[int, float]]:
        """The variables that count the messages on which a transfer can ride."""
        block = self._choices.goals[goal].block
        if option.kind is DOWN:
            return [(self._trips[block], 1)]
        if option.kind is UP and block in self._flush:
            return [(self._trips[block], 1), (self._flush[block], 1)]
        return []
