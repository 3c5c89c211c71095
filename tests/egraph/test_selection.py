"""`rules=` takes text, and `--disable-rule` takes files and globs."""

from pathlib import Path

import pytest

import eqsat
from eqsat.api import rule_options

NEGATE = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %a = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return %a : tensor<f32>
}"""
FLIP = (
    '(rule ((op s "tf.Neg" _))'
    ' ((union (Source s) (Op s "tf.Flip" (Operands s) (Results s) (NoAttributes)))) :name "flip")'
)


def flips(**options):
    result = eqsat.run_passes(eqsat.parse(NEGATE), "eqsat-saturate", **options)
    return "tf.Flip" in eqsat.print_module(result)


def disabled(pattern, rules=()):
    return rule_options(rules, None, pattern).disabled


@pytest.mark.parametrize("start", ["", " ", "\n", "\ufeff", "; from a.egg\r\n"])
def test_rules_may_be_text(start):
    assert flips(rules=start + FLIP)


def test_texts_and_paths_mix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("(old) prices.egg", "(prices)"):
        Path(name).write_text('(set (price "tf.Flip") 5)')
    assert not flips(rules=[FLIP, "(old) prices.egg"])
    assert not flips(rules=[FLIP, Path("(prices)")])
    with pytest.raises(eqsat.EqsatError, match="<rules 2>:1:1: error: Unbound function prices"):
        flips(rules=[FLIP, "(prices)"])
    with pytest.raises(eqsat.EqsatError, match=r"missing\.egg:1:1: error: cannot read"):
        flips(rules="missing.egg")


def test_the_workbench_takes_text():
    assert [(rule.name, rule.location.file) for rule in eqsat.list_rules(FLIP)] == [
        ("flip", "<rules>")
    ]
    assert "tf.Flip" in eqsat.lint_rules(FLIP)[0].message


@pytest.mark.parametrize("name", ["guards.egg", "guards", "partition/guards.egg", "gua*.egg"])
def test_a_file_stands_for_its_rules(name):
    rules = [rule for rule in eqsat.list_rules() if rule.location.file.endswith("/guards.egg")]
    assert disabled(name) == {rule.name for rule in rules} > {"guard-kernel"}


def test_a_glob_fits_rules_or_paths():
    assert disabled("hops-to-*") == {"hops-to-operand", "hops-to-value"}
    assert disabled("partition/*") > disabled("guards.egg") | disabled("free.egg")
    assert not any(name.startswith("%") for name in disabled("*"))


def test_a_rule_goes_before_a_file_of_its_name():
    assert disabled("wrap") == {"wrap"} < disabled("wrap.egg")


def test_a_users_file_is_disabled_by_its_path_or_name(tmp_path):
    (path := tmp_path / "mine[1].egg").write_text(FLIP)
    assert flips(rules=path)
    for name in (str(path), path.name, "fl?p"):
        assert not flips(rules=path, disable_rules=name)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("guard-kernal", "did you mean 'guard-kernel'"),
        ("nothing-*", "no rule is named"),
        ("module.egg", "holds no rule"),
        ("wrap.egg", "'wrap' of 'wrap.egg' is a rule of <rules> too"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(pattern, message):
    with pytest.raises(eqsat.EqsatError, match=message):
        disabled(pattern, FLIP.replace('"flip"', '"wrap"'))
