"""The shape rules that the op table names: what an op gives, for the operands that both sides take.

A rule takes the op's attributes, then each operand: its sizes, or its elements if it is a constant
in the op's signature. It raises `ValueError` for whatever either side would refuse.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from math import prod

from eqsat.ir.attributes import as_array, as_int

Sizes = list[int]
Attributes = Mapping[str, str]

RESULT, RESULTS = "#result", "#results"
"""For an op with several results, these attributes say which is asked for, and of how many."""


def _given(holds: object, sizes: Sizes) -> Sizes:
    if not holds:
        raise ValueError
    return sizes


def _number(attributes: Attributes, name: str) -> int:
    return as_int(attributes.get(name)) or 0


def _axes(axes: Sequence[int], rank: int) -> Sizes:
    """Distinct axes, counted from the front."""
    found = [range(rank).index(axis + rank * (axis < 0)) for axis in axes]
    return _given(len(set(found)) == len(found), found)


def _insert(x: Sizes, axis: int, size: int) -> Sizes:
    (at,) = _axes([axis], len(x) + 1)
    return [*x[:at], size, *x[at:]]


def _broadcast(_: Attributes, *shapes: Sizes) -> Sizes:
    columns = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    return _given(all(len(c) < 2 for c in columns), [max(c, default=1) for c in columns[::-1]])


def _reduce(attributes: Attributes, x: Sizes, axes: Sizes) -> Sizes:
    gone, keeps = _axes(axes, len(x)), attributes.get("keep_dims") == "true"
    return [1 if i in gone else n for i, n in enumerate(x) if keeps or i not in gone]


def _concat(_: Attributes, *operands: Sizes) -> Sizes:
    first, *others, axis = operands
    (at,) = _axes(axis, len(first))
    fit = all(x == [*first[:at], *x[at : at + 1], *first[at + 1 :]] for x in others)
    total = sum([x[at] for x in (first, *others)])
    return _given(others and fit, [*first[:at], total, *first[at + 1 :]])


def _reshape(_: Attributes, x: Sizes, shape: Sizes) -> Sizes:
    sizes = [prod(x) // -prod(shape) if size == -1 else size for size in shape]
    return _given(shape.count(-1) < 2 and prod(sizes) == prod(x), sizes)


def _squeeze(attributes: Attributes, x: Sizes) -> Sizes:
    axes = [as_int(each) or 0 for each in as_array(attributes.get("squeeze_dims")) or ()]
    gone = _axes(axes, len(x)) or [i for i, size in enumerate(x) if size == 1]
    return _given(all(x[i] == 1 for i in gone), _reduce({}, x, gone))


def _slice(_: Attributes, x: Sizes, begin: Sizes, size: Sizes) -> Sizes:
    cuts = [(n, at, n - at if k == -1 else k) for n, at, k in zip(x, begin, size, strict=True)]
    return _given(all(0 <= at <= n - k for n, at, k in cuts), [k for _, _, k in cuts])


def _strided_slice(attributes: Attributes, x: Sizes, *bounds: Sizes) -> Sizes:
    def has(mask: str, place: int) -> int:
        return _number(attributes, f"{mask}_mask") >> place & 1

    rest, sizes = list(x), []
    for i, (begin, end, step) in enumerate(zip(*bounds, strict=True)):
        if has("ellipsis", i):
            later = [j for j in range(i + 1, len(bounds[0])) if not has("new_axis", j)]
            sizes += [rest.pop(0) for _ in range(len(rest) - len(later))]
        elif has("new_axis", i):
            sizes.append(1)
        elif has("shrink_axis", i):
            _given(step == 1 and not has("begin", i), _axes([begin], rest.pop(0)))
        else:
            cut = slice(None if has("begin", i) else begin, None if has("end", i) else end, step)
            sizes.append(len(range(rest.pop(0))[cut]))
    ellipses = _number(attributes, "ellipsis_mask")
    return _given(x and ellipses in (0, *[1 << i for i in range(len(bounds[0]))]), sizes + rest)


def _gather(attributes: Attributes, x: Sizes, indices: Sizes, axis: Sequence[int] = (0,)) -> Sizes:
    (at,), batch = _axes(axis, len(x)), _number(attributes, "batch_dims")
    fits = 0 <= batch <= at and x[:batch] == indices[:batch]
    return _given(fits, [*x[:at], *indices[batch:], *x[at + 1 :]])


def _pad(attributes: Attributes, x: Sizes, pads: Sizes, value: Sequence[int] = ()) -> Sizes:
    rows = list(zip(x, pads[::2], pads[1::2], strict=True))
    # XLA mirrors no more than the size less one, in either mode.
    fits = all(
        min(row) >= 0 and ("mode" not in attributes or max(row[1:]) < row[0]) for row in rows
    )
    return _given(fits and not value, [sum(row) for row in rows])


def _blocks(attributes: Attributes, x: Sizes, power: int) -> Sizes:
    """An image whose sides grow by the block size to this power, at the cost of its depth."""
    (batch, height, width, depth), block = x, _number(attributes, "block_size")
    up, down = (block, 1)[::power]
    sizes = [batch, height * up // down, width * up // down, depth * down**2 // up**2]
    return _given(block > 1 and prod(sizes) == prod(x), sizes)


def _to_batch(_: Attributes, x: Sizes, blocks: Sizes, pads: Sizes) -> Sizes:
    padded = _pad({}, x[1 : 1 + len(blocks)], pads)
    sizes = [n // k * (n % k == 0) for n, k in zip(padded, blocks, strict=True)]
    return [x[0] * prod(blocks), *sizes, *x[1 + len(blocks) :]]


def _from_batch(_: Attributes, x: Sizes, blocks: Sizes, crops: Sizes) -> Sizes:
    rows = zip(x[1 : 1 + len(blocks)], blocks, crops[::2], crops[1::2], strict=True)
    sizes = [x[0] // prod(blocks), *[n * k - a - b for n, k, a, b in rows], *x[1 + len(blocks) :]]
    return _given(min(crops) >= 0 and x[0] % prod(blocks) == 0, sizes)


def _square(attributes: Attributes) -> Sizes:
    return [_number(attributes, "block_size")] * 2


def _one_hot(attributes: Attributes, indices: Sizes, depth: Sizes, on: Sizes, off: Sizes) -> Sizes:
    axis = _number(attributes, "axis")
    return _given(axis >= -1 and not on + off, _insert(indices, axis, depth[0]))


def _product(attributes: Attributes, x: Sizes, y: Sizes) -> Sizes:
    (rows, inner), (other, columns) = (
        each[-2:][:: -1 if "true" in map(attributes.get, flags) else 1]
        for each, flags in ((x, ("transpose_a", "adj_x")), (y, ("transpose_b", "adj_y")))
    )
    return _given(inner == other, [*_broadcast({}, x[:-2], y[:-2]), rows, columns])


def _gather_nd(_: Attributes, x: Sizes, indices: Sizes) -> Sizes:
    return _given(indices[-1] <= len(x), [*indices[:-1], *x[indices[-1] :]])


def _sequences(attributes: Attributes, x: Sizes, lengths: Sizes) -> Sizes:
    axes = [_number(attributes, "batch_dim"), _number(attributes, "seq_dim")]
    return _given(_axes(axes, len(x)) == axes and lengths == [x[axes[0]]], x)


def _bitcast(attributes: Attributes, x: Sizes) -> Sizes:
    old, new = (int(attributes[key].lstrip("bufi")) for key in ("T", "type"))
    if old < new:
        return _given(x[-1] * old == new, x[:-1])
    return x if old == new else [*x, old // new]


def _diagonal_part(_: Attributes, x: Sizes, k: Sizes, padding: Sequence[int] = ()) -> Sizes:
    length = min(x[-2] + min(k[0], 0), x[-1] - max(k[0], 0))
    return _given(length > 0 and not padding, [*x[:-2], length])


def _to_diagonal(attributes: Attributes, x: Sizes, k: Sizes, *rest: Sizes) -> Sizes:
    (rows,), (columns,), padding = rest
    sides = [x[-1] + abs(k[0])] * 2 if rows == columns == -1 else [rows, columns]
    return _given(_diagonal_part({}, x[:-1] + sides, k, padding) == x, x[:-1] + sides)


def _unpad(attributes: Attributes, x: Sizes, pads: Sizes) -> Sizes:
    sizes = [n - a - b for n, a, b in zip(x, pads[::2], pads[1::2], strict=True)]
    return _given(_pad(attributes, sizes, pads), sizes)


def _windows(attributes: Attributes, x: Sizes, window: Sizes, depth: int) -> Sizes:
    """An image with a pixel for each place of a window."""

    def listed(name: str, absent: Sizes) -> Sizes:
        return [as_int(each) or 0 for each in as_array(attributes.get(name)) or ()] or absent

    strides, dilations = listed("strides", []), listed("dilations", [1] * 4)
    pads, padding = listed("explicit_paddings", [0] * 8), attributes["padding"]
    sides = []
    for i, size in enumerate(window, 1):
        spare = x[i] + pads[2 * i] + pads[2 * i + 1] - (size - 1) * dilations[i] - 1
        sides.append((x[i] - 1 if padding == '"SAME"' else spare) // strides[i] + 1)
    is_spatial = [*strides[::3], *dilations[::3]] == [1] * 4 and pads[:2] + pads[6:] == [0] * 4
    is_padded = padding == '"EXPLICIT"' or (padding in ('"SAME"', '"VALID"') and not any(pads))
    fits = len(x) == len(strides) == len(dilations) == 4 and min(pads) >= 0
    is_positive = min(*strides, *dilations, *window, *sides) > 0
    return _given(is_spatial and is_padded and fits and is_positive, [x[0], *sides, depth])


def _convolution(attributes: Attributes, x: Sizes, filter: Sizes) -> Sizes:
    height, width, inputs, outputs = filter
    return _given(x[3] == inputs, _windows(attributes, x, [height, width], outputs))


def _depthwise(attributes: Attributes, x: Sizes, filter: Sizes) -> Sizes:
    return _convolution(attributes, x, [*filter[:-1], filter[2] * filter[3]])


def _pool(attributes: Attributes, x: Sizes) -> Sizes:
    one, height, width, other = [as_int(n) or 0 for n in as_array(attributes["ksize"]) or ()]
    return _given(one == other == 1, _windows(attributes, x, [height, width], x[3]))


def _einsum(attributes: Attributes, *operands: Sizes) -> Sizes:
    """An equation without an ellipsis."""
    taken, given = attributes["equation"].strip('"').split("->")
    labelled = zip(taken.split(","), operands, strict=True)
    pairs = {pair for labels, x in labelled for pair in zip(labels, x, strict=True)}
    sizes = dict(pairs)
    return _given("." not in taken and len(sizes) == len(pairs), [sizes[label] for label in given])


def _split(attributes: Attributes, x: Sizes, sizes: Sizes, axis: Sizes) -> Sizes:
    (at,) = _axes(axis, len(x))
    parts = [x[at] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    fits = sizes.count(-1) < 2 and sum(parts) == x[at] and min(parts) >= 0
    return _given(fits, [*x[:at], parts[_number(attributes, RESULT)], *x[at + 1 :]])


def _split_evenly(attributes: Attributes, axis: Sizes, x: Sizes) -> Sizes:
    count = _number(attributes, RESULTS)
    return _split(attributes, x, [x[axis[0]] // count] * count, axis)


RULES: dict[str, Callable[..., Sizes]] = {
    "broadcast": _broadcast,
    "same": lambda _, x, *others: _given(all(each == x for each in others), x),
    "clip": lambda _, x, *bounds: _given(all(each in (x, []) for each in bounds), x),
    "bias": lambda _, x, bias: _given(len(x) > 1 and bias == x[-1:], x),
    "rows": lambda _, x: _given(x, x),
    "scalar": lambda _, x: [],
    "sizes": lambda _, x: [len(x)],
    "channels": lambda _, x: _given(len(x) > 1, x[-1:]),
    "reduce": _reduce,
    "along": lambda _, x, axes: _given(_axes(axes, len(x)), x),
    "roll": lambda _, x, by, axes: _given(len(by) == len(_axes(axes, len(x))) > 0, x),
    "concat": _concat,
    "axis-concat": lambda a, axis, *parts: _concat(a, *parts, axis),
    "pack": lambda a, x, *xs: _insert(RULES["same"](a, x, *xs), _number(a, "axis"), 1 + len(xs)),
    "unpack": lambda a, x: _reduce({}, x, [_number(a, "axis")]),
    "expand": lambda _, x, axis: _insert(x, axis[0], 1),
    "squeeze": _squeeze,
    "reshape": _reshape,
    "transpose": lambda _, x, to: _given(sorted(to) == [*range(len(x))], [x[i] for i in to]),
    "slice": _slice,
    "strided-slice": _strided_slice,
    "gather": _gather,
    "gather-nd": _gather_nd,
    "scatter": lambda a, x, at, updates: _given(at[1:] and _gather_nd(a, x, at) == updates, x),
    "segments": lambda _, x, ids, count: _given(x[: len(ids)] == ids, count + x[len(ids) :]),
    "sequences": _sequences,
    "unslice": lambda a, x, *rest: _given(_strided_slice(a, x, *rest[:-1]) == rest[-1], x),
    "unpad": _unpad,
    "bitcast": _bitcast,
    "diagonal-part": _diagonal_part,
    "to-diagonal": _to_diagonal,
    "set-diagonal": lambda a, x, values, k=(0,): _given(_diagonal_part(a, x, k) == values, x),
    "tile": lambda _, x, times: [n * k for n, k in zip(x, times, strict=True)],
    "broadcast-to": lambda a, x, shape: _given(_broadcast(a, x, shape) == shape, shape),
    "fill": lambda _, shape, x: _given(not x, shape),
    "pad": _pad,
    "to-space": lambda a, x: _blocks(a, x, 1),
    "to-depth": lambda a, x: _blocks(a, x, -1),
    "to-batch": _to_batch,
    "from-batch": _from_batch,
    "to-batch-2d": lambda a, x, pads: _given(len(x) == 4, _to_batch(a, x, _square(a), pads)),
    "from-batch-2d": lambda a, x, crops: _given(len(x) == 4, _from_batch(a, x, _square(a), crops)),
    "one-hot": _one_hot,
    "diagonal": lambda _, x: _given(x, x + x),
    "undiagonal": lambda _, x: _given(x and x == x[: len(x) // 2] * 2, x[: len(x) // 2]),
    "matrix-diagonal": lambda _, x: [*x, x[-1]],
    "band": lambda _, x, low, high: _given(low[0] <= x[-2] and high[0] <= x[-1], x),
    "convolution": _convolution,
    "depthwise": _depthwise,
    "pool": _pool,
    "einsum": _einsum,
    "split": _split_evenly,
    "split-sizes": _split,
    "product": _product,
    "matrix-product": lambda a, x, y: _given(len(x + y) == 4, _product(a, x, y)),
}
