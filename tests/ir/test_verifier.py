import pytest

from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import EqsatError
from eqsat.ir.verifier import verify
from eqsat.syntax import parse

DEFINE = '%v = "tf.A"() : () -> i1\n'
USE = '"tf.B"(%v) : (i1) -> ()\n'
YIELD = '"tf.Yield"() : () -> ()'


def function(body):
    """A function whose body starts on line 2."""
    return f"func.func @f(%p: i1) {{\n{body}\nreturn\n}}\n"


def refusal(module):
    with pytest.raises(EqsatError) as caught:
        verify(module)
    return caught.value.diagnostics[0]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (function(USE + DEFINE), 2, "does not dominate"),
        (
            function(f"cf.cond_br %p, ^a, ^b\n^a:\n{DEFINE}cf.br ^b\n^b:\n{USE}"),
            7,
            "does not dominate",
        ),
        (
            function('%v = "tf_device.cluster"() ({\ntf_device.return %v : i1 }) : () -> i1'),
            3,
            "does not dominate",
        ),
        (DEFINE + function(USE), 3, "defined outside the region"),
        (function("") * 2, 5, "redefinition of symbol named 'f'"),
        (function("call @g() : () -> ()"), 2, "'g' does not reference a valid function"),
        (function("call @f() : () -> ()"), 2, "incorrect number of operands"),
        (
            function('%v = "tf.A"() : () -> i8\ncall @f(%v) : (i8) -> ()'),
            3,
            "operand type mismatch",
        ),
        (function('"tf.PartitionedCall"() {f = @g} : () -> ()'), 2, "undefined function: @g"),
        (function('"tf.Case"() {branches = [@f, @g]} : () -> ()'), 2, "undefined function: @g"),
        ("func.func @f() -> i1 {\nreturn\n}", 2, "enclosing function (@f) returns 1"),
        (
            "func.func @f(%p: i1) -> i8 {\nreturn %p : i1\n}",
            2,
            "doesn't match function result type",
        ),
        (f"func.func @f() {{\n{DEFINE}}}", 2, "block with no terminator"),
        (function("func.constant 1 : i8"), 2, "requires symbol attribute 'value'"),
        (function("return"), 2, "must be the last operation"),
        (function("cf.br ^a\n^a(%v: i1):"), 2, "expected 1 branch operands"),
        (function('"tf_device.clutser"() : () -> ()'), 2, "unregistered operation"),
        (function('"tf_device.launch"() ({ tf_device.return }) : () -> ()'), 2, "'device'"),
        (
            function(f'"tf_device.cluster"() ({{ {YIELD} }}) : () -> ()'),
            2,
            "end with 'tf_device.return'",
        ),
        (
            function('"tf_device.parallel_execute"() ({ tf_device.return }) : () -> i1'),
            2,
            "expected 0 results",
        ),
        (
            function('tf_device.replicate {n = 2 : i32, devices = {A = ["a"]}} {}'),
            2,
            "number of devices (1)",
        ),
        (function(f'"tf.IfRegion"(%p) ({{ {YIELD} }}) : (i1) -> ()'), 2, "expected 2 regions"),
        (
            function(f'"tf.WhileRegion"() ({{ {YIELD} }}, {{ {YIELD} }}) : () -> ()'),
            2,
            "condition should yield",
        ),
        (
            function('"mhlo.if"(%p) ({ mhlo.return }, { mhlo.return }) : (i1) -> i1'),
            2,
            "results from each branch",
        ),
        (
            function(
                "%t = mhlo.tuple %p : tuple<i1>\nmhlo.get_tuple_element %t[1] : (tuple<i1>) -> i1"
            ),
            3,
            "out of bounds",
        ),
    ],
)
def test_refusals(text, line, message):
    diagnostic = refusal(parse(text))
    assert message in diagnostic.message
    assert diagnostic.location.line == line


@pytest.mark.parametrize(
    "text",
    [
        function(
            f"cf.br ^b\n^a:\n{USE}return\n^b:\n{DEFINE}cf.cond_br %p, ^a, ^b\n^unreachable:\n{USE}"
        ),
        function(f'"tf.Unknown"() ({{ {USE}{DEFINE} }}) : () -> ()'),
        function('"tf_device.cluster"() ({ tf_device.return }) : () -> i1'),
        function('"tf_device.launch_func"() {func = @g, device = ""} : () -> ()'),
        function("call @g() : () -> ()") + "func.func private @g()",
        f"module {{ {function('')} }} module {{ {function('')} }}",
    ],
)
def test_what_tensorflow_lets_pass(text):
    verify(parse(text))


def module_of(*ops):
    return Module(Operation("builtin.module", regions=[Region([Block((), ops)])]))


def test_a_value_that_a_pass_left_undefined():
    assert "not defined anywhere" in refusal(module_of(Operation("a.b", [Value("i1")]))).message


def test_an_op_that_a_pass_placed_twice():
    op = Operation("a.b", results=[Value("i1")])
    assert "already defined" in refusal(module_of(op, op)).message


def test_a_value_that_escapes_its_region():
    value = Value("i1")
    owner = Operation("a.b", regions=[Region([Block([value])])])
    assert "does not dominate" in refusal(module_of(owner, Operation("a.c", [value]))).message
