"""The functions on tensors and on lists that value rules may call, beside egglog's own.

Each has no value for arguments outside its domain, and a rule that needs one there does not fire.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eqsat.ir.types import TensorType
from eqsat.ops.table import TYPE_NAMES

VALUE, TYPE, LIST, INTEGER, FLOAT, BOOL, STRING = [
    "Val",
    "Type",
    "Dims",
    "i64",
    "f64",
    "bool",
    "String",
]
"""The names of egglog's sorts."""
FACT = "Unit"


class Function(NamedTuple):
    parameters: Sequence[str]
    result: str
    compute: Callable[..., Any] | None = None
    """Takes a `TensorType` for a value. Outside its domain it gives None, or raises one of
    `UNDEFINED`. A fact gives True or None."""


UNDEFINED = (ValueError, LookupError, TypeError, ArithmeticError)
_LONGEST_LIST = 256


def _axis(x: TensorType, axis: int) -> int | None:
    return None if x.shape is None else range(len(x.shape))[axis]


def _bytes(x: TensorType) -> int:
    bits = "".join(filter(str.isdigit, x.element.partition("E")[0])) or "64"
    return _elements(x) * math.ceil(int(bits) / 8) * (1 + x.element.startswith("complex"))


def _elements(x: TensorType) -> int:
    return math.prod([1 if size is None else size for size in x.shape or ()])


def _is(*kinds: str) -> Function:
    elements = [each for kind in kinds for each in TYPE_NAMES[kind]]
    return Function([VALUE], FACT, lambda x: x.element in elements or None)


FUNCTIONS = {
    "rank": Function([VALUE], INTEGER, lambda x: len(x.shape)),
    "shape": Function([VALUE], LIST, lambda x: x.static_shape),
    "size": Function([VALUE, INTEGER], INTEGER, lambda x, axis: x.shape[axis]),
    "axis": Function([VALUE, INTEGER], INTEGER, _axis),
    "element": Function([VALUE], STRING, lambda x: x.element),
    "elements": Function([VALUE], INTEGER, _elements),
    "bytes": Function([VALUE], INTEGER, _bytes),
    "floating": _is("float"),
    "integral": _is("int", "uint"),
    "if": Function([BOOL, INTEGER, INTEGER], INTEGER, lambda holds, yes, no: yes if holds else no),
    "int": Function([VALUE], INTEGER),
    "ints": Function([VALUE], LIST),
    "iota": Function([INTEGER], LIST, lambda n: [*range(n)] if 0 <= n <= _LONGEST_LIST else None),
    "permute": Function([LIST, LIST], LIST, lambda xs, to: [xs[i] for i in to]),
    "inverse": Function([LIST], LIST, lambda to: [to.index(i) for i in range(len(to))]),
    "vec-add": Function([LIST, LIST], LIST, lambda *xs: [*map(sum, zip(*xs, strict=True))]),
    "vec-mul": Function([LIST, LIST], LIST, lambda *xs: [*map(math.prod, zip(*xs, strict=True))]),
}
"""`int` and `ints` read a constant's elements, which only the e-graph knows."""

PRIMITIVES = {
    **dict.fromkeys(["+", "-", "*", "/", "%", "min", "max"], Function([INTEGER, INTEGER], INTEGER)),
    **dict.fromkeys(["<", "<=", ">", ">="], Function([INTEGER, INTEGER], FACT)),
    **dict.fromkeys(("vec-contains", "vec-not-contains"), Function([LIST, INTEGER], FACT)),
    **dict.fromkeys(("vec-push", "vec-remove"), Function([LIST, INTEGER], LIST)),
    **dict.fromkeys(("and", "or", "xor", "not"), Function([BOOL], BOOL)),
    **dict.fromkeys(("vec-of", "vec-empty"), Function([INTEGER], LIST)),
    "vec-append": Function([LIST], LIST),
    "vec-get": Function([LIST, INTEGER], INTEGER),
    "vec-set": Function([LIST, INTEGER, INTEGER], LIST),
    "vec-length": Function([LIST], INTEGER),
    "to-f64": Function([INTEGER], FLOAT),
    "type-of": Function([VALUE], TYPE),
}
"""The sorts of what egglog and the schema have. The last parameter stands for any further ones."""
