"""Small programs that hold a pattern. What the pattern leaves open is drawn at random."""

from __future__ import annotations

import math
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from eqsat.api import parse
from eqsat.egraph.forms import head, is_variable
from eqsat.egraph.sexpressions import Term, text_of
from eqsat.fuzz.builder import Attributes, function, module
from eqsat.fuzz.cluster_programs import cluster_attributes, module_attributes
from eqsat.ir.attributes import as_dictionary
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.types import RESOURCE, STRING, TensorType, as_tensor, element_type
from eqsat.ops.table import MARKER, OpTable
from eqsat.semantics import tensors
from eqsat.syntax import print_module
from eqsat.workbench import signatures as kinds
from eqsat.workbench.patterns import OpPattern, Pattern, integer
from eqsat.workbench.signatures import SIGNATURES, Role, Signature, Sizes

PROGRAM = "<program>"

_READ = "tf.ReadVariableOp"
_MOST_ELEMENTS = 1 << 22
_OF_THE_DATA = (kinds.DATA, kinds.SAME, kinds.SCALAR, kinds.MATRIX, kinds.RIGHT, kinds.ROW)
"""The operands that have one element type."""


class _Wish(NamedTuple):
    """The type that would suit a value's user."""

    sizes: Sizes
    element: str


def instance(pattern: Pattern, random: Random, ops: OpTable, in_cluster: bool) -> Module | None:
    """None if the draws do not make a valid program."""
    builder = _Builder(pattern, random, ops)
    try:
        results = builder.build()
    except (ValueError, RecursionError):
        return None
    body = builder.operations
    if not body:
        return None
    if not in_cluster:
        return module_of(builder.arguments, body, results)
    for index, op in enumerate(body):
        if random.random() < 0.4:
            body[index] = op.replace(attributes={MARKER: '"0"', **op.attributes})
    region = Region([Block((), [*body, Operation("tf_device.return", results)])])
    outer = [Value(value.type) for value in results]
    cluster = Operation("tf_device.cluster", (), outer, cluster_attributes(), [region])
    return module_of(builder.arguments, [cluster], outer, module_attributes())


def module_of(
    arguments: Sequence[Value],
    body: Sequence[Operation],
    results: Sequence[Value],
    attributes: Attributes | None = None,
) -> Module | None:
    """The function `@main`, as read back from its text. None if it is not valid."""
    main = function("main", Block(arguments, [*body, Operation("func.return", results)]))
    try:
        return parse(print_module(module([main], attributes)), PROGRAM).replace(syntax=2024)
    except EqsatError:
        return None


