"""Which ops must keep their order. docs/ops.md describes the model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from eqsat.ir.core import Block, Module, Operation
from eqsat.tf.footprints import Footprints
from eqsat.tf.ops import BUILT_IN_OPS, OpTable
from eqsat.tf.resources import (
    UNKNOWN,
    WRITE,
    Footprint,
    Resource,
    direct_order,
    locks,
    modes_conflict,
)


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

    def conflict(self, a: Operation, b: Operation) -> bool:
        """Whether the order of two ops of one function matters, at whatever depth they are."""
        first, second = locks(self._footprints.whole(a)), locks(self._footprints.whole(b))
        return any(modes_conflict(first[key], second[key]) for key in first.keys() & second.keys())

    def own_locks(self, op: Operation, handles_only: bool) -> Footprint:
        """The locks of `op` and its callees, without those of the ops in its regions.

        With `handles_only`, an op with unknown effects only writes the handles that it takes.
        """
        footprint = self._footprints.own(op)
        return locks({r: mode for r, mode in footprint.items() if r.has_handle or not handles_only})

    def shared_resources(
        self, first: Iterable[Operation], second: Iterable[Operation]
    ) -> tuple[Operation, Operation] | None:
        """An op of `first` and one of `second` whose handles may alias, at least one writing.

        An op with unknown effects counts only as writing the handles that it takes. A listed op
        that is nested in another counts for its own list alone.
        """
        first, second = list(first), list(second)
        listed = {*first, *second}
        holders: dict[Resource, dict[int, Operation]] = {}
        for op, key, mode in self._handle_locks(first, listed):
            holders.setdefault(key, {}).setdefault(mode, op)
        for op, key, mode in self._handle_locks(second, listed):
            for held, holder in holders.get(key, {}).items():
                if modes_conflict(held, mode):
                    return holder, op
        return None

    def _handle_locks(
        self, ops: list[Operation], listed: set[Operation]
    ) -> Iterator[tuple[Operation, Resource, int]]:
        """The locks that each op takes through handles, itself or by nested ops not `listed`."""
        for op in ops:
            stack = [op]
            while stack:
                inner = stack.pop()
                for key, mode in self.own_locks(inner, handles_only=True).items():
                    yield op, key, mode
                for block in inner.blocks:
                    stack += [nested for nested in block.operations if nested not in listed]
