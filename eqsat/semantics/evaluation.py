"""Running terms on sample tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from eqsat.semantics import kernels, tensors
from eqsat.semantics.results import CannotDecide
from eqsat.semantics.tensors import Array, Sample
from eqsat.semantics.terms import AFTER, BEFORE, BOTH, CONSTANT, FREE, Head, Term, Terms

Cut = Callable[[Term], bool]
"""Says which terms are given sample values in place of their own."""

_SMALL, _LARGE = 1 << 16, 1 << 23
_DERIVATION_DEPTH = 6
_BOUNDARIES = 4
_STEP_BYTES = 8192
"""Running a kernel at all takes about as long as computing this many bytes."""
_COMPARISONS = 4
"""How many times the budget of one comparison a path may use."""
_SHOWN_INPUTS = 6


class Counterexample(NamedTuple):
    values: str
    input: tuple[str, ...]


def _kernel(term: Term) -> kernels.Kernel | None:
    return kernels.kernel_for(term.head, [argument.head.type for argument in term.arguments])


def is_interpreted(term: Term) -> bool:
    return _kernel(term) is not None


def _filled(term: Term, value: int) -> Array:
    shape = tensors.tensor_type(term.head.type).static_shape or ()
    element = tensors.tensor_type(term.head.type).element
    return np.broadcast_to(tensors.convert(value, element), shape)


class Plan:
    """The terms between some roots and a cut, ready to run on one sample after another."""

    def __init__(
        self, roots: Iterable[Term], cut: Cut, pins: Mapping[Term, int], seed: int
    ) -> None:
        self.seed = seed
        self.pins = pins
        self.leaves: list[Term] = []
        inner = []
        stack = [root.oldest() for root in roots]
        seen = set(stack)
        while stack:
            term = stack.pop()
            if term.head.name == FREE or term in pins or cut(term):
                self.leaves.append(term)
                continue
            arguments = [argument.oldest() for argument in term.arguments]
            inner.append((term, _kernel(term), arguments))
            stack += [each for each in dict.fromkeys(arguments) if each not in seen]
            seen.update(arguments)
        self.leaves.sort(key=lambda term: term.number)
        self.inner = sorted(inner, key=lambda entry: entry[0].number)
        self.bytes = sum(tensors.size_of(term.head.type) for term in seen)
        self._constants: dict[Term, Array] = {}
        self._types = {
            arguments[0]: term.head.type
            for term, _, arguments in self.inner
            if term.head.name == "tf.EnsureShape" and arguments
        }
        """Better types for leaves whose own leave the shape open."""
        self._tolerated: set[Head] = set()
        self.failed_alike = False
        """In the last run an op failed that both programs have, and so did a rewritten copy."""
        self.never_finite = {t for t, _, _ in self.inner if t.built_by == BOTH and not t.closed}
        """Terms of both programs that have held only NaNs and infinities on the samples so far."""

    def tolerate_kept_ops(self) -> bool:
        """Lets an op that both programs have stand as uninterpreted where it fails.

        Samples may never suit an op, as when its shape operand is an input. One with other users
        than before may have moved past them, which only its real meaning can justify. Says whether
        this changed anything.
        """
        old, new = ({t.head for t, _, _ in self.inner if t.built_by & by} for by in (BEFORE, AFTER))
        old_uses, new_uses = (
            {
                (used.head, t.head.name)
                for t, _, uses in self.inner
                if t.built_by & by
                for used in uses
            }
            for by in (BEFORE, AFTER)
        )
        moved = {head for head, _ in old_uses ^ new_uses}
        was, self._tolerated = self._tolerated, (old & new) - moved
        return was != self._tolerated

    def samples(self) -> list[Sample]:
        """Fewer for larger tensors, each of which holds more of the edge cases at once."""
        styles = ["any", "positive", "edges"]
        if self.bytes < _LARGE:
            styles += ["sweep", "any", "edges", "any"]
        if self.bytes < _SMALL:
            styles += ["sweep"] * tensors.EDGE_CASES + ["any", "edges", "positive"] * 2
        found = [Sample(style, number) for number, style in enumerate(styles)]
        if self.bytes < _LARGE:
            found += [Sample("fill", 0, value) for value in self._boundaries()]
        return found if self.leaves else found[:1]

    def _boundaries(self) -> list[float]:
        """The scalar constants of the terms and their neighbours, where comparisons flip."""
        scalars = [
            value.item()
            for term, value in self._constants.items()
            if term.head.name == CONSTANT and value.ndim == 0 and value.dtype.kind in "if"
        ]
        near = [each for each in dict.fromkeys(scalars) if 2 < abs(each) < 1 << 62]
        return [each + step for each in near[-_BOUNDARIES:] for step in (-1, 0, 1)]

    def prepare(self) -> None:
        """Computes the constants, which are the same for every sample."""
        for term, kernel, arguments in self.inner:
            if kernel and all(each in self._constants for each in arguments):
                value = _attempt(kernel, term, [self._constants[each] for each in arguments])
                if value is not None:
                    self._constants[term] = value

    def run(self, how: Sample) -> dict[Term, Array | None]:
        """Every term's value. `None` where an op that only one program has fails."""
        values: dict[Term, Array | None] = dict(self._constants)
        for leaf in self.leaves:
            if leaf in self.pins:
                values[leaf] = _filled(leaf, self.pins[leaf])
            else:
                values[leaf] = tensors.sample(
                    self._types.get(leaf, leaf.head.type), self.seed + leaf.number, how
                )
        failures: dict[bool, set[str]] = {True: set(), False: set()}
        for term, kernel, arguments in self.inner:
            if term in values:
                continue
            operands = [value for each in arguments if (value := values[each]) is not None]
            if len(operands) < len(arguments):
                values[term] = None
                continue
            value = _attempt(kernel, term, operands) if kernel else None
            is_kept = term.built_by == BOTH or term.head in self._tolerated
            if value is None and kernel:
                failures[is_kept].add(term.head.name)
            if value is None and (is_kept or not kernel or not arguments):
                value = self._uninterpreted(term, operands, how)
            values[term] = value
            if term in self.never_finite and (value is None or _has_finite(value)):
                self.never_finite.remove(term)
        self.failed_alike = not failures[True].isdisjoint(failures[False])
        return values

    def _uninterpreted(self, term: Term, operands: list[Array], how: Sample) -> Array:
        head = term.head
        element = tensors.tensor_type(head.type).element
        seed = tensors.code_of(self.seed, head.name, head.attributes, head.index, element)
        if kernels.is_elementwise(head):
            value = _attempt(lambda *each: tensors.scramble(seed, [*each], element), term, operands)
            if value is not None:
                return value
        if how.style == "fill":
            how = Sample("any", how.number)
        return tensors.sample(head.type, tensors.code_of(seed, *operands), how)


