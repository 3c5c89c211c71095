"""Which callbacks a loop or a branch could do without. The rules decide, and rewrite it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import takewhile

from eqsat.egraph.sites import Sites, captured
from eqsat.extract.graph import reachable
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import static_bytes
from eqsat.targets.jax.arrays import zero_of
from eqsat.targets.jax.ordering import follows
from eqsat.targets.jax.program import CASE, FOR_ROWS, UNKNOWN, WHEN, WHILE, Program, most_trips
from eqsat.targets.tpu.passes.context import PassContext

_Cell = Operation | Block | Value | int | str
_OPEN, _OPEN_INSIDE = -1, -2
"""The trips of a loop that does not know them, as split-loop.egg has it."""
_LARGEST_ROW = 2**17
"""More bytes take longer to pass through a buffer than a host call does."""


def total_bytes(values: Iterable[Value]) -> int:
    return min(sum([static_bytes(value.type) or 0 for value in values]), 2**62)


def _count(work: float) -> int:
    return int(min(work, 2**62))


def _rows(op: Operation) -> int:
    """How many trips of loops a host op serves at once."""
    inner = [_rows(each) for block in op.blocks for each in block.operations]
    return (most_trips(op) or 1) * max(inner, default=1)


def _is_guarded(log: Operation) -> bool:
    if log.name == FOR_ROWS:
        return all(map(_is_guarded, log.body.operations[:-1]))
    return log.name == WHEN


def _shape(value: Value) -> str:
    return value.type[len("tensor<") : -1]


def _used(ops: Iterable[Operation]) -> list[Value]:
    return list(dict.fromkeys([value for op in ops for value in captured(op)]))


def _supply(context: PassContext, table: str, *row: _Cell) -> None:
    """Ops, blocks and values go in by their numbers."""
    sites = context.sites

    def cell(each: _Cell) -> int | str:
        if isinstance(each, Operation | Block):
            return sites.site[each] if isinstance(each, Operation) else sites.block_number[each]
        return sites.value(each) if isinstance(each, Value) else each

    context.facts[table].append(tuple(map(cell, row)))


def supply_branch(program: Program, op: Operation, context: PassContext) -> bool:
    """The facts of lift-logs.egg, if the host ops of these branches are all logs."""
    ops = [each for block in op.blocks for each in block.operations[:-1]]
    logs = [each for each in ops if program.is_log(each)]
    if not logs or not all(program.is_log(x) or program.summary(x).is_plain for x in ops):
        return False
    _supply(context, "branches-log", op, total_bytes(_used(logs)), _count(program.summary(op).work))
    if _is_beside_call(program, op, context.sites):
        _supply(context, "beside-call", op)
    read = set(_used(logs))
    for block in op.blocks:
        for each in block.operations[:-1]:
            _supply(context, "branch-log" if program.is_log(each) else "branch-work", block, each)
            for value in filter(read.__contains__, each.results):
                _supply(context, "branch-value", block, value, value.type, zero_of(value.type))
    return True


def _is_beside_call(program: Program, branch: Operation, sites: Sites) -> bool:
    """Whether a block round it, within the same loop, has a host op that always runs."""
    for op in (branch, *takewhile(lambda outer: outer.name == CASE, sites.ancestors(branch))):
        if any(program.is_host(x) and x.name != WHEN for x in sites.block_of[op].operations):
            return True
    return False


class Loop:
    """Each `supply_` method gives the facts of one rule file, if its rules could apply."""

    def __init__(self, program: Program, loop: Operation) -> None:
        self._program, self._loop = program, loop
        self._condition, self._body = loop.blocks
        *self._ops, end = self._body.operations
        self._following = end.operands
        self._maker = {value: op for op in self._ops for value in op.results}
        self._has_plain_test = all(program.summary(x).is_plain for x in self._condition.operations)
        self._has_unknowns = UNKNOWN in program.summary(loop).kinds

    def _downstream(self, starts: Iterable[Operation | Value]) -> set[Operation | Value]:
        """With the ops and values that depend on them, on this trip or a later one."""
        return reachable(starts, lambda x: self._users[x] if isinstance(x, Value) else x.results)

    @cached_property
    def _users(self) -> defaultdict[Value, list[Operation | Value]]:
        users: defaultdict[Value, list[Operation | Value]] = defaultdict(list)
        for op in self._ops:
            for value in captured(op):
                users[value].append(op)
        for value, argument in zip(self._following, self._body.arguments, strict=True):
            users[value].append(argument)
        return users

    def _upstream(self, values: Iterable[Value], known: Collection[Value] = ()) -> list[Operation]:
        """The ops that these values depend on, on this trip or an earlier one."""
        earlier = dict(zip(self._body.arguments, self._following, strict=True))
        seen, pending = set(known), list(values)
        ops = set()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                if (op := self._maker.get(value)) and op not in ops:
                    ops.add(op)
                    pending += captured(op)
                pending += [earlier[value]] if value in earlier else []
        return [op for op in self._ops if op in ops]

    def _is_local(self, value: Value) -> bool:
        return value in self._maker or value in self._arguments

    @cached_property
    def _arguments(self) -> set[Value]:
        return set(self._body.arguments)

    def invariant_calls(self) -> list[Operation]:
        program = self._program
        others = [
            x for x in self._ops if not (program.summary(x).is_plain or program.is_pure_call(x))
        ]
        varying = self._downstream([*self._body.arguments, *others])
        return [op for op in self._ops if program.is_pure_call(op) and op not in varying]

    def supply_invariant(self, context: PassContext) -> bool:
        calls = self.invariant_calls() if "_trips" in self._loop.attributes else []
        for op in calls:
            _supply(context, "invariant-call", self._loop, op, op.name)
        for op in self._upstream(_used(calls)):
            if not self._program.is_host(op):
                _supply(context, "feeds-invariant", self._loop, op)
        return bool(calls)

    def supply_early(self, context: PassContext) -> bool:
        """For pure callbacks whose operands need no host op, and neither does the loop's end."""
        program, loop = self._program, self._loop
        calling = [op for op in self._ops if not program.summary(op).is_plain]
        late, invariant = self._downstream(calling), set(self.invariant_calls())
        calls = [op for op in calling if program.is_pure_call(op) and op not in invariant]
        calls = [op for op in calls if late.isdisjoint(captured(op))]
        tested = set(_used(self._condition.operations))
        pairs = zip(self._condition.arguments, self._body.arguments, strict=True)
        deciding = [current for argument, current in pairs if argument in tested]
        if not (calls and self._has_plain_test and late.isdisjoint(deciding)) or self._has_unknowns:
            return False
        answers = [value for op in calls for value in op.results]
        before = self._upstream([*_used(calls), *deciding])
        others = [op for op in calling if op not in set(calls)]
        after = self._upstream([*self._following, *_used(others)], answers)
        repeated = sum([program.summary(op).work for op in set(before).intersection(after)])
        awaiting = before if program.summary(loop).kinds else []
        awaited = sum([program.summary(op).work for op in awaiting])
        _supply(context, "calls-early", loop, _count(repeated), _count(awaited))
        for value in answers:
            _supply(context, "answer", loop, value, _shape(value))
        for op in {*after, *others}:
            _supply(context, "runs-after", loop, op)
        advancing = {*_used([*before, *calls]), *deciding}
        state = list(zip(self._body.arguments, self._following, strict=True))
        while more := {new for old, new in state if old in advancing} - advancing:
            advancing |= more
        following = [new if old in advancing else old for old, new in state]
        self._supply_split(context, before, calls, following)
        return True

    def supply_logs(self, context: PassContext) -> bool:
        """For a loop in which nothing else can fail, and so lose the logs that are buffered."""
        program = self._program
        logs = [op for op in self._ops if program.is_log(op)]
        rest = [op for op in self._ops if not program.is_log(op)]
        if not (logs and self._has_plain_test and all(program.summary(x).is_plain for x in rest)):
            return False
        if self._trips(context) == _OPEN_INSIDE and all(map(_is_guarded, logs)):
            # It may be short and its logs rare, and then the buffers would cost more than they do.
            return False
        _supply(context, "only-logs", self._loop, _count(program.work(self._loop.blocks)))
        _supply(context, "resumable", self._loop)
        self._supply_split(context, rest, logs, self._following)
        return True

    def _trips(self, context: PassContext) -> int:
        is_inner = any(outer.name == WHILE for outer in context.sites.ancestors(self._loop))
        return most_trips(self._loop) or (_OPEN_INSIDE if is_inner else _OPEN)

    def _supply_split(
        self,
        context: PassContext,
        device: Sequence[Operation],
        host: Sequence[Operation],
        following: Sequence[Value],
    ) -> None:
        loop, recorded = self._loop, list(filter(self._is_local, _used(host)))
        size = total_bytes([*recorded, *[value for op in host for value in op.results]])
        if size <= _LARGEST_ROW:
            _supply(context, "row-size", loop, self._trips(context), size, max(map(_rows, host)))
        for table, ops in (("stays-in-loop", device), ("replayed", host)):
            for op in ops:
                _supply(context, table, loop, op)
        for value in recorded:
            _supply(context, "recorded", loop, value, _shape(value), zero_of(value.type))
        for index, value in enumerate(following):
            _supply(context, "carried-on", loop, index, value)

    def supply_late_logs(self, context: PassContext) -> bool:
        """For the logs that come after every round trip of the body."""
        program, loop = self._program, self._loop
        is_flat = all(program.is_host(op) or program.summary(op).is_plain for op in self._ops)
        if not (is_flat and self._has_plain_test) or self.invariant_calls():
            return False
        edges, level = follows(program, self._body), dict[Operation, int]()
        for op in self._ops:
            sources = [self._maker[value] for value in captured(op) if value in self._maker]
            is_device = not program.is_host(op)
            waits = [level[each] + (is_device and program.is_host(each)) for each in sources]
            level[op] = max([0, *waits, *[level[each] for each in edges.get(op, ())]])
        asked = [level[op] for op in self._ops if program.is_host(op) and op.results]
        logs = [op for op in self._ops if asked and program.is_log(op) and level[op] > max(asked)]
        if not logs:
            return False
        read = list(filter(self._is_local, _used(logs)))
        _supply(
            context, "ends-with-logs", loop, total_bytes(read), _count(program.work(loop.blocks))
        )
        for value in read:
            _supply(context, "read-late", loop, value, value.type, zero_of(value.type))
        late = set(logs)
        for op in self._ops:
            _supply(context, "late-log" if op in late else "not-late", loop, op)
        return True
