"""Threads that talk through queues, and the happens-before order among their actions."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from eqsat.ir.core import Operation, Value
from eqsat.semantics.channels import Port, Transfer
from eqsat.semantics.terms import Term

Datum = tuple[Term, int]
"""A run-time value, and a bit for each `tf.CheckNumerics` from which data flows to it."""

Environment = dict[Value, Datum]

Task = Generator[Any, Any, list[Datum]]
"""Yields a task to run it and get its results, which keeps Python's own stack flat, or `None` to
let other threads run."""

Address = tuple[Hashable, str]
"""A replica and core, and a channel's name."""


def merged_checks(data: Iterable[Datum]) -> int:
    checks = 0
    for _, bits in data:
        checks |= bits
    return checks


class Stamp(NamedTuple):
    """A moment in a thread, with a vector clock of what the thread had heard of by then."""

    slot: int
    time: int
    heard: Mapping[int, int]

    def precedes(self, other: Stamp) -> bool:
        if self.slot == other.slot:
            return self.time < other.time
        return self.time <= other.heard.get(self.slot, -1)


class Message(NamedTuple):
    datum: Datum
    port: Port
    sender: Transfer
    stamp: Stamp


class Thread:
    def __init__(self, name: str, slot: int) -> None:
        self.name = name
        self.slot = slot
        """Threads that run one after another share a slot, which keeps the clocks short."""
        self.heard: Mapping[int, int] = {}
        self.stack: list[Task] = []
        self.results: list[Datum] = []
        self.waiting: tuple[str, Operation] | None = None
        self.active_calls: dict[str, int] = defaultdict(int)

    def hear(self, stamp: Stamp) -> None:
        heard = {**self.heard}
        for slot, time in (*stamp.heard.items(), (stamp.slot, stamp.time)):
            heard[slot] = max(time, heard.get(slot, -1))
        self.heard = heard


class Scheduler:
    """Runs each thread until it waits. A queue has one reader, so one schedule stands for all."""

    def __init__(self) -> None:
        self.current = Thread("the host", 0)
        self.queues: dict[Address, deque[Message]] = defaultdict(deque)
        self.live: list[Thread] = []
        self._time = 0
        self._slots: dict[tuple[int, int], int] = {}

    def stamp(self) -> Stamp:
        self._time += 1
        return Stamp(self.current.slot, self._time, self.current.heard)

    def run(self, task: Task) -> list[Datum] | None:
        """The task's results, or `None` if the threads in `live` wait for ever."""
        main = self.current
        main.stack.append(task)
        self.live.append(main)
        while self.live:
            time = self._time
            for thread in list(self.live):
                self._advance(thread)
            self.live = [thread for thread in self.live if thread.stack]
            if self.live and time == self._time:
                return None
        return main.results

    def _advance(self, thread: Thread) -> None:
        self.current = thread
        stack = thread.stack
        reply = None
        while stack:
            try:
                request = stack[-1].send(reply)
            except StopIteration as stop:
                stack.pop()
                reply = thread.results = stop.value
                continue
            if request is None:
                return
            stack.append(request)
            reply = None
        self._time += 1

    def fork(self, name: str, position: int, task: Task) -> Thread:
        """Starts the child at `position` among those that the current thread has running."""
        slot = self._slots.setdefault((self.current.slot, position), len(self._slots) + 1)
        child = Thread(name, slot)
        child.hear(self.stamp())
        child.active_calls.update(self.current.active_calls)
        child.stack.append(task)
        self.live.append(child)
        return child

    def join(self, children: list[Thread]) -> Generator[None, None, None]:
        while any(child.stack for child in children):
            yield None
        for child in children:
            self._time += 1
            self.current.hear(Stamp(child.slot, self._time, child.heard))

    def send(self, address: Address, datum: Datum, port: Port, sender: Transfer) -> None:
        self.queues[address].append(Message(datum, port, sender, self.stamp()))

    def receive(self, address: Address, op: Operation) -> Generator[None, None, Message]:
        queue, thread = self.queues[address], self.current
        thread.waiting = address[1], op
        while not queue:
            yield None
        thread.waiting = None
        message = queue.popleft()
        self._time += 1
        thread.hear(message.stamp)
        return message
