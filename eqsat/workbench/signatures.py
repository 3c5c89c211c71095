"""What ops take and give by the op table, to fill a pattern in with operands that fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.core import Module
from eqsat.ir.types import STRING
from eqsat.ops.table import BUILT_IN_OPS, OpInfo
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


_BY_SHAPE_RULE: dict[str, list[Role]] = {
    "along": [DATA, _axes],
    "bias": [MATRIX, ROW],
    "broadcast-to": [DATA, _larger],
    "clip": [DATA, SCALAR, SCALAR],
    "concat": [DATA, SAME, _axis],
    "expand": [DATA, _axis],
    "fill": [lambda random, _: [2, random.randint(1, 3)], SCALAR],
    "gather": [DATA, INDICES, _axis],
    "matrix-product": [MATRIX, RIGHT],
    "pack": [DATA, SAME],
    "pad": [DATA, _each([0, 1], [1, 0], [0, 0]), SCALAR],
    "reduce": [DATA, _axes],
    "reshape": [DATA, _reshaped],
    "slice": [DATA, _each(0, 0, 1), _each(1, -1)],
    "strided-slice": [DATA, _each(0, 0, 1), _ends, _each(1, 1, 2)],
    "tile": [DATA, _each(1, 2)],
    "transpose": [DATA, _order],
}
_CHOICES = {
    "keep_dims": ["false", "true"],
    **{key: ["false"] for key in ("Truncate", "transpose_a", "transpose_b")},
    **{key: ["0 : i64"] for key in ("axis", "batch_dims", "shrink_axis_mask")},
    **{f"{name}_mask": ["0 : i64"] for name in ("begin", "ellipsis", "end", "new_axis")},
}
_DATA_OF = {frozenset(["i1"]): MASK, frozenset([STRING]): TEXT}


def _signature(info: OpInfo) -> Signature:
    letters, _, result = info.signature.replace("*", "T").partition(">")
    data = _DATA_OF.get(info.host_types, DATA)
    later = SAME if data == DATA and (info.shape == "same" or "b" in letters) else data
    usual = [MASK if letters[0] == "b" else data, *[later] * len(letters)]
    roles = [
        _axis if letter == "s" else data if role == DATA else role
        for letter, role in zip(letters, _BY_SHAPE_RULE.get(info.shape, usual), strict=False)
    ]
    index = "i32" if info.kind == "measure" else "i64"
    elements = {"T": (), "U": NUMBERS, "b": ("i1",), "i": (index,)}[result]
    return Signature(roles, {k: v for k, v in _CHOICES.items() if k in info.properties}, elements)


def _is_drawn(name: str, info: OpInfo) -> bool:
    """Whether the table says enough, and `evaluate` can tell the sizes of the result."""
    has_roles = info.is_elementwise or info.shape in (*_BY_SHAPE_RULE, "same", "scalar", "sizes")
    is_sized = info.is_elementwise or name in kernels.INTERPRETED
    return bool(info.host_types) and "_" not in info.signature and has_roles and is_sized


_TABLE = {name: BUILT_IN_OPS[name] for name in sorted(BUILT_IN_OPS.names())}
SIGNATURES = {
    **{name: _signature(info) for name, info in _TABLE.items() if _is_drawn(name, info)},
    "tf.ReadVariableOp": Signature([VARIABLE]),
    **{f"tf.Assign{how}VariableOp": Signature([VARIABLE, SAME]) for how in ("", "Add", "Sub")},
    **dict.fromkeys(("tf.StringLower", "tf.StringUpper"), Signature([TEXT])),
    "tf.AsString": Signature([DATA], {}, [STRING]),
    "tf.StringToHashBucketFast": Signature([TEXT], {"num_buckets": ["8 : i64"]}, ["i64"]),
}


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
    if kernels.is_elementwise(head):
        return np.ones(np.broadcast_shapes(*[each.shape for each in operands]))
    return np.ones(operands[0].shape if operands else ())
