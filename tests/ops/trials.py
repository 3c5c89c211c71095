"""Calls of each op whose types the op table lists: sound ones, and ones that some side may refuse.

A call is a list of operands and a dictionary of attributes. An operand is a tuple, for a tensor of
these sizes, or else the value of a constant.
"""

from typing import NamedTuple

X = (3, 4)
IMAGE = (2, 4, 6, 8)


class Call(NamedTuple):
    operands: tuple
    attributes: dict


def call(*operands, **attributes):
    return Call(operands, attributes)


def _strided(begin, end, strides, x=(3, 4, 5), /, **masks):
    return call(x, begin, end, strides, **{f"{name}_mask": n for name, n in masks.items()})


def _zigzag(rank, first=0):
    """Sizes whose broadcast against their opposite cannot be folded to a lower rank."""
    return tuple(1 + (i + first) % 2 for i in range(rank))


def _by_shape_rule(arity, rank):
    """The first calls, as many as the number says, are tried on every element type."""
    high, wide, ones = (2,) * rank, (400,), [1] * rank
    alike = [call(*[shape] * arity) for shape in (wide, high, (), (0, 2))]
    unlike = [call(*[X, other, other][:arity]) for other in ((), (4,), (3,), (3, 1)) if arity > 1]
    crossed = call(*[_zigzag(rank, i) for i in range(arity)])
    odd_axes = [-1, 2, -3]
    return {
        "broadcast": (1, [*alike, crossed, *unlike[:3]]),
        "same": (1, [*alike, *unlike]),
        "clip": (1, [call(wide, 1, 5), call(wide, 5, 1), call(X, X, X), call(X, (4,), 5)]),
        "bias": (1, [call(X, (4,)), call(high, (2,)), call(X, (3,)), call((4,), (4,))]),
        "rows": (1, [call((2, 5000)), call((4,)), call(high), call(())]),
        "scalar": (1, [call((5000,)), call(high), call(())]),
        "sizes": (1, [call(X), call(high), call(())]),
        "channels": (1, [call((5000, 2)), call(high), call((4,))]),
        "reduce": (3, [
            call((5000, 3), 0), call((3, 5000), 1), call((5000,), 0), call((3, 70, 5, 70), [1, 3]),
            *[call(X, axes) for axes in (*odd_axes, [], [1, 0], [0, 0], [1, -1], [[0, 1]], [1])],
            call(X, [-2], keep_dims=True), call(high, [*range(0, rank, 2)]), call(high, 1),
            call((), []), call((), 0), call((0, 2), 0), call(X, 0, output_type="i32"),
        ]),
        "along": (2, [
            call((5000, 2), 0), call(X, [1]), call(high, 1), call(high, [*range(0, rank, 2)]),
            *[call(X, axes) for axes in (*odd_axes, [], [-1, 0], [1, -1], [2])],
            call(X, 1, exclusive=True), call(X, 0, reverse=True, exclusive=True),
        ]),
        "roll": (1, [
            call(X, [1], [1]), call(X, [-7, 9], [-1, 0]), call(X, [1, 1], [0, 0]), call(X, [1], [2]),
            call(X, [], []), call(X, [1, 2], [0]), call(high, ones, [*range(rank)]),
        ]),
        "concat": (1, [
            call(X, (2, 4), 0), *[call(X, X, X, axis) for axis in (*odd_axes, [0])],
            call(X, (2, 4), 1), call((), (), 0), call(high, high, 1), call(X, (4,), 0),
        ]),
        "axis-concat": (1, [call(axis, X, X) for axis in (0, *odd_axes)]),
        "pack": (2, [
            call((), ()), *[call(X, X, axis=axis) for axis in (1, 3, -4, *odd_axes)],
            call(X), call(X, (4,)), call(high[1:], high[1:]),
        ]),
        "unpack": (1, [call((3,), num=3), call(X, num=4, axis=-1), call(high, num=2)]),
        "expand": (1, [*[call(X, axis) for axis in (0, 3, -4, [1], *odd_axes)], call(high[1:], 0)]),
        "squeeze": (1, [
            call((1, 3, 1)), call(_zigzag(rank)),
            *[call((1, 3, 1), squeeze_dims=axes) for axes in ([0], [-1], [1], [3], [2, -1])],
        ]),
        "reshape": (1, [
            *[call(X, to) for to in ([2, 6], [-1, 2], [-1, -1], [5, -1], [-2, -6], [13], 12)],
            call((1,), []), call(high, [-1]),
        ]),
        "transpose": (1, [
            *[call(X, order) for order in ([1, 0], [0, 1], [-1, 0], [0, 0], [2, 0], [0])],
            call(high, [*range(rank)][::-1]), call((), []),
        ]),
        "slice": (1, [
            *[call(X, [1, 1], size) for size in ([2, 2], [-1, 3], [3, 1], [0, 1], [-2, 1], [1])],
            call(X, [-1, 0], [1, 1]), call(X, [4, 0], [-1, 1]), call(high, ones, ones),
            call((), [], []), call(X, (2,), [1, 1]),
        ]),
        "strided-slice": (1, [
            _strided([0, 1], [3, 9], [2, 1]), _strided([-1], [-9], [-2]), _strided([0], [1], [0]),
            _strided([1, 2], [0, 0], [1, -1], begin=2, end=3), _strided([2], [1], [1]),
            *[_strided([at], [0], [1], shrink_axis=1) for at in (2, -1, 3, -4)],
            _strided([1], [0], [-1], shrink_axis=1), _strided([1], [2], [1], shrink_axis=1, begin=1),
            _strided([0, 0, 1], [0, 0, 2], [1, 1, 1], ellipsis=1, new_axis=2, shrink_axis=4),
            _strided([0, 0], [0, 0], [0, 1], ellipsis=1, end=2), _strided([0], [0], [0], new_axis=1),
            _strided([0, 0], [1, 1], [1, 1], ellipsis=3), _strided([0] * 4, [1] * 4, [1] * 4),
            _strided([0], [1], [1], ellipsis=1, new_axis=1), _strided([], [], []),
            _strided([0], [2], [1], ellipsis=2), _strided([0], [2], [1], new_axis=6, shrink_axis=8),
            _strided([0] * rank, [2] * rank, [2] * rank, high), _strided([0], [1], [1], (), new_axis=1),
        ]),
        "gather": (2, [
            *[call(*[X, at, 0][:arity]) for at in ([2, 0], 1, [3], [-1], [[0, 1]], (5,))],
            *[call(X, [1, 3], axis) for axis in odd_axes], call(*[high, [1], 0][:arity]),
            *[call(X, [[0], [3], [1]], 1, batch_dims=n) for n in (1, -1, 2)],
            call(X, [[0], [1]], 1, batch_dims=1), call(X, 0, 1, batch_dims=1),
        ]),
        "gather-nd": (1, [
            *[call(X, at) for at in ([[2, 3], [0, 0]], [[1]], [1, 2], [[3, 0]], [[0, -1]], [[0] * 3], 0)],
            call(X, (5, 2)), call(high, [ones]),
        ]),
        "scatter": (1, [
            *[call(X, at, (3,)) for at in ([[2, 3], [0, 0], [2, 3]], [[3, 0]] * 3, [[0, -1]] * 3)],
            call(X, [[1]], (1, 4)), call(X, [[1]], (1, 3)), call(X, [[1]], ()), call(high, [ones], (1,)),
            call(X, [1], (4,)), call(X, [1, 2], ()), call(X, [1, 2], (2, 4)), call((4,), [1], ()),
        ]),
        "segments": (1, [
            *[call(X, ids, 4) for ids in ([2, 0, 2], [0, 0, 4], [-1, 0, 1], [0, 1], 1, (3,), [[1] * 4] * 3)],
            call(X, [0, 0, 0], -1), call(high, [1, 0], 2), call((), 0, 1),
        ]),
        "sequences": (1, [
            *[call(X, n, seq_dim=1) for n in ([4, 0, 2], [5, 1, 1], [-1, 1, 1], [1, 1], (3,))],
            *[call(X, [1, 2, 3], seq_dim=axis) for axis in (0, -1, 2)],
            call(X, [1, 2, 3, 3], seq_dim=0, batch_dim=1), call(high, [1, 2], seq_dim=1),
        ]),
        "unslice": (1, [
            call([*X], [0, 1], [3, 9], [2, 1], (2, 3)), call([*X], [0, 1], [3, 9], [2, 1], (2, 2)),
            call([*X], [-1], [-9], [-2], (2, 4)), call([*X], [1], [0], [1], (4,), shrink_axis_mask=1),
            call([*high], ones, [*high], ones, tuple(ones)), call([-3], [0], [1], [1], (1,)),
            call([*X], [0, 0], [0, 2], [1, 1], (1, 2, 4), new_axis_mask=1),
        ]),
        "unpad": (2, [
            call(x, pads, mode=mode)
            for x, pads in [
                *[((6, 7), [[1, n], [0, 2]]) for n in (2, 3, -1)],
                (X, [[1, 1]]), ((3,) * rank, [[1, 0]] * rank),
            ]
            for mode in ("REFLECT", "SYMMETRIC")
        ]),
        "bitcast": (1, [call(X), call(high), call(()), call((3, 2))]),
        "to-diagonal": (1, [
            call(X, 1, -1, -1, ()), call(X, -2, -1, -1, ()), call(X, 0, -1, -1, (1,)),
            *[call(X, 1, rows, columns, ()) for rows, columns in ((4, 9), (9, 5), (9, 9), (4, -1), (3, 5))],
            call(high[1:], 0, -1, -1, ()), call((), 0, -1, -1, ()),
        ]),
        "diagonal-part": (1, [
            *[call(X, k, ()) for k in (1, -2, -3, 4, [0, 1])],
            call(high, 0, ()), call((3,), 0, ()), call(X, 0, (1,)),
        ]),
        "set-diagonal": (1, [
            *[call(*[X, (n,), k][:arity]) for n, k in ((3, 0), (1, -2), (2, 2), (4, 0), (1, 4))],
            call(*[high, high[1:], 0][:arity]), call(*[(3,), (), 0][:arity]),
        ]),
        "tile": (1, [
            *[call(X, times) for times in ([2, 3], [1, 1], [0, 1], [-1, 1], [2])],
            call(high, [2] * rank), call((), []),
        ]),
        "broadcast-to": (1, [
            *[call((3, 1), to) for to in ([2, 3, 4], [3, 1], [1, 4], [4], [3, -1])],
            call((), [2]), call((), []), call(_zigzag(rank), [*high]),
        ]),
        "fill": (1, [call([2, 3], ()), call([], ()), call([-1], ()), call([2], (1,))]),
        "pad": (3, [
            call(*[x, pads, ()][:arity], **mode)
            for x, pads in [
                *[(X, [[1, n], [0, 2]]) for n in (2, 3, 4, -1)],
                (X, [[1, 1]]), (high, [[1, 0]] * rank),
            ]
            for mode in ({}, {"mode": "REFLECT"}, {"mode": "SYMMETRIC"})
        ]),
        "to-space": (1, [call(IMAGE, block_size=2), call(IMAGE, block_size=3), call(X, block_size=2)]),
        "to-depth": (1, [
            call(IMAGE, block_size=2), call(IMAGE, block_size=4),
            call(IMAGE, block_size=2, data_format="NCHW"),
        ]),
        "to-batch": (1, [
            *[call(IMAGE, [2, 3], [[n, n], [0, 0]]) for n in (1, 0, -1)],
            call(IMAGE, [3], [[0, 0]]), call(IMAGE, [-2], [[0, 0]]), call(high, [2] * 4, [[0, 0]] * 4),
        ]),
        "from-batch": (1, [
            *[call(IMAGE, [2], [[n, 0]]) for n in (1, 9, -1)], call(IMAGE, [3], [[0, 0]]),
            call(IMAGE, [-1, -2], [[0, 0]] * 2), call((16, *high[1:]), [2] * 4, [[0, 0]] * 4),
        ]),
        **dict.fromkeys(("to-batch-2d", "from-batch-2d"), (1, [
            call(x, [[n, n], [0, 0]], block_size=2)
            for x, n in (((4, 4, 6, 2), 1), (IMAGE, -1), (IMAGE, 0), ((4, 3, 6, 2), 0), ((4, 4, 4), 0))
        ])),
        "one-hot": (1, [
            call((400,), 5, (), ()), *[call(X, 5, (), (), axis=n) for n in (0, 2, 3, -2)],
            call(X, -1, (), ()), call((), 2, (), ()), call(X, 2, (1,), ()), call(high[1:], 2, (), ()),
        ]),
        "diagonal": (1, [call((3,)), call(X), call(())]),
        "undiagonal": (1, [call((3, 3)), call(X + X), call(X), call(()), call((2, 2, 2))]),
        "matrix-diagonal": (1, [call(X), call((3,)), call(())]),
        "band": (1, [
            *[call(X, low, high) for low, high in ((1, 0), (-1, -5), (3, 4), (4, 0), (0, 5))],
            call((3,), 0, 0), call((2, *X), 0, 1),
        ]),
        **dict.fromkeys(("product", "matrix-product"), (1, [
            call((2, 3000), (3000, 2)), call(X, X), call((2, *X), (4, 2)), call((4,), (4,)),
            *[call(X, X, **{flag: True}) for flag in ("transpose_a", "transpose_b", "adj_x", "adj_y")],
            call(high, high),
        ])),
    }  # fmt: skip


