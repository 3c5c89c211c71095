"""What each op of a module reads and writes, through its regions and callees too.

docs/ops.md describes the model.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from eqsat.ir.attributes import as_bool
from eqsat.ir.core import Block, Module, Operation
from eqsat.ops.calls import callee, callees, functions
from eqsat.ops.op_effects import Names, declared_footprint, handle_writes, is_stateless
from eqsat.ops.resources import (
    ASSERTION,
    MUST_EXECUTE,
    UNKNOWN,
    UNKNOWN_HANDLE,
    UNORDERED,
    WRITE,
    Footprint,
    Resource,
    add,
    direct_order,
)
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.targets.tpu.analysis.aliases import Aliases
from eqsat.targets.tpu.analysis.stateless import Claims

_MAX_NAMED_HANDLES = 256
"""A callee that names more resources itself counts as using an unknown handle instead. Otherwise
every call would repeat the whole list, and a long chain of calls would take quadratic time."""

_NOTHING: Footprint = {}


class _Summary(NamedTuple):
    """A function as its callers see it."""

    footprint: Footprint = _NOTHING
    """Without the function's arguments."""
    is_ordered: bool = False
    """It has effects that order it."""
    returned: Mapping[int, dict[Resource, None]] = {}
    """What each result may name."""


_OPAQUE = _Summary({UNKNOWN: WRITE}, is_ordered=True)


