"""Which ops must keep their order. docs/ops.md describes the model."""

from __future__ import annotations

from collections.abc import Collection

from eqsat.ir.core import Block, Module, Operation
from eqsat.ops.resources import UNKNOWN, WRITE, Footprint, direct_order
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.targets.tpu.analysis.footprints import Footprints


class Effects:
    """The effects of the ops in a module's own functions, worked out as they are asked for.

    An op with regions stands for all that it holds, and a call for all that its callee does.
    """

    def __init__(self, module: Module, ops: OpTable = BUILT_IN_OPS) -> None:
        self._footprints = Footprints(module, ops)

    def footprint(self, op: Operation) -> Footprint:
        """What `op` reads and writes."""
        return self._footprints.whole(op)

    def has_effects(self, op: Operation) -> bool:
        """Whether `op` is ordered against some other op, or must not be deleted or merged."""
        return bool(self._footprints.whole(op))

    def order(
        self, block: Block, ignore: Collection[str] = (), unknown: Collection[str] = ()
    ) -> list[tuple[Operation, Operation]]:
        """Conflicting (earlier, later) ops of `block`, from which all other such pairs follow.

        The edges are sorted by their later op. The block's own ops whose name is in `ignore`
        count as having no effects, and those in `unknown` as having unknown ones.
        """

        def whole(op: Operation) -> Footprint:
            return {UNKNOWN: WRITE} if op.name in unknown else self._footprints.whole(op)

        ops = [op for op in block.operations if op.name not in ignore and whole(op)]
        return [(ops[earlier], ops[later]) for earlier, later in direct_order(map(whole, ops))]

    def own(self, op: Operation) -> Footprint:
        """The effects of `op` and its callees, without those of the ops in its regions."""
        return self._footprints.own(op)
