"""Tensors as NumPy arrays: constants, sample inputs, and comparison bit for bit.

Elements that NumPy has no arithmetic for, such as strings, are held as 64-bit codes. `bf16` is
held as `f32` with the low bits clear.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eqsat.ir.attributes import STRING, as_bytes
from eqsat.ir.types import TensorType, as_tensor

Array = NDArray[Any]

_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "f16": np.float16,
    "bf16": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_DENSE = re.compile(r"dense<(.*)>\s*:\s*tensor<.*>", re.DOTALL)
_LITERAL = re.compile(rf"{STRING}|[^\s,\[\]]+")

EDGE_CASES = 12
"""How many entries at the start of a pool are zeros, extremes and the like."""
_PICKS = {
    "any": slice(None),
    "edges": slice(EDGE_CASES),
    "small": slice(2),
    "positive": slice(EDGE_CASES, EDGE_CASES + 4),
    "finite": slice(EDGE_CASES, None),
}
"""The part of a pool that each style of sample draws from."""


class Sample(NamedTuple):
    """One way to fill every free tensor."""

    style: str
    """A key of `_PICKS`; `sweep` for the edge cases in turn; `awkward`; `among` for picks from
    `values`; `spike` for the first of `values`, but for one element that holds the second."""
    number: int
    values: tuple[float | str, ...] = ()
    sizes: tuple[int, ...] = ()
    """For each axis in turn, the size of a `?`."""
    apart: bool = False
    """Each tensor starts at another place in `sizes`."""

    def shape(self, type: str, seed: int = 0) -> tuple[int, ...]:
        sizes = self.sizes or ((3, 2, 4, 1, 3, 2, 0)[self.number % 7],)
        shape = tensor_type(type).shape
        start = seed if self.apart else 0
        return tuple(
            sizes[(start + axis) % len(sizes)] if size is None else size
            for axis, size in enumerate((None,) * len(sizes[:2]) if shape is None else shape)
        )


def is_numeric(element: str) -> bool:
    return element in _DTYPES


def tensor_type(type: str) -> TensorType:
    return as_tensor(type) or TensorType((), type)


def dtype_of(element: str) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(_DTYPES.get(element, np.uint64))
    return found


def size_of(type: str, how: Sample = Sample("any", 2)) -> int:  # noqa: B008
    """About how many bytes a tensor of this type takes."""
    return math.prod(how.shape(type)) * dtype_of(tensor_type(type).element).itemsize


def convert(values: Any, element: str) -> Array:
    array: Array = np.asarray(values).astype(dtype_of(element), copy=False)
    if element != "bf16":
        return array
    bits = array.view(np.uint32).astype(np.uint64)
    rounded = np.asarray((bits + 0x7FFF + ((bits // 0x10000) % 2)) // 0x10000 * 0x10000)
    return np.where(np.isnan(array), array, rounded.astype(np.uint32).view(np.float32))


def require(condition: object) -> None:
    """Makes a kernel fail unless the condition holds."""
    if not condition:
        raise ValueError("an operand is out of the op's range")


def affordable(shape: list[int]) -> list[int]:
    """Refuses a shape that came from a sample and would not fit in memory."""
    require(math.prod(max(size, 1) for size in shape) < 1 << 28)
    return shape


def integers(array: Array) -> list[int]:
    return [int(each) for each in array.ravel()]


def lowest(x: Array) -> Any:
    return -np.inf if x.dtype.kind == "f" else x.dtype.kind != "b" and np.iinfo(x.dtype).min


def largest(x: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """IEEE 754's maximum, in which a NaN wins and 0.0 is above -0.0, whatever their order."""
    found = np.asarray(x.max(axes, keepdims=keepdims, initial=lowest(x)))
    if x.dtype.kind != "f" or found.all():
        return found
    is_negative = np.signbit(x).all(axes, keepdims=keepdims)
    return np.where(is_negative, found, np.abs(found))


def bits_of(array: Array) -> Array:
    """The elements as unsigned integers. All NaNs count as one."""
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type("nan"), array)
    return array.view(f"u{array.dtype.itemsize}")


def identical(first: Array, second: Array) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    return first.tobytes() == second.tobytes() or np.array_equal(bits_of(first), bits_of(second))


def code_of(*parts: object) -> int:
    state = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(repr(part.shape).encode() + bits_of(part).tobytes())
        else:
            state.update(ascii(part).encode())
    return int.from_bytes(state.digest()[:8], "little")


def constant(text: str, type: str) -> Array:
    """The value of a `dense<...>` attribute. Raises `ValueError` for any other text."""
    match = _DENSE.fullmatch(text)
    tensor = tensor_type(text.rpartition(" : ")[2] if match else type)
    shape, element = tensor.static_shape, tensor.element
    if match is None or shape is None or "(" in match[1][:1] or element.startswith("complex"):
        raise ValueError("not a dense constant")
    if is_numeric(element) and match[1].startswith('"0x'):
        flat = _from_bytes(bytes.fromhex(match[1][3:-1]), element)
    else:
        elements = [_element(literal, element) for literal in _LITERAL.findall(match[1])]
        flat = convert(np.array(elements, dtype_of(element)), element)
    return np.broadcast_to(flat[0], shape) if flat.size == 1 else flat.reshape(shape)


def _from_bytes(data: bytes, element: str) -> Array:
    if element == "bf16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    if element == "i1":
        raise ValueError("packed booleans")
    return np.frombuffer(data, dtype_of(element))


def _element(literal: str, element: str) -> Any:
    dtype = dtype_of(element)
    if not is_numeric(element):
        return code_of(as_bytes(literal) or literal)
    if dtype.kind == "b":
        return literal not in ("false", "0")
    if dtype.kind == "f" and not literal.startswith("0x"):
        return float(literal)
    size = 2 if element == "bf16" else dtype.itemsize
    bits = int(literal, 0) % (1 << 8 * size)
    return _from_bytes(bits.to_bytes(size, "little"), element)[0]


