"""`eqsat rules list`, `lint` and `test`."""

import json
import shutil

import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, rules_directory

NEG = '(Op1 "tf.Neg" x a t)'


def test_list_gives_name_place_and_law(run, write):
    rules = f"""\
;; Law:      one that takes
;;           two lines.
;; Requires: nothing.
(rewrite {NEG} x :name "first")
(rewrite {NEG} x :name "shares-it")

(rewrite {NEG} x)
"""
    assert run("rules", "list", write(rules))[1].splitlines() == [
        "first       mine.egg:4  one that takes two lines.",
        "shares-it   mine.egg:5  one that takes two lines.",
        "mine.egg:7  mine.egg:7",
    ]


def test_list_knows_the_built_in_rules(run):
    rules = {each["name"]: each for each in json.loads(run("rules", "list", "--json")[1])["rules"]}
    assert rules["wrap"]["file"].endswith("wrap.egg")
    assert "launch on the host" in rules["wrap"]["law"]


@pytest.mark.parametrize(
    ("rules", "start"),
    [
        (f"\n(rewrite {NEG}", "mine.egg:2:1: error: this '(' is never closed"),
        ('\n\n(rewrite (Op1 "tf.Neg" x a t)\n  (Op1 "tf.Abs" x t))', "mine.egg:4:3: error: "),
        (f"\n(rewrite {NEG} nowhere)", "mine.egg:2:"),
        ('\n(rule ((op s "tf.Neg" _)) ((union (Source s) (Val s))))', "mine.egg:2:"),
        ("\n(extract 1)", "mine.egg:2:1: error: a rule file cannot hold 'extract'"),
    ],
    ids=["bracket", "arity", "unbound", "sorts", "command"],
)
def test_lint_places_an_error(run, write, rules, start):
    status, _, err = run("rules", "lint", write(rules))
    assert status == 1
    assert err.startswith(start)


def test_lint_finds_the_error_in_each_rule(write):
    rules = f"(rewrite {NEG} nowhere)\n(rewrite {NEG} x)\n(rewrite {NEG} (Op1 x))"
    assert [each.location.line for each in eqsat.lint_rules(write(rules))] == [1, 3]


def test_lint_does_not_blame_rules_for_a_bad_declaration(write):
    rules = f"(relation seen (Nothing))\n(rule ({NEG}) ((seen x)))"
    assert [each.location.line for each in eqsat.lint_rules(write(rules))] == [1]


def test_lint_reads_built_in_files_in_their_place(run, tmp_path):
    folder = shutil.copytree(rules_directory(RuleOptions()), tmp_path / "rules")
    assert run("rules", "lint", *folder.rglob("*.egg"), "--rules-dir", folder)[0] == 0
    text = (folder / "passes/launch/wrap.egg").read_text()
    (folder / "passes/launch/wrap.egg").write_text(f"{text}(rule ((op site)) ())")
    (found,) = eqsat.lint_rules(folder / "passes/launch/wrap.egg", rules_dir=folder)
    assert (found.severity, found.location.line) == ("error", text.count("\n") + 1)


@pytest.mark.parametrize(
    ("rules", "warning"),
    [
        ("(rule ((op a _ _) (op b _ _)) ())", "share no variable"),
        ("(rule ((op a _ _) (op b _ _) (= b (+ a 1))) ())", "joined only through a primitive"),
        ("(rule ((op a _ _) (op (+ a 1) n _)) ())", "joined only through a primitive"),
        ("(rule ((Integers (vec-of n) t)) ())", "cannot take a value apart"),
        ("(rule ((Integers v t) (= i (vec-get v 0)) (= 1 (vec-get v i))) ())", "quadratic"),
        ("(datatype Chain (Nil) (Cons i64 Chain))", "cons list"),
        (
            "(function far (i64) i64 :merge (max old new))"
            "(rule ((next a b) (= d (far a))) ((set (far b) (+ d 1))))",
            "edge by edge",
        ),
        ('(rewrite (Op1 "tf.Negg" x a t) x)', "did you mean 'tf.Neg'?"),
        ('(rewrite (Op1 "tf.ReadVariableOp" x a t) x)', "not a pure op"),
        ("(rule ((op s _ _)) ((union (Source s) (Seq (Source s) (Erased s)))))", "never chosen"),
        (f'(rewrite {NEG} x :name "n")\n(rewrite {NEG} x :name "n")', "named 'n' too"),
    ],
)
def test_lint_warns(write, rules, warning):
    (found,) = eqsat.lint_rules(write(rules))
    assert warning in str(found)


