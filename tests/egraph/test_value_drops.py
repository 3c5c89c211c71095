"""However a rule is spelled, it drops no check and no op that can fail."""

import pytest

import eqsat
from tests.egraph.programs import ops_of

PROGRAM = """
func.func @main(%p: tensor<i1>, %x: tensor<4xi32>, %y: tensor<4xi32>, %f: tensor<4xf32>)
    -> tensor<4xi32> {{
  {}
  %a = "tf.Abs"(%v) : (tensor<4xi32>) -> tensor<4xi32>
  %r = "tf.BitwiseXor"(%x, %a) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %s = "tf.BitwiseXor"(%r, %a) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %s : tensor<4xi32>
}}"""
SOURCES = {
    "safe": '%v = "tf.Neg"(%y) : (tensor<4xi32>) -> tensor<4xi32>',
    "division": '%v = "tf.FloorDiv"(%x, %y) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>',
    "check": """%c = "tf.CheckNumerics"(%f) {message = "f"} : (tensor<4xf32>) -> tensor<4xf32>
      %v = "tf.Cast"(%c) : (tensor<4xf32>) -> tensor<4xi32>""",
}
TWICE = '(Op2 "tf.BitwiseXor" (Op2 "tf.BitwiseXor" x y _ t) y _ t)'
RULES = {
    "named": "(rewrite (tf.BitwiseXor (tf.BitwiseXor x y) y) x)",
    "plain": f"(rewrite {TWICE} x)",
    "relation": f"""(relation same (Val Val))
        (rule ((= v {TWICE})) ((same v x)))
        (rule ((same a b)) ((union a b)))""",
    "function": f"""(function simpler (Val) Val :merge old)
        (rule ((= v {TWICE})) ((set (simpler v) x)))
        (rule ((= b (simpler a))) ((union a b)))""",
    "shorthand": f"""(constructor Undone (Val Val) Val)
        (rewrite {TWICE} (Undone x y))
        (rewrite (Undone x _) x)""",
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("spelling", RULES)
def test_a_value_is_dropped_only_if_it_carries_no_failure(spelling, source):
    module = eqsat.parse(PROGRAM.format(SOURCES[source]))
    after = eqsat.run_passes(module, "eqsat-saturate", rules=RULES[spelling], approximate="*")
    assert ("Abs" in ops_of(after)) == (source != "safe")
