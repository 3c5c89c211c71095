"""`-eqsat-inline-host-calls`: functions through which a cluster reaches a host op are inlined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from eqsat.extract.graph import Cycles, children_first, reachable
from eqsat.ir.attributes import symbols_in
from eqsat.ir.core import Module, Operation
from eqsat.ir.structure import FUNCTION_ATTRIBUTES
from eqsat.ops.calls import callee, callees, functions
from eqsat.ops.kernels import is_unsupported
from eqsat.ops.table import OpTable, is_marked
from eqsat.syntax.reader import MAX_REGION_DEPTH
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext

MOST_ADDED_OPS = 200_000
MOST_NESTED_CALLS = 1000
_CLUSTER, _WHILE = "tf_device.cluster", "tf.While"
_MARK_THE_CALL = "mark the call instead, so that the whole function runs on the host"


class HostCalls:
    """The device's calls that lead to a marked op or, if `marking`, to one that would be marked.

    `ops` holds the module's functions and then its clusters, which are known by their numbers.
    """

    def __init__(self, module: Module, table: OpTable, marking: bool = True) -> None:
        self._table = table
        named = functions(module)
        self.numbers = {name: number for number, name in enumerate(named)}
        clusters = [op for op in module.op.walk() if op.name == _CLUSTER] if len(named) > 1 else []
        self.ops = [*named.values(), *clusters]
        self.inlined: dict[Operation, list[int]] = {}
        """Each op to inline, with its functions."""
        roots = range(len(named), len(self.ops))
        self._calls: dict[int, dict[Operation, list[int]]] = {}
        live = reachable(roots, self._callees) if clusters else set()
        if len(live) == len(roots):
            return
        callers = defaultdict(list)
        for number in live:
            for function in self._callees(number):
                callers[function].append(number)
        inside = {n: list(_on_device(self.ops[n])) for n in live.difference(roots)}
        marked = [n for n, ops in inside.items() if any(map(is_marked, ops))]
        stuck = [n for n, ops in inside.items() if any(map(self._is_stuck, ops))]
        to_marked = reachable(marked, callers.__getitem__)
        to_host = to_marked | reachable(stuck, callers.__getitem__)
        soft = [n for n in roots if self.ops[n].attributes.get("allow_soft_placement") == "true"]
        self._inline(roots, to_marked, False)
        self._inline(soft if marking else [], to_host, True)

    def _callees(self, number: int) -> list[int]:
        if number not in self._calls:
            named = {op: _function_names(op) for op in _on_device(self.ops[number])}
            self._calls[number] = {
                op: [self.numbers[name] for name in names]
                for op, names in named.items()
                if names and not is_marked(op) and all(name in self.numbers for name in names)
            }
        return [function for each in self._calls[number].values() for function in each]

    def _inline(self, roots: list[int] | range, wanted: set[int], but_whole: bool) -> None:
        """Marking leaves a tf.While in a function to the device, so it must not come to see one."""

        def inline_in(number: int) -> Iterator[int]:
            for op, called in self._calls[number].items():
                is_whole = but_whole and is_unsupported(op, self._table)
                is_exposed = op.name == _WHILE and self.ops[number].name != _CLUSTER
                if is_exposed or op in self.inlined or not (is_whole or wanted.isdisjoint(called)):
                    self.inlined[op] = called
                    yield from called

        reachable(roots, inline_in)

    def _is_stuck(self, op: Operation) -> bool:
        """The device's end of a transfer has no kernel either, but the tokens pass lowers it."""
        info = self._table[op.name]
        is_transfer = not info.on_cpu and ("Send@" in info.effects or "Recv@" in info.effects)
        return op.name != _WHILE and not is_transfer and is_unsupported(op, self._table)


def _on_device(holder: Operation) -> Iterator[Operation]:
    """The ops in `holder`, but for those in a marked op or in a cluster of their own."""
    for block in holder.blocks:
        for op in block.operations:
            yield op
            if op.regions and op.name != _CLUSTER and not is_marked(op):
                yield from _on_device(op)


