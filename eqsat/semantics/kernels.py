"""What the interpreted ops compute. A kernel raises `ValueError` where its op would fail."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.ops.table import built_in
from eqsat.semantics import products, tensors
from eqsat.semantics.rearrangements import REARRANGEMENTS
from eqsat.semantics.tensors import Array, require
from eqsat.semantics.terms import FAILS, Head, head

Kernel = Callable[..., Any]


class Mistyped(ValueError):
    """An op's result is not of the type that the program gives it."""


def _element(head: Head) -> str:
    return tensors.tensor_type(head.type).element


# Element by element


def _divisor(y: Array) -> Array:
    require(y.dtype.kind == "f" or y.all())
    return y


def _divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, _divisor(y))) // y


def _floor_mod(x: Array, y: Array) -> Any:
    rest = np.fmod(x, _divisor(y))
    return np.where((rest != 0) & ((y < 0) != (rest < 0)), rest + y, rest)


def _rounded(function: Kernel) -> Kernel:
    """Works in `f64`, so that an element's result does not depend on NumPy's vector loops."""
    return lambda *operands: function(*(np.array(each, np.float64) for each in operands))


def _power(x: Array, y: Array) -> Any:
    return _rounded(np.power)(x, y) if x.dtype.kind == "f" else np.power(x, y)


def _mirrored(x: Array) -> Array:
    """Elements in the opposite order of size."""
    return np.asarray(-x if x.dtype.kind == "f" else ~x)


def _maximum(x: Array, y: Array) -> Array:
    """As in `tensors.largest`, 0.0 is above -0.0."""
    found = np.asarray(np.maximum(x, y))
    if found.dtype.kind != "f" or found.all():
        return found
    return np.where(np.signbit(x) & np.signbit(y), found, np.abs(found))


def _minimum(x: Array, y: Array) -> Array:
    return _mirrored(_maximum(_mirrored(x), _mirrored(y)))


def _relu(x: Array) -> Array:
    return np.asarray(np.abs(np.maximum(x, 0)))


def _clip(x: Array, low: Array, high: Array) -> Any:
    require({low.shape, high.shape} <= {(), x.shape})
    return _maximum(_minimum(x, high), low)


def _selu(x: Array) -> Any:
    return 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x)


_COMPARISONS: dict[str, Kernel] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}

