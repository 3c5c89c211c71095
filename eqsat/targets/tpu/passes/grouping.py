"""TensorFlow's way to group marked ops: one by one, but for runs that share a dynamic shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from eqsat.ir import types
from eqsat.ir.core import Block, Module, Operation, Value
from eqsat.ir.types import is_dynamic
from eqsat.ops.resources import Footprint, add
from eqsat.ops.table import MAP_MARKER, MARKER
from eqsat.targets.tpu.passes.context import PassContext, Settings
from eqsat.targets.tpu.passes.ordering import Ordering, conflict
from eqsat.targets.tpu.passes.plan import Group, Plan, Promise

MIRRORED = ("tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion")
"""The ops whose regions can hold host ops, because the host can run a mirror of them."""


def is_transferable(type: str) -> bool:
    return types.element_kind(type) not in (types.STRING, types.RESOURCE, types.VARIANT)


def baseline_plan(module: Module, settings: Settings, strict_order: bool = False) -> Plan:
    """What `partition` compares itself with: these groups, and all the orders that it keeps."""
    return plan_groups(
        PassContext(module, settings), Promise.STRICT if strict_order else Promise.DEFAULT
    )


def plan_groups(context: PassContext, promise: Promise = Promise.COMPATIBLE) -> Plan:
    """The groups of `-tf-extract-outside-compilation`. There is no head and no tail."""
    _check_markers(context)
    host_ops: dict[Operation, set[Operation]] = {}
    for op in context.marked:
        cluster = next(
            (up for up in context.sites.ancestors(op) if up.name == "tf_device.cluster"), None
        )
        if cluster is not None and op is not context.sites.terminator(context.sites.block_of[op]):
            host_ops.setdefault(cluster, set()).add(op)
    for cluster in host_ops:
        if not host_ops.keys().isdisjoint(context.sites.ancestors(cluster)):
            raise context.module.error(
                cluster,
                "'tf_device.cluster' op has host ops, and so has a cluster that holds it: "
                "their exchanges would share keys",
                help="merge the two clusters",
            )
    scans = [_Scan(context, cluster, ops, promise) for cluster, ops in host_ops.items()]
    return Plan([group for scan in scans for group in scan.groups()], promise=promise)


def _check_markers(context: PassContext) -> None:
    marked = set(context.marked)
    for op in context.marked:
        if any(outer in marked for outer in context.sites.ancestors(op)):
            raise context.module.error(
                op,
                f"'{op.name}' op An op marked for outside compilation (having attribute {MARKER}) "
                "has an ancestor marked for outside compilation.",
                help="run -tf-mark-ops-for-outside-compilation first, which drops nested markers",
            )


class _Scan:
    """The groups of one cluster."""

    def __init__(
        self, context: PassContext, cluster: Operation, marked: set[Operation], promise: Promise
    ) -> None:
        self._context = context
        self._cluster = cluster
        self._host = marked
        results = [value for op in marked for value in op.results]
        self._add_assertions([v for v in results if not is_transferable(v.type)])
        self._mirrors: set[Operation] = set()
        for op in sorted(self._host, key=context.sites.site.__getitem__):
            self._add_mirrors(op)
        self._ordering = Ordering(context, cluster, self._host, self._mirrors, promise)

    def groups(self) -> Iterator[Group]:
        for owner in (
            *sorted(self._mirrors, key=self._context.sites.site.__getitem__),
            self._cluster,
        ):
            for block in owner.blocks:
                for ops in self._runs(block):
                    yield Group(ops[-1], ops, derived=True)

    def _add_assertions(self, host_strings: list[Value]) -> None:
        """The mark pass never marks a tf.Assert, yet its message cannot be sent to the device."""
        for op in self._context.sites.users_of(host_strings):
            if op.name == "tf.Assert" and self._host.isdisjoint(self._context.sites.ancestors(op)):
                self._host.add(op)

    def _add_mirrors(self, op: Operation) -> None:
        for outer in self._context.sites.ancestors(op):
            if outer is self._cluster:
                return
            if outer.name not in MIRRORED:
                raise self._context.module.error(
                    op,
                    f"'{op.name}' op cannot be moved to the host out of a '{outer.name}'",
                    help=f"mark the whole '{outer.name}', or use {', '.join(MIRRORED)}",
                )
            if MAP_MARKER in op.attributes:
                message = "map_outside_compilation inside control flow is not implemented."
                raise self._context.module.error(op, f"'{op.name}' op {message}")
            self._mirrors.add(outer)

    def _runs(self, block: Block) -> Iterator[list[Operation]]:
        """The host ops and host mirrors of a block, in groups.

        A group stays open while only later host ops use its dynamic results. Unlike in TensorFlow,
        it also ends at a mirror, at a device op that needs it, and with the block.
        """
        run = _Run(self._context, self._cluster, self._host)
        for op in block.operations:
            is_host = op in self._host
            if run.ops and (self._ends_before(op, run) if not is_host else not _takes_dynamic(op)):
                yield run.close()
            if op in self._mirrors:
                yield [op]
            elif is_host:
                run.add(op)
                if not run.is_open:
                    yield run.close()
                else:
                    add(run.locks, self._ordering.locks(op).items())
        if run.ops:
            yield run.close()

    def _ends_before(self, device_op: Operation, run: _Run) -> bool:
        return (
            device_op in self._mirrors
            or any(not run.results.isdisjoint(op.operands) for op in device_op.walk())
            or (bool(run.locks) and conflict(run.locks, self._ordering.locks(device_op)))
        )


def _takes_dynamic(op: Operation) -> bool:
    return any(is_dynamic(value.type) for inner in op.walk() for value in inner.operands)


class _Run:
    """The open group."""

    def __init__(self, context: PassContext, cluster: Operation, host: set[Operation]) -> None:
        self._sites = context.sites
        self._end = cluster.body.operations[-1]
        self._host = host
        self._start()

    def _start(self) -> None:
        self.ops: list[Operation] = []
        self.results: set[Value] = set()
        self.locks: Footprint = {}
        self._awaited: Counter[Value] = Counter()
        """The uses of dynamic results that lie outside the group."""
        self._device_waits = False

    @property
    def is_open(self) -> bool:
        return bool(self._awaited) and not self._device_waits

    def add(self, op: Operation) -> None:
        self.ops.append(op)
        self.results.update(op.results)
        for inner in op.walk() if self._awaited else ():
            for value in inner.operands:
                if value in self._awaited:
                    self._awaited[value] -= 1
                    if not self._awaited[value]:
                        del self._awaited[value]
        for value in op.results:
            if is_dynamic(value.type) and is_transferable(value.type):
                for user in self._sites.users[value]:
                    if user is not self._end:
                        self._awaited[value] += 1
                        self._device_waits |= self._host.isdisjoint(
                            (user, *self._sites.ancestors(user))
                        )

    def close(self) -> list[Operation]:
        ops = self.ops
        self._start()
        return ops
