"""Proving two tensors equal: in when they fail, in shape, and in each element.

Conditions on indices are split until none is left. Reads at provably equal indices then become one
variable, and so do equal folds. What remains is a claim about a few scalars, whatever the ranks.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import FLOATS, Case, Solver, in_order
from eqsat.semantics.symbolic.elements import (
    BRANCH,
    FLAT_READ,
    FOLD,
    INTEGER,
    READ,
    Risk,
    Scalar,
    Tensor,
    flattened,
    integer,
    literal,
)
from eqsat.semantics.symbolic.folds import Folds, decided
from eqsat.semantics.symbolic.formulas import Bool, Index
from eqsat.semantics.symbolic.scalars import IMPLIES, IN_FOLD, SAME, VARIABLE, Answer, disprove

_STEPS_OF_A_CLAIM = 500
"""What Python's own work on one counts for."""
_RING = {"AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_QUICKER = 4
"""z3 takes steps on bits about so much faster than on sizes."""
_MOST_STEPS = 20_000_000
"""For one claim, on all its element types."""


class Gap(NamedTuple):
    """Where a proof did not go through. It is the place to look for a counterexample."""

    subject: str
    assumptions: Sequence[Bool]
    answer: Answer | None = None
    reads: Sequence[tuple[Scalar, object]] = ()
    """Elements, and the values that z3 gave them."""


class Scalars:
    """Answers claims about scalars. Most come up again at every rank."""

    def __init__(self) -> None:
        self._solver = Solver()
        self._answers: dict[object, Answer | None] = {}
        self.steps = 0

    def disprove(
        self, claim: Scalar, domains: Mapping[str, frozenset[str]], reals: bool
    ) -> Answer | None:
        key = (claim, *domains.items(), reals)
        if key not in self._answers:
            chosen = itertools.product(*map(in_order, domains.values()))
            types = (dict(zip(domains, each, strict=True)) for each in chosen)
            start = self.steps
            for each in types:
                is_late = self.steps - start > _MOST_STEPS
                found = (
                    Answer(each, gave_up=True)
                    if is_late
                    else disprove(self._solver, claim, each, reals)
                )
                self.steps = self._solver.steps()
                if found:
                    break
            self._answers[key] = found
        return self._answers[key]


class Equality:
    def __init__(self, case: Case, scalars: Scalars) -> None:
        self._case, self._scalars = case, scalars
        self._truth = case.element(["i1"])

    def gap(self, before: Tensor, after: Tensor) -> Gap | None:
        """None if the two are equal."""
        case = self._case
        fits = f.equal(case.beyond(before.fits), case.beyond(after.fits))
        if gap := self._unless("when they fail", fits):
            return gap
        with case.given(before.fits, after.fits):
            gap = self._unless("their shapes", f.all_equal(before.shape, after.shape))
            for ours, theirs in ((before, after), (after, before)):
                for risk in ours.risks:
                    gap = gap or (None if risk in theirs.risks else self._kept(risk, theirs.risks))
            if gap or before.rank != after.rank:
                return gap
            if before.flat_at and after.flat_at:
                place = case.position()
                with case.given(f.within([place], [before.size])):
                    if not self._valid(self._claim(SAME, before.flat(place), after.flat(place))):
                        return None
            index = [case.position() for _ in before.shape]
            with case.given(f.within(index, before.shape), f.all_equal(before.shape, after.shape)):
                return self._valid(self._claim(SAME, before.at(index), after.at(index)))

    def _unless(self, subject: str, condition: Bool) -> Gap | None:
        if self._case.holds(condition):
            return None
        return Gap(subject, [*self._case.assumptions, f.negated(condition)])

    def _claim(self, relation: str, first: Scalar, second: Scalar) -> Scalar:
        return Scalar(relation, self._truth, (first, second))

    def _kept(self, risk: Risk, others: Sequence[Risk]) -> Gap | None:
        """None if one of the others is bad somewhere, whenever this one is."""
        case = self._case
        index = [case.position() for _ in risk.shape]
        is_bad = risk.is_bad(index)
        with case.given(f.within(index, risk.shape)):
            gap = self._valid(self._claim(IMPLIES, is_bad, literal(0, self._truth)))
            for other in others if gap else ():
                for place in _places(index, is_bad, len(other.shape)):
                    clamped = list(map(f.smallest, place, [size - 1 for size in other.shape]))
                    claim = self._claim(IMPLIES, is_bad, other.is_bad(clamped))
                    if case.holds(f.within(clamped, other.shape)) and not self._valid(claim):
                        return None
            empty = f.every(*[f.negated(f.within([0] * len(x.shape), x.shape)) for x in others])
            if gap and case.check(f.every(empty, *gap.assumptions)) == "sat":
                gap = gap._replace(assumptions=[*gap.assumptions, empty])
        return gap and gap._replace(subject="when they fail")

    def _valid(self, claim: Scalar) -> Gap | None:
        case = self._case
        if claim.operands[0] == claim.operands[1]:
            return None
        case.solver.spend(_STEPS_OF_A_CLAIM)
        if (condition := _first_condition(claim, ())) is not None:
            for holds in (True, False):
                with case.given(condition if holds else f.negated(condition)):
                    rest = decided(claim, condition, holds)
                    is_open = rest.operands[0] != rest.operands[1] and case.seems_possible()
                    if is_open and (gap := self._valid(rest)):
                        return gap
            return None
        gap = self._as_scalars(claim)
        if gap is None or not any(each.op == FOLD for each in claim.walk()):
            return gap
        regrouped = Folds(case).normal(claim)
        return gap if regrouped == claim else self._valid(regrouped)

    def _as_scalars(self, claim: Scalar) -> Gap | None:
        case = self._case
        atoms: list[Scalar] = []
        roots: dict[str, str] = {}

        def abstract(term: Scalar) -> Scalar:
            element = roots.setdefault(case.root(term.element), f"t{len(roots)}")
            term = _folded(term) if FLOATS.isdisjoint(case.domain(term.element)) else term
            if term.op == INTEGER:
                for number in term.numbers if isinstance(term.numbers[0], int) else (0, 1):
                    if case.holds(f.equal(term.numbers[0], number)):
                        return literal(number, element)
            if term.op not in (READ, FLAT_READ, INTEGER, FOLD):
                operands = tuple(map(abstract, term.operands))
                return Scalar(term.op, element, operands, (), term.label)
            known = (n for n, atom in enumerate(atoms) if self._is_same(atom, term))
            number = next(known, len(atoms))
            atoms.extend([term] * (number == len(atoms)))
            return Scalar(VARIABLE, element, label=number)

        plain = abstract(claim)
        if plain.operands[0] == plain.operands[1] or not case.seems_possible():
            return None
        domains = {name: case.domain(root) for root, name in roots.items()}
        start = self._scalars.steps
        answer = self._scalars.disprove(plain, domains, case.reals)
        case.solver.allowed -= (self._scalars.steps - start) // _QUICKER
        if answer is None or not case.is_possible():
            return None
        types = {root: answer.types[name] for root, name in roots.items()}
        reads = [(atom, answer.values[n]) for n, atom in enumerate(atoms) if n in answer.values]
        return Gap("their elements", [*case.assumptions], answer._replace(types=types), reads)

    def _is_same(self, x: Scalar, y: Scalar) -> bool:
        case = self._case
        if x == y:
            return True
        if x.label != y.label or case.root(x.element) != case.root(y.element):
            return False
        if x.op == y.op == READ and all(map(case.holds, map(f.equal, x.halves[0], y.halves[0]))):
            return True
        if FOLD not in (x.op, y.op):
            is_shaped = x.op == y.op == READ and "div" not in str((x.numbers, y.numbers))
            return not is_shaped and case.holds(f.equal(_place(x), _place(y)))
        (ours, extents), (theirs, others) = x.halves, y.halves
        if x.op != y.op or len(ours) != len(theirs):
            return False
        orders = itertools.permutations(range(len(ours)))
        for order in orders if Folds(case).is_exact(x, split=False) else [range(len(ours))]:
            if case.holds(f.all_equal(extents, [others[at] for at in order])):
                places = [case.position() for _ in ours]
                first = x.operands[0].substituted(dict(zip(ours, places, strict=True)))
                renamed = {theirs[at]: place for at, place in zip(order, places, strict=True)}
                claim = self._claim(IN_FOLD, first, y.operands[0].substituted(renamed))
                with case.given(f.within(places, extents)):
                    if not self._valid(claim):
                        return True
        return False


def _folded(term: Scalar) -> Scalar:
    """Sums and products of known integers, which wrap alike before and after."""
    if term.op not in _RING:
        return term
    operands = list(map(_folded, term.operands))
    if any(each.op != INTEGER for each in operands):
        return term
    return integer(_RING[term.op](*[each.numbers[0] for each in operands]), term.element)


def _place(read: Scalar) -> f.Int:
    return flattened(*read.halves) if read.op == READ else read.numbers[0]


def _first_condition(term: Scalar, bound: Index) -> Bool | None:
    """The condition of a branch, which no variable of a fold has a part in."""
    if term.op == BRANCH and not term._replace(operands=()).mentions(bound):
        return f.as_bool(term.numbers[0])
    bound = [*bound, *term.halves[0]] if term.op == FOLD else bound
    found = (_first_condition(each, bound) for each in term.operands)
    return next((each for each in found if each is not None), None)


def _places(index: Index, is_bad: Scalar, rank: int) -> Iterator[Index]:
    """Where another tensor may hold what is at this index."""
    reads = [each.halves[0] for each in is_bad.walk() if each.op == READ]
    padded = [([0] * rank + list(each))[len(each) :] for each in (index, *reads)]
    yield from dict.fromkeys([*map(tuple, padded), *itertools.permutations(padded[0])])
