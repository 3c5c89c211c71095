"""Algebraic rewrites, sound and unsound."""

import ast
import itertools

import pytest

from eqsat.semantics import Limits, Verdict
from tests.semantics.programs import compare, const, kinds, main, op


def formula(text, type):
    """A program for an expression such as `Neg(Neg(x))`, all of whose values have one type."""
    lines, numbers = [], itertools.count()

    def emit(node):
        if isinstance(node, ast.Name):
            return f"%{node.id}"
        name = f"%e{next(numbers)}"
        if isinstance(node, ast.Call):
            operands = [emit(each) for each in node.args]
            signature = f"{', '.join([type] * len(operands))} -> {type}"
            lines.append(op(node.func.id, signature, *operands, to=name))
        else:
            lines.append(const(name, ast.unparse(node), type))
        return name

    last = emit(ast.parse(text, mode="eval").body)
    lines.append(op("Identity", f"{type} -> {type}", last, to="%r"))
    return main("".join(lines), type, f"%x: {type}, %y: {type}, %z: {type}")


@pytest.mark.parametrize("shape", ["", "3x"])
@pytest.mark.parametrize(
    ("element", "before", "after", "holds"),
    [
        ("i32", "AddV2(x, 0)", "x", True),
        ("f32", "AddV2(x, 0.0)", "x", False),
        ("f32", "AddV2(x, -0.0)", "x", True),
        ("f32", "Neg(Neg(x))", "x", True),
        ("f32", "Mul(x, y)", "Mul(y, x)", True),
        ("bf16", "Mul(x, 2.0)", "AddV2(x, x)", True),
        ("f32", "Sub(x, y)", "Sub(y, x)", False),
        ("i32", "Mul(x, 0)", "0", True),
        ("f32", "Sub(x, x)", "0.0", False),
        ("i32", "AddV2(AddV2(x, y), z)", "AddV2(x, AddV2(y, z))", True),
        ("f32", "AddV2(AddV2(x, y), z)", "AddV2(x, AddV2(y, z))", False),
        ("i32", "FloorDiv(Mul(x, 2), 2)", "x", False),
        ("i32", "FloorDiv(x, 2)", "TruncateDiv(x, 2)", False),
        ("i32", "1", "FloorDiv(x, x)", False),
        ("i32", "Minimum(x, 1000)", "Minimum(x, 1001)", False),
        ("f32", "Abs(x)", "x", False),
        ("f32", "Relu(Relu(x))", "Relu(x)", True),
        ("f32", "Abs(Square(x))", "Square(x)", True),
        ("f32", "Erf(Neg(Neg(x)))", "Erf(x)", True),
        ("f32", "Erf(Neg(x))", "Erf(x)", False),
        ("f32", "AddV2(Softmax(x), Softmax(Neg(Neg(y))))", "AddV2(Softmax(y), Softmax(x))", True),
        ("!tf_type.string", "Add(x, y)", "Add(y, x)", False),
    ],
)
def test_a_law(shape, element, before, after, holds):
    type = f"tensor<{shape}{element}>"
    assert kinds(formula(before, type), formula(after, type)) == (set() if holds else {"value"})


def test_a_counterexample_shows_the_input_and_both_values():
    (finding,) = compare(formula("AddV2(x, 0.0)", "F"), formula("x", "F")).findings
    assert finding.input == ("%x = -0.",)
    assert finding.message == "result 0 of @main differs: it was 0. and is now -0."


