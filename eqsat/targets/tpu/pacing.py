"""Keeping a host loop from running far ahead of the device: a send never blocks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from eqsat.ir.core import Block, Module, Operation
from eqsat.partition.cost import static_bytes
from eqsat.targets.tpu.loops import WHILE
from eqsat.targets.tpu.passes.plan import Group

MOST_BYTES_AHEAD = 64 * 2**20


def paced(module: Module, groups: Sequence[Group], counts: Mapping[Operation, int]) -> list[Group]:
    """`groups`, with a message from the device on each trip of a loop that could queue too much."""
    result = list(groups)
    ops = list(module.op.walk()) if counts else []
    block_of = {op: block for each in ops for block in each.blocks for op in block.operations}
    numbers: defaultdict[Block, list[int]] = defaultdict(list)
    for number, group in enumerate(groups if counts else ()):
        numbers[block_of[group.before]].append(number)
    ahead: dict[Operation, float] = {}
    """The bytes that a mirror can send without hearing from the device. Inner ones come first."""

    def sent(block: Block) -> float:
        own = [result[number] for number in numbers[block]]
        nested = [ahead.get(op, 0) for group in own for op in group.ops]
        return sum(map(_reply_bytes, own)) + sum(nested)

    def hears(block: Block) -> bool:
        return any(result[n].inputs or result[n].waits for n in numbers[block])

    for op in [op for op in ops if any(numbers[block] for block in op.blocks)]:
        if op.name != WHILE:
            ahead[op] = max([sent(block) for block in op.blocks if not hears(block)], default=0)
        elif op in counts:
            trips = counts[op]
            runs = [(block, n) for block, n in zip(op.blocks, (trips + 1, trips), strict=True) if n]
            if any(hears(block) for block, _ in runs):
                continue
            whole = sum([sent(block) * n for block, n in runs])
            if whole <= MOST_BYTES_AHEAD or trips <= 1:
                ahead[op] = whole
                continue
            # An exchange that is there anyway carries the message more cheaply than a new one.
            own = [number for block in op.blocks for number in numbers[block]]
            number = next((n for n in own if _reply_bytes(result[n])), own[0])
            result[number] = result[number]._replace(waits=True)
    return result


def _reply_bytes(group: Group) -> float:
    sizes = [static_bytes(value.type) for value in group.outputs]
    return sum([math.inf if size is None else max(size, 1) for size in sizes]) + group.acknowledges