def _has_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or array.size == 0 or bool(np.isfinite(array).any())


def _attempt(kernel: kernels.Kernel, term: Term, operands: list[Array]) -> Array | None:
    try:
        return kernels.run(kernel, term.head, operands)
    except ValueError:
        return None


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

    def integers(self, term: Term) -> Array | None:
        with np.errstate(all="ignore"):
            return self._constant(term) if term.closed else None

    def _derive(self, term: Term, depth: int) -> Array | None:
        if term.closed and self._constant(term) is not None:
            return self._constant(term)
        kernel = _kernel(term)
        if kernel is None or depth == 0 or tensors.size_of(term.head.type) > _SMALL:
            return None
        operands = []
        for argument in term.arguments:
            pinned = self.pins.get(argument)
            value = (
                self._derive(argument, depth - 1) if pinned is None else _filled(argument, pinned)
            )
            if value is None:
                return None
            operands.append(value)
        return _attempt(kernel, term, operands)

    def _constant(self, root: Term) -> Array | None:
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
            kernel = _kernel(term)
            operands = [value for each in term.arguments if (value := known[each]) is not None]
            ready = (
                len(operands) == len(term.arguments) and tensors.size_of(term.head.type) < _LARGE
            )
            known[term] = _attempt(kernel, term, operands) if kernel and ready else None
        return known[root]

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
        plan = self._deep_plan([first, second])
        found = self._search(plan, first, second)
        if found is None and plan.never_finite:
            # A NaN on every sample hides all that is mixed with it.
            plan = self._deep_plan([first, second], also_cut=plan.never_finite)
            found = self._search(plan, first, second)
        if found is not None and any(map(is_interpreted, self.pins)):
            # The samples may have left this path. Hold its predicates to their outcomes.
            found = self._search(self._deep_plan([first, second], hold=True), first, second)
        return found

    def witness(self) -> tuple[str, ...] | None:
        """An input on which every predicate has its pinned outcome. Raises `CannotDecide`."""
        plan = self._deep_plan(list(self.pins))
        with np.errstate(all="ignore"):
            plan.prepare()
            for how in plan.samples():
                values = plan.run(how)
                outcomes = [(values[term.oldest()], pinned) for term, pinned in self.pins.items()]
                if all(value is not None and (value == pinned).all() for value, pinned in outcomes):
                    return self._describe(plan, values)
        return None

    def _plan(self, roots: list[Term], cut: Cut, hold: bool = False) -> Plan:
        self._spend(0)
        pins = {
            term.oldest(): value
            for term, value in self.pins.items()
            if hold or cut(term) or not is_interpreted(term)
        }
        plan = Plan(roots, cut, pins, self.seed)
        self.spent += _STEP_BYTES * len(plan.inner)
        return plan

    def _deep_plan(
        self, roots: list[Term], hold: bool = False, also_cut: Set[Term] = frozenset()
    ) -> Plan:
        """From the inputs if that is cheap, else from the uninterpreted ops that both share."""

        def shared(term: Term) -> bool:
            if term.built_by != BOTH:
                return False
            return term in also_cut or not (
                is_interpreted(term) or kernels.is_elementwise(term.head)
            )

        plan = self._plan(roots, shared, hold)
        if plan.bytes < _LARGE and any(leaf.arguments for leaf in plan.leaves):
            whole = self._plan(roots, also_cut.__contains__, hold)
            return whole if whole.bytes < _LARGE else plan
        return plan

    def _search(self, plan: Plan, first: Term, second: Term) -> Counterexample | None:
        if plan.bytes > self.budget:
            raise CannotDecide(f"comparing them takes {plan.bytes:,} bytes, over the budget")
        ran = False
        with np.errstate(all="ignore"):
            plan.prepare()
            for how in plan.samples():
                self._spend(plan.bytes + _STEP_BYTES * len(plan.inner))
                values = plan.run(how)
                expected, found = values[first.oldest()], values[second.oldest()]
                if expected is None or (found is None and plan.failed_alike):
                    continue
                ran = True
                if found is None or not tensors.identical(expected, found):
                    shown = _contrast(expected, found, first.head.type)
                    return Counterexample(shown, self._describe(plan, values))
        if ran:
            return None
        if plan.tolerate_kept_ops():
            return self._search(plan, first, second)
        raise CannotDecide("the first program fails on every sample input")

    def _spend(self, bytes: int) -> None:
        if self.spent > _COMPARISONS * self.budget:
            raise CannotDecide("earlier comparisons have used up the budget of bytes")
        self.spent += bytes

    def _describe(self, plan: Plan, values: Mapping[Term, Array | None]) -> tuple[str, ...]:
        lines = []
        for leaf in plan.leaves[:_SHOWN_INPUTS]:
            value = values[leaf]
            label = self.terms.labels.get(leaf, f"a result of {leaf.head.name}")
            if value is not None:
                lines.append(f"{label} = {tensors.show(value, leaf.head.type)}")
        return tuple(lines)


def _contrast(expected: Array, found: Array | None, type: str) -> str:
    if found is None:
        return f"it was {tensors.show(expected, type)} and now an op fails"
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        was, now = (f"{each.dtype}{list(each.shape)}" for each in (expected, found))
        return f"it was of type {was} and is now {now}"
    flat = np.argmax(tensors.bits_of(expected) != tensors.bits_of(found))
    place = tuple(map(int, np.unravel_index(flat, expected.shape)))
    was, now = (tensors.show(np.asarray(each[place]), type) for each in (expected, found))
    return f"{f'element {list(place)}' if place else 'it'} was {was} and is now {now}"
