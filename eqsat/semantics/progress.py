"""Whether a loop is known to end, and how far a host loop can run ahead of the device."""

from __future__ import annotations

import math
from collections.abc import Iterator

from eqsat.ir import types
from eqsat.ir.attributes import as_symbol
from eqsat.ir.core import Operation
from eqsat.semantics.equality import Equality
from eqsat.semantics.executor import Moment
from eqsat.semantics.paths import trips_left
from eqsat.semantics.program import Program
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import Term

MOST_QUEUED = 64 << 20
"""The bytes that more than one trip of a host loop may send before it waits for the device."""
_COMPARISONS = ("tf.Less", "tf.LessEqual", "tf.Greater", "tf.GreaterEqual")


class LoopRun:
    """One run of a loop, as far as its conditions and its transfers show it."""

    def __init__(
        self, op: Operation, program: Program, start: Moment, side: str, outer: LoopRun | None
    ) -> None:
        self.op = op
        self.start = start
        self.side = side
        self.outer = outer
        function = program.functions.get(as_symbol(op.attributes.get("cond")) or "", op)
        self.condition = next(iter(function.blocks), None)
        self.tests: list[Term] = []
        """What the condition gave each time."""
        self.count: int | None = None
        """Its trips, if it ran on variables and they show how many it makes."""
        self.is_mirror = False
        """It runs on the host, and exchanges tensors with the device."""
        self._queued = 0.0
        """The bytes sent since the host last waited for the device."""
        self._by_earlier_trips = 0.0
        self._overran = False

    def tested(self, term: Term) -> None:
        while term.head.name == "tf.ToBool" and term.arguments:
            term = term.arguments[0]
        self.tests.append(term)
        self._overran |= self._by_earlier_trips > 0 and self._queued > MOST_QUEUED
        self._by_earlier_trips = self._queued

    def sent(self, size: float) -> None:
        for loop in self._nest():
            loop.is_mirror = True
            loop._queued += size

    def waited(self) -> None:
        for loop in self._nest():
            loop.is_mirror = True
            loop._queued = loop._by_earlier_trips = 0

    @property
    def backlog(self) -> list[float]:
        """The bytes that may be queued, for this loop and each one round it."""
        return [loop._queued for loop in self._nest()]

    @backlog.setter
    def backlog(self, sizes: list[float]) -> None:
        for loop, size in zip(self._nest(), sizes, strict=True):
            loop._queued = size

    def _nest(self) -> Iterator[LoopRun]:
        loop: LoopRun | None = self
        while loop:
            yield loop
            loop = loop.outer

    def may_not_end(self, equality: Equality) -> bool:
        """It has made a trip, and neither constants nor a counter say that it will stop."""
        if len(self.tests) < 2 or self._trips(equality) < math.inf:
            return False
        return not _counts(self.tests[-2], self.tests[-1], equality)

    def _trips(self, equality: Equality) -> float:
        """Those that it made, and those that it would have made had it not been cut short."""
        if self.count is not None:
            return self.count
        if not all(term.closed for term in self.tests):
            return math.inf
        if equality.scalar(self.tests[-1]) == 0:
            return len(self.tests) - 1
        left = trips_left(equality, *self.tests[-2:])
        return math.inf if left is None else len(self.tests) - 1 + left

    def overrun(self, equality: Equality, program: Program) -> Iterator[Difference]:
        """To be asked when the loop has ended. A send never blocks, so what is sent queues."""
        made = len(self.tests) - 1
        if self._queued and made > 0 and not receives(self.op, program):
            trips = self._trips(equality)
            if trips > made:
                self.sent(self._queued * (trips / made - 1))
            self._overran = trips > 1 and self._queued > MOST_QUEUED
        if self._overran:
            message = (
                "this host loop does not wait for the device, "
                f"so more than {MOST_QUEUED >> 20} MiB of what it sends can queue"
            )
            yield Difference(Kind.RUN_AHEAD, message, after=self.op)


def size_in_bytes(type: str) -> float:
    tensor = types.as_tensor(type)
    if tensor is None or tensor.shape is None or None in tensor.shape:
        return math.inf
    bits = int("".join(filter(str.isdigit, tensor.element.partition("E")[0])) or 64)
    parts = 2 if "complex" in tensor.element else 1
    return math.prod(size or 0 for size in tensor.shape) * parts * -(-bits // 8)


def receives(loop: Operation, program: Program) -> bool:
    transfers = (program.transfer_at.get(op) for op in loop.walk())
    called = (
        transfer
        for op in loop.walk()
        for name in map(as_symbol, op.attributes.values())
        if name in program.functions
        for each in program.reachable(name)
        for transfer in program.transfers[each]
    )
    return any(each and each.receives for each in (*transfers, *called))


def _counts(previous: Term, test: Term, equality: Equality) -> bool:
    """Whether two tests in a row compare a fixed limit with a value that a constant has moved."""
    if previous.head is not test.head or len(test.arguments) != 2:
        return False
    pairs = list(zip(previous.arguments, test.arguments, strict=True))
    if test.head.name == "tf.LogicalAnd":
        return any(_counts(*pair, equality) for pair in pairs)
    moved = [(was, now) for was, now in pairs if was is not now]
    if test.head.name not in _COMPARISONS or len(moved) != 1:
        return False
    was, now = moved[0]
    steps = [equality.scalar(each) for each in now.arguments if each is not was and each.closed]
    return (
        now.head.name in ("tf.Add", "tf.AddV2", "tf.Sub")
        and was in now.arguments
        and (any(steps) or (now.closed and equality.scalar(now) != equality.scalar(was)))
    )
