"""A campaign accepts a user's rule that is right, in either view, and catches one that is wrong."""

import pytest

from eqsat.egraph.rulefiles import RuleOptions
from eqsat.fuzz.campaign import run_campaign
from eqsat.fuzz.target import Target
from eqsat.targets.tpu.passes.registry import SATURATE
from property_tests.profile import SEED, scaled

RIGHT = {
    "value": """
        (rewrite (Op1 "tf.Identity" x _ t) x :when ((= t (type-of x))) :name "mine")
        (rule ((= v (Op1 "tf.Shape" x _ t)) (static x) (= (type-of x) (Tensor sizes _)))
              ((union v (Integers sizes t))))""",
    "statement": """
        (rule ((op site "tf.Identity" _) (operand site 0 x) (result site 0 y))
              ((union (Source site) (Erased site)) (union (Val y) (Val x))) :name "mine")""",
}
WRONG = {
    "value": '(rewrite (Op1 "tf.Cast" x _ _) x)',
    "statement": """
        (rule ((op site "tf.Cast" _) (operand site 0 x) (result site 0 y))
              ((union (Val y) (Val x))))""",
}


def campaign(tmp_path, text, **options):
    (tmp_path / "mine.egg").write_text(text)
    target = Target((SATURATE,), rules=RuleOptions((str(tmp_path / "mine.egg"),)))
    return run_campaign(target, examples=scaled(30), seed=SEED, **options)


@pytest.mark.parametrize("view", RIGHT)
def test_a_right_rule_passes(view, tmp_path):
    tally = campaign(tmp_path, RIGHT[view])
    assert tally.count("passed") == tally.count(), tally.outcomes
    assert tally.firings["mine"] > 0


@pytest.mark.parametrize("view", WRONG)
def test_a_rule_that_changes_a_type_fails(view, tmp_path):
    (failure,) = campaign(tmp_path, WRONG[view], fail_fast=True).failures.values()
    assert failure.program.count("tf.Cast") == 1
