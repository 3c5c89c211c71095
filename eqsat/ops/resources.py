"""Resources, the ways to access them, and which accesses conflict."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Literal, NamedTuple


class Resource(NamedTuple):
    """A piece of state that ops read or write.

    An `argument` is named by a handle that the function was given, and a `handle` by any other.
    A `channel` is one direction of a transfer, which even unknown ops leave alone. The rest of
    what an op can name is `state`.
    """

    kind: Literal["argument", "handle", "channel", "state"]
    name: Hashable

    @property
    def has_handle(self) -> bool:
        return self.kind in ("argument", "handle")


UNKNOWN = Resource("state", "unknown")
"""What an op with unknown effects writes."""
UNKNOWN_HANDLE = Resource("handle", "unknown")
"""What a handle of unknown origin names."""
ASSERTION = Resource("state", "assertion")
"""What `tf.Assert` writes. It acts like `UNKNOWN`, but does not make a call ordered."""
_WILDCARDS = frozenset({UNKNOWN, UNKNOWN_HANDLE, ASSERTION})

# A mode is a set of two bits. Two accesses conflict when one observes what the other changes.
_OBSERVES, _CHANGES = 1, 2
UNORDERED, READ, WRITE = 0, _OBSERVES, _OBSERVES | _CHANGES

Footprint = dict[Resource, int]
"""The mode in which an op accesses each resource. It is empty if the op has no effects."""

MUST_EXECUTE = Resource("state", "must execute")
"""Accessed as `UNORDERED` by an op that may be moved, but not deleted or merged."""

# Every op that a wildcard could conflict with says so once, on one of these two, in the manner of
# a database's intention locks. No wildcard is then compared with each resource in turn.
_ANY_ACCESS = Resource("state", "any access")
_ANY_WRITE = Resource("state", "any write")


def add(footprint: Footprint, accesses: Iterable[tuple[Resource, int]]) -> None:
    for resource, mode in accesses:
        footprint[resource] = footprint.get(resource, UNORDERED) | mode


def modes_conflict(first: int, second: int) -> bool:
    return bool(first and second and (first | second) == WRITE)


def locks(footprint: Footprint) -> Footprint:
    """`footprint` without wildcards: ops conflict if their modes on one of the keys do."""
    held = {}
    any_access = any_write = UNORDERED
    for resource, mode in footprint.items():
        if resource in _WILDCARDS:
            any_access |= mode
            any_write |= _OBSERVES
        elif mode:
            held[resource] = mode
            if resource.kind != "channel":
                any_access |= _OBSERVES
                any_write |= mode & _CHANGES
    if any_write:
        held[_ANY_WRITE] = any_write
    if any_access:
        held[_ANY_ACCESS] = any_access
    return held


def direct_order(footprints: Iterable[Footprint]) -> Iterator[tuple[int, int]]:
    """Pairs of positions that conflict, enough of them to imply the order of all that do."""
    channels: dict[Resource, _History] = {}
    others: dict[Resource, _History] = {}
    for position, footprint in enumerate(footprints):
        held = locks(footprint)
        if held.get(_ANY_ACCESS) == WRITE and others:
            # A barrier follows everything before it, so the other histories can start afresh.
            others = {_ANY_ACCESS: others[_ANY_ACCESS]}
        earlier: set[int] = set()
        for resource, mode in held.items():
            histories = channels if resource.kind == "channel" else others
            if resource not in histories:
                histories[resource] = _History()
            histories[resource].record(position, mode, earlier)
        for predecessor in sorted(earlier):
            yield predecessor, position


class _History:
    """The last two runs of accesses to one lock. Each access conflicts with the run before it."""

    __slots__ = ("_current", "_mode", "_previous")

    def __init__(self) -> None:
        self._mode = UNORDERED
        self._current: set[int] = set()
        self._previous: set[int] = set()

    def record(self, position: int, mode: int, earlier: set[int]) -> None:
        """Note an access, and add what it must follow to its known predecessors, `earlier`."""
        if mode != self._mode or mode == WRITE:
            self._mode, self._previous, self._current = mode, self._current, set()
        if followed := self._current & earlier:
            # These follow the previous run already, and this access now stands for them.
            self._current -= followed
        else:
            earlier |= self._previous
        self._current.add(position)