class _Builder:
    def __init__(self, pattern: Pattern, random: Random, ops: OpTable) -> None:
        self.arguments: list[Value] = []
        self.operations: list[Operation] = []
        self._pattern = pattern
        self._random = random
        self._ops = ops
        self._values: dict[Term, Value] = {}
        self._samples: dict[Value, tensors.Array] = {}
        """A tensor that each value could hold, from which its users' sizes follow."""
        self._drawn: dict[Term, Any] = {}
        """What each variable for a name or for attributes stands for."""
        self._sizes = [2, 2, 3, 3, 1, *[n + d for n in pattern.numbers for d in (-1, 0, 1)]]

    def build(self) -> list[Value]:
        """The values to return: those that no op uses, and now and then one that has a user."""
        random, pattern = self._random, self._pattern
        sizes = random.choices(self._sizes, k=random.choice([0, 1, 1, 2, 2, 2, 3]))
        wish = _Wish(tuple(sizes), random.choice(kinds.NUMBERS))
        used = {term for op in pattern.ops.values() for term in op.operands.values()}
        roots = [self._value(term, wish) for term in pattern.ops if term not in used]
        for term in dict.fromkeys([*pattern.types, *pattern.splats]):
            if term not in self._values:
                roots.append(self._op(OpPattern('"tf.Identity"', {0: term}), wish))
        inner = [self._values[term] for term in pattern.ops if term in used]
        results = [*roots, *[value for value in inner if random.random() < 0.3]]
        return [value for value in results if value in self._samples]

    def _value(self, term: Term | None, wish: _Wish) -> Value:
        if term is None:
            return self._leaf(wish)
        if term not in self._values:
            self._values[term] = self._new_value(term, self._narrowed(term, wish))
        return self._values[term]

    def _new_value(self, term: Term, wish: _Wish) -> Value:
        pattern = self._pattern
        if term in pattern.ops:
            return self._op(pattern.ops[term], wish, self._narrowed(term, _Wish((), "")).element)
        if term in pattern.splats:
            return self._splat(wish, text_of(pattern.splats[term]))
        if head(term) == "Integers":
            items = _integers(term[1]) or self._random.choices(
                range(3), k=math.prod(wish.sizes[:1])
            )
            is_scalar = len(items) == 1 and not wish.sizes
            element = wish.element if wish.element in ("i8", "i16", "i64") else "i32"
            return self._constant(items[0] if is_scalar else items, element)
        return self._leaf(wish)

    def _narrowed(self, term: Term, wish: _Wish) -> _Wish:
        """The wish, as far as the pattern allows it."""
        sizes, element = wish
        type = self._pattern.types.get(term, "_")
        if head(type) == "Tensor":
            listed = _integers(type[1])
            sizes = sizes if listed is None else tuple(listed)
            element = text_of(type[2]) or element
        elif head(type) == "Opaque" and (tensor := as_tensor(text_of(type[1]) or "")):
            sizes = sizes if tensor.static_shape is None else tensor.static_shape
            element = tensor.element
        return _Wish(() if term in self._pattern.scalars else sizes, element)

    def _leaf(self, wish: _Wish) -> Value:
        if tensors.is_numeric(wish.element) and self._random.random() < 0.15:
            return self._splat(wish, None)
        self.arguments.append(self._typed(wish.sizes, wish.element))
        return self.arguments[-1]

    def _typed(self, sizes: Sizes, element: str) -> Value:
        if math.prod(sizes) > _MOST_ELEMENTS or min(sizes, default=1) < 1:
            raise ValueError("too large, or empty")
        value = Value(str(TensorType(sizes, element)))
        self._samples[value] = np.ones(sizes, tensors.dtype_of(element))
        return value

    def _splat(self, wish: _Wish, literal: str | None) -> Value:
        is_float = tensors.dtype_of(wish.element).kind == "f"
        if literal is None and wish.element == "i1":
            literal = self._random.choice(["true", "false"])
        elif literal is None:
            number = self._random.choice([0, 1, 2, -1])
            literal = f"{number:e}" if is_float else str(number)
        elif is_float != ("." in literal or "x" in literal):
            raise ValueError("the literal is of another type")
        value = self._typed(*wish)
        self._samples[value] = self._define(value, literal)
        return value

    def _constant(self, items: Any, element: str = "i32") -> Value:
        array = np.asarray(items, np.int64)
        value = Value(str(TensorType(array.shape, element)))
        self._samples[value] = self._define(value, str(array.tolist()) if array.size else "")
        return value

    def _define(self, value: Value, literal: str) -> tensors.Array:
        text = f"dense<{literal}> : {value.type}"
        self.operations.append(Operation("tf.Const", (), [value], {"value": text}))
        return tensors.constant(text, value.type)

    def _op(self, pattern: OpPattern, wish: _Wish, element: str = "") -> Value:
        random, name = self._random, self._name(pattern)
        signature = SIGNATURES.get(name, Signature(()))
        drawn = {key: random.choice(each) for key, each in signature.attributes.items()}
        if (written := text_of(pattern.attributes)) is not None:
            drawn = as_dictionary(written) or {}
        elif pattern.attributes != "_":
            drawn = self._drawn.setdefault(pattern.attributes, drawn)
        attributes = {**drawn, **pattern.entries}
        if name == "tf.Const":
            if "value" not in attributes:
                return self._splat(wish, None)
            literal, _, type = attributes["value"].removeprefix("dense<").rpartition("> : ")
            value = Value(type)
            self._samples[value] = self._define(value, literal)
            return value
        inner = wish._replace(element=random.choice(kinds.NUMBERS)) if signature.elements else wish
        operands: list[Value] = []
        roles = kinds.roles_of(name, pattern.arity, max(pattern.operands, default=-1) + 1)
        for index, role in enumerate(roles):
            operands.append(self._operand(pattern.operands.get(index), role, inner, operands))
        types = [value.type for value in operands]
        if not pattern.needs_result and self._ops[name].effect_class != "pure" and name != _READ:
            self.operations.append(Operation(name, operands, (), attributes))
            return Value("")
        if name == _READ:
            self.operations.append(Operation(name, operands, [self._typed(*wish)], attributes))
            return self.operations[-1].results[0]
        data = [element_type(t) for t, r in zip(types, roles, strict=True) if r in _OF_THE_DATA]
        if name in SIGNATURES and len(set(data)) > 1:
            raise ValueError("the operands have different element types")
        fitting = [each for each in signature.elements if each == wish.element]
        elements = (
            fitting or signature.elements or data or [*map(element_type, types), wish.element]
        )
        element = element if element and signature.elements else elements[0]
        samples = [self._samples[value] for value in operands]
        sample = kinds.evaluate(name, attributes, element, samples, types)
        result = self._typed(sample.shape, element)
        self._samples[result] = sample
        self.operations.append(Operation(name, operands, [result], attributes))
        return result

    def _name(self, pattern: OpPattern) -> str:
        if not is_variable(pattern.name):
            return text_of(pattern.name) or "tf.Identity"
        least = max(pattern.operands, default=-1) + 1
        fitting = [
            name
            for name, signature in SIGNATURES.items()
            if pattern.arity in (None, len(signature.roles)) and len(signature.roles) >= least
        ]
        name = self._random.choice(fitting or ["tf.Const"])
        return name if pattern.name == "_" else str(self._drawn.setdefault(pattern.name, name))

    def _operand(self, term: Term | None, role: Role, wish: _Wish, before: list[Value]) -> Value:
        random = self._random
        if role == kinds.VARIABLE:
            return self._value(term, _Wish((), f"{RESOURCE}<{TensorType(*wish)}>"))
        before = [value for value in before if RESOURCE not in value.type]
        sizes = self._samples[before[0]].shape if before else wish.sizes
        if callable(role):
            items = role(random, sizes)
            if term in self._values or isinstance(term, tuple) or term in self._pattern.splats:
                return self._value(term, _Wish(np.shape(items), "i32"))
            return self._values.setdefault(term or str(len(self._values)), self._constant(items))
        element = element_type(before[0].type) if before else wish.element
        element = wish.element if element == "i1" else element
        some = random.choice(self._sizes)
        broadcast = [sizes, sizes, sizes, (), sizes[1:], (*sizes[:-1], 1)]
        wishes = {
            kinds.DATA: _Wish(random.choice(broadcast) if before else sizes, element),
            kinds.SAME: _Wish(sizes, element),
            kinds.SCALAR: _Wish((), element),
            kinds.MASK: _Wish(sizes, "i1"),
            kinds.TEXT: _Wish(sizes, STRING),
            kinds.MATRIX: _Wish((*sizes, some, some)[:2], element),
            kinds.RIGHT: _Wish((*sizes[-1:], some), element),
            kinds.ROW: _Wish(sizes[-1:], element),
            kinds.INDICES: _Wish((some,), "i32"),
        }
        if role == kinds.INDICES and not isinstance(term, tuple) and term not in self._values:
            indices = random.choices(range(min(sizes, default=1)), k=some)
            return self._values.setdefault(term or str(len(self._values)), self._constant(indices))
        return self._value(term, wishes[role])


def _integers(vector: Term) -> list[int] | None:
    items = [integer(item) for item in vector[1:]]
    if head(vector) not in ("vec-of", "vec-empty") or None in items:
        return None
    return [item for item in items if item is not None]