MOVES = {
    "gather": (
        lambda t, u, x, to: op(
            "GatherV2", f"{t}, tensor<4xi32>, I -> {u}", x, "%at", "%zero", to=to
        ),
        "4x3",
    ),
    "slice": (
        lambda t, u, x, to: op(
            "Slice", f"{t}, tensor<2xi32>, tensor<2xi32> -> {u}", x, "%ones", "%twos", to=to
        ),
        "2x2",
    ),
    "tile": (
        lambda t, u, x, to: op("Tile", f"{t}, tensor<2xi32> -> {u}", x, "%twos", to=to),
        "10x6",
    ),
    "transpose": (
        lambda t, u, x, to: op("Transpose", f"{t}, tensor<2xi32> -> {u}", x, "%flip", to=to),
        "3x5",
    ),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(
    ("name", "source", "target", "commutes"),
    [
        ("Cast", "i8", "f32", True),
        ("Cast", "f32", "i32", True),
        ("Tanh", "f32", "f32", True),
        ("AsString", "i64", "!tf_type.string", True),
        ("StringToHashBucketFast", "!tf_type.string", "i64", True),
        ("Softmax", "f32", "f32", False),
    ],
)
def test_moving_elements_commutes_with_elementwise_ops_only(move, name, source, target, commutes):
    make, shape = MOVES[move]
    a, b, c, d = (f"tensor<{s}x{e}>" for s in ("5x3", shape) for e in (source, target))
    pair = "tensor<2xi32>"
    start = (
        const("%zero", 0, "I")
        + const("%ones", 1, pair)
        + const("%twos", 2, pair)
        + const("%flip", "[1, 0]", pair)
    )
    before = op(name, f"{a} -> {b}", "%x", to="%m") + make(b, d, "%m", "%r")
    after = make(a, c, "%x", "%m") + op(name, f"{c} -> {d}", "%m", to="%r")
    programs = (main(start + body, d, f"%x: {a}, %at: tensor<4xi32>") for body in (before, after))
    commutes |= (name, move) == ("Softmax", "gather")  # It picks whole rows.
    assert kinds(*programs) == (set() if commutes else {"value"})


@pytest.mark.parametrize(("shape", "expected"), [("[2, 3]", set()), ("[3, 2]", {"value"})])
def test_the_shape_of_a_static_tensor(shape, expected):
    pair, arguments = "tensor<2xi32>", "%x: tensor<2x3xf32>"
    before = main(op("Shape", f"tensor<2x3xf32> -> {pair}", "%x", to="%r"), pair, arguments)
    assert kinds(before, main(const("%r", shape, pair), pair, arguments)) == expected


def test_a_dynamic_shape_is_not_a_constant():
    one, arguments = "tensor<1xi32>", "%x: tensor<?xf32>"
    before = main(op("Shape", f"tensor<?xf32> -> {one}", "%x", to="%r"), one, arguments)
    assert kinds(before, main(const("%r", 3, one), one, arguments)) == {"value"}


def test_huge_tensors_are_not_computed_unless_they_differ():
    type = "tensor<100000x100000xf32>"
    assert kinds(formula("Neg(x)", type), formula("Neg(x)", type)) == set()
    result = compare(formula("Neg(Neg(x))", type), formula("x", type))
    assert result.verdict is Verdict.UNDECIDED
    assert "budget" in result.undecided[0]


def test_an_effect_whose_operands_cost_too_much_is_undecided():
    before, after = (
        formula(text, "tensor<99xf32>").replace(
            "func.return", op("Show", "tensor<99xf32> ->", "%r") + "func.return"
        )
        for text in ("Neg(Neg(x))", "x")
    )
    assert compare(before, after, limits=Limits(bytes=100)).verdict is Verdict.UNDECIDED


def test_a_nan_on_every_sample_hides_nothing():
    nan = "Sqrt(Sub(-1.0, Abs(z)))"
    assert kinds(formula(f"AddV2(x, {nan})", "F"), formula(f"AddV2(y, {nan})", "F")) == {"value"}


@pytest.mark.parametrize(("start", "expected"), [("Neg(Neg(x))", set()), ("Neg(x)", {"value"})])
def test_a_change_at_the_foot_of_a_long_chain(start, expected):
    def program(text):
        chain = "".join(op("Neg", "F -> F", f"%c{i}", to=f"%c{i + 1}") for i in range(3000))
        ending = chain + "func.return %c3000"
        return formula(text, "F").replace("%r =", "%c0 =").replace("func.return %r", ending)

    assert kinds(program(start), program("x")) == expected


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("lower = false", {"value"}),
        ("lower = true", set()),
        ("adjoint = false", set()),
        ("adjoint = true", {"value"}),
        ('_class = ["loc:@a"]', set()),
    ],
)
def test_dropping_an_attribute_matters_unless_it_had_its_default(attribute, expected):
    before, after = (
        main(op("MatrixTriangularSolve", "F, F -> F", "%x", "%y", to="%r", attributes=text), "F")
        for text in (attribute, "")
    )
    assert compare(before, after).proven == (not expected)