class Effects:
    """Analyses a function, and those it calls, when one of its ops is first asked about."""

    def __init__(self, module: Module, ops: OpTable = BUILT_IN_OPS) -> None:
        self._ops = ops
        self._claims = Claims(module, ops)
        self._functions = {name: op for name, op in functions(module).items() if op.blocks}
        self._unsearched = (op for block in module.op.blocks for op in block.operations)
        self._walks: dict[Operation, list[Operation]] = {}
        self._roots: dict[Operation, Operation] = {}
        self._summaries: dict[Operation, _Summary] = {}
        self._purity: dict[str, bool] = {}
        self._own: dict[Operation, Footprint] = {}
        self._whole: dict[Operation, Footprint] = {}

    def footprint(self, op: Operation) -> Footprint:
        """The effects of `op` with all that it holds, and with all that its callees do."""
        if self._is_pure(op.name):
            return _NOTHING
        if op not in self._whole:
            self._solve(self._root(op))
        return self._whole[op]

    def own(self, op: Operation) -> Footprint:
        """The effects of `op` and its callees, without those of the ops in its regions."""
        return self._own[op] if self.footprint(op) else _NOTHING

    def has_effects(self, op: Operation) -> bool:
        """Whether `op` is ordered against some other op, or must not be deleted or merged."""
        return bool(self.footprint(op))

    def order(
        self, block: Block, ignore: Collection[str] = (), unknown: Collection[str] = ()
    ) -> list[tuple[Operation, Operation]]:
        """Conflicting (earlier, later) ops of `block`, from which all other such pairs follow.

        The edges are sorted by their later op. The block's own ops whose name is in `ignore`
        count as having no effects, and those in `unknown` as having unknown ones.
        """

        def whole(op: Operation) -> Footprint:
            return {UNKNOWN: WRITE} if op.name in unknown else self.footprint(op)

        ops = [op for op in block.operations if op.name not in ignore and whole(op)]
        return [(ops[earlier], ops[later]) for earlier, later in direct_order(map(whole, ops))]

    def _is_pure(self, name: str) -> bool:
        if name not in self._purity:
            in_table = self._ops[name].effect_class == "pure" and not self._ops.has(name, "may-act")
            self._purity[name] = in_table or self._ops.has(name, "inert")
        return self._purity[name]

    def _root(self, op: Operation) -> Operation:
        """The function, or other top-level op, that holds `op`. A stray op is its own root."""
        while op not in self._roots:
            self._walk(next(self._unsearched, op))
        return self._roots[op]

    def _walk(self, root: Operation) -> list[Operation]:
        if root not in self._walks:
            self._walks[root] = list(root.walk())
            self._roots.update(dict.fromkeys(self._walks[root], root))
        return self._walks[root]

    def _solve(self, root: Operation) -> None:
        """Analyse callees first. Only recursion makes a summary grow after a caller has read it."""
        order, callers = self._discover(root)
        pending = deque(order)
        queued = set(order)
        while pending:
            function = pending.popleft()
            queued.remove(function)
            summary = self._analyse(function)
            if summary != self._summaries[function]:
                self._summaries[function] = summary
                stale = [caller for caller in callers[function] if caller not in queued]
                pending += stale
                queued.update(stale)

    def _discover(
        self, root: Operation
    ) -> tuple[list[Operation], dict[Operation, list[Operation]]]:
        """The unanalysed functions that `root` reaches, in post-order, and the callers of each."""
        order = []
        callers = defaultdict(list)
        self._summaries[root] = _Summary()
        stack = [(root, self._called_from(root))]
        while stack:
            caller, remaining = stack[-1]
            function = next(remaining, None)
            if function is None:
                order.append(stack.pop()[0])
                continue
            callers[function].append(caller)
            if function not in self._summaries:
                self._summaries[function] = _Summary()
                stack.append((function, self._called_from(function)))
        return order, callers

    def _called_from(self, root: Operation) -> Iterator[Operation]:
        names = [
            name
            for op in self._walk(root)
            if not self._is_pure(op.name) and self._may_call(op)
            for name in callees(op)
        ]
        return (self._functions[name] for name in dict.fromkeys(names) if name in self._functions)

    def _may_call(self, op: Operation) -> bool:
        info = self._ops[op.name]
        may_call = info.effect_class != "declared" or "runs-functions" in info.traits
        return may_call and "runs-regions" not in info.traits

    def _analyse(self, root: Operation) -> _Summary:
        walk = self._walk(root)
        aliases = Aliases(walk, self._ops, self._returned)
        for op in walk:
            if self._is_pure(op.name):
                continue
            if is_stateless(op) and not self._claims.belied_by(op):
                self._whole[op] = _NOTHING
                continue
            footprint = self._own[op] = self._own_footprint(op, aliases.names)
            if op.regions:
                footprint = dict(footprint)
                for block in op.blocks:
                    for nested in block.operations:
                        if nested in self._whole:
                            add(footprint, self._whole[nested].items())
            self._whole[op] = footprint
        return _summarise(root, self._whole.get(root, _NOTHING), aliases, self._summaries[root])

    def _own_footprint(self, op: Operation, names: Names) -> Footprint:
        if self._ops.has(op.name, "runs-regions"):
            return _NOTHING
        if self._ops.has(op.name, "runs-functions") or callee(op) is not None:
            return self._call_footprint(op, names)
        info = self._ops[op.name]
        if info.effect_class == "declared":
            return declared_footprint(op, info, names)
        if op.name == "tf.XlaCustomCallV2" and not as_bool(op.attributes.get("has_side_effect")):
            return _NOTHING
        footprint = handle_writes(op.operands, names)
        footprint[ASSERTION if op.name == "tf.Assert" else UNKNOWN] = WRITE
        for name in callees(op):
            add(footprint, self._summary(name).footprint.items())
        return footprint

    def _call_footprint(self, op: Operation, names: Names) -> Footprint:
        summaries = [self._summary(name) for name in callees(op)] or [_OPAQUE]
        if not self._ops.has(op.name, "runs-functions") and not summaries[0].is_ordered:
            return {MUST_EXECUTE: UNORDERED} if summaries[0].footprint else _NOTHING
        footprint = handle_writes([*op.operands, *op.results], names)
        for summary in summaries:
            add(footprint, summary.footprint.items())
        return footprint

    def _summary(self, name: str | None) -> _Summary:
        return self._summaries[self._functions[name]] if name in self._functions else _OPAQUE

    def _returned(self, name: str | None, position: int) -> Collection[Resource]:
        summary = self._summary(name)
        return [UNKNOWN_HANDLE] if summary is _OPAQUE else summary.returned.get(position, ())


def _summarise(
    function: Operation, footprint: Footprint, aliases: Aliases, earlier: _Summary
) -> _Summary:
    """The summary of `function`. It includes the `earlier` one, so that recursion settles."""
    visible = dict(earlier.footprint)
    add(visible, (access for access in footprint.items() if access[0].kind != "argument"))
    is_ordered = any(footprint.values())
    returned: dict[int, dict[Resource, None]] = {}
    for block in function.blocks:
        for op in block.operations[-1:]:
            for position, value in enumerate(op.operands if op.name == "func.return" else ()):
                returned.setdefault(position, {}).update(dict.fromkeys(aliases.names(value)))
    return _Summary(_widen(visible), is_ordered, returned)


def _widen(footprint: Footprint) -> Footprint:
    """`footprint` without the handles that its unknown handle covers, or is made to cover."""
    covered = footprint.get(UNKNOWN_HANDLE, UNORDERED)
    named = {r: mode for r, mode in footprint.items() if r.has_handle and mode & ~covered}
    widened = {r: mode for r, mode in footprint.items() if not r.has_handle or r == UNKNOWN_HANDLE}
    if len(named) > _MAX_NAMED_HANDLES:
        add(widened, ((UNKNOWN_HANDLE, mode) for mode in named.values()))
        return widened
    return widened | named
