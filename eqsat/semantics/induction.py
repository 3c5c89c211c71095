"""One run that stands for every path, trip and replica.

A branch runs all its regions, each in a scope of its own. A loop runs a trip on variables, and a
second from where that one ends, which shows the order between trips. A variable is named by its
first value and a class. All start in one class, that of values which never change, and a class is
split until its members, in whichever loop, thread or program, also agree on their next value.
By induction they are then equal on every trip.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from eqsat.ir import types
from eqsat.ir.core import Operation
from eqsat.semantics.equality import Equality
from eqsat.semantics.executor import Moment
from eqsat.semantics.program import is_token
from eqsat.semantics.progress import count
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.scopes import Scope
from eqsat.semantics.terms import AFTER, BEFORE, CHOICE, TRUTH, VARIABLE, Term, head
from eqsat.semantics.threads import Datum, Task
from eqsat.semantics.trace import Context, Trace

if TYPE_CHECKING:
    from eqsat.semantics.control import Body, Site


class Induction:
    """The branches and loops of one run of both programs."""

    def __init__(self, equality: Equality, classes: dict[Hashable, int]) -> None:
        self.is_partial = False
        """A handle depends on the path."""
        self.has_scopes = False
        self._equality = equality
        self._terms = equality.terms
        self._classes = classes
        self._runs: Counter[Hashable] = Counter()
        self._trips: dict[tuple[int, ...], Term] = {}
        self._members: dict[Term, list[tuple[Hashable, Term, int]]] = defaultdict(list)
        """The carried values that each variable stands for, with their next value and program."""
        self._bodies: dict[int, list[Scope]] = {BEFORE: [], AFTER: []}
        self.checks_in: dict[Hashable, int] = defaultdict(int)

    def learn(self, first: Trace) -> None:
        for event in first.events:
            for scope in event.context.scope.outwards() if event.check_number >= 0 else ():
                self.checks_in[scope.key] |= 1 << event.check_number

    def branch(
        self, site: Site, selector: Term, runs: Sequence[Callable[[Context], Task]], at: Context
    ) -> Task:
        terms, outer = self._terms, at.scope
        tests = [selector]
        if types.element_type(selector.head.type) != "i1":
            indices = (terms.constant(index, "tensor<i32>") for index in range(len(runs) - 1))
            tests = [terms.logic("Equal", selector, index) for index in indices]
        if not tests:
            return (yield from runs[0](at))
        either = functools.partial(terms.logic, "LogicalOr")
        rest = terms.logic("LogicalNot", functools.reduce(either, tests))
        ends, start = _Ends(self, site, at), at.graph.entry
        backlog = ends.backlog()
        for test, run in zip([*tests, rest], runs, strict=False):
            guard = terms.logic("LogicalAnd", *outer.guard, test) if outer.guard else test
            scope = Scope(outer, (guard,), outer.trips, outer.loops)
            at.graph.entry = start
            ends.restore(backlog)
            ends.add((yield run(at._replace(scope=scope))), [scope])

        def choose(*values: Term) -> Term:
            chosen = values[-1]
            for test, value in reversed(list(zip(tests, values, strict=False))):
                if value is not chosen:
                    self._note_handle(value)
                    chosen = terms.apply(head(CHOICE, value.head.type), (test, value, chosen))
            return chosen

        columns = zip(*ends.results, strict=False)
        return ends.merge([terms.map(choose, *(t for t, _ in each)) for each in columns])

    def loop(self, site: Site, condition: Body, body: Body, data: list[Datum], at: Context) -> Task:
        outer, run, apply = at.scope, at.loop, self._terms.apply
        assert run is not None
        # Only loops in first trips make a second one, or the work would double with each level.
        trips = 2 if all(each <= 1 for each in outer.trips) else 1
        scopes = [
            Scope(outer, outer.guard, (*outer.trips, part), (*outer.loops, run))
            for part in range(2 * trips + 1)
        ]
        self._bodies[self._terms.builder].append(scopes[1])
        members: list[tuple[Hashable, Term]] = []
        variables = self._variables(site.op, outer, data, members)
        ends, data = _Ends(self, site, at), variables
        nexts = []
        for trip in range(trips + 1):
            _, data = yield from site.test(condition, data, at._replace(scope=scopes[2 * trip]))
            ends.add(data, scopes[1 : 2 * trip + 1])
            if trip < trips:
                data = yield site.run(body, data, at._replace(scope=scopes[2 * trip + 1]))
            if trip == 0:
                nexts = [term for term, _ in data]
                leaves = self._terms.flatten(nexts)
                if len(leaves) != len(members) or len(ends.results[0]) != len(nexts):
                    raise site.machine.cannot_run(site.op, "its trips carry different values")
                for (key, variable), following in zip(members, leaves, strict=True):
                    if not is_token(variable.head.type):
                        self._members[variable].append((key, following, self._terms.builder))
        known = count(self._equality, *run.tests[:2])
        run.count = int(known.most) if known and known.is_exact else None
        counted = head(f"a count of {run.count} trips", TRUTH)
        trip_count = apply(counted, (self._trip(outer),))
        test = run.condition = run.tests[0] if run.count is None else trip_count

        def final(variable: Term, left: Term, following: Term) -> Term:
            if variable is left is following or is_token(left.head.type):
                return left
            return apply(head("a loop's result", left.head.type), (left, following, test))

        columns = zip(variables, ends.results[0], nexts, strict=True)
        results = [self._terms.map(final, start[0], left[0], step) for start, left, step in columns]
        return ends.merge(results, skip=1 if run.count else 0)

    def _trip(self, outer: Scope) -> Term:
        if outer.trips not in self._trips:
            self._trips[outer.trips] = self._terms.free("tensor<i64>", "the trip")
        return self._trips[outer.trips]

    def _variables(
        self, op: Operation, outer: Scope, data: list[Datum], members: list[tuple[Hashable, Term]]
    ) -> list[Datum]:
        place = self._terms.builder, op, outer.trips
        self._runs[place] += 1

        def variable(type: str, term: Term) -> Term:
            key = place, self._runs[place], len(members)
            if key in self._classes:
                self._note_handle(term)
                kind = head(VARIABLE, type or term.head.type, index=self._classes[key])
                term = self._terms.apply(kind, (term, self._trip(outer)))
            members.append((key, term))
            return term

        declared = ["" if types.as_tuple(each.type) else each.type for each in op.results]
        return [
            (self._terms.map(functools.partial(variable, type), term), ready)
            for (term, ready), type in zip(data, declared + [""] * len(data), strict=False)
        ]

    def _note_handle(self, term: Term) -> None:
        self.is_partial |= types.element_kind(term.head.type) == types.RESOURCE

    def replicated(self, values: Sequence[Term]) -> Term:
        """The value of whichever replica runs."""
        if len(set(values)) == 1:
            return values[0]
        return self._terms.apply(head("a replica's operand", values[0].head.type), tuple(values))

    def split_classes(self) -> bool:
        """Parts the members of each class that go different ways. Says whether any did."""
        split = False
        for variable, members in self._members.items():
            groups: dict[Term, list[Hashable]] = {}
            if variable.head.name != VARIABLE or members[0][0] not in self._classes:
                groups[variable] = []
            for key, following, builder in members:
                if following not in groups and builder == AFTER:
                    alike = (each for each in groups if self._equality.nearly_same(each, following))
                    following = next(alike, following)
                groups.setdefault(following, []).append(key)
            stays = all(key not in self._classes for key, _, _ in members)
            for following, keys in groups.items() if len(groups) > 1 else ():
                if not (stays and following is variable):
                    number = max(self._classes.values(), default=0) + 1
                    self._classes.update(dict.fromkeys(keys, number))
                    split = True
        return split

    def differences(self, first: Trace, second: Trace) -> Iterator[Difference]:
        """What the run took for granted: that like things happen under like conditions."""
        for event in second.events:
            if event.partner and (
                why := self._apart(event.partner.context.scope, event.context.scope)
            ):
                message = f"{event} runs under another condition: {why}"
                yield Difference(Kind.EXTRA_EFFECT, message, event.partner.op, event.op)
        for trace in (first, second):
            for sent, received, op in trace.deliveries:
                if why := self._apart(sent, received):
                    message = f"{op.name} and its sender run under other conditions: {why}"
                    places = (op, None) if trace is first else (None, op)
                    yield Difference(Kind.DEADLOCK, message, *places)
        old = [(step, at.scope) for step, at in first.collectives]
        for step, at in second.collectives if self.has_scopes else ():
            alike = (e for e in old if e[0].name == step.name and not self._apart(e[1], at.scope))
            if partner := next(alike, None):
                old.remove(partner)
            else:
                message = f"the collective {step.name} runs under another condition"
                yield Difference(Kind.EXTRA_EFFECT, message, after=step.op)
        for ours, theirs in ((BEFORE, AFTER), (AFTER, BEFORE)):
            known = {(each.trips, *each.conditions) for each in self._bodies[theirs]}
            for scope in self._bodies[ours]:
                if scope.loops[-1].count is not None or (scope.trips, *scope.conditions) in known:
                    continue
                if all(self._apart(scope, other) for other in self._bodies[theirs]):
                    op, test = scope.loops[-1].op, self._terms.show(scope.conditions[-1])
                    message = f"only one program has a loop on {test}, which may not end"
                    places = (op, None) if ours == BEFORE else (None, op)
                    yield Difference(Kind.DEADLOCK, message, *places)

    def _apart(self, first: Scope, second: Scope) -> str:
        """Why two scopes may not run equally often, if they may not."""
        if first.trips != second.trips or len(first.conditions) != len(second.conditions):
            return "they stand in other branches or loops"
        for pair in zip(first.conditions, second.conditions, strict=True):
            if not self._equality.equal(*pair):
                return self._equality.change(*pair)
        return ""


class _Ends:
    """The ways in which a branch or loop can end. Afterwards only what holds for all is known."""

    def __init__(self, induction: Induction, site: Site, at: Context) -> None:
        induction.has_scopes = True
        self.results: list[list[Datum]] = []
        self._checks_in = induction.checks_in
        self._is_second = site.machine.is_second
        self._graph, self._loops = at.graph, list(at.loop.nest() if at.loop else ())
        self._backlogs: list[list[float]] = []
        self._entries: list[Moment] = []
        self._ways: list[Sequence[Scope]] = []

    def add(self, results: list[Datum], scopes: Sequence[Scope]) -> None:
        """An end, and the scopes that run on the way to it."""
        self.results.append(results)
        self._entries.append(self._graph.entry)
        self._ways.append(scopes)
        self._backlogs.append(self.backlog())

    def backlog(self) -> list[float]:
        """The bytes that may be queued, for each loop round this place."""
        return [loop.queued for loop in self._loops]

    def restore(self, backlog: Iterable[float]) -> None:
        for loop, size in zip(self._loops, backlog, strict=True):
            loop.queued = size

    def merge(self, terms: list[Term], skip: int = 0) -> list[Datum]:
        """The first program is asked what it may wait for, and the second what it surely does."""
        keys = [{scope.key for scope in way} for way in self._ways[skip:]]
        skipped = [set().union(*keys) - each for each in keys]
        excused = [sum(self._checks_in[key] for key in each) for each in skipped]

        def merged(moments: Sequence[Moment]) -> Moment:
            if all(each is moments[0] for each in moments):
                return moments[0]
            moment = Moment(*moments)
            if self._is_second:
                moment.skipped = skipped
                for each, checks in zip(moments, excused, strict=True):
                    moment.checks &= each.checks | checks
            return moment

        self.restore(map(max, zip(*self._backlogs[skip:], strict=True)))
        self._graph.entry = merged(self._entries[skip:])
        columns = zip(terms, zip(*self.results[skip:], strict=False), strict=False)
        return [(term, merged([ready for _, ready in column])) for term, column in columns]
