"""The loops that are known to end, and after how many trips."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation, Value
from eqsat.ops.calls import callers
from eqsat.ops.table import OpTable

_INTEGER = re.compile(r"dense<(-?[0-9]{1,19})> : tensor<i(32|64)>")
_TRUE = "dense<true> : tensor<i1>"
_MOST_TRIPS = 2**31 - 1
_TESTS = {
    "tf.Less": (1, 0),
    "tf.LessEqual": (1, 1),
    "tf.Greater": (-1, 0),
    "tf.GreaterEqual": (-1, 1),
}
"""Which way the first operand must go to end the loop, and whether the test holds at the limit."""


class _Integer(NamedTuple):
    number: int
    bits: int


def trip_count(loop: Operation, producer: Mapping[Value, Operation]) -> int | None:
    """The trips of a loop whose condition only compares counters with constants."""
    trips = _Counters(loop, producer).trips()
    return None if trips is None or trips > _MOST_TRIPS else trips


def is_open(op: Operation, sites: Sites, table: OpTable) -> bool:
    """Whether `op` is a loop that is not known to end."""
    if op.name == "tf.WhileRegion":
        return trip_count(op, sites.producer) is None
    return table.has(op.name, "loop")


def endless_ops(module: Module, sites: Sites, table: OpTable) -> set[Operation]:
    """Such loops, and all that holds or calls one."""
    stack = [op for op in sites.ops if is_open(op, sites, table)]
    calling = callers(module, sites.ops if stack else ())
    found = set()
    while stack:
        if (op := stack.pop()) not in found:
            found.add(op)
            stack += [*calling[op], *filter(None, [sites.parent(op)])]
    return found


class _Counters:
    def __init__(self, loop: Operation, producer: Mapping[Value, Operation]) -> None:
        self._loop = loop
        self._condition, self._body = loop.blocks
        self._producer = producer

    def trips(self) -> int | None:
        """The loop ends at the first trip on which one test of its condition fails."""
        predicate, *forwarded = self._condition.operations[-1].operands
        if forwarded and forwarded != list(self._condition.arguments):
            return None
        counts, waiting, seen = [], [predicate], set()
        while waiting:
            test = self._producer.get(self._source(waiting.pop()))
            if test is None:
                return None
            if test in seen or (test.name == "tf.Const" and test.attributes.get("value") == _TRUE):
                continue
            seen.add(test)
            if test.name == "tf.LogicalAnd":
                waiting += test.operands
            elif (count := self._passes(test)) is None:
                return None
            else:
                counts.append(count)
        return min(counts, default=None)

    def _passes(self, test: Operation) -> int | None:
        """How often a comparison holds before it fails, if its counter cannot wrap until then."""
        if test.name not in _TESTS or len(test.operands) != 2:
            return None
        direction, at_limit = _TESTS[test.name]
        counter, limit = map(self._source, test.operands)
        if self._constant(counter) is not None:
            counter, limit, direction = limit, counter, -direction
        if counter not in self._condition.arguments:
            return None
        index = self._condition.arguments.index(counter)
        start, stop = self._constant(self._loop.operands[index]), self._constant(limit)
        step = self._step(index)
        if start is None or stop is None or step is None or step * direction <= 0:
            return None
        distance = (stop.number - start.number) * direction + at_limit
        trips = max(0, -(-distance // abs(step)))
        most = 2 ** (start.bits - 1)
        return trips if -most <= start.number + trips * step < most else None

    def _step(self, index: int) -> int | None:
        """What each trip adds to a carried value."""
        op = self._producer.get(self._source(self._body.operations[-1].operands[index]))
        if op is None or op.name not in ("tf.AddV2", "tf.Sub") or len(op.operands) != 2:
            return None
        counter, other = map(self._source, op.operands)
        if op.name == "tf.AddV2" and other is self._body.arguments[index]:
            counter, other = other, counter
        step = self._constant(other)
        if step is None or counter is not self._body.arguments[index]:
            return None
        return -step.number if op.name == "tf.Sub" else step.number

    def _constant(self, value: Value) -> _Integer | None:
        """A scalar constant, which the loop may also carry unchanged."""
        value = self._source(value)
        for block in (self._condition, self._body):
            if value in block.arguments:
                index = block.arguments.index(value)
                handed_on = self._source(self._body.operations[-1].operands[index])
                if handed_on is self._body.arguments[index]:
                    value = self._source(self._loop.operands[index])
        op = self._producer.get(value)
        is_constant = op is not None and op.name == "tf.Const"
        found = _INTEGER.fullmatch(op.attributes.get("value", "")) if op and is_constant else None
        return _Integer(int(found[1]), int(found[2])) if found else None

    def _source(self, value: Value) -> Value:
        while (op := self._producer.get(value)) and op.name == "tf.Identity" and op.operands:
            value = op.operands[0]
        return value
