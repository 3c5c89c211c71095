"""Kernels that move elements about or measure them. They raise `ValueError` as any other."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.semantics import tensors
from eqsat.semantics.tensors import Array, Sample, affordable, integers, require
from eqsat.semantics.terms import CHOICE, CONSTANT, Head


def _select(condition: Array, x: Array, y: Array) -> Any:
    """The first `tf.Select`, whose condition may pick whole rows."""
    require(x.shape == y.shape and condition.shape in ((), x.shape[:1], x.shape))
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


def _slice(head: Head, x: Array, begin: Array, size: Array) -> Any:
    index = []
    for start, length, whole in zip(integers(begin), integers(size), x.shape, strict=True):
        stop = whole if length == -1 else start + length
        require(0 <= start <= stop <= whole)
        index.append(slice(start, stop))
    return x[tuple(index)]


def _strided_slice(head: Head, x: Array, begin: Array, end: Array, strides: Array) -> Any:
    def masked(name: str, position: int) -> int:
        return head.integer(f"{name}_mask") >> position & 1

    index: list[Any] = []
    bounds = zip(integers(begin), integers(end), integers(strides), strict=True)
    for position, (start, stop, step) in enumerate(bounds):
        if masked("ellipsis", position):
            index.append(...)
        elif masked("new_axis", position):
            index.append(None)
        elif masked("shrink_axis", position):
            index.append(start)
        else:
            first = None if masked("begin", position) else start
            index.append(slice(first, None if masked("end", position) else stop, step))
    return x[tuple(index)]


def _gather(head: Head, x: Array, indices: Array, axis: Array | None = None) -> Any:
    """Indices wrap round, so that every sample is a valid input."""
    along = range(x.ndim)[0 if axis is None else axis.item()]
    batch = head.integer("batch_dims")
    batch += indices.ndim if batch < 0 else 0
    require(x.shape[:batch] == indices.shape[:batch] and batch <= along)
    require(x.shape[along] or not indices.size)
    indices = indices.astype(np.int64) % max(x.shape[along], 1)
    result = np.empty(x.shape[:along] + indices.shape[batch:] + x.shape[along + 1 :], x.dtype)
    for place in np.ndindex(x.shape[:batch]):
        result[place] = np.take(x[place], indices[place], along - batch)
    return result


def _scatter_update(head: Head, x: Array, indices: Array, updates: Array) -> Any:
    require(indices.ndim > 1 and (indices >= 0).all())
    require(updates.shape == indices.shape[:-1] + x.shape[indices.shape[-1] :])
    result = x.copy()
    result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


def _tile(head: Head, x: Array, multiples: Array) -> Any:
    affordable([size * times for size, times in zip(x.shape, integers(multiples), strict=True)])
    return np.tile(x, integers(multiples))


def _squeeze(head: Head, x: Array) -> Any:
    return np.squeeze(x, tuple(head.integers("squeeze_dims")) or None)


def _reshape(head: Head, x: Array, shape: Array) -> Any:
    require((shape >= -1).all())
    return x.reshape(integers(shape))


def _ensure_shape(head: Head, x: Array) -> Any:
    found = re.fullmatch(r"#tf_type.shape<([0-9?x]*)>", head.text("shape"))
    if found:
        sizes = zip(re.findall(r"[0-9?]+", found[1]), x.shape, strict=True)
        require(all(size in ("?", str(actual)) for size, actual in sizes))
    return x


def _pad(head: Head, x: Array, paddings: Array, value: Array | int = 0) -> Any:
    require(paddings.shape == (x.ndim, 2) and np.ndim(value) == 0)
    affordable([size + sum(integers(pair)) for size, pair in zip(x.shape, paddings, strict=True)])
    return np.pad(x, paddings, constant_values=value) if x.ndim else x


def _mirror_pad(head: Head, x: Array, paddings: Array) -> Any:
    reflects = head.text("mode") == '"REFLECT"'
    require(reflects or head.text("mode") == '"SYMMETRIC"')
    require(paddings.shape == (x.ndim, 2) and (np.array(x.shape) - reflects >= paddings.T).all())
    return np.pad(x, paddings, "reflect" if reflects else "symmetric") if x.ndim else x


def _split(head: Head, axis: Array, x: Array) -> Any:
    return np.split(x, head.integer("results") or 1, axis.item())[head.index]


def _split_by_sizes(head: Head, x: Array, sizes: Array, axis: Array) -> Any:
    """One size may be -1, which stands for the rest."""
    whole, given = x.shape[axis.item()], integers(sizes)
    lengths = [whole - sum(given) - 1 if size == -1 else size for size in given]
    require(sizes.shape == (head.integer("results") or 1,) and given.count(-1) <= 1)
    require(min(lengths) >= 0 and sum(lengths) == whole)
    return np.split(x, np.cumsum(lengths), axis.item())[head.index]


def _unpack(head: Head, x: Array) -> Any:
    require(x.shape[head.integer("axis")] == (head.integer("results") or 1))
    return np.take(x, head.index, head.integer("axis"))


def _window(shape: tuple[int, ...], place: list[int]) -> tuple[slice, ...]:
    return tuple(slice(at * size, (at + 1) * size) for at, size in zip(place, shape, strict=False))


def _shard(head: Head, x: Array) -> Any:
    """The piece at `place` of a tensor that is cut into `counts` pieces."""
    counts, place = (json.loads(head.text(name)) for name in ("counts", "place"))
    return x[_window(tuple(size // n for size, n in zip(x.shape, counts, strict=True)), place)]


def _assemble(head: Head, *pieces: Array) -> Any:
    """The tensor whose pieces the devices hold. Those that hold the same piece must agree."""
    counts, places = (json.loads(head.text(name)) for name in ("counts", "places"))
    shape = pieces[0].shape
    counts = counts or [1] * len(shape)
    whole = np.zeros([size * n for size, n in zip(shape, counts, strict=True)], pieces[0].dtype)
    for piece, place in zip(pieces, places, strict=True):
        whole[_window(shape, place)] = piece
    for piece, place in zip(pieces, places, strict=True):
        require(tensors.identical(np.asarray(whole[_window(shape, place)]), piece))
    return whole


REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    CHOICE: lambda head, condition, x, y: x if condition.all() else y,
    CONSTANT: lambda head: tensors.constant(head.text("value"), head.type),
    "assemble": _assemble,
    "shard": _shard,
    "tf.BroadcastTo": lambda head, x, shape: np.broadcast_to(x, affordable(integers(shape))),
    "tf.Concat": lambda head, axis, *parts: np.concatenate(parts, axis.item()),
    "tf.ConcatV2": lambda head, *parts: np.concatenate(parts[:-1], parts[-1].item()),
    "tf.EnsureShape": _ensure_shape,
    "tf.Equal": lambda head, x, y: x == y,
    "tf.ExpandDims": lambda head, x, axis: np.expand_dims(x, axis.item()),
    "tf.Fill": lambda head, shape, x: np.broadcast_to(x, affordable(integers(shape))),
    "tf.Gather": _gather,
    "tf.GatherV2": _gather,
    "tf.MirrorPad": _mirror_pad,
    "tf.NotEqual": lambda head, x, y: x != y,
    "tf.Pack": lambda head, *parts: np.stack(parts, head.integer("axis")),
    "tf.Pad": _pad,
    "tf.PadV2": _pad,
    "tf.Rank": lambda head, x: x.ndim,
    "tf.Reshape": _reshape,
    "tf.ReverseV2": lambda head, x, axes: np.flip(x, tuple(integers(axes))),
    "tf.Select": lambda head, *operands: _select(*operands),
    "tf.SelectV2": lambda head, *operands: np.where(*operands),
    "tf.Shape": lambda head, x: x.shape,
    "tf.Size": lambda head, x: x.size,
    "tf.Slice": _slice,
    "tf.Split": _split,
    "tf.SplitV": _split_by_sizes,
    "tf.Squeeze": _squeeze,
    "tf.StridedSlice": _strided_slice,
    "tf.TensorScatterUpdate": _scatter_update,
    "tf.Tile": _tile,
    "tf.Transpose": lambda head, x, order: x.transpose(integers(order)),
    "tf.Unpack": _unpack,
    "tf.XlaSharding": lambda head, x: x,
    "mhlo.reshape": lambda head, x: x.reshape(Sample("any", 0, sizes=(-1,)).shape(head.type)),
    "mhlo.select": lambda head, *operands: np.where(*operands),
}
"""Ops that work on elements of any type."""
