"""One op of a pattern while its operands and attributes are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple, Protocol

from eqsat.egraph.sexpressions import Term
from eqsat.egraph.value_rules import Op
from eqsat.ir.attributes import as_dictionary, dictionary
from eqsat.ir.types import RESOURCE, STRING, TensorType
from eqsat.ops.attributes import default_of, read_attribute, without_defaults, write_attribute
from eqsat.ops.forms import operand_roles
from eqsat.ops.table import OpInfo
from eqsat.semantics.tensors import require
from eqsat.workbench.bindings import Bindings, Tensor
from eqsat.workbench.signatures import Sizes, fill_in

_VALUES: dict[str, Sequence[Any]] = {
    "bool": [False, True],
    "float": [0.25, 0.5, 2.0, 0.0, -1.0],
    "int": [0, 1, 2],
    "ints": [[], [1]],
    "string": ["a"],
    "text": ["true"],
}
_FIXED = ("Truncate", "incompatible_shape_error", "validate_indices")
"""Flags that are left at their defaults."""


class Wish(NamedTuple):
    """The tensor that would suit a value's user."""

    sizes: Sequence[int]
    element: str


class Program(Protocol):
    """What makes an op's operands."""

    bindings: Bindings
    random: Random

    def size(self) -> int: ...

    def element(self, allowed: frozenset[str]) -> str: ...

    def tensor(self, term: Term | None, wish: Wish) -> Tensor: ...

    def indices(self, term: Term | None, items: Sequence[int], role: str) -> Tensor: ...

    def expected(self, term: Term | None, items: Sequence[int]) -> list[int]: ...


class OpDraft:
    """A `signatures.Draft`. `count` may exceed the operands that the pattern names."""

    def __init__(
        self, program: Program, op: Op, name: str, info: OpInfo, count: int, wish: Wish
    ) -> None:
        self.name, self.count, self.wish = name, count, list(wish.sizes)
        self.random, self.size = program.random, program.size
        self._program, self._op, self._info = program, op, info
        self._terms = dict(enumerate(op.operands))
        self._roles = operand_roles(info.signature, count) or "T" * count
        self._operands: dict[int, Tensor] = {}
        self.attributes: dict[str, str] = {}
        rest = program.bindings.suggest(op.rest, None) if op.rest else "{}"
        self._rest = None if rest is None else as_dictionary(rest) or {}
        """The attributes that the pattern does not name, unless they are still to be drawn."""
        self.result_count = 1
        keeps = info.signature[-1:] in ("T", "") and wish.element in (info.host_types or wish)
        self._element = wish.element if keeps else program.element(info.host_types)
        self._wished = wish.element

    def complete(self) -> list[Tensor]:
        """The operands."""
        fill_in(self, self._info)
        for index, role in enumerate(self._roles):
            if index not in self._operands:
                self.constant(index, [0]) if role in "isvam" else self.tensor(index, [])
        listed = {key: type.rstrip("?") for key, type in self._info.attributes.items()}
        free = {key: type for key, type in listed.items() if type in ("bool", "float")}
        named = {key: type for key, (type, _) in self._op.attributes.items()}
        for key, type in (free | named).items():
            if key not in self.attributes and (key in named or key not in _FIXED):
                is_plain = key in _FIXED or (key in listed and key not in free)
                default = read_attribute(type, default_of(self.name, key)) if is_plain else None
                self.attribute(
                    key, self.random.choice(_VALUES[type]) if default is None else default
                )
        given = {key: self.attributes.pop(key) for key in named}
        rest = without_defaults(self.name, self.attributes) if self._rest is None else self._rest
        if self._rest is None:
            self._program.bindings.unify(self._op.rest, dictionary(rest))
        self.attributes = rest | given
        return [self._operands[index] for index in range(self.count)]

    def result_element(self) -> str:
        letter = self._info.signature[-1:]
        if letter in ("U", "i"):
            index = "i32" if self._info.kind == "measure" or self.name == "tf.Range" else "i64"
            return self._wished if letter == "U" or self._wished in ("i32", "i64") else index
        return {"b": "i1", "S": STRING}.get(letter, self._element)

    def tensor(self, index: int, sizes: Sequence[int]) -> Sizes:
        role = self._roles[index]
        if role in "isvam":
            return list(self._indices(index, [self.random.randrange(3)]).sample.shape)
        if index not in self._operands:
            wish = Wish(sizes, {"b": "i1", "S": STRING}.get(role, self._element))
            if role == "R":
                wish = Wish([], f"{RESOURCE}<{TensorType(tuple(sizes), self._element)}>")
            found = self._program.tensor(self._terms.get(index), wish)
            element, listed = found.type.element, self._info.host_types
            if role == "T" and not any(self._roles[each] == "T" for each in self._operands):
                require(element in listed or not listed)
                self._element = element
            else:
                require(element == wish.element or role in "UR" or not self._info.signature)
            self._operands[index] = found
        return list(self._operands[index].sample.shape)

    def constant(self, index: int, items: Sequence[int]) -> list[int]:
        return list(self._indices(index, items).sample.ravel().tolist())

    def _indices(self, index: int, items: Sequence[int]) -> Tensor:
        if index not in self._operands:
            found = self._program.indices(self._terms.get(index), items, self._roles[index])
            require(found.type.element in ("i32", "i64"))
            self._operands[index] = found
        return self._operands[index]

    def peek(self, index: int, items: Sequence[int]) -> list[int]:
        return self._program.expected(self._terms.get(index), items)

    def attribute(self, key: str, value: Any) -> Any:
        type, term = self._op.attributes.get(key, ("", None))
        listed = self._info.attributes.get(key, "").rstrip("?") or type or "int"
        if key in self.attributes:
            return read_attribute(listed, self.attributes[key])
        if term is not None:
            drawn = value if type != "text" or listed == type else write_attribute(listed, value)
            value = self._program.bindings.suggest(term, drawn)
            self._program.bindings.unify(term, value)
            self._program.bindings.settle()
        elif self._rest is not None:
            found = read_attribute(listed, self._rest.get(key, default_of(self.name, key)))
            require(found is not None)
            return found
        self.attributes[key] = write_attribute(type or listed, value)
        return read_attribute(listed, self.attributes[key])

    def results(self, count: int) -> int:
        term = self._op.results
        self.result_count = self._program.bindings.suggest(term, count) if term else count
        require(1 <= self.result_count <= 64)
        return self.result_count
