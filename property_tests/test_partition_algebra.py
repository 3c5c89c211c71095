"""Each law of rules/values/algebra.egg, on every op that it applies to, is held to real tensors."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqsat
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits
from eqsat.egraph.value_extract import extract_cheapest
from eqsat.egraph.values import is_expression, saturate_values
from eqsat.ops.table import BUILT_IN_OPS
from property_tests.profile import examples

ELEMENTWISE = {name[3:]: BUILT_IN_OPS[name] for name in BUILT_IN_OPS.of_kind("elementwise")}
MAPS = {name: info for name, info in ELEMENTWISE.items() if info.shape in ("broadcast", "clip")}
TOTAL = [name for name in MAPS if MAPS[name].fails == "never"]
PARTIAL = [name for name in MAPS if name not in TOTAL]
STRING = "!tf_type.string"
RESULTS = {
    "AsString": STRING,
    "Bucketize": "i32",
    "Cast": "i8",
    "Complex": "complex<f32>",
    "PopulationCount": "ui8",
    "StringToHashBucketFast": "i64",
    **dict.fromkeys(["Angle", "ComplexAbs", "Imag", "Real"], "f32"),
}


def signature(name):
    """How many operands, and the element types that go in and come out."""
    info = BUILT_IN_OPS[f"tf.{name}"]
    operands, result = info.signature.split(">")
    liked = ["i1"] * ("b" in operands) + ["i32"] * (name in PARTIAL) + ["f32", "i32"]
    taken = next((each for each in liked if each in info.host_types), min(info.host_types))
    return len(operands), taken, RESULTS.get(name, "i1" if result == "b" else taken)


@st.composite
def pickings(draw, kinds):
    """An op's name, its constant operands, and the shapes that it takes and gives."""
    rows, columns = draw(st.integers(2, 4)), draw(st.integers(2, 3))
    kind, first = draw(st.sampled_from(kinds)), draw(st.integers(0, rows - 1))
    times = draw(st.integers(1, 3))
    operands, shape = {
        "Slice": ([[first, 0], [1, columns]], [1, columns]),
        "StridedSlice": (
            [[first, 0], [rows, columns], [2, 1]],
            [len(range(first, rows, 2)), columns],
        ),
        "GatherV2": ([[first, 0, first], 0], [3, columns]),
        "Tile": ([[times, 2]], [rows * times, columns * 2]),
        "BroadcastTo": ([[times, rows, columns]], [times, rows, columns]),
    }[kind]
    return kind, operands, [rows, columns], shape


def program(name, picking, map_first, scalar_first=False):
    arity, taken, given = signature(name)
    kind, constants, whole, part = picking

    def tensor(shape, element):
        return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"

    def apply(result, op, operands, type):
        names, types = (", ".join(column) for column in zip(*operands, strict=True))
        lines.append(f'{result} = "tf.{op}"({names}) : ({types}) -> {type}')
        return result, type

    def mapped(result, operand, shape):
        operands = [operand, *[(f"%k{i}", tensor([], taken)) for i in range(arity - 1)]]
        order = operands[::-1] if scalar_first and arity == 2 else operands
        return apply(result, name, order, tensor(shape, given))

    lines, extra = [], []
    for index, value in enumerate(constants):
        type = tensor([len(value)] if isinstance(value, list) else [], "i32")
        lines.append(f'%c{index} = "tf.Const"() {{value = dense<{value}> : {type}}} : () -> {type}')
        extra.append((f"%c{index}", type))
    x = "%x", tensor(whole, taken)
    if map_first:
        _, type = apply("%r", kind, [mapped("%m", x, whole), *extra], tensor(part, given))
    else:
        _, type = mapped("%r", apply("%p", kind, [x, *extra], tensor(part, taken)), part)
    arguments = f"%x: {x[1]}, %k0: {tensor([], taken)}, %k1: {tensor([], taken)}"
    body = "\n".join(lines)
    return eqsat.parse(f"func.func @f({arguments}) -> {type} {{\n{body}\nreturn %r : {type}\n}}")


def rewritten(module, options=None):
    """The module in any form but the one that it was written in, if the rules find one."""
    expressions = module.op.body.operations[0].body.operations[:-1]
    assert all(is_expression(op, BUILT_IN_OPS) for op in expressions)
    graph = saturate_values(module, expressions, ["algebra"], options or RuleOptions(), Limits())
    graph.costs[graph.node_of[expressions[-1]]] = 1000
    return extract_cheapest(module, graph)


def last_name(module):
    return module.op.body.operations[0].body.operations[-2].name


def assert_commutes(module):
    result = rewritten(module)
    assert last_name(result) != last_name(module)
    verdict = eqsat.check(module, result)
    assert verdict.verdict == "no difference found", str(verdict)


@pytest.mark.parametrize("name", TOTAL)
@examples(2)
@given(
    pickings(["Slice", "StridedSlice", "GatherV2", "Tile", "BroadcastTo"]),
    st.booleans(),
    st.booleans(),
)
def test_a_total_op_commutes_with_picking(name, picking, map_first, scalar_first):
    assert_commutes(program(name, picking, map_first, scalar_first))


@pytest.mark.parametrize("name", PARTIAL)
@examples(3)
@given(pickings(["Tile", "BroadcastTo"]), pickings(["Slice", "GatherV2"]), st.booleans())
def test_an_op_that_can_fail_commutes_only_with_repeating(name, repeat, cut, map_first):
    assert_commutes(program(name, repeat, map_first=False))
    module = program(name, cut, map_first)
    assert last_name(rewritten(module)) == last_name(module)


def test_the_comparison_catches_an_op_that_is_not_elementwise(tmp_path):
    path = tmp_path / "wrong.egg"
    path.write_text('(total "tf.Softmax")')
    module = program("Softmax", ("Slice", [[0, 0], [2, 1]], [2, 3], [2, 1]), map_first=True)
    result = rewritten(module, RuleOptions((str(path),)))
    assert last_name(result) == "tf.Softmax"
    assert eqsat.check(module, result).verdict != "no difference found"
