"""A module's ops, blocks and values by number, and the links that the IR itself does not keep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.structure import TERMINATORS


def captured(op: Operation) -> Iterable[Value]:
    """The operands of `op`, and the outer values that its regions use."""
    if not op.regions:
        return op.operands
    nested = list(op.walk())
    inner = {value for each in nested for value in each.results}
    blocks = [block for each in nested if each.regions for block in each.blocks]
    inner.update([value for block in blocks for value in block.arguments])
    return dict.fromkeys([v for each in nested for v in each.operands if v not in inner])


def substitute(
    op: Operation,
    renamed: Mapping[Value, Value],
    expand: Callable[[Operation], Sequence[Operation] | None] | None = None,
) -> Operation:
    """`op` with other operands at any depth, and the ops for which `expand` has others replaced."""
    if (not op.regions or not (renamed or expand)) and renamed.keys().isdisjoint(op.operands):
        return op

    def block(old: Block) -> Block:
        ops = [
            new
            for each in old.operations
            for new in (expand and expand(each)) or [substitute(each, renamed, expand)]
        ]
        return Block(old.arguments, ops)

    regions = [Region([block(each) for each in region.blocks]) for region in op.regions]
    return op.replace(operands=[renamed.get(v, v) for v in op.operands], regions=regions)


class Sites:
    """Ops are numbered in post-order, and values as they are asked for."""

    def __init__(self, module: Module) -> None:
        self.ops = list(module.op.walk())
        self.site = {op: site for site, op in enumerate(self.ops)}
        self.owner = {block: op for op in self.ops if op.regions for block in op.blocks}
        self.blocks = list(self.owner)
        self.block_number = {block: number for number, block in enumerate(self.blocks)}
        self.block_of = {op: block for block in self.blocks for op in block.operations}
        self.values: dict[Value, int] = {}

    def value(self, value: Value) -> int:
        return self.values.setdefault(value, len(self.values))

    def named(self, *names: str) -> list[Operation]:
        return [op for op in self.ops if op.name in names]

    def parent(self, op: Operation) -> Operation | None:
        block = self.block_of.get(op)
        return None if block is None else self.owner[block]

    def ancestors(self, op: Operation) -> Iterator[Operation]:
        """The ops that hold `op`, innermost first."""
        while (block := self.block_of.get(op)) is not None:
            op = self.owner[block]
            yield op

    def terminator(self, block: Block) -> Operation | None:
        """The last op, if it is known to be a terminator or must be one."""
        if not block.operations:
            return None
        last = block.operations[-1]
        ends = last.name in TERMINATORS or last.successors or self.owner[block].name == "func.func"
        return last if ends else None

    @cached_property
    def producer(self) -> dict[Value, Operation]:
        """The op of each result. Block arguments have none."""
        return {value: op for op in self.ops for value in op.results}

    @cached_property
    def users(self) -> defaultdict[Value, list[Operation]]:
        """The ops that hold each value, once for each operand."""
        users = defaultdict(list)
        for op in self.ops:
            for value in op.operands:
                users[value].append(op)
        return users

    def producers_of(self, ops: Iterable[Operation]) -> list[Operation]:
        producer = self.producer
        return [producer[value] for op in ops for value in op.operands if value in producer]

    def users_of(self, values: Iterable[Value]) -> list[Operation]:
        wanted = set(values)
        return [op for op in self.ops if not wanted.isdisjoint(op.operands)] if wanted else []

    def neighbourhood(self, ops: Iterable[Operation]) -> list[Operation]:
        """`ops`, the ops nested in them, and every op that shares a data edge with one of those."""
        inside = [inner for op in ops for inner in (op.walk() if op.regions else (op,))]
        results = [value for op in inside for value in op.results]
        return [*inside, *self.producers_of(inside), *self.users_of(results)] if inside else []