@cache
def pool(element: str) -> Array:
    """256 values: the edge cases, four small positive numbers, and then a spread."""
    dtype = dtype_of(element)
    noise = np.frombuffer(hashlib.shake_128(b"pool").digest(8 * 256), np.uint64)
    if dtype.kind == "b":
        return np.resize([False, True], 256)
    if not is_numeric(element):
        return noise
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, -limits.max, limits.tiny]
        edges += [0.1, -2.5]
        spread = (noise / 2.0**63 - 1) * 10.0 ** (np.arange(256) % 6 - 1)
        return convert([*edges, 1, 2, 3, 4, *spread[16:]], element)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = [0, 1, -1, 2, -2, least, most, least + 1, most - 1, most // 2 + 1, 7, -7, 1, 2, 3, 4]
    whole += [
        int(each) if place % 4 == 0 else int(each) % 201 - 100
        for place, each in enumerate(noise[16:])
    ]
    return np.array([each % (1 << 64) for each in whole], np.uint64).astype(dtype)


@cache
def _awkward(element: str) -> Array:
    """Numbers at which arithmetic underflows, overflows, cancels or loses its last digit."""
    dtype = dtype_of(element)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        step = 2.0**-7 if element == "bf16" else float(limits.eps)
        tiny, most = float(limits.tiny), float(limits.max) * (1 - step / 2) ** (element == "bf16")
        sizes = [tiny * step, tiny * step * 3, tiny / 2, tiny**0.5 / 3, step / 2, 1, 1 + step]
        sizes += [1 / 3, 2 / step, 2 / step + 2, most**0.5 * 2, most * 0.75]
        return convert([*sizes, *[-each for each in sizes]], element)
    if dtype.kind == "b" or not is_numeric(element):
        return pool(element)
    bits = 8 * dtype.itemsize
    powers = [
        (1 << n) + d for n in (bits // 2, bits - 2, bits - 1, min(24, bits)) for d in (-1, 0, 1)
    ]
    return _given((*powers, *[-each for each in powers], bits - 1, bits, 3, -3), element)


def sample(type: str, seed: int, how: Sample) -> Array:
    """A tensor that depends on nothing but the three arguments."""
    shape = how.shape(type, seed)
    element = tensor_type(type).element
    count = math.prod(shape)
    values = _given(how.values, element)
    if values.size == 1 and how.style == "among":
        return np.broadcast_to(values[0], shape)
    if how.style == "spike" and values.size == 2 and count > 1:
        flat = np.full(count, values[0])
        flat[(0, count - 1, count // 2)[how.number % 3]] = values[1]
        return flat.reshape(shape)
    if how.style == "sweep":
        start = (seed + how.number) % EDGE_CASES
        return np.resize(np.roll(pool(element)[:EDGE_CASES], -start), shape)
    if how.style == "awkward":
        values = _awkward(element)
    elif not values.size:
        is_index = dtype_of(element).kind in "iub"
        style = "finite" if how.style == "small" and not is_index else how.style
        values = pool(element)[_PICKS.get(style, _PICKS["positive"])]
    noise = hashlib.shake_128(b"%d %d" % (seed, how.number)).digest(count)
    picks = np.frombuffer(noise, np.uint8)
    picked: Array = values[picks if len(values) >= 256 else picks % len(values)]
    return picked.reshape(shape)


def _given(values: tuple[float | str, ...], element: str) -> Array:
    """Those of the values that suit the element type."""
    if not is_numeric(element):
        codes = [_element(each, element) for each in values if isinstance(each, str)]
        return np.array(codes, np.uint64)
    numbers = [each for each in values if not isinstance(each, str)]
    if dtype_of(element).kind == "f":
        return convert(np.array(numbers, np.float64), element)
    whole = [int(each) % (1 << 64) for each in numbers if math.isfinite(each)]
    return convert(np.array(whole, np.uint64), element)


def scramble(seed: int, operands: list[Array], element: str) -> Array:
    """An arbitrary function of the operands that works element by element."""
    state = np.full(np.broadcast_shapes(*(each.shape for each in operands)), seed, np.uint64)
    for operand in operands:
        state = (state ^ bits_of(operand).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(pool(element)[state >> np.uint64(56)] if is_numeric(element) else state)


def show(array: Array, type: str, strings: Iterable[str] = ()) -> str:
    """A string that is none of the given literals shows as `#` and a number."""
    element = tensor_type(type).element
    names = {} if is_numeric(element) else {_element(each, element): each for each in strings}

    def name(code: Any) -> str:
        return names.get(int(code), f"#{int(code) % 1000}")

    formatter: Any = None if is_numeric(element) else {"int": name}
    text = np.array2string(array, separator=", ", threshold=12, edgeitems=2, formatter=formatter)
    size = f" of shape {list(array.shape)}" if array.size > 12 or not array.size else ""
    return " ".join(text.split()) + size


def contrast(expected: Array, found: Array | None, type: str, strings: Sequence[str] = ()) -> str:
    """Says where two values differ."""
    if found is None:
        return f"it was {show(expected, type, strings)} and now an op fails"
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        was, now = (f"{each.dtype}{list(each.shape)}" for each in (expected, found))
        return f"it was of type {was} and is now {now}"
    flat = np.argmax(bits_of(expected) != bits_of(found))
    place = tuple(map(int, np.unravel_index(flat, expected.shape)))
    was, now = (show(np.asarray(each[place]), type, strings) for each in (expected, found))
    return f"{f'element {list(place)}' if place else 'it'} was {was} and is now {now}"
