"""One case of a rule: a program that it matches, with unknown sizes, and the ops that it builds.

All that is assumed here holds of every valid program on which the rule fires. A guard that cannot
be expressed is left out, which asks more of the proof and never less.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqsat.egraph import value_rules as read
from eqsat.egraph.forms import calls, head, is_variable, show
from eqsat.egraph.sexpressions import Term, text_of
from eqsat.egraph.value_functions import FUNCTIONS, INTEGER, VALUE
from eqsat.ir.attributes import value_type
from eqsat.ops.forms import operand_roles
from eqsat.ops.inference import unknown_sizes
from eqsat.ops.table import CONSTANT, OpInfo, OpTable
from eqsat.proof.guards import Guards, Unbound
from eqsat.proof.unfolding import TRAITS, has_trait
from eqsat.proof.values import (
    Application,
    Attributes,
    Element,
    Free,
    Rest,
    Type,
    Value,
    any_attribute,
)
from eqsat.semantics import tensors
from eqsat.semantics.symbolic import elements
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import (
    FLOATS,
    NUMBERS,
    RUN,
    SIGNED,
    UNSIGNED,
    Case,
    Invalid,
    Unsupported,
)
from eqsat.semantics.symbolic.elements import Tensor
from eqsat.semantics.symbolic.formulas import Bool, Formula, Index, Int
from eqsat.semantics.symbolic.operation import Op
from eqsat.semantics.symbolic.ops import asks_for_shape, encode

_RANKS = {"s": [0], "v": [1], "a": [0, 1], "m": [2]}
_ON_VALUES = ("type-of", "scalar", "static", "splat")
_STATIC = ("static", "scalar", "shape")
_LONGEST_CONSTANT = 64


class Context(NamedTuple):
    ops: OpTable
    own: frozenset[str]
    """The tables that the files declare or add to, whose rows the prover does not know."""
    is_static: bool = False
    """Only inputs whose sizes are all known."""


class Instance:
    """Raises `NoMatch` if no program has this case, and `Unsupported` if it cannot be expressed."""

    def __init__(self, rule: read.ValueRule, case: Case, context: Context) -> None:
        self.rule, self.case, self._ops = rule, case, context.ops
        self.values: list[Value] = []
        """Operands come before their users."""
        self.doubts: dict[str, None] = {}
        """The conditions that were left out."""
        self.wishes: list[Bool] = []
        """A counterexample should meet these, or the rule may not fire on it."""
        self._guards = Guards(case, context.own)
        self._bound = self._guards.bound
        self._definitions: dict[str, read.Definition] = {}
        self._pending: list[Term] = []
        self._traits: dict[Term, str] = {}
        self._is_new = False
        self._inferred: list[tuple[Op, Sequence[Value], Type]] = []
        self._open: set[str] = set()
        self._is_static = context.is_static
        self._read_guards(context.own)
        self._stated = {x for x in calls(tuple(rule.guards)) if head(x) not in context.own}
        self._constants = set(self._constant_names())
        for name in list(self._definitions):
            if name not in self._tuples():
                self._value(name)
        for term in self._value_names():
            self._value(term)
        self._settle()
        case.assume_some_run(f.every(*[each.tensor.fits for each in self.values]))

    def build(self) -> None:
        """Adds the new values. An op that no program may hold counts as one that fails."""
        self._is_new = True
        self._definitions |= {each.value: each for each in self.rule.built}
        for each in self.rule.built:
            if each.value not in self._tuples():
                self._value(each.value)
        self._settle()
        self.doubts |= dict.fromkeys(map(show, self._pending))

    def infer_types(self) -> bool:
        """Assumes all that `eqsat.ops.inference` finds of new ops on `?` sizes, if there are any.

        Few proofs need it, so it waits until one has failed.
        """
        inferred, self._inferred = self._inferred, []
        for op, operands, type in inferred:
            shapes = []
            for sizes in unknown_sizes():
                sized = {x: self._sized(x, sizes) for x in dict.fromkeys(operands)}
                given = [sized[each] for each in operands]
                tensor = encode(replace(op, operands=given, checks=[], risks=[]))
                self.case.assume(tensor.fits)
                shapes.append(tensor.shape)
            for size, (first, *others) in zip(type.sizes, zip(*shapes, strict=False), strict=False):
                is_known = f.every(*[f.equal(first, each) for each in others])
                self.case.assume(f.equal(size, f.choice(is_known, first, -1)))
        return bool(inferred)

    def _sized(self, value: Value, unknown: Iterator[int]) -> Tensor:
        """Any tensor of the value's type, with these sizes for its `?`."""
        if value.is_constant:
            return value.tensor
        shape = []
        for size, tried in zip(value.type.sizes, unknown, strict=False):
            given: Int = tried
            if tried > 1:
                # The engine may know that two large sizes are one, so they need not differ.
                given = self.case.symbol(object(), 0)
                self.case.assume(given > 1)
                self.wishes.append(f.equal(given, tried))
            shape.append(f.choice(size < 0, given, size))
        return elements.unknown((value.name, *shape), shape, value.type.element)

    def claims(self) -> list[tuple[Value, Value]]:
        return [(self._value(left), self._value(right)) for left, right in self.rule.equal]

    # Guards

    def _tuples(self) -> Collection[Term]:
        return [x.op for x in (*self.rule.matched, *self.rule.built) if isinstance(x, read.Result)]

    def _read_guards(self, own: frozenset[str]) -> None:
        matched = list(self.rule.matched)
        for guard in self.rule.guards:
            match guard:
                case ("splat", str(name), text) if "splat" not in own:
                    matched.insert(0, read.Splat(name, ("splat", text), None))
                case (str(trait), name) if trait in TRAITS and is_variable(name):
                    self._traits[name] = max(trait, self._traits.get(name, ""))
                case (str(trait), name) if trait in TRAITS and text_of(name):
                    is_listed = has_trait(self._ops[text_of(name) or ""], trait)
                    self.doubts |= {} if is_listed else {show(guard): None}
                case _:
                    self._pending.append(guard)
        for each in matched:
            first = self._definitions.setdefault(each.value, each)
            if first is not each and first != each:
                self.doubts[f"a second pattern for {each.value}"] = None
                if isinstance(each, read.Op) and each.type is not None:
                    self._pending.append(("=", each.type, ("type-of", each.value)))

    def _terms(self) -> Iterator[Any]:
        yield from self.rule.guards
        for each in (*self.rule.matched, *self.rule.built):
            yield from [part for part in each[1:] if type(part) is tuple]
            if isinstance(each, read.Op):
                yield from [term for _, term in each.attributes.values()]

    def _constant_names(self) -> Iterator[Term]:
        yield from [x[1] for x in calls(tuple(self._terms())) if head(x) in ("int", "ints")]
        for each in self.rule.built:
            if isinstance(each, read.Op) and each.type is None:
                pairs = zip(
                    self._roles(text_of(each.name), len(each.operands)), each.operands, strict=True
                )
                yield from [operand for role, operand in pairs if role in _RANKS]

    def _value_names(self) -> list[Term]:
        """The matched values of which only guards speak."""
        built = {each.value for each in self.rule.built}
        return [
            call[1]
            for call in calls(tuple(self._pending))
            if head(call) in _ON_VALUES
            or (head(call) in FUNCTIONS and FUNCTIONS[head(call)].parameters[0] == VALUE)
            if isinstance(call[1], str) and call[1] not in built
        ]

    def _roles(self, name: str | None, count: int) -> str:
        return operand_roles(self._ops[name or ""].signature, count) or "U" * count

    def _settle(self) -> None:
        """Imposes each guard that can be, until none is left that could."""
        while True:
            count, waiting, self._pending = (
                (len(self._pending), len(self._bound)),
                self._pending,
                [],
            )
            for guard in waiting:
                try:
                    self._guards.impose(guard)
                except Unbound:
                    self._pending.append(guard)
                except Unsupported:
                    self.doubts[show(guard)] = None
            if count == (len(self._pending), len(self._bound)):
                return

    def _equate(self, term: Term | None, name: str, value: Any) -> None:
        """The term of a pattern stands for this value."""
        if term is not None:
            self._bound[name] = value
            self._pending.append(("=", term, name))

    def _known(self, term: Term | None) -> Any:
        """None if a pattern's term has no value yet."""
        try:
            return None if term is None else self._guards.evaluate(term)
        except Unbound as error:
            if self._is_new:
                raise Unsupported(f"the prover does not know what {error} stands for") from None
        except Unsupported:
            if self._is_new:
                raise
        return None

    # Values

    def _value(self, name: Term, role: str = "T") -> Value:
        if not isinstance(name, str):
            raise Unsupported(f"the prover does not know what '{head(name)}' holds")
        if name in self._open or name in self._tuples():
            raise Unsupported("a pattern holds itself, or stands for several results")
        if name not in self._bound:
            self._open.add(name)
            match self._definitions.get(name):
                case read.Op() as op:
                    found = self._op(name, op)
                case read.Result(_, whole, position):
                    found = self._result(name, whole, position)
                case read.Integers() as constant:
                    found = self._integers(constant, role)
                case read.Splat() as splat:
                    found = self._splat(splat, role)
                case _:
                    found = self._leaf(name, role, name in self._constants)
            self._open.remove(name)
            found.is_new = any(each.value == name for each in self.rule.built)
            self.values.append(self._bound.setdefault(name, found))
            self._settle()
        if not isinstance(value := self._bound[name], Value):
            raise Unsupported(f"the rule makes things equal that are not values, such as {name}")
        return value

    def _type(self, name: str, rank: int, element: str) -> Type:
        """Any type of this rank."""
        is_ranked = self.case.symbol(("ranked", name), sort="Bool")
        sizes = [self.case.symbol(("size", name, axis)) for axis in range(rank)]
        self.case.assume(f.every(*[f.every(n >= -1, f.some(is_ranked, n < 0)) for n in sizes]))
        return Type(is_ranked, sizes, element)

    def _leaf(self, name: str, role: str, is_constant: bool, rank: int | None = None) -> Value:
        case = self.case
        rank = 0 if ("scalar", name) in self._stated and rank is None else rank
        if role in _RANKS and rank is None:
            rank = case.choose(("rank", name), _RANKS[role])
        elif rank is None:
            rank = case.reach(case.choose(("rank", name), range(case.most_rank + 1)))
        when = "" if is_constant else RUN
        is_static = (
            self._is_static or is_constant or any((each, name) in self._stated for each in _STATIC)
        )
        shape = [case.symbol(("shape", name, at), when=RUN * (not is_static)) for at in range(rank)]
        element = case.element()
        type = Type(True, shape, element) if is_static else self._type(name, rank, element)
        case.assume(f.every(type.admits(shape), *[size >= 0 for size in shape]))
        value = Value(name, elements.unknown(name, shape, element), type, is_constant=is_constant)
        value.is_index = role in _RANKS

        def integer_at(index: Index) -> Int:
            value.is_index = True
            return case.symbol(("item", name), *index, when=when)

        value.tensor.integer_at = integer_at
        if is_constant:
            value.tensor.at = lambda index: elements.integer(integer_at(index), element)
            value.tensor.flat_at = None
        return value

    def _integers(self, constant: read.Integers, role: str) -> Value:
        name, case = constant.value, self.case
        items, type = self._known(constant.items), self._known(constant.type)
        rank = len(type.sizes) if type else constant.rank
        if rank is None:
            rank = case.choose(("rank", name), _RANKS.get(role, [0, 1]))
        if items is None:
            value = self._leaf(name, role, True, rank)
            self._pending.append(("=", constant.items, ("ints", name)))
        else:
            case.is_pointwise = False
            case.assume(rank == 1 or len(items) % 2 == 0 if rank else len(items) == 1)
            tensor = elements.integers(items, rank, case.element(SIGNED))
            type = Type(True, tensor.shape, tensor.element)
            value = Value(name, tensor, type, is_constant=True, is_index=True)
        self._equate(constant.type, f"{name} type", value.type)
        return value

    def _splat(self, splat: read.Splat, role: str) -> Value:
        name, case = splat.value, self.case
        is_text = head(splat.number) == "splat"
        term = splat.number[1] if is_text else splat.number
        fill = self._known(term)
        if fill is None:
            is_integer = not is_text and self.rule.sorts.get(str(term)) == INTEGER
            fill = case.symbol(("fill", name)) if is_integer else Free(f"{name} fill")
            self._equate(term, f"{name} fill", fill)
        if type := self._known(splat.type):
            case.assume(type.is_static)
            value = Value(name, Tensor(type.sizes, type.element, lambda _: scalar), type)
        else:
            value = self._leaf(name, role, True)
        element = value.type.element
        if isinstance(fill, Free):
            scalar = elements.unknown(fill, [], element).at([])
        elif isinstance(fill, Formula):
            scalar = elements.integer(fill, element)
        else:
            number, types = _literal(fill)
            case.restrict(element, types)
            scalar = elements.literal(number, element)
            if types & SIGNED:
                value.tensor.integer_at = lambda _: int(number)
        value.tensor.at, value.tensor.flat_at = lambda _: scalar, lambda _: scalar
        value.tensor.key = (scalar, *value.tensor.shape)
        value.is_constant, value.fill = True, fill if isinstance(fill, Free | Formula) else number
        return value

    def _spelled_constant(self, name: str, text: str) -> Value:
        try:
            type = tensors.tensor_type(value_type(text) or "")
            array = tensors.constant(text, "")
        except (ValueError, OverflowError):
            raise Unsupported(f"the prover cannot read the constant {text[:40]}") from None
        element = self._guards.element(type.element)
        is_uniform = array.size and tensors.identical(array, np.full_like(array, array.flat[0]))
        if type.element not in NUMBERS or not (is_uniform or array.size <= _LONGEST_CONSTANT):
            tensor = elements.unknown(text, array.shape, element)
        else:
            items = array.flat[: 1 if is_uniform else None].tolist()
            listed = [
                elements.literal(each + 0, element)
                if type.element == "i1"
                else elements.literal(each, element)
                for each in items
            ]
            tensor = elements.listed(listed, array.shape, element)
            if type.element in SIGNED:
                tensor.integer_at = lambda index: f.item(
                    items, elements.flattened(index, array.shape)
                )
        tensor.key = text
        self.case.is_pointwise &= not array.ndim
        return Value(name, tensor, Type(True, array.shape, element), is_constant=True, text=text)

    # Ops

    def _result(self, name: str, whole: Term, position: Term) -> Value:
        op = self._definitions.get(str(whole))
        if not isinstance(op, read.Op):
            raise Unsupported(f"the prover does not know which op {show(whole)} is")
        place = self._integer(position, f"{name} position")
        count = self._integer(op.results, f"{op.value} results")
        self.case.assume(f.every(place >= 0, place < count))
        return self._op(name, op, place, count)

    def _integer(self, term: Term | None, name: str) -> Int:
        found: Int | None = self._known(term)
        if found is None:
            self._equate(term, name, found := self.case.symbol(name))
        return found

    def _attributes(self, op: read.Op, name: str | None) -> Attributes:
        named = {}
        for key, (type, term) in op.attributes.items():
            if (value := self._known(term)) is None:
                label = f"{op.value} {key}"
                self._equate(
                    term, label, value := any_attribute(self.case, name or "", key, type, label)
                )
                self._settle()
            named[key] = type, value
        rest = self._known(op.rest)
        if op.rest is not None and rest is None and is_variable(op.rest):
            rest = self._bound[str(op.rest)] = Rest(str(op.rest))
        if op.rest is not None and not isinstance(rest, Rest):
            raise Unsupported(f"the prover cannot read the attributes {show(op.rest)}")
        if rest is not None and not self._is_new:
            rest.owners.append((name, list(named)))
        return Attributes(self.case, name or "", named, rest)

    def _info(self, op: read.Op, name: Any, operands: Sequence[Value]) -> OpInfo:
        """An op whose name is a variable is what its guards say, beside scalars."""
        if isinstance(name, str):
            return self._ops[name]
        if op.name not in self._traits or sum([x.tensor.rank > 0 for x in operands]) > 1:
            return OpInfo()
        self.case.is_pointwise = False
        return OpInfo(
            shape="broadcast", fails="never" if self._traits[op.name] == "total" else "maybe"
        )

    def _op(self, value: str, op: read.Op, position: Int | None = None, results: Int = 1) -> Value:
        case = self.case
        name = self._known(op.name)
        if name is None:
            name = self._bound[str(op.name)] = Free(str(op.name))
        known = name if isinstance(name, str) else None
        roles = self._roles(known, len(op.operands))
        operands = [self._value(*pair) for pair in zip(op.operands, roles, strict=True)]
        attributes = self._attributes(op, known)
        declared: Any = self._known(op.type) if self._is_new else None
        if (
            name == CONSTANT
            and isinstance(text := attributes.named.get("value", "  ")[1], str)
            and text.strip()
        ):
            found = self._spelled_constant(value, text)
            self._equate(op.type, f"{value} type", found.type)
            return found
        element = declared.element if declared else case.element()
        self._equate(op.element, f"{value} element", Element(element))
        self._settle()
        label, given = known or f"the op '{name.name}'", [each.tensor for each in operands]
        info = self._info(op, name, operands)
        encoded = Op(case, label, info, given, attributes, element, position or 0, results)
        if self._is_new and not declared:
            self._assume_inferable(operands, attributes)
        case.is_building = bool(declared)
        try:
            tensor = encode(encoded)
            case.unify(element, tensor.element)
        except Invalid:
            tensor = replace(elements.unknown(value, declared.sizes, element), fits=False)
        case.is_building = False
        application = Application(label, operands, attributes, position, results, op.value)
        if declared:
            tensor.fits = f.every(tensor.fits, declared.admits(tensor.shape))
            return Value(value, tensor, declared, application)
        type = self._type(
            value, case.reach(tensor.rank) if info.kind != "measure" else tensor.rank, element
        )
        starts = f.every(*[each.fits for each in given])
        is_promised = asks_for_shape(label) or self._is_new
        case.assume(f.implies(starts if is_promised else tensor.fits, type.admits(tensor.shape)))
        are_static = f.every(*[each.type.is_static for each in operands])
        if asks_for_shape(label):
            case.assume(f.implies(f.every(starts, are_static, type.is_static), tensor.fits))
        if self._is_new:
            case.assume(f.every(type.is_ranked, f.implies(are_static, type.is_static)))
            case.assume(f.implies(starts, tensor.fits))
            case.assume(f.every(*[f.negated(f.equal(size, 0)) for size in type.sizes]))
            tensor.fits = starts
            if are_static is not True and label not in case.unknown:
                self._inferred.append((encoded, operands, type))
        self._equate(op.type, f"{value} type", type)
        return Value(value, tensor, type, application, is_inferred=self._is_new)

    def _assume_inferable(self, operands: Sequence[Value], attributes: Attributes) -> None:
        """What `eqsat.ops.inference` asks beyond that the op cannot fail on its sizes."""
        self.case.assume(f.every(*[each.type.is_ranked for each in operands]))
        if "data_format" in self._ops[attributes.op].attributes:
            with suppress(Unsupported):
                attributes.option("data_format", ["NHWC"])
        if attributes.op == "tf.Conv2D":
            x, filter = (each.tensor for each in operands)
            is_whole = f.all_equal(x.shape[3:], filter.shape[2:3])
            self.case.assume(f.implies(f.every(x.fits, filter.fits), is_whole))
        if attributes.op == "tf.MaxPool":
            self.case.assume(f.all_equal(attributes["ksize"][3:], [1]))


def _literal(fill: Any) -> tuple[Any, frozenset[str]]:
    """A constant's number, and the element types that have it. `fill` may be its printed text."""
    if fill in ("true", "false") or isinstance(fill, bool):
        return int(fill in ("true", True)), frozenset(["i1"])
    if isinstance(fill, str) and re.fullmatch(r"0x[0-9A-F]{8}", fill):
        return tensors.constant(f"dense<{fill}> : tensor<f32>", "").item(), frozenset(["f32"])
    if isinstance(fill, str) and not re.fullmatch(r"-?\d+(\.\d*([eE][-+]?\d+)?)?", fill):
        raise Unsupported(f"the prover cannot read the literal {fill}")
    number = fill if not isinstance(fill, str) else float(fill) if "." in fill else int(fill)
    is_whole = math.isfinite(number) and number == int(number)
    limits = {each: np.iinfo(tensors.dtype_of(each)) for each in SIGNED | UNSIGNED}
    holding = frozenset([x for x, n in limits.items() if is_whole and n.min <= number <= n.max])
    if isinstance(fill, str):
        return number, FLOATS if "." in fill else holding
    return number, FLOATS | holding | ({"i1"} if number in (0, 1) else set())
