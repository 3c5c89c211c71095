"""Which ops of a cluster must keep their order, on one side and across the two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from eqsat.ir.core import Block, Operation
from eqsat.ops.calls import callees
from eqsat.ops.op_effects import is_handle, is_stateless
from eqsat.ops.resources import (
    ASSERTION,
    READ,
    UNKNOWN,
    WRITE,
    Footprint,
    Resource,
    add,
    direct_order,
    locks,
    modes_conflict,
)
from eqsat.targets.tpu.analysis.trips import is_open
from eqsat.targets.tpu.passes.context import PassContext
from eqsat.targets.tpu.passes.plan import Promise

_HOST_FAILS, _DEVICE_FAILS, _ENDS = (Resource("channel", n) for n in ("host", "device", "ends"))
"""An assert writes that of its side, and what must keep its place with it reads that."""

_Edges = defaultdict[Operation, list[Operation]]


class _Claims(NamedTuple):
    """What an op of the other side can conflict with. Only like footprints are compared."""

    shared: Footprint
    """Handles and asserts. It is all that an op has which is independent of the rest."""
    world: Footprint
    ending: Footprint
    """A loop that is not known to end waits for a host's assert, but no assert for the loop."""


def _lock(field: str, key: Resource) -> Resource:
    return Resource(key.kind, (field, key.name))


_ENDS_LOCK = _lock("ending", _ENDS)


