"""Threads that talk through queues."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterable
from typing import Any, NamedTuple

from eqsat.ir.core import Operation, Value
from eqsat.semantics.channels import Port, Transfer
from eqsat.semantics.executor import START, Moment
from eqsat.semantics.scopes import Scope
from eqsat.semantics.terms import Term

Datum = tuple[Term, Moment]
"""A run-time value, and when it is ready."""

Environment = dict[Value, Datum]

Task = Generator[Any, Any, list[Datum]]
"""Yields a task to run it and get its results, which keeps Python's own stack flat, or `None` to
sleep until it is woken."""

Address = tuple[Hashable, str]
"""A replica and core, and a channel's name."""


def all_ready(data: Iterable[Datum]) -> Moment:
    ready = START
    for _, moment in data:
        ready |= moment
    return ready


class Message(NamedTuple):
    datum: Datum
    port: Port
    sender: Transfer
    scope: Scope


class Thread:
    def __init__(self, name: str) -> None:
        self.name = name
        self.stack: list[Task] = []
        self.results: list[Datum] = []


class Scheduler:
    """Runs each thread until it waits. A queue has one reader, so one schedule stands for all."""

    def __init__(self) -> None:
        self.current = Thread("the host")
        self.queues: dict[Address, deque[Message]] = defaultdict(deque)
        self.receiving: dict[Thread, tuple[str, Operation]] = {}
        """The threads that wait on an empty queue."""
        self._ready: deque[Thread] = deque()
        self._sleepers: dict[Address | Thread, list[Thread]] = defaultdict(list)
        self._impatient: dict[Thread, None] = {}

    def run(self, task: Task) -> list[Datum] | None:
        """The task's results, or `None` if the threads in `receiving` wait for ever."""
        main = self.fork(self.current.name, task)
        while self._ready:
            self._advance(self._ready.popleft())
            if not self._ready:
                self._ready.extend(self._impatient)
                self._impatient.clear()
        return None if main.stack else main.results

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
        self._ready.extendleft(reversed(self._sleepers.pop(thread, [])))

    def _sleep(self, until: Address | Thread) -> Generator[None, None, None]:
        self._sleepers[until].append(self.current)
        yield None

    def fork(self, name: str, task: Task) -> Thread:
        child = Thread(name)
        child.stack.append(task)
        self._ready.append(child)
        return child

    def join(self, children: Iterable[Thread]) -> Generator[None, None, None]:
        for child in children:
            while child.stack:
                yield from self._sleep(child)

    def attempt(self, task: Task) -> Generator[None, None, Thread]:
        """Runs a task in a thread of its own, until it ends or no thread at all can go on."""
        parent = self.current
        child = self.fork(parent.name, task)
        self._ready.rotate()
        self._impatient[parent] = None
        yield from self._sleep(child)
        self._impatient.pop(parent, None)
        self._sleepers.pop(child, None)
        return child

    def send(self, address: Address, message: Message) -> None:
        self.queues[address].append(message)
        self._ready += self._sleepers.pop(address, ())

    def receive(self, address: Address, op: Operation) -> Generator[None, None, Message]:
        queue = self.queues[address]
        while not queue:
            self.receiving[self.current] = address[1], op
            yield from self._sleep(address)
            del self.receiving[self.current]
        return queue.popleft()
