"""Levels: how many round trips of its block must come before a goal is met."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir.core import Block
from eqsat.partition.choices import DOWN, INHERIT, UP, Choices, Option

Pick = dict[int, Option]
"""An option for each goal, or at least for each that the roots need."""


def option_level(choices: Choices, goal: int, option: Option, level: Mapping[int, int]) -> int:
    if option.kind is INHERIT:
        return 0
    latest = max([level[need] for need in option.needs], default=-1)
    if option.kind is DOWN:
        return latest + 1
    return latest if latest >= 0 else 0 if option.kind is UP else choices.floor(goal)


def earliest(choices: Choices) -> tuple[Pick, dict[int, int]]:
    """The lowest level of each goal that can be met, and options that reach it."""
    return _best_first(
        choices, lambda goal, option, rank: option_level(choices, goal, option, rank)
    )


def as_written(choices: Choices) -> Pick:
    """The options that depart least from the source."""

    def changes(goal: int, option: Option, rank: Mapping[int, int]) -> int:
        return max([rank[need] for need in option.needs], default=0) + option.is_new

    return _best_first(choices, changes)[0]


def _best_first(
    choices: Choices, rank_of: Callable[[int, Option, Mapping[int, int]], int]
) -> tuple[Pick, dict[int, int]]:
    """Knuth's generalisation of Dijkstra's algorithm. Goals come out after all that they need."""
    depth = choices.skeleton.depth
    pick: Pick = {}
    rank: dict[int, int] = {}
    watchers: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    ready: list[tuple[int, int, int, int]] = []

    def advance(goal: int, index: int, met: int) -> None:
        option = choices.options[goal][index]
        for position in range(met, len(option.needs)):
            if option.needs[position] not in rank:
                watchers[option.needs[position]].append((goal, index, position + 1))
                return
        entry = depth[choices.goals[goal].block], rank_of(goal, option, rank), goal, index
        heapq.heappush(ready, entry)

    for goal, options in enumerate(choices.options):
        for index in range(len(options)):
            advance(goal, index, 0)
    while ready:
        _, value, goal, index = heapq.heappop(ready)
        if goal not in rank:
            rank[goal], pick[goal] = value, choices.options[goal][index]
            for watcher in watchers.pop(goal, ()):
                advance(*watcher)
    return pick, rank


class Cycle(Exception):
    """The picked options of these goals need one another."""

    def __init__(self, goals: Sequence[int]) -> None:
        super().__init__()
        self.goals = goals


class Levelled(NamedTuple):
    """A pick, cut down to what the roots need."""

    pick: Pick
    """Each goal comes after those that it needs."""
    needs: dict[int, Sequence[int]]
    """Within the goal's block. Control flow needs what its blocks inherit."""
    level: dict[int, int]
    round_trips: dict[Block, int]
    cost: float


def level_pick(choices: Choices, pick: Mapping[int, Option]) -> Levelled:
    """Raises `Cycle`."""
    needs: dict[int, Sequence[int]] = {}
    heirs: defaultdict[int, list[int]] = defaultdict(list)
    stack = list(choices.roots)
    while stack:
        goal = stack.pop()
        if goal not in needs:
            option = pick[goal]
            needs[goal] = () if option.kind is INHERIT else option.needs
            stack += option.needs
            if option.kind is INHERIT:
                heirs[choices.owner(goal)].append(goal)
    for owner, goals in heirs.items():
        needs[owner] = (*needs[owner], *[pick[goal].needs[0] for goal in goals])
    try:
        order = needs_first(needs)
    except Cycle as cycle:
        members = set(cycle.goals)
        through = [g for owner in cycle.goals for g in heirs[owner] if pick[g].needs[0] in members]
        raise Cycle([*cycle.goals, *through]) from None
    level: dict[int, int] = {}
    for goal in order:
        option = pick[goal]._replace(needs=tuple(needs[goal])) if goal in heirs else pick[goal]
        level[goal] = option_level(choices, goal, option, level)
    live = {goal: pick[goal] for goal in order}
    return Levelled(live, needs, level, *_price(choices, live, level))


def needs_first(needs: Mapping[int, Sequence[int]]) -> list[int]:
    order: dict[int, None] = {}
    for start in sorted(needs):
        path = {} if start in order else {start: iter(needs[start])}
        stack = list(path)
        while stack:
            for need in path[stack[-1]]:
                if need in path:
                    raise Cycle(stack[stack.index(need) :])
                if need not in order:
                    path[need] = iter(needs[need])
                    stack.append(need)
                    break
            else:
                del path[stack[-1]]
                order[stack.pop()] = None
    return list(order)


def _price(
    choices: Choices, pick: Pick, level: Mapping[int, int]
) -> tuple[dict[Block, int], float]:
    """A nested block has no tail, so what it sends after its last round trip takes a message."""
    skeleton, model = choices.skeleton, choices.model
    trips = dict.fromkeys(skeleton.blocks, 0)
    last_up = dict.fromkeys(skeleton.blocks, -1)
    for goal, option in pick.items():
        if option.kind is DOWN or option.kind is UP:
            latest, block = trips if option.kind is DOWN else last_up, choices.goals[goal].block
            latest[block] = max(latest[block], level[goal])
    cost = sum([option.cost for option in pick.values()])
    for block, count in trips.items():
        flushes = block is not skeleton.root and last_up[block] == count
        cost += skeleton.runs(block) * (model.round_trip * count + model.one_way * flushes)
    return trips, cost
