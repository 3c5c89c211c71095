"""What a pattern's variables stand for while a program is built, and whether its guards hold.

This only steers the draws. A guard that it cannot evaluate is left to the e-graph.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from eqsat.egraph.forms import head, is_variable
from eqsat.egraph.sexpressions import Term, text_of
from eqsat.egraph.value_functions import FUNCTIONS, UNDEFINED
from eqsat.egraph.value_rules import Definition, Integers, Op, Result, Splat
from eqsat.ir.core import Value
from eqsat.ir.types import TensorType
from eqsat.semantics.tensors import Array, require, tensor_type
from eqsat.workbench.patterns import Pattern


@dataclass(eq=False)
class Tensor:
    """A value of the program, or all the results of an op with several."""

    value: Value
    sample: Array
    """Something that it could hold, from which its users' sizes follow."""
    name: str = ""
    """That of its op. An argument has none."""
    operands: Sequence[Tensor] = ()
    literal: str | None = None
    """The text of a constant's elements."""
    parts: Sequence[Tensor] = ()

    @property
    def type(self) -> TensorType:
        return tensor_type(self.value.type)

    def integers(self) -> list[int]:
        require(self.literal is not None and self.sample.dtype.kind == "i")
        return list(self.sample.ravel().tolist())


class _Open(Exception):
    """A term has a variable without a value, or a function that only the e-graph knows."""


def _only(items: list[int]) -> int:
    (item,) = items
    return item


def _index(items: list[int], at: int) -> int:
    return range(len(items)).index(at)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda x, y: x / y if isinstance(x, float) else math.trunc(x / y),
    "%": lambda x, y: type(x)(math.fmod(x, y)),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "!=": operator.ne,
    "and": operator.and_,
    "if": lambda flag, x, y: x if flag else y,
    "not": operator.not_,
    "or": operator.or_,
    "max": max,
    "min": min,
    "to-f64": float,
    "vec-append": lambda *lists: [item for each in lists for item in each],
    "vec-contains": operator.contains,
    "vec-empty": list,
    "vec-get": lambda items, at: items[_index(items, at)],
    "vec-length": len,
    "vec-not-contains": lambda items, item: item not in items,
    "vec-of": lambda *items: list(items),
    "vec-push": lambda items, item: [*items, item],
    "vec-remove": lambda items, at: items[: _index(items, at)] + items[at + 1 :],
    "vec-set": lambda items, at, item: [*items[: _index(items, at)], item, *items[at + 1 :]],
    "Opaque": tensor_type,
    "Tensor": lambda sizes, element: TensorType(
        tuple(None if n < 0 else n for n in sizes), element
    ),
    "int": lambda x: _only(x.integers()),
    "ints": Tensor.integers,
    "scalar": lambda x: x.type.shape == (),
    "static": lambda x: x.type.static_shape is not None,
    "type-of": lambda x: x.type,
}


class Bindings:
    """Each method raises `ValueError` once the pattern cannot hold."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self.values: dict[Term, Any] = {}
        self.pending: list[Term] = list(pattern.guards)
        """The guards that cannot be evaluated yet."""

    def evaluate(self, term: Term) -> Any:
        if isinstance(term, str):
            return self._atom(term)
        name, listed = head(term), FUNCTIONS.get(head(term))
        compute = _FUNCTIONS.get(name) or (listed and listed.compute)
        if not compute or name in self._pattern.own:
            raise _Open
        parts = [self.evaluate(part) for part in term[1:]]
        if name not in _FUNCTIONS:
            parts = [each.type if isinstance(each, Tensor) else each for each in parts]
        try:
            result = compute(*parts)
        except (*UNDEFINED, AttributeError) as error:
            raise ValueError("a function has no value") from error
        require(result is not None)
        return list(result) if type(result) is tuple else result

    def _atom(self, atom: str) -> Any:
        if atom in self.values:
            return self.values[atom]
        if is_variable(atom) or atom[0] == "$":
            raise _Open
        if atom[0] == '"' or atom in ("true", "false"):
            return text_of(atom) if atom[0] == '"' else atom == "true"
        return int(atom) if atom.lstrip("+-").isdigit() else float(atom)

    def suggest(self, term: Term, default: Any, depth: int = 3) -> Any:
        """The value that the guards ask of a term. What they leave open is as in `default`."""
        with suppress(_Open):
            return self.evaluate(term)
        if head(term) == "vec-of":
            like = [*default, *[1] * len(term)] if isinstance(default, list) else [1] * len(term)
            return [self.suggest(*pair, depth) for pair in zip(term[1:], like, strict=False)]
        if head(term) == "Tensor" and isinstance(default, TensorType):
            sizes = self.suggest(term[1], sizes_of(default), depth)
            return _FUNCTIONS["Tensor"](sizes, self.suggest(term[2], default.element, depth))
        for other in self._equal_to(term) if depth else ():
            if (found := self.suggest(other, default, depth - 1)) != default:
                return found
        return default

    def _equal_to(self, term: Term) -> Iterator[Term]:
        for guard in self.pending:
            if head(guard) == "=" and term in guard[1:]:
                yield guard[2] if guard[1] == term else guard[1]

    def unify(self, term: Term | None, value: Any) -> None:
        if term is None:
            return
        if is_variable(term) and term not in self.values:
            self.values[term] = value
            for definition in self._pattern.definitions.get(term, ()):
                self._match(definition, value)
        elif head(term) == "vec-of":
            for part, item in zip(term[1:], value, strict=True):
                self.unify(part, item)
        elif head(term) == "Tensor":
            require(value.shape is not None)
            self.unify(term[1], sizes_of(value))
            self.unify(term[2], value.element)
        else:
            try:
                require(self.evaluate(term) == value)
            except _Open:
                name = f"%known{len(self.values)}"
                self.values[name] = value
                self.pending.append(("=", term, name))

    def _match(self, definition: Definition, tensor: Tensor) -> None:
        if isinstance(definition, Result):
            return
        self.unify(definition.type, tensor.type)
        if isinstance(definition, Integers):
            self.unify(definition.items, tensor.integers())
        elif isinstance(definition, Splat):
            require(tensor.literal is not None)
        elif isinstance(definition, Op):
            self.unify(definition.name, tensor.name)
            self.unify(definition.element, tensor.type.element)
            self.unify(definition.results, len(tensor.parts) or 1)
            require(len(definition.operands) <= len(tensor.operands))
            for term, operand in zip(definition.operands, tensor.operands, strict=False):
                self.unify(term, operand)

    def settle(self) -> None:
        """Checks each guard that can be evaluated, and binds what an equation defines."""
        known = -1
        while known < len(self.values):
            known = len(self.values)
            guards, self.pending = self.pending, []
            for guard in guards:
                try:
                    self._hold(guard)
                except _Open:
                    self.pending.append(guard)

    def _hold(self, guard: Term) -> None:
        if head(guard) == "splat":
            self.unify(guard[2], self.evaluate(guard[1]).literal)
        elif head(guard) != "=":
            require(self.evaluate(guard) is not False)
        else:
            try:
                known, other = self.evaluate(guard[2]), guard[1]
            except _Open:
                known, other = self.evaluate(guard[1]), guard[2]
            if not is_variable(other) and head(other) not in ("vec-of", "Tensor"):
                self.evaluate(other)
            self.unify(other, known)


def sizes_of(type: TensorType) -> list[int]:
    """As rules see them."""
    return [-1 if size is None else size for size in type.shape or ()]
