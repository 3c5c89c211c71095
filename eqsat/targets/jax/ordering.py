"""Which ops of a block must be issued before which."""

from __future__ import annotations

from eqsat.ir.core import Block, Operation
from eqsat.targets.jax.program import DEBUG, IO, ORDERED_IO, UNKNOWN, Program

_LONG = 2e9
"""A log does not wait for an op of more FLOPs, which may also be one that never ends."""


def follows(program: Program, block: Block) -> dict[Operation, list[Operation]]:
    """Debug callbacks keep their order even unasked, which costs no round trip."""
    edges: dict[Operation, list[Operation]] = {}
    last: dict[str, Operation] = {}
    unordered: list[Operation] = []
    logs: list[Operation] = []
    for op in block.operations[:-1]:
        _, kinds, work = program.summary(op)
        if kinds:
            chains = (DEBUG, ORDERED_IO, UNKNOWN) if UNKNOWN in kinds else kinds - {IO}
            edges[op] = [last[each] for each in sorted({*chains, UNKNOWN}) if each in last]
            last.update(dict.fromkeys(chains, op))
            if UNKNOWN in kinds:
                edges[op] += unordered
                unordered = []
            elif IO in kinds:
                unordered.append(op)
        if program.is_log(op):
            logs.append(op)
        elif work > _LONG:
            edges[op], logs = [*edges.get(op, ()), *logs], []
    return edges
