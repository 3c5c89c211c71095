"""`eqsat explain`: the rules behind an op, why a rule did not fire, and drawings."""

import json
import shutil
from xml.etree import ElementTree

import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import run_pipeline
from eqsat.workbench.trace import Tracer

WRAP = "-tf-outside-compiled-to-host-launch"
HOIST = "-tf-device-host-launch-to-outside-compiled"
LOWER = [
    "-tf-extract-outside-compilation",
    "-eqsat-outline-device",
    "-xla-legalize-tf-communication",
]
NASTY = '</script> "q" \\N &amp;'


def test_an_op_keeps_its_story_through_several_passes(table):
    (found,) = eqsat.explain(eqsat.parse_file(table), [WRAP, HOIST], names="tf.Mul")
    assert found.source.line == 9
    assert [each.rules for each in found.decisions] == [("wrap",), ("mark-hoisted-op",)]
    chosen, written = found.decisions[0].alternatives
    assert (chosen.is_chosen, chosen.cost, written.cost) == (True, 3, float("inf"))


def test_the_rule_behind_a_shorthand_is_named(table):
    module = eqsat.parse_file(table)
    (launch,) = eqsat.explain(module, WRAP, lines=[8], names="tf_device.launch")
    assert launch.decisions[0].rules == ("wrap", "spell-launch")
    (gather,) = eqsat.explain(module, lines=[10])
    assert "pick-before-map" in gather.decisions[0].alternatives[1].rules


def test_alternatives_have_the_costs_that_decided(table, example):
    rules = [example("gather-first"), example("cost-by-shape")]
    found = eqsat.explain(eqsat.parse_file(table), rules=rules)
    assert [(each.name, each.is_removed) for each in found] == [
        *[(name, False) for name in ("tf.GatherV2", "tf.Cast", "tf.Mul")],
        *[(name, True) for name in ("tf.Cast", "tf.Mul")],
    ]
    chosen, written = found[2].decisions[0].alternatives
    assert chosen.rules == ("gather-before-scale",)
    assert (chosen.cost // (4096 * 64), written.cost // (50000 * 64)) == (2, 2)


def test_tracing_does_not_change_what_passes_do(table):
    module = eqsat.parse_file(table)
    traced = Settings(RuleOptions(edit=Tracer(RuleOptions())))
    plain, noted = (run_pipeline(module, LOWER, each) for each in (Settings(), traced))
    assert eqsat.print_module(plain) == eqsat.print_module(noted)


@pytest.mark.parametrize(
    ("rule", "culprit"),
    [
        ('(rewrite (Op1 "tf.Neg" x _ _) x', '(Op1 "tf.Neg" x _ _)'),
        ('(rewrite (Op2 "tf.Mul" (Op1 "tf.Abs" x _ _) _ _ _) x', '(= #1 (Op1 "tf.Abs" x _ _))'),
        ('(rewrite (Op2 "tf.Mul" x k _ _) x :when ((scalar k) (scalar x))', "(scalar x)"),
        ('(rule ((< s 0) (op s "tf.Mul" _)) ()', "(< s 0)"),
    ],
)
def test_why_not_finds_the_first_empty_condition(run, write, table, rule, culprit):
    rules = ["--rules", write(f'{rule} :name "r")'), "--approximate", "r"]
    status, out, _ = run("explain", table, *rules, "--why-not", "r")
    assert status == 0
    assert out.splitlines()[0] == f"mine.egg:1:1: 'r' did not fire: nothing matches {culprit}"


def test_why_not_on_built_in_rules(run, table):
    assert "'wrap' matched" in run("explain", table, WRAP, "--why-not", "wrap")[1]
    assert "not run by these passes" in run("explain", table, WRAP, "--why-not", "hoist")[2]
    assert "no rule is named" in run("explain", table, WRAP, "--why-not", "wrp")[2]


def test_a_drawing_says_what_it_leaves_out(table, example):
    options = {"rules": example("explode"), "limits": eqsat.Limits(nodes=500), "diagnostics": []}
    (found,) = eqsat.explain(eqsat.parse_file(table), lines=[10], **options)
    dot = found.dot()
    assert dot.count("\n    n") <= 60
    assert "Left out: nothing" not in dot
    assert " more" in dot


@pytest.fixture
def nasty(write):
    """Arguments that put awkward text in a file name, an op's name, an attribute and a rule."""
    in_mlir = NASTY.replace("\\", "\\5C").replace('"', "\\22")
    in_rules = NASTY.replace("\\", "\\\\").replace('"', '\\"')
    program = f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
      %0 = "tf.Neg"(%x) {{note = "{in_mlir}"}} : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }}"""
    rules = f"""(set (price "tf.Neg") 9)
    (rewrite (Op1 "tf.Neg" x a t) (Op1 "my.{in_rules}" x a t) :name "{in_rules}")"""
    return write(program, '<b "q" \\N.mlir'), "--rules", write(rules)


def test_awkward_text_stays_text_in_json(run, nasty):
    (op,) = json.loads(run("explain", *nasty, "--json")[1])["ops"]
    assert (op["op"], op["source"]["file"]) == (f"my.{NASTY}", nasty[0])
    assert op["decisions"][0]["rules"] == [NASTY]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_awkward_text_stays_text_in_a_drawing(run, nasty):
    assert run("explain", *nasty, "--draw", "graph.svg")[0] == 0
    texts = [each.text for each in ElementTree.parse("graph.svg").iterfind(".//{*}text")]
    assert {f"my.{NASTY}", f"by {NASTY}"} <= set(texts)
    assert any(nasty[0] in text for text in texts)
    assert any(text.startswith('{note = "</script>') for text in texts)


def test_svg_without_graphviz_says_so(run, nasty, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, err = run("explain", *nasty, "--draw", "graph.svg")
    assert status == 1
    assert "needs Graphviz" in err
    assert run("explain", *nasty, "--draw", "graph.dot")[0] == 0
