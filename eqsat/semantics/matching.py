"""Giving events their results: new ones in the first program, and the same ones in the second."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from eqsat.ir.attributes import as_string
from eqsat.semantics.equality import Equality
from eqsat.semantics.footprints import accesses
from eqsat.semantics.program import CHECK
from eqsat.semantics.results import CannotDecide, Difference, Kind, NoKernel
from eqsat.semantics.terms import Head, Term, Terms
from eqsat.semantics.trace import DEVICE, HOST, Event

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The `shared_name` with which TensorFlow asks for a resource of its own."""
_MOST_CANDIDATES = 32
_FARTHEST_CANDIDATE = 512
_MOST_STRAYS = 4
_MOST_TWINS = 4


def _new_results(terms: Terms, event: Event) -> Sequence[Term]:
    if event.channel:
        label = f"the tensor received on '{event.channel}'"
        return [] if event.operands else [terms.free(event.head.type, label)]
    if event.step.name == CHECK and len(event.operands) == len(event.op.results):
        return event.operands
    name = event.op.name
    return [
        terms.free(each.type, f"{each.name or 'a result'} of {name}") for each in event.op.results
    ]


class Recorder:
    """Events give new values, but for a repeated read and a second handle to a named resource."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._last_write: dict[Hashable, int] = {}
        self._known: dict[Hashable, Sequence[Term]] = {}

    def observe(self, event: Event) -> None:
        key = self._sharing_key(event)
        if key is None:
            event.results = _new_results(self._terms, event)
        else:
            event.results = self._known.get(key) or _new_results(self._terms, event)
            self._known[key] = event.results

    def _sharing_key(self, event: Event) -> Hashable:
        touched = accesses(event)
        if touched is None:
            self._last_write[None] = event.index
        elif any(access.writes for access in touched):
            self._last_write.update((each.resource, event.index) for each in touched if each.writes)
        elif touched:
            event.sees = tuple([self._last_write.get(access.resource) for access in touched])
            writes = event.sees, self._last_write.get(None)
            return event.kind, event.context.scope, event.operands, writes
        else:
            names = ("shared_name", "container", "device")
            name, *scope = (as_string(event.op.attributes.get(each)) or "" for each in names)
            if name not in ("", _ANONYMOUS):
                return event.op.name, name, *scope, len(event.op.results)
        return None


class Policy(NamedTuple):
    """How to choose among events that look the same. Text does not say which is which."""

    ignore_side: frozenset[Head] = frozenset()
    """Ops to match in order, since some of them may have changed sides."""
    by_value: bool = False
    """Prefer an earlier event with equal operands to a later one with identical operands."""
    picks: tuple[int, ...] = ()
    """Which to take, at each choice among unordered events such as random numbers."""


class Matcher:
    """Pairs each event of the second program with one of the first, and hands it those results."""

    def __init__(
        self, expected: list[Event], equality: Equality, policy: Policy, names_terms: bool
    ) -> None:
        self._names_terms = names_terms
        self.doubt: tuple[Event, str] | None = None
        """The first event whose operands could not be compared. Later pairs are guesses."""
        self.is_truncated = False
        """An event had more possible partners than `alternatives` offers."""
        self._expected = expected
        self._equality = equality
        self._policy = policy
        self._strays: list[Event] = []
        self._crossed: set[Head] = set()
        self._choices: list[int] = []
        self._identical: dict[Hashable, deque[Event]] = defaultdict(deque)
        self._alike: dict[Hashable, deque[Event]] = defaultdict(deque)
        for event in expected:
            kind = _kind(event)
            self._identical[kind, _inputs(event), event.context.side].append(event)
            self._alike[kind].append(event)

    def observe(self, event: Event) -> None:
        partner = self._identical_event(event)
        if partner is None or self._policy.by_value:
            partner = self._equal_event(event, partner) or partner
        if partner is None:
            if self.doubt is None:
                self._strays.append(event)
            event.results = _new_results(self._equality.terms, event)
            return
        event.partner, partner.partner = partner, event
        event.results = event.operands if event.step.name == CHECK else partner.results

    def _identical_event(self, event: Event) -> Event | None:
        side, kind = event.context.side, _kind(event)
        here = self._identical.get((kind, _inputs(event), side))
        there = self._identical.get((kind, _inputs(event), HOST if side == DEVICE else DEVICE))
        same, other = (list(islice(_unpaired(queue), _MOST_TWINS + 1)) for queue in (here, there))
        leaving = [each for each in other if _may_be_marked(each)]
        if here is not None and (leaving if same else other):
            self._crossed.add(event.head)
        if side == HOST and event.head in self._policy.ignore_side:
            return self._pick(sorted(same + (leaving or other), key=lambda each: each.index))
        if side == HOST and same and leaving and _keeps_order(event):
            return min(same[0], leaving[0], key=lambda each: each.index)
        return self._pick(same or leaving or other)

    def _pick(self, options: list[Event]) -> Event | None:
        if not options:
            return None
        first = options[0]
        if len(options) == 1 or not first.results or first.step.name == CHECK:
            return first
        if first.sees is not None:
            # Only ops with unknown effects part these reads, and those may be on the other side.
            alike = (each for each in options[1:] if each.sees == first.sees)
            options = [first, *(each for each in alike if each.results is not first.results)]
        elif accesses(first) != []:
            return first
        if len(options) == 1:
            return first
        position, picks = len(self._choices), self._policy.picks
        self._choices.append(len(options))
        self.is_truncated |= len(options) > _MOST_TWINS
        return options[picks[position] % len(options)] if position < len(picks) else first

    def _equal_event(self, event: Event, limit: Event | None) -> Event | None:
        """The first event ahead of `limit` whose operands have the same values."""
        if len(self._strays) >= _MOST_STRAYS:
            return None
        equality, side = self._equality, event.context.side
        candidates: list[Event] = []
        for other in islice(_unpaired(self._alike.get(_kind(event))), _FARTHEST_CANDIDATE):
            if other is limit or len(candidates) > (0 if self.doubt else _MOST_CANDIDATES):
                break
            pairs = zip(_inputs(other), _inputs(event), strict=False)
            same_count = len(_inputs(other)) == len(_inputs(event))
            if same_count and not any(equality.plainly_differ(*pair) for pair in pairs):
                candidates.append(other)
        if event.head not in self._policy.ignore_side:
            candidates.sort(key=lambda other: other.context.side != side)
        doubt = None
        for other in candidates if self.doubt is None else ():
            try:
                if not any(map(equality.counterexample, _inputs(other), _inputs(event))):
                    if other.context.side != side:
                        self._crossed.add(event.head)
                    return other
            except CannotDecide as reason:
                # Unrelated terms need a law too, so only the event that is due gets the benefit.
                if other is candidates[0] or not isinstance(reason, NoKernel):
                    doubt = doubt or (event, str(reason))
        if limit is None and doubt is not None:
            self.doubt = doubt
        return candidates[0] if self.doubt and candidates and limit is None else None

    def alternatives(self) -> Iterator[Policy]:
        """Other ways to pair the events, to try before a difference is believed."""
        policy = self._policy
        if not self._crossed <= policy.ignore_side:
            yield policy._replace(ignore_side=policy.ignore_side | self._crossed, picks=())
        picks = policy.picks
        for position, count in enumerate(self._choices[len(picks) :]):
            for pick in range(1, count):
                yield policy._replace(picks=(*picks, *[0] * position, pick))

    def differences(self, finished: bool) -> Iterator[Difference]:
        """Events without a partner. Two of one kind count as one event with a wrong operand."""
        explained = set()
        for event in self._strays[:_MOST_STRAYS]:
            others = (
                each for each in _unpaired(self._alike.get(_kind(event))) if each not in explained
            )
            other = next(others, None)
            if other is None:
                message = f"{event} runs here, and has no counterpart in the first program"
                yield Difference(Kind.EXTRA_EFFECT, message, after=event.op)
            else:
                explained.add(other)
                yield self._wrong_operand(other, event)
        if finished and self.doubt is None and len(self._strays) <= _MOST_STRAYS:
            for event in self._expected:
                if event.partner is None and event not in explained:
                    yield Difference(Kind.LOST_EFFECT, f"{event} no longer runs", before=event.op)

    def _wrong_operand(self, expected: Event, found: Event) -> Difference:
        for position, pair in enumerate(zip(expected.operands, found.operands, strict=False)):
            try:
                example = self._equality.counterexample(*pair)
            except CannotDecide:
                continue
            if example is not None:
                message = f"operand {position} of {found} differs: {example.values}"
                if self._names_terms:
                    message = f"in operand {position} of {found}, {self._equality.change(*pair)}"
                return Difference(Kind.VALUE, message, expected.op, found.op, example.input)
        guards = zip(expected.context.scope.guard, found.context.scope.guard, strict=False)
        changes = [self._equality.change(*pair) for pair in guards if pair[0] is not pair[1]]
        message = f"runs under another condition: {changes[0]}" if changes else "has other operands"
        return Difference(Kind.VALUE, f"{found} {message}", expected.op, found.op)


def _kind(event: Event) -> Hashable:
    return event.kind, event.context.scope.trips


def _inputs(event: Event) -> tuple[Term, ...]:
    """The operands, and the condition under which the event happens."""
    return event.operands + event.context.scope.guard


def _keeps_order(event: Event) -> bool:
    """Whether it must stay in order with those like it, on whichever side they run."""
    kinds = ("Variable", "LookupTable", "DatasetIterator")
    stores = any(access.writes and access.kind in kinds for access in accesses(event) or ())
    return stores or "PyFunc" in event.step.name


def _may_be_marked(event: Event) -> bool:
    """Whether marking would take an event of the first program from the device to the host."""
    at = event.context
    return at.side == DEVICE and not at.in_callee and (event.step.host_only or at.may_move)


def _unpaired(queue: deque[Event] | None) -> Iterator[Event]:
    while queue and queue[0].partner is not None:
        queue.popleft()
    return (event for event in queue or () if event.partner is None)
