"""Searching for an input that tells two terms apart, or that takes a path."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from eqsat.semantics import kernels, tensors
from eqsat.semantics.plans import (
    LARGE,
    SMALL,
    Cut,
    Plan,
    Values,
    attempt,
    filled,
    quick_kernel_of,
)
from eqsat.semantics.results import CannotDecide
from eqsat.semantics.tensors import Array, Sample
from eqsat.semantics.terms import BEFORE, BOTH, Term, Terms

_DERIVATION_DEPTH = 6
_STEP_BYTES = 8192
"""Running a kernel at all takes about as long as computing this many bytes."""
_SOLVER_BYTES = 1 << 26
"""What a question to the solver counts for."""
_COMPARISONS = 4
"""How many times the budget of one comparison a path may use."""
_SHOWN_INPUTS = 6


class Counterexample(NamedTuple):
    values: str
    input: tuple[str, ...]
    unknown: tuple[Term, ...] = ()
    """The terms of one program whose values were made up, for want of a kernel."""


class _Impossible(Exception):
    """The solver has shown that there is no such input."""


class Evaluator:
    """Evaluates the terms of one path, on which the `pins` have the given values."""

    def __init__(self, terms: Terms, pins: Mapping[Term, int], budget: int, seed: int) -> None:
        self.terms = terms
        self.pins = pins
        self.budget = budget
        self.seed = seed * 1_000_003
        self._closed: dict[Term, Array | None] = {}
        self.spent = 0
        """The work done so far in bytes, but for that which confirmed a local rewrite."""

    def scalar(self, term: Term) -> int | None:
        """The term's value, if the constants and the pins below it settle that."""
        with np.errstate(all="ignore"):
            value = self._derive(term, _DERIVATION_DEPTH)
        return None if value is None or value.size != 1 else int(value.item())

    def _derive(self, term: Term, depth: int) -> Array | None:
        if term.closed and self.constant(term) is not None:
            return self.constant(term)
        kernel = quick_kernel_of(term)
        if kernel is None or depth == 0 or tensors.size_of(term.head.type) > SMALL:
            return None
        operands = []
        for argument in term.arguments:
            pinned = self.pins.get(argument)
            value = (
                self._derive(argument, depth - 1) if pinned is None else filled(argument, pinned)
            )
            if value is None:
                return None
            operands.append(value)
        return attempt(kernel, term, operands)

    def constant(self, root: Term) -> Array | None:
        """The value of a closed term."""
        known = self._closed
        stack = [root]
        while stack:
            term = stack.pop()
            if term in known:
                continue
            missing = [each for each in term.arguments if each not in known]
            if missing:
                stack += [term, *missing]
                continue
            kernel = quick_kernel_of(term)
            operands = [value for each in term.arguments if (value := known[each]) is not None]
            ready = len(operands) == len(term.arguments) and tensors.size_of(term.head.type) < LARGE
            with np.errstate(all="ignore"):
                known[term] = attempt(kernel, term, operands) if kernel and ready else None
        return known[root]

    @staticmethod
    def is_opaque(term: Term) -> bool:
        """No rewrite round such an op makes up for a change in its operands."""
        return not (quick_kernel_of(term) or kernels.is_elementwise(term.head))

    def agree_nearby(self, first: Term, second: Term) -> bool:
        """Whether the two are equal whatever the nearest terms that both programs built hold."""

        def shared(term: Term) -> bool:
            return term.built_by == BOTH and not term.closed

        spent = self.spent
        with suppress(CannotDecide):
            if self._search(self._plan([first, second], shared), first, second) is None:
                self.spent = spent
                return True
        return False

    def counterexample(self, first: Term, second: Term) -> Counterexample | None:
        """An input on which the two differ. Raises `CannotDecide`."""
        found = self._deep_search(first, second, {})
        if found is None:
            return None
        pins = {term.oldest(): value for term, value in self.pins.items() if quick_kernel_of(term)}
        roots = [first.oldest(), second.oldest(), *pins]
        groups = self._deep_plan(roots).groups(roots) if pins else []
        linked = (t for group in groups if group[0] in roots[:2] for t in group)
        conditions = {term: pins[term] for term in linked if term in pins}
        if not conditions:
            return found
        # The sample may have left this path.
        with suppress(CannotDecide):
            return self._deep_search(first, second, conditions)
        return self._search(self._deep_plan([first, second], hold=True), first, second)

    def _deep_search(
        self, first: Term, second: Term, conditions: Mapping[Term, int]
    ) -> Counterexample | None:
        roots = [first, second, *conditions]
        plan = self._deep_plan(roots)
        try:
            found = self._search(plan, first, second, conditions)
        except CannotDecide:
            # The solver cannot see through an op without a kernel, but can choose its result.
            shallow = self._deep_plan(roots, from_inputs=False)
            if shallow.leaves == plan.leaves:
                raise
            return self._search(shallow, first, second, conditions)
        if found is None and plan.never_finite:
            # A NaN on every sample hides all that is mixed with it.
            plan = self._deep_plan(roots, also_cut=plan.never_finite)
            return self._search(plan, first, second, conditions)
        return found

    def witness(self) -> Counterexample | None:
        """An input that takes this path, or `None` if there is none. Raises `CannotDecide`."""
        pins = {term.oldest(): value for term, value in self.pins.items()}
        self.spent = 0
        lines: list[str] = []
        made_up: list[Term] = []
        for group in self._deep_plan([*pins]).groups(pins):
            try:
                plan, values = self._meet({term: pins[term] for term in group})
            except _Impossible:
                return None
            lines += self._describe(plan, values)
            made_up += plan.made_up
        return Counterexample("", tuple(lines[: 2 * _SHOWN_INPUTS]), tuple(made_up))

    def _meet(self, conditions: Mapping[Term, int]) -> tuple[Plan, Values]:
        plans = [self._deep_plan([*conditions], from_inputs=each) for each in (True, False)]
        with np.errstate(all="ignore"):
            for plan in plans[: 1 if plans[0].leaves == plans[1].leaves else 2]:
                for values in self._runs(plan, conditions, None):
                    return plan, values
        raise CannotDecide("no input was found")

    def _plan(self, roots: list[Term], cut: Cut, hold: bool = False) -> Plan:
        self._spend(0)
        pins = {
            term.oldest(): value
            for term, value in self.pins.items()
            if hold or cut(term) or (term.built_by & BEFORE and not quick_kernel_of(term))
        }
        plan = Plan(roots, cut, pins, self.seed)
        self.spent += _STEP_BYTES * len(plan.inner)
        return plan

    def _deep_plan(
        self,
        roots: list[Term],
        hold: bool = False,
        also_cut: Set[Term] = frozenset(),
        from_inputs: bool = True,
    ) -> Plan:
        """From the inputs if that is cheap, else from the shared ops without a quick kernel."""

        def shared(term: Term) -> bool:
            if term.built_by != BOTH or quick_kernel_of(term):
                return term in also_cut
            return term in also_cut or not (from_inputs and kernels.is_elementwise(term.head))

        plan = self._plan(roots, shared, hold)
        if from_inputs and plan.bytes < LARGE and any(leaf.arguments for leaf in plan.leaves):
            whole = self._plan(roots, also_cut.__contains__, hold)
            return whole if whole.bytes < LARGE else plan
        return plan

    def _runs(
        self, plan: Plan, conditions: Mapping[Term, int], differ: tuple[Term, Term] | None
    ) -> Iterator[Values]:
        """The runs that meet the conditions: on samples, and last on what the solver finds."""
        if plan.bytes > self.budget:
            raise CannotDecide(f"comparing them takes {plan.bytes:,} bytes, over the budget")

        def run(how: Sample, given: Mapping[Term, object] | None = None) -> Iterator[Values]:
            self._spend(plan.bytes_of(how) + _STEP_BYTES * len(plan.inner))
            values = plan.run(how, given)
            outcomes = ((values[term], wanted) for term, wanted in conditions.items())
            if all(_may_be(value, wanted, differ is not None) for value, wanted in outcomes):
                yield values

        plan.prepare()
        for how in plan.samples():
            yield from run(how)
        if plan.masks or conditions:
            from eqsat.semantics.solver import solve

            self._spend(min(_SOLVER_BYTES, self.budget // 8))
            model = solve(plan, conditions, differ)
            if model == "impossible":
                raise _Impossible
            if isinstance(model, dict):
                yield from run(Sample("positive", 0), model)

    def _search(
        self, plan: Plan, first: Term, second: Term, conditions: Mapping[Term, int] | None = None
    ) -> Counterexample | None:
        """`None` only if the samples or the solver have reached every term of the plan."""
        pair = first.oldest(), second.oldest()
        ran = False
        try:
            with np.errstate(all="ignore"):
                for values in self._runs(plan, conditions or {}, pair):
                    expected, found = values[pair[0]], values[pair[1]]
                    if expected is None or (found is None and plan.failed_alike):
                        continue
                    ran = True
                    if found is None or not tensors.identical(expected, found):
                        if plan.excused:
                            raise CannotDecide(
                                f"no input was found that {plan.excused.head.name} takes"
                            )
                        shown = tensors.contrast(expected, found, first.head.type, plan.strings)
                        return Counterexample(shown, self._describe(plan, values), plan.made_up)
        except _Impossible:
            return None
        if conditions:
            raise CannotDecide("no input was found that takes this path and shows it")
        if not ran:
            if plan.tolerate_kept_ops():
                return self._search(plan, first, second)
            raise CannotDecide("the first program fails on every sample input")
        for term in plan.stuck:
            raise CannotDecide(f"no input was found that changes {self.terms.show(term)}")
        for (term, _), hides in plan.hiding.items():
            if hides:
                raise CannotDecide(f"no input was found that shows it past {term.head.name}")
        for term in plan.made_up if plan.bytes >= SMALL else ():
            # Few samples ran, and on those two made-up booleans may agree by chance.
            if tensors.size_of(term.head.type) == 1:
                raise CannotDecide(f"there is no kernel for {term.head.name}")
        if plan.too_large:
            raise CannotDecide(f"a size of {plan.too_large:,} is too large to try")
        return None

    def _spend(self, bytes: int) -> None:
        if self.spent > _COMPARISONS * self.budget:
            raise CannotDecide("earlier comparisons have used up the budget of bytes")
        self.spent += bytes

    def _describe(self, plan: Plan, values: Values) -> tuple[str, ...]:
        lines = []
        for leaf in [each for each in plan.leaves if not each.closed][:_SHOWN_INPUTS]:
            value = values[leaf]
            label = self.terms.labels.get(leaf, f"a result of {leaf.head.name}")
            if value is not None:
                lines.append(f"{label} = {tensors.show(value, leaf.head.type, plan.strings)}")
        return tuple(lines)


def _may_be(value: Array | None, wanted: int, may_fail: bool) -> bool:
    """A run in which an op fails ends there, so it contradicts no condition that uses the op."""
    return may_fail if value is None else bool((value == wanted).all())
