"""The rules do the work: changing, adding or dropping one changes what a pass does."""

import shutil
import sys
from pathlib import Path

import pytest

import eqsat

ROOT = Path(__file__).parents[2]
WRAP = "tf-outside-compiled-to-host-launch"
HOIST = "tf-device-host-launch-to-outside-compiled"
SPLIT = ["tf-mark-ops-for-outside-compilation", "tf-extract-outside-compilation"]
TOKENS = [*SPLIT, "eqsat-outline-device", "xla-legalize-tf-communication"]
NEGATIONS = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %a = "tf.Neg"(%x) {note = "a \\"quoted\\" {} \\\\ text"} : (tensor<f32>) -> tensor<f32>
  %b = "tf.Neg"(%a) : (tensor<f32>) -> tensor<f32>
  func.return %b : tensor<f32>
}
"""


@pytest.fixture(scope="module")
def workload():
    return eqsat.parse_file(ROOT / "examples/workloads/eval_numpy_metrics.mlir")


def run(module, passes, **options):
    return eqsat.print_module(eqsat.run_passes(module, passes, **options))


def edited_rules(tmp_path, old, new):
    folder = shutil.copytree(ROOT / "rules", tmp_path / "rules")
    for path in folder.rglob("*.egg"):
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    return folder


def with_rules(tmp_path, text, source=NEGATIONS):
    path = tmp_path / "mine.egg"
    path.write_text(text, encoding="utf-8")
    return run(eqsat.parse(source), WRAP, rules=path)


@pytest.mark.parametrize(
    ("passes", "old", "new"),
    [
        ([WRAP, HOIST], "from_launch", "was_launched"),
        (TOKENS, "dtoh", "upwards"),
        (SPLIT, "tf._XlaRecvAtHost", "tf.OtherReceive"),
    ],
)
def test_the_output_follows_the_text_of_the_rules(tmp_path, workload, passes, old, new):
    usual = run(workload, passes)
    assert old in usual
    changed = run(workload, passes, rules_dir=edited_rules(tmp_path, old, new))
    assert changed.count(new) == usual.count(old)
    assert old not in changed


def test_the_verifier_judges_what_changed_rules_make(tmp_path, workload):
    rules = edited_rules(tmp_path, "tf_device.parallel_execute", "tf_device.in_parallel")
    with pytest.raises(eqsat.EqsatError, match=r"tf_device\.in_parallel"):
        run(workload, SPLIT, rules_dir=rules)


@pytest.mark.parametrize(
    ("passes", "rule"),
    [
        ([WRAP], "wrap"),
        ([WRAP], "spell-launch"),
        ([WRAP, HOIST], "hoist"),
        ([WRAP, HOIST], "mark-hoisted-op"),
        (SPLIT, "parallel-execute"),
        (SPLIT, "move-member"),
        (TOKENS, "host-compute"),
        (TOKENS, "outline-cluster"),
    ],
)
def test_what_no_rule_lowers_is_an_error_at_that_op(workload, passes, rule):
    with pytest.raises(eqsat.EqsatError, match="no rule") as raised:
        run(workload, passes, disable_rules=rule)
    assert raised.value.diagnostics[0].location.line > 1


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_an_edited_rule_that_explodes_is_stopped_and_named(tmp_path, workload):
    squaring = """(ruleset wrap)
        (sort Tree) (constructor Leaf (i64) Tree) (constructor Fork (Tree Tree) Tree)
        (relation tree (Tree))
        (rule ((op site _ _)) ((tree (Leaf site))) :ruleset wrap :name "seed")
        (rule ((tree a) (tree b)) ((tree (Fork a b))) :ruleset wrap :name "square")"""
    with pytest.raises(eqsat.EqsatError, match="'square' grew most"):
        run(workload, WRAP, rules_dir=edited_rules(tmp_path, "(ruleset wrap)", squaring))


def test_an_unknown_rule_cannot_be_disabled(workload):
    with pytest.raises(eqsat.EqsatError, match="no rule is named 'warp'"):
        run(workload, WRAP, disable_rules=["warp"])


def test_a_users_rule_sees_ops_that_the_pass_ignores(tmp_path):
    output = with_rules(
        tmp_path,
        """(rule ((op outer "tf.Neg" _) (operand outer 0 middle) (result outer 0 same)
                  (op inner "tf.Neg" _) (result inner 0 middle) (operand inner 0 x))
                 ((union (Val same) (Val x)) (union (Source outer) (Erased outer))))""",
    )
    assert output.count("tf.Neg") == 1
    assert "return %arg0" in output


@pytest.mark.parametrize(("price", "chosen"), [(1, "tf.Neg"), (3, "tf.Flip")])
def test_the_cheaper_of_two_equal_forms_is_extracted(tmp_path, price, chosen):
    output = with_rules(
        tmp_path,
        f"""(set (price "tf.Neg") {price}) (set (price "tf.Flip") 2)
            (rule ((op site "tf.Neg" _))
                  ((union (Source site)
                          (Op site "tf.Flip" (Operands site) (Results site) (NoAttributes)))))""",
    )
    assert output.count(chosen) == 2


@pytest.mark.parametrize(
    "text", ['"a \\22b\\22 {} \\\\ c"', f'"{"long " * 400}"', "#my.raw<\ta\x01b >"]
)
def test_attribute_text_passes_through_egglog_unchanged(tmp_path, text):
    source = f'"tf.Source"() {{note = {text}}} : () -> ()'
    output = with_rules(
        tmp_path,
        """(rule ((attribute site "note" text))
                 ((union (Source site) (Edited site (Put (NoAttributes) "copy" text)))))""",
        source,
    )
    assert output == eqsat.print_module(eqsat.parse(source.replace("note", "copy")))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\n(rule ((op site 1 _)) ())", 2, "String"),
        ("\n\n(rule ((nothing x)) ())", 3, "nothing"),
        ("(rule ((op s n b))\n", 1, "never closed"),
        ("\n(run 100)", 2, "cannot hold 'run'"),
        ("(" * 100_000, 1, "nested more than"),
    ],
    ids=["type", "name", "bracket", "command", "depth"],
)
def test_a_mistake_in_a_rule_file_is_reported_at_its_line(tmp_path, text, line, message):
    with pytest.raises(eqsat.EqsatError, match=message) as raised:
        with_rules(tmp_path, text)
    location = raised.value.diagnostics[0].location
    assert (Path(location.file).name, location.line) == ("mine.egg", line)


@pytest.mark.parametrize(
    "term",
    [
        "(Seq (Source site) (Source site))",
        "(Body 999)",
        '(Op site "tf.Neg" (Made site) (Results site) (NoAttributes))',
        '(Op site "tf.Neg" (Operands site) (Made site) (NoAttributes))',
        '(Op site "tf.Neg" (Results site) (Results site) (NoAttributes))',
        "(Erased site)",
        '(Op site "" (Operands site) (Results site) (NoAttributes))',
    ],
)
def test_a_rule_that_builds_nonsense_gets_an_error_and_no_output(tmp_path, term):
    with pytest.raises(eqsat.EqsatError):
        with_rules(
            tmp_path,
            f"""(constructor Made (i64) Vals)
                (rule ((op site "tf.Neg" _)) ((must-lower site "stays") (union (Source site) {term})))""",
        )
