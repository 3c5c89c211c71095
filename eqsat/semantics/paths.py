"""Choosing the outcomes of predicates that no constant settles, the same way in both programs."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from eqsat.ir.core import Operation
from eqsat.semantics.equality import Equality
from eqsat.semantics.terms import AFTER, Term, head

if TYPE_CHECKING:
    from eqsat.semantics.induction import Induction

BOOLEAN = (1, 0)
_MOST_TWINS = 8


class Decision(NamedTuple):
    site: tuple[Operation, int]
    """The op, and for a loop the iteration."""
    options: Sequence[int]
    outcome: int
    in_second_only: bool
    term: Term
    is_free: bool


class Route(NamedTuple):
    """Which way a run goes."""

    script: Sequence[int] | None
    """The outcomes of the first decisions. `None` for the run that stands for all paths."""
    taken: Counter[Hashable]
    stays_in_loops: bool = False


class Path:
    """Follows a script of outcomes, and after its end takes those that were taken least."""

    def __init__(self, route: Route, equality: Equality) -> None:
        self.equality = equality
        self.gaps: dict[str, None] = {}
        """What the runs left unexplored."""
        self.decisions: list[Decision] = []
        self.induction: Induction | None = None
        """Set for the run that stands for all paths, in which only constants settle a branch."""
        self.recursive: set[str] = set()
        """The functions whose calls of themselves were not followed."""
        self._has_derived = False
        self._route = route
        self._taken_here: Counter[Hashable] = Counter()
        self._unmet: dict[Term, int] = {}
        """The first program's decisions that the second has not come to yet."""
        self._met: dict[Term, int] = {}
        """Those that it has. The other side may yet compute one again, in its own way."""

    def decide(
        self,
        term: Term,
        options: Sequence[int],
        op: Operation,
        iteration: int = 0,
        forced: int | None = None,
    ) -> int:
        """An outcome that is `forced` is the only one to be tried."""
        in_second = self.equality.terms.builder == AFTER
        if in_second and term in self._unmet:
            self._met[term] = self._unmet.pop(term)
        outcome = self.equality.scalar(term)
        if outcome is not None:
            self._has_derived |= not term.closed and term not in self.equality.pins
            return outcome
        outcome = self._twin_outcome(term, options) if in_second else None
        if outcome is None:
            site = op, iteration
            outcome = self._choose(site, options) if forced is None else forced
            self.decisions.append(Decision(site, options, outcome, in_second, term, forced is None))
        if not in_second:
            self._unmet[term] = outcome
        self.equality.pins[term] = outcome
        return outcome

    @property
    def is_general(self) -> bool:
        """The lowest and highest index of a case stand for all beyond them, unless looked into."""
        looked = self._has_derived or self.equality.sampled
        cases = (each for each in self.decisions if each.options is not BOOLEAN)
        return not (looked and any(each.outcome in each.options[-2:] for each in cases))

    def _choose(self, site: tuple[Operation, int], options: Sequence[int]) -> int:
        (script, taken, stays_in_loops), position = self._route, len(self.decisions)
        if script and position < len(script) and script[position] in options:
            outcome = script[position]
        elif stays_in_loops and "while" in site[0].name.lower():
            outcome = 1
        else:
            outcome = min(options, key=lambda o: taken[site, o] + self._taken_here[site, o])
        self._taken_here[site, outcome] += 1
        return outcome

    def _twin_outcome(self, term: Term, options: Sequence[int]) -> int | None:
        """The outcome of a predicate of the first program that this one rewrites or negates."""
        equality = self.equality
        unmet = islice(self._unmet.items(), _MOST_TWINS)
        for other, outcome in [*unmet, *islice(self._met.items(), 2 * _MOST_TWINS)]:
            forms = [(term, outcome)]
            if options is BOOLEAN:
                negation = equality.terms.apply(head("tf.LogicalNot", term.head.type), (term,))
                forms.append((negation, 1 - outcome))
            # With its pin in place, `other` would be compared as a constant.
            del equality.pins[other]
            found = next((value for form, value in forms if equality.equal(other, form)), None)
            equality.pins[other] = outcome
            if found is not None:
                self._unmet.pop(other, None)
                self._met.pop(other, None)
                return found
        return None

    def contradicts_itself(self) -> bool:
        """Whether one outcome rules out another, as `i = 1` does `i == 0`."""
        return any(
            decision.term.arguments
            and self.equality.evaluator.scalar(decision.term) not in (None, decision.outcome)
            for decision in self.decisions
        )


class Explorer:
    """Hands out scripts: first those that take a branch not yet taken, then other combinations."""

    def __init__(self, most_paths: int) -> None:
        self.taken: Counter[Hashable] = Counter()
        self._most_paths = most_paths
        self._count = 0
        self._novel: deque[tuple[list[Decision], int, int]] = deque()
        self._others: deque[tuple[list[Decision], int, int]] = deque()

    @property
    def exhausted(self) -> bool:
        return not self._novel and not self._others

    def record(self, script: Sequence[int], decisions: list[Decision]) -> None:
        self._count += 1
        self.taken.update((decision.site, decision.outcome) for decision in decisions)
        for position in range(len(script), len(decisions)):
            decision = decisions[position]
            others = (option for option in decision.options if option != decision.outcome)
            self._novel.extend((decisions, position, each) for each in others if decision.is_free)

    def next_script(self) -> list[int] | None:
        while self._novel and self._count < 16 * self._most_paths:
            decisions, position, option = branch = self._novel.popleft()
            if not self.taken[decisions[position].site, option]:
                return _script(*branch)
            # Where the second program has a condition of its own, the two are likeliest to part.
            is_new = decisions[position].in_second_only
            (self._others.appendleft if is_new else self._others.append)(branch)
        if self._others and self._count < self._most_paths:
            return _script(*self._others.popleft())
        return None


def _script(decisions: list[Decision], position: int, option: int) -> list[int]:
    return [*(decision.outcome for decision in decisions[:position]), option]


def describe(decision: Decision, where: str) -> str:
    op, iteration = decision.site
    if decision.options is not BOOLEAN:
        return f"the index of {op.name} at {where} is {decision.outcome}"
    when = f" after {iteration} trips" if "while" in op.name.lower() else ""
    return f"the condition of {op.name} at {where} is {str(bool(decision.outcome)).lower()}{when}"
