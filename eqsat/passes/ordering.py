"""Which host ops of a cluster must keep their order with device ops.

Only data orders the two sides. So where one side writes a variable or a table and the other uses
it, their exchange must carry a value, if need be a dummy. Under strict order, so must it for any
two effects that conflict.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.passes.job import Job
from eqsat.tf.resources import Footprint, add, modes_conflict


class Ordering:
    def __init__(
        self,
        job: Job,
        cluster: Operation,
        host: set[Operation],
        twins: Collection[Operation],
        strict: bool,
    ) -> None:
        self._job = job
        self._strict = strict
        self._waiting: set[Operation] = set()
        self._acknowledging: set[Operation] = set()
        if not strict and not any(_may_use_handle(inner) for op in host for inner in op.walk()):
            return
        steps = _steps(cluster, twins)
        if not strict and not any(
            _may_use_handle(inner) for op in steps if op not in host for inner in op.walk()
        ):
            return
        locked = [(op, locks) for op in steps if (locks := self._locks(op))]
        self._waiting = _after_conflict(locked, host)
        self._acknowledging = _after_conflict(reversed(locked), host)
        for op in self._waiting ^ self._acknowledging:
            # In a loop, what comes later in the text also comes earlier, and the other way round.
            if any(outer.name == "tf.WhileRegion" for outer in job.sites.ancestors(op)):
                self._waiting.add(op)
                self._acknowledging.add(op)

    def needs(self, ops: list[Operation]) -> tuple[bool, bool]:
        """Whether a group must wait for the device, and whether the device must wait for it."""
        return not self._waiting.isdisjoint(ops), not self._acknowledging.isdisjoint(ops)

    def hold(self, host_op: Operation, held: Footprint) -> None:
        if host_op in self._acknowledging:
            add(held, self._locks(host_op).items())

    def conflicts(self, device_op: Operation, held: Footprint) -> bool:
        return bool(held) and _conflict(self._locks(device_op), held)

    def _locks(self, op: Operation) -> Footprint:
        locks: Footprint = {}
        for inner in op.walk():
            add(locks, self._job.effects.own_locks(inner, handles_only=not self._strict).items())
        return locks


def _may_use_handle(op: Operation) -> bool:
    """Whether `op` takes a handle, or runs a function that could name one for itself."""
    return any(types.RESOURCE in value.type for value in op.operands) or any(
        "@" in text for text in op.attributes.values()
    )


def _steps(owner: Operation, twins: Collection[Operation]) -> list[Operation]:
    """The ops in textual order, with the contents of mirrored control flow in its place."""
    steps = []
    for block in owner.blocks:
        for op in block.operations:
            steps += _steps(op, twins) if op in twins else [op]
    return steps


def _after_conflict(
    locked: Iterable[tuple[Operation, Footprint]], host: set[Operation]
) -> set[Operation]:
    """The host ops that conflict with a device op before them in `locked`."""
    device: Footprint = {}
    found = set()
    for op, locks in locked:
        if op not in host:
            add(device, locks.items())
        elif _conflict(locks, device):
            found.add(op)
    return found


def _conflict(locks: Footprint, held: Footprint) -> bool:
    return any(modes_conflict(mode, held.get(key, 0)) for key, mode in locks.items())
