"""The NumPy kernels beside TensorFlow's own for the CPU. Skipped where TensorFlow is missing."""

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
    Sigmoid Sin Sinh Softplus Softsign Tan Tanh
"""
ROUNDED = {*INEXACT.split(), "Atan2", "MatMul", "Mean", "Pow", "Prod", "Softmax", "Sum"}
"""On floats, the last bits of these depend on the library."""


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


def cases():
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
        yield "MatMul", [small[0], small[1]], {"transpose_b": True}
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
    yield "Softmax", [sample("f32", style="positive")], {}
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


CASES = list(cases())


def test_every_kernel_has_a_case():
    names = {name.removeprefix("tf.") for name in kernels.INTERPRETED if name.startswith("tf.")}
    assert names - {name for name, _, _ in CASES} == {"Const"}


@pytest.mark.parametrize(("name", "operands", "options"), CASES, ids=[case[0] for case in CASES])
def test_a_kernel_agrees_with_tensorflow(name, operands, options):
    function = getattr(tf.raw_ops, name)
    parameters = function.__signature__.parameters
    results = function(**dict(zip(parameters, operands, strict=False)), **options)
    results = results if isinstance(results, list) else [results]
    arrays = [
        np.asarray(a) for each in operands for a in (each if isinstance(each, list) else [each])
    ]
    attributes = {"results": str(len(results))}
    for key, value in options.items():
        attributes["squeeze_dims" if name == "Squeeze" else key] = str(value).lower()
    for index, result in enumerate(results):
        element = ELEMENTS[result.dtype.name]
        expected = np.asarray(result.numpy()).astype(tensors.dtype_of(element))
        op = head(f"tf.{name}", f"tensor<*x{element}>", tuple(attributes.items()), index)
        kernel = kernels.kernel_for(op, [ELEMENTS[array.dtype.name] for array in arrays])
        with np.errstate(all="ignore"):
            found = kernels.run(kernel, op, arrays)
        if name in ROUNDED and element == "f32":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(
                tensors.bits_of(found), tensors.bits_of(expected), strict=True
            )
