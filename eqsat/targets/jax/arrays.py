"""JAX's abstract values as the IR's types, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from eqsat.ir import types

_ELEMENTS = {
    "i1": "bool",
    "bf16": "bfloat16",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"complex<f{bits}>": f"complex{2 * bits}" for bits in (32, 64)},
}
_BY_DTYPE = {dtype: element for element, dtype in _ELEMENTS.items()}
OPAQUE = "!jax.opaque"
"""The type of a random key, and of whatever else has no type here. It never crosses."""


def type_of(aval: Any) -> str:
    is_array = isinstance(aval, jax.core.ShapedArray) and all(type(n) is int for n in aval.shape)
    element = is_array and not is_sharded(aval) and _BY_DTYPE.get(aval.dtype.name)
    return f"tensor<{''.join([f'{n}x' for n in aval.shape])}{element}>" if element else OPAQUE


def is_sharded(aval: Any) -> bool:
    """Whether its type speaks of a mesh, as the type of a buffer for it would have to."""
    return bool(aval.sharding.mesh.explicit_axes or aval.sharding.mesh.manual_axes)


def spec_of(type: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and the dtype."""
    tensor = types.as_tensor(type)
    assert tensor is not None and tensor.static_shape is not None
    return tuple(tensor.static_shape), jnp.dtype(_ELEMENTS[tensor.element])


def zeros(shape: Sequence[int], dtype: Any) -> Any:
    """With 64 bits if asked, since a function may enable them for a part of itself."""
    with jax.enable_x64(True):
        return jnp.zeros(shape, dtype)


def zero_of(type: str) -> str:
    """As an MLIR attribute spells it."""
    return {"b": "false", "i": "0", "u": "0", "c": "(0.0,0.0)"}.get(spec_of(type)[1].kind, "0.0")
