"""Pure ops whose results follow from their operands' types or structure, with no evaluation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from eqsat.ir import types
from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation
from eqsat.semantics.terms import Term, Terms

Fold = Callable[[Terms, Operation, Sequence[Term]], Sequence[Term]]
"""Gives the op's results, or nothing if it cannot tell."""


def _element_of_tuple(terms: Terms, op: Operation, operands: Sequence[Term]) -> Sequence[Term]:
    index = as_int(op.attributes.get("index")) or 0
    return operands[0].arguments[index : index + 1] if operands[0].head.name == "mhlo.tuple" else ()


def _rebuilt_tuple(terms: Terms, op: Operation, operands: Sequence[Term]) -> Sequence[Term]:
    whole = operands[0].arguments
    for index, element in enumerate(operands):
        is_element = element.head.name == "mhlo.get_tuple_element" and element.arguments == whole
        if not is_element or element.head.integer("index") != index:
            return ()
    return whole if whole and whole[0].head.type == op.results[0].type else ()


def _unpacked(terms: Terms, op: Operation, operands: Sequence[Term]) -> Sequence[Term]:
    packed = operands[0]
    same_axis = packed.head.integer("axis") == (as_int(op.attributes.get("axis")) or 0)
    undoes = packed.head.name == "tf.Pack" and same_axis
    return packed.arguments if undoes and len(packed.arguments) == len(op.results) else ()


def _static_shape(terms: Terms, op: Operation, operands: Sequence[Term]) -> Sequence[Term]:
    tensor = types.as_tensor(op.operands[0].type)
    shape = tensor.static_shape if tensor else None
    if shape is None:
        return ()
    element = types.element_type(op.results[0].type)
    if op.name == "tf.Shape":
        elements = "".join(map(str, shape[:1])) if len(set(shape)) <= 1 else list(shape)
        return [terms.constant(elements, f"tensor<{len(shape)}x{element}>")]
    value = len(shape) if op.name == "tf.Rank" else math.prod(shape)
    return [terms.constant(value, f"tensor<{element}>")]


FOLDS: dict[str, Fold] = {
    "mhlo.get_tuple_element": _element_of_tuple,
    "mhlo.tuple": _rebuilt_tuple,
    "tf.Rank": _static_shape,
    "tf.Shape": _static_shape,
    "tf.Size": _static_shape,
    "tf.Unpack": _unpacked,
}
