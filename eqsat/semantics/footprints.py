"""What an event reads and writes, from the op table and the handles it was given at run time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from eqsat.ir import types
from eqsat.semantics.trace import Event

_ORDER_NOTHING = ("MustExecute", "GlobalIterId")


class Access(NamedTuple):
    resource: Hashable
    writes: bool
    is_variable: bool = False
    is_channel: bool = False
    """Ops with unknown effects leave channels alone."""


def accesses(event: Event) -> list[Access] | None:
    """`None` if the event may touch anything."""
    if event.channel:
        return [Access(event.kind, True, is_channel=True)]
    effects = event.step.effects
    if not event.ordered:
        return []
    if effects is None:
        return None
    handles = [
        position
        for position, value in enumerate(event.op.operands)
        if types.element_kind(value.type) == types.RESOURCE
    ]
    found: dict[Hashable, Access] = {}
    described = set()

    def add(access: Access) -> None:
        if access.writes or access.resource not in found:
            found[access.resource] = access

    for effect in effects:
        writes = effect.mode != "read"
        if effect.mode == "alloc" or effect.resource in _ORDER_NOTHING:
            continue
        if effect.place == "op":
            resource = _named_resource(event, effect.resource, bool(handles))
            if resource is not None:
                add(Access(resource, writes, is_channel=effect.resource in ("Send", "Recv")))
        elif effect.place == "in" and effect.position in (handles or range(len(event.operands))):
            described.add(effect.position)
            handle = event.operands[effect.position]
            add(Access(handle, writes, is_variable=effect.resource == "Variable"))
    for position in handles:
        if position not in described:
            add(Access(event.operands[position], True))
    return list(found.values())


def _named_resource(event: Event, name: str, has_handles: bool) -> Hashable:
    attributes = event.op.attributes
    if event.step.name == "tf.RandomUniform":
        return None
    if name == "CollectiveReduceOrdering" and has_handles:
        return None
    if name in ("Send", "Recv"):
        return name, attributes.get("tensor_name"), attributes.get("recv_device")
    if name == "NcclAllReduceOrdering" or "Enqueue" in event.step.name:
        return name, attributes.get("device"), attributes.get("device_ordinal")
    return name
