"""How to draw operands and attributes that fit an op, for each shape rule of the op table.

A recipe aims at the result that the op's user would like. The pattern has the last word on each
operand, so a recipe goes on from what it is given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import Any, Protocol

from eqsat.ir.core import Module
from eqsat.ops.forms import operand_roles
from eqsat.ops.table import BUILT_IN_OPS, CONSTANT, TYPE_NAMES, OpInfo, OpTable
from eqsat.semantics.kernels import INTERPRETED

Sizes = list[int]

READ = "tf.ReadVariableOp"
_UNLISTED = {
    READ: ("R>T", ""),
    **{f"tf.Assign{how}VariableOp": ("RT>", "") for how in ("", "Add", "Sub")},
    **dict.fromkeys(("tf.StringLower", "tf.StringUpper"), ("S>S", "broadcast")),
    "tf.AsString": ("T>S", "broadcast"),
    "tf.BatchMatMul": ("TT>T", "product"),
    "tf.BatchMatMulV3": ("TT>T", "product"),
    "tf.L2Loss": ("T>T", "scalar"),
    "tf.Range": ("sss>i", "range"),
    "tf.StringToHashBucketFast": ("S>i", ""),
}
"""A signature and a shape rule, for ops without any in the table. R is a variable, S a string."""
_WINDOWS = ("convolution", "depthwise", "pool")
_EQUATIONS = {
    1: ["ab->ba", "ab->a", "abc->cab", "aa->a"],
    2: ["ab,bc->ac", "ab,cb->ac", "abc,acd->abd", "abc,cd->abd", "a,b->ab", "ab,ab->a"],
}


class Draft(Protocol):
    """An op in the making."""

    name: str
    random: Random
    wish: Sizes
    """The sizes that would suit its result."""
    count: int
    """Of its operands."""

    def size(self) -> int: ...

    def tensor(self, index: int, sizes: Sequence[int]) -> Sizes:
        """Makes an operand, of these sizes if it can. Returns those that it has."""

    def constant(self, index: int, items: Sequence[int]) -> list[int]:
        """Likewise for axes, sizes or indices."""

    def peek(self, index: int, items: Sequence[int]) -> list[int]:
        """What `constant` would return, as far as is known."""

    def attribute(self, key: str, value: Any) -> Any:
        """Likewise for an attribute."""

    def results(self, count: int) -> int:
        """Likewise for the number of results."""


def described(name: str, ops: OpTable) -> OpInfo:
    """The op's row, with a signature, a shape rule and element types where they are known."""
    info = ops[name]
    signature, shape = _UNLISTED.get(name, ("", "broadcast" * info.is_elementwise))
    shape, types = info.shape or shape, info.host_types
    if not types and (shape in (*_WINDOWS, "product", "einsum") or name == "tf.L2Loss"):
        types = frozenset([*TYPE_NAMES["float"], *["i32"] * (shape not in ("depthwise", "pool"))])
    return info._replace(signature=info.signature or signature, shape=shape, host_types=types)


@cache
def drawn_ops(count: int | None) -> list[str]:
    """The ops, with so many operands, that a variable in a pattern may stand for."""
    rows = {name: described(name, BUILT_IN_OPS) for name in sorted(BUILT_IN_OPS.names())}
    return [
        name
        for name, info in rows.items()
        if name in (*INTERPRETED, *_UNLISTED) or "forwards" in info.traits
        if info.signature and (count is None or operand_roles(info.signature, count))
    ]


def open_indices(module: Module) -> int:
    """How many axes, sizes and indices are not constants, so that an input can make an op fail."""
    ops = list(module.op.walk())
    constants = {value for op in ops if op.name == CONSTANT for value in op.results}
    return sum(
        role in "isvam" and value not in constants
        for op in ops
        for role, value in zip(
            operand_roles(BUILT_IN_OPS[op.name].signature, len(op.operands)) or "",
            op.operands,
            strict=False,
        )
    )


