"""Rules that name their ops, and the attribute text of those that do not."""

import re
from pathlib import Path

import pytest

import eqsat
from eqsat.ops.declarations import load_ops
from tests.egraph.programs import ops_of, program

ROOT = Path(__file__).parents[2]
DEFAULTS = "transpose_a=False, transpose_b=False"
DEAR = '(set (price "tf.MatMul") 100) (set (price "tf.Mul") 9)'


def run(module, rules, **options):
    module = program(module) if isinstance(module, str) else module
    options["approximate"] = "<rules>" if "rewrite" in rules or "union" in rules else ()
    return eqsat.run_passes(module, "eqsat-saturate", rules=f"{rules} {DEAR}", **options)


def matches(module, condition, **options):
    statistics = eqsat.Statistics()
    rules = f'(relation seen ()) (rule ({condition}) ((seen)) :name "it")'
    run(module, rules, statistics=statistics, **options)
    return statistics.matches["it"] > 0


def with_attributes(formulas, *texts):
    """The program, with these attributes on its first ops that have none."""
    text = program(formulas).source.text
    for each in texts:
        text = text.replace(" {} : ", f" {{{each}}} : ", 1)
    return eqsat.parse(text)


@pytest.mark.parametrize("source", ["", DEFAULTS, "transpose_b=False"])
@pytest.mark.parametrize(
    "condition",
    [
        "(tf.MatMul a b)",
        "(tf.MatMul a b :transpose_b false :transpose_a false)",
        "(tf.MatMul a b :transpose_a flag :transpose_b flag)",
        '(Op2 "tf.MatMul" a b "{}" t)',
        '(Op2 "tf.MatMul" a b "{transpose_b = false, transpose_a = false}" t)',
        '(Op2 f a b attrs t) (= attrs "{transpose_a = false, transpose_b = false}")',
    ],
)
def test_defaults_match_however_they_are_spelled(source, condition):
    assert matches(f"MatMul(a_3x3, b_3x3, {source})", condition)
    assert not matches("MatMul(a_3x3, b_3x3, transpose_b=True)", condition)


CONV = "Conv2D(x_1x8x8x2, w_3x3x2x4, strides=[1, 2, 2, 1], padding='SAME')"


@pytest.mark.parametrize(
    ("formula", "condition", "holds"),
    [
        (CONV, '(tf.Conv2D x w :strides [1 s s 1] :padding "SAME") (= s 2)', True),
        (CONV, "(tf.Conv2D x w :strides [1 s s 1])", False),
        (CONV, '(tf.Conv2D x w :dilations [1 1 1 1] :data_format "NHWC" :attrs _)', True),
        (CONV, "(tf.Conv2D x w :strides [_ _] :attrs _)", False),
        ("LeakyRelu(x_3)", "(tf.LeakyRelu x :alpha 0.2)", True),
        ("LeakyRelu(x_3, alpha=0.1)", "(tf.LeakyRelu x :alpha 0.1)", True),
        ("LeakyRelu(x_3, alpha=0.1)", "(tf.LeakyRelu x :alpha a) (< a 0.05)", False),
        ("Mul(x_3, 0.1)", "(tf.Mul x 0.1)", True),
        ("Mul(x_3_i32, 2)", "(tf.Mul x 2.5)", False),
        ("Mul(x_3_i8, -1)", "(tf.Mul x 255)", False),
        ("Sum(x_2x3, [1])", "(tf.Sum x 1)", True),
        ("Sum(x_Nx3, -1)", "(tf.Sum x i) (= 3 (size x i)) (= 1 (axis x i))", True),
        ("Sum(x_Nx3, 0)", "(tf.Sum x i) (= n (size x i))", False),
        ("Neg(x_Nx3)", '(tf.Neg x :type (Tensor [-1 n] "f32")) (> n 2)', True),
        ("AddN(a_, b_, c_, d_, e_, f_)", '(Op6 "tf.AddN" a b c d e f "{}" t)', True),
        ("Unpack(x_3x2, results=0)[2]", "(nth 2 (tf.Unpack x :results 3))", True),
        ("Unpack(x_3x2, results=0)[2]", "(nth 0 (tf.Unpack x :results 2))", False),
    ],
)
def test_what_a_pattern_matches(formula, condition, holds):
    assert matches(formula, condition) == holds


