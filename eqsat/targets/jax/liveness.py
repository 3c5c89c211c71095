"""Dropping what XLA would drop, so that no dead pure callback runs beside a live one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from eqsat.egraph.sites import captured
from eqsat.extract.graph import reachable
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.targets.jax.program import CASE, WHILE, Program, body_of


def pruned(program: Program, module: Module) -> Module:
    """Without the ops, carried values and branch results that no result or effect needs."""
    live = _live(program, body_of(module))

    def block(old: Block, kept: Sequence[bool], is_condition: bool = False) -> Block:
        *ops, end = old.operations
        end = end if is_condition else end.replace(operands=_only(end.operands, kept))
        return Block(_only(old.arguments, kept), [*[prune(op) for op in ops if op in live], end])

    def prune(op: Operation) -> Operation:
        if op.name not in (CASE, WHILE):
            return op
        kept, is_loop = [value in live for value in op.results], op.name == WHILE
        blocks = [block(each, kept, is_loop and each is op.body) for each in op.blocks]
        return op.replace(
            operands=_only(op.operands, kept) if is_loop else op.operands,
            results=_only(op.results, kept),
            regions=[Region([each]) for each in blocks],
        )

    (function,) = module.op.body.operations
    *ops, end = function.body.operations
    body = Block(function.body.arguments, [*[prune(op) for op in ops if op in live], end])
    function = function.replace(regions=[Region([body])])
    return module.replace(op=module.op.replace(regions=[Region([Block([], [function])])]))


def _only(values: Sequence[Value], kept: Sequence[bool]) -> list[Value]:
    return [value for value, is_kept in zip(values, kept, strict=False) if is_kept]


def _live(program: Program, body: Block) -> set[Operation | Value]:
    needs: defaultdict[Operation | Value, list[Operation | Value]] = defaultdict(list)
    roots: list[Operation | Value] = [*body.operations[-1].operands]
    for op in program.device_ops(body):
        roots += [op] * bool(program.summary(op).kinds)
        for value in op.results:
            needs[value].append(op)
        yielded = [block.operations[-1].operands for block in op.blocks]
        if op.name == WHILE:
            needs[op] += yielded[0]
            columns = (op.results, *[b.arguments for b in op.blocks], op.operands, yielded[1])
            for result, tested, current, *sources in zip(*columns, strict=True):
                needs[result] += sources
                needs[tested].append(result)
                needs[current].append(result)
        elif op.name == CASE:
            needs[op] += op.operands
            for result, *sources in zip(op.results, *yielded, strict=True):
                needs[result] += sources
        else:
            needs[op] += captured(op)
    return reachable(roots, needs.__getitem__)
