"""A user's rules in either view: how they are found, run, priced and counted."""

import json

import pytest

import eqsat

SATURATE = "-eqsat-saturate"
WRAP = "-tf-outside-compiled-to-host-launch"
IDENTITY = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Identity"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.Square"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}"""
SQUARE = {
    "value": '(rewrite (Op1 "tf.Square" x a t) (Op2 "tf.Mul" x x a t))',
    "statement": """(rule ((op s "tf.Square" _) (operand s 0 x))
        ((union (Source s) (Op s "tf.Mul" (Both (Val x) (Val x)) (Results s) (Attributes s)))))""",
}
DROP_CAST = {
    "value": '(rewrite (Op1 "tf.Cast" x _ _) x :name "drop-cast")',
    "statement": """(rule ((op s "tf.Cast" _) (operand s 0 x) (result s 0 y))
        ((union (Val x) (Val y)) (union (Source s) (Erased s))) :name "drop-cast")""",
}


def saturate(text, *rules):
    return eqsat.print_module(eqsat.run_passes(eqsat.parse(text), SATURATE, rules=rules))


@pytest.mark.parametrize("view", SQUARE)
@pytest.mark.parametrize(("dear", "kept"), [("tf.Square", "tf.Mul"), ("tf.Mul", "tf.Square")])
def test_a_price_list_chooses_in_either_view(write, view, dear, kept):
    prices = write(f'(set (price "{dear}") 5)', "prices.egg")
    result = saturate(IDENTITY, write(SQUARE[view]), prices)
    assert kept in result
    assert dear not in result


def test_files_of_both_views_run_together(write, example):
    rules = write(SQUARE["value"] + '(set (price "tf.Square") 5)')
    result = saturate(IDENTITY, rules, example("drop-identity"))
    assert '"tf.Mul"(%arg0, %arg0)' in result


def test_costs_by_shape_move_the_gather(table, example):
    before = eqsat.parse_file(table)
    rules = [example("gather-first"), example("cost-by-shape")]
    after = eqsat.run_passes(before, SATURATE, rules=rules)
    assert "50000x64xf32" not in eqsat.print_module(after)
    assert not eqsat.check(before, after).findings


@pytest.mark.parametrize("view", DROP_CAST)
def test_a_rule_that_unites_two_types_is_named(run, write, table, view):
    rules = write(f"{SQUARE[view]}\n\n{DROP_CAST[view]}")
    status, out, err = run("opt", SATURATE, table, "--rules", rules, "--approximate", "drop-cast")
    line = SQUARE[view].count("\n") + 3
    assert (status, out) == (1, "")
    assert f"mine.egg:{line}:1: error: the rule 'drop-cast' made a value of type" in err
    assert "tensor<50000x64xi8>" in err


def test_a_rule_may_name_the_tables_of_any_pass(run, write, table):
    rules = write('(rule ((host-of b _) (op s "tf.Mul" b) (TokenBefore t)) ((warn s "no")))\n')
    assert run("opt", SATURATE, table, "--rules", rules)[::2] == (0, "")
    rules = write('(rule ((host-of b _) (op s "tf.MatMul" b)) ((warn s "seen")))')
    assert "11:13: warning: seen" in run("opt", WRAP, table, "--rules", rules)[2]


@pytest.mark.parametrize(
    ("rules", "flag", "message"),
    [
        (f"\n{SQUARE['value']}", WRAP, "mine.egg:2:1: error: no pass here runs this file"),
        (
            f"{SQUARE['value']}\n{SQUARE['statement']}",
            SATURATE,
            "mine.egg:2:9: error: 'op' belongs",
        ),
        ('(rule ((op s _ _)) ((panic "stop")))', SATURATE, "mine.egg:1:1: error: "),
        ("(rule ((op s _ _)) () :ruleset nowhere)", SATURATE, "no ruleset 'nowhere'"),
        ("\n(rule ((op first _ _)) ())", SATURATE, "mine.egg:2:1: error: "),
    ],
    ids=["wrong view", "two views", "panic", "unknown ruleset", "shadowing"],
)
def test_a_file_that_cannot_run_gets_a_located_error(run, write, table, rules, flag, message):
    status, out, err = run("opt", flag, table, "--rules", write(rules))
    assert (status, out) == (1, "")
    assert message in err


def test_a_rule_without_a_name_goes_by_file_and_line(run, write):
    name = write("\n" + SQUARE["value"] + '(set (price "tf.Square") 5)', 'a "b" \\c.egg')
    command = "opt", SATURATE, write(IDENTITY, "in.mlir"), "--rules", name
    assert f"  {name}:2\n" in run(*command, "--stats")[2]
    assert "tf.Square" in run(*command, "--disable-rule", f"{name}:2")[1]


@pytest.mark.parametrize("command", [["opt", SATURATE], ["partition", "--placement=free"]])
def test_statistics_as_json(run, write, table, example, command):
    run(*command, table, "--rules", example("gather-first"), "--stats-json", write("", "s.json"))
    with open("s.json", encoding="utf-8") as file:
        record = json.load(file)
    rules = {rule["name"]: rule for rule in record["rules"]}
    sizes = [each["rows"] for each in record["iterations"] if "algebra" in each["ruleset"]]
    assert (record["format"], record["version"]) == ("eqsat-statistics", 1)
    assert rules["gather-before-scale"]["matches"] >= 1
    assert rules["gather-before-scale"]["seconds"] >= 0
    assert sizes[0] < sizes[-1]


def test_the_example_rule_makes_up_for_the_built_in_one(table, example):
    def cost(**options):
        module = eqsat.parse_file(table)
        return eqsat.partition_module(module, placement="free", **options).report()["eqsat"]["cost"]

    without = {"disable_rules": "pick-before-map"}
    assert cost(**without) > cost(**without, rules=example("gather-first")) == cost()
