"""The ops through which a write may wait for a tf.CheckNumerics, and which rules must not fold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation, Value
from eqsat.ops.calls import callees, functions
from eqsat.ops.table import BUILT_IN_OPS

CHECK = "tf.CheckNumerics"


def checked_measures(
    module: Module, sites: Sites, others: Iterable[Operation] = ()
) -> set[Operation]:
    """The measures of what comes from a check or from `others`. A constant would not wait."""
    measures = sites.named(*BUILT_IN_OPS.having("sizes"))
    checks = [*sites.named(CHECK), *others] if measures else []
    if not checks:
        return set()
    flow = _Flow(module, sites)
    checked: set[Value] = set()
    seen, waiting = set(checks), checks
    while waiting:
        for value in flow.fed_by(waiting.pop()):
            if value not in checked:
                checked.add(value)
                waiting += [user for user in sites.users.get(value, ()) if user not in seen]
                seen.update(sites.users.get(value, ()))
    return {op for op in measures if not checked.isdisjoint(op.operands)}


class _Flow:
    def __init__(self, module: Module, sites: Sites) -> None:
        self._sites = sites
        self._callees: dict[Operation, list[Operation]] = {}
        self._callers: defaultdict[Operation, list[Operation]] = defaultdict(list)
        named = functions(module)
        for op in sites.ops if len(named) > 1 else ():
            self._callees[op] = [named[name] for name in callees(op) if name in named]
            for function in self._callees[op]:
                self._callers[function].append(op)

    def fed_by(self, op: Operation) -> Iterator[Value]:
        """Every value that an operand of `op` may become."""
        block = self._sites.block_of[op]
        owner = self._sites.owner[block]
        takers = [op]
        if op is block.operations[-1] and not op.results:
            takers += self._callers.get(owner, ()) if op.name == "func.return" else [owner]
        for taker in takers:
            yield from taker.results
            for holder in (taker, *self._callees.get(taker, ())):
                for inner in holder.blocks:
                    yield from inner.arguments
