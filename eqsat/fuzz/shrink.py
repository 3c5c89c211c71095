"""Making a failing program smaller, whichever strategy drew it.

Hypothesis shrinks by running one candidate at a time. Here candidates are edits of the module
itself, and a command that starts slowly can be given many at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from eqsat.api import parse
from eqsat.egraph.sites import Sites
from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_string
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ops import calls
from eqsat.ops.table import MARKER
from eqsat.syntax import print_module

_MOST_CANDIDATES = 2000
_FUNCTION = "func.func"

Test = Callable[[Sequence[Module]], Sequence[bool]]


def shrink(module: Module, still_fails: Test, batch: int = 1) -> Module:
    """Apply edits while the result fails. `still_fails` takes `batch` modules at a time."""
    seen = {print_module(module)}
    position, progressed = 0, False
    while len(seen) < _MOST_CANDIDATES:
        found = list(islice(_candidates(module, position, seen), batch))
        if not found:
            if not progressed:
                break
            position, progressed = 0, False
            continue
        verdicts = still_fails([candidate for _, candidate in found])
        failing = [pair for pair, fails in zip(found, verdicts, strict=True) if fails]
        if failing:
            position, module = min(failing, key=lambda pair: len(pair[1].source.text))
            progressed = True
        else:
            position = found[-1][0] + 1
    return module


def _candidates(module: Module, start: int, seen: set[str]) -> Iterator[tuple[int, Module]]:
    """The valid modules that the edits from `start` on give, but for those seen before."""
    for position, edit in islice(enumerate(_Editor(module).edits()), start, None):
        text = print_module(edit())
        if text not in seen:
            seen.add(text)
            try:
                yield position, parse(text, module.source.name).replace(syntax=module.syntax)
            except EqsatError:
                continue


class _Editor(Sites):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.module = module
        self.functions = calls.functions(module)
        self.references = [name for op in self.ops for name in calls.callees(op)]

    def edits(self) -> Iterator[Callable[[], Module]]:
        """The boldest come first."""
        bodies = {
            b: [op for op in b.operations if op is not self.terminator(b)] for b in self.blocks
        }
        size = max(map(len, bodies.values()))
        while size:
            for ops in reversed(bodies.values()):
                for end in range(len(ops), size - 1, -size):
                    yield partial(self._delete, ops[end - size : end])
            size //= 2
        for op in reversed(self.ops[:-1]):
            yield from self._edits_of(op)

    def _edits_of(self, op: Operation) -> Iterator[Callable[[], Module]]:
        if op.name == _FUNCTION:
            if op.blocks and not self._is_called(op):
                yield partial(self._trim_arguments, op)
                ends = op.body.operations[-1]
                yield from (partial(self._drop, ends, i) for i in range(len(ends.operands)))
            return
        yield from (partial(self._inline, op, block) for block in op.blocks)
        name = calls.callee(op)
        if name in self.functions and self.references.count(name) == 1:
            callee = self.functions[name]
            yield from (partial(self._inline, op, block, callee) for block in callee.blocks)
        if op.regions:
            yield from (partial(self._drop, op, index) for index in range(len(op.results)))
        if key := op.attributes.get("key"):
            yield partial(
                self._delete, [each for each in self.ops if key in each.attributes.values()]
            )
        if op.results and op.operands:
            yield partial(self._delete, [op], forward=True)
        if MARKER in op.attributes:
            kept = {name: text for name, text in op.attributes.items() if name != MARKER}
            yield partial(self._rebuild, {op: [op.replace(attributes=kept)]})

    def _is_called(self, function: Operation) -> bool:
        return as_string(function.attributes.get("sym_name")) in self.references

    def _delete(self, ops: list[Operation], forward: bool = False) -> Module:
        """A result that is still used becomes an operand of its op, or an argument."""
        gone = {inner for op in ops for inner in op.walk()}
        function = next((up for up in self.ancestors(ops[0]) if up.name == _FUNCTION), None)
        renamed, arguments = {}, []
        for op in ops:
            for result in op.results:
                if function is None or gone.issuperset(self.users[result]):
                    continue
                is_fixed = self._is_called(function)
                spare = op.operands if forward else function.body.arguments if is_fixed else ()
                same = [value for value in spare if value.type == result.type]
                if not same:
                    arguments.append(Value(result.type))
                renamed[result] = same[0] if same else arguments[-1]
        replaced: dict[Operation, Sequence[Operation]] = dict.fromkeys(ops, ())
        if function is not None and arguments:
            replaced[function] = [_with_arguments(function, [*function.body.arguments, *arguments])]
        return self._rebuild(replaced, renamed)

    def _inline(self, op: Operation, block: Block, *also_deleted: Operation) -> Module:
        """Put a block in the place of the op that runs it."""
        *ops, end = block.operations or [op]
        renamed = {**_pair(block.arguments, op.operands), **_pair(op.results, end.operands)}
        return self._rebuild({**dict.fromkeys(also_deleted, ()), op: ops}, renamed)

    def _drop(self, op: Operation, index: int) -> Module:
        """Take one value out of a return, or out of what an op's regions yield."""
        ends = [block.operations[-1] for block in op.blocks if block.operations] or [op]
        replaced = {end: [end.replace(operands=_without(end.operands, index))] for end in ends}
        if op.regions:
            replaced[op] = [op.replace(results=_without(op.results, index))]
        return self._rebuild(replaced)

    def _trim_arguments(self, function: Operation) -> Module:
        """Arguments with attributes stay, since their positions mean something."""
        fixed = len(as_array(function.attributes.get("arg_attrs")) or ())
        kept = [v for i, v in enumerate(function.body.arguments) if i < fixed or self.users[v]]
        return self._rebuild({function: [_with_arguments(function, kept)]})

    def _rebuild(
        self,
        replaced: Mapping[Operation, Sequence[Operation]],
        renamed: Mapping[Value, Value] | None = None,
    ) -> Module:
        def use(value: Value) -> Value:
            while renamed and value in renamed:
                value = renamed[value]
            return value

        def sequence(ops: Sequence[Operation]) -> list[Operation]:
            return [copy(each) for op in ops for each in replaced.get(op, [op])]

        def copy(op: Operation) -> Operation:
            regions = [
                Region([Block(block.arguments, sequence(block.operations)) for block in r.blocks])
                for r in op.regions
            ]
            op = op.replace(operands=[use(value) for value in op.operands], regions=regions)
            return _with_signature(op) if op.name == _FUNCTION and len(op.blocks) == 1 else op

        return self.module.replace(op=copy(self.module.op))


def _without(values: Sequence[Value], index: int) -> list[Value]:
    return [*values[:index], *values[index + 1 :]]


def _pair(old: Sequence[Value], new: Sequence[Value]) -> dict[Value, Value]:
    if len(old) == len(new):
        return dict(zip(old, new, strict=True))
    return {a: b for a in old for b in reversed(new) if a.type == b.type}


def _with_arguments(function: Operation, arguments: Sequence[Value]) -> Operation:
    attributes = dict(function.attributes)
    if listed := as_array(attributes.get("arg_attrs")):
        attributes["arg_attrs"] = f"[{', '.join(listed + ['{}'] * (len(arguments) - len(listed)))}]"
    blocks = [Block(arguments, function.body.operations), *function.blocks[1:]]
    return function.replace(attributes=attributes, regions=[Region(blocks)])


def _with_signature(function: Operation) -> Operation:
    arguments, results = function.body.arguments, function.body.operations[-1].operands
    type = types.function_type([v.type for v in arguments], [v.type for v in results])
    return function.replace(attributes={**function.attributes, "function_type": type})
