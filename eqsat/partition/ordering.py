"""Which ops of a cluster must keep their order, on one side and across the two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from eqsat.ir.core import Block, Operation
from eqsat.partition.skeleton import BOTH, DEVICE, HOST, Side, Skeleton
from eqsat.passes import ordering as plain
from eqsat.passes.job import Job
from eqsat.tf.resources import ASSERTION, WRITE, Footprint, Resource, add, direct_order

_Edge = tuple[Operation, Operation]


class Ordering:
    """Two kinds of edge, each by its later op.

    An op that `follows` another is issued after it. On one side that is an order. Across the sides
    it only keeps the device from blocking, as on an infeed, before the host has been given what it
    needs to release it. An op that `awaits` one of the other side starts once that is done.
    """

    def __init__(self, skeleton: Skeleton, job: Job, strict: bool) -> None:
        self.follows: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self.awaits: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self.waits_for_entry: set[Operation] = set()
        """Host ops in control flow that must not start before the device enters their block."""
        self.holds_up_exit: set[Operation] = set()
        """Those that must be done before it leaves. Control flow can then await as a device op."""
        self._skeleton = skeleton
        self._footprint = job.effects.footprint
        self._shared: Callable[[Footprint], Footprint] = dict if strict else _through_handles
        self._effects: dict[Operation, dict[Side, Footprint]] = {}
        for block in reversed(skeleton.blocks):
            self._order(block)
        if twins := {op for op, side in skeleton.side.items() if side is BOTH}:
            host = {op for op, side in skeleton.side.items() if side is HOST}
            fences = plain.Ordering(job, skeleton.cluster, host, twins, strict)
            for op in [op for op in host if skeleton.block_of(op) is not skeleton.root]:
                waits, acknowledges = fences.needs([op])
                self.waits_for_entry.update([op] * waits)
                self.holds_up_exit.update([op] * acknowledges)

    def _order(self, block: Block) -> None:
        side = self._skeleton.side
        for op in block.operations[:-1]:
            if side[op] is BOTH:
                inner = [self._effects.get(each, {}) for b in op.blocks for each in b.operations]
                self._effects[op] = {
                    s: _merged(each.get(s, {}) for each in inner) for s in (HOST, DEVICE)
                }
            elif footprint := self._footprint(op):
                self._effects[op] = {side[op]: footprint}
        ops = [op for op in block.operations if op in self._effects]
        host = {op: self._effects[op].get(HOST, {}) for op in ops}
        device = {op: self._effects[op].get(DEVICE, {}) for op in ops}
        for footprints in (
            {op: _on_one_side(op, host[op]) for op in ops},
            {op: _on_one_side(op, device[op]) for op in ops},
            {op: _merged([host[op], _may_block(device[op])]) for op in ops},
            {op: self._shared(_merged([host[op], device[op]])) for op in ops},
        ):
            for earlier, later in _edges(footprints):
                self.follows[later].append(earlier)
        shared = {op: self._shared(host[op] if side[op] is HOST else device[op]) for op in ops}
        for earlier, later in _edges(shared):
            if (side[earlier] is HOST) != (side[later] is HOST):
                self.awaits[later].append(earlier)


def _on_one_side(op: Operation, footprint: Footprint) -> Footprint:
    """A read does not overtake one in a region: the other side may run an unknown op between."""
    return {r: mode and WRITE for r, mode in footprint.items()} if op.regions else footprint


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
