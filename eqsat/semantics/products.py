"""Kernels for matrix products, convolutions and pooling. They raise `ValueError` as any other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eqsat.ir.attributes import as_string
from eqsat.semantics import tensors
from eqsat.semantics.tensors import Array, require
from eqsat.semantics.terms import Head

Shape = Sequence[int]

_MOST_AT_ONCE = 1 << 17
_BROADCAST_LABELS = "".join(map(chr, range(0x100, 0x140)))
"""For the axes that an ellipsis stands for."""


def _dot(head: Head, x: Array, y: Array) -> Array:
    """The sums of products along the last axis, in an order that depends only on its length.

    A BLAS would add in another order for another layout, and so refute true laws.
    """
    x, y = np.broadcast_arrays(x, y)
    longest = max(x.shape[:-1], default=1)
    if x.size > _MOST_AT_ONCE and longest > 1:
        axis = x.shape.index(longest)
        halves = zip(np.array_split(x, 2, axis), np.array_split(y, 2, axis), strict=True)
        return np.concatenate([_dot(head, *each) for each in halves], axis)
    result = tensors.dtype_of(tensors.tensor_type(head.type).element)
    wide = np.dtype(np.float64) if result.kind == "f" else result
    return np.asarray(np.multiply(x, y, dtype=wide, order="C").sum(-1, wide, initial=0))


def _batch_product(head: Head, x: Array, y: Array) -> Array:
    require(min(x.ndim, y.ndim) >= 2)
    require(head.name != "tf.MatMul" or x.ndim == 2)
    require(head.name not in ("tf.MatMul", "tf.BatchMatMul") or x.shape[:-2] == y.shape[:-2])
    rows = x.swapaxes(-1, -2) if head.flag("transpose_a") or head.flag("adj_x") else x
    columns = y if head.flag("transpose_b") or head.flag("adj_y") else y.swapaxes(-1, -2)
    require(rows.shape[-1] == columns.shape[-1])
    return _dot(head, rows[..., None, :], np.ascontiguousarray(columns)[..., None, :, :])


def _labels(head: Head, shapes: Sequence[Shape]) -> tuple[list[str], str, dict[str, int]]:
    """The labels of an Einsum's operands and of its result, and the size of each."""
    given, result = (as_string(head.text("equation")) or "").replace(" ", "").split("->")
    inputs, sizes, most = [], dict[str, int](), 0
    for text, shape in zip(given.split(","), shapes, strict=True):
        spare = len(shape) - len(text) + 3 if "..." in text else 0
        most = max(most, spare)
        inputs.append(text.replace("...", _BROADCAST_LABELS[:spare][::-1]))
        for label, size in zip(inputs[-1], shape, strict=True):
            known = sizes.setdefault(label, size)
            require(known == size or (label in _BROADCAST_LABELS and 1 in (known, size)))
            sizes[label] = size if known == 1 else known
    require(len(inputs) <= 2 and ("..." in result or not most))
    result = result.replace("...", _BROADCAST_LABELS[:most][::-1])
    require(sizes.keys() >= set(result))
    return inputs, result, sizes


def _einsum(head: Head, *operands: Array) -> Array:
    inputs, result, sizes = _labels(head, [each.shape for each in operands])
    kept = list(dict.fromkeys(result))
    order = [*kept, *(label for label in sizes if label not in kept)]
    summed = [sizes[label] for label in order[len(kept) :]]
    factors = []
    for labels, x in zip(inputs, operands, strict=True):
        axes = [order.index(label) for label in labels]
        absent = [axis for axis in range(len(order)) if axis not in axes]
        x = np.expand_dims(np.einsum(x, axes, sorted(set(axes))), absent)
        outer = x.shape[: len(kept)]
        factors.append(np.broadcast_to(x, (*outer, *summed)).reshape(*outer, math.prod(summed)))
    if factors[1:] or math.prod(summed) != 1:
        total = _dot(head, factors[0], factors[1] if factors[1:] else np.ones(1, x.dtype))
    else:
        total = factors[0][..., 0]
    if len(kept) == len(result):
        return total
    # A label that the result repeats is its diagonal.
    whole = np.zeros([sizes[label] for label in result], total.dtype)
    np.einsum(whole, [kept.index(label) for label in result], range(len(kept)))[...] = total
    return whole


def is_channels_first(head: Head) -> bool:
    text = head.text("data_format")
    require(text in ("", '"NHWC"', '"NCHW"'))
    return text == '"NCHW"'


def _layout(head: Head) -> list[int]:
    """Where the batch, the height, the width and the channels are."""
    return [0, 2, 3, 1] if is_channels_first(head) else [0, 1, 2, 3]


def _per_axis(head: Head, name: str, default: Shape = ()) -> list[int]:
    """An attribute with a positive number for each axis, in the order NHWC."""
    numbers = head.integers(name) or default
    require(len(numbers) == 4 and min(numbers) > 0)
    return [numbers[axis] for axis in _layout(head)]


