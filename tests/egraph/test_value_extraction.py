"""What -eqsat-saturate chooses in the value view."""

import subprocess
import sys

import pytest

import eqsat

T = "tensor<4xf32>"
PAIR = """
;; Sin and Cos of one value are two parts of one op.
(rule ((= s (Op1 "tf.Sin" x "{}" t)) (= c (Op1 "tf.Cos" y "{}" t)))
      ((let both (Op2 "tf.Atan2" x y "{}" t))
       (union s (Op1 "tf.Floor" both "{}" t)) (union c (Op1 "tf.Ceil" both "{}" t))))
(set (price "tf.Sin") 100) (set (price "tf.Cos") 100) (set (price "tf.Atan2") 150)
"""
SUMS = """
(rewrite (Op2 "tf.AddV2" a b "{}" t) (Op2 "tf.AddV2" b a "{}" t))
(birewrite (Op2 "tf.AddV2" (Op2 "tf.AddV2" a b "{}" t) c "{}" t)
           (Op2 "tf.AddV2" a (Op2 "tf.AddV2" b c "{}" t) "{}" t))
"""


def op(result, name, *operands):
    return (
        f'{result} = "tf.{name}"({", ".join(operands)}) : ({", ".join([T] * len(operands))}) -> {T}'
    )


def branch(result, *lines):
    first = "\n".join([*lines, f'"tf.Yield"({lines[-1].split()[0]}) : ({T}) -> ()'])
    regions = f'{{\n{first}\n}}, {{\n"tf.Yield"(%x) : ({T}) -> ()\n}}'
    return (
        f'{result} = "tf.IfRegion"(%p) ({regions}) {{is_stateless = false}} : (tensor<i1>) -> {T}'
    )


def program(lines, *returned):
    types = ", ".join([T] * len(returned))
    head = f"func.func @main(%p: tensor<i1>, %x: {T}, %y: {T}) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {', '.join(returned)} : {types}", "}"])


@pytest.fixture
def saturate(tmp_path):
    def run(rules, lines, *returned, notes=None):
        (tmp_path / "own.egg").write_text(rules)
        module = eqsat.parse(program(lines, *returned))
        files = [tmp_path / "own.egg"]
        result = eqsat.run_passes(
            module, "eqsat-saturate", rules=files, approximate="*", diagnostics=notes
        )
        return [each.name[3:] for each in result.op.walk() if each.name.startswith("tf.")]

    return run


def test_shared_work_is_counted_once(saturate):
    notes = []
    lines = [op("%s", "Sin", "%x"), op("%c", "Cos", "%y")]
    assert saturate(PAIR, lines, "%s", "%c", notes=notes) == ["Atan2", "Floor", "Ceil"]
    assert notes == []


def test_work_that_one_user_cannot_pay_for_is_not_shared(saturate):
    assert saturate(PAIR, [op("%s", "Sin", "%x"), op("%c", "Cos", "%y")], "%s") == ["Sin"]


def test_an_op_waits_for_the_operands_of_its_new_form(saturate):
    lines = [op("%s", "Sin", "%x"), op("%r", "Read"), op("%c", "Cos", "%r")]
    assert saturate(PAIR, lines, "%s", "%c") == ["Read", "Atan2", "Floor", "Ceil"]


def test_no_form_uses_a_value_that_comes_after_its_user(saturate):
    lines = [op("%s", "Sin", "%x"), op("%w", "Write", "%s"), op("%r", "Read")]
    lines += [op("%c", "Cos", "%r")]
    assert saturate(PAIR, lines, "%c") == ["Sin", "Write", "Read", "Cos"]


def test_work_is_not_hoisted_out_of_a_region_to_be_shared(saturate):
    lines = [op("%s", "Sin", "%x"), branch("%b", op("%c", "Cos", "%y"))]
    assert saturate(PAIR, lines, "%s", "%b") == ["Sin", "Cos", "Yield", "Yield", "IfRegion"]


