"""Why each round trip is there: the chain of dependences that forces it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from eqsat.engine.value_graph import Node
from eqsat.partition.choices import COMPUTE, DOWN, RUN, Choices
from eqsat.partition.levels import Levelled
from eqsat.partition.result import Link, RoundTrip
from eqsat.partition.schedule import Exchange, Schedule
from eqsat.partition.skeleton import HOST


def explain(choices: Choices, chosen: Levelled, schedule: Schedule) -> Iterator[RoundTrip]:
    users = defaultdict(list)
    for goal, needs in chosen.needs.items():
        for need in needs:
            users[need].append(goal)
    for block, steps in schedule.steps.items():
        for step in steps:
            if isinstance(step, Exchange) and step.downs:
                reply = max(step.downs, key=chosen.level.__getitem__)
                goals = [*reversed(_behind(choices, chosen, reply)), *users[reply][:1]]
                links = [_link(choices, chosen, goal) for goal in goals if _is_op(chosen, goal)]
                yield RoundTrip(choices.skeleton.survey.runs[block], tuple(links))


def _is_op(chosen: Levelled, goal: int) -> bool:
    return chosen.pick[goal].kind in (RUN, COMPUTE)


def _behind(choices: Choices, chosen: Levelled, goal: int) -> list[int]:
    """The latest need of each goal in turn, back to the previous reply or the first device op."""
    path = []
    while needs := chosen.needs[goal]:
        goal = max(needs, key=lambda need: (chosen.level[need], bool(chosen.needs[need])))
        if chosen.pick[goal].kind is DOWN:
            break
        path.append(goal)
        if (
            chosen.level[goal] <= 0
            and choices.goals[goal].side is not HOST
            and _is_op(chosen, goal)
        ):
            break
    return path


def _link(choices: Choices, chosen: Levelled, goal: int) -> Link:
    option = chosen.pick[goal]
    op = choices.source_op(goal, option) or choices.skeleton.cluster
    name = option.subject.name if isinstance(option.subject, Node) else op.name
    location = choices.skeleton.survey.module.locate(op)
    return Link("host" if choices.goals[goal].side is HOST else "device", name, location)