FUSE = """
(rule ((= left (tf.MatMul x a)) (= right (tf.MatMul x b))
       (= left (Value i)) (= right (Value j)) (< i j))
      ((let both (tf.SplitV (tf.MatMul x (tf.ConcatV2 a b 1)) [(size a 1) (size b 1)] 1))
       (union left (nth 0 both)) (union right (nth 1 both)))
      :name "fuse")"""


@pytest.mark.parametrize("rows", ["8", "N"])
def test_a_rule_builds_an_op_with_several_results(rows):
    before = program(f"MatMul(x_{rows}x16, a_16x4, {DEFAULTS}), MatMul(x_{rows}x16, b_16x6)")
    after = run(before, FUSE)
    assert ops_of(after) == ["ConcatV2", "MatMul", "SplitV"]
    assert f"-> tensor<{rows.replace('N', '?')}x10xf32>" in eqsat.print_module(after)
    assert not eqsat.check(before, after).findings
    told = eqsat.explain(before, rules=FUSE + DEAR)
    assert sum("made by fuse" in str(each) for each in told) >= 3


def test_an_op_with_several_results_that_no_rule_changes_stays():
    before = program("Neg(Split(0, x_4, results=2)[1]), *Unpack(x_2x3, results=0)")
    assert eqsat.print_module(run(before, FUSE)) == eqsat.print_module(run(before, ""))


@pytest.mark.parametrize("count", [2, 8])
def test_three_dots_stand_for_several_operands(count):
    before = program(f"AddN({', '.join(f'Mul(x{i}_3_i32, k__i32)' for i in range(count))})")
    after = run(before, "(rewrite (tf.AddN (tf.Mul xs k) ...) (tf.Mul (tf.AddN xs ...) k))")
    assert ops_of(after) == ["AddN", "Mul"]
    assert not eqsat.check(before, after).findings


HOST = '_xla_outside_compilation = "0"'


def test_new_ops_run_where_the_matched_ones_did():
    rules = "(rewrite (tf.Mul (tf.Neg x) (tf.Neg x)) (tf.Square x))"
    formula = "Mul(Neg(x_3), Neg(x_3))"
    after = run(with_attributes(formula, HOST, HOST, HOST), rules)
    assert f'"tf.Square"(%arg0) {{{HOST}}}' in eqsat.print_module(after)
    assert "Square" not in ops_of(run(with_attributes(formula, HOST, HOST), rules))


@pytest.mark.parametrize(
    ("attribute", "holds"), [("grad_a = true", True), ("T = f32", True), ("_mine = 1", False)]
)
def test_only_hints_are_overlooked(attribute, holds):
    module = with_attributes("MatMul(a_3x3, b_3x3)", attribute)
    assert matches(module, "(tf.MatMul a b)") == holds


@pytest.mark.parametrize(
    ("formula", "right"),
    [
        ("Mul(x_2x3, y_3)", "y"),
        ("Mul(x_2x3, y_3)", "(tf.MatMul x y)"),
        ("Mul(x_3_i32, y_3_i32)", "(tf.Tanh x)"),
        ("Mul(x_N, y_)", "(tf.Reshape (tf.Reshape x [-1 2]) [-1])"),
        ("Mul(x_3, y_3)", "(tf.Slice x [1] [3])"),
    ],
)
def test_a_rule_does_not_fire_if_its_right_side_is_ill_typed(formula, right):
    rules = f'(rewrite (tf.Mul x y) {right} :name "it")'
    (answer,) = eqsat.why_not(program(formula), "it", rules=rules, approximate="it")
    assert [each.matches for each in answer.conditions] == [1, 0]
    assert "well formed" in str(answer)


def test_values_of_one_unknown_size_can_be_combined():
    rules = "(rewrite (tf.Mul x 3) (tf.AddV2 x (tf.AddV2 x x)))"
    assert ops_of(run("Mul(x_Nx2_i32, 3)", rules)) == ["AddV2", "AddV2"]


def test_the_manuals_cost_rule_prices_every_product_of_a_workload():
    manual = (ROOT / "docs/value-rules.md").read_text()
    rule = re.search(r";; A matrix product costs.*?\n(.*?)\)\n```", manual, re.DOTALL)[1]
    module = eqsat.parse_file(ROOT / "examples/workloads/gradient_through_host.mlir")
    run(module, f'{rule} :name "it")', statistics=(statistics := eqsat.Statistics()))
    assert statistics.matches["it"] == ops_of(module).count("MatMul") > 30


