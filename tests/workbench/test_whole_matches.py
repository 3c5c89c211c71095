"""A match that rewrites several ops is applied whole or not at all."""

from pathlib import Path

import pytest

import eqsat

INPUTS = Path(__file__).parent / "inputs"
SATURATE = "eqsat-saturate"
WRAP, HOIST = "tf-outside-compiled-to-host-launch", "tf-device-host-launch-to-outside-compiled"
HOST = "/job:w/replica:0/task:0/device:CPU:0"


def op(site, name, attributes=None):
    return f'(Op {site} "t.{name}" (NoValues) (NoValues) {attributes or "(NoAttributes)"})'


def pair(first, second, *actions, when=""):
    conditions = f'(op a "t.{first}" _) (next a b) (op b "t.{second}" _) {when}'
    return f'(rule ({conditions}) ({" ".join(actions)}) :name "{first}{second}")\n'


def becomes(site, term):
    return f"(union (Source {site}) {term})"


ERASE_A, ERASE_B = becomes("a", "(Erased a)"), becomes("b", "(Erased b)")
FUSE = becomes("a", op("a", "F")), ERASE_B


def ops(names):
    """One op for each letter. A small letter is marked for the host."""
    marker = '{_xla_outside_compilation = "0"}'
    return "\n".join(f'"t.{n.upper()}"() {marker * n.islower()} : () -> ()' for n in names)


def cluster(body):
    return eqsat.parse(f"""module attributes {{tf.devices = ["{HOST}"]}} {{
      func.func @main() {{
        "tf_device.cluster"() ({{
          {body}
          tf_device.return
        }}) {{num_cores_per_replica = 1}} : () -> ()
        return
      }}
    }}""")


def letters(body, rules, passes=SATURATE, **options):
    result = eqsat.run_passes(cluster(body), passes, rules=rules, **options)
    return "".join(each.name[2:] for each in result.op.walk() if each.name.startswith("t."))


def test_overlapping_merges_give_fewer_sends():
    module, rules = eqsat.parse_file(INPUTS / "three_sends.mlir"), INPUTS / "merge.egg"
    result = eqsat.run_passes(module, SATURATE, rules=rules)
    sends = [each for each in result.op.walk() if each.name == "tf._XlaHostComputeMlir"]
    assert [len(each.operands) for each in sends] == [2, 1]
    assert not eqsat.check(module, result).findings
    (why,) = eqsat.why_not(module, "merge-sends", rules=rules)
    assert "1 match was left out, since another match rewrites one of the ops" in str(why)
    assert len([e for e in eqsat.explain(module, rules=rules) if e.is_removed]) == 2


@pytest.mark.parametrize("passes", [SATURATE, WRAP])
def test_ops_that_cancel_go_in_pairs(passes):
    assert letters(ops("AAABAAAABA"), pair("A", "A", ERASE_A, ERASE_B), passes) == "ABBA"


@pytest.mark.parametrize(("price", "result"), [(2, "FCF"), (3, "ABCAB")])
def test_a_match_is_priced_as_a_whole(price, result):
    assert letters(ops("ABCAB"), pair("A", "B", *FUSE) + f'(set (price "t.F") {price})') == result


def test_the_match_that_saves_most_wins():
    rules = pair("A", "B", *FUSE) + pair("B", "C", ERASE_A, ERASE_B)
    assert letters(ops("ABCAB"), rules) == "AF"


@pytest.mark.parametrize(("price", "result"), [(1, "FG"), (0, "GBG")])
def test_a_rule_on_one_op_competes_and_never_takes_half(price, result):
    rules = pair("A", "B", *FUSE) + '(set (price "t.F") 2) (rule ((op s _ _)) ((Source s)))'
    rules += (
        f'(rewrite (Source s) {op("s", "G")} :when ((op s "t.A" _))) (set (price "t.G") {price})'
    )
    assert letters(ops("ABA"), rules) == result


def test_the_other_actions_go_with_the_match():
    found = []
    rules = pair("A", "A", *FUSE, '(warn b "fused")', '(must-lower b "stays")')
    assert letters(ops("AAA"), rules, diagnostics=found) == "FA"
    assert [each.message for each in found] == ["fused"]


def test_matches_on_the_same_ops_do_not_mix():
    rules = '(relation way (String String)) (way "t.X" "t.Y") (way "t.U" "t.V")'
    rules += '(set (price "t.X") 0) (set (price "t.V") 0) (set (price "t.U") 2)'
    first = "(let old (Source a)) (union (Op a one (NoValues) (NoValues) (NoAttributes)) old)"
    second = "(union later (Op b two (NoValues) (NoValues) (NoAttributes)))"
    rules += pair("A", "B", first, second, when="(way one two) (= later (Source b))")
    rules += "(rule ((op s _ _)) ((Source s)))"
    assert letters(ops("AB"), rules) == "XY"


def test_matches_that_fill_one_list_go_together():
    rules = f"""(constructor Moved (i64) List)
      (rule ((op a "t.A" here) (op b "t.B" here))
            ({ERASE_B} (statement-at (Moved a) b 0 {op("b", "C")})
             {becomes("a", "(Statements (Moved a))")}))"""
    assert letters(ops("ADBB"), rules) == "CCD"


@pytest.mark.parametrize(
    "rules",
    [
        pair("A", "B", becomes("a", f"(Seq (Source b) {op('a', 'F')})"), ERASE_B),
        "(constructor Short (i64) Stmts)" + pair("A", "B", becomes("a", "(Short a)"), ERASE_B),
        pair("A", "B", becomes("(+ a 99)", op("a", "F")), ERASE_B),
        f'(rule ((op a "t.A" _) (op b "t.A" _)) ({" ".join(FUSE)}))',
    ],
    ids=["holds its own Source", "never spelled out", "no such site", "one op twice"],
)
def test_a_match_that_cannot_be_written_changes_nothing(rules):
    assert letters(ops("AB"), rules) == "AB"


def test_an_op_that_the_pass_moves_is_left_to_it():
    assert letters(ops("AbaBAB"), pair("A", "B", *FUSE), WRAP) == "ABABF"
    launch = f'"tf_device.launch"() ({{ {ops("B")}\n tf_device.return }}) {{device = "{HOST}"}}'
    rules = f'(rule ((op a "t.A" _) (op b "t.B" _)) ({" ".join(FUSE)}))'
    body = f"{ops('A')}\n{launch} : () -> ()"
    assert [letters(body, rules, each) for each in (HOIST, SATURATE)] == ["AB", "F"]


def test_a_match_overlaps_one_inside_an_op_that_it_drops():
    body = f'"t.R"() ({{ {ops("BC")} }}) : () -> ()\n{ops("DA")}'
    rules = pair("R", "D", ERASE_A, ERASE_B)
    rules += f'(rule ((op a "t.B" _) (op b "t.A" _)) ({" ".join(FUSE)}))'
    assert letters(body, rules) == "A"


def test_a_message_quotes_the_rule_as_it_was_written():
    rules = pair("A", "B", *FUSE, '(panic "stop")')
    with pytest.raises(eqsat.EqsatError) as raised:
        letters(ops("AB"), rules)
    assert raised.value.diagnostics[0].location == ("<rules>", 1, 1, rules.rstrip())