class Ordering:
    """The orders that `promise` asks for, between the `host` ops and the others of a cluster.

    `mirrors` is the control flow that holds host ops, and so runs on both sides.
    """

    def __init__(
        self,
        context: PassContext,
        cluster: Operation,
        host: Collection[Operation],
        mirrors: Collection[Operation],
        promise: Promise,
    ) -> None:
        self._context = context
        self._ops = context.settings.ops
        self.cluster = cluster
        self._host = host
        self._mirrors = mirrors
        self._promise = promise
        self._claims: dict[Operation, _Claims] = {}

    def locks(self, op: Operation) -> Footprint:
        """For `conflict`. A mirror has none for what it holds."""
        return {
            _lock(field, key): mode
            for field, footprint in zip(_Claims._fields, self._claims_of(op), strict=True)
            for key, mode in (locks(footprint) if footprint else {}).items()
        }

    @cached_property
    def after(self) -> dict[Operation, Operation]:
        """For a host op, the last device op that it must wait for.

        If that only ran on an earlier trip, the loop stands for it. Likewise in `before`.
        """
        return self._nearest(is_earlier=True)

    @cached_property
    def before(self) -> dict[Operation, Operation]:
        """For a host op, the first device op that must wait for it."""
        return self._nearest(is_earlier=False)

    @cached_property
    def waits_for_entry(self) -> set[Operation]:
        """Host ops that must not start before the device enters their block.

        One of the cluster's own block is kept out of the head, for which the device would not wait.
        """
        nested = set(self.after).difference(self.cluster.body.operations)
        return nested | self._unseen_conflicts(is_earlier=False)

    @cached_property
    def holds_up_exit(self) -> set[Operation]:
        """Host ops that must be done before it leaves. A mirror can then await as a device op.

        One of the cluster's own block is kept out of the tail, which would not wait for the device.
        """
        nested = set(self.before).difference(self.cluster.body.operations)
        return nested | self._unseen_conflicts(is_earlier=True)

    @cached_property
    def follows(self) -> _Edges:
        """For each op, those of its block that are issued before it, on whichever side."""
        edges: _Edges = defaultdict(list)
        for block in self._blocks():
            ops = block.operations[:-1]
            for on_host in (True, False):
                footprints = [self._on_one_side(op, on_host) for op in ops]
                for earlier, later in direct_order(footprints):
                    edges[ops[later]].append(ops[earlier])
            for before, after in self._conflicts(ops, with_host_ops=True):
                edges[after].append(before)
        return edges

    @cached_property
    def awaits(self) -> _Edges:
        """For each op, those of its block and of the other side that are done before it starts."""
        edges: _Edges = defaultdict(list)
        for block in self._blocks():
            for earlier, later in self._conflicts(block.operations[:-1], with_host_ops=False):
                if (earlier in self._host) != (later in self._host):
                    edges[later].append(earlier)
        return edges

    def _blocks(self) -> list[Block]:
        mirrors = [op for op in self._steps(self.cluster) if op in self._mirrors]
        return [block for op in (self.cluster, *mirrors) for block in op.blocks]

    def _steps(self, owner: Operation) -> Iterator[Operation]:
        """The ops in textual order. Those of a mirror come after it."""
        for block in owner.blocks:
            for op in block.operations:
                yield op
                if op in self._mirrors:
                    yield from self._steps(op)

    def _parts(self, op: Operation) -> list[Operation]:
        return [op, *self._steps(op)] if op in self._mirrors else [op]

    def _on_one_side(self, op: Operation, on_host: bool) -> Footprint:
        """No read overtakes one in a region: the other side may run an unknown op between."""
        parts = [each for each in self._parts(op) if (each in self._host) == on_host]
        whole = _merged(self._context.effects.footprint(p) for p in parts if p not in self._mirrors)
        whole = {r: mode and WRITE for r, mode in whole.items()} if op.regions else whole
        is_mirrored = on_host and op in self._mirrors
        if ASSERTION in whole or (parts and op in self._context.endless and not is_mirrored):
            whole[_ENDS] = WRITE if ASSERTION in whole else READ
        return whole

    def _conflicts(
        self, ops: Sequence[Operation], with_host_ops: bool
    ) -> Iterator[tuple[Operation, Operation]]:
        """Enough pairs to imply all others. A mirror counts with or without its host ops."""
        claims = {}
        for op in ops:
            parts = [p for p in self._parts(op) if with_host_ops or p is op or p not in self._host]
            if any(each := [*map(_merged, zip(*map(self._claims_of, parts), strict=True))]):
                claims[op] = _Claims(*each)
        ops = list(claims)
        for number, footprints in enumerate(zip(*claims.values(), strict=True)):
            for earlier, later in direct_order(footprints):
                if _Claims._fields[number] != "ending" or footprints[earlier][_ENDS] == WRITE:
                    yield ops[earlier], ops[later]

    def _nearest(self, is_earlier: bool) -> dict[Operation, Operation]:
        steps = self._locked if is_earlier else self._locked[::-1]
        in_loop: defaultdict[Operation | None, Footprint] = defaultdict(dict)
        for op, held, loop in steps:
            if loop is not None and op not in self._host:
                add(in_loop[loop], held.items())
        latest: defaultdict[Resource, dict[int, int]] = defaultdict(dict)
        found = {}
        for index, (op, held, loop) in enumerate(steps):
            if op not in self._host:
                for key, mode in held.items():
                    latest[key][mode] = index
                continue
            held = {key: mode for key, mode in held.items() if key != _ENDS_LOCK or not is_earlier}
            rivals = [i for k in held for m, i in latest[k].items() if modes_conflict(m, held[k])]
            if rivals:
                found[op] = steps[max(rivals)][0]
            elif loop is not None and conflict(held, in_loop[loop]):
                found[op] = loop
        return found

    def _unseen_conflicts(self, is_earlier: bool) -> set[Operation]:
        """The host ops of the cluster's block with a conflict that TensorFlow's analysis misses."""
        own = set(self.cluster.body.operations)
        device: Footprint = {}
        unseen: Footprint = {}
        found = set()
        for op, held, _ in self._locked if is_earlier else reversed(self._locked):
            hidden = {key: held[key] for key in self._unseen(op, held)}
            if is_earlier:
                hidden.pop(_ENDS_LOCK, None)
            if op not in self._host:
                add(device, held.items())
                add(unseen, hidden.items())
            elif op in own and (conflict(held, unseen) or conflict(hidden, device)):
                found.add(op)
        return found

    def _unseen(self, op: Operation, held: Footprint) -> Iterable[Resource]:
        """It takes some ops for pure, and loses a handle that a loop carries or a callee names."""
        own = self._context.effects.own
        inside = [] if op in self._mirrors else list(op.walk())
        trusted = [
            each for each in inside if is_stateless(each) or self._ops.has(each.name, "may-act")
        ]
        if any(own(inner) for each in trusted for inner in each.walk()):
            return held
        loops = [
            o for o in (*inside, *self._context.sites.ancestors(op)) if o.name == "tf.WhileRegion"
        ]
        named = [r for each in inside if own(each) and callees(each) for r in own(each)]
        is_lost = any(r.kind == "handle" for r in named)
        is_lost = is_lost or any(is_handle(value) for loop in loops for value in loop.operands)
        handles = locks({r: mode for r, mode in self._claims_of(op).shared.items() if r.has_handle})
        return [_lock("shared", key) for key in handles if is_lost] + [*held.keys() & {_ENDS_LOCK}]

    @cached_property
    def _locked(self) -> list[tuple[Operation, Footprint, Operation | None]]:
        """The ops that have locks, each with the outermost mirrored loop that it is or is in."""
        if not any(map(self.locks, self._host)):
            return []
        found = []
        for op in self._steps(self.cluster):
            if held := self.locks(op):
                around = (op, *self._context.sites.ancestors(op))
                loops = [o for o in around if o in self._mirrors and o.name == "tf.WhileRegion"]
                found.append((op, held, loops[-1] if loops else None))
        return found

    def _claims_of(self, op: Operation) -> _Claims:
        if op not in self._claims:
            claims = self._claims[op] = _Claims({}, {}, {})
            on_host = op in self._host
            for inner in () if op in self._mirrors else op.walk():
                if footprint := self._context.effects.own(inner):
                    self._claim(claims, inner.name, footprint, on_host)
            if on_host and _asserts(self._context, op):
                claims.ending[_ENDS] = WRITE
            elif not on_host and self._may_hang(op):
                claims.ending[_ENDS] = READ
        return self._claims[op]

    def _claim(self, claims: _Claims, name: str, footprint: Footprint, on_host: bool) -> None:
        add(claims.shared, [(r, mode) for r, mode in footprint.items() if r.has_handle])
        if self._promise is Promise.STRICT:
            add(claims.world, footprint.items())
            return
        is_made_up = self._promise is Promise.COMPATIBLE and name not in self._context.registered
        if is_made_up or self._ops.has(name, "log"):
            return
        ours, theirs = (_HOST_FAILS, _DEVICE_FAILS) if on_host else (_DEVICE_FAILS, _HOST_FAILS)
        failures = (ASSERTION, UNKNOWN) if self._ops.has(name, "assertion") else (ASSERTION,)
        rest = {r: mode for r, mode in footprint.items() if mode and r not in failures}
        add(claims.world, rest.items())
        if not footprint.keys().isdisjoint(failures):
            claims.shared[ours] = WRITE
        modes = {mode for r, mode in rest.items() if r.kind != "channel"}
        if modes if on_host else WRITE in modes and not self._ops.has(name, "stores-nothing"):
            claims.shared[theirs] = READ

    def _may_hang(self, op: Operation) -> bool:
        context = self._context
        return (
            is_open(op, context.sites, self._ops) if op in self._mirrors else op in context.endless
        )


def conflict(first: Footprint, second: Footprint) -> bool:
    return any(modes_conflict(mode, second.get(key, 0)) for key, mode in first.items())


def _asserts(context: PassContext, op: Operation) -> bool:
    has = context.settings.ops.has
    return any(has(o.name, "assertion") or ASSERTION in context.effects.own(o) for o in op.walk())


def _merged(footprints: Iterable[Footprint]) -> Footprint:
    merged: Footprint = {}
    for footprint in footprints:
        add(merged, footprint.items())
    return merged
