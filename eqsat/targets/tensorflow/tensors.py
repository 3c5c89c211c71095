"""TensorFlow's types and shapes as the IR's types, and back."""

from __future__ import annotations

from functools import lru_cache

import tensorflow as tf

from eqsat.ir import types
from eqsat.ir.core import Value

_ELEMENTS = {
    "bool": "i1",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
}
_NAMES = {element: name for name, element in _ELEMENTS.items()}
_DIALECT = "!tf_type."


def type_of(tensor: tf.Tensor | tf.TensorSpec) -> str:
    name, shape = tensor.dtype.name, tensor.shape
    sizes = None if shape.rank is None else tuple(shape.as_list())
    return str(types.TensorType(sizes, _ELEMENTS.get(name, _DIALECT + name)))


def tensor_type(value: Value) -> types.TensorType:
    tensor = types.as_tensor(value.type)
    assert tensor is not None
    return tensor


@lru_cache(maxsize=8192)
def spec_of(type: str) -> tf.TensorSpec:
    shape, element = tensor_type(Value(type))
    name = _NAMES.get(element) or types.element_kind(type).removeprefix(_DIALECT)
    return tf.TensorSpec(shape, tf.as_dtype(name))


def is_variant(value: Value) -> bool:
    return types.VARIANT in value.type


def is_resource(value: Value) -> bool:
    return types.RESOURCE in value.type


def is_inexact(tensor: tf.Tensor) -> bool:
    """Whether it can have a gradient."""
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)