def _ranked(op: Draft, rank: int) -> Sizes:
    """The wish, with another rank."""
    return [*[op.size() for _ in range(rank - len(op.wish))], *op.wish][-rank:] if rank else []


def _some_axes(op: Draft, least: int = 1) -> Sizes:
    return _ranked(op, max(len(op.wish), least))


def _like_list(op: Draft, index: int, per_axis: int = 1) -> Sizes:
    """The wish, with an axis for each item of a list that the pattern gives."""
    return _ranked(op, len(op.peek(index, _some_axes(op) * per_axis)) // per_axis)


def _axis(op: Draft, rank: int) -> int:
    return op.random.randrange(rank) - rank * (op.random.random() < 0.25)


def _axis_of(op: Draft, index: int, x: Sizes, planned: int) -> int:
    is_apt = len(x) == len(_some_axes(op))
    return op.constant(index, [planned if is_apt else _axis(op, len(x))])[0]


def _with(sizes: Sequence[int], axis: int, *new: int) -> Sizes:
    """The sizes, with none, one or several in place of an axis."""
    axis = range(len(sizes))[axis]
    return [*sizes[:axis], *new, *sizes[axis + 1 :]]


def _narrower(op: Draft, sizes: Sizes) -> Sizes:
    """Sizes that broadcast to these."""
    ones = [op.random.choice([1, size]) for size in sizes]
    return op.random.choice([sizes] * 5 + [[], [], sizes[1:], ones, ones])


def _broadcast(op: Draft) -> None:
    first = op.tensor(0, _narrower(op, op.wish) if op.count > 1 else op.wish)
    pairs = zip(first[::-1], op.wish[::-1], strict=False)
    fits = len(first) <= len(op.wish) and all(size in (1, other) for size, other in pairs)
    for index in range(1, op.count):
        op.tensor(index, op.wish if fits and first != op.wish else _narrower(op, first))


def _same(op: Draft) -> None:
    first = op.tensor(op.name == "tf.Select", op.wish)
    if op.name == "tf.Select":
        op.tensor(0, op.random.choice([first, first, first[:1], []]))
    for index in range(1, op.count):
        op.tensor(index, first)


def _clip(op: Draft) -> None:
    bounds = op.random.choice([op.tensor(0, op.wish), [], []])
    op.tensor(1, bounds)
    op.tensor(2, bounds)


def _bias(op: Draft) -> None:
    x = op.tensor(0, _some_axes(op, 2))
    op.tensor(1, [x[1 if _is_channels_first(op) else -1]])


def _reduce(op: Draft) -> None:
    keeps = op.name[3:6] != "Arg" and op.attribute("keep_dims", op.random.random() < 0.4)
    count = len(op.peek(1, [0] * op.random.choice([1, 1, 1, 1, 2, 2, 0])))
    sizes = list(op.wish if keeps else op.wish[-2:])
    rank = max(len(sizes), count) if keeps else len(sizes) + count
    axes = op.peek(1, sorted(op.random.sample(range(rank), count)))
    rank = max([rank, *[max(axis + 1, -axis) for axis in axes]])
    rest = iter(_ranked(op, rank if keeps else rank - count))
    sizes = [
        next(rest) if keeps or (i not in axes and i - rank not in axes) else op.size()
        for i in range(rank)
    ]
    x = op.tensor(0, sizes)
    if len(x) != rank:
        axes = op.random.sample(range(len(x)), min(count, len(x)))
    op.constant(1, [axis - len(x) * (axis >= 0 and op.random.random() < 0.2) for axis in axes])


def _along(op: Draft) -> None:
    rank = len(op.tensor(0, _some_axes(op)))
    op.constant(1, op.random.sample(range(rank), op.random.randint(1, rank)))


def _concat(op: Draft) -> None:
    at = 0 if op.name == "tf.Concat" else op.count - 1
    first, *others = [index for index in range(op.count) if index != at]
    sizes = _some_axes(op)
    (axis,) = op.peek(at, [_axis(op, len(sizes))])
    sizes = _some_axes(op, max(axis + 1, -axis))
    whole = sizes[axis]
    is_shared = whole > len(others) and op.random.random() < 0.5
    lengths = [whole // (op.count - 1) if is_shared else op.size() for _ in others]
    x = op.tensor(first, _with(sizes, axis, whole - sum(lengths) * is_shared))
    axis = _axis_of(op, at, x, axis)
    for index, length in zip(others, lengths, strict=True):
        op.tensor(index, _with(x, axis, op.random.choice([length, length, x[axis]])))


def _split(op: Draft) -> None:
    data, at = (1, 0) if op.name == "tf.Split" else (0, 2)
    sizes, count = _some_axes(op), op.random.choice([2, 2, 3])
    count = op.results(count if data else len(op.peek(1, [1] * count)))
    (axis,) = op.peek(at, [_axis(op, len(sizes))])
    sizes = _some_axes(op, max(axis + 1, -axis))
    x = op.tensor(data, _with(sizes, axis, sizes[axis] * count))
    whole = x[_axis_of(op, at, x, axis)]
    if not data:
        cuts = [0, *sorted(op.random.sample(range(1, whole), count - 1)), whole]
        lengths = [cuts[i + 1] - cuts[i] for i in range(count)]
        op.constant(1, _with(lengths, -1, -1) if op.random.random() < 0.2 else lengths)


def _pack(op: Draft) -> None:
    x = op.tensor(0, op.wish[1:])
    op.attribute("axis", _axis(op, len(x) + 1))
    for index in range(1, op.count):
        op.tensor(index, x)


def _unpack(op: Draft) -> None:
    axis = op.attribute("axis", _axis(op, len(op.wish) + 1))
    sizes = _with([*op.wish, 0], axis, op.random.choice([2, 3]))
    op.results(op.tensor(0, [*sizes[:-1], sizes[-1] or op.size()])[axis])


def _expand(op: Draft) -> None:
    axis = op.wish.index(1) if 1 in op.wish else None
    x = op.tensor(0, op.wish if axis is None else _with(op.wish, axis))
    op.constant(1, [_axis(op, len(x) + 1) if axis is None else axis])


def _squeeze(op: Draft) -> None:
    at = op.random.randint(0, len(op.wish))
    x = op.tensor(0, [*op.wish[:at], 1, *op.wish[at:]])
    ones = [axis - len(x) * (op.random.random() < 0.2) for axis, n in enumerate(x) if n == 1]
    op.attribute("squeeze_dims", op.random.sample(ones, op.random.randint(0, len(ones))))


def _regrouped(op: Draft, sizes: Sizes) -> Sizes:
    merged = [*sizes[:-2], math.prod(sizes[-2:])]
    return op.random.choice([sizes, sizes[::-1], [math.prod(sizes)], [1, *sizes], merged])


def _reshape(op: Draft) -> None:
    listed = op.peek(1, op.wish)
    x = op.tensor(0, _regrouped(op, [op.size() if size < 0 else size for size in listed]))
    sizes = op.wish if math.prod(op.wish) == math.prod(x) else _regrouped(op, x)
    is_open = sizes and op.random.random() < 0.25
    op.constant(1, _with(sizes, _axis(op, len(sizes)), -1) if is_open else sizes)


def _transpose(op: Draft) -> None:
    # Only from rank 3 on is a permutation other than its inverse.
    sizes = _ranked(op, len(op.peek(1, _some_axes(op, op.random.choice([1, 3])))))
    order = op.peek(1, op.random.sample(range(len(sizes)), len(sizes)))
    rank = len(op.tensor(0, [size for _, size in sorted(zip(order, sizes, strict=True))]))
    op.constant(1, order if rank == len(order) else op.random.sample(range(rank), rank))


def _box(op: Draft) -> tuple[Sizes, Sizes, Sizes]:
    """Makes a slice's tensor and its start. Returns those, and lengths that fit."""
    wish = _like_list(op, 1 if len(op.peek(1, [])) else 2)
    starts, lengths = op.peek(1, [0] * len(wish)), op.peek(2, wish)
    spare = [op.random.choice([0, 0, 1, 2]) for _ in wish]
    x = op.tensor(0, [*map(sum, zip(starts, map(max, lengths, wish), spare, strict=False))])
    if len(x) != len(wish) or op.random.random() < 0.2:
        wish = [op.random.choice([size, op.random.randint(1, size)]) for size in x]
    room = [max(size - length, 0) for size, length in zip(x, wish, strict=True)]
    begin = op.constant(1, [op.random.choice([0, n, op.random.randint(0, n)]) for n in room])
    return x, begin, [min(n, size - at) for n, size, at in zip(wish, x, begin, strict=False)]


def _slice(op: Draft) -> None:
    rows = zip(*_box(op), strict=True)
    op.constant(2, [op.random.choice([n, n, -1]) if at + n == size else n for size, at, n in rows])


def _strided_slice(op: Draft) -> None:
    _, begin, lengths = _box(op)
    op.constant(2, [at + length for at, length in zip(begin, lengths, strict=True)])
    op.constant(3, [op.random.choice([1, 1, 1, 2]) for _ in begin])
    for mask in ("begin", "end", "shrink_axis"):
        op.attribute(f"{mask}_mask", op.random.choice([0, 0, 0, 1]))


def _gather(op: Draft) -> None:
    x = op.tensor(0, _some_axes(op))
    axis = op.constant(2, [_axis(op, len(x))])[0] if op.count > 2 else 0
    op.constant(1, op.random.choices(range(x[axis]), k=op.size()))


def _tile(op: Draft) -> None:
    x = op.tensor(0, _like_list(op, 1))
    op.constant(1, [op.random.choice([1, 1, 2, 3]) for _ in x])


def _broadcast_to(op: Draft) -> None:
    x = op.tensor(0, _narrower(op, op.peek(1, op.wish)))
    wider = [op.random.choice([1, op.size()]) if size == 1 else size for size in x]
    op.constant(1, op.random.choice([op.wish, wider, [op.size(), *wider]]))


def _pad(op: Draft) -> None:
    x = op.tensor(0, _like_list(op, 1, 2))
    mode = op.name == "tf.MirrorPad" and op.random.choice(["REFLECT", "SYMMETRIC"])
    most = [size - 1 if mode and op.attribute("mode", mode) else 2 for size in x]
    widths = [op.random.randint(0, min(n, 2)) for n in most for _ in "lr"]
    op.constant(1, op.random.choice([widths, widths, [n * op.random.randrange(2) for n in widths]]))


def _product(op: Draft) -> None:
    keys = ("transpose_a", "transpose_b") if op.name == "tf.MatMul" else ("adj_x", "adj_y")
    left, right = (-1 if op.attribute(key, op.random.random() < 0.3) else 1 for key in keys)
    *batch, rows, columns = _ranked(op, 2) if op.name == "tf.MatMul" else _some_axes(op, 3)
    x = op.tensor(0, batch + [rows, op.size()][::left])
    batch = x[:-2] if op.name == "tf.BatchMatMul" else _narrower(op, x[:-2])
    op.tensor(1, batch + [x[-2:][::left][1], columns][::right])


def _einsum(op: Draft) -> None:
    equation = op.attribute("equation", op.random.choice(_EQUATIONS[op.count]))
    taken, given = equation.replace("...", ".").split("->")
    sizes = dict(zip(given, _ranked(op, len(given)), strict=True))
    for index, labels in enumerate(taken.split(",")):
        x = op.tensor(index, [sizes.setdefault(label, op.size()) for label in labels])
        sizes.update(zip(labels, x, strict=False))


def _is_channels_first(op: Draft) -> bool:
    return bool(op.attribute("data_format", op.random.choice(["NHWC"] * 7 + ["NCHW"])) == "NCHW")


def _window(op: Draft) -> None:
    random, is_first, is_pool = op.random, _is_channels_first(op), op.count == 1
    batch, *sides, depth = _ranked(op, 4)

    def laid_out(middle: list[Any], first: Any = 1, last: Any = 1) -> list[Any]:
        return [first, last, *middle] if is_first else [first, *middle, last]

    def spatial(key: str, choices: Sequence[int]) -> Sizes:
        pair = random.choice([[random.choice(choices)] * 2, random.choices(choices, k=2)])
        return list(op.attribute(key, laid_out(pair))[1 + is_first :][:2])

    strides = spatial("strides", [1, 1, 2])
    kinds = ["VALID", "SAME"] * 2 + ["EXPLICIT"] * (op.name != "tf.AvgPool")
    padding = op.attribute("padding", random.choice(kinds))
    if padding == "EXPLICIT":
        pairs = laid_out([random.choices([0, 1], k=2) for _ in sides], [0, 0], [0, 0])
        op.attribute("explicit_paddings", [width for pair in pairs for width in pair])
    window = spatial("ksize", [1, 2, 2, 3]) if is_pool else [min(op.size(), 3) for _ in sides]
    gaps = [1, 1] if is_pool else spatial("dilations", [1, 1, 1, 1, 2])
    spans = [(size - 1) * gap * (padding != "SAME") for size, gap in zip(window, gaps, strict=True)]
    sides = [(n - 1) * step + span + 1 for n, step, span in zip(sides, strides, spans, strict=True)]
    sides = [size + random.randrange(step) for size, step in zip(sides, strides, strict=True)]
    x = op.tensor(0, laid_out(sides, batch, depth if op.name != "tf.Conv2D" else op.size()))
    if not is_pool:
        outputs = depth if op.name == "tf.Conv2D" else random.choice([1, 1, 2])
        op.tensor(1, [*window, x[1 if is_first else 3], outputs])


def _fill(op: Draft) -> None:
    op.constant(0, op.wish)


def _range(op: Draft) -> None:
    start, step = op.constant(0, [op.random.choice([0, 0, 1])])[0], op.constant(2, [1])[0]
    op.constant(1, [start + step * op.size()])


def _rows(op: Draft) -> None:
    op.tensor(0, _some_axes(op))


def _alike(op: Draft) -> None:
    """For an op of which nothing is known."""
    if op.name == "tf.StringToHashBucketFast":
        op.attribute("num_buckets", 8)
    sizes = op.random.choice([op.wish, op.wish, []])
    for index in range(op.count):
        op.tensor(index, op.wish if index == 0 else sizes)


_RECIPES: dict[str, Callable[[Draft], None]] = {
    **dict.fromkeys(("axis-concat", "concat"), _concat),
    **dict.fromkeys(("matrix-product", "product"), _product),
    **dict.fromkeys(("split", "split-sizes"), _split),
    **dict.fromkeys(_WINDOWS, _window),
    "along": _along,
    "bias": _bias,
    "broadcast": _broadcast,
    "broadcast-to": _broadcast_to,
    "clip": _clip,
    "einsum": _einsum,
    "expand": _expand,
    "fill": _fill,
    "gather": _gather,
    "pack": _pack,
    "pad": _pad,
    "range": _range,
    "reduce": _reduce,
    "reshape": _reshape,
    "rows": _rows,
    "same": _same,
    "slice": _slice,
    "squeeze": _squeeze,
    "strided-slice": _strided_slice,
    "tile": _tile,
    "transpose": _transpose,
    "unpack": _unpack,
}


def fill_in(op: Draft, info: OpInfo) -> None:
    """Raises `ValueError` or `LookupError` if the pattern gives operands that cannot fit."""
    _RECIPES.get(info.shape, _alike)(op)
