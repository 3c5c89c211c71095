"""Putting a block's classes in order, with the fewest round trips that their dependences allow."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eqsat.ir.core import Block, Operation
from eqsat.ir.types import is_dynamic
from eqsat.partition.graph import COMPUTE, DOWN, RETURN, RUN, UP, PlacementGraph
from eqsat.partition.levels import Levelled
from eqsat.partition.problem import AFTER, BOTH, HOST


class Turn(NamedTuple):
    """The device sends `ups`, the host runs `work`, and the device waits for `downs`."""

    ups: Sequence[int] = ()
    work: Sequence[int] = ()
    downs: Sequence[int] = ()


class Order(NamedTuple):
    steps: dict[Block, list[int | Turn]]
    """For each block, what the device does in turn: an op, or its half of an exchange."""
    head: Turn
    tail: Turn


def put_in_order(graph: PlacementGraph, chosen: Levelled) -> Order:
    members: dict[Block, list[int]] = {block: [] for block in graph.shape.owner}
    for eclass in chosen.choices:
        members[graph.classes[eclass].block].append(eclass)
    steps, head, tail = {}, Turn(), Turn()
    position = {op: index for index, op in enumerate(graph.shape.side)}
    for block, classes in members.items():
        scheduler = _Scheduler(graph, chosen, block, classes, position)
        if graph.has_edge(block):
            head = scheduler.run_head()
        steps[block] = scheduler.run_body()
        last = scheduler.run_rest()
        if graph.has_edge(block):
            tail = last
        elif last.ups or last.work:
            steps[block].append(last)
    return Order(steps, head, tail)


class _Scheduler:
    """List scheduling: the device goes on until it is stuck, and only then talks to the host."""

    def __init__(
        self,
        graph: PlacementGraph,
        chosen: Levelled,
        block: Block,
        classes: list[int],
        position: Mapping[Operation, int],
    ) -> None:
        self._graph = graph
        self._position = position
        self._choices = chosen.choices
        self._needs = chosen.needs
        self._level = chosen.level
        self._trips = self._trips_left = chosen.round_trips[block]
        self._steps: list[int | Turn] = []
        self._users: defaultdict[int, list[int]] = defaultdict(list)
        self._unmet = {eclass: len(chosen.needs[eclass]) for eclass in classes}
        self._trips_after = dict.fromkeys(classes, 0)
        for eclass in reversed(classes):
            trips = self._trips_after[eclass] + (self._choices[eclass].kind is DOWN)
            for need in chosen.needs[eclass]:
                self._users[need].append(eclass)
                self._trips_after[need] = max(self._trips_after[need], trips)
        self._host: list[tuple[int, int]] = []
        self._device: list[tuple[int, int]] = []
        self._ups: list[int] = []
        self._downs: list[int] = []
        self._device_left = sum(
            [graph.classes[eclass].side not in (HOST, AFTER) for eclass in classes]
        )
        self._holding = _Holding(graph, chosen, classes)
        for eclass in [eclass for eclass in classes if not chosen.needs[eclass]]:
            if self._arrive(eclass):
                self._meet([eclass])

    def run_head(self) -> Turn:
        head = Turn((), self._run_host(), self._take(self._downs))
        self._meet(head.downs)
        return head

    def run_body(self) -> list[int | Turn]:
        while True:
            self._run_device()
            if not self._device_left:
                return self._steps
            work = self._run_host()
            if self._device:
                self._steps.append(Turn(work=work))
                continue
            early = [eclass for eclass in self._ups if self._is_early(eclass)]
            self._ups = sorted(set(self._ups).difference(early))
            ups = self._send()
            self._ups += early
            work += self._run_host()
            # What the message has set free waits for the reply, unless that would add a round trip.
            urgent = any(
                self._trips_after[eclass] >= self._trips_left for _, eclass in self._device
            )
            downs = [] if urgent else self._take(self._downs)
            self._trips_left -= bool(downs)
            self._exchange(ups, work, downs)

    def run_rest(self) -> Turn:
        ups = self._send()
        return Turn(ups, self._run_host())

    def _is_early(self, up: int) -> bool:
        """A tensor of unknown size goes with its users, or shape inference needs it sent again."""
        type, graph = self._graph.type_of(up), self._graph
        if not type or not is_dynamic(type) or graph.model.max_held_bytes is not None:
            return False
        users = self._users[up]
        first = min([self._level[user] for user in users])
        # Control flow, or a user after the last round trip, would need a message for it alone.
        are_host_ops = all(graph.classes[user].side is HOST for user in users)
        return are_host_ops and self._trips - self._trips_left < first < self._trips

    def _exchange(self, ups: list[int], work: list[int], downs: list[int]) -> None:
        """The reply goes out before any work that it does not depend on."""
        awaited = set(downs)
        stack, done = list(downs), set(work)
        while stack:
            for need in self._needs[stack.pop()]:
                if need not in awaited and (need in done or self._choices[need].kind is not UP):
                    awaited.add(need)
                    if need in done or self._choices[need].kind not in (RUN, COMPUTE):
                        stack.append(need)
        is_whole = not downs or not self._graph.machine.has_host_program
        first = [eclass for eclass in work if eclass in awaited or is_whole]
        self._steps.append(Turn(ups, first, downs))
        if len(first) < len(work):
            self._steps.append(Turn(work=[eclass for eclass in work if eclass not in awaited]))
        self._meet(downs)

    def _run_device(self) -> None:
        while self._device:
            if self._holding.is_too_much(self._device[0][1]):
                ups = self._send()
                self._steps.append(Turn(ups, self._run_host()))
            _, eclass = heapq.heappop(self._device)
            self._steps.append(eclass)
            self._meet([eclass])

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

    def _meet(self, classes: Sequence[int]) -> None:
        stack = list(classes)
        while stack:
            eclass = stack.pop()
            if self._graph.classes[eclass].side not in (HOST, AFTER):
                self._device_left -= 1
                self._holding.used(self._needs[eclass])
            for user in self._users.get(eclass, ()):
                self._unmet[user] -= 1
                if not self._unmet[user] and self._arrive(user):
                    stack.append(user)

    def _arrive(self, eclass: int) -> bool:
        """Queue a class whose needs are met. True if it takes no step, and so is met as well."""
        node = self._choices[eclass]
        if node.kind is RUN or node.kind is COMPUTE:
            op = self._graph.source_op(eclass, node)
            position = -1 if op is None else self._position.get(op, -1)
            queue = self._host if self._graph.classes[eclass].side is HOST else self._device
            heapq.heappush(queue, (position, eclass))
        elif node.kind is DOWN:
            self._downs.append(eclass)
        elif node.kind is UP and (node.is_new or self._has_taker(eclass)):
            self._ups.append(eclass)
            self._holding.wait(eclass)
        else:
            return True
        return False

    def _has_taker(self, up: int) -> bool:
        """A value that is only returned crosses with the cluster's results, unless it is packed."""
        return any(self._choices[user].kind is not RETURN for user in self._users[up])