_BY_CONDITION = {
    "divisor": [call((400,), 7), *[call((400,), n) for n in (0, -1, -7, [1, 0] * 200)]],
    "exponent": [call((400,), 3), *[call((400,), n) for n in (0, 63, 64, -1)]],
    "shift": [call((400,), 3), *[call((400,), n) for n in (0, 7, 31, 32, -1)]],
    "boundaries": [call((400,), boundaries=b) for b in ([-2.5, 0.0, 0.0, 1.0, 2e9], [1.0, 0.0])],
    "truncate": [call((400,), Truncate=True)],
}
_BY_NAME = {
    "tf.ApproximateEqual": [call((400,), (400,), tolerance=0.5)],
    "tf.BiasAdd": [call((2, 3, 3), (3,), data_format="NCHW")],
    "tf.Equal": [call(X, other, incompatible_shape_error=False) for other in ((4,), (3,))],
    "tf.LeakyRelu": [call((400,), alpha=alpha) for alpha in (-0.5, 3.0)],
    "tf.LeakyReluGrad": [call((400,), (400,), alpha=3.0)],
    "tf.Shape": [call(X, out_type="i64")],
    "tf.Size": [call(X, out_type="i64")],
}


def calls(name, info):
    """The calls to try on each element type, and those to try on one."""
    arity = len(info.signature.partition(">")[0])
    count, found = _by_shape_rule(arity, info.host_rank)[info.shape]
    special = _BY_CONDITION.get(info.fails) or _BY_CONDITION.get(info.differs, [])
    return found[:count] + special[:1], found[count:] + special[1:] + _BY_NAME.get(name, [])
