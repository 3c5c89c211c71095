"""Pure ops whose results follow from their operands' types or structure, with no evaluation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from eqsat.ir import types
from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation
from eqsat.semantics.terms import CONSTANT, Term, Terms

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


def _is_constant(term: Term, number: int) -> bool:
    text = f"dense<{number}> : tensor<i32>"
    return term.head.name == CONSTANT and dict(term.head.attributes).get("value") == text


def _written_row(terms: Terms, op: Operation, operands: Sequence[Term]) -> Sequence[Term]:
    """A row of a buffer that is filled one row after another."""
    if len(operands) != 3 or not _is_constant(operands[2], 0):
        return ()
    buffer, later = operands[0], None
    while buffer.head.name == "tf.TensorScatterUpdate" and len(buffer.arguments) == 3:
        buffer, index, update = buffer.arguments
        if (index.head.name, index.head.type) != ("tf.Reshape", "tensor<1x1xi32>"):
            return ()
        row = index.arguments[0]
        if later is not None:
            first, step = later.arguments if later.head.name == "tf.AddV2" else (later, later)
            if first is not row or not _is_constant(step, 1):
                return ()
        if row is operands[1] and row.head.type == "tensor<i32>":
            is_whole = update.head.name == "tf.ExpandDims" and _is_constant(update.arguments[1], 0)
            return update.arguments[:1] if is_whole and _is_inside(row, buffer) else ()
        later = row
    return ()


def _is_inside(row: Term, buffer: Term) -> bool:
    """Whether `row` is 0 + 1 + ... + 1, and the buffer has it."""
    tensor, number = types.as_tensor(buffer.head.type), 0
    while row.head.name == "tf.AddV2" and _is_constant(row.arguments[1], 1):
        row, number = row.arguments[0], number + 1
    rows = tensor.shape[0] if tensor and tensor.shape else None
    return _is_constant(row, 0) and number < (rows or 0)


FOLDS: dict[str, Fold] = {
    "mhlo.get_tuple_element": _element_of_tuple,
    "mhlo.tuple": _rebuilt_tuple,
    "tf.GatherV2": _written_row,
    "tf.Rank": _static_shape,
    "tf.Shape": _static_shape,
    "tf.Size": _static_shape,
    "tf.Unpack": _unpacked,
}
