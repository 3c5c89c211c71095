import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.egraph.saturation import Limits
from eqsat.egraph.value_extract import extract_cheapest
from eqsat.egraph.values import is_expression, saturate_values
from eqsat.ir.verifier import verify
from eqsat.ops.table import BUILT_IN_OPS

CHAIN = """
func.func @main(%a: tensor<64x2xf32>, %b: tensor<2x64xf32>, %c: tensor<64x1xf32>) -> tensor<64x1xf32> {
  %0 = "tf.MatMul"(%a, %b) : (tensor<64x2xf32>, tensor<2x64xf32>) -> tensor<64x64xf32>
  %1 = "tf.MatMul"(%0, %c) : (tensor<64x64xf32>, tensor<64x1xf32>) -> tensor<64x1xf32>
  return %1 : tensor<64x1xf32>
}
"""
REGROUP = """
(rule ((= v (Op2 "tf.MatMul" (Op2 "tf.MatMul" a b "{}" _) c "{}" t))
       (= (type-of b) (Tensor rows e)) (= t (Tensor columns _)))
      ((let inner (Tensor (vec-of (vec-get rows 0) (vec-get columns 1)) e))
       (union v (Op2 "tf.MatMul" a (Op2 "tf.MatMul" b c "{}" inner) "{}" t))))
"""
BY_SHAPE = """
(rule ((Op2 "tf.MatMul" a b attrs t) (= (type-of a) (Tensor left _)) (= t (Tensor out _)))
      ((set (cost2 "tf.MatMul" a b attrs t) (* (vec-get left 1) (* (vec-get out 0) (vec-get out 1))))))
"""


def rewrite(text, tmp_path, rules="", built_in=()):
    path = tmp_path / "mine.egg"
    path.write_text(rules)
    module = eqsat.parse(text)
    expressions = [op for op in module.op.walk() if is_expression(op, BUILT_IN_OPS)]
    graph = saturate_values(module, expressions, built_in, RuleOptions((str(path),)), Limits())
    result = extract_cheapest(module, graph)
    verify(result)
    return eqsat.print_module(result)


def test_a_tie_keeps_what_was_written(tmp_path):
    assert rewrite(CHAIN, tmp_path, REGROUP) == eqsat.print_module(eqsat.parse(CHAIN))


def test_a_cost_by_shape_chooses_the_small_product(tmp_path):
    result = rewrite(CHAIN, tmp_path, REGROUP + BY_SHAPE)
    assert "tensor<2x1xf32>" in result
    assert "tensor<64x64xf32>" not in result


def test_equal_ops_in_two_branches_stay_in_their_branches(tmp_path):
    branch = """
    %n = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%n) : (tensor<f32>) -> ()
    """
    text = f"""
    func.func @main(%p: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {{
      %r = "tf.IfRegion"(%p) ({{{branch}}}, {{{branch}}}) {{is_stateless = true}} : (tensor<i1>) -> tensor<f32>
      return %r : tensor<f32>
    }}"""
    assert rewrite(text, tmp_path).count("tf.Neg") == 2


@pytest.mark.parametrize(("sizes", "expected"), [("3x5", "dense<[3, 5]>"), ("3x?", "tf.Shape")])
def test_only_a_static_shape_becomes_a_constant(tmp_path, sizes, expected):
    text = f"""
    func.func @main(%x: tensor<{sizes}xf32>) -> tensor<2xi32> {{
      %n = "tf.Neg"(%x) : (tensor<{sizes}xf32>) -> tensor<{sizes}xf32>
      %s = "tf.Shape"(%n) : (tensor<{sizes}xf32>) -> tensor<2xi32>
      return %s : tensor<2xi32>
    }}"""
    assert expected in rewrite(text, tmp_path, built_in=["algebra"])


def test_a_rank_is_known_even_where_the_sizes_are_not(tmp_path):
    text = """
    func.func @main(%x: tensor<?x?xf32>) -> tensor<i32> {
      %same = "tf.Identity"(%x) : (tensor<?x?xf32>) -> tensor<?x?xf32>
      %r = "tf.Rank"(%same) : (tensor<?x?xf32>) -> tensor<i32>
      return %r : tensor<i32>
    }"""
    result = rewrite(text, tmp_path, '(set (price "tf.Rank") 2)', ["identities", "algebra"])
    assert "dense<2> : tensor<i32>" in result


def test_a_rule_that_changes_a_type_is_refused(tmp_path):
    with pytest.raises(eqsat.EqsatError, match="made a value of type"):
        rewrite(CHAIN, tmp_path, '(rewrite (Op2 "tf.MatMul" a b _ _) a)')
