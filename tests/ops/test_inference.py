"""The inferred type of a new op is that of its kernel's result, and there is none if that fails."""

from random import Random

import numpy as np
import pytest

from eqsat.ir.types import TensorType, as_tensor, as_tuple
from eqsat.ops.inference import result_type
from eqsat.ops.table import built_in
from eqsat.semantics import kernels, terms


def window(random, name):
    def pair():
        return str([1, random.randint(1, 3), random.randint(1, 3), 1])

    padding = random.choice(["SAME", "VALID", "EXPLICIT"][: 2 + (name == "tf.Conv2D")])
    attributes = {"padding": f'"{padding}"', "strides": pair()}
    shapes = [[random.randint(1, 6) for _ in range(4)]]
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = str([0, 0, *random.choices(range(3), k=4), 0, 0])
    if "Pool" in name:
        return attributes | {"ksize": pair()}, shapes, {}, None
    shapes.append([random.randint(1, 3), random.randint(1, 3), shapes[0][3], 2])
    return (
        attributes | {"dilations": pair()} if name == "tf.Conv2D" else attributes,
        shapes,
        {},
        None,
    )


def split(random, name):
    x, axis = [random.randint(1, 6), random.randint(1, 6)], [random.randint(-3, 2)]
    if name == "tf.Split":
        return {}, [[], x], {0: axis}, random.randint(2, 3)
    return {}, [x, [2], []], {1: random.choices([-1, 1, 2, 3], k=2), 2: axis}, 2


def einsum(random, name):
    equation = random.choice(["ij,jk->ik", "ij,kj->ki", "ij,ij->", "ij,jk->j"])
    return {"equation": f'"{equation}"'}, [random.choices([2, 3], k=2) for _ in "ab"], {}, None


DRAWN = {
    **dict.fromkeys(["tf.Conv2D", "tf.DepthwiseConv2dNative", "tf.MaxPool", "tf.AvgPool"], window),
    **dict.fromkeys(["tf.Split", "tf.SplitV"], split),
    "tf.Einsum": einsum,
}


def computed(name, attributes, types, arrays, results):
    extra = [("results", str(results))] if results else []
    shapes = []
    for index in range(results or 1):
        head = terms.head(name, "tensor<*xf32>", (*attributes.items(), *extra), index)
        try:
            shapes.append(kernels.run(kernels.kernel_for(head, types), head, arrays).shape)
        except ValueError:
            return None
    return None if any(0 in shape for shape in shapes) else shapes


@pytest.mark.parametrize("name", DRAWN)
def test_a_shape_rule_agrees_with_the_kernel(name):
    random, inferred = Random(0), 0
    for _ in range(60):
        attributes, shapes, constants, results = DRAWN[name](random, name)
        arrays = [
            np.int32(constants[i]).reshape(shape) if i in constants else np.ones(shape, "f")
            for i, shape in enumerate(shapes)
        ]
        types = [str(TensorType(x.shape, f"{x.dtype.kind}32")) for x in arrays]
        type = result_type(built_in(name), attributes, types, constants, None, results)
        found = type and [as_tensor(each).shape for each in as_tuple(type) or [type]]
        assert found == computed(name, attributes, types, arrays, results), (attributes, shapes)
        inferred += type is not None
    assert inferred > 5


@pytest.mark.parametrize(
    ("name", "operands", "constants", "expected"),
    [
        ("MatMul", ["?x4xf32", "4x8xf32"], {}, "?x8xf32"),
        ("MatMul", ["2x?xf32", "?x8xf32"], {}, None),
        ("AddV2", ["?x4xf32", "4xf32"], {}, "?x4xf32"),
        ("AddV2", ["?xf32", "4xf32"], {}, None),
        ("AddV2", ["4xf32", "4xf16"], {}, None),
        ("Less", ["4xf32", "f32"], {}, "4xi1"),
        ("Sum", ["?x4xf32", "i32"], {1: [0]}, "4xf32"),
        ("Sum", ["?x4xf32", "i32"], {}, None),
        ("Slice", ["?xf32", "1xi32", "1xi32"], {1: [0], 2: [1]}, None),
        ("Slice", ["4xf32", "1xi32", "1xi64"], {1: [0], 2: [1]}, None),
        ("Reshape", ["?x4xf32", "2xi32"], {1: [-1, 2]}, "?x2xf32"),
        ("Reshape", ["?x3xf32", "2xi32"], {1: [-1, 2]}, None),
        ("Neg", ["*xf32"], {}, None),
    ],
)
def test_an_op_has_a_type_only_if_it_is_sure_to_be_well_formed(name, operands, constants, expected):
    types = [f"tensor<{each}>" for each in operands]
    found = result_type(built_in(f"tf.{name}"), {}, types, constants)
    assert found == (expected and f"tensor<{expected}>")
