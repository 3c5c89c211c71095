"""Whether a loop is known to end, and how far a host loop can run ahead of the device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.semantics.equality import Equality
from eqsat.semantics.executor import Moment
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import VARIABLE, Term

MOST_QUEUED = 64 << 20
"""The bytes that more than one trip of a host loop may send before it waits for the device."""
_TESTS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}
"""The sign of the steps that end a loop on each test, and whether it holds for equal sides."""


class Count(NamedTuple):
    """How often a test holds that is known to fail some time."""

    most: float
    is_exact: bool = False


@dataclass(eq=False, repr=False)
class LoopRun:
    """One run of a loop, as far as its conditions and its transfers show it."""

    op: Operation
    start: Moment
    side: str
    outer: LoopRun | None
    receives: bool
    """A receive stands in it, which may or may not run."""
    tests: list[Term] = field(default_factory=list)
    """What the condition gave each time."""
    condition: Term | None = None
    """If it runs on variables, what says how often it goes round, once a trip has run."""
    count: int | None = None
    """Its trips, if it ran on variables and they show how many it makes."""
    is_mirror: bool = False
    """It runs on the host, and exchanges tensors with the device."""
    queued: float = 0
    """The bytes sent since the host last waited for the device."""
    varies: bool = False
    """A trip may run other ops than the one before."""
    _selectors: dict[Operation, Term] = field(default_factory=dict)
    _backlogs: list[float] = field(default_factory=list)
    _has_waited: bool = False
    _overran: bool = False

    def tested(self, term: Term) -> None:
        self.tests.append(term)
        spans_trips = any(self._backlogs[-1:]) and not self._has_waited
        self._overran |= spans_trips and self.queued > MOST_QUEUED
        self._backlogs.append(self.queued)
        self._has_waited = False

    def branched(self, op: Operation, selector: Term) -> None:
        self.varies |= self._selectors.setdefault(op, selector) is not selector

    def sent(self, size: float) -> None:
        for loop in self.nest():
            loop.is_mirror = True
            loop.queued += size

    def waited(self) -> None:
        for loop in self.nest():
            loop.is_mirror = loop._has_waited = True
            loop.queued = 0

    def nest(self) -> Iterator[LoopRun]:
        """This loop, and each one round it."""
        loop: LoopRun | None = self
        while loop:
            yield loop
            loop = loop.outer

    def may_not_end(self, equality: Equality) -> bool:
        """It has made a trip, and neither constants nor a counter say that it will stop."""
        return len(self.tests) > 1 and self._trips(equality) is None

    def _trips(self, equality: Equality) -> float | None:
        """At most how many it would make were it not cut short. `None` if it may not end."""
        if self.count is not None:
            return self.count
        if all(term.closed for term in self.tests) and equality.scalar(self.tests[-1]) == 0:
            return len(self.tests) - 1
        left = count(equality, *self.tests[-2:])
        return left and len(self.tests) - 2 + left.most

    def finish(self, equality: Equality) -> Iterator[Difference]:
        """A send never blocks, so what the trips that did not run would send queues too."""
        made = len(self.tests) - 1
        if self.outer:
            self.outer.varies |= self.receives
        if self.growth and not (self.receives and self.varies):
            trips = self._trips(equality)
            trips = math.inf if trips is None else trips
            self.sent(self.growth * max(trips - made, 0))
            self._overran = trips > 1 and self.queued > MOST_QUEUED
        if self._overran:
            message = (
                "this host loop does not wait for the device, "
                f"so more than {MOST_QUEUED >> 20} MiB of what it sends can queue"
            )
            yield Difference(Kind.RUN_AHEAD, message, after=self.op)

    @property
    def growth(self) -> float:
        """What the last trip added to the queue. A first trip adds some even if it waits."""
        if len(self._backlogs) < 2 + self.receives:
            return 0
        was, now = self._backlogs[-2:]
        return now - was if now > was else 0


def count(equality: Equality, previous: Term, test: Term) -> Count | None:
    """From `previous` on, if the two compare a fixed limit with a value that a constant moves."""
    scalar, name = equality.scalar, test.head.name.removeprefix("tf.")
    if previous.head is not test.head or len(test.arguments) != 2:
        return None
    pairs = list(zip(previous.arguments, test.arguments, strict=True))
    if name == "LogicalAnd":
        parts = [count(equality, a, b) for a, b in pairs if a is not b or scalar(a) != 1]
        known = [each for each in parts if each]
        is_exact = all(each and each.is_exact for each in parts)
        return Count(min(each.most for each in known), is_exact) if known else None
    moved = [(was, now) for was, now in pairs if was is not now]
    if name not in _TESTS or len(moved) != 1:
        return None
    (was, now), (sign, at_limit) = moved[0], _TESTS[name]
    limit, sign = (pairs[1][0], sign) if was is pairs[0][0] else (pairs[0][0], -sign)
    adds = now.head.name in ("tf.Add", "tf.AddV2") and was in now.arguments
    if len(now.arguments) != 2 or not (
        adds or (now.head.name, now.arguments[0]) == ("tf.Sub", was)
    ):
        return None
    stride = now.arguments[now.arguments[0] is was]
    step = (scalar(stride) or 0 if stride.closed else 0) * (1 if adds else -1)
    if step * sign <= 0:
        return None
    first = was.arguments[0] if was.head.name == VARIABLE else was
    start, stop = (scalar(each) if each.closed else None for each in (first, limit))
    bits = {"tensor<i32>": 31, "tensor<i64>": 63}.get(was.head.type)
    if start is None or stop is None or bits is None:
        return Count(math.inf)
    trips = max(0, -(-((stop - start) * sign + at_limit) // abs(step)))
    wraps = not -(1 << bits) <= start + trips * step < 1 << bits
    return Count(math.inf) if wraps else Count(trips, is_exact=True)


def size_in_bytes(type: str) -> int:
    """A size that is not known counts as too large to queue."""
    tensor = types.as_tensor(type)
    if tensor is None or tensor.element_count is None:
        return MOST_QUEUED + 1
    bits = int("".join(filter(str.isdigit, tensor.element.partition("E")[0])) or 64)
    return tensor.element_count * (2 if "complex" in tensor.element else 1) * -(-bits // 8)
