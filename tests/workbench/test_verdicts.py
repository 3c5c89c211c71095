"""What `eqsat rules test` says of true laws, and of wrong variants of them."""

from pathlib import Path

import numpy as np
import pytest

import eqsat

INPUTS = Path(__file__).parent / "inputs"


def read(name):
    return (INPUTS / f"{name}.egg").read_text()


def verdict(text, examples=6, **options):
    (result,) = eqsat.check_rules(text, examples=examples, **options)
    return result


@pytest.mark.parametrize("name", ["true-matmul", "erf"])
def test_a_true_law_passes_on_as_many_programs_as_were_asked_for(name):
    result = verdict(read(name), examples=9)
    assert (result.status, result.fired, result.undecided, result.reason) == ("passed", 9, 0, "")


def test_a_product_whose_operands_are_not_swapped_is_refuted():
    found = verdict(read("true-matmul").replace('MatMul" b a', 'MatMul" a b')).counterexample
    assert eqsat.check(eqsat.parse(found.before), eqsat.parse(found.after)).findings


def test_rules_that_are_wrong_on_dynamic_shapes_only():
    results = eqsat.check_rules(read("dynamic-shape"))
    assert [each.reason.split(";")[0] for each in results] == ["on `?` shapes"] * 2
    assert all("?" in each.counterexample.before for each in results)


def test_regrouped_sums_are_refuted_on_floats_and_hold_on_integers():
    result = verdict(read("sum-of-sums"))
    refuted, held = result.reason.split(";")
    assert refuted.startswith("on floats")
    assert "of known sizes each on integers" in held
    assert "rounding allowed" in held
    assert "?" not in result.counterexample.before
    guards = ':when ((static x) (= xt (Tensor _ "i32"))'
    assert verdict(read("sum-of-sums").replace(":when (", guards)).status == "passed"


def guarded(element, left, right):
    return f'(rewrite {left} {right} :when ((= t (type-of x)) (= t (Tensor _ "{element}"))))'


def unary(name, operand):
    return f'(Op1 "tf.{name}" {operand} "{{}}" t)'


def binary(name, left, right):
    return f'(Op2 "tf.{name}" {left} {right} "{{}}" t)'


@pytest.mark.parametrize(
    ("element", "left", "right"),
    [
        ("f32", unary("Neg", binary("Sub", "x", "x")), binary("Sub", "x", "x")),
        ("f32", binary("Mul", "x", unary("Sign", "x")), unary("Sqrt", unary("Square", "x"))),
        ("i32", unary("Relu", unary("Abs", "x")), unary("Abs", "x")),
    ],
    ids=["signed zero", "underflow or overflow", "least integer"],
)
def test_a_rule_that_only_awkward_numbers_break(element, left, right):
    assert verdict(guarded(element, left, right)).status == "refuted"


def test_a_rule_that_only_subnormal_numbers_break():
    ops = eqsat.with_kernels({"my.Flush": lambda x: np.where(abs(x) < 2.0**-126, x * 0, x)})
    rule = guarded("f32", '(Op1 "my.Flush" x "{}" t)', "x")
    assert verdict(rule, ops=ops).status == "refuted"


def test_an_op_without_a_kernel_leaves_a_rule_undecided_until_it_has_one(run, write):
    even = write(f"(rewrite {unary('BesselI0e', unary('Neg', 'x'))} {unary('BesselI0e', 'x')})")
    status, out, _ = run("rules", "test", even, "--examples=3")
    assert (status, "undecided: there is no kernel for tf.BesselI0e" in out) == (3, True)
    for kernel, status in (("abs", 0), ("lambda x: x + 1", 1)):
        kernels = write(f'KERNELS = {{"tf.BesselI0e": {kernel}}}', "kernels.py")
        assert run("rules", "test", even, "--examples=3", "--kernels", kernels)[0] == status


def test_a_wrong_rule_round_an_op_without_a_kernel_is_not_refuted():
    inner = unary("Digamma", "x")
    result = verdict(f"(rewrite {unary('Floor', inner)} {inner})", examples=3)
    assert (result.status, result.unknown_ops) == ("undecided", ("tf.Digamma",))


def test_fewer_programs_than_were_asked_for_come_with_the_reason():
    rule = '(rewrite (Op1 "tf.OnesLike" x _ t) x :when ((= t (Tensor (vec-empty) "i1")) (splat x "true")))'
    result = verdict(rule)
    assert (result.status, result.fired) == ("passed", 1)
    assert "had been tried" in str(result)
    assert "the time ran out" in str(verdict(read("erf"), seconds=1e-9))


FRAME = "(tf.Pad x [[0 0] [1 1] [1 1] [0 0]])"
KNOWN = ":when ((static x) (static y) (= at (int a)))"


@pytest.mark.parametrize(
    ("law", "right", "wrong"),
    [
        (
            f'(tf.Conv2D {FRAME} w :padding "VALID" :strides s) (tf.Conv2D x w :padding "SAME" '
            ":strides s) :when ((= (size w 0) 3) (= (size w 1) 3) (= s {}))",
            "[1 1 1 1]",
            "[1 2 2 1]",
        ),
        (
            '(Op1 "tf.MaxPool" (Op1 "{0}" x r _) a t) (Op1 "{0}" (Op1 "tf.MaxPool" x a t) r t)',
            "tf.Relu",
            "tf.Neg",
        ),
        (f"(nth {{}} (tf.SplitV (tf.ConcatV2 x y a) [n m] a)) x {KNOWN}", "0", "1"),
        ("(tf.{0} (tf.Pad x [[a b]]) 0) (tf.{0} x 0) :when ((integral x))", "Sum", "Max"),
        ("(tf.Softmax (tf.{} x c)) (tf.Softmax x) :when ((fast-math) (scalar c))", "AddV2", "Mul"),
    ],
    ids=["convolution", "pooling", "split", "pad", "fast-math"],
)
def test_a_law_is_told_from_its_wrong_variant(law, right, wrong):
    result = verdict(f"(rewrite {law.format(right)})", examples=4)
    assert (result.status, result.fired) == ("passed", 4)
    assert verdict(f"(rewrite {law.format(wrong)})", examples=30).status == "refuted"


def test_an_op_that_nobody_declared_is_an_error_and_no_counterexample():
    with pytest.raises(eqsat.EqsatError, match="not known to be a pure op"):
        verdict("(rewrite (my.Twice x) (tf.AddV2 x x))")
