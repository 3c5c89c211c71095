"""The effects that the op table gives an op, apart from those of its regions and callees."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from eqsat.ir.attributes import as_bool, as_int, as_string
from eqsat.ir.core import Operation, Value
from eqsat.ir.types import RESOURCE, element_kind
from eqsat.ops.resources import (
    MUST_EXECUTE,
    READ,
    UNKNOWN_HANDLE,
    UNORDERED,
    WRITE,
    Footprint,
    Resource,
    add,
)
from eqsat.ops.table import OpInfo

Names = Callable[[Value], Iterable[Resource]]
"""Gives the resources that a handle may name."""

_EFFECT = re.compile(r"(read|write|alloc|free):(\w+)@(?:op|(in|out)([0-9]{1,6}))", re.ASCII)
_MODES = {"read": READ, "write": WRITE, "free": WRITE, "alloc": UNORDERED}


class Effect(NamedTuple):
    """One `mode:Resource@where` of the op table."""

    mode: str
    resource: str
    place: str
    """`in` for an operand, `out` for a result, or `op`."""
    position: int


def parse_effect(text: str) -> Effect | None:
    match = _EFFECT.fullmatch(text)
    if match is None:
        return None
    return Effect(match[1], match[2], match[3] or "op", int(match[4] or 0))


@lru_cache(maxsize=1024)
def parse_effects(column: str) -> tuple[Effect, ...]:
    """The entries of an `OpInfo.effects`."""
    return tuple(filter(None, map(parse_effect, column.split(","))))


def is_handle(value: Value) -> bool:
    return RESOURCE in value.type and element_kind(value.type).startswith(RESOURCE)


def is_stateless(op: Operation) -> bool:
    """TensorFlow's promise that the op, its regions and its callees have no effects."""
    return op.name.startswith("tf.") and as_bool(op.attributes.get("is_stateless")) is True


def handle_writes(values: Iterable[Value], names: Names) -> Footprint:
    """A write through each handle among `values`."""
    return {resource: WRITE for value in values if is_handle(value) for resource in names(value)}


def declared_footprint(op: Operation, info: OpInfo, names: Names) -> Footprint:
    """The listed effects, and a write through each handle of `op` that they do not mention."""
    effects = parse_effects(info.effects)
    footprint: Footprint = {}
    unplaced = UNORDERED
    for effect in effects:
        mode = _MODES[effect.mode]
        if mode == UNORDERED or (effect.place == "op" and _orders_nothing(op, effect.resource)):
            footprint[MUST_EXECUTE] = UNORDERED
        elif op.name == "tf.RandomUniform":
            # Each has a generator of its own, so like a read it conflicts only with unknown ops.
            add(footprint, [(Resource("state", op.name), READ)])
        elif effect.place == "op":
            add(footprint, [(_op_resource(op, info, effect.resource), mode)])
        if effect.place != "op":
            handle = _handle_at(op, effect)
            if handle is None:
                unplaced |= mode
            elif mode:
                add(footprint, ((resource, mode) for resource in names(handle)))
    mentioned = {(effect.place, effect.position) for effect in effects}
    unmentioned = [
        value
        for place, values in (("in", op.operands), ("out", op.results))
        for position, value in enumerate(values)
        if (place, position) not in mentioned and is_handle(value)
    ]
    if unmentioned:
        footprint.update(handle_writes(unmentioned, names))
    elif unplaced:
        # No variadic group has shifted the handle, so it is of the old kind: a string.
        add(footprint, [(UNKNOWN_HANDLE, unplaced)])
    return footprint


def _handle_at(op: Operation, effect: Effect) -> Value | None:
    values = op.operands if effect.place == "in" else op.results
    if effect.position < len(values) and is_handle(values[effect.position]):
        return values[effect.position]
    return None


def _orders_nothing(op: Operation, resource: str) -> bool:
    if resource == "CollectiveReduceOrdering":
        # Ordering tokens, which are handles, take over.
        return any(map(is_handle, op.operands))
    return resource in ("MustExecute", "GlobalIterId")


def _op_resource(op: Operation, info: OpInfo, resource: str) -> Resource:
    attributes = {**info.defaults, **op.attributes} if info.instance else {}
    instance = tuple(_attribute_value(attributes.get(name, '""')) for name in sorted(info.instance))
    return Resource("channel" if resource in ("Send", "Recv") else "state", (resource, instance))


def _attribute_value(text: str) -> Hashable:
    """An attribute's value, such that its spellings compare equal."""
    number = as_int(text)
    return as_string(text) if number is None else number
