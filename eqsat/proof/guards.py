"""The terms and guards of a rule, as formulas: egglog's primitives, and `value_functions`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from eqsat.egraph.forms import head, is_variable, show
from eqsat.egraph.sexpressions import Term, text_of
from eqsat.ir.types import as_tensor
from eqsat.proof.values import Element, Type, Value
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import (
    ELEMENTS,
    FLOATS,
    SIGNED,
    UNSIGNED,
    Case,
    Unsupported,
)
from eqsat.semantics.symbolic.formulas import Bool, Formula, Index, Int

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_TOTAL: dict[str, Callable[..., Any]] = {
    **_ARITHMETIC,
    **_ORDERS,
    **{f"bool-{name}": function for name, function in _ORDERS.items()},
    "bool-=": f.equal,
    "abs": lambda x: f.largest(x, 0 - x),
    "min": f.smallest,
    "max": f.largest,
    "and": f.every,
    "or": f.some,
    "not": f.negated,
    "xor": lambda x, y: f.negated(f.equal(x, y)),
    "if": f.choice,
    "vec-of": lambda *items: items,
    "vec-empty": tuple,
    "vec-append": lambda *lists: sum(lists, ()),
    "vec-push": lambda items, last: (*items, last),
    "vec-pop": lambda items: items[:-1],
    "vec-length": len,
    "vec-contains": lambda items, x: f.some(*[f.equal(each, x) for each in items]),
    "vec-not-contains": lambda items, x: f.negated(_TOTAL["vec-contains"](items, x)),
}
"""Functions of integers, truth values and lists that have a value everywhere."""
_FACTS = (*_ORDERS, "vec-contains", "vec-not-contains", "static", "scalar", "floating", "integral")
_BLIND = ("type-of", "Tensor", "Opaque", "element", "shape", "vec-empty", *_FACTS[-4:])
"""These treat all axes alike."""


class Unbound(Exception):
    """A variable has no value yet."""


class Guards:
    def __init__(self, case: Case, own: frozenset[str]) -> None:
        self.case = case
        self.bound: dict[str, Any] = {}
        self._own = own

    def impose(self, guard: Term) -> None:
        """Raises `Unbound` if it must wait, and `Unsupported` if it means nothing here."""
        name = head(guard)
        if name == "=" and len(guard) == 3:
            try:
                value, pattern = self.evaluate(guard[2]), guard[1]
            except Unbound:
                value, pattern = self.evaluate(guard[1]), guard[2]
            self.match(pattern, value)
        elif name == "!=":
            self.case.is_pointwise = False
            self.case.assume(self._differ(*map(self.evaluate, guard[1:])))
        elif name in _FACTS and name not in self._own:
            self.case.assume(self._call(guard))
        else:
            self.evaluate(guard)

    def match(self, pattern: Term, value: Any) -> None:
        case = self.case
        match pattern:
            case str() if is_variable(pattern) and pattern not in self.bound:
                self.bound[pattern] = value
            case ("Tensor", sizes, element) if isinstance(value, Type):
                case.assume(value.is_ranked)
                self.match(element, Element(value.element))
                self.match(sizes, tuple(value.sizes))
            case ("Opaque", str(text)) if isinstance(value, Type) and is_variable(text):
                case.assume(f.negated(value.is_ranked))
                self.match(text, value)
            case ("vec-of", *items) if type(value) is tuple:
                case.is_pointwise = False
                case.assume(len(items) == len(value))
                for pair in zip(items, value, strict=True):
                    self.match(*pair)
            case ("Value", number) if isinstance(value, Value):
                self.match(number, case.symbol(("number", value.name)))
            case _:
                case.assume(self._same(self.evaluate(pattern), value))

    def evaluate(self, term: Term) -> Any:
        if isinstance(term, tuple):
            if head(term) in _FACTS:
                raise Unsupported(f"{show(term)} is used as a value")
            return self._call(term)
        if is_variable(term):
            if term not in self.bound:
                raise Unbound(term)
            return self.bound[term]
        if term in ("true", "false") or term[0] == '"':
            return text_of(term) if term[0] == '"' else term == "true"
        try:
            return int(term) if term.lstrip("+-").isdigit() else float(term)
        except ValueError:
            raise Unsupported(f"the prover does not know {term}") from None

    def _call(self, term: Term) -> Any:
        name = head(term)
        if name == "Value":
            raise Unbound(name)
        method = getattr(self, f"_{name.lower().replace('-', '_')}_of", None)
        if name in self._own or not (method or name in (*_TOTAL, "/", "%")):
            raise Unsupported(f"the prover does not know what '{name}' holds")
        self.case.is_pointwise &= name in _BLIND
        parts = [self.evaluate(part) for part in term[1:]]
        is_integral = all(isinstance(x, int | Formula) or type(x) is tuple for x in parts)
        try:
            if method:
                return method(*parts)
            if is_integral:
                return self._divide(name, *parts) if name in "/%" else _TOTAL[name](*parts)
            if all(type(x) is type(parts[0]) in (str, float) for x in parts):
                return (_ARITHMETIC | _ORDERS | {"/": operator.truediv})[name](*parts)
        except (TypeError, AttributeError, LookupError, ArithmeticError):
            pass
        raise Unsupported(f"the prover cannot work out {show(term)}")

    def _divide(self, name: str, x: Int, y: Int) -> Int:
        """egglog rounds towards zero."""
        self.case.assume(f.negated(f.equal(y, 0)))
        size = f.quotient(_TOTAL["abs"](x), _TOTAL["abs"](y))
        quotient = f.choice(f.equal(x < 0, y < 0), size, 0 - size)
        return quotient if name == "/" else x - quotient * y

    def element(self, value: Any) -> str:
        if isinstance(value, str):
            if value not in ELEMENTS:
                raise Unsupported(f"the prover has no element type {value}")
            return self.case.element([value])
        if not isinstance(value, Element):
            raise Unsupported("an element type is not known")
        return value.name

    def _same(self, x: Any, y: Any) -> Bool:
        if isinstance(x, Element) or isinstance(y, Element):
            self.case.unify(self.element(x), self.element(y))
            return True
        if isinstance(x, Type) and isinstance(y, Type):
            self.case.unify(x.element, y.element)
        return self._alike(x, y)

    def _alike(self, x: Any, y: Any) -> Bool:
        """Whether two things are equal, their element types aside."""
        if isinstance(x, Type) and isinstance(y, Type):
            alike = f.implies(x.is_ranked, f.all_equal(x.sizes, y.sizes))
            return f.every(f.equal(x.is_ranked, y.is_ranked), alike)
        if type(x) is type(y) is tuple:
            return f.all_equal(x, y)
        if isinstance(x, int | Formula) and isinstance(y, int | Formula):
            return f.equal(x, y)
        if x == y or (isinstance(x, str | float) and type(x) is type(y)):
            return bool(x == y)
        raise Unsupported("the prover cannot use an equation between two values or texts")

    def _differ(self, x: Any, y: Any) -> Bool:
        case = self.case
        if isinstance(x, Value) and isinstance(y, Value):
            return x is not y  # Values that are not known to be equal may still be so.
        if isinstance(x, Element) or isinstance(y, Element):
            return case.exactly(self.element(x)) != case.exactly(self.element(y))
        if isinstance(x, Type) and case.root(x.element) != case.root(y.element):
            return self._differ(Element(x.element), Element(y.element)) or f.negated(
                self._alike(x, y)
            )
        return f.negated(self._alike(x, y))

    # Each function `name` of a rule is the method `_name_of`.

    def _tensor_of(self, sizes: Index, element: Any) -> Type:
        return Type(True, sizes, self.element(element))

    def _opaque_of(self, text: Any) -> Type:
        if isinstance(text, Type):
            return text
        if (tensor := as_tensor(text)) is None or tensor.shape is not None:
            raise Unsupported(f"the prover has no type {text}")
        return Type(False, (), self.element(tensor.element))

    def _type_of_of(self, x: Value) -> Type:
        return x.type

    def _element_of(self, x: Value) -> Element:
        return Element(x.type.element)

    def _static_of(self, x: Value) -> Bool:
        return x.type.is_static

    def _scalar_of(self, x: Value) -> Bool:
        return f.every(x.type.is_ranked, not x.type.sizes)

    def _floating_of(self, x: Value) -> Bool:
        self.case.restrict(x.type.element, FLOATS)
        return True

    def _integral_of(self, x: Value) -> Bool:
        self.case.restrict(x.type.element, SIGNED | UNSIGNED)
        return True

    def _rank_of(self, x: Value) -> int:
        self.case.assume(x.type.is_ranked)
        return len(x.type.sizes)

    def _shape_of(self, x: Value) -> Index:
        self.case.assume(x.type.is_static)
        return tuple(x.type.sizes)

    def _axis_of(self, x: Value, axis: Int) -> Int:
        return self._place(axis, self._rank_of(x))

    def _place(self, place: Int, length: int) -> Int:
        self.case.assume(f.every(place >= -length, place < length))
        return f.choice(place < 0, place + length, place)

    def _size_of(self, x: Value, axis: Int) -> Int:
        size = f.item(x.type.sizes, self._axis_of(x, axis))
        self.case.assume(size >= 0)
        return size

    def _elements_of(self, x: Value) -> Int:
        return f.product([f.choice(size < 0, 1, size) for size in x.type.sizes])

    def _ints_of(self, x: Value) -> Index:
        tensor, case = x.tensor, self.case
        case.restrict(tensor.element, SIGNED)
        case.assume(f.all_equal(tensor.shape[1:], [2][: max(tensor.rank - 1, 0)]))
        rows = [[row] for row in range(case.length(tensor.shape[0]))] if tensor.rank else [[]]
        places = [[*row, side] for row in rows for side in (0, 1)] if tensor.rank > 1 else rows
        return tuple([tensor.number(case, place) for place in places])

    def _int_of(self, x: Value) -> Int:
        self.case.assume(len(items := self._ints_of(x)) == 1)
        return items[0]

    def _iota_of(self, length: Int) -> Index:
        self.case.assume(length >= 0)
        return tuple(range(self.case.length(length)))

    def _permute_of(self, items: Index, order: Index) -> Index:
        return tuple([f.item(items, self._place(at, len(items))) for at in order])

    def _inverse_of(self, order: Index) -> Index:
        found = []
        for wanted in range(len(order)):
            self.case.assume(_TOTAL["vec-contains"](order, wanted))
            found.append(f.position_of(order, wanted))
        return tuple(found)

    def _pairwise(self, function: Callable[[Int, Int], Int], xs: Index, ys: Index) -> Index:
        self.case.assume(len(xs) == len(ys))
        return tuple(map(function, xs, ys))

    _vec_add_of = functools.partialmethod(_pairwise, operator.add)
    _vec_mul_of = functools.partialmethod(_pairwise, operator.mul)

    def _vec_get_of(self, items: Index, place: Int) -> Int:
        self.case.assume(f.within([place], [len(items)]))
        return f.item(items, place)

    def _vec_set_of(self, items: Index, place: Int, new: Int) -> Index:
        self._vec_get_of(items, place)
        return tuple([f.choice(f.equal(place, at), new, old) for at, old in enumerate(items)])

    def _vec_remove_of(self, items: Index, place: Int) -> Index:
        self._vec_get_of(items, place)
        return tuple([f.choice(at < place, *items[at : at + 2]) for at in range(len(items) - 1)])

    def _to_f64_of(self, x: int) -> float:
        return float(x)
