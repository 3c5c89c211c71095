"""The reading of a value rule that the engine, the prover and the tester share."""

from eqsat.egraph.rulefiles import parse_rules
from eqsat.egraph.value_rules import Integers, Op, Result, Splat, value_rules


def read(text):
    (rule,) = value_rules(parse_rules("mine.egg", text.encode()))
    return rule


def test_both_spellings_read_alike():
    named = read("(rewrite (tf.MatMul a b :transpose_b true :type t) a)")
    plain = read('(rewrite (Op2 "tf.MatMul" a b "{grad_a = true, transpose_b = true}" t) a)')
    attributes = {"transpose_b": ("bool", "true")}
    assert named.matched == [plain.matched[0]._replace(spelled=None)]
    assert named.matched == [Op("%root", '"tf.MatMul"', ("a", "b"), attributes, type="t")]
    assert named.equal == plain.equal == [("%root", "a")]
    assert (named.guards, plain.guards) == ([("=", ("type-of", "%root"), ("type-of", "a"))], [])


def test_numbers_and_lists_are_constants():
    rule = read("(rewrite (tf.Sum (tf.Mul x 2) [0 i]) (tf.Transpose (tf.AddV2 x 0.5) [i 0]))")
    kinds = [[type(each) for each in side] for side in (rule.matched, rule.built)]
    assert kinds == [[Splat, Op, Integers, Op]] * 2
    assert rule.built[0].type == ("Tensor", ("vec-empty",), ("element", "x"))
    assert rule.matched[2].items == ("vec-of", "0", "i")
    assert rule.sorts["i"] == "i64"


def test_a_value_where_a_list_belongs_is_its_constant():
    rule = read("(rewrite (tf.Transpose (tf.Transpose x p) q) (tf.Transpose x (permute p q)))")
    assert rule.built[0].items == ("permute", ("ints", "p"), ("ints", "q"))


def test_results_of_one_op_share_it():
    rule = read("""(rewrite (tf.AddV2 (nth 0 (tf.Split 0 x)) (nth 1 (tf.Split 0 x))) x
                            :when ((fast-math)))""")
    assert len({each.op for each in rule.matched if isinstance(each, Result)}) == 1
    assert rule.fast_math
