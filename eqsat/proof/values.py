"""What a rule's variables stand for in one case of a proof."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat.ops.attributes import attribute_type, default_of, read_attribute
from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import Case, Unsupported
from eqsat.semantics.symbolic.elements import Tensor
from eqsat.semantics.symbolic.formulas import Bool, Index, Int
from eqsat.semantics.symbolic.ops import ENCODINGS

_OPTIONS = {"padding": ["VALID", "SAME", "EXPLICIT"], "data_format": ["NHWC", "NCHW"]}
_LENGTHS = {"strides": [4], "ksize": [4], "dilations": [4], "explicit_paddings": [0, 8]}


@dataclass(frozen=True)
class Free:
    """A string or a float of which nothing is known."""

    name: str


@dataclass(frozen=True)
class Element:
    """An element type, as a variable of the case."""

    name: str


class Type(NamedTuple):
    """What a program declares. A size is -1 for `?`, and all are if it is not ranked."""

    is_ranked: Bool
    sizes: Index
    element: str

    @property
    def is_static(self) -> Bool:
        return f.every(self.is_ranked, *[size >= 0 for size in self.sizes])

    def admits(self, shape: Index) -> Bool:
        pairs = zip(self.sizes, shape, strict=False)
        each = [f.some(f.equal(size, -1), f.equal(size, actual)) for size, actual in pairs]
        return f.implies(self.is_ranked, f.every(len(self.sizes) == len(shape), *each))


@dataclass(eq=False)
class Rest:
    """The attributes that a pattern does not name. Each gets a value when it is first asked for."""

    name: str
    owners: list[tuple[str | None, Sequence[str]]] = field(default_factory=list)
    """Each op that has them, if its name is known, and the attributes that its pattern names."""
    values: dict[str, tuple[str, Any]] = field(default_factory=dict)

    def may_have(self, key: str) -> bool:
        return all(
            key not in named and (op is None or attribute_type(op, key))
            for op, named in self.owners
        )


def any_attribute(case: Case, op: str, key: str, type: str, name: str) -> Any:
    """A value of this type."""
    if type in ("bool", "int"):
        return case.symbol(name, sort=type.title())
    if type == "ints":
        usual = _LENGTHS.get(key) if op in ENCODINGS else None
        count = case.choose(name, usual) if usual else case.length(case.symbol(name))
        return tuple([case.symbol((name, place)) for place in range(count)])
    if type == "string" and key in _OPTIONS and op in ENCODINGS:
        return case.choose(name, _OPTIONS[key])
    return Free(name)


@dataclass
class Attributes:
    case: Case
    op: str
    named: Mapping[str, tuple[str, Any]]
    """Each with its type."""
    rest: Rest | None

    def __getitem__(self, key: str) -> Any:
        type, rest = attribute_type(self.op, key), self.rest
        if key in self.named:
            if self.named[key][0] != type:
                raise Unsupported(f"'{key}' of {self.op} is not of type {type}")
            return self.named[key][1]
        if rest is not None and rest.may_have(key):
            if key not in rest.values:
                found = any_attribute(self.case, self.op, key, type, f"{rest.name}.{key}")
                rest.values[key] = type, found
            return rest.values[key][1]
        default = read_attribute(type, default_of(self.op, key))
        self.case.require(default is not None)
        return default

    def option(self, key: str, options: Sequence[str]) -> str:
        found = self[key]
        if not isinstance(found, str):
            raise Unsupported(f"'{key}' of {self.op} is not known")
        self.case.require(found in options)
        return found

    @property
    def key(self) -> Hashable:
        return repr(sorted(self.named.items())), self.rest and self.rest.name


class Application(NamedTuple):
    name: str
    operands: Sequence[Value]
    attributes: Attributes
    position: Int | None
    """Of an op with several results."""
    results: Int
    whole: str
    """The same for all the results of one op."""


@dataclass(eq=False)
class Value:
    """An input, a constant, or the result of an op."""

    name: str
    tensor: Tensor
    type: Type
    op: Application | None = None
    is_constant: bool = False
    fill: object = None
    """What all of a constant's elements are: an `Int`, a `Free` or a literal."""
    text: str = ""
    """A constant's attribute, if the rule spells it."""
    is_index: bool = False
    """Its elements are `tensor.number`."""
    is_new: bool = False
    is_inferred: bool = False
    """The engine works its type out, and builds it only if it is well formed."""
