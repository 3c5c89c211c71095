"""What an author of rules is told: of invalid output, late rules, tables and mistyped names."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import eqsat
from eqsat.targets.tpu.passes.registry import PASSES

INPUTS = Path(__file__).parent / "inputs"
ROOT = Path(__file__).parents[2]
HEAD, LATE = INPUTS / "head.mlir", INPUTS / "keep-late.egg"
CHEAP = ROOT / "examples/placement/cheap.mlir"
HEAD_TAIL, EXPANSION = (
    "-tf-extract-head-tail-outside-compilation",
    "-tf-tpu-host-computation-expansion",
)
DROP = """(relation doomed (i64))
(rule ((op s "tf.Erf" _)) ((doomed s)) :name "find")
(rule ((op s "tf.Tanh" _)) ((union (Source s) (Erased s))) :name "harmless")
  (rule ((doomed s)) ((union (Source s) (Erased s))) :name "drop")
"""


def test_invalid_output_names_its_rule_and_can_be_printed(run, write):
    status, out, err = run(
        "opt", HEAD, "-eqsat-saturate", "--rules", write(DROP), "--print-invalid"
    )
    assert (status, out) == (1, "")
    assert err.startswith("mine.egg:4:3: error: the rule 'drop' made invalid output: 'tf.Softmax'")
    assert "head.mlir:6:12: note:" in err
    assert '"tf.Softmax"(<<UNKNOWN SSA VALUE>>)' in err


def test_the_exception_holds_the_output_and_the_rules():
    with pytest.raises(eqsat.InvalidOutput) as raised:
        eqsat.run_passes(eqsat.parse_file(HEAD), "eqsat-saturate", rules=DROP)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.rules, str(error)) == (("drop",), str(raised.value))
    assert "tf.Softmax" in error.output
    assert "tf.Erf" not in error.output


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('\n(rule ((op s "tf.Erf" _)) ((union (Val 999) (Val s))))', "2:1: error: the rule"),
        (
            '(rewrite (Op1 "tf.Erf" x a t) (Op1 "func.call" x a t)) (set (price "tf.Erf") 5)',
            "1:1: error: the rule '<rules>:1' made invalid output: 'func.call'",
        ),
        ("(union (Source 1) (Erased 1))", "1:1: error: a fact of this file made invalid output"),
    ],
    ids=["no module", "a value rule", "a fact"],
)
def test_other_nonsense_is_laid_at_the_file(rules, message):
    with pytest.raises(eqsat.InvalidOutput, match=f"^<rules>:{message}"):
        eqsat.run_passes(eqsat.parse_file(HEAD), "eqsat-saturate", rules=rules, approximate="*")


def test_an_edited_built_in_rule_is_named(tmp_path):
    folder = shutil.copytree(ROOT / "rules", tmp_path / "rules")
    path = folder / "passes/launch/launch.egg"
    path.write_text(path.read_text().replace('"tf_device.launch"', '"tf_device.lunch"'))
    with pytest.raises(eqsat.InvalidOutput) as raised:
        eqsat.run_passes(eqsat.parse_file(HEAD), HEAD_TAIL, rules_dir=folder)
    assert raised.value.rules == ("spell-launch",)


def test_a_late_rule_is_reported_by_every_tool(run):
    told = "the table 'is-fixed' was read before the rule ran"
    status, _, err = run("opt", HEAD, HEAD_TAIL, "--rules", LATE)
    assert status == 0
    assert f"keep-late.egg:2:1: warning: the rule 'erf-stays' runs too late: {told}" in err
    assert told in run("explain", HEAD, HEAD_TAIL, "--rules", LATE, "--why-not", "erf-stays")[1]
    assert told in run("rules", "lint", LATE)[2]


@pytest.mark.parametrize(
    ("rule", "is_late"),
    [
        ("(rule ((stands-in s s)) ((set (is-fixed s) true)))", False),
        ("(rule ((stands-in s s)) ((set (is-fixed s) true)) :ruleset find-candidates)", False),
        ("(rule ((stands-in s s)) ((set (not-in-head s) true)) :ruleset spread-blocking)", False),
        ("(rule ((in-head s)) ((set (is-fixed s) true)))", True),
        ("(rule ((in-head s)) ((must-precede 0 s)))", True),
    ],
)
def test_a_rule_is_late_just_when_it_has_no_effect(rule, is_late):
    found = []
    result = eqsat.run_passes(eqsat.parse_file(HEAD), HEAD_TAIL, rules=rule, diagnostics=found)
    is_moved = "tf_device.launch" in eqsat.print_module(result)
    assert (is_moved, len(found)) == (is_late, is_late)


def test_a_late_pin_is_an_error():
    rule = '(rule ((may-run n _) (computes n name _)) ((pinned name "device")))'
    with pytest.raises(eqsat.EqsatError, match="'pinned' was read before the rule ran"):
        eqsat.partition_module(eqsat.parse_file(CHEAP), placement="free", rules=rule)


def test_a_fact_in_a_passs_table_is_accepted_by_all(run, write):
    trivial = INPUTS / "trivial.egg"
    program = write(HEAD.read_text().replace('"tf.Erf"(%arg0)', '"tf.Erf"(%1)'), "in.mlir")
    assert run("opt", program, EXPANSION)[1].count("_xla_outside") == 1
    assert run("opt", program, EXPANSION, "--rules", trivial)[1].count("_xla_outside") == 2
    assert run("rules", "lint", trivial)[::2] == (0, "")
    status, out, _ = run("rules", "test", trivial, "--examples", 3)
    assert (status, "no counterexample in 3 programs" in out) == (0, True)


def test_a_fact_is_not_passed_on_programs_that_lack_its_op():
    (result,) = eqsat.check_rules('(trivial-name "tf.Cholesky")', examples=3)
    assert result.status == "never fired"


def test_sends_that_no_receive_fits_refute_nothing():
    (result,) = eqsat.check_rules(INPUTS / "merge.egg", examples=3)
    assert result.status == "undecided"


def test_the_optimiser_warns_of_a_mistyped_pin(run, write):
    pin = write('(pinned "tf.Efr" "host")', "pin.egg")
    status, _, err = run("partition", HEAD, "--rules", pin)
    assert (status, "has no op 'tf.Efr'" in err, "'tf.Erf'?" in err) == (0, True, True)


def test_placement_rules_and_rules_for_2020_are_tested():
    rules = '(rule ((written-on n _ _)) ((movable n)) :name "all")'
    assert [each.status for each in eqsat.check_rules(rules, examples=3)] == ["passed"]
    rules = '(rule ((= t (xla-type s))) () :name "old")'
    assert eqsat.lint_rules(rules) == []
    assert [each.status for each in eqsat.check_rules(rules, examples=3)] == ["passed"]


def test_a_fact_that_breaks_a_pass_is_refuted():
    (result,) = eqsat.check_rules("(union (Source 0) (Erased 0))", examples=10)
    assert result.status == "refuted"


def test_lint_says_which_pass_a_name_rules_out():
    rules = "(rule ((stands-in destination _)) ())"
    (warning,) = eqsat.lint_rules(rules)
    assert warning.message.startswith(f"{HEAD_TAIL} declares 'destination' too")
    with pytest.raises(eqsat.EqsatError, match="'destination' is already the name"):
        eqsat.run_passes(eqsat.parse_file(HEAD), HEAD_TAIL, rules=rules)


@pytest.mark.parametrize(
    ("rules", "typed", "meant"),
    [
        ('(pinned "tf.Tahn" "device")', "tf.Tahn", "tf.Tanh"),
        ('(pinned "Tanh" "device")', "Tanh", "tf.Tanh"),
        ('(rule ((computes n "tf.matmul" _)) ((movable n)))', "tf.matmul", "tf.MatMul"),
        ('(rule ((computes n f _) (= f "tf.Sofmax")) ((movable n)))', "tf.Sofmax", "tf.Softmax"),
        ('(set (price "tf.Sqare") 5)', "tf.Sqare", "tf.Square"),
        ('(trivial-name "TF.Cast")', "TF.Cast", "tf.Cast"),
    ],
)
def test_lint_points_at_a_mistyped_op(rules, typed, meant):
    (warning,) = eqsat.lint_rules(rules)
    assert warning.location.column == rules.index(f'"{typed}"') + 1
    assert (typed in warning.message, warning.help) == (True, f"did you mean '{meant}'?")


def test_lint_leaves_other_strings_alone():
    rules = '(rule ((op s "mhlo.send" _) (attribute s "tf.Key" _)) ((warn s "tf.Nope is slow")))'
    assert eqsat.lint_rules(rules) == []


def test_tables_have_columns_meanings_and_rows(run):
    status, out, _ = run(
        "rules", "tables", HEAD_TAIL, HEAD, "--table", "in-*", "--table", "is-fixed"
    )
    assert status == 0
    assert "(is-fixed site:i64) -> bool\n  not a candidate\n  filled in find-candidates;" in out
    assert "    (in-head 1)\n" in out
    assert "    (is-fixed 1) -> false\n" in out
    (table,) = json.loads(run("rules", "tables", HEAD_TAIL, "--table=op", "--json")[1])["tables"]
    assert ([c["sort"] for c in table["columns"]], table["rows"]) == (
        ["i64", "String", "i64"],
        None,
    )
    assert run("rules", "tables", HEAD_TAIL, "--table=nothing")[0] == 1


def test_the_rows_are_those_of_the_last_pass_and_of_every_op():
    module = eqsat.parse_file(HEAD)
    (table,) = eqsat.rule_tables([HEAD_TAIL, EXPANSION], module, names="op")
    assert {"tf_device.launch", "tf.Tanh"} < {row[1] for row in table.rows}
    (table,) = eqsat.rule_tables(module=eqsat.parse_file(CHEAP), placement="free", names="movable")
    assert len(table.rows) == 2


def test_the_rows_are_shown_when_the_pass_refuses():
    rules, found = '(rule ((op s "tf.Erf" _)) ((refuse s "no" "")))', []
    module = eqsat.parse_file(HEAD)
    (table,) = eqsat.rule_tables(EXPANSION, module, names="refuse", rules=rules, diagnostics=found)
    assert (table.rows, [each.message for each in found]) == ([(1, "no", "")], ["no"])


def test_every_table_of_a_pass_has_a_comment():
    tables = [table for name in PASSES for table in eqsat.rule_tables(name)]
    assert len(tables) > 500
    assert {each.name for each in tables if each.view == "statement" and not each.meaning} == set()
