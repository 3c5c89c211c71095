"""Happens-before, as a graph of moments.

TensorFlow's executor starts a host op once its operands and the ops that it conflicts with are
done, wherever it stands in the text. The device runs its ops in textual order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import count
from operator import attrgetter
from typing import Generic, TypeVar

from eqsat.semantics.scopes import ALWAYS

_Item = TypeVar("_Item")
_NUMBERS = count()
_BY_NUMBER = attrgetter("number")
_BATCH = 2048

Locks = Mapping[Hashable, bool]
"""Resources, and whether each is written."""


class Moment:
    """A point in a run, which comes after some others. `a | b` is when both have passed."""

    __slots__ = ("after", "checks", "number", "scope", "skipped")

    def __init__(self, *after: Moment) -> None:
        self.after = after
        self.number = next(_NUMBERS)
        self.scope = ALWAYS
        self.skipped: Sequence[Set[Hashable]] = ()
        """If it comes after just one of the others, the keys of the scopes that each passes by."""
        self.checks = 0
        """A bit for each `tf.CheckNumerics` that it waits for."""
        for each in after:
            self.checks |= each.checks

    def __or__(self, other: Moment) -> Moment:
        if other is START or other is self:
            return self
        return other if self is START else Moment(self, other)


START = Moment()


def precede(pairs: Sequence[tuple[Moment, Moment]]) -> Iterator[bool]:
    """For each pair, whether the first moment must pass before the second.

    One sweep answers a batch of pairs, with a bit for each, over the stretch that they span.
    """
    for start in range(0, len(pairs), _BATCH):
        batch = pairs[start : start + _BATCH]
        bits = {earlier: 1 << position for position, (earlier, _) in enumerate(batch)}
        within: dict[Hashable, int] = defaultdict(int)
        for earlier, bit in bits.items():
            for scope in earlier.scope.outwards():
                within[scope.key] |= bit
        oldest = min(bits, key=_BY_NUMBER).number
        seen = {later: 0 for _, later in batch}
        stack = list(seen)
        while stack:
            for each in stack.pop().after:
                if each.number >= oldest and each not in seen:
                    seen[each] = 0
                    stack.append(each)
        for moment in sorted(seen, key=_BY_NUMBER):
            passed = bits.get(moment, 0)
            for each in moment.after:
                passed |= seen.get(each, 0)
            for each, keys in zip(moment.after, moment.skipped, strict=False):
                passed &= seen.get(each, 0) | sum(within[key] for key in keys)
            seen[moment] = passed
        yield from (bool(seen[later] & bits[earlier]) for earlier, later in batch)


class Conflicts(Generic[_Item]):
    """For each resource, the last writes and the reads since."""

    def __init__(self, outer: Conflicts[_Item] | None = None) -> None:
        self._outer = outer
        self._writes: dict[Hashable, list[_Item]] = {}
        self._reads: dict[Hashable, list[_Item]] = defaultdict(list)

    def before(self, locks: Locks) -> list[_Item]:
        """What an op must wait for. Every other conflict follows from a chain of these."""
        found: list[_Item] = []
        for resource, writes in locks.items():
            if resource in self._writes:
                found += self._writes[resource]
            elif self._outer:
                found += self._outer.before({resource: writes})
            if writes:
                found += self._reads.get(resource, ())
        return found

    def record(
        self, locks: Locks, item: _Item, outlasts: Callable[[_Item], bool] | None = None
    ) -> None:
        """An earlier item `outlasts` this one if it may run on a path where this one does not."""
        for resource, writes in locks.items():
            if writes and outlasts:
                self._writes[resource] = [*filter(outlasts, self._writes.get(resource, ())), item]
                self._reads[resource] = [*filter(outlasts, self._reads[resource])]
            elif writes:
                self._writes[resource] = [item]
                self._reads.pop(resource, None)
            else:
                self._reads[resource].append(item)

    def merge(self, inner: Sequence[Conflicts[_Item]]) -> None:
        for resource in {resource for each in inner for resource in each._writes}:
            self._writes[resource] = [i for each in inner for i in each._writes.get(resource, ())]
            self._reads.pop(resource, None)
        for each in inner:
            for resource, items in each._reads.items():
                self._reads[resource] += items


class Graph:
    """What has run so far in one of the executor's graphs, or `in_order` in a device program.

    A function, a branch and a trip of a loop are each a graph. Launches, replicas and the regions
    of a `parallel_execute` dissolve into the graph that holds them.
    """

    def __init__(self, entry: Moment = START, in_order: bool = False) -> None:
        self.entry = entry
        """Nothing that is yet to run starts before this."""
        self.in_order = in_order
        self.open_blocks = 0
        self._conflicts: Conflicts[Moment] = Conflicts()
        self._ends: list[Moment] = []

    def before(self, locks: Locks) -> list[Moment]:
        return [self.entry, *self._conflicts.before(locks)]

    def record(self, locks: Locks, end: Moment) -> None:
        if self.in_order:
            self.entry = end
        else:
            self._conflicts.record(locks, end)
            self._ends.append(end)

    def close_block(self, results: Iterable[Moment]) -> None:
        self.open_blocks -= 1
        if not self.open_blocks:
            self.entry = Moment(self.entry, *self._ends, *results)
            self._conflicts, self._ends = Conflicts(), []

    def branch(self) -> Graph:
        """For a region whose ops have no edges to those of its siblings."""
        branch = Graph(self.entry, self.in_order)
        branch.open_blocks, branch._conflicts = 1, Conflicts(self._conflicts)
        return branch

    def merge(self, branches: Sequence[Graph]) -> None:
        self._conflicts.merge([each._conflicts for each in branches])
        ends = [end for each in branches for end in (each.entry, *each._ends)]
        self.record({}, Moment(self.entry, *ends))
