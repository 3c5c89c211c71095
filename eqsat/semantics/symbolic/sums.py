"""The encodings of ops that combine many elements: reductions, products, convolutions, pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from eqsat.semantics.symbolic import formulas as f
from eqsat.semantics.symbolic.cases import FLOATS, Unsupported
from eqsat.semantics.symbolic.elements import (
    Scalar,
    Tensor,
    apply,
    branch,
    fold,
    integer,
    literal,
)
from eqsat.semantics.symbolic.formulas import Bool, Index, Int
from eqsat.semantics.symbolic.operation import Encoding, Op

REDUCTION, DOT = "reduction", "dot"
"""Users of a fold. A reduction of one element is that element, and a dot product adds it to 0."""

_COMBINING = {
    "tf.All": "LogicalAnd",
    "tf.Any": "LogicalOr",
    "tf.Max": "Maximum",
    "tf.Mean": "AddV2",
    "tf.Min": "Minimum",
    "tf.Prod": "Mul",
    "tf.Sum": "AddV2",
}


def _reduce(op: Op, x: Tensor, axes: Tensor) -> Tensor:
    gone, keeps = op.axes(axes, x.rank), op.flag("keep_dims")
    element, extents = op.arithmetic(x), [x.shape[at] for at in gone]
    kept = [at for at in range(x.rank) if keeps or at not in gone]
    is_real = op.name == "tf.Mean" and op.case.reals and op.case.is_among(element, FLOATS)

    def at(index: Index) -> Scalar:
        def term(places: Index) -> Scalar:
            whole = dict(zip([*kept, *gone], [*index, *places], strict=True))
            return x.at([whole[axis] for axis in range(x.rank)])

        if op.name == "tf.Mean" and not is_real:
            return fold(op.case, "Mean", REDUCTION, extents, term)
        total = fold(op.case, _COMBINING[op.name], REDUCTION, extents, term)
        for extent in extents if is_real else ():
            total = apply("RealDiv", total, integer(extent, element))
        return total

    return Tensor([1 if axis in gone else x.shape[axis] for axis in kept], element, at)


def _softmax(op: Op, x: Tensor) -> Tensor:
    op.case.require(x.rank > 0)

    def at(index: Index) -> Scalar:
        def row(combine: str, term: Callable[[Scalar], Scalar]) -> Scalar:
            return fold(
                op.case, combine, DOT, x.shape[-1:], lambda k: term(x.at([*index[:-1], *k]))
            )

        if not op.case.reals:
            return apply(op.name, x.at(index), row("Row", lambda each: each))
        total = row("AddV2", lambda each: apply("Exp", each))
        if op.name == "tf.Softmax":
            return apply("RealDiv", apply("Exp", x.at(index)), total)
        return apply("Sub", x.at(index), apply("Log", total))

    return Tensor(x.shape, op.arithmetic(x), at)


def _product(op: Op, x: Tensor, y: Tensor) -> Tensor:
    is_plain = op.name == "tf.MatMul"
    op.case.require(x.rank == y.rank == 2 if is_plain else min(x.rank, y.rank) >= 2)
    flags = ("transpose_a", "transpose_b") if is_plain else ("adj_x", "adj_y")
    left, right = (-1 if op.flag(name) else 1 for name in flags)
    (rows, inner), (other, columns) = x.shape[-2:][::left], y.shape[-2:][::right]
    op.check(f.equal(inner, other))
    if op.name == "tf.BatchMatMul":
        op.case.require(x.rank == y.rank)
        op.check(f.all_equal(x.shape[:-2], y.shape[:-2]))
    batch = op.broadcast(x.shape[:-2], y.shape[:-2])

    def at(index: Index) -> Scalar:
        def term(k: Index) -> Scalar:
            a = x.broadcast([*index[:-2], *[index[-2], *k][::left]], [*batch, *x.shape[-2:]])
            b = y.broadcast([*index[:-2], *[*k, index[-1]][::right]], [*batch, *y.shape[-2:]])
            return apply("Product", a, b)

        return fold(op.case, "AddV2", DOT, [inner], term)

    return Tensor([*batch, rows, columns], op.arithmetic(x, y), at)


class _Windows:
    """The places of a window on an image. Indices and sizes here are in the order NHWC."""

    def __init__(self, op: Op, x: Tensor) -> None:
        op.case.require(x.rank == 4)
        is_last = op.attributes.option("data_format", ["NHWC", "NCHW"]) == "NHWC"
        self._op, self._x, self._order = op, x, [0, 1, 2, 3] if is_last else [0, 2, 3, 1]
        self.batch, *self._image, self.depth = self.ordered(x.shape)
        self._strides = self.per_axis("strides")
        self._dilations = [1, 1] if "Pool" in op.name else self.per_axis("dilations")
        self._padding = op.attributes.option(
            "padding", ["VALID", "SAME", "EXPLICIT"][: 2 if op.name == "tf.AvgPool" else 3]
        )
        self._starts: list[Int] = []

    def ordered(self, items: Index) -> list[Int]:
        return [items[axis] for axis in self._order]

    def laid_out(self, items: Index) -> list[Int]:
        return [items[self._order.index(axis)] for axis in range(4)]

    def per_axis(self, name: str) -> Index:
        """An attribute's numbers for the height and the width."""
        given = self._op.attributes[name] or [1] * 4 * (name == "dilations")
        self._op.case.require(len(given) == 4)
        batch, *middle, depth = self.ordered(given)
        self._op.case.require(f.every(f.equal(batch, 1), *[each > 0 for each in (*middle, depth)]))
        if name == "ksize" and self._op.name == "tf.MaxPool" and self._op.case.decide(depth > 1):
            raise AcrossChannels
        self._op.case.require(f.equal(depth, 1))
        return middle

    def slide(self, window: Index, depth: Int) -> Index:
        """The shape of the result."""
        op, is_explicit = self._op, self._padding == "EXPLICIT"
        given = [] if op.name == "tf.AvgPool" else op.attributes["explicit_paddings"]
        op.case.require(len(given) == 8 * is_explicit)
        lows, highs = (self.ordered(given[side::2] or [0] * 4) for side in (0, 1))
        op.case.require(f.all_equal([*lows[::3], *highs[::3]], [0] * 4))
        op.case.require(f.every(*[each >= 0 for each in given]))
        counts = []
        for axis, (size, stride) in enumerate(zip(self._image, self._strides, strict=True)):
            span = (window[axis] - 1) * self._dilations[axis] + 1
            low, high = lows[axis + 1], highs[axis + 1]
            if self._padding == "SAME":
                counts.append(f.quotient(size + stride - 1, stride))
                low = f.largest((counts[-1] - 1) * stride + span - size, 0) // 2
            else:
                counts.append(f.quotient(size + low + high - span, stride) + 1)
                op.check(counts[-1] >= 0)
            if is_explicit and "Pool" in op.name:
                op.case.require(f.every(low < span, high < span))
            self._starts.append(low)
        return self.laid_out([self.batch, *counts, depth])

    def element(self, index: Index, offsets: Index, channel: Int, fill: Scalar) -> Scalar:
        places, is_inside = self.locate(index, offsets)
        return branch(is_inside, self._x.at(self.laid_out([index[0], *places, channel])), fill)

    def locate(self, index: Index, offsets: Index) -> tuple[Index, Bool]:
        rows = zip(index[1:], self._strides, offsets, self._dilations, self._starts, strict=False)
        places = [i * stride + k * step - start for i, stride, k, step, start in rows]
        return places, self._padding == "VALID" or f.within(places, self._image)


