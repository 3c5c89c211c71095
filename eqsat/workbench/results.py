"""What a drawn op gives: samples of its results, and the types that a frontend would give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from eqsat.ir.core import Operation, Value
from eqsat.ir.types import TensorType
from eqsat.ops.forms import Form, operand_roles
from eqsat.ops.table import OpTable
from eqsat.semantics import products, tensors
from eqsat.semantics.concrete import Runnable
from eqsat.semantics.tensors import Array, require
from eqsat.workbench.bindings import Tensor
from eqsat.workbench.signatures import READ, described

MOST_ELEMENTS = 1 << 22


def typed_results(
    name: str,
    attributes: Mapping[str, str],
    operands: Sequence[Tensor],
    element: str,
    count: int,
    ops: OpTable,
) -> list[tuple[TensorType, Array]]:
    """A size is `?` if it changes with the operands'. Raises `ValueError` if those do not fit."""
    results = [Value(str(TensorType(None, element))) for _ in range(count)]
    step = Runnable(Operation(name, [x.value for x in operands], results, attributes), ops)
    info = described(name, ops)

    def run(arrays: list[Array]) -> list[Array]:
        shapes = [each.shape for each in arrays]
        if name in products.PRODUCTS:
            require(products.multiplications(step.heads[0], shapes) <= MOST_ELEMENTS)
        with np.errstate(all="ignore"):
            if step.has_kernel:
                return step(arrays)
        return [np.ones(_sizes(step.op, operands, arrays, ops), tensors.dtype_of(element))] * count

    samples = run([each.sample for each in operands])
    sizes = [np.array(each.shape, object) for each in samples]
    for arrays in _resized(operands):
        with suppress(ValueError):
            for known, other in zip(sizes, run(arrays), strict=True):
                known[known != other.shape] = None
    roles = operand_roles(info.signature, len(operands)) or ""
    given = [x for role, x in zip(roles, operands, strict=False) if role in "svam"]
    if info.shape != "along" and any(each.literal is None for each in given):
        sizes = [np.full(each.shape, None) for each in sizes]
    return [(TensorType(tuple(n), element), x) for n, x in zip(sizes, samples, strict=True)]


def _resized(operands: Sequence[Tensor]) -> Iterator[list[Array]]:
    """The operands with larger `?` sizes: all of them, those of one value, and each by itself."""
    unknown = [
        (x, axis)
        for x in operands
        for axis in range(x.sample.ndim)
        if x.type.shape is None or x.type.shape[axis] is None
    ]
    alike = [
        [(y, j) for y, j in unknown if y.sample.shape[j] == x.sample.shape[i]] for x, i in unknown
    ]
    along = [[(y, j) for y, j in unknown if j == axis] for _, axis in unknown]
    groups = [unknown, *alike, *along, *[[each] for each in unknown]]
    for group in dict.fromkeys([tuple(each) for each in groups if each]):
        yield [
            np.tile(x.sample, [3 if (x, i) in group else 1 for i in range(x.sample.ndim)])
            for x in operands
        ]


def _sizes(
    op: Operation, operands: Sequence[Tensor], arrays: list[Array], ops: OpTable
) -> Sequence[int]:
    """For an op without a kernel. If the table has no rule, it keeps its first operand's sizes."""
    info = described(op.name, ops)
    if op.name == READ:
        inner = operands[0].type.element.partition("<")[2][:-1]
        return tensors.tensor_type(inner).static_shape or ()
    if info.shape == "broadcast":
        return np.broadcast_shapes(*[each.shape for each in arrays])
    pairs = list(zip(operands, arrays, strict=True))
    types = [str(TensorType(array.shape, x.type.element)) for x, array in pairs]
    texts = [f"dense<{x.literal}> : {x.value.type}" if x.literal else None for x in operands]
    form = Form(op.name, op.attributes, types, op.results[0].type, texts, ops)
    return form.shape() or (arrays[0].shape if arrays else ())
