"""Whether two terms have the same value. NumPy is loaded only when their structure cannot say."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from eqsat.semantics.results import CannotDecide, NoKernel
from eqsat.semantics.terms import AFTER, BOTH, CONSTANT, FREE, UNFINISHED, Term, Terms

if TYPE_CHECKING:
    from eqsat.semantics.evaluation import Counterexample, Evaluator

_LOCAL_HEIGHT = 4
"""How far above a mismatch a rewrite may still make up for it, before only the roots are tried."""
_FAITHFUL = re.compile(
    r"tf\.(AsString|String(Format|Join|ToHashBucket\w*)|TensorList(PushBack|SetItem|FromTensor)"
    r"|CrossReplicaSum)"
)
"""Ops whose meaning here is that other operands or attributes give other results."""


class Equality:
    """Compares the terms of one path, and remembers those found equal."""

    def __init__(self, terms: Terms, budget: int, seed: int) -> None:
        self.terms = terms
        self.pins: dict[Term, int] = {}
        """The outcome that this path assumes for each predicate and branch index."""
        self._budget = budget
        self._seed = seed
        self._mismatch_height: dict[tuple[Term, Term], int] = {}
        self._answers: dict[tuple[Term, Term], Counterexample | CannotDecide] = {}
        self._causes: dict[tuple[Term, Term], tuple[Term, Term]] = {}
        """For two terms that differ, the lowest place at which they do."""
        self._aligned: set[Term] = set()
        """Terms whose op the other program has in the same place."""
        self.sampled = False
        """Two terms were taken to be equal because no input told them apart."""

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

    def nearly_same(self, first: Term, second: Term) -> bool:
        """Whether small rewrites are all that parts the two."""
        self._align(first, second)
        return first.oldest() is second.oldest()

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
        if pair not in self._answers:
            try:
                found = self._search(*pair)
            except CannotDecide as reason:
                self._answers[pair] = type(reason)(f"{self.change(first, second)}: {reason}")
            else:
                if found is None:
                    self._unite(*pair, sampled=True)
                    return None
                self._answers[pair] = found
        answer = self._answers[pair]
        if isinstance(answer, CannotDecide):
            raise answer
        return answer

    def change(self, first: Term, second: Term) -> str:
        """Names the lowest place at which two terms differ."""
        self._align(first, second)
        was, now = map(self.terms.show, self._causes.get((first, second), (first, second)))
        return f"{was} became {now}" if was != now else f"{was} has changed"

    def _search(self, first: Term, second: Term) -> Counterexample | None:
        found = self.evaluator.counterexample(first, second)
        if found is None or not found.unknown:
            return found
        self._refuse_laws(found.unknown)
        name = found.unknown[0].head.name
        return found._replace(values=f"{found.values}, with made-up results for {name}")

    def witness(self) -> tuple[str, ...] | None:
        """An input that takes this path, or `None` if there is none. Raises `CannotDecide`."""
        found = self.evaluator.witness()
        self._refuse_laws(t for t in (found.unknown if found else ()) if t.built_by == AFTER)
        return None if found is None else found.input

    def _refuse_laws(self, unknown: Iterable[Term]) -> None:
        """Made-up values show nothing, since a law about the op could make the programs equal."""
        for term in unknown:
            name = term.head.name
            is_faithful = _FAITHFUL.fullmatch(name) or (
                name == "tf.Add" and "string" in term.head.type
            )
            is_op = name.startswith(UNFINISHED) or "." in name
            if is_op and not (is_faithful and term in self._aligned):
                raise NoKernel(f"there is no kernel for {name}")

    def _align(self, first: Term, second: Term) -> None:
        """Walks down both terms while they look alike, and unites what is equal on the way up."""
        heights = self._mismatch_height
        stack = [(first, second, False)]
        while stack:
            left, right, expanded = stack.pop()
            if left.oldest() is right.oldest() or (left, right) in heights:
                continue
            same_op = left.head is right.head and left.head.name != FREE
            alike = same_op and len(left.arguments) == len(right.arguments)
            pairs = list(zip(left.arguments, right.arguments, strict=True)) if alike else []
            if pairs and not expanded:
                stack.append((left, right, True))
                stack += [(*pair, False) for pair in pairs]
                continue
            below = [(a, b) for a, b in pairs if a.oldest() is not b.oldest()]
            height = 1 + max((heights[each] for each in below), default=0)
            if alike and not below:
                self._unite(left.oldest(), right.oldest(), sampled=False)
                continue
            self._causes[left, right] = self._causes[below[0]] if height > 2 else (left, right)
            if alike and self.evaluator.is_opaque(left):
                height += _LOCAL_HEIGHT
            is_local = height <= _LOCAL_HEIGHT and not self.plainly_differ(left, right)
            if is_local and self.evaluator.agree_nearby(left, right):
                self._unite(left.oldest(), right.oldest(), sampled=True)
                continue
            heights[left, right] = height
            if alike or (left.head.name, left.arguments) == (right.head.name, right.arguments):
                self._aligned |= {left.oldest(), right.oldest()}

    def _unite(self, first: Term, second: Term, sampled: bool) -> None:
        self.sampled |= sampled and not (first.closed and second.closed)
        older, newer = (first, second) if first.number < second.number else (second, first)
        newer.same_as = older
        older.built_by = BOTH
