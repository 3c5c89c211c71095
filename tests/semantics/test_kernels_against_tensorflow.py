"""The NumPy kernels beside TensorFlow's own for the CPU. Skipped where TensorFlow is missing."""

import json

import numpy as np
import pytest

from eqsat.semantics import kernels, tensors
from eqsat.semantics.terms import head

tf = pytest.importorskip("tensorflow")

ELEMENTS = {
    "bool": "i1",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int32": "i32",
    "int64": "i64",
    "uint8": "ui8",
    "bfloat16": "bf16",
    "float16": "f16",
}
INEXACT = """
    Acos Acosh Asin Asinh Atan Atanh Cos Cosh Elu Erf Erfc Exp Expm1 Log Log1p Reciprocal Rsqrt
    Selu Sigmoid Sin Sinh Softplus Softsign Tan Tanh
"""
ROUNDED = {*INEXACT.split(), "Atan2", "AvgPool", "LogSoftmax", "Mean", "Pow", "Prod", "Softmax"}
ROUNDED |= {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}
"""On floats, the last bits of these depend on the library."""
ORDERING = {"ClipByValue", "Max", "MaxPool", "Maximum", "Min", "Minimum", "Relu", "Relu6"}
"""Which of two zeros these give depends on the element's place in the tensor."""


def sample(element, shape="6x40", seed=0, style="any"):
    values = tensors.sample(f"tensor<{shape}x{element}>", seed, tensors.Sample(style, 0))
    if values.dtype.kind == "f":
        # TensorFlow flushes subnormal numbers to zero, so stay clear of results that small.
        size = np.abs(values)
        return np.where(
            (size > 0) & ((size < 1e-30) | (size > 1e30)) & np.isfinite(values),
            values.dtype.type(3),
            values,
        )
    return values


def ints(*values):
    return np.array(values, np.int32)