def test_a_number_can_be_a_whole_side():
    after = run(
        "BitwiseXor(n_2x3_i8, n_2x3_i8)",
        '(rewrite (tf.BitwiseXor x x) 0) (set (price "tf.Const") 0)',
    )
    assert "dense<0> : tensor<2x3xi8>" in eqsat.print_module(after)


def test_a_cost_names_its_op():
    rules = """(rewrite (tf.Square x) (tf.Mul x x))
               (rule ((= v (tf.Square x))) ((set (cost v) (elements x))))"""
    assert ops_of(run("Square(x_8), Square(x_10)", rules)) == ["Square", "Mul"]


def test_fast_math_holds_only_when_asked_for():
    for condition in ("(tf.Neg x) (fast-math)", '(Op1 "tf.Neg" x a t) (fast-math)'):
        assert matches("Neg(x_3)", condition, fast_math=True)
        assert not matches("Neg(x_3)", condition)


def test_a_declared_op_has_its_defaults_and_its_shape_rule(tmp_path):
    (tmp_path / "ops.toml").write_text(
        '[ops."tf.Mine"]\npure = true\nsignature = "Ta>T"\nshape = "reduce"\n'
        'defaults = {rounds = "2 : i64"}'
    )
    ops = load_ops(tmp_path / "ops.toml")
    after = run(
        "Sum(x_2x3, [1])", '(rewrite (tf.Sum x i) (tf.Mine x i)) (set (price "tf.Sum") 5)', ops=ops
    )
    assert ops_of(after) == ["Mine"]
    assert matches(after, "(tf.Mine x i :rounds 2)", ops=ops)


def test_a_users_table_hides_a_function_of_its_name():
    rules = """(function size (Val) i64 :merge old)
               (rule ((tf.Mul x y)) ((set (size x) 1)))
               (rewrite (tf.Mul x x) (tf.Square x) :when ((= 1 (size x))))"""
    assert ops_of(run("Mul(x_3, x_3)", rules)) == ["Square"]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("(rewrite ^v (tf.Neg v))", "a pattern cannot be a bare variable"),
        ("(birewrite (tf.Neg (tf.Neg ^v)) v)", "bare variable"),
        ("(rewrite (^tf.Matmul a b) a)", "did you mean 'tf.MatMul'"),
        ("(rewrite (^tf.PrintV2 a) a)", "not known to be a pure op"),
        ("(rewrite (^tf.MatMul a) a)", "takes 2 operands, not 1"),
        ("(rewrite (tf.MatMul a b ^:transposeA true) a)", "it has :transpose_a, :transpose_b"),
        ("(rewrite (tf.MatMul a b ^:transpose_a 1) a)", "is of type bool, but got 1"),
        ("(rewrite (tf.MatMul a b ^:transpose_a) a)", "expected :name and a value"),
        ("(rewrite (tf.Neg x)\n (tf.Abs ^y))", "'y' is not bound"),
        ("(rewrite (tf.Neg x) x :when ((> (size ^y 0) 1)))", "nothing in the rule gives 'y'"),
        ("(rewrite (tf.Neg x) x\n :when ((^tiny x)))", "Unbound function tiny"),
        ("(rewrite (tf.Neg x) x :when ((^size x)))", "takes 2, not 1"),
        ("(rewrite (tf.Neg x) (tf.Abs (^tf.Cast x)))", "give it with :element"),
        ("(rewrite (tf.Neg x) (tf.Abs (^tf.Cholesky x)))", "give it with :type"),
        ("(rule ((tf.Neg x)) ((set (^cost x) 1)))", "'cost' takes an op"),
        ("^(rewrite (tf.Neg x))", "expected (rewrite LEFT RIGHT"),
        ("^(rewrite (tf.Neg x) x :when (static x))", "expected (rewrite LEFT RIGHT"),
        ("(rewrite (tf.Sum x [0^)) x)", "expected ']'"),
    ],
)
def test_a_mistake_is_told_at_its_place(marked, message, tmp_path):
    (path := tmp_path / "mine.egg").write_text(";; Mine\n" + marked.replace("^", ""))
    with pytest.raises(eqsat.EqsatError) as caught:
        eqsat.run_passes(program("Neg(x_3)"), "eqsat-saturate", rules=path)
    *lines, last = marked.partition("^")[0].split("\n")
    assert str(caught.value).startswith(f"{path}:{2 + len(lines)}:{len(last) + 1}: error:")
    assert message in str(caught.value)
