"""Control flow and calls that claim to have no effects, and the ops that belie them."""

from __future__ import annotations

from collections.abc import Iterator

from eqsat.ir.core import Module, Operation
from eqsat.ops.calls import callees, functions
from eqsat.ops.op_effects import is_stateless, parse_effects
from eqsat.ops.table import OpTable


class Claims:
    """A claim is believed of ops that nobody knows to have effects, and of no others."""

    def __init__(self, module: Module, ops: OpTable) -> None:
        self._ops = ops
        self._functions = functions(module)
        self._in_function: dict[str, Operation | None] = {}

    def belied_by(self, op: Operation) -> Operation | None:
        """If `op` claims to be stateless, an op with effects that it runs."""
        if not is_stateless(op) and not self._ops.has(op.name, "stateless-call"):
            return None
        nested = list(op.walk())
        called = (self._effect_in(name) for each in nested for name in callees(each))
        return next(filter(self._has_effects, nested[:-1]), None) or next(
            filter(None, called), None
        )

    def run_by(self, roots: list[Operation]) -> Iterator[Operation]:
        """The ops, and all that is nested in them or that they call."""
        waiting, seen = roots[::-1], set(roots)
        while waiting:
            for op in waiting.pop().walk():
                yield op
                called = [self._functions[name] for name in callees(op) if name in self._functions]
                waiting += [function for function in called if function not in seen]
                seen.update(called)

    def _effect_in(self, name: str) -> Operation | None:
        if name in self._functions and name not in self._in_function:
            ops = self.run_by([self._functions[name]])
            self._in_function[name] = next(filter(self._has_effects, ops), None)
        return self._in_function.get(name)

    def _has_effects(self, op: Operation) -> bool:
        info = self._ops[op.name]
        if is_stateless(op) or op.regions or callees(op):
            return False
        if info.effect_class != "declared":
            return info.stateful and info.effect_class != "pure"
        return any(each.mode != "alloc" for each in parse_effects(info.effects))