def whole(*shape, element=np.float32):
    """Small whole numbers, whose sums of products are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(element)


def window(strides=(1, 1), padding="VALID", data_format="NHWC", **others):
    """Attributes, from their values for the height and the width."""

    def spread(pair, rest):
        return [rest, *pair, rest] if data_format == "NHWC" else [rest, rest, *pair]

    if not isinstance(padding, str):
        explicit = [each for pair in spread(padding, (0, 0)) for each in pair]
        return window(strides, "EXPLICIT", data_format, **others) | {"explicit_paddings": explicit}
    lists = {key: spread(pair, 1) for key, pair in {"strides": strides, **others}.items()}
    return {"padding": padding, "data_format": data_format, **lists}


def products():
    for a, b in np.ndindex(2, 2):
        x, y = whole(*(3, 4)[:: 1 - 2 * a]), whole(*(4, 5)[:: 1 - 2 * b])
        yield "MatMul", [x, y], {"transpose_a": bool(a), "transpose_b": bool(b)}
        flags = {"adj_x": bool(a), "adj_y": bool(b)}
        yield "BatchMatMul", [whole(2, *x.shape), whole(2, *y.shape)], flags
        yield "BatchMatMulV2", [whole(2, 1, *x.shape), whole(3, *y.shape)], flags
    yield "MatMul", [whole(70, 300), whole(300, 50)], {}
    yield "MatMul", [whole(2, 0), whole(0, 3)], {}
    yield "MatMul", [sample("i32"), sample("i32", "40x3")], {}
    yield "MatMul", [np.float32([[np.inf, 1], [-0.0, -0.0]]), np.float32([[0, 1], [1, 1]])], {}
    small = whole(2, 40, 40, element=np.int8)
    yield "BatchMatMulV3", [small, small], {"Tout": "int32"}
    for equation, *shapes in [
        ("abc,cde->abde", (2, 3, 4), (4, 2, 5)),
        ("aecd,abcd->acbe", (2, 3, 4, 5), (2, 6, 4, 5)),
        ("abcd,cde->abe", (2, 3, 4, 5), (4, 5, 2)),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (5, 4, 2)),
        ("ab,cd->ca", (2, 3), (4, 5)),
        ("i,i->", (3,), (3,)),
        ("iij->ji", (3, 3, 2)),
        ("ij->i", (3, 2)),
        ("i->ii", (3,)),
    ]:
        yield "Einsum", [[whole(*each) for each in shapes]], {"equation": equation}
    for layout, x in (("NHWC", whole(2, 7, 8, 4)), ("NCHW", whole(2, 4, 7, 8))):
        yield "BiasAdd", [x, whole(4)], {"data_format": layout}
        for padding in ("VALID", "SAME", ((1, 0), (2, 1))):
            for strides, dilations in (((1, 1), (1, 1)), ((2, 3), (1, 1)), ((1, 1), (3, 2))):
                options = window(strides, padding, layout, dilations=dilations)
                yield "Conv2D", [x, whole(2, 3, 4, 5)], options
            options = window((2, 2), padding, layout)
            yield "Conv2D", [x, whole(3, 3, 2, 6)], options
            yield "DepthwiseConv2dNative", [x, whole(2, 3, 4, 2)], options
            options = window((2, 1), padding, layout, ksize=(2, 3))
            if isinstance(padding, str) or layout == "NHWC":
                yield "MaxPool", [x], options
            if isinstance(padding, str):
                yield "AvgPool", [x], options
        yield (
            "DepthwiseConv2dNative",
            [x, whole(2, 3, 4, 2)],
            window((1, 1), "SAME", layout, dilations=(2, 2)),
        )
    yield "Conv2D", [whole(0, 3, 3, 1), whole(2, 2, 1, 1)], window(padding="SAME")
    yield "MaxPool", [whole(1, 5, 4, 2, element=np.int32)], window((2, 2), "SAME", ksize=(3, 3))


def failures():
    x, image = whole(2, 3), whole(1, 4, 4, 2)
    yield "MatMul", [x, x], {}
    yield "MatMul", [x[:, :1], x.T], {}
    yield "MatMul", [x[None], x.T[None]], {}
    yield "BatchMatMul", [whole(1, 2, 3), whole(2, 3, 2)], {}
    yield "BatchMatMulV2", [whole(3, 2, 3), whole(2, 3, 2)], {}
    yield "BatchMatMulV2", [x, x[0]], {}
    yield "Einsum", [[x[:1], x]], {"equation": "ab,ab->a"}
    yield "Einsum", [[x]], {"equation": "...a->a"}
    yield "Einsum", [[x]], {"equation": "abc->a"}
    yield "Conv2D", [image, whole(1, 1, 3, 1)], window()
    yield "Conv2D", [image, whole(1, 1, 1, 3)], window()
    yield "Conv2D", [image, whole(6, 1, 2, 1)], window()
    yield "Conv2D", [image[0], whole(1, 1, 2, 1)], window()
    yield "Conv2D", [image, whole(1, 1, 2, 1)], window() | {"strides": [2, 1, 1, 1]}
    yield "Conv2D", [image, whole(1, 1, 2, 1)], window((0, 1))
    yield "Conv2D", [image, whole(1, 1, 2, 1)], window(padding=((-1, 0), (0, 0)))
    yield "DepthwiseConv2dNative", [image, whole(1, 1, 1, 2)], window()
    yield "MaxPool", [image], window(ksize=(6, 1))
    yield "MaxPool", [image], window(padding=((2, 0), (0, 0)), ksize=(2, 2))
    yield "AvgPool", [image[0]], window(ksize=(1, 1))
    yield "BiasAdd", [x, x[0, :1]], {}
    yield "BiasAdd", [x[0], x[0]], {}
    yield "BiasAdd", [x, x[0]], {"data_format": "NWC"}
    yield "AddN", [[x, x[0]]], {}
    yield "ClipByValue", [x, x[0], x[0]], {}
    yield "ConcatV2", [[x, x.T], np.int32(0)], {}
    yield "ConcatV2", [[x, x], np.int32(2)], {}
    yield "Split", [np.int32(1), x], {"num_split": 2}
    yield "Split", [np.int32(2), x], {"num_split": 1}
    for sizes in (ints(1, 1), ints(-1, -1), ints(4, -1), ints(5, -2)):
        yield "SplitV", [x, sizes, np.int32(1)], {"num_split": 2}
    yield "Unpack", [x], {"num": 2, "axis": 1}
    yield "Pad", [x, ints([-1, 0], [0, 0])], {}
    yield "Pad", [x, ints([1, 1])], {}
    yield "PadV2", [x, ints([1, 1], [0, 0]), x[0, :2]], {}
    yield "MirrorPad", [x, ints([2, 0], [0, 0])], {"mode": "REFLECT"}
    yield "MirrorPad", [x, ints([3, 0], [0, 0])], {"mode": "SYMMETRIC"}
    yield "Reshape", [x, ints(-2, 3)], {}
    for name in ("Max", "Mean", "Min", "Prod", "Sum"):
        yield name, [x, ints(0, -2)], {}
        yield name, [x, ints(2)], {}
        yield name, [x[0, 0], np.int32(0)], {}
    yield "ArgMax", [x[:0], np.int32(0)], {}
    yield "Cumsum", [x, np.int32(2)], {}
    yield "Softmax", [x[0, 0]], {}
    yield "LogSoftmax", [x[0, 0]], {}
    yield "SoftmaxCrossEntropyWithLogits", [x[0], x[0]], {}
    yield "SparseSoftmaxCrossEntropyWithLogits", [x[:1], np.int32([99])], {}


def cases():
    yield from products()
    for element in ("f32", "i32"):
        x, y, z = (sample(element, seed=seed) for seed in range(3))
        for name in [
            "Abs",
            "Neg",
            "OnesLike",
            "Relu",
            "Relu6",
            "Sign",
            "Square",
            "ZerosLike",
        ]:
            yield name, [x], {}
        for name in [
            "Add",
            "AddV2",
            "Equal",
            "Greater",
            "GreaterEqual",
            "Less",
            "LessEqual",
            "Maximum",
            "Minimum",
            "Mul",
            "NotEqual",
            "SquaredDifference",
            "Sub",
        ]:
            yield name, [x, y], {}
            yield name, [x, y[0]], {}
        divisor = y if element == "f32" else np.where((y == 0) | (y == -1), np.int32(3), y)
        for name in ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"]:
            yield name, [x, divisor], {}
        yield "AddN", [[x, y, z]], {}
        yield "ClipByValue", [x, x.dtype.type(-2), x.dtype.type(5)], {}
        small = sample(element, "3x4x5", style="positive")
        for name in ["Max", "Mean", "Min", "Prod", "Sum"]:
            yield name, [small, ints(0, -1)], {"keep_dims": True}
            yield name, [-small, np.int32(1)], {}
            yield name, [small[:0], ints(0)], {}
        for exclusive, reverse in np.ndindex(2, 2):
            options = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
            yield "Cumsum", [small, np.int32(1)], options
            yield "Cumprod", [small, np.int32(-1)], options
        yield "Pow", [small, small], {}
        yield "ArgMax", [small, np.int32(1)], {}
        yield "ArgMin", [small, np.int32(-1)], {}
    x, y = sample("f32"), sample("f32", seed=1)
    for name in ["Ceil", "Floor", "IsFinite", "IsInf", "IsNan", "Rint", "Round", "Sqrt"]:
        yield name, [x], {}
    for name in INEXACT.split():
        yield name, [x], {}
    for name in ["Atan2", "DivNoNan", "MulNoNan", "Pow", "RealDiv"]:
        yield name, [x, y], {}
    n, m, p, q = sample("i32"), sample("i32", seed=1), sample("i1"), sample("i1", seed=1)
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"):
        yield name, [n, m], {}
    yield "Invert", [n], {}
    yield "LogicalAnd", [p, q], {}
    yield "LogicalOr", [p, q], {}
    yield "LogicalNot", [p], {}
    yield "All", [p[:, :2], ints(1)], {}
    yield "Any", [p[:, :2], ints(1)], {}
    yield "ToBool", [np.int32(2)], {}
    for target in ("bool", "float32", "float64", "int8", "int64", "uint8"):
        yield "Cast", [n], {"DstT": target}
    for target in ("bool", "bfloat16", "float16", "float64"):
        yield "Cast", [x], {"DstT": target}
    yield "Cast", [np.where(np.isfinite(x), x, np.float32(-1.5))], {"DstT": "int32"}
    yield "Bitcast", [n], {"type": "int8"}
    yield "Bitcast", [n.reshape(-1, 2)], {"type": "int64"}
    yield "Range", [np.int32(9), np.int32(-3), np.int32(-4)], {}
    yield "Select", [p[:, 0], x, y], {}
    yield "SelectV2", [p[0], x, y], {}
    for name in ("Rank", "Shape", "Size"):
        yield name, [x], {}
    yield "SoftmaxCrossEntropyWithLogits", [whole(2, 3), np.float32([[0.25, 0.75, 0]])], {}
    yield "SparseSoftmaxCrossEntropyWithLogits", [whole(2, 3), np.int32([2, 0])], {}
    for name in ("Softmax", "LogSoftmax"):
        yield name, [whole(2, 3, 7)], {}
        yield name, [np.float32([[-np.inf, 1, 1e30], [1, 2, -1e30]])], {}
        yield name, [whole(2, 0)], {}
    for narrow in (tf.bfloat16, tf.float16):
        u, v = (sample("f32", seed=i, style="finite").astype(narrow.as_numpy_dtype) for i in (0, 1))
        for name in ("AddV2", "FloorDiv", "Mul", "RealDiv", "SquaredDifference"):
            yield name, [u, v], {}
        yield "LeakyRelu", [u], {"alpha": 0.3}
    yield "L2Loss", [whole(3, 4)], {}
    yield "Where", [p], {}
    yield "Where", [x], {}
    yield "LeakyRelu", [x], {}
    yield "LeakyRelu", [x], {"alpha": -1.5}
    yield "Sum", [np.float32([[-0.0], [0.0]]), ints(1)], {}
    yield "Sum", [np.float32([-0.0] * 40), ints(0)], {}
    yield "Mean", [np.int8([100] * 4), ints(0)], {}
    yield "Mean", [ints(*[2**30] * 4), ints(0)], {}
    yield "Max", [x[:, :5], ints(0)], {}
    yield "Min", [x[:, :5], ints(0)], {}
    yield "ArgMax", [np.float32([1, np.nan, 3]), np.int32(0)], {}
    yield "MirrorPad", [x, ints([5, 0], [2, 3])], {"mode": "REFLECT"}
    yield "MirrorPad", [x, ints([6, 0], [2, 3])], {"mode": "SYMMETRIC"}
    yield "SplitV", [x, ints(3, -1, 0, 7), np.int32(-1)], {"num_split": 4}
    yield "Split", [np.int32(0), x], {"num_split": 1}
    yield "BroadcastTo", [x[0], ints(2, 40)], {}
    yield "Concat", [np.int32(1), [x, y]], {}
    yield "ConcatV2", [[x, y], np.int32(-2)], {}
    yield "EnsureShape", [x], {"shape": [6, 40]}
    yield "ExpandDims", [x, np.int32(-1)], {}
    yield "Fill", [ints(2, 3), np.float32(1.5)], {}
    yield "Gather", [x, ints(5, 0, 0)], {}
    yield "GatherV2", [x, ints([5, 0], [1, 1]), np.int32(-1)], {}
    yield "GatherV2", [x, np.abs(n[:, :3] % 40), np.int32(1)], {"batch_dims": 1}
    yield "Pack", [[x, y]], {"axis": -1}
    yield "Pad", [x, ints([1, 0], [2, 3])], {}
    yield "PadV2", [x, ints([1, 0], [2, 3]), np.float32(7)], {}
    yield "Reshape", [x, ints(-1, 8)], {}
    yield "ReverseV2", [x, ints(1)], {}
    yield "Slice", [x, ints(1, 2), ints(-1, 5)], {}
    yield "Split", [np.int32(1), x], {"num_split": 4}
    yield "Squeeze", [x.reshape(1, 6, 1, 40)], {"axis": [-2]}
    yield "StridedSlice", [x, ints(5, -30), ints(0, 99), ints(-2, 3)], {}
    yield (
        "StridedSlice",
        [x, ints(2, 3), ints(4, 9), ints(1, 1)],
        {"shrink_axis_mask": 1, "begin_mask": 2},
    )
    yield (
        "StridedSlice",
        [x, ints(0, 0, 3), ints(0, 0, 9), ints(1, 1, 1)],
        {"ellipsis_mask": 1, "new_axis_mask": 2, "end_mask": 4},
    )
    yield "TensorScatterUpdate", [x, ints([4], [1]), x[2:4]], {}
    yield "Tile", [x, ints(2, 3)], {}
    yield "Transpose", [x, ints(1, 0)], {}
    yield "Unpack", [x], {"num": 6, "axis": 0}


CASES, FAILURES = list(cases()), list(failures())


def test_every_kernel_has_a_case():
    names = {name.removeprefix("tf.") for name in kernels.INTERPRETED if name.startswith("tf.")}
    assert names - {name for name, _, _ in CASES} == {"Const", "XlaSharding"}


def theirs(name, operands, options):
    function = getattr(tf.raw_ops, name)
    given = dict(zip(function.__signature__.parameters, operands, strict=False))

    def run():
        return function(**given, **options)

    # Whether the CPU has kernels for these depends on the processor. XLA always has.
    is_dilated = name == "DepthwiseConv2dNative" and "dilations" in options
    if options.get("data_format") == "NCHW" or is_dilated:
        run = tf.function(run, jit_compile=True, autograph=False)
    results = run()
    return results if isinstance(results, list | tuple) else [results]


def ours(name, operands, options, element, index, count):
    arrays = [
        np.asarray(a) for each in operands for a in (each if isinstance(each, list) else [each])
    ]
    attributes = {"results": str(count)} if count > 1 else {}
    for key, value in options.items():
        attributes["squeeze_dims" if name == "Squeeze" else key] = json.dumps(value)
    op = head(f"tf.{name}", f"tensor<*x{element}>", tuple(attributes.items()), index)
    kernel = kernels.kernel_for(op, [ELEMENTS[array.dtype.name] for array in arrays])
    assert kernel is not None
    arrays = [tensors.convert(array, ELEMENTS[array.dtype.name]) for array in arrays]
    with np.errstate(all="ignore"):
        return kernels.run(kernel, op, arrays)


@pytest.mark.parametrize(("name", "operands", "options"), CASES, ids=[case[0] for case in CASES])
def test_a_kernel_agrees_with_tensorflow(name, operands, options):
    results = theirs(name, operands, options)
    for index, result in enumerate(results):
        element = ELEMENTS[result.dtype.name]
        expected = np.asarray(result.numpy()).astype(tensors.dtype_of(element))
        found = ours(name, operands, options, element, index, len(results))
        if name in ROUNDED and element == "f32":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)
        elif name in ORDERING or name == "Einsum":
            np.testing.assert_array_equal(found, expected, strict=True)
        else:
            np.testing.assert_array_equal(
                tensors.bits_of(found), tensors.bits_of(expected), strict=True
            )


@pytest.mark.parametrize(("name", "operands", "options"), FAILURES, ids=[c[0] for c in FAILURES])
def test_a_kernel_fails_where_tensorflow_does(name, operands, options):
    with pytest.raises(tf.errors.OpError):
        theirs(name, operands, options)
    count = options.get("num_split") or options.get("num", 1)
    with pytest.raises(ValueError):
        ours(name, operands, options, "f32", 0, count)
