"""Both programs run along one path, and what differs between the two runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation
from eqsat.semantics import dtensor, order
from eqsat.semantics.equality import Equality
from eqsat.semantics.interpreter import Interpreter, Setting
from eqsat.semantics.matching import Matcher, Policy, Recorder
from eqsat.semantics.paths import Path, describe
from eqsat.semantics.placement import misplaced
from eqsat.semantics.program import Program, is_token
from eqsat.semantics.results import CannotDecide, Difference, Kind
from eqsat.semantics.terms import AFTER, FREE, Term, Terms
from eqsat.semantics.trace import Trace

_MOST_OF_A_KIND = 20
_SHOWN_DECISIONS = 12


class Question(NamedTuple):
    """Whether one function means the same in two programs."""

    first: Program
    second: Program
    function: str
    setting: Setting
    strict_order: bool
    same_side: bool
    seed: int


class Comparison:
    def __init__(
        self, question: Question, script: Sequence[int], taken: Counter[Hashable], policy: Policy
    ) -> None:
        self.question = question
        self.differences: list[Difference] = []
        self.undecided: list[str] = []
        self.source_fault = ""
        """Why the first program itself goes wrong on this path, so that nothing is asked."""
        self.steps = 0
        self.is_spent = False
        self.lacks_witness = False
        """A difference was dropped, because no input was found that takes this path."""
        self.alternatives: list[Policy] = []
        self._terms = Terms()
        self._equality = Equality(self._terms, question.setting.limits.bytes, question.seed)
        self._policy = policy
        self.path = Path(script, taken, self._equality)

    def run(self) -> None:
        """Raises `CannotDecide` if either program cannot be run."""
        question, equality = self.question, self._equality
        old, new = (each.functions[question.function] for each in (question.first, question.second))
        arguments = self._arguments(old)
        observe = Recorder(self._terms).observe
        machine = Interpreter(question.first, question.setting, equality, self.path, observe)
        first = machine.run(old, arguments)
        self.steps = first.steps
        fatal = [fault for fault in first.faults if fault.kind in (Kind.DEADLOCK, Kind.LEFTOVER)]
        if fatal:
            self.source_fault = fatal[0].message
            return
        self._terms.builder = AFTER
        matcher = Matcher(first.events, equality, self._policy)
        machine = Interpreter(
            question.second, question.setting, equality, self.path, matcher.observe
        )
        added = new.body.arguments[len(arguments) :]
        second = machine.run(new, [*arguments, *(self._terms.free(a.type, a.name) for a in added)])
        self.steps += second.steps
        for found in self._compare(first, second, matcher):
            self.differences += islice(found, _MOST_OF_A_KIND)
        if matcher.doubt is not None:
            event, reason = matcher.doubt
            where = question.second.where(event.op)
            self.undecided.append(f"{where}: the operands of {event} have changed, and {reason}")
        self.undecided += self._other_trip_counts(first, second)
        self.is_spent = equality.is_spent
        if self.differences and not self.is_spent:
            self.alternatives = list(islice(matcher.alternatives(), _MOST_OF_A_KIND))
            if not self._policy.by_value and any(d.kind is Kind.ORDER for d in self.differences):
                self.alternatives.append(self._policy._replace(by_value=True))

    def _other_trip_counts(self, first: Trace, second: Trace) -> Iterator[str]:
        """Stopping every long loop at one limit must not hide that their ends differ."""
        for trips, op in second.cut_loops.items():
            if trips not in first.cut_loops:
                yield (
                    f"{self.question.second.where(op)}: this loop seems to make {trips:,} trips, "
                    "as none of the first program does; a higher limit on trips would tell"
                )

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
        yield order.reordered_effects(first, question.second, question.strict_order)
        yield order.unguarded_loops(first, second, question.second, self._equality)
        if question.setting.follows_checks:
            yield order.unguarded_writes(first, question.first)
        if second.passages:
            yield order.broken_chains(first, second, question.setting.open_channels)
        yield misplaced(first, second, (question.first, question.second), question.same_side)

    def _results(self, first: Trace, second: Trace) -> Iterator[Difference]:
        question = self.question
        programs = question.first, question.second
        old, new = (each.functions[question.function].body.operations[-1] for each in programs)
        expected, found = (
            [term for term in order.flatten(trace.results) if not is_token(term.head.type)]
            for trace in (first, second)
        )
        if len(expected) != len(found):
            message = f"@{question.function} has {len(found)} results, and had {len(expected)}"
            yield Difference(Kind.SIGNATURE, message, old, new)
            return
        for position, pair in enumerate(zip(expected, found, strict=True)):
            subject = f"result {position} of @{question.function}"
            try:
                example = self._equality.counterexample(*pair)
            except CannotDecide as reason:
                self.undecided.append(
                    f"{question.second.where(new)}: {subject} has changed, and {reason}"
                )
                continue
            if example is not None:
                makers = _maker(first, pair[0]) or old, _maker(second, pair[1]) or new
                yield Difference(
                    Kind.VALUE, f"{subject} differs: {example.values}", *makers, example.input
                )

    def confirm(self) -> None:
        """Keeps the differences only if some input can take this path, and says which."""
        decisions, question = self.path.decisions, self.question
        if self.path.contradicts_itself():
            self.differences = []
            return
        witness: tuple[str, ...] | None = ()
        # A condition that only the second program has may depend on those of the first.
        new = [each for each in decisions if each.in_second_only and each.term.head.name != FREE]
        if new:
            try:
                witness = self._equality.evaluator.witness()
            except CannotDecide:
                witness = None
        if witness is None:
            self.lacks_witness = True
            where = question.second.where(new[0].site[0])
            self.undecided.append(
                f"{where}: this condition is new, and no input was found for the path on which "
                f"{self.differences[0].message}"
            )
            self.differences = []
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
        self.differences = [
            d._replace(input=(*lines, *(d.input or witness))) for d in self.differences
        ]


def _maker(trace: Trace, term: Term) -> Operation | None:
    return next((side[term][0].op for side in trace.computed.values() if term in side), None)
