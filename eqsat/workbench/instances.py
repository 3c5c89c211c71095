"""Small programs that hold a pattern. What the pattern leaves open is drawn at random."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from eqsat.api import parse
from eqsat.egraph.forms import calls, head
from eqsat.egraph.sexpressions import Term
from eqsat.egraph.value_results import without_tuples
from eqsat.egraph.value_rules import Definition, Integers, Op, Result, Splat
from eqsat.fuzz.builder import Attributes, function, module
from eqsat.fuzz.cluster_programs import cluster_attributes, module_attributes
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.types import TensorType
from eqsat.ops.table import CONSTANT, MARKER, TYPE_NAMES, OpTable
from eqsat.semantics import tensors
from eqsat.semantics.tensors import Array, Sample, require
from eqsat.syntax import print_module
from eqsat.workbench.bindings import Bindings, Tensor
from eqsat.workbench.drafts import OpDraft, Wish
from eqsat.workbench.patterns import Pattern
from eqsat.workbench.results import MOST_ELEMENTS, typed_results
from eqsat.workbench.signatures import READ, described, drawn_ops

PROGRAM = "<program>"
FLOATS = ("f32", "f32", "f32", "f32", "f16", "bf16", "f64")
INTEGERS = ("i32", "i32", "i32", "i8", "i64", "ui8", "i16", "i1")

_OF_VALUES = ("type-of", "scalar", "static", "splat")
"""A guard with one of these wants a value, even if no op of the pattern has it."""
_SPLATS: dict[str, Sequence[float]] = {
    "f": [0, 1, 2, -1, 0.5, 3],
    "i": [0, 1, 2, -1, 3],
    "u": [0, 1, 2, 3],
}
_TRIES, _MOST_TRIES = 5, 120
"""Attempts at one op, and at all those of a program."""


class Style(NamedTuple):
    """What a program should be like, as far as the pattern allows."""

    elements: Sequence[str]
    is_dynamic: bool
    in_cluster: bool = False


class Input(NamedTuple):
    """What an argument can hold for every op of the program to run."""

    sample: Array
    is_fixed: bool
    """It holds axes, sizes or indices."""


class Instance(NamedTuple):
    module: Module
    inputs: Sequence[Input] | None = None
    redrawn: Callable[[Style], Instance | None] = lambda style: None
    """The same draws, in another style."""


def instance(pattern: Pattern, seed: int, ops: OpTable, style: Style) -> Instance | None:
    """None if the draws do not make a valid program."""
    random = Random(seed)
    builder = _Builder(pattern, random, ops, style)
    try:
        results = builder.build()
    except (ValueError, RecursionError):
        return None
    body, attributes = builder.operations, None
    if not body:
        return None
    if style.in_cluster:
        for index, op in enumerate(body):
            if random.random() < 0.4:
                body[index] = op.replace(attributes={MARKER: '"0"', **op.attributes})
        region = Region([Block((), [*body, Operation("tf_device.return", results)])])
        results = [Value(value.type) for value in results]
        body = [Operation("tf_device.cluster", (), results, cluster_attributes(), [region])]
        attributes = module_attributes()
    built = module_of([value for value, _ in builder.arguments], body, results, attributes)
    inputs = [each for _, each in builder.arguments]
    return Instance(built, inputs, partial(instance, pattern, seed, ops)) if built else None


def module_of(
    arguments: Sequence[Value],
    body: Sequence[Operation],
    results: Sequence[Value],
    attributes: Attributes | None = None,
) -> Module | None:
    """The function `@main`, as read back from its text. None if it is not valid."""
    main = function("main", Block(arguments, [*body, Operation("func.return", results)]))
    try:
        return parse(print_module(without_tuples(module([main], attributes))), PROGRAM).replace(
            syntax=2024
        )
    except EqsatError:
        return None


class _Builder:
    """A `drafts.Program`. Its methods raise `ValueError` where the draws do not fit."""

    def __init__(self, pattern: Pattern, random: Random, ops: OpTable, style: Style) -> None:
        self.arguments: list[tuple[Value, Input]] = []
        self.operations: list[Operation] = []
        self.bindings = Bindings(pattern)
        self.random = random
        self._pick = Random(random.random()).choice
        """For element types and their numbers, so that the style has no say in the other draws."""
        self._pattern = pattern
        self._ops = ops
        self._style = style
        self._tries = 0
        sizes = [1, 2, 2, 3, 3, 4, *[n + d for n in pattern.numbers for d in (-1, 0, 1)]]
        # With few sizes more ops fit together, and so do those that a wrong rule builds.
        self._sizes = random.choice(
            [sizes, sizes, *[random.sample(sizes[1:], n) for n in (1, 1, 2)]]
        )
        self._unknown = random.choice([0.4, 0.7, 1]) if style.is_dynamic else 0
        """The chance that a size of an argument is `?`."""

    def build(self) -> list[Value]:
        """The values to return: those that no op uses, and now and then one that has a user."""
        random, pattern = self.random, self._pattern
        sizes = [self.size() for _ in range(random.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4]))]
        wish = Wish(sizes, self._pick(self._style.elements))
        listed = [each for definitions in pattern.definitions.values() for each in definitions]
        used = {term for each in listed if isinstance(each, Op) for term in each.operands}
        used |= {each.op for each in listed if isinstance(each, Result)}
        self.bindings.settle()
        roots = [self._made(term, wish) for term in pattern.definitions if term not in used]
        for guard in pattern.guards:
            for call in calls(guard):
                if call[0] in _OF_VALUES and call[1] not in (*self.bindings.values, *pattern.built):
                    identity = Op("", '"tf.Identity"', call[1:2], {})
                    roots.append(self._op(identity, wish))
        inner = [self.bindings.values.get(term) for term in pattern.definitions if term in used]
        kept = [*roots, *[each for each in inner if each and random.random() < 0.3]]
        return [part.value for each in kept for part in each.parts or [each] if part.value.type]

    def size(self) -> int:
        return self.random.choice(self._sizes)

    def element(self, allowed: frozenset[str]) -> str:
        liked = self._pick([self._style.elements] * 2 + [FLOATS + INTEGERS])
        fitting = (
            [x for x in each if x in (allowed or each)] for each in (liked, FLOATS, INTEGERS)
        )
        return self._pick(next(filter(None, fitting), sorted(allowed)))

    def tensor(self, term: Term | None, wish: Wish) -> Tensor:
        made = self._leaf(None, wish) if term is None else self._made(term, wish)
        return made.parts[0] if made.parts else made

    def indices(self, term: Term | None, items: Sequence[int], role: str) -> Tensor:
        definition = self._definition(term)
        items = self.expected(term, items)[: 1 if role == "s" else None]
        rank = definition.rank if isinstance(definition, Integers) else None
        if rank is None:
            is_scalar = len(items) == 1 and role in "sai" and self.random.random() < 0.5
            rank = 2 if role == "m" else 0 if role == "s" or is_scalar else 1
        array = np.array(items, np.int64).reshape([(), (-1,), (-1, 2)][rank])
        wish = Wish(array.shape, "i32")
        if term in self.bindings.values or isinstance(definition, Op | Result | Splat):
            return self.tensor(term, wish)
        sizes, element = self._narrowed(term, wish)
        array = array.reshape(sizes)
        chance = 0.3 if role == "i" else 0.3 * self._style.is_dynamic
        is_free = not (definition or term in self._pattern.constants or self._style.in_cluster)
        if is_free and self.random.random() < chance:
            made = self._argument(TensorType(array.shape, element), array, is_fixed=True)
        else:
            made = self._constant(str(array.tolist()) if array.size else "", array.shape, element)
        return self._bound(term, made)

    def expected(self, term: Term | None, items: Sequence[int]) -> list[int]:
        definition, suggest = self._definition(term), self.bindings.suggest
        if term is None:
            return list(items)
        if term in self.bindings.values:
            return list(self.bindings.values[term].sample.ravel().tolist())
        if isinstance(definition, Integers):
            return list(suggest(definition.items, list(items)))
        only = suggest(("int", term), None)
        return list(suggest(("ints", term), list(items)) if only is None else [only])

    def _definition(self, term: Term | None) -> Definition | None:
        """Of several, one that names its op."""
        listed = self._pattern.definitions.get(term or "", ())
        return min(listed, key=lambda x: isinstance(x, Op) and x.name[0] != '"', default=None)

    def _bound(self, term: Term | None, made: Tensor) -> Tensor:
        self.bindings.unify(term, made)
        self.bindings.settle()
        return made

    def _made(self, term: Term, wish: Wish) -> Tensor:
        if term in self.bindings.values:
            found: Tensor = self.bindings.values[term]
            return found
        wish, definition = self._narrowed(term, wish), self._definition(term)
        if isinstance(definition, Op):
            return self._retried(lambda: self._bound(term, self._op(definition, wish)))
        if isinstance(definition, Result):
            parts = self._made(definition.op, wish).parts
            at = self.bindings.suggest(definition.position, self.random.randrange(len(parts)))
            require(0 <= at < len(parts))
            self.bindings.unify(definition.position, at)
            return self._bound(term, parts[at])
        return self._bound(term, self._leaf(term, wish))

    def _retried(self, make: Callable[[], Tensor]) -> Tensor:
        bindings = self.bindings
        values, pending = dict(bindings.values), list(bindings.pending)
        arguments, operations = len(self.arguments), len(self.operations)
        for _ in range(_TRIES):
            self._tries += 1
            require(self._tries <= _MOST_TRIES)
            try:
                return make()
            except (ValueError, LookupError, StopIteration):
                bindings.values, bindings.pending = dict(values), list(pending)
                del self.arguments[arguments:], self.operations[operations:]
        raise ValueError("no draw fits")

    def _type_asked(self, term: Term | None, type: TensorType) -> TensorType:
        """As far as the pattern says what a value's type is."""
        suggest = self.bindings.suggest
        for each in self._pattern.definitions.get(term or "", ()):
            if not isinstance(each, Result) and each.type is not None:
                type = suggest(each.type, type)
            if isinstance(each, Op) and each.element is not None:
                type = type._replace(element=suggest(each.element, type.element))
        return suggest(("type-of", term), type) if term else type

    def _narrowed(self, term: Term | None, wish: Wish) -> Wish:
        """The wish, as far as the pattern allows it."""
        if term is None:
            return wish
        suggest, guards = self.bindings.suggest, self._pattern.guards
        shape, element = self._type_asked(term, TensorType(tuple(wish.sizes), wish.element))
        sizes = list(wish.sizes if shape is None else shape)
        rank = 0 if ("scalar", term) in guards else suggest(("rank", term), len(sizes))
        require(0 <= rank <= 8)
        like = _resized(wish.sizes, rank, self.size)
        sizes = [
            n if n is not None else m
            for n, m in zip(_resized(sizes, rank, self.size), like, strict=True)
        ]
        sizes = suggest(("shape", term), sizes)
        for axis in range(-len(sizes), len(sizes)):
            sizes[axis] = suggest(("size", term, str(axis)), sizes[axis])
        for guard, kind in (("floating", FLOATS), ("integral", INTEGERS[:-1])):
            if (guard, term) in guards and element not in kind:
                element = self._pick(kind)
        return Wish(sizes, suggest(("element", term), element))

    def _leaf(self, term: Term | None, wish: Wish) -> Tensor:
        random, definition = self.random, self._definition(term)
        require(math.prod(wish.sizes) <= MOST_ELEMENTS and min(wish.sizes, default=0) >= 0)
        if isinstance(definition, Integers) or term in self._pattern.constants:
            items = self.expected(
                term, random.choices([0, 1, 2, 3, 4, 8, -1], k=math.prod(wish.sizes[:1]))
            )
            element = wish.element if wish.element in TYPE_NAMES["int"] else "i32"
            is_scalar = len(items) == 1 and not wish.sizes
            return self._constant(
                str(items[0] if is_scalar else items), [len(items)] * (not is_scalar), element
            )
        if isinstance(definition, Splat):
            number = self.bindings.suggest(definition.number, None)
            made = self._splat(wish, number)
            self.bindings.unify(
                definition.number, made.sample.flat[0].item() if number is None else number
            )
            return made
        for guard in self._pattern.guards:
            if head(guard) == "splat" and guard[1] == term:
                literal = self.bindings.suggest(guard[2], None)
                if literal is None:
                    return self._splat(wish, None)
                is_float = tensors.dtype_of(wish.element).kind == "f"
                require(is_float == ("." in literal or "x" in literal))
                require((wish.element == "i1") == literal.isalpha())
                return self._constant(literal, *wish)
        if tensors.is_numeric(wish.element) and random.random() < 0.1:
            return self._splat(wish, None)
        chance = 0 if ("static", term) in self._pattern.guards else self._unknown
        shape = tuple([None if random.random() < chance else size for size in wish.sizes])
        static = str(TensorType(tuple(wish.sizes), wish.element))
        sample = tensors.sample(static, len(self.arguments), Sample("positive", 0))
        return self._argument(self._loosened(term, TensorType(shape, wish.element), sample), sample)

    def _loosened(self, term: Term | None, type: TensorType, sample: Array) -> TensorType:
        """The type that the pattern asks for, if the sample has it."""
        shape, element = asked = self._type_asked(term, type)
        sizes = zip(shape or (), sample.shape, strict=False)
        fits = shape is None or (
            len(shape) == sample.ndim and all(n in (None, m) for n, m in sizes)
        )
        return asked if fits and element == type.element else type

    def _argument(self, type: TensorType, sample: Array, is_fixed: bool = False) -> Tensor:
        made = Tensor(Value(str(type)), tensors.convert(sample, type.element))
        self.arguments.append((made.value, Input(made.sample, is_fixed)))
        return made

    def _splat(self, wish: Wish, number: float | None) -> Tensor:
        kind = tensors.dtype_of(wish.element).kind
        if number is None:
            number = self._pick(_SPLATS.get(kind, [False, True]))
        require(tensors.is_numeric(wish.element) and (kind == "b") == isinstance(number, bool))
        require(kind == "f" or (number % 1 == 0 and (kind == "i" or number >= 0)))
        if kind == "f":
            value = tensors.convert(number, wish.element)
            bits = int(value.view(f"u{value.itemsize}")) >> 16 * (wish.element == "bf16")
            return self._constant(f"{value:.17e}" if np.isfinite(value) else f"0x{bits:X}", *wish)
        return self._constant(str(number if kind == "b" else int(number)).lower(), *wish)

    def _constant(self, literal: str, sizes: Sequence[int], element: str) -> Tensor:
        value = Value(str(TensorType(tuple(sizes), element)))
        text = f"dense<{literal}> : {value.type}"
        self.operations.append(Operation(CONSTANT, (), [value], {"value": text}))
        return Tensor(value, tensors.constant(text, value.type), CONSTANT, literal=literal)

    def _op(self, op: Op, wish: Wish) -> Tensor:
        is_open = op.value in self._pattern.open
        drawn = self.random.choice(drawn_ops(None if is_open else len(op.operands)) or [CONSTANT])
        name = self.bindings.suggest(op.name, drawn)
        if name == CONSTANT:
            return self._spelled_constant(op, wish)
        info = described(name, self._ops)
        usual = len(info.signature.partition(">")[0]) or 1
        count = max(len(op.operands), usual) if is_open else len(op.operands)
        draft = OpDraft(self, op, name, info, count, wish)
        operands, element = draft.complete(), draft.result_element()
        if info.signature[-1:] in ("U", "i", ""):
            element = self._type_asked(op.value, TensorType((), element)).element
        values = [each.value for each in operands]
        if op.value in self._pattern.sites and info.effect_class != "pure" and name != READ:
            self.operations.append(Operation(name, values, (), draft.attributes))
            return Tensor(Value(""), np.zeros(()), name, operands)
        parts = []
        for type, sample in typed_results(
            name, draft.attributes, operands, element, draft.result_count, self._ops
        ):
            require(sample.size <= MOST_ELEMENTS and (sample.size or not sample.ndim))
            asked = self._loosened(op.value, type, sample)
            if all(
                n in (None, m) for n, m in zip(asked.shape or (), type.shape or (), strict=False)
            ):
                type = asked
            parts.append(Tensor(Value(str(type)), sample, name, operands))
        self.operations.append(Operation(name, values, [x.value for x in parts], draft.attributes))
        return replace(parts[0], parts=parts) if parts[1:] else parts[0]

    def _spelled_constant(self, op: Op, wish: Wish) -> Tensor:
        if "value" not in op.attributes:
            return self._splat(wish, None)
        text = self.bindings.suggest(op.attributes["value"][1], "")
        literal, _, type = text.removeprefix("dense<").rpartition("> : ")
        shape, element = tensors.tensor_type(type)
        return self._constant(literal, [size or 0 for size in shape or ()], element)


def _resized(sizes: Sequence[int | None], rank: int, draw: Callable[[], int]) -> list[int | None]:
    return [*[draw() for _ in range(rank - len(sizes))], *sizes][-rank:] if rank else []