def _windows(head: Head, x: Array, window: Shape, fill: Any) -> Array:
    """Each place of a window on `x`. The axes are NHWC, and then the window's height and width."""
    strides, dilations = _per_axis(head, "strides"), _per_axis(head, "dilations", [1] * 4)
    require(x.ndim == 4 and strides[0] == strides[3] == dilations[0] == dilations[3] == 1)
    x, padding = x.transpose(_layout(head)), as_string(head.text("padding"))
    explicit = head.integers("explicit_paddings")
    require(padding in ("VALID", "SAME", "EXPLICIT"))
    require(len(explicit) == (8 if padding == "EXPLICIT" else 0))
    pads = np.reshape(explicit or [0] * 8, (4, 2))[_layout(head)]
    require(pads.min() >= 0 and not pads[[0, 3]].any())
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilations[1:], strict=False)]
    counts = []
    for axis, span in enumerate(spans, 1):
        size, stride = x.shape[axis], strides[axis]
        if padding == "SAME":
            missing = max((-(-size // stride) - 1) * stride + span - size, 0)
            pads[axis] = missing // 2, missing - missing // 2
        require(padding != "EXPLICIT" or "Pool" not in head.name or pads[axis].max() < span)
        counts.append((size + int(pads[axis].sum()) - span) // stride + 1)
    require(min(counts) >= 0)
    if 0 in counts:
        return np.zeros((x.shape[0], *counts, x.shape[3], *window), x.dtype)
    tensors.affordable([size + int(pair.sum()) for size, pair in zip(x.shape, pads, strict=True)])
    places: Array = sliding_window_view(np.pad(x, pads, constant_values=fill), spans, (1, 2))
    return places[:, :: strides[1], :: strides[2], :, :: dilations[1], :: dilations[2]]


def _convolution(head: Head, x: Array, filter: Array) -> Array:
    """A depthwise convolution is one with a group for each channel."""
    require(filter.ndim == 4 and all(filter.shape[:3]))
    windows = _windows(head, x, filter.shape[:2], 0)
    *places, channels, height, width = windows.shape
    if head.name != "tf.Conv2D":
        require(channels == filter.shape[2])
        filter = filter.reshape(height, width, 1, -1)
    depth = filter.shape[2]
    groups, length = channels // depth, height * width * depth
    patches = np.moveaxis(windows.reshape(*places, groups, depth, height, width), 4, -1)
    weights = np.ascontiguousarray(filter.reshape(length, -1).T).reshape(groups, -1, length)
    sums = _dot(head, patches.reshape(*places, groups, 1, length), weights)
    return sums.reshape(*places, filter.shape[3]).transpose(np.argsort(_layout(head)))


def _pool(head: Head, x: Array) -> Array:
    """The padding has no part in a maximum, and does not count in an average."""
    batch, *window, depth = _per_axis(head, "ksize")
    require(batch == depth == 1)
    if head.name == "tf.MaxPool":
        pooled = tensors.largest(_windows(head, x, window, tensors.lowest(x)), (4, 5))
    else:
        windows = _windows(head, x, window, 0)
        flat = windows.reshape(*windows.shape[:4], math.prod(window))
        counts = _windows(head, np.ones(x.shape, bool), window, False).sum((4, 5))
        pooled = _dot(head, flat, np.ones(1, x.dtype)) / counts
    return np.transpose(pooled, np.argsort(_layout(head)))


PRODUCTS: dict[str, Callable[..., Array]] = {
    **{f"tf.BatchMatMul{version}": _batch_product for version in ("", "V2", "V3")},
    "tf.Conv2D": _convolution,
    "tf.DepthwiseConv2dNative": _convolution,
    "tf.Einsum": _einsum,
    "tf.MatMul": _batch_product,
}
POOLS: dict[str, Callable[..., Array]] = {"tf.AvgPool": _pool, "tf.MaxPool": _pool}


def is_covered(head: Head) -> bool:
    """Pooling across channels, and vectorised layouts, are valid and have no kernel here."""
    with suppress(ValueError):
        if head.name == "tf.MaxPool" and _per_axis(head, "ksize")[3] > 1:
            return False
    return "VECT" not in head.text("data_format")


def multiplications(head: Head, shapes: Sequence[Shape]) -> int:
    """About how many one of these kernels makes, on operands of these shapes."""
    with suppress(ValueError, IndexError):
        if head.name == "tf.Einsum":
            return math.prod(_labels(head, shapes)[2].values())
        x, y = shapes[0], shapes[-1]
        if "MatMul" in head.name:
            inner = x[-2 if head.flag("transpose_a") or head.flag("adj_x") else -1]
            batch = math.prod(np.broadcast_shapes(tuple(x[:-2]), tuple(y[:-2])))
            return batch * math.prod(x[-2:]) * math.prod(y[-2:]) // max(inner, 1)
        each = head.integers("ksize") if head.name in POOLS else (y[0], y[1], y[3])
        return math.prod(x) * math.prod(each) // math.prod(_per_axis(head, "strides"))
    return 0
