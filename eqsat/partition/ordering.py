"""Which ops of a cluster must keep their order, on one side and across the two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from eqsat.ir.core import Block, Operation
from eqsat.partition.skeleton import BOTH, DEVICE, HOST, Side, Skeleton
from eqsat.tf.footprints import Footprints
from eqsat.tf.resources import (
    ASSERTION,
    Footprint,
    Resource,
    add,
    direct_order,
    locks,
    modes_conflict,
)

_Edge = tuple[Operation, Operation]


class Ordering:
    """Two kinds of edge, each by its later op.

    An op that `follows` another is issued after it. On one side that is an order. Across the sides
    it only keeps the device from blocking, as on an infeed, before the host has been given what it
    needs to release it. An op that `awaits` one of the other side starts once that is done.
    """

    def __init__(self, skeleton: Skeleton, footprints: Footprints, strict: bool) -> None:
        self.follows: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self.awaits: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self.fenced: set[Operation] = set()
        """Host ops in control flow that conflict with some device op.

        Each waits for the device to enter its block, and the device does not leave before it is
        done. Towards the block around it, the control flow then counts as a device op.
        """
        self._skeleton = skeleton
        self._footprints = footprints
        self._shared: Callable[[Footprint], Footprint] = dict if strict else _through_handles
        self._effects: dict[Operation, dict[Side, Footprint]] = {}
        for block in reversed(skeleton.blocks):
            self._order(block)
        on_device = _merged(each.get(DEVICE, {}) for each in self._effects.values())
        held = locks(self._shared(on_device))
        for op, effects in self._effects.items():
            if skeleton.side[op] is HOST and skeleton.block_of(op) is not skeleton.root:
                wanted = locks(self._shared(effects[HOST]))
                if any(modes_conflict(mode, held.get(key, 0)) for key, mode in wanted.items()):
                    self.fenced.add(op)

    def _order(self, block: Block) -> None:
        side = self._skeleton.side
        for op in block.operations[:-1]:
            if side[op] is BOTH:
                inner = [self._effects.get(each, {}) for b in op.blocks for each in b.operations]
                self._effects[op] = {
                    s: _merged(each.get(s, {}) for each in inner) for s in (HOST, DEVICE)
                }
            elif footprint := self._footprints.whole(op):
                self._effects[op] = {side[op]: footprint}
        ops = [op for op in block.operations if op in self._effects]
        host = {op: self._effects[op].get(HOST, {}) for op in ops}
        device = {op: self._effects[op].get(DEVICE, {}) for op in ops}
        blocking = {op: _merged([host[op], _may_block(device[op])]) for op in ops}
        for earlier, later in dict.fromkeys([*_edges(host), *_edges(device), *_edges(blocking)]):
            self.follows[later].append(earlier)
        shared = {op: self._shared(host[op] if side[op] is HOST else device[op]) for op in ops}
        for earlier, later in _edges(shared):
            crosses = (side[earlier] is HOST) != (side[later] is HOST)
            (self.awaits if crosses else self.follows)[later].append(earlier)


def _edges(footprints: dict[Operation, Footprint]) -> Iterator[_Edge]:
    ops = [op for op, footprint in footprints.items() if footprint]
    return ((ops[a], ops[b]) for a, b in direct_order([footprints[op] for op in ops]))


def _merged(footprints: Iterable[Footprint]) -> Footprint:
    merged: Footprint = {}
    for footprint in footprints:
        add(merged, footprint.items())
    return merged


def _through_handles(footprint: Footprint) -> Footprint:
    return {resource: mode for resource, mode in footprint.items() if resource.has_handle}


def _may_block(footprint: Footprint) -> Footprint:
    """The effects through which a device op could be waiting for the host."""
    harmless = (ASSERTION, Resource("state", ("RandomGenerator", ())))
    return {r: mode for r, mode in footprint.items() if not r.has_handle and r not in harmless}