_AS_IN_NUMPY = """
    abs add bitwise_and bitwise_or bitwise_xor ceil floor greater greater_equal invert
    less less_equal logical_and logical_not logical_or ones_like rint
    round sign sqrt square zeros_like
"""
_ELEMENTARY = "Cos Cosh Exp Expm1 Log Log1p Sin Sinh Tan Tanh"
_INVERSE = "cos cosh sin sinh tan tan2 tanh"
_ARITHMETIC: dict[str, Kernel] = {
    **{f"tf.{name.title().replace('_', '')}": getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{f"tf.{name}": _rounded(getattr(np, name.lower())) for name in _ELEMENTARY.split()},
    **{f"tf.A{name}": _rounded(getattr(np, f"arc{name}")) for name in _INVERSE.split()},
    "tf.AddV2": np.add,
    "tf.ClipByValue": _clip,
    "tf.Div": _divide,
    "tf.DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "tf.Elu": _rounded(lambda x: np.where(x < 0, np.expm1(x), x)),
    "tf.Erf": _rounded(np.vectorize(math.erf, "d")),
    "tf.Erfc": _rounded(np.vectorize(math.erfc, "d")),
    "tf.FloorMod": _floor_mod,
    **{f"tf.Is{name}": getattr(np, f"is{name.lower()}") for name in ("Finite", "Inf", "Nan")},
    "tf.LeftShift": lambda x, y: x << y.clip(0, 8 * y.itemsize - 1),
    "tf.Maximum": _maximum,
    "tf.Minimum": _minimum,
    "tf.Mod": lambda x, y: np.fmod(x, _divisor(y)),
    "tf.Mul": np.multiply,
    "tf.MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
    "tf.Neg": np.negative,
    "tf.Pow": _power,
    "tf.RealDiv": _divide,
    "tf.Reciprocal": lambda x: _divide(np.ones_like(x), x),
    "tf.Relu": _relu,
    "tf.Relu6": lambda x: np.minimum(_relu(x), 6),
    "tf.RightShift": lambda x, y: x >> y.clip(0, 8 * y.itemsize - 1),
    "tf.Rsqrt": _rounded(lambda x: 1 / np.sqrt(x)),
    "tf.Selu": _rounded(_selu),
    "tf.Sigmoid": _rounded(lambda x: 1 / (1 + np.exp(-x))),
    "tf.Softplus": _rounded(lambda x: np.logaddexp(x, 0)),
    "tf.Softsign": _rounded(lambda x: x / (1 + np.abs(x))),
    "tf.Sub": np.subtract,
    "tf.TruncateMod": lambda x, y: np.fmod(x, _divisor(y)),
    "mhlo.add": np.add,
    "mhlo.and": np.bitwise_and,
    "mhlo.multiply": np.multiply,
    "mhlo.negate": np.negative,
    "mhlo.not": np.invert,
    "mhlo.or": np.bitwise_or,
    "mhlo.subtract": np.subtract,
}
"""Ops on numbers. On other elements, such as strings, they are unknown but still elementwise."""


def _own(head: Head, x: Any) -> Array:
    """A step's result in the op's type. NumPy would leave a `bf16` with the digits of an `f32`."""
    return tensors.convert(x, _element(head))


def _add_all(head: Head, *terms: Array) -> Any:
    require(len({each.shape for each in terms}) == 1)
    return functools.reduce(lambda x, y: _own(head, x + y), terms)


def _floor_divide(head: Head, x: Array, y: Array) -> Any:
    return np.floor(_own(head, x / y)) if x.dtype.kind == "f" else x // _divisor(y)


def _truncating_divide(head: Head, x: Array, y: Array) -> Any:
    return np.trunc(_own(head, x / y)) if x.dtype.kind == "f" else _divide(x, y)


def _compare(head: Head, x: Array, y: Array) -> Any:
    direction = re.search(r"\b(EQ|NE|LT|LE|GT|GE)\b", head.text("comparison_direction"))
    if direction is None:
        raise ValueError("no comparison direction")
    return _COMPARISONS[direction[1]](x, y)


def _cast(head: Head, x: Array) -> Any:
    target = tensors.dtype_of(_element(head))
    if x.dtype.kind == "f" and target.kind in "iu":
        # Out of range the result is the machine's choice. Saturating would hide a dropped clip.
        limits, wide = np.iinfo(target), np.nan_to_num(x.astype(np.float64))
        fits = (wide >= limits.min) & (wide < limits.max + 1)
        wrapped = np.fmod(wide, 2.0**32).astype(np.int64).astype(target)
        return np.where(fits, np.where(fits, wide, 0).astype(target), wrapped)
    return x


def _bitcast(head: Head, x: Array) -> Any:
    target = tensors.dtype_of(_element(head))
    flat = np.ascontiguousarray(x).reshape(-1).view(target)
    if target.itemsize < x.itemsize:
        return flat.reshape(*x.shape, x.itemsize // target.itemsize)
    return flat.reshape(x.shape if target.itemsize == x.itemsize else x.shape[:-1])


def _reduction(function: Kernel) -> Kernel:
    def reduce(head: Head, x: Array, axes: Array) -> Any:
        require(x.ndim or not axes.size)
        wide = x.astype(np.float64, order="C") if x.dtype.kind == "f" else x
        return function(wide, tuple(tensors.integers(axes)), keepdims=head.flag("keep_dims"))

    return reduce


def _sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The sum of one element is that element, even if it is -0.0."""
    is_single = all(x.shape[axis] == 1 for axis in axes)
    return x.sum(axes, keepdims=keepdims, initial=-0.0 if is_single else 0)


def _mean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    total, count = np.asarray(_sum(x, axes, keepdims)), math.prod(x.shape[axis] for axis in axes)
    return _divide(total, np.array(count or x.dtype.kind != "f", total.dtype))


def _least(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    return _mirrored(tensors.largest(_mirrored(x), axes, keepdims))


def _position_of_largest(head: Head, x: Array, axis: Array) -> Any:
    require(x.ndim)
    return np.argmax(np.fmax(x, -np.inf) if x.dtype.kind == "f" else x, axis.item())


def _scan(function: Kernel, start: int) -> Kernel:
    def scan(head: Head, x: Array, axis: Array) -> Any:
        step = -1 if head.flag("reverse") else 1
        rows = np.moveaxis(x, axis.item(), 0)[::step]
        if head.flag("exclusive"):
            rows = np.concatenate([np.full_like(rows[:1], start), rows[:-1]])
        return np.moveaxis(function(rows, 0, x.dtype)[::step], 0, axis.item())

    return scan


def _shifted(x: Array) -> Array:
    """The logits, less the largest of each row."""
    require(x.ndim)
    return np.asarray(x.astype(np.float64, order="C") - x.max(-1, keepdims=True, initial=-np.inf))


def _softmax(head: Head, x: Array) -> Any:
    powers = np.exp(_shifted(x))
    return powers / powers.sum(-1, keepdims=True)


def _log_softmax(head: Head, x: Array) -> Any:
    return _shifted(x) - np.log(np.exp(_shifted(x)).sum(-1, keepdims=True))


def _cross_entropy(head: Head, logits: Array, labels: Array) -> Any:
    """The loss of each row, or as the second result its gradient."""
    logits, labels = np.broadcast_arrays(logits, labels)
    require(logits.ndim == 2)
    if head.index:
        return _softmax(head, logits) - labels
    return (labels * -_log_softmax(head, logits)).sum(-1)


def _sparse_cross_entropy(head: Head, logits: Array, labels: Array) -> Any:
    require(logits.ndim == 2 and labels.shape == logits.shape[:1] and logits.shape[1] > 0)
    is_label = np.arange(logits.shape[1]) == labels[:, None]
    require(bool(is_label.any(-1).all()))
    return (
        _softmax(head, logits) - is_label if head.index else -_log_softmax(head, logits)[is_label]
    )


def _leaky_relu(head: Head, x: Array) -> Any:
    literal = head.text("alpha").partition(" ")[0] or "0.2"
    alpha = tensors.constant(f"dense<{literal}> : tensor<f32>", "")
    return np.where(x > 0, x, x * tensors.convert(alpha, _element(head)))


def _bias_add(head: Head, x: Array, bias: Array) -> Any:
    axis = 1 if products.is_channels_first(head) else x.ndim - 1
    require(x.ndim >= 2 and bias.shape == (x.shape[axis],))
    return x + bias.reshape(bias.size, *[1] * (x.ndim - 1 - axis))


def _range(head: Head, start: Array, limit: Array, step: Array) -> Any:
    require(step != 0 and abs((float(limit) - float(start)) / float(step)) < 1 << 24)
    return np.arange(start.item(), limit.item(), step.item())


_NUMERIC: dict[str, Kernel] = {
    **products.PRODUCTS,
    **products.POOLS,
    "tf.AddN": _add_all,
    "tf.All": _reduction(np.all),
    "tf.Any": _reduction(np.any),
    "tf.ArgMax": _position_of_largest,
    "tf.ArgMin": lambda head, x, axis: _position_of_largest(head, _mirrored(x), axis),
    "tf.BiasAdd": _bias_add,
    "tf.Bitcast": _bitcast,
    "tf.Cast": _cast,
    "tf.Cumprod": _scan(np.cumprod, 1),
    "tf.Cumsum": _scan(np.cumsum, 0),
    "tf.FloorDiv": _floor_divide,
    "tf.L2Loss": lambda head, x: np.square(x, dtype=np.float64, order="C").sum() / 2,
    "tf.LeakyRelu": _leaky_relu,
    "tf.LogSoftmax": _log_softmax,
    "tf.Max": _reduction(tensors.largest),
    "tf.Mean": _reduction(_mean),
    "tf.Min": _reduction(_least),
    "tf.Prod": _reduction(np.prod),
    "tf.Range": _range,
    "tf.Softmax": _softmax,
    "tf.SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "tf.SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    "tf.SquaredDifference": lambda head, x, y: np.square(_own(head, x - y)),
    "tf.Sum": _reduction(_sum),
    "tf.ToBool": lambda head, x: x != 0 if x.ndim == 0 else x.size > 0,
    "tf.TruncateDiv": _truncating_divide,
    "tf.Where": lambda head, x: np.argwhere(x),
    "mhlo.compare": _compare,
    "mhlo.convert": _cast,
}


# Failures, and finding a kernel


def wraps_round(head: Head, operands: Sequence[Array]) -> bool:
    """Whether the op is a gather with an index that the host would refuse."""
    if head.name not in ("tf.Gather", "tf.GatherV2"):
        return False
    x, indices, *axis = operands
    return bool(((indices < 0) | (indices >= x.shape[axis[0].item() if axis else 0])).any())


def _fails(test: Head, *operands: Array) -> bool:
    """Whether the host's kernel of an op stops at these operands."""
    name = test.text("op")
    if name.startswith("tf.Gather"):
        return wraps_round(head(name), operands)
    if name in _ARITHMETIC:
        bad = operands[-1] < 0 if name == "tf.Pow" else operands[-1] == 0
        return bool(bad.any()) and np.broadcast(*operands).size > 0
    try:
        _STRUCTURAL[name](head(name, "", test.attributes), *operands)
    except (ValueError, IndexError):
        return True
    return False


_STRUCTURAL: dict[str, Kernel] = {**REARRANGEMENTS, FAILS: _fails}

INTERPRETED = frozenset({*_ARITHMETIC, *_NUMERIC, *_STRUCTURAL})


def kernel_for(head: Head, operand_types: list[str]) -> Kernel | None:
    """What the op computes from its operands' arrays, if that is known."""
    if head.name in _STRUCTURAL:
        return functools.partial(_STRUCTURAL[head.name], head)
    elements = [tensors.tensor_type(type).element for type in (head.type, *operand_types)]
    if not all(map(tensors.is_numeric, elements)) or head.flag("Truncate"):
        return None
    if head.name == "tf.Bitcast" and "bf16" in elements:
        return None
    if head.kernel:
        return functools.partial(head.kernel, head)
    if not products.is_covered(head):
        return None
    if head.name in _NUMERIC:
        return functools.partial(_NUMERIC[head.name], head)
    return _ARITHMETIC.get(head.name)


def is_elementwise(head: Head) -> bool:
    return head.name in _ARITHMETIC or built_in(head.name).is_elementwise


def run(kernel: Kernel, head: Head, operands: list[Array]) -> Array:
    """The kernel's result in the op's type. Raises `ValueError` if the op fails."""
    expected = tensors.tensor_type(head.type)
    try:
        result = tensors.convert(kernel(*operands), expected.element)
    except (IndexError, TypeError, ArithmeticError, MemoryError) as error:
        raise ValueError(str(error)) from error
    if expected.shape is not None:
        sizes = zip(expected.shape, result.shape, strict=False)
        if len(expected.shape) != result.ndim or any(n not in (None, m) for n, m in sizes):
            raise Mistyped(f"gives a tensor of shape {list(result.shape)}, and not {head.type}")
    return result
