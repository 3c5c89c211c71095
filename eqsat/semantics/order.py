"""Whether the second program keeps the orders that the first one has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set

from eqsat.ir import types
from eqsat.semantics.footprints import Access, accesses
from eqsat.semantics.program import Program, is_token
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import Term
from eqsat.semantics.trace import DEVICE, HOST, Event, Passage, Trace

EMBEDDING_OPS = frozenset(
    {
        "tf.EnqueueTPUEmbeddingArbitraryTensorBatch",
        "tf.EnqueueTPUEmbeddingRaggedTensorBatch",
        "tf.EnqueueTPUEmbeddingSparseTensorBatch",
        "tf.RecvTPUEmbeddingActivations",
        "tf.SendTPUEmbeddingGradients",
    }
)
"""Head and tail extraction may move these past anything, and anything past these."""

_Entry = tuple[Event, Event, list[Access] | None]
"""An event of the first program, its partner, and what it touches."""


def reordered_effects(first: Trace, second: Program, strict: bool) -> Iterator[Difference]:
    entries = [(event, event.partner, accesses(event)) for event in first.events if event.partner]
    entries = [entry for entry in entries if entry[2] != []]
    groups = [[entry for entry in entries if entry[0].step.name not in EMBEDDING_OPS]]
    if len(groups[0]) < len(entries):
        groups.append([entry for entry in entries if not entry[1].context.around])
    for group in groups:
        for core in dict.fromkeys((old.context.mesh, old.context.core) for old, _, _ in group):
            lane = [
                entry for entry in group if (entry[0].context.mesh, entry[0].context.core) == core
            ]
            for side in (HOST, DEVICE):
                same = (e for e in lane if e[1].context.side == side or e[0].context.around)
                yield from _violations(same, Kind.ORDER, second)
            if strict:
                yield from _violations(lane, Kind.ORDER, second)
            else:
                yield from _violations(map(_variables_only, lane), Kind.RACE, second)


def _variables_only(entry: _Entry) -> _Entry:
    return entry[0], entry[1], [access for access in entry[2] or () if access.is_variable]


def _violations(entries: Iterable[_Entry], kind: Kind, second: Program) -> Iterator[Difference]:
    for (old_first, first, _), (old_next, following, _) in _conflicts(entries):
        if old_first.stamp.precedes(old_next.stamp) and not first.stamp.precedes(following.stamp):
            inverted = following.stamp.precedes(first.stamp)
            relation = "now runs before" if inverted else "no longer waits for"
            message = (
                f"{following} on the {following.context.side} {relation} "
                f"{first} on the {first.context.side} at {second.where(first.op)}"
            )
            if kind is Kind.RACE:
                message += ", and one of them writes a variable that the other uses"
            yield Difference(Kind.ORDER if inverted else kind, message, old_next.op, following.op)


def _conflicts(entries: Iterable[_Entry]) -> Iterator[tuple[_Entry, _Entry]]:
    """Pairs of events whose order matters. Every other such pair follows from a chain of these."""
    barrier: list[_Entry] = []
    since_barrier: list[_Entry] = []
    last_write: dict[Hashable, _Entry] = {}
    reads: dict[Hashable, list[_Entry]] = defaultdict(list)
    for entry in entries:
        touched = entry[2]
        earlier = []
        if touched is None:
            earlier = barrier + since_barrier
            barrier, since_barrier = [entry], []
        elif not all(access.is_channel for access in touched):
            earlier = barrier.copy()
            since_barrier.append(entry)
        for access in touched or ():
            if access.resource in last_write:
                earlier.append(last_write[access.resource])
            if access.writes:
                earlier += reads.pop(access.resource, ())
                last_write[access.resource] = entry
            else:
                reads[access.resource].append(entry)
        for each in earlier:
            yield each, entry


def unguarded_writes(first: Trace, program: Program) -> Iterator[Difference]:
    """Variable writes that took data from a `tf.CheckNumerics`, and no longer do."""
    checks = {event.check_number: event for event in first.events if event.check_number >= 0}
    for event in first.events:
        missing = event.checks & ~event.partner.checks if event.partner else 0
        if not missing or event.partner is None:
            continue
        if any(access.writes and access.is_variable for access in accesses(event) or ()):
            check = program.where(checks[missing.bit_length() - 1].op)
            message = f"{event} no longer waits for the tf.CheckNumerics at {check}"
            yield Difference(Kind.UNGUARDED_WRITE, message, event.op, event.partner.op)


def broken_chains(first: Trace, second: Trace, open_channels: Set[str]) -> Iterator[Difference]:
    """Transfers that were in order, and that no token path joins."""
    old = {passage.key: passage for passage in first.passages}
    new = {passage.key: passage for passage in second.passages}
    position = {key: index for index, key in enumerate(new)}
    makers = _makers(first)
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


def flatten(values: Sequence[Term]) -> list[Term]:
    """The values, with the elements of each tuple in its place."""
    found, stack = [], list(reversed(values))
    while stack:
        term = stack.pop()
        if term.head.name == "mhlo.tuple":
            stack += reversed(term.arguments)
        else:
            found.append(term)
    return found


def _tokens(values: Sequence[Term]) -> list[Term]:
    return [term for term in flatten(values) if is_token(term.head.type)]


def _makers(trace: Trace) -> dict[Term, Passage]:
    return {passage.token_out: passage for passage in trace.passages if passage.token_out}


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
