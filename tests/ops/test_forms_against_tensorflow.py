"""Whatever the op table says of a form is tried on TensorFlow's CPU kernel, and under XLA."""

import math
import os
from functools import cache
from inspect import signature
from typing import NamedTuple

import numpy as np
import pytest

from eqsat.ops.forms import Form
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from tests.ops.trials import calls

# Optimising the machine code would take most of the time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
tf = pytest.importorskip("tensorflow")

DTYPES = {
    "f32": tf.float32, "i32": tf.int32, "i1": tf.bool, "bf16": tf.bfloat16, "f16": tf.float16,
    "f64": tf.float64, "i8": tf.int8, "i16": tf.int16, "i64": tf.int64, "ui8": tf.uint8,
    "ui16": tf.uint16, "ui32": tf.uint32, "ui64": tf.uint64, "complex<f32>": tf.complex64,
    "!tf_type.string": tf.string,
}  # fmt: skip
ELEMENTS = {dtype: name for name, dtype in DTYPES.items()}
TOLERANCES = {tf.bfloat16: 2**-5, tf.float16: 2**-8, tf.float64: 1e-9}
LISTED = sorted(name for name in BUILT_IN_OPS.names() if BUILT_IN_OPS[name].host_types)
EDGES = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    2,
    3,
    6,
    -7,
    0.1,
    1e-3,
    -1e-3,
    20,
    -20,
    100,
    1e4,
]
REFUSALS = (tf.errors.OpError, ValueError, TypeError)


