"""A module's functions, and the ops that call them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from eqsat.ir.attributes import as_string, as_symbol, symbols_in
from eqsat.ir.core import Module, Operation

_CALLEE_ATTRIBUTE = {
    "func.call": "callee",
    "tf.LegacyCall": "f",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
}


def functions(module: Module) -> dict[str, Operation]:
    """The module's own functions and declarations by name, in textual order."""
    found = {}
    for block in module.op.blocks:
        for op in block.operations:
            name = as_string(op.attributes.get("sym_name")) if op.name == "func.func" else None
            if name is not None:
                found[name] = op
    return found


def callee(op: Operation) -> str | None:
    """The function that a call names. `tf.If`, `tf.Case` and `tf.While` are not calls."""
    attribute = _CALLEE_ATTRIBUTE.get(op.name)
    return None if attribute is None else as_symbol(op.attributes.get(attribute))


def callees(op: Operation) -> list[str]:
    """Every function that `op` may run: a call's callee, or each symbol in its attributes."""
    name = callee(op)
    if name is not None:
        return [name]
    return [symbol for text in op.attributes.values() for symbol in symbols_in(text)]


def callers(module: Module, ops: Iterable[Operation]) -> defaultdict[Operation, list[Operation]]:
    """For each function, those of `ops` that may run it."""
    named, found = functions(module), defaultdict(list)
    for op in ops if len(named) > 1 else ():
        for name in filter(named.__contains__, callees(op)):
            found[named[name]].append(op)
    return found
