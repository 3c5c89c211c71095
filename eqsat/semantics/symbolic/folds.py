"""A normal form for sums and their like, so that equal ones can be told by their terms.

Only where the order of combining cannot matter: on integers, on reals, and for the largest or
the least. A sum of floats stays as it is, but for axes of size 1.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import FLOATS, Case
from eqsat.semantics.symbolic.elements import BRANCH, FOLD, Scalar, apply, integer, literal
from eqsat.semantics.symbolic.formulas import Bool, Int
from eqsat.semantics.symbolic.sums import REDUCTION

_UNORDERED = ("Maximum", "Minimum", "LogicalAnd", "LogicalOr")
_MOST_TERMS = 64

Ranges = Sequence[tuple[Int, Int]]
"""Variables, each with its extent."""
Monomial = tuple[Ranges, Sequence[Scalar]]
"""The sum, over the ranges, of the product of the factors."""


def decided(term: Scalar, condition: Bool, holds: bool) -> Scalar:
    """The term where the condition is known to hold, or not to."""
    if term.op == BRANCH and term.numbers[0] == condition:
        return decided(term.operands[not holds], condition, holds)
    return term._replace(operands=tuple([decided(x, condition, holds) for x in term.operands]))


def _combining(term: Scalar) -> str:
    return str(term.label[0]) if term.op == FOLD and isinstance(term.label, tuple) else ""


def _ranges(term: Scalar) -> Ranges:
    return list(zip(*term.halves, strict=True))


def _fold(label: object, ranges: Ranges, body: Scalar) -> Scalar:
    numbers = [each[side] for side in (0, 1) for each in ranges]
    return Scalar(FOLD, body.element, (body,), tuple(numbers), label)


class Folds:
    def __init__(self, case: Case) -> None:
        self._case = case

    def is_exact(self, term: Scalar, split: bool = True) -> bool:
        """Whether a fold's terms may be regrouped. It may split the case by the element type."""
        op, case = _combining(term), self._case
        if op not in ("AddV2", "Mul") or case.reals:
            return op in (*_UNORDERED, "AddV2", "Mul")
        if split:
            return not case.is_among(term.element, FLOATS)
        return FLOATS.isdisjoint(case.domain(term.element))

    def normal(self, term: Scalar) -> Scalar:
        if term.op != FOLD:
            return term._replace(operands=tuple(map(self.normal, term.operands)))
        with self._case.given(f.within(*term.halves)):
            body = self.normal(term.operands[0])
        ranges = []
        for variable, extent in _ranges(term):
            if self._case.holds(f.equal(extent, 1)):
                body = body.substituted({variable: 0})
            else:
                ranges.append((variable, extent))
        if self.is_exact(term):
            return self._regrouped(_combining(term), ranges, body)
        is_single = not ranges and term.label == (_combining(term), REDUCTION)
        return body if is_single else _fold(term.label, ranges, body)

    def _regrouped(self, op: str, ranges: Ranges, body: Scalar) -> Scalar:
        if not ranges:
            return body
        if parts := self._split(ranges, body):
            return functools.reduce(
                functools.partial(apply, op), [self._regrouped(op, *each) for each in parts]
            )
        if op == "AddV2":
            terms = [self._sum([*ranges, *more], each) for more, each in self._expanded(body)]
            return functools.reduce(functools.partial(apply, op), terms)
        if body.op == op:
            return apply(op, *[self._regrouped(op, ranges, each) for each in body.operands])
        if _combining(body) == op:
            return self._regrouped(op, [*ranges, *_ranges(body)], body.operands[0])
        is_mirror = body.op == "Neg" and self._case.domain(body.element) <= FLOATS
        if op in _UNORDERED and (body.op == "LogicalNot" or is_mirror):
            opposite = _UNORDERED[_UNORDERED.index(op) ^ 1]
            return apply(body.op, self._regrouped(opposite, ranges, body.operands[0]))
        if op in _UNORDERED and self._case.holds(f.every(*[size > 0 for _, size in ranges])):
            variables = [variable for variable, _ in ranges]
            if not body.mentions(variables):
                return body
            varying = [each for each in body.operands if each.mentions(variables)]
            if body.op in (*_UNORDERED, "Relu", "Relu6") and len(varying) == 1:
                inner = self._regrouped(op, ranges, varying[0])
                operands = [inner if each is varying[0] else each for each in body.operands]
                return apply(body.op, *operands)
        return _fold((op, REDUCTION), ranges, body)

    def _split(self, ranges: Ranges, body: Scalar) -> list[tuple[Ranges, Scalar]]:
        """The two parts of a range in which a branch goes first one way and then the other."""
        case, (variables, extents) = self._case, zip(*ranges, strict=True)
        for term in body.walk():
            test = term._replace(operands=())
            for at, (variable, extent) in enumerate(ranges):
                if term.op != BRANCH or not term.numbers[1:] or not test.mentions([variable]):
                    continue
                case.solver.spend()
                condition, end = f.as_bool(term.numbers[0]), term.numbers[1]
                with case.given(f.within(variables, extents)):
                    for holds in (True, False):
                        if case.holds(condition if holds else f.negated(condition)):
                            return [(ranges, decided(body, condition, holds))]
                    is_boundary = case.holds(f.equal(condition, variable < end))
                if is_boundary and case.holds(f.every(end >= 0, end <= extent)):
                    second = decided(body, condition, False).substituted({variable: variable + end})
                    return [
                        ([*ranges[:at], (variable, size), *ranges[at + 1 :]], part)
                        for size, part in (
                            (end, decided(body, condition, True)),
                            (extent - end, second),
                        )
                    ]
        return []

    def _expanded(self, term: Scalar) -> list[Monomial]:
        """The term as a sum of monomials."""
        element, operands = term.element, term.operands
        minus, one, zero = (literal(number, element) for number in (-1, 1, 0))
        found: list[Monomial] = [((), [term])]
        if term.op == "AddV2":
            found = [each for operand in operands for each in self._expanded(operand)]
        elif term.op == "Sub":
            found = self._expanded(apply("AddV2", operands[0], apply("Neg", operands[1])))
        elif term.op == "Neg":
            found = self._expanded(apply("Mul", minus, *operands))
        elif term.op in ("Mul", "Product", "Square"):
            left, right = self._expanded(operands[0]), self._expanded(operands[-1])
            found = [([*a, *b], [*x, *y]) for a, x in left for b, y in right]
        elif term.op in ("RealDiv", "Div") and self._is_real(element):
            found = self._expanded(apply("Mul", operands[0], apply("Reciprocal", operands[1])))
        elif term.op == "Exp" and self._is_real(element) and operands[0].op in ("AddV2", "Sub"):
            x, y = operands[0].operands
            y = apply("Neg", y) if operands[0].op == "Sub" else y
            found = self._expanded(apply("Mul", apply("Exp", x), apply("Exp", y)))
        elif term.op == BRANCH and operands != (one, zero) and operands != (zero, one):
            masks = (term._replace(operands=pair) for pair in ((one, zero), (zero, one)))
            products = map(functools.partial(apply, "Mul"), masks, operands)
            found = self._expanded(apply("AddV2", *products))
        elif _combining(term) == "AddV2":
            variables = [self._case.position() for _ in term.halves[0]]
            body = operands[0].substituted(dict(zip(term.halves[0], variables, strict=True)))
            ranges = list(zip(variables, term.halves[1], strict=True))
            found = [([*ranges, *more], factors) for more, factors in self._expanded(body)]
        return found if len(found) <= _MOST_TERMS else [((), [term])]

    def _is_real(self, element: str) -> bool:
        return self._case.reals and self._case.is_among(element, FLOATS)

    def _sum(self, ranges: Ranges, factors: Sequence[Scalar]) -> Scalar:
        """Factors that no variable has a part in go outside, and so does an unused extent."""
        element, times = factors[0].element, functools.partial(apply, "Mul")
        used = [each for each in ranges if any(x.mentions(each[:1]) for x in factors)]
        inside = [x for x in factors if x.mentions([variable for variable, _ in used])]
        outside = [x for x in factors if x not in inside]
        outside += [integer(each[1], element) for each in ranges if each not in used]
        if inside:
            outside.append(_fold(("AddV2", REDUCTION), used, functools.reduce(times, inside)))
        return functools.reduce(times, outside)
