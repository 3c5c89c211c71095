"""Whether two terms have the same value. NumPy is loaded only when their structure cannot say."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from eqsat.semantics.results import CannotDecide
from eqsat.semantics.terms import BOTH, CONSTANT, FREE, Term, Terms

if TYPE_CHECKING:
    from eqsat.semantics.evaluation import Counterexample, Evaluator

_LOCAL_HEIGHT = 4
"""How far above a mismatch a rewrite may still make up for it, before only the roots are tried."""


class Equality:
    """Compares the terms of one path, and remembers those found equal."""

    def __init__(self, terms: Terms, budget: int, seed: int) -> None:
        self.terms = terms
        self.pins: dict[Term, int] = {}
        """The outcome that this path assumes for each predicate and branch index."""
        self._budget = budget
        self._seed = seed
        self._mismatch_height: dict[tuple[Term, Term], int] = {}
        self._answers: dict[tuple[Term, Term], Counterexample] = {}

    @cached_property
    def evaluator(self) -> Evaluator:
        from eqsat.semantics.evaluation import Evaluator

        return Evaluator(self.terms, self.pins, self._budget, self._seed)

    @property
    def is_spent(self) -> bool:
        """Comparisons on this path have used the budget of bytes."""
        return "evaluator" in vars(self) and self.evaluator.spent > self._budget

    def scalar(self, term: Term) -> int | None:
        """The value that constants and this path's assumptions give a term, if they do."""
        if term in self.pins:
            return self.pins[term]
        if term.head.name == FREE or not (term.closed or self.pins):
            return None
        return self.evaluator.scalar(term)

    def plainly_differ(self, first: Term, second: Term) -> bool:
        """A quick test that needs no evaluation. `False` says nothing."""
        if first.oldest() is second.oldest() or first in self.pins or second in self.pins:
            return False
        names = {first.head.name, second.head.name}
        return names <= {FREE, CONSTANT} and (FREE in names or first.head.type == second.head.type)

    def equal(self, first: Term, second: Term) -> bool:
        """Like `counterexample`, but a question that cannot be answered counts as a no."""
        try:
            return self.counterexample(first, second) is None
        except CannotDecide:
            return False

    def counterexample(self, first: Term, second: Term) -> Counterexample | None:
        """An input on which the terms differ, if one is found. Raises `CannotDecide`."""
        if first is second:
            return None
        self._align(first, second)
        pair = first.oldest(), second.oldest()
        if pair[0] is pair[1]:
            return None
        found = self._answers.get(pair) or self.evaluator.counterexample(*pair)
        if found is None:
            _unite(*pair)
        else:
            self._answers[pair] = found
        return found

    def _align(self, first: Term, second: Term) -> None:
        """Walks down both terms while they look alike, and unites what is equal on the way up."""
        heights = self._mismatch_height
        stack = [(first, second, False)]
        while stack:
            left, right, expanded = stack.pop()
            if left.oldest() is right.oldest() or (left, right) in heights:
                continue
            alike = _alike(left, right)
            pairs = list(zip(left.arguments, right.arguments, strict=True)) if alike else []
            if pairs and not expanded:
                stack.append((left, right, True))
                stack += [(*pair, False) for pair in pairs]
                continue
            below = [heights[a, b] for a, b in pairs if a.oldest() is not b.oldest()]
            height = 1 + max(below, default=0)
            if (alike and not below) or (height <= _LOCAL_HEIGHT and self._agree(left, right)):
                _unite(left.oldest(), right.oldest())
            else:
                heights[left, right] = height

    def _agree(self, left: Term, right: Term) -> bool:
        return not self.plainly_differ(left, right) and self.evaluator.agree_nearby(left, right)


def _alike(left: Term, right: Term) -> bool:
    same_op = left.head is right.head and left.head.name != FREE
    return same_op and len(left.arguments) == len(right.arguments)


def _unite(first: Term, second: Term) -> None:
    older, newer = (first, second) if first.number < second.number else (second, first)
    newer.same_as = older
    older.built_by = BOTH