def _function_names(op: Operation) -> list[str]:
    if (name := callee(op)) is not None:
        return [name]
    keys = FUNCTION_ATTRIBUTES.get(op.name, ())
    return [name for key in keys for name in symbols_in(op.attributes.get(key, ""))]


def _require_fit(module: Module, op: Operation, index: int, function: Operation) -> None:
    if len(function.blocks) != 1 or function.body.operations[-1].name != "func.return":
        message = f"'{op.name}' op leads to a host op, but only a function of one block is inlined"
        raise module.error(op, message, _MARK_THE_CALL)
    taken = len(op.operands) - (op.name in ("tf.If", "tf.Case"))
    given = 1 if op.name == _WHILE and index == 0 else len(op.results)
    if (taken, given) != (len(function.body.arguments), len(function.body.operations[-1].operands)):
        raise module.error(op, f"'{op.name}' op does not fit the signature of its function")


def _require_bounded(context: PassContext, calls: HostCalls) -> None:
    """Measures the module as it would be with the calls inlined, callees first."""
    module, ops, inlined = context.module, calls.ops, calls.inlined
    sizes: dict[int, tuple[int, int, int]] = {}

    def called_by(number: int) -> list[int]:
        return [function for op in ops[number].walk() for function in inlined.get(op, ())]

    def measure(op: Operation) -> tuple[int, int, int]:
        """The ops that it stands for, and how deeply their regions and their calls nest."""
        parts = [sizes[function] for function in inlined.get(op, ())]
        parts = parts or [measure(inner) for block in op.blocks for inner in block.operations]
        count, regions, depth = zip((0, 0, 0), *parts, strict=True)
        # A function's own region counts, until a call dissolves it.
        own = -bool(callee(op)) if op in inlined else bool(op.regions)
        return 1 + sum(count), max(regions) + own, max(depth) + (op in inlined)

    try:
        for number in children_first([f for each in inlined.values() for f in each], called_by):
            sizes[number] = measure(ops[number])
    except Cycles as found:
        first, *others = found.cycles[0]
        op = next(op for op in ops[first].walk() if [*others, first][0] in inlined.get(op, ()))
        message = f"'{op.name}' op is recursive and leads to a host op, so it cannot be inlined"
        raise module.error(op, message, _MARK_THE_CALL) from None
    named = {name for op in context.sites.ops if op not in inlined for name in callees(op)}
    gone = {
        ops[number]
        for name, number in calls.numbers.items()
        if number in sizes and name not in named and _is_private(ops[number])
    }
    kept = [measure(op) for op in module.op.body.operations if op not in gone]
    count, regions, depth = zip(*kept, strict=True)
    for figure, limit, what in (
        (sum(count) - len(context.sites.ops), MOST_ADDED_OPS, "add more than {:,} ops"),
        (max(regions) + 1, MAX_REGION_DEPTH, "nest more than {:,} regions"),
        (max(depth), MOST_NESTED_CALLS, "go through more than {:,} nested calls"),
    ):
        if figure > limit:
            op = max(inlined, key=measure)
            message = f"'{op.name}' op leads to a host op, but inlining would {what.format(limit)}"
            raise module.error(op, message, _MARK_THE_CALL)


def _is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == '"private"'


def _prepare(context: PassContext) -> list[Operation]:
    calls, sites = HostCalls(context.module, context.settings.ops), context.sites
    if not calls.inlined:
        return []
    for op, called in calls.inlined.items():
        for index, function in enumerate([calls.ops[number] for number in called]):
            _require_fit(context.module, op, index, function)
            body, end = sites.block_number[function.body], sites.site[function.body.operations[-1]]
            context.facts["inlines"].append((sites.site[op], index, body, end))
    _require_bounded(context, calls)
    return supply_calls(context)


PASS = Pass(("calls", "inline"), _prepare)
