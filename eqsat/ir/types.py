"""Reading and writing types, which the IR holds as MLIR text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from eqsat.ir.attributes import split_list

TOKEN = "!mhlo.token"
STRING = "!tf_type.string"
RESOURCE = "!tf_type.resource"
VARIANT = "!tf_type.variant"

_TENSOR = re.compile(r"tensor<(\*x|(?:(?:[0-9]{1,19}|\?)x)*)(.+)>", re.DOTALL)

Shape = tuple[int | None, ...]
"""Dimensions, with `None` for `?`."""


class TensorType(NamedTuple):
    shape: Shape | None
    """`None` for an unranked tensor."""
    element: str

    def __str__(self) -> str:
        if self.shape is None:
            return f"tensor<*x{self.element}>"
        dimensions = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"tensor<{dimensions}{self.element}>"

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The dimensions, if all are known."""
        if self.shape is None or None in self.shape:
            return None
        return tuple(size for size in self.shape if size is not None)

    @property
    def element_count(self) -> int | None:
        shape = self.static_shape
        return None if shape is None else math.prod(shape)


@lru_cache(maxsize=8192)
def as_tensor(type: str) -> TensorType | None:
    """The shape and element type of a tensor type, without its encoding."""
    match = _TENSOR.fullmatch(type)
    parts = split_list(match[2]) if match else []
    if match is None or not parts:
        return None
    if match[1] == "*x":
        return TensorType(None, parts[0])
    sizes = match[1].split("x")[:-1]
    return TensorType(tuple(None if size == "?" else int(size) for size in sizes), parts[0])


def element_type(type: str) -> str:
    """A tensor's element type. Any other type is its own."""
    tensor = as_tensor(type)
    return type if tensor is None else tensor.element


@lru_cache(maxsize=8192)
def element_kind(type: str) -> str:
    """The element type, without the subtypes of a resource or variant."""
    element = element_type(type)
    return element.partition("<")[0] if element.startswith((RESOURCE, VARIANT)) else element


def subtypes(type: str) -> list[str]:
    """The types that a resource or variant tensor says it holds."""
    if element_kind(type) not in (RESOURCE, VARIANT):
        return []
    return split_list(element_type(type).partition("<")[2][:-1])


def complex_part(type: str) -> str | None:
    """The type of the real part of a complex tensor."""
    match = re.fullmatch(r"(tensor<[0-9?*x]*)complex<(\w+)>>", type)
    return None if match is None else f"{match[1]}{match[2]}>"


def as_tuple(type: str) -> list[str] | None:
    """The element types of a tuple type."""
    return split_list(type[len("tuple<") : -1]) if type.startswith("tuple<") else None


def tuple_type(elements: Iterable[str]) -> str:
    return f"tuple<{', '.join(elements)}>"


@lru_cache(maxsize=8192)
def as_function(type: str) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The input and output types of a function type."""
    # With its arrows turned into separators, the outermost one splits the type.
    inputs = next(iter(split_list(type.replace(") -> ", "),   "))), "")
    outputs = type[len(inputs) + len(" -> ") :]
    if not (inputs.startswith("(") and type.startswith(" -> ", len(inputs))):
        return None
    listed = split_list(outputs[1:-1]) if outputs.startswith("(") else [outputs]
    return tuple(split_list(type[1 : len(inputs) - 1])), tuple(listed)


def function_type(inputs: Iterable[str], outputs: Sequence[str]) -> str:
    bare = len(outputs) == 1 and not outputs[0].startswith("(")
    results = outputs[0] if bare else f"({', '.join(outputs)})"
    return f"({', '.join(inputs)}) -> {results}"


def is_dynamic(type: str) -> bool:
    """Whether some dimension is unknown, or a resource or variant does not say what it holds."""
    tensor = as_tensor(type)
    if tensor is None:
        return False
    if element_kind(type) in (RESOURCE, VARIANT):
        held = subtypes(type)
        if not held or any(map(is_dynamic, held)):
            return True
    return tensor.static_shape is None