class _Holding:
    """The bytes that the device has no more use for, and keeps only until the next message."""

    def __init__(self, graph: PlacementGraph, chosen: Levelled, classes: list[int]) -> None:
        self._graph = graph
        self._needs = chosen.needs
        self._cap = graph.model.max_held_bytes
        users = [c for c in classes if graph.classes[c].side is not HOST and self._cap is not None]
        self._uses = Counter([need for eclass in users for need in chosen.needs[eclass]])
        self._waiting: dict[int, float] = {}
        self._bytes = 0.0

    def wait(self, up: int) -> None:
        if self._cap is not None and (type := self._graph.type_of(up)):
            source = self._needs[up][0]
            self._waiting[source] = self._graph.model.priced_bytes(type)
            self._bytes += 0 if self._uses[source] else self._waiting[source]

    def used(self, classes: Sequence[int]) -> None:
        for eclass in classes if self._cap is not None else ():
            self._uses[eclass] -= 1
            self._bytes += 0 if self._uses[eclass] else self._waiting.get(eclass, 0)

    def release(self) -> None:
        self._waiting.clear()
        self._bytes = 0

    def is_too_much(self, next_class: int) -> bool:
        """Nothing is held across control flow, whose blocks may each use the whole cap."""
        is_control = self._graph.classes[next_class].side is BOTH
        return self._cap is not None and self._bytes > (0 if is_control else self._cap)
