"""An op with several results, in the value view: one node for a tuple, and one to pick each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from eqsat.ir.attributes import as_int
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.types import as_tuple, tuple_type

PICK = "eqsat.result"


def pick_attributes(position: int) -> str:
    return f"{{index = {position} : i64}}"


def with_tuples(module: Module, ops: Collection[Operation]) -> Module:
    """Each of `ops` gives a tuple, and is followed by ops that pick its results."""

    def change(op: Operation) -> Iterator[Operation]:
        if op not in ops:
            yield op
            return
        whole = Value(tuple_type([value.type for value in op.results]))
        yield op.replace(results=[whole])
        for i, value in enumerate(op.results):
            yield Operation(PICK, [whole], [value], {"index": f"{i} : i64"}, (), op.offset, op.loc)

    return module.replace(op=_changed(module.op, change)) if ops else module


def without_tuples(module: Module) -> Module:
    """The reverse, for whichever picks are left."""
    results: dict[Value, list[Value]] = {}
    renamed: dict[Value, Value] = {}
    for op in module.op.walk():
        if op.name == PICK:
            (whole,), (value,) = op.operands, op.results
            fresh = [Value(type) for type in as_tuple(whole.type) or ()]
            renamed[value] = results.setdefault(whole, fresh)[as_int(op.attributes["index"]) or 0]

    def change(op: Operation) -> Iterator[Operation]:
        if op.name != PICK:
            spread = [each for value in op.results for each in results.get(value, [value])]
            yield op.replace(operands=[renamed.get(x, x) for x in op.operands], results=spread)

    return module.replace(op=_changed(module.op, change)) if results else module


def counterparts(packed: Module, plain: Module) -> dict[Operation, Operation]:
    """For each op of a module with tuples, that of the same module without. A pick has its op's."""
    ops = list(packed.op.walk())
    found = dict(zip([op for op in ops if op.name != PICK], plain.op.walk(), strict=True))
    makers = {value: found[op] for op in found for value in op.results}
    return found | {op: makers[op.operands[0]] for op in ops if op.name == PICK}


def _changed(op: Operation, change: Callable[[Operation], Iterator[Operation]]) -> Operation:
    def block(old: Block) -> Block:
        ops = [_changed(each, change) if each.regions else each for each in old.operations]
        return Block(old.arguments, [new for each in ops for new in change(each)])

    return op.replace(regions=[Region([*map(block, each.blocks)]) for each in op.regions])
