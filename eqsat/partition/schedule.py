"""Putting a block's goals in order, with the fewest round trips that their dependences allow."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.engine.encode import is_dynamic
from eqsat.ir.core import Block
from eqsat.partition.choices import COMPUTE, DOWN, RETURN, RUN, UP, Choices
from eqsat.partition.levels import Levelled
from eqsat.partition.skeleton import AFTER, BOTH, HOST


class Exchange(NamedTuple):
    """The device sends `ups`, the host runs `work`, and the device waits for `downs`."""

    ups: Sequence[int] = ()
    work: Sequence[int] = ()
    downs: Sequence[int] = ()


class Schedule(NamedTuple):
    steps: dict[Block, list[int | Exchange]]
    """For each block, what the device does in turn: an op, or its half of an exchange."""
    head: list[int]
    tail: list[int]


def schedule(choices: Choices, chosen: Levelled) -> Schedule:
    goals: dict[Block, list[int]] = {block: [] for block in choices.skeleton.blocks}
    for goal in chosen.pick:
        goals[choices.goals[goal].block].append(goal)
    result = Schedule({}, [], [])
    for block, members in goals.items():
        scheduler = _Scheduler(choices, chosen, block, members)
        if block is choices.skeleton.root:
            result.head.extend(scheduler.run_head())
        steps = result.steps[block] = scheduler.run_body()
        last = scheduler.run_rest()
        if block is choices.skeleton.root:
            result.tail.extend(last.work)
        elif last.ups or last.work:
            steps.append(last)
    return result


class _Scheduler:
    """List scheduling: the device goes on until it is stuck, and only then talks to the host."""

    def __init__(self, choices: Choices, chosen: Levelled, block: Block, goals: list[int]) -> None:
        self._choices = choices
        self._pick = chosen.pick
        self._needs = chosen.needs
        self._level = chosen.level
        self._trips = self._trips_left = chosen.round_trips[block]
        self._steps: list[int | Exchange] = []
        self._users: defaultdict[int, list[int]] = defaultdict(list)
        self._unmet = {goal: len(chosen.needs[goal]) for goal in goals}
        self._trips_after = dict.fromkeys(goals, 0)
        for goal in reversed(goals):
            trips = self._trips_after[goal] + (self._pick[goal].kind is DOWN)
            for need in chosen.needs[goal]:
                self._users[need].append(goal)
                self._trips_after[need] = max(self._trips_after[need], trips)
        self._host: list[tuple[int, int]] = []
        self._device: list[tuple[int, int]] = []
        self._ups: list[int] = []
        self._downs: list[int] = []
        self._device_left = sum([choices.goals[goal].side not in (HOST, AFTER) for goal in goals])
        self._holding = _Holding(choices, chosen, goals)
        for goal in [goal for goal in goals if not chosen.needs[goal]]:
            if self._arrive(goal):
                self._meet([goal])

    def run_head(self) -> list[int]:
        head = self._run_host()
        self._meet(self._take(self._downs))
        return head

    def run_body(self) -> list[int | Exchange]:
        while True:
            self._run_device()
            if not self._device_left:
                return self._steps
            work = self._run_host()
            if self._device:
                self._steps.append(Exchange(work=work))
                continue
            early = [goal for goal in self._ups if self._is_early(goal)]
            self._ups = sorted(set(self._ups).difference(early))
            ups = self._send()
            self._ups += early
            work += self._run_host()
            # What the message has set free waits for the reply, unless that would add a round trip.
            urgent = any(self._trips_after[goal] >= self._trips_left for _, goal in self._device)
            downs = [] if urgent else self._take(self._downs)
            self._trips_left -= bool(downs)
            self._exchange(ups, work, downs)

    def run_rest(self) -> Exchange:
        ups = self._send()
        return Exchange(ups, self._run_host())

    def _is_early(self, up: int) -> bool:
        """A tensor of unknown size goes with its users, or shape inference needs it sent again."""
        type, choices = self._choices.type_of(up), self._choices
        if not type or not is_dynamic(type) or choices.model.max_held_bytes is not None:
            return False
        users = self._users[up]
        first = min([self._level[user] for user in users])
        # Control flow, or a user after the last round trip, would need a message for it alone.
        are_host_ops = all(choices.goals[user].side is HOST for user in users)
        return are_host_ops and self._trips - self._trips_left < first < self._trips

    def _exchange(self, ups: list[int], work: list[int], downs: list[int]) -> None:
        """The reply goes out before any work that it does not depend on."""
        awaited = set(downs)
        stack, done = list(downs), set(work)
        while stack:
            for need in self._needs[stack.pop()]:
                if need not in awaited and (need in done or self._pick[need].kind is not UP):
                    awaited.add(need)
                    if need in done or self._pick[need].kind not in (RUN, COMPUTE):
                        stack.append(need)
        first = [goal for goal in work if goal in awaited or not downs]
        self._steps.append(Exchange(ups, first, downs))
        if len(first) < len(work):
            self._steps.append(Exchange(work=[goal for goal in work if goal not in awaited]))
        self._meet(downs)

    def _run_device(self) -> None:
        while self._device:
            if self._holding.is_too_much(self._device[0][1]):
                ups = self._send()
                self._steps.append(Exchange(ups, self._run_host()))
            _, goal = heapq.heappop(self._device)
            self._steps.append(goal)
            self._meet([goal])

    def _run_host(self) -> list[int]:
        work = []
        while self._host:
            work.append(heapq.heappop(self._host)[1])
            self._meet(work[-1:])
        return work

    def _send(self) -> list[int]:
        ups = self._take(self._ups)
        self._holding.release()
        self._meet(ups)
        return ups

    def _take(self, ready: list[int]) -> list[int]:
        taken = sorted(ready)
        ready.clear()
        return taken

    def _meet(self, goals: Sequence[int]) -> None:
        stack = list(goals)
        while stack:
            goal = stack.pop()
            if self._choices.goals[goal].side not in (HOST, AFTER):
                self._device_left -= 1
                self._holding.used(self._needs[goal])
            for user in self._users.get(goal, ()):
                self._unmet[user] -= 1
                if not self._unmet[user] and self._arrive(user):
                    stack.append(user)

    def _arrive(self, goal: int) -> bool:
        """Queue a goal whose needs are met. True if it takes no step, and so is met as well."""
        option = self._pick[goal]
        if option.kind is RUN or option.kind is COMPUTE:
            op = self._choices.source_op(goal, option)
            position = -1 if op is None else self._choices.skeleton.survey.sites.site[op]
            queue = self._host if self._choices.goals[goal].side is HOST else self._device
            heapq.heappush(queue, (position, goal))
        elif option.kind is DOWN:
            self._downs.append(goal)
        elif option.kind is UP and any(self._pick[u].kind is not RETURN for u in self._users[goal]):
            self._ups.append(goal)
            self._holding.wait(goal)
        else:
            return True
        return False


class _Holding:
    """The bytes that the device has no more use for, and keeps only until the next message."""

    def __init__(self, choices: Choices, chosen: Levelled, goals: list[int]) -> None:
        self._choices = choices
        self._needs = chosen.needs
        self._cap = choices.model.max_held_bytes
        users = [g for g in goals if choices.goals[g].side is not HOST and self._cap is not None]
        self._uses = Counter([need for goal in users for need in chosen.needs[goal]])
        self._waiting: dict[int, float] = {}
        self._bytes = 0.0

    def wait(self, up: int) -> None:
        if self._cap is not None and (type := self._choices.type_of(up)):
            (source,) = self._needs[up]
            self._waiting[source] = self._choices.model.priced_bytes(type)
            self._bytes += 0 if self._uses[source] else self._waiting[source]

    def used(self, goals: Sequence[int]) -> None:
        for goal in goals if self._cap is not None else ():
            self._uses[goal] -= 1
            self._bytes += 0 if self._uses[goal] else self._waiting.get(goal, 0)

    def release(self) -> None:
        self._waiting.clear()
        self._bytes = 0

    def is_too_much(self, next_goal: int) -> bool:
        """Nothing is held across control flow, whose blocks may each use the whole cap."""
        is_control = self._choices.goals[next_goal].side is BOTH
        return self._cap is not None and self._bytes > (0 if is_control else self._cap)