class AcrossChannels(Unsupported):
    """`tf.MaxPool` over the depth."""


def _convolution(op: Op, x: Tensor, filter: Tensor) -> Tensor:
    windows, element = _Windows(op, x), op.arithmetic(x, filter, otherwise=FLOATS | {"i32"})
    op.case.require(filter.rank == 4)
    *window, depth, count = filter.shape
    op.check(*[size > 0 for size in filter.shape[:3]])
    is_depthwise, groups = op.name != "tf.Conv2D", f.quotient(windows.depth, depth)
    is_grouped = not is_depthwise and not op.case.decide(f.equal(windows.depth, depth))
    if is_grouped:
        op.check(
            groups > 0,
            *map(f.equal, map(f.remainder, [windows.depth, count], [depth, groups]), [0, 0]),
        )
    else:
        op.check(f.equal(windows.depth, depth))
    shape = windows.slide(window, depth * count if is_depthwise else count)

    def at(place: Index) -> Scalar:
        index = windows.ordered(place)

        def term(k: Index) -> Scalar:
            if is_depthwise:
                channel = f.quotient(index[3], count)
                weight = filter.at([*k, channel, f.remainder(index[3], count)])
            else:
                group = f.quotient(index[3], f.quotient(count, groups)) if is_grouped else 0
                channel, weight = group * depth + k[2], filter.at([*k, index[3]])
            return apply("Product", windows.element(index, k, channel, literal(0, element)), weight)

        return fold(op.case, "AddV2", DOT, filter.shape[: 3 - is_depthwise], term)

    return Tensor(shape, element, at)


def _pool(op: Op, x: Tensor) -> Tensor:
    windows, is_average = _Windows(op, x), op.name == "tf.AvgPool"
    window = windows.per_axis("ksize")
    element = op.arithmetic(x, otherwise=FLOATS if is_average else FLOATS | _POOLED)
    zero, one = literal(0, element), literal(1, element)

    def at(place: Index) -> Scalar:
        index = windows.ordered(place)

        def over(combine: str, user: str, fill: Scalar) -> Scalar:
            return fold(
                op.case, combine, user, window, lambda k: windows.element(index, k, index[3], fill)
            )

        def counted(k: Sequence[Int]) -> Scalar:
            return branch(windows.locate(index, k)[1], one, zero)

        if not is_average:
            return over("Maximum", REDUCTION, literal("lowest", element))
        count = fold(op.case, "AddV2", DOT, window, counted)
        return apply("RealDiv" if op.case.reals else op.name, over("AddV2", op.name, zero), count)

    return Tensor(windows.slide(window, windows.depth), element, at)


_POOLED = frozenset(["i8", "i16", "i32", "i64", "ui8", "ui16"])

SUMS: dict[str, Encoding] = {
    **dict.fromkeys(_COMBINING, _reduce),
    **dict.fromkeys(["tf.MatMul", "tf.BatchMatMul", "tf.BatchMatMulV2"], _product),
    **dict.fromkeys(["tf.Conv2D", "tf.DepthwiseConv2dNative"], _convolution),
    **dict.fromkeys(["tf.AvgPool", "tf.MaxPool"], _pool),
    **dict.fromkeys(["tf.Softmax", "tf.LogSoftmax"], _softmax),
}
