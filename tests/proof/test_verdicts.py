"""`eqsat rules prove` on true rules, on wrong ones, and on those that it cannot decide."""

from pathlib import Path

import pytest

import eqsat
from eqsat.cli import main
from eqsat.semantics import tensors
from eqsat.semantics.concrete import evaluate

INPUTS = Path(__file__).parents[1] / "workbench/inputs"


def verdict(rules, **options):
    return eqsat.prove_rules(rules, **options)[-1]


def outcome(text, inputs):
    try:
        return evaluate(eqsat.parse(text), inputs)[0]
    except ValueError:
        return None


def is_confirmed(found):
    before, after = (outcome(text, found.inputs) for text in (found.before, found.after))
    if before is None or after is None:
        return before is not after
    return not tensors.identical(before, after)


TRUE = {
    "(tf.AddV2 x y) (tf.AddV2 y x)": "any shape, on integers and floats",
    "(tf.FloorDiv x 8) (tf.RightShift x 3) :when ((static x) (integral x))": "on integers",
    '(tf.Cast (tf.Cast x :element "i64") :element "i32") x': "on i32",
    "(tf.ExpandDims x 0) (tf.Reshape x (vec-append [1] (shape x)))": "4, on any element type",
    "(tf.ConcatV2 x x 0) (tf.Tile x [2 1])": "ranks up to 4",
    "(tf.Sqrt (tf.Square x)) (tf.Abs x) :when ((fast-math))": "floats taken as reals",
    "(tf.Softmax (tf.AddV2 x c)) (tf.Softmax x) :when ((fast-math) (scalar c))": "as reals",
    """(tf.MatMul (tf.ConcatV2 x z 1) (tf.ConcatV2 y w 0)) (tf.AddV2 (tf.MatMul x y) (tf.MatMul z w))
       :when ((integral x) (static x) (static y) (static z) (static w))""": "on signed integers",
    '(Op2 "tf.Mul" x k _ t) x :when ((splat k "-1") (splat x "0") (scalar k) (= t (type-of x)))': "signed",
    "(tf.AddV2 x y) (+ (int x) (int y)) :when ((scalar x) (scalar y))": "ranks up to 4",
    '(Op1 "tf.Lgamma" (Op1 "tf.Neg" (Op1 "tf.Neg" x _ t) _ t) a t) (Op1 "tf.Lgamma" x a t)': "any shape",
    "(tf.Identity x) x :when ((= (rank x) 5))": "ranks up to 6",
}


@pytest.mark.parametrize(("rule", "extent"), TRUE.items())
def test_a_true_rule_is_proved(rule, extent):
    proof = verdict(f"(rewrite {rule})")
    assert (proof.status, extent in proof.detail) == ("proved", True), str(proof)


ROUNDING = "on floats; true on integers; true over the reals, so it may have the guard (fast-math)"
WRONG = {
    "(tf.AddV2 (tf.AddV2 x y) z) (tf.AddV2 x (tf.AddV2 y z))": ROUNDING,
    "(tf.AddV2 x 0) x :when ((static x))": ROUNDING,
    "(tf.Neg (tf.Sub x y)) (tf.Sub y x)": ROUNDING,
    "(tf.SelectV2 (tf.Greater x y) x y) (tf.Maximum x y)": ROUNDING,
    "(tf.Sum (tf.Sum x 0) 0) (tf.Sum x [0 1])": ROUNDING,
    "(tf.Mul (tf.Neg x) y) (tf.Mul x y) :when ((floating x))": "on floats",
    "(tf.Relu (tf.Abs x)) (tf.Abs x)": "on integers; true on floats",
    "(tf.Div x 8) (tf.RightShift x 3) :when ((static x) (integral x))": "on integers",
    "(tf.Div x x) (tf.OnesLike x) :when ((integral x))": "on integers",
    "(tf.Shape (tf.GatherV2 x i 0)) (tf.Shape i) :when ((static x) (static i))": "",
    "(tf.Mul x 1) x": "on a `?` shape; true where every size is known",
    "(tf.Mul x 2) (tf.AddV2 x x) :when ((integral x))": "on a `?` shape",
    "(tf.Sqrt (tf.Square x)) x :when ((fast-math))": "over the reals",
    "(tf.Transpose (tf.MatMul a b) [1 0]) (tf.MatMul a b :transpose_a true :transpose_b true)": "",
    "(tf.Transpose (tf.Transpose x p) p) x": "",
    "(tf.Exp (tf.Pad x p)) (tf.Pad (tf.Exp x) p)": "on floats",
    "(tf.Neg x) x :when ((> (size x 0) 100))": "",
    "(tf.StridedSlice (tf.Neg x) b e s :attrs m) (tf.StridedSlice x b e s :attrs m)": "",
    "(Op1 f (Op1 f x a t) a t) (Op1 f x a t)": "",
    "(apply f (apply f x)) (apply f x)": "",
    '(Op2 "tf.Mul" x y a t) (Op2 "tf.MatMul" x y a t) :when ((scalar x) (scalar y))': "",
    """(tf.SelectV2 (tf.Equal (tf.Mul x 77777) 123456789) (tf.ZerosLike x) x) x
       :when ((static x) (= (element x) "i32"))""": "on integers",
}