@pytest.mark.parametrize("name", ["gather-first", "cost-by-shape", "drop-identity"])
def test_lint_is_quiet_about_good_rules(example, name):
    assert eqsat.lint_rules(example(name)) == []


def test_words_that_lisp_reads_otherwise_stay_words(write):
    rules = write("""(rewrite (Op2 "tf.Sub" nil x[0] x' t) (Op2 "tf.Sub" x[0] nil x' t)) ; (""")
    assert [each.status for each in eqsat.check_rules(rules, examples=5)] == ["refuted"]


VALUE_RULES = """
(relation commutes (String))
(commutes "tf.AddV2")
(rewrite (Op2 f a b attrs t) (Op2 f b a attrs t) :when ((commutes f)) :name "commute")
(rule ((commutes "tf.AddV2")) ((commutes "tf.Sub")) :name "helper")
(birewrite (Op1 "tf.Square" x "{}" t) (Op2 "tf.Mul" x x "{}" t) :name "square")
(rewrite (Op2 "tf.Mul" x k _ t) k :when ((splat k "0.000000e+00") (= t (type-of k))) :name "zero")
(rewrite (Op1 "tf.Abs" x a t) (Op1 "tf.Relu" (Op1 "tf.Neg" x a t) a t) :name "dearer")
(rewrite (Op1 "tf.Floor" x _ _) x :when ((= 1 2)) :name "never")
"""
STATEMENT_RULES = """
(rule ((op s "tf.Identity" _) (operand s 0 x) (result s 0 y) (value-type x t) (value-type y t))
      ((union (Val x) (Val y)) (union (Source s) (Erased s))) :name "identity")
(rule ((op s "tf.AssignVariableOp" _)) ((union (Source s) (Erased s))) :name "lose-write")
(rule ((op s "tf.Neg" _) (operand s 0 x) (result s 0 y) (op user "tf.Abs" _) (operand user 0 y))
      ((union (Val x) (Val y)) (union (Source s) (Erased s))) :name "other-users")
"""


def test_wrong_rules_in_the_value_view_are_told_from_right_ones(write):
    results = {each.name: each for each in eqsat.check_rules(write(VALUE_RULES), examples=3)}
    assert {name: each.status for name, each in results.items()} == {
        "commute": "refuted",
        "helper": "passed",
        "square": "passed",
        "zero": "refuted",
        "dearer": "refuted",
        "never": "never fired",
    }
    found = results["commute"].counterexample
    assert found.before.count('"tf.') == 1
    assert eqsat.check(eqsat.parse(found.before), eqsat.parse(found.after)).findings


def test_wrong_rules_in_the_statement_view_are_told_from_right_ones(write):
    results = eqsat.check_rules(write(STATEMENT_RULES), examples=10)
    assert [each.status for each in results] == ["passed", "refuted", "refuted"]


def test_a_counterexample_can_be_checked_again(run, write):
    rules = write(f'(rewrite {NEG} (Op1 "tf.Abs" x a t))')
    status, out, _ = run("rules", "test", rules, "--out", "found", "--examples", 3)
    assert (status, out.splitlines()[0]) == (1, "Counterexample to 'mine.egg:1'")
    assert run("check", "found/1/before.mlir", "found/1/after.mlir")[0] == 1


def test_a_rule_that_never_fired_is_no_success(run, write):
    status, out, _ = run(
        "rules", "test", write(f"(rewrite {NEG} x :when ((= 1 2)))"), "--examples=3"
    )
    assert status == 3
    assert "never fired" in out