@cache
def sample(element, shape, place, style):
    """Each pair of edge values meets in the first two operands. Long sums get terms near 1."""
    dtype, random = DTYPES[element], np.random.default_rng(place)
    count = math.prod(shape)
    edges = EDGES
    if style == "small" or dtype in (tf.bool, tf.string):
        edges = [0, 1, 1.5, 2.5, 100, 1, 1, 0.5]
    elif dtype.is_integer:
        edges = [*range(-7, 9), dtype.min, dtype.max, dtype.max // 3, dtype.max - 1]
        edges = np.array([each % 2**64 for each in edges], np.uint64)
    values = np.resize(np.repeat(edges, len(edges) if place == 1 else 1), count)
    if count != len(EDGES) ** 2:
        values = random.choice(edges, count)
    if style == "near one" and dtype.is_floating:
        values = random.uniform(0.99, 1.01, count)
    if dtype.is_complex:
        values = values + 1j * random.permutation(values)
    return tf.constant(
        values.astype(str if dtype == tf.string else dtype.as_numpy_dtype).reshape(shape)
    )


def type_of(shape, dtype):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{ELEMENTS[dtype]}>"


class Trial(NamedTuple):
    form: Form
    operands: list
    attributes: dict

    def run(self, operands):
        definition, arguments = definition_of(self.form.name), {}
        spare, rest = len(operands) - len(definition.input_arg) + 1, list(operands)
        function = getattr(tf.raw_ops, definition.name)
        for each, key in zip(definition.input_arg, signature(function).parameters, strict=False):
            taken = [rest.pop(0) for _ in range(spare if each.number_attr else 1)]
            arguments[key] = taken if each.number_attr else taken[0]
        for key, value in self.attributes.items():
            arguments["axis" if key == "squeeze_dims" else key] = value
        result = function(**arguments)
        return result[-1] if isinstance(result, list) else result

    def __str__(self):
        return f"{self.form.name}{self.form.operands} {self.form.constants} {self.attributes}"


def definition_of(name):
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(name.removeprefix("tf."))


def trial(name, ops, call, element, index="i32", target=None):
    """The call as a form and as tensors. None if the op has no such operands or attributes."""
    info, definition = ops[name], definition_of(name)
    known = {each.name: each for each in definition.attr}
    attributes = {"DstT" if "DstT" in known else "type": target} if target else {}
    attributes |= {"boundaries": [0.5]} if "boundaries" in known else {}
    attributes |= {"num_buckets": 7} if "num_buckets" in known else {}
    attributes |= call.attributes
    roles = Form(name, {}, [""] * len(call.operands), "", ops=ops).roles()
    if not roles or attributes.keys() - known.keys() or ("mode" in known) != ("mode" in attributes):
        return None
    style = "small" if target else "near one" if info.kind in ("reduction", "") else "edges"
    style = "edges" if target and DTYPES[element].is_integer else style
    operands, constants = [], []
    for place, (role, given) in enumerate(zip(roles, call.operands, strict=False)):
        own = {"T": element, "b": "i1"}.get(role, index)
        own = (
            "i32"
            if role == "s" and name.startswith(("tf.OneHot", "tf.MatrixDiag", "tf.MatrixSet"))
            else own
        )
        if isinstance(given, tuple):
            operands.append(sample(own, given, place, style))
            constants.append(None)
        else:
            array = np.array(given).astype(
                DTYPES[own].as_numpy_dtype if role != "T" or own[0] != "!" else str
            )
            operands.append(tf.constant(array))
            constants.append(f"dense<{array.tolist()}> : {type_of(array.shape, DTYPES[own])}")
    texts = {key: str(each).lower() for key, each in attributes.items()}
    texts |= {key: f'"{each}"' for key, each in attributes.items() if known[key].type == "string"}
    attributes |= {
        key: DTYPES[each] for key, each in attributes.items() if known[key].type == "type"
    }
    types = [type_of(each.shape, each.dtype) for each in operands]
    return Trial(Form(name, texts, types, "", constants, ops), operands, attributes)


def trials(name, ops):
    info = ops[name]
    elements = [each for each in DTYPES if each in info.host_types | info.device_types]
    on_each, on_one = calls(name, info)
    targets = elements if info.signature.endswith("U") else [None]
    found = [trial(name, ops, c, e, target=t) for c in on_each for e in elements for t in targets]
    plain = "i32" if info.fails in ("divisor", "exponent") and "i32" in elements else elements[0]
    found += [trial(name, ops, each, plain, target=targets[0]) for each in on_one]
    if set(info.signature[:-1]) - set("Tb*>") and name != "tf.Concat":
        found += [trial(name, ops, each, plain, "i64") for each in on_each]
    return [each for each in found if each]


def on_host(each):
    """The trial with the type of its result, and that result, which is None if the kernel fails."""
    try:
        value = each.run(each.operands)
        result = type_of(value.shape, value.dtype)
    except REFUSALS:
        letter = each.form.ops[each.form.name].signature[-1]
        data = each.operands[each.form.roles().index("T")].dtype
        dtype = {"b": tf.bool, "i": tf.int32}.get(letter, each.attributes.get("DstT", data))
        value, result = None, type_of(each.form.shape() or (), dtype)
    return each._replace(form=each.form._replace(result=result)), value


def on_device(batch):
    """The results of one compilation. If XLA refuses it, None for the trials that are to blame."""
    inputs = {
        id(x): x
        for each in batch
        for x, c in zip(each.operands, each.form.constants, strict=True)
        if not c
    }

    def run(*given):
        known = dict(zip(inputs, given, strict=True))
        return [each.run([known.get(id(x), x) for x in each.operands]) for each in batch]

    try:
        return (
            tf.function(run, jit_compile=True, autograph=False)(*inputs.values()) if batch else []
        )
    except REFUSALS:
        half = len(batch) // 2
        return on_device(batch[:half]) + on_device(batch[half:]) if half else [None]


def agree(first, second):
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not (first.dtype.is_floating or first.dtype.is_complex):
        return np.array_equal(first, second)
    tolerance = TOLERANCES.get(first.dtype, 1e-4)
    x, y = (each.numpy().astype(complex) for each in (first, second))
    return np.allclose(x, y, rtol=tolerance, atol=tolerance / 16, equal_nan=True)


def compiles(form):
    """As `runs_on` for the device, but for f64 too, which XLA has on a CPU."""
    listed = "f64" in form.ops[form.name].device_types
    narrow = [
        each.replace("f64", "f32") if listed else each for each in (*form.operands, form.result)
    ]
    return form._replace(operands=narrow[:-1], result=narrow[-1]).runs_on("device")


def false_claims(name, ops=BUILT_IN_OPS):
    info = ops[name]
    ran = [on_host(each) for each in trials(name, ops)]
    for each, value in ran:
        if value is None and not each.form.can_fail():
            yield f"the host fails: {each}"
        if value is not None and each.form.shape() not in (None, list(value.shape)):
            yield f"the shape rule is wrong: {each}"
    taken = [(each, value) for each, value in ran if compiles(each.form) or each.form.may_move()]
    for (each, value), found in zip(taken, on_device([each for each, _ in taken]), strict=True):
        if found is None:
            yield f"XLA refuses: {each}"
        elif value is not None and each.form.same_on_both_sides() and not agree(value, found):
            yield f"the sides differ: {each}"
    for side, listed, tried in (
        ("host", info.host_types, [each for each, _ in ran if not each.form.can_fail()]),
        ("device", info.device_types, [each for each, _ in taken]),
    ):
        seen = {ELEMENTS[each.operands[each.form.roles().index("T")].dtype] for each in tried}
        if listed - seen:
            yield f"not tried on the {side}: {sorted(listed - seen)}"


@pytest.mark.parametrize("name", LISTED)
def test_tensorflow_does_what_the_table_says(name):
    found = list(false_claims(name))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("name", "change", "claim"),
    [
        ("tf.Mean", {"host_types": {"f16"}, "device_types": {"f16"}}, "the sides differ"),
        ("tf.ClipByValue", {"differs": "never"}, "the sides differ"),
        ("tf.FloorDiv", {"fails": "never"}, "the host fails"),
        ("tf.GatherV2", {"fails": "never"}, "the host fails"),
        ("tf.Mul", {"host_rank": 6}, "the host fails"),
        ("tf.Tanh", {"host_types": {"i32"}}, "the host fails"),
        ("tf.Tanh", {"device_types": {"i32"}}, "XLA refuses"),
    ],
)
def test_a_wrong_row_is_caught(name, change, claim):
    ops = OpTable({name: BUILT_IN_OPS[name]._replace(**change)})
    assert any(each.startswith(claim) for each in false_claims(name, ops))
