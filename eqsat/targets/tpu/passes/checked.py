"""The ops through which a write may wait for a tf.CheckNumerics, and which rules must not fold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation, Value
from eqsat.ops.calls import callees, callers, functions
from eqsat.ops.table import BUILT_IN_OPS

CHECK = "tf.CheckNumerics"


def checked_measures(
    module: Module, sites: Sites, others: Iterable[Operation] = ()
) -> set[Operation]:
    """The measures of what comes from a check or from `others`. A constant would not wait."""
    measures = sites.named(*BUILT_IN_OPS.having("sizes"))
    checked = checked_values(module, sites, others) if measures else set()
    return {op for op in measures if not checked.isdisjoint(op.operands)}


def checked_values(module: Module, sites: Sites, others: Iterable[Operation] = ()) -> set[Value]:
    """What comes from a check or from `others`."""
    checks = [*sites.named(CHECK), *others]
    if not checks:
        return set()
    named, calling = functions(module), callers(module, sites.ops)

    def fed_by(op: Operation) -> Iterator[Value]:
        """Every value that an operand of `op` may become."""
        block, takers = sites.block_of[op], [op]
        if op is block.operations[-1] and not op.results:
            owner = sites.owner[block]
            takers += calling[owner] if op.name == "func.return" else [owner]
        for taker in takers:
            yield from taker.results
            for holder in (taker, *[named[name] for name in callees(taker) if name in named]):
                yield from (value for inner in holder.blocks for value in inner.arguments)

    checked: set[Value] = set()
    seen, waiting = set(checks), checks
    while waiting:
        for value in fed_by(waiting.pop()):
            if value not in checked:
                checked.add(value)
                waiting += [user for user in sites.users.get(value, ()) if user not in seen]
                seen.update(sites.users.get(value, ()))
    return checked
