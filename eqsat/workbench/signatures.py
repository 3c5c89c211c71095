"""What common ops take and give, so that a pattern can be filled in with operands that fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.core import Module
from eqsat.ir.types import STRING
from eqsat.semantics import kernels, terms
from eqsat.semantics.tensors import Array

Sizes = tuple[int, ...]
DATA, SCALAR, SAME, MASK, TEXT = "data", "scalar", "same", "mask", "text"
MATRIX, RIGHT, ROW, INDICES, VARIABLE = "matrix", "right", "row", "indices", "variable"
Role = str | Callable[[Random, Sizes], Any]
"""A kind of tensor, or what makes a constant of integers from the sizes of the first operand."""

NUMBERS = ("f32", "f32", "f32", "i32", "i32", "i8", "i64", "f16")


class Signature(NamedTuple):
    roles: Sequence[Role]
    attributes: Mapping[str, Sequence[str]] = {}
    """The values that each attribute can have."""
    elements: Sequence[str] = ()
    """Those that the result can have, if it is not the element type of the data."""


def _axis(random: Random, sizes: Sizes) -> int:
    return random.randrange(max(len(sizes), 1))


def _axes(random: Random, sizes: Sizes) -> list[int]:
    return sorted(random.sample(range(len(sizes)), random.randint(bool(sizes), len(sizes))))


def _order(random: Random, sizes: Sizes) -> list[int]:
    return random.sample(range(len(sizes)), len(sizes))


def _reshaped(random: Random, sizes: Sizes) -> Sequence[int]:
    return random.choice([sizes[::-1], (math.prod(sizes),), (1, *sizes), sizes])


def _larger(random: Random, sizes: Sizes) -> list[int]:
    return [2] * random.randrange(2) + [random.choice([1, 3]) if n == 1 else n for n in sizes]


def _each(*choices: Any) -> Role:
    return lambda random, sizes: [random.choice(choices) for _ in sizes]


def _ends(random: Random, sizes: Sizes) -> list[int]:
    return [max(size - random.randrange(2), 1) for size in sizes]


_FLAG = ("false", "true")
_MASKS = {f"{name}_mask": ["0 : i64"] for name in ("begin", "ellipsis", "end", "new_axis")}
_GROUPS = {
    "Abs Ceil Cos Erf Exp Floor Identity Log Neg Reciprocal Relu Relu6 Round Rsqrt Sigmoid Sign Sin"
    " Sqrt Square Tanh ZerosLike OnesLike": Signature([DATA]),
    "Add AddV2 Sub Mul RealDiv Div FloorDiv FloorMod Maximum Minimum Pow SquaredDifference"
    " BitwiseAnd BitwiseOr BitwiseXor": Signature([DATA, DATA]),
    "Equal NotEqual Less LessEqual Greater GreaterEqual": Signature([DATA, DATA], {}, ["i1"]),
    "IsFinite IsInf IsNan": Signature([DATA], {}, ["i1"]),
    "LogicalNot": Signature([MASK]),
    "LogicalAnd LogicalOr": Signature([MASK, MASK]),
    "Select SelectV2": Signature([MASK, SAME, SAME]),
    "ClipByValue": Signature([DATA, SCALAR, SCALAR]),
    "Cast": Signature([DATA], {"Truncate": ["false"]}, NUMBERS),
    "Shape Size Rank": Signature([DATA], {}, ["i32"]),
    "Sum Prod Mean Max Min": Signature([DATA, _axes], {"keep_dims": _FLAG}),
    "All Any": Signature([MASK, _axes], {"keep_dims": _FLAG}),
    "ArgMax ArgMin": Signature([DATA, _axis], {}, ["i64"]),
    "ExpandDims": Signature([DATA, _axis]),
    "ReverseV2": Signature([DATA, _axes]),
    "Transpose": Signature([DATA, _order]),
    "Reshape": Signature([DATA, _reshaped]),
    "Tile": Signature([DATA, _each(1, 2)]),
    "BroadcastTo": Signature([DATA, _larger]),
    "Pad": Signature([DATA, _each([0, 1], [1, 0], [0, 0])]),
    "Slice": Signature([DATA, _each(0, 0, 1), _each(1, -1)]),
    "StridedSlice": Signature(
        [DATA, _each(0, 0, 1), _ends, _each(1, 1, 2)], {**_MASKS, "shrink_axis_mask": ["0 : i64"]}
    ),
    "Gather": Signature([DATA, INDICES]),
    "GatherV2": Signature([DATA, INDICES, _axis], {"batch_dims": ["0 : i64"]}),
    "ConcatV2": Signature([DATA, SAME, _axis]),
    "Pack": Signature([DATA, SAME], {"axis": ["0 : i64"]}),
    "Fill": Signature([lambda random, _: [2, random.randint(1, 3)], SCALAR]),
    "BiasAdd": Signature([MATRIX, ROW]),
    "MatMul": Signature([MATRIX, RIGHT], {"transpose_a": ["false"], "transpose_b": ["false"]}),
    "ReadVariableOp": Signature([VARIABLE]),
    "AssignVariableOp AssignAddVariableOp AssignSubVariableOp": Signature([VARIABLE, SAME]),
    "AsString": Signature([DATA], {}, [STRING]),
    "StringLower StringUpper StringStrip": Signature([TEXT]),
    "StringToHashBucketFast": Signature([TEXT], {"num_buckets": ["8 : i64"]}, ["i64"]),
}
SIGNATURES = {f"tf.{name}": each for names, each in _GROUPS.items() for name in names.split()}


def roles_of(name: str, arity: int | None, least: int) -> list[Role]:
    """Operands beyond the usual number are like the first."""
    roles = list(SIGNATURES.get(name, Signature([DATA])).roles)
    count = max(len(roles), least) if arity is None else arity
    if name == "tf.ConcatV2" and count > 1:
        return [DATA, *[SAME] * (count - 2), _axis]
    return [*roles, *[SAME] * count][:count]


def open_indices(module: Module) -> int:
    """How many axes, sizes and indices are not constants, so that an input can make an op fail."""
    ops = list(module.op.walk())
    constants = {value for op in ops if op.name == terms.CONSTANT for value in op.results}
    return sum(
        (callable(role) or role == INDICES) and value not in constants
        for op in ops
        for role, value in zip(roles_of(op.name, len(op.operands), 0), op.operands, strict=True)
    )


def evaluate(
    name: str, attributes: Mapping[str, str], element: str, operands: list[Array], types: list[str]
) -> Array:
    """A tensor with the sizes of the op's result. Raises `ValueError` if the operands do not fit.

    An op that the interpreter does not know is taken to keep the sizes of its first operand.
    """
    head = terms.head(name, f"tensor<*x{element}>", tuple(attributes.items()))
    if (kernel := kernels.kernel_for(head, types)) is not None:
        with np.errstate(all="ignore"):
            return kernels.run(kernel, head, operands)
    if name == "tf.MatMul" and len(operands) == 2:
        flips = [attributes.get(f"transpose_{side}") == "true" for side in "ab"]
        left, right = (x.T if flip else x for x, flip in zip(operands, flips, strict=True))
        return np.ones(np.matmul(left, right).shape)
    if kernels.is_elementwise(head):
        return np.ones(np.broadcast_shapes(*[each.shape for each in operands]))
    return np.ones(operands[0].shape if operands else ())
