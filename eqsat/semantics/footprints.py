"""What an op reads and writes, from the op table and the handles it is given at run time."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.semantics.channels import Transfer
from eqsat.semantics.executor import Locks

if TYPE_CHECKING:
    from eqsat.semantics.trace import Event

ANYTHING = "anything"
"""The resource that ops with unknown effects write, and all others but transfers read."""
_ORDER_NOTHING = ("MustExecute", "GlobalIterId")
_EFFECT = re.compile(r"(\w+):(\w+)@(op|in|out)(\d*)")


class Access(NamedTuple):
    resource: Hashable
    """A name, or else the handle: its `Value` in the text, and its term at run time."""
    writes: bool
    kind: str = ""
    """The op table's word for the resource."""


def handles(op: Operation) -> list[Access]:
    """A write through each handle that the op takes."""
    taken = (value for value in op.operands if types.element_kind(value.type) == types.RESOURCE)
    return [Access(value, True) for value in taken]


def declared_accesses(op: Operation, effects: str) -> list[Access]:
    found: dict[Hashable, Access] = {}
    taken = {access.resource: access for access in handles(op)}
    for mode, kind, place, number in _EFFECT.findall(effects):
        resource: Hashable = None
        if place == "op":
            resource = _named_resource(op, kind, bool(taken))
        elif place == "in" and int(number or 0) < len(op.operands):
            value = op.operands[int(number or 0)]
            resource = value if value in taken or not taken else None
        if resource is not None and mode != "alloc" and (mode != "read" or resource not in found):
            found[resource] = Access(resource, mode != "read", kind)
    return list({**taken, **found}.values())


def _named_resource(op: Operation, name: str, has_handles: bool) -> Hashable:
    if name in _ORDER_NOTHING or op.name == "tf.RandomUniform":
        return None
    if name == "CollectiveReduceOrdering" and has_handles:
        return None
    if name in ("Send", "Recv"):
        return name, op.attributes.get("tensor_name"), op.attributes.get("recv_device")
    if name == "NcclAllReduceOrdering" or "Enqueue" in op.name:
        return name, op.attributes.get("device"), op.attributes.get("device_ordinal")
    return name


def transfer_accesses(transfer: Transfer) -> list[Access]:
    """On the host, a send conflicts with sends of its key, a receive with such receives."""
    if transfer.end == "device":
        return [Access("XlaHostCompute", True)]
    kind, ports = ("Send", transfer.sends) if transfer.sends else ("Recv", transfer.receives)
    return [Access((kind, port.channel), True, kind) for port in ports[:1]]


def accesses(event: Event) -> list[Access] | None:
    """`None` if the event may touch anything."""
    if event.channel:
        return [Access(event.kind, True, "Send")]
    if not event.ordered:
        return []
    return event.step.accesses and given(event, event.step.accesses)


def given(event: Event, listed: Iterable[Access]) -> list[Access]:
    """The accesses, with the event's own handles in place of the op's."""
    terms: dict[Hashable, Hashable] = dict(zip(event.op.operands, event.operands, strict=False))
    return [Access(terms.get(name, name), writes, kind) for name, writes, kind in listed]


def locks(touched: Sequence[Access] | None) -> Locks:
    found: dict[Hashable, bool] = {ANYTHING: True} if touched is None else {}
    for access in touched or ():
        found[access.resource] = access.writes or found.get(access.resource, False)
        if access.kind not in ("Send", "Recv"):
            found.setdefault(ANYTHING, False)
    return found