def test_work_is_not_sunk_into_a_region(saturate):
    rules = """(rewrite (Op1 "tf.Cos" (Op1 "tf.Sin" x "{}" t) "{}" t) (Op1 "tf.Tan" x "{}" t))
               (set (price "tf.Sin") 100) (set (price "tf.Tan") 50)"""
    lines = [op("%s", "Sin", "%x"), op("%c", "Cos", "%s")]
    assert saturate(rules, lines, "%c") == ["Tan"]
    assert saturate(rules, [lines[0], branch("%b", lines[1])], "%b")[:2] == ["Sin", "Cos"]


def test_a_tie_in_a_region_frees_an_op_outside(saturate):
    rules = '(rewrite (Op1 "tf.Abs" (Op1 "tf.Neg" x "{}" t) "{}" t) (Op1 "tf.Abs" x "{}" t))'
    lines = [op("%n", "Neg", "%x"), branch("%b", op("%a", "Abs", "%n"))]
    assert "Neg" not in saturate(rules, lines, "%b")


def test_a_limit_is_named_and_the_result_is_no_dearer(saturate):
    lines = [op("%s0", "Read"), *[op(f"%v{i}", "Read") for i in range(7)]]
    lines += [op(f"%s{i + 1}", "AddV2", f"%s{i}", f"%v{i}") for i in range(7)]
    notes = []
    assert saturate(SUMS, lines, "%s7", notes=notes).count("AddV2") == 7
    assert [note.severity for note in notes if "not proven cheapest" in note.message] == ["note"]


@pytest.mark.parametrize(
    ("lines", "cost"),
    [
        ([op("%s", "Sin", "%x"), op("%c", "Cos", "%y")], 152),
        ([op("%s", "Sin", "%x"), branch("%c", op("%d", "Cos", "%y"), op("%e", "Neg", "%d"))], 201),
        ([op("%s", "Neg", "%x"), op("%unused", "Abs", "%x"), op("%c", "Neg", "%s")], 2),
        ([op("%s", "Sin", "%x"), op("%w", "Write", "%s"), op("%c", "Cos", "%w")], 200),
        ([op("%s", "Read"), op("%c", "Read")], 0),
    ],
)
def test_the_pass_and_its_serialized_egraph_agree_on_the_cost(lines, cost):
    module, statistics = eqsat.parse(program(lines, "%s", "%c")), eqsat.Statistics()
    eqsat.run_passes(module, "eqsat-saturate", rules=PAIR, approximate="*", statistics=statistics)
    assert statistics.extractions == [(cost, True)]
    assert eqsat.extract_egraph(eqsat.serialize_egraph(module, rules=PAIR, approximate="*"))[
        1:
    ] == (cost, True)


def test_a_saving_of_one_counts_beside_huge_costs(saturate):
    lines = [op("%s", "Sin", "%x"), op("%c", "Cos", "%y")]
    for shared, first in [(2 * 10**17 - 3, "Atan2"), (2 * 10**17 - 2, "Sin")]:
        rules = PAIR.replace("100", str(10**17)).replace("150", str(shared))
        assert saturate(rules, lines, "%s", "%c")[0] == first


def test_without_a_choice_the_solver_is_not_loaded():
    text = program([op("%s", "Sin", "%x")], "%s")
    code = (
        f"import sys, eqsat; eqsat.run_passes(eqsat.parse({text!r}), 'eqsat-saturate');"
        "sys.exit('highspy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("returned", ["%shape", "%a"])
@pytest.mark.parametrize(("name", "stays"), [("tf.FloorDiv", True), ("tf.Maximum", False)])
def test_an_op_that_can_fail_stays_though_its_elements_are_unused(name, stays, returned):
    t = "tensor<1xi32>"
    module = eqsat.parse(f"""func.func @main(%a: {t}, %b: {t}) -> {t} {{
      %d = "{name}"(%a, %b) : ({t}, {t}) -> {t}
      %n = "tf.Neg"(%d) : ({t}) -> {t}
      %shape = "tf.Shape"(%n) : ({t}) -> {t}
      return {returned} : {t}
    }}""")
    text = eqsat.print_module(eqsat.run_passes(module, "eqsat-saturate"))
    assert (name in text) == stays
    assert returned == "%a" or ("tf.Shape" in text) == stays
