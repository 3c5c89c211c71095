"""Both programs run along one path, and what differs between the two runs."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from itertools import islice

from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation
from eqsat.semantics import dtensor, order
from eqsat.semantics.equality import Equality
from eqsat.semantics.failures import changed_failures
from eqsat.semantics.induction import Induction
from eqsat.semantics.interpreter import Interpreter, OutOfSteps, Question
from eqsat.semantics.matching import Matcher, Policy, Recorder
from eqsat.semantics.paths import Path, Route, describe
from eqsat.semantics.placement import misplaced
from eqsat.semantics.program import is_token
from eqsat.semantics.progress import MOST_QUEUED
from eqsat.semantics.results import CannotDecide, Difference, Kind
from eqsat.semantics.terms import AFTER, Term, Terms
from eqsat.semantics.trace import Trace

_MOST_OF_A_KIND = 20
_SHOWN_DECISIONS = 12
_BY_VALUES = (Kind.VALUE, Kind.FAILURE)
_BY_PAIRING = (*_BY_VALUES, Kind.ORDER, Kind.RACE, Kind.UNGUARDED_WRITE, Kind.PLACEMENT)
_BY_TRIPS = (*_BY_VALUES, Kind.LOST_EFFECT, Kind.EXTRA_EFFECT)


class Comparison:
    def __init__(self, question: Question, route: Route, policy: Policy) -> None:
        self.question = question
        self.differences: list[Difference] = []
        self.undecided: list[str] = []
        self.lasting: list[str] = []
        """The doubts that single paths cannot clear."""
        self.source_fault = ""
        """Why the first program itself goes wrong on this path, so that nothing is asked."""
        self.steps = 0
        self.is_partial = False
        """The terms were compared, but some question of order is left to single paths."""
        self.overruns: list[int] = []
        """After how many trips without a wait each such host loop has queued too much."""
        self.alternatives: list[Policy] = []
        self.is_truncated = False
        """There are more ways to pair the events than `alternatives` holds."""
        self._policy = policy
        self._classes: dict[Hashable, int] = {}
        while not self._run(route):
            if self.steps > 4 * question.limits.steps:
                raise OutOfSteps(f"comparing the loops takes more than {self.steps:,} steps")

    def _run(self, route: Route) -> bool:
        """Says whether the run's assumptions about loops held. Raises `CannotDecide`."""
        question = self.question
        self._terms = Terms()
        # A search that fails in the run of all paths is made again on single paths.
        budget = question.limits.bytes // (8 if route.script is None else 1)
        equality = self.equality = Equality(self._terms, budget, question.seed)
        self.path = Path(route, equality)
        induction = Induction(equality, self._classes) if route.script is None else None
        self.path.induction = induction
        old, new = (each.functions[question.function] for each in (question.first, question.second))
        arguments = self._arguments(old)
        first = Interpreter(question, self.path, Recorder(self._terms).observe).run(arguments)
        self.steps += first.steps
        fatal = [fault for fault in first.faults if fault.kind in (Kind.DEADLOCK, Kind.LEFTOVER)]
        if fatal:
            self.source_fault = fatal[0].message
            return True
        if induction:
            induction.learn(first)
        self._terms.builder = AFTER
        matcher = Matcher(first.events, equality, self._policy, induction is not None)
        added = [self._terms.free(a.type, a.name) for a in new.body.arguments[len(arguments) :]]
        second = Interpreter(question, self.path, matcher.observe).run(arguments + added)
        self.steps += second.steps
        if induction and induction.split_classes():
            return False
        for found in self._compare(first, second, matcher):
            self.differences += islice(found, _MOST_OF_A_KIND)
        if self.differences and (first.cuts - second.cuts or (second.cuts and not first.cuts)):
            self._doubt_all(_BY_TRIPS, "a loop was cut short, and in what ran")
        if matcher.doubt is not None:
            event, reason = matcher.doubt
            self._doubt(event.op, f"in the operands of {event}, {reason}")
        if self.differences:
            self.alternatives = list(islice(matcher.alternatives(), _MOST_OF_A_KIND))
            self.is_truncated = matcher.is_truncated or len(self.alternatives) == _MOST_OF_A_KIND
            if not self._policy.by_value and any(d.kind is Kind.ORDER for d in self.differences):
                self.alternatives.append(self._policy._replace(by_value=True))
        return True

    def _doubt(self, op: Operation | None, reason: str, lasts: bool = False) -> None:
        second = self.question.second
        where = second.where(op or second.functions[self.question.function])
        self.undecided.append(f"{where}: {reason}")
        self.lasting += self.undecided[-1:] * lasts

    def _arguments(self, function: Operation) -> list[Term]:
        aliases: dict[int, Term] = {}
        terms = []
        listed = zip(function.body.arguments, dtensor.argument_attributes(function), strict=False)
        for position, (value, attributes) in enumerate(listed):
            label = value.name or f"argument {position}"
            term = self._terms.free(dtensor.whole_type(value, attributes), label)
            alias = as_int(attributes.get("tf._resource_arg_unique_id"))
            terms.append(term if alias is None else aliases.setdefault(alias, term))
        return terms

    def _compare(
        self, first: Trace, second: Trace, matcher: Matcher
    ) -> Iterator[Iterator[Difference]]:
        question = self.question
        inherited = {fault.message for fault in first.faults}
        yield (fault for fault in second.faults if fault.message not in inherited)
        yield matcher.differences(second.finished)
        if matcher.doubt is not None:
            return
        if second.finished:
            yield self._results(first, second)
            if not self.differences:
                yield changed_failures(first, second, self.equality, self._doubt)
        if induction := self.path.induction:
            yield induction.differences(first, second) if second.finished else iter(())
            has_tokens = any(each.token_in for each in (*first.passages, *second.passages))
            self.is_partial = induction.is_partial or (has_tokens and induction.has_scopes)
            for loop in second.loops:
                # It waits for the device on some trips only, which may be too few.
                if loop.receives and loop.varies and loop.growth:
                    self.overruns.append(int(MOST_QUEUED // loop.growth) + 2)
        yield order.reordered_effects(first, question.second, question.strict_order)
        yield order.unguarded_loops(first, second, question.second, self.equality)
        if question.follows_checks:
            yield order.unguarded_writes(first, question.first)
        if second.passages and not self.is_partial:
            yield order.broken_chains(first, second, question.open_channels)
        yield misplaced(first, second, (question.first, question.second), question.same_side)
        if not self.differences:
            yield order.false_claims(first, second, self.equality)

    def _results(self, first: Trace, second: Trace) -> Iterator[Difference]:
        question = self.question
        programs = question.first, question.second
        old, new = (each.functions[question.function].body.operations[-1] for each in programs)
        expected, found = (
            [term for term in trace.results if not is_token(term.head.type)]
            for trace in (first, second)
        )
        if len(expected) != len(found):
            message = f"@{question.function} has {len(found)} results, and had {len(expected)}"
            yield Difference(Kind.SIGNATURE, message, old, new)
            return
        for position, pair in enumerate(zip(expected, found, strict=True)):
            if self.differences and self.equality.is_spent:
                return
            subject = f"result {position} of @{question.function}"
            try:
                example = self.equality.counterexample(*pair)
            except CannotDecide as reason:
                self._doubt(new, f"in {subject}, {reason}")
                continue
            if example is not None:
                makers = _maker(first, pair[0]) or old, _maker(second, pair[1]) or new
                message = f"{subject} differs: {example.values}"
                if self.path.induction:
                    message = f"in {subject}, {self.equality.change(*pair)}"
                yield Difference(Kind.VALUE, message, *makers, example.input)

    def doubt_pairing(self) -> None:
        """Drops what a pairing that was not tried might mend."""
        is_new = any(each.in_second_only for each in self.path.decisions)
        reason = "effects that look alike can be paired in more ways than were tried"
        self._doubt_all([*Kind] if is_new else _BY_PAIRING, f"{reason}, and in the closest")

    def _doubt_all(self, kinds: Collection[Kind], reason: str) -> None:
        kept = [each for each in self.differences if each.kind not in kinds]
        if not kept:
            self._doubt(self.differences[0].after, f"{reason} {self.differences[0].message}")
        self.differences = kept

    def confirm(self) -> None:
        """Keeps the differences only if some input takes this path, and says which."""
        decisions, question = self.path.decisions, self.question
        found, self.differences = self.differences, []
        if not found or self.path.contradicts_itself():
            return
        try:
            witness = self.equality.witness() if decisions else ()
        except CannotDecide as reason:
            newest = max(decisions, key=lambda each: each.in_second_only)
            test = self._terms.show(newest.term)
            message = f"on a path that depends on {test}, {found[0].message}, but {reason}"
            self._doubt(found[0].after, message)
            return
        if witness is None:
            return
        lines = [
            describe(
                each,
                (question.second if each.in_second_only else question.first).where(each.site[0]),
            )
            for each in decisions[:_SHOWN_DECISIONS]
        ]
        if len(decisions) > len(lines):
            lines.append(f"... and {len(decisions) - len(lines)} more conditions")
        for each in found:
            named = {line.partition(" = ")[0] for line in each.input}
            rest = (line for line in witness if line.partition(" = ")[0] not in named)
            self.differences.append(each._replace(input=(*lines, *each.input, *rest)))


def _maker(trace: Trace, term: Term) -> Operation | None:
    return next((side[term][0].op for side in trace.computed.values() if term in side), None)
