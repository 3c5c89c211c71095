"""Whether the second program keeps the orders that the first one has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from enum import Enum, auto
from functools import partial

from eqsat.ir import types
from eqsat.semantics.equality import Equality
from eqsat.semantics.executor import Conflicts, Locks, precede
from eqsat.semantics.footprints import ANYTHING, accesses, given, handles, locks
from eqsat.semantics.program import ASSERT, Program, is_token
from eqsat.semantics.progress import LoopRun
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import Term
from eqsat.semantics.trace import DEVICE, HOST, Event, Passage, Trace

_TRANSIENT = re.compile(r"RandomGenerator|\w+ReduceOrdering|Stack|TensorArray|Send|Recv")
"""Resources that leave nothing behind for anyone outside the program to see."""

_Pair = tuple[Event, Event]
"""An event of the first program, and its partner."""


class _Role(Enum):
    """What an effect does that another could notice."""

    LOG = auto()
    ASSERTION = auto()
    STORE = auto()
    PASSIVE = auto()
    """It reads, draws a random number or takes part in a collective."""
    UNKNOWN = auto()
    """It is neither declared nor registered as stateful, so nobody knows what it does."""


def _role(event: Event, program: Program) -> _Role:
    name, traits, touched = event.step.name, event.step.traits, accesses(event)
    if "assertion" in traits:
        return _Role.ASSERTION
    if "log" in traits or any(access.kind == "Summary" for access in touched or ()):
        return _Role.LOG
    if touched is None and "stores-nothing" in traits:
        return _Role.PASSIVE
    if touched is None:
        is_known = program.table.is_stateful(name) or name in program.table.declared
        return _Role.STORE if is_known else _Role.UNKNOWN
    stores = any(access.writes and not _TRANSIENT.fullmatch(access.kind) for access in touched)
    return _Role.STORE if stores else _Role.PASSIVE


def _all_locks(old: Event, new: Event) -> Locks:
    return locks(accesses(old))


def _dependent_locks(old: Event, new: Event, program: Program) -> Locks:
    """Locks that conflict unless two effects are independent.

    The asserts of one side are in order anyway, so they can write a resource that stores read.
    """
    role, touched = _role(old, program), accesses(old)
    if role is _Role.ASSERTION:
        return {(ASSERT, new.context.side): True}
    found = dict(locks(given(old, handles(old.op)) if touched is None else touched))
    if role is _Role.STORE and touched is None:
        found[ANYTHING] = True
    if role is _Role.STORE:
        found.update({(ASSERT, HOST): False, (ASSERT, DEVICE): False})
    elif role is _Role.PASSIVE:
        found.setdefault(ANYTHING, False)
    else:
        found.pop(ANYTHING, None)
    return found


def reordered_effects(first: Trace, second: Program, strict: bool) -> Iterator[Difference]:
    pairs = [(old, old.partner) for old in first.events if old.partner and accesses(old) != []]
    # Head and tail extraction may move the embedding ops past anything, and anything past them.
    groups = [[pair for pair in pairs if "embedding" not in pair[0].step.traits]]
    if len(groups[0]) < len(pairs):
        groups.append([pair for pair in pairs if not pair[1].context.around])
    for group in groups:
        lanes: dict[Hashable, list[_Pair]] = defaultdict(list)
        for old, new in group:
            lanes[old.context.mesh, old.context.core].append((old, new))
        for lane in lanes.values():
            for side in (HOST, DEVICE):
                same = (p for p in lane if p[1].context.side == side or p[0].context.around)
                yield from _violations(same, _all_locks, second)
            yield from _violations(lane, partial(_dependent_locks, program=second), second)
            if strict:
                yield from _violations(lane, _all_locks, second)


def _violations(
    pairs: Iterable[_Pair], locks_of: Callable[[Event, Event], Locks], second: Program
) -> Iterator[Difference]:
    conflicts: Conflicts[_Pair] = Conflicts()
    edges: list[tuple[_Pair, _Pair]] = []
    for pair in pairs:
        held = locks_of(*pair)
        edges += [(earlier, pair) for earlier in dict.fromkeys(conflicts.before(held))]
        conflicts.record(held, pair, partial(_outlasts, pair[0]))
    kept = precede([(earlier[1].moment, later[1].moment) for earlier, later in edges])
    edges = [edge for edge, is_kept in zip(edges, kept, strict=True) if not is_kept]
    had = precede([(earlier[0].moment, later[0].moment) for earlier, later in edges])
    for ((old_first, first), (old_next, following)), was_kept in zip(edges, had, strict=True):
        if not was_kept:
            continue
        (inverted,) = precede([(following.moment, first.moment)])
        relation = "now runs before" if inverted else "no longer waits for"
        message = (
            f"{following} on the {following.context.side} {relation} "
            f"{first} on the {first.context.side} at {second.where(first.op)}"
        )
        races = not inverted and _variables(old_first) & _variables(old_next)
        if races:
            message += ", and one of them writes a variable that the other uses"
        yield Difference(Kind.RACE if races else Kind.ORDER, message, old_next.op, following.op)


def _outlasts(event: Event, earlier: _Pair) -> bool:
    return not event.context.scope.encloses(earlier[0].context.scope)


def _variables(event: Event) -> set[Hashable]:
    return {access.resource for access in accesses(event) or () if access.kind == "Variable"}


def unguarded_writes(first: Trace, program: Program) -> Iterator[Difference]:
    """Stores that took data from a `tf.CheckNumerics`, and no longer wait for it."""
    checks = {event.check_number: event for event in first.events if event.check_number >= 0}
    for event in first.events:
        missing = event.moment.checks & ~event.partner.moment.checks if event.partner else 0
        if missing and event.partner and _role(event, program) is _Role.STORE:
            check = program.where(checks[missing.bit_length() - 1].op)
            message = f"{event} no longer waits for the tf.CheckNumerics at {check}"
            yield Difference(Kind.UNGUARDED_WRITE, message, event.op, event.partner.op)


def unguarded_loops(
    first: Trace, second: Trace, program: Program, equality: Equality
) -> Iterator[Difference]:
    """Loops that may never end, and can now keep an assert before them from failing.

    The device's must wait for it. The executor cancels the host's, unless it waits for them.
    """
    asserts = [
        (old, old.partner) for old in first.events if old.step.name == ASSERT and old.partner
    ]
    latest: dict[Hashable, _Pair] = {}
    guards: list[tuple[_Pair, LoopRun, LoopRun]] = []
    partners = _paired_loops(first, second) if asserts else {}
    asserts.reverse()
    for loop in first.loops:
        while asserts and asserts[-1][0].moment.number <= loop.start.number:
            pair = asserts.pop()
            latest[pair[1].context.side, pair[0].context.scope] = pair
        if latest and loop in partners and loop.may_not_end(equality):
            guards += [(pair, loop, partners[loop]) for pair in latest.values()]
    had = precede([(pair[0].moment, old.start) for pair, old, _ in guards])
    has = precede([(pair[1].moment, new.start) for pair, _, new in guards])
    behind = precede([(new.start, pair[1].moment) for pair, _, new in guards])
    for ((_, guard), old, new), was, now, late in zip(guards, had, has, behind, strict=True):
        if was and not now and (late or new.side == DEVICE):
            relation = "no longer waits for" if new.side == DEVICE else "now holds up"
            message = (
                f"this loop may never end, and {relation} {guard} "
                f"on the {guard.context.side} at {program.where(guard.op)}"
            )
            yield Difference(Kind.ORDER, message, old.op, new.op)


def _paired_loops(first: Trace, second: Trace) -> dict[LoopRun, LoopRun]:
    """Loops are told apart by their first two tests, then by their side, then by their order."""
    groups: dict[Hashable, tuple[list[LoopRun], list[LoopRun]]] = defaultdict(lambda: ([], []))
    for position, trace in enumerate((first, second)):
        for loop in sorted(trace.loops, key=lambda loop: loop.side):
            if not loop.is_mirror:
                groups[tuple(test.oldest() for test in loop.tests[:2])][position].append(loop)
    alike = (group for group in groups.values() if len(group[0]) == len(group[1]))
    return {old: new for group in alike for old, new in zip(*group, strict=True)}


def false_claims(first: Trace, second: Trace, equality: Equality) -> Iterator[Difference]:
    """Effects and transfers under a claim to be stateless that the first program does not make."""
    ops = [
        new.op
        for new in second.events
        if new.context.stateless and new.partner and not new.partner.context.stateless
    ]
    for claim, op in second.claims.items():
        if op and claim not in first.claims:
            alike = [each for each in first.claims if each.head is claim.head]
            ops += [] if any(equality.equal(each, claim) for each in alike[:8]) else [op]
    for op in ops:
        message = f"{op.name} is now in an op that claims to be stateless, so it may be dropped"
        yield Difference(Kind.LOST_EFFECT, message, after=op)


def broken_chains(first: Trace, second: Trace, open_channels: Set[str]) -> Iterator[Difference]:
    """Transfers that were in order, and that no token path joins."""
    old = {passage.key: passage for passage in first.passages}
    new = {passage.key: passage for passage in second.passages}
    position = {key: index for index, key in enumerate(new)}
    makers = {passage.token_out: passage for passage in first.passages if passage.token_out}
    settled = set()
    for passage in second.passages:
        source = old.get(passage.key)
        reference = source or passage
        requirement = passage.token_in, reference.token_in, id(reference.follows)
        if passage.token_in is not None and requirement in settled:
            continue
        settled.add(requirement)
        before = (
            _nearest(source.token_in, makers) if source and source.token_in else reference.follows
        )
        required = [new[each.key] for each in before if each.key in new]
        if passage.token_in is not None:
            kind, missing = Kind.TOKEN_CHAIN, _unreached(passage.token_in, required)
        else:
            late = (each for each in required if position[each.key] > position[passage.key])
            outside = (each for each in late if {each.key[1], passage.key[1]} <= open_channels)
            kind, missing = Kind.ORDER, next(outside, None)
        if missing is not None:
            message = (
                f"the transfer on '{passage.key[1]}' does not wait for that on '{missing.key[1]}'"
            )
            yield Difference(kind, message, source.op if source else None, passage.op)
    for was, now in zip(_tokens(first.results), _tokens(second.results), strict=False):
        required = [new[each.key] for each in _nearest(was, makers) if each.key in new]
        if missing := _unreached(now, required):
            message = f"the returned token does not wait for the transfer on '{missing.key[1]}'"
            yield Difference(Kind.TOKEN_CHAIN, message, old[missing.key].op, missing.op)


def _tokens(values: Sequence[Term]) -> list[Term]:
    return [term for term in values if is_token(term.head.type)]


def _ancestry(token: Term, stop: Set[Term], oldest: int = 0) -> Iterator[Term]:
    """The tokens that `token` follows, itself included, not looking behind those in `stop`."""
    seen, stack = {token}, [token]
    while stack:
        term = stack.pop()
        yield term
        for each in () if term in stop else term.arguments:
            carries = is_token(each.head.type) or types.as_tuple(each.head.type) is not None
            if carries and each.number >= oldest and each not in seen:
                seen.add(each)
                stack.append(each)


def _nearest(token: Term, makers: dict[Term, Passage]) -> list[Passage]:
    return [makers[term] for term in _ancestry(token, makers.keys()) if term in makers]


def _unreached(token: Term, required: list[Passage]) -> Passage | None:
    wanted = {passage.token_out: passage for passage in required if passage.token_out}
    if wanted:
        for term in _ancestry(token, frozenset(), min(each.number for each in wanted)):
            wanted.pop(term, None)
    return next(iter(wanted.values()), None)