@pytest.mark.parametrize(("rule", "where"), WRONG.items())
def test_a_wrong_rule_is_refuted_on_an_input_that_shows_it(rule, where):
    proof = verdict(f"(rewrite {rule})")
    assert (proof.status, where in proof.detail) == ("refuted", True), str(proof)
    assert is_confirmed(proof.counterexample)


NEVER_PROVED = {
    "no program matches": "(rewrite (tf.Neg x) x :when ((scalar x) (> (rank x) 0)))",
    "no value over the reals": "(rewrite (tf.RealDiv x (tf.Sub x x)) x :when ((fast-math)))",
    "a function": """(function mark (Val) i64 :merge old) (rule ((tf.Neg x)) ((set (mark x) 1)))
                     (rewrite (tf.Neg x) x :when ((= 1 (mark x))))""",
    "a fact of the schema that a rule adds to": """(rule ((tf.Neg x)) ((scalar x)))
        (rewrite (Op2 "tf.Sum" (Op1 "tf.Neg" x n u) _ _ t) (Op1 "tf.Neg" x n t) :when ((scalar x)))""",
    "one wrong row": """(relation twice (String)) (twice "tf.Neg") (twice "tf.Abs")
                        (rewrite (apply f (apply f x)) x :when ((twice f)))""",
    "a second meaning of a shorthand": """(constructor Twice (Val) Val)
        (rewrite (Twice x) (Op2 "tf.AddV2" x x "{}" (Opaque "tensor<*xi32>"))) (rewrite (Twice x) x)""",
    "the other direction": "(birewrite (tf.Abs (tf.Neg x)) (tf.Neg (tf.Abs x)))",
    "a union at the top": """(union (Integers (vec-of 1) (Tensor (vec-of 1) "i32"))
                                    (Integers (vec-of 2) (Tensor (vec-of 1) "i32")))""",
    "unranked types are equal": '(rewrite (Op2 "tf.ExpandDims" x _ _ t) x :when ((= t (type-of x))))',
}


@pytest.mark.parametrize("rules", NEVER_PROVED.values(), ids=NEVER_PROVED)
def test_what_is_not_true_is_not_proved(rules):
    assert verdict(rules).status != "proved"


def test_an_op_without_semantics_is_named_and_refutes_nothing():
    proof = verdict("(rewrite (tf.Lgamma (tf.Neg x)) (tf.Lgamma x))")
    assert (proof.status, "tf.Lgamma" in proof.detail) == ("undecided", True)


def test_a_users_kernel_confirms_a_counterexample():
    ops = eqsat.with_kernels({"tf.Lgamma": lambda x: x + 1})
    assert verdict("(rewrite (tf.Lgamma (tf.Neg x)) (tf.Lgamma x))", ops=ops).status == "refuted"


def test_a_rule_that_the_prover_cannot_read_is_tested():
    assert verdict("(rewrite (tf.Cumsum (tf.Neg x) a) (tf.Cumsum x a))").status == "refuted"


def test_a_row_added_to_a_built_in_table_is_held_to_the_laws_that_read_it():
    proofs = eqsat.prove_rules('(reducing-op "tf.Prod")', library=True)
    assert {each.name for each in proofs} == {"reduce-nothing", "reduce-transposed"}


@pytest.mark.parametrize(
    ("fact", "statuses"),
    [
        ('total "tf.Div"', ["refuted"]),
        ('elementwise "tf.Softmax"', ["refuted"]),
        ('total "tf.Mine"', []),
    ],
)
def test_what_a_fact_claims_of_a_known_op_is_proved_too(fact, statuses):
    assert [each.status for each in eqsat.prove_rules(f"({fact})")] == statuses


@pytest.mark.parametrize(
    ("name", "status", "told"),
    [
        ("true-matmul", 0, ":2:1: 'transpose-matmul-default': proved for any sizes"),
        ("erf", 3, "undecided: it rests on tf.Erf"),
        ("dynamic-shape", 1, "refuted on a `?` shape; true where every size is known\n\n2 refuted"),
        ("sum-of-sums", 1, "refuted on floats; true on integers"),
    ],
)
def test_the_command(name, status, told, capfd, tmp_path):
    assert main(["rules", "prove", str(INPUTS / f"{name}.egg"), "--out", str(tmp_path)]) == status
    assert told in capfd.readouterr().out
    assert (tmp_path / "1/after.mlir").exists() == (status == 1)


def test_rules_of_another_view_are_undecided(capfd):
    rules = Path(__file__).parents[2] / "examples/rules/drop-identity.egg"
    assert main(["rules", "prove", str(rules)]) == 3
    assert "only value rules can be proved" in capfd.readouterr().out
