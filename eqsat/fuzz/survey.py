"""Simple questions about a module, answered without the rules."""

from __future__ import annotations

from functools import cached_property

from eqsat.egraph.sites import Sites
from eqsat.ir.core import Module, Operation
from eqsat.ops import calls
from eqsat.ops.kernels import is_unsupported
from eqsat.ops.table import OpTable, is_marked
from eqsat.targets.tpu.analysis.devices import Devices

CLUSTER = "tf_device.cluster"
LAUNCH = "tf_device.launch"


class Survey(Sites):
    def __init__(self, module: Module, table: OpTable) -> None:
        super().__init__(module)
        self.module = module
        self.table = table
        self.clusters = self.named(CLUSTER)

    def inside(self, op: Operation) -> list[Operation]:
        return list(op.walk())[:-1]

    def is_below_marker(self, op: Operation) -> bool:
        return any(map(is_marked, self.ancestors(op)))

    def on_host(self, op: Operation) -> bool:
        return is_marked(op) or self.is_below_marker(op)

    def is_terminator(self, op: Operation) -> bool:
        return op in self.block_of and op is self.terminator(self.block_of[op])

    def is_unsupported(self, op: Operation) -> bool:
        return is_unsupported(op, self.table)

    def reached(self, cluster: Operation, by_any_symbol: bool = False) -> list[Operation]:
        """The ops of a cluster, and of the functions that it calls."""
        return self.with_callees(self.inside(cluster), by_any_symbol)

    def with_callees(self, ops: list[Operation], by_any_symbol: bool) -> list[Operation]:
        unvisited = dict(self._functions)
        for op in ops:
            for name in calls.callees(op) if by_any_symbol else [calls.callee(op) or ""]:
                if name in unvisited:
                    ops += self.inside(unvisited.pop(name))
        return ops

    def host(self, cluster: Operation) -> str:
        replicated = any(outer.name == "tf_device.replicate" for outer in self.ancestors(cluster))
        return Devices(self.module).first_host(cluster, replicated, self.module.syntax == 2024)

    def crossings(self, cluster: Operation) -> list[tuple[Operation, Operation, str]]:
        """Each producer and user that are on different sides, and the value's type."""
        ops = self.inside(cluster)
        made = {value: op for op in ops for value in op.results}
        made |= {v: b.operations[-1] for op in ops for b in op.blocks for v in b.arguments}
        return [
            (made[value], user, value.type)
            for user in ops
            for value in user.operands
            if value in made and self.on_host(made[value]) != self.on_host(user)
        ]

    @cached_property
    def _functions(self) -> dict[str, Operation]:
        return calls.functions(self.module)
