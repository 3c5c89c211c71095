"""Where terms differ, the answer is an input that shows it, or else names the term."""

from pathlib import Path

import pytest
import z3

import eqsat
from benchmarks import mutate_outputs
from eqsat.cli.check import main as check_files
from eqsat.semantics import Limits, Verdict
from tests.semantics.programs import HOST, branches, cluster, compare, const, kinds, loop, main, op
from tests.semantics.test_values import formula

PAIRS = Path(__file__).parent / "pairs"
SMALL = [path for path in mutate_outputs.WORKLOADS if path.stat().st_size < 40_000]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize(
    ("name", "input"),
    [
        ("all_finite", "inf"),
        ("dims_swapped", "%arg0 = [["),
        ("gather_to_host", "%arg1 = ["),
        ("mean_thr", "%arg0 = ["),
        ("open_trip5", "true after 4 trips"),
        ("str_eq_val", '["<'),
        ("truncate", "%arg0 = ["),
        ("unused_div", "%arg1 = 0"),
    ],
)
def test_a_difference_comes_with_its_input(name, input, order, capsys):
    assert check_files([str(PAIRS / f"{name}_{side}.mlir") for side in order]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any(input in line for line in lines if line.startswith("  input: "))


def test_a_workload_whose_threshold_was_doubled():
    (path,) = [each for each in SMALL if each.stem == "cond_loss_spike_report"]
    source, output = mutate_outputs.programs(path, "keep")
    text = eqsat.print_module(output)
    assert text.count("dense<3.000000e+00>") == 1
    result = eqsat.check(source, eqsat.parse(text.replace("dense<3.000000e+00>", "dense<6.0>")))
    assert result.verdict is Verdict.DIFFERENT
    assert any(" = " in line for line in result.findings[0].input)


@pytest.mark.parametrize("seed", range(24))
def test_a_mutant_of_a_split_workload_does_not_pass(seed):
    name = "cond_loss_spike_report"
    (source,) = [eqsat.parse_file(path) for path in SMALL if path.stem == name]
    output = eqsat.parse_file(PAIRS / f"{name}_split.mlir")
    mutant, result = mutate_outputs.trial(seed, source, output, Limits(bytes=1 << 23))
    assert result.verdict is not Verdict.NO_DIFFERENCE or mutant.excuse, mutant.change


@pytest.mark.parametrize(
    ("old", "new"),
    [('device:CPU:0"}>', 'device:CPU:0x"}>'), ("placement = true", "placement = false")],
)
def test_a_changed_device_or_cluster_setting(old, new):
    text = (PAIRS / "cond_loss_spike_report_split.mlir").read_text()
    assert old in text
    (finding,) = eqsat.check(eqsat.parse(text), eqsat.parse(text.replace(old, new))).findings
    assert finding.kind == "placement"


def if_equal(text, value):
    test = const("%c", value, "I") + op("Equal", "I, I -> B", "%r", "%c", to="%q")
    ending = test + branches("If", "%q", "B", op("One", "->"), "") + "func.return %x"
    return formula(text, "I").replace("func.return %r", ending)


def test_the_solver_finds_the_one_input_that_reaches_a_branch():
    result = compare(if_equal("Mul(x, 3)", 3 * 411_523), if_equal("Mul(x, 5)", 3 * 411_523))
    x = int(result.findings[0].input[-1].removeprefix("%x = "))
    assert 3 * 411_523 in (3 * x % 2**32, 5 * x % 2**32)


def test_a_branch_that_no_input_reaches_shows_nothing():
    never = if_equal("Mul(x, 2)", 7)
    assert kinds(never, never.replace("tf.One", "tf.Two")) == set()


def test_a_term_that_no_input_reached_is_named():
    def program(bound):
        test = const("%c", bound, "F") + op("Greater", "F, F -> B", "%t", "%c", to="%r")
        wave = op("Sin", "F -> F", "%x", to="%u") + op("Cos", "F -> F", "%x", to="%k")
        return main(wave + op("Mul", "F, F -> F", "%u", "%k", to="%t") + test, "B")

    # Whatever the product holds, the two differ. It takes a sine to see that it stays below both.
    result = compare(program(0.6), program(0.7))
    assert result.verdict is Verdict.UNDECIDED
    assert "dense<6.000000e-01>" in result.undecided[0] and "became" in result.undecided[0]


def test_a_size_that_is_too_large_to_try_is_not_passed():
    text = (PAIRS / "truncate_a.mlir").read_text()
    before, after = (eqsat.parse(text.replace("<128>", f"<{10**9 + n}>")) for n in (0, 1))
    assert eqsat.check(before, after).verdict is Verdict.UNDECIDED


def test_a_cast_does_not_stand_in_for_a_clip():
    clip = const("%low", 0.0, "F") + const("%high", 255.0, "F")
    clip += op("ClipByValue", "F, F, F -> F", "%x", "%low", "%high", to="%clipped")
    before, after = (
        main(clip + op("Cast", "F -> tensor<ui8>", value, to="%r"), "tensor<ui8>")
        for value in ("%clipped", "%x")
    )
    assert kinds(before, after) == {"value"}


def test_a_branch_with_effects_may_not_turn_stateless():
    program = main(branches("If", "%p", "B", op("One", "->"), ""))
    assert kinds(program, program.replace("= false", "= true")) == {"lost-effect"}


def test_one_false_claim_to_be_stateless_does_not_excuse_another():
    program = branches("If", "%p", "B", op("One", "->"), "").replace("= false", "= true")
    program = main(program + branches("If", "%p", "B", op("Two", "->"), ""))
    assert kinds(program, program.replace("= false", "= true")) == {"lost-effect"}


def test_the_shape_that_is_ensured_counts():
    def program(size):
        shape = f"shape = #tf_type.shape<{size}>"
        body = op("EnsureShape", "tensor<*xf32> -> tensor<4xf32>", "%x", to="%r", attributes=shape)
        return main(body, "tensor<4xf32>", "%x: tensor<*xf32>")

    assert compare(program(4), program(5)).verdict is not Verdict.NO_DIFFERENCE


def test_equal_samples_are_no_proof():
    result = compare(formula("Neg(Neg(x))", "F"), formula("x", "F"))
    assert str(result) == "no difference found on 1 path (a test, not a proof)"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("Digamma(Neg(x))", "Neg(Digamma(x))", Verdict.UNDECIDED),
        ("BesselI0e(Neg(x))", "BesselI0e(x)", Verdict.UNDECIDED),
        ("Igamma(x, y)", "Igamma(y, x)", Verdict.UNDECIDED),
        ("Relu(BesselI0e(x))", "BesselI0e(x)", Verdict.UNDECIDED),
        ("Cosh(Neg(x))", "Cosh(x)", Verdict.NO_DIFFERENCE),
        ("Erf(Neg(x))", "Neg(Erf(x))", Verdict.NO_DIFFERENCE),
        ("Digamma(x)", "Digamma(y)", Verdict.UNDECIDED),
        ("L2Loss(Digamma(x))", "L2Loss(Digamma(2.0))", Verdict.UNDECIDED),
        ("Sub(Digamma(x), y)", "AddV2(Digamma(x), y)", Verdict.DIFFERENT),
    ],
)
def test_made_up_results_show_nothing_that_a_law_could_explain(before, after, verdict):
    result = compare(formula(before, "F"), formula(after, "F"))
    assert result.verdict is verdict
    assert all("no kernel for tf." in reason for reason in result.undecided)


@pytest.mark.parametrize(
    ("flags", "verdict"), [("alpha = 0.3 : f32", Verdict.UNDECIDED), ("", Verdict.NO_DIFFERENCE)]
)
def test_an_absent_attribute_is_the_default(flags, verdict):
    before, after = (
        main(op("LRN", "F -> F", "%x", to="%r", attributes=each), "F")
        for each in ("alpha = 1.0 : f32", flags)
    )
    assert compare(before, after).verdict is verdict


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("Exp(Neg(Square(Sub(x, {}.0))))", "F"),
        ("Tanh(Sub(Abs(x), {}00.0))", "F"),
        ("FloorDiv(1, AddV2(Abs(Sub(x, {})), 1))", "I"),
    ],
)
def test_a_difference_that_shows_only_near_a_constant(text, type):
    assert kinds(*(formula(text.format(each), type) for each in (50_000, 70_000))) == {"value"}


def test_the_types_in_a_region_that_is_not_interpreted_count():
    def program(type):
        there = op("mhlo.convert", f"F -> {type}", "%b", to="%c")
        back = op("mhlo.convert", f"{type} -> F", "%c", to="%d")
        region = f'^bb0(%a: F, %b: F):\n{there}{back}"mhlo.return"(%d) : (F) -> ()'
        return main(f'%r = "mhlo.reduce"(%x, %y) ({{\n{region}\n}}) : (F, F) -> F', "F")

    result = compare(program("tensor<f16>"), program("tensor<bf16>"))
    assert result.verdict is not Verdict.NO_DIFFERENCE


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("Pow", Verdict.DIFFERENT),
        ("GatherNd", Verdict.UNDECIDED),
        ("Reshape", Verdict.UNDECIDED),
        ("Mul", Verdict.NO_DIFFERENCE),
    ],
)
def test_an_op_that_may_fail_does_not_leave_its_guard(name, verdict):
    work, use = op(name, "I, I -> I", "%n", "%n", to="%g"), op("Show", "I ->", "%g")
    inside = main(branches("If", "%p", "B", work + use, ""))
    outside = main(work + branches("If", "%p", "B", use, ""))
    assert compare(inside, outside).verdict is compare(outside, inside).verdict is verdict


def counted(trips, body=""):
    return const("%last", trips, "I") + loop(op("Less", "I, I -> B", "%i", "%last", to="%go"), body)


ONE, END = op("One", "->"), op("Identity", "I -> I", "%end", to="%r")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (counted(999) + END, const("%r", 999, "I"), Verdict.UNDECIDED),
        (counted(999) + END, counted(999) + const("%r", 999, "I"), Verdict.UNDECIDED),
        (counted(999, ONE * 2) + END, counted(1998, ONE) + END, Verdict.UNDECIDED),
        (counted(20) + END, counted(21) + END, Verdict.DIFFERENT),
        (counted(999, ONE) + END, counted(999) + END, Verdict.DIFFERENT),
    ],
)
def test_a_loop_that_was_cut_short_shows_only_what_its_first_trips_do(before, after, verdict):
    limits = Limits(counted_trips=4)
    assert compare(main(before, "I"), main(after, "I"), limits=limits).verdict is verdict


@pytest.mark.parametrize(("modulus", "expected"), [(10, set()), (11, {"failure"})])
def test_a_gather_may_change_sides_if_its_indices_are_in_range(modulus, expected):
    def program(marker):
        table, rows = "tensor<10xf32>", "tensor<4xi32>"
        body = const("%m", modulus, "I") + const("%axis", 0, "I")
        body += op("FloorMod", f"{rows}, I -> {rows}", "%at", "%m", to="%i")
        signature = f"{table}, {rows}, I -> tensor<4xf32>"
        body += op("GatherV2", signature, "%t", "%i", "%axis", to="%o", attributes=marker)
        return main(cluster(body, "tensor<4xf32>"), "tensor<4xf32>", f"%t: {table}, %at: {rows}")

    assert kinds(program(HOST), program("")) == expected


def test_a_bad_slice_bound_fails_only_on_the_host():
    def program(marker):
        one, two = "tensor<1xi32>", "tensor<2xf32>"
        signature = f"tensor<5xf32>, {one}, {one} -> {two}"
        body = const("%size", 2, one)
        body += op("Slice", signature, "%t", "%at", "%size", to="%o", attributes=marker)
        return main(cluster(body, two), two, f"%t: tensor<5xf32>, %at: {one}")

    assert kinds(program(HOST), program("")) == {"failure"}


@pytest.mark.parametrize("count", [3, 9])
def test_many_effects_that_look_alike_raise_no_alarm(count):
    def program(numbers):
        drawn = (op("RandomUniform", "I -> F", "%n", to=f"%u{i}") for i in numbers)
        return main("".join(drawn) + "".join(op("Show", "F ->", f"%u{i}") for i in range(count)))

    result = compare(program(range(count)), program(reversed(range(count))))
    assert result.verdict is (Verdict.NO_DIFFERENCE if count == 3 else Verdict.UNDECIDED)


def test_the_solver_keeps_to_its_own_context(monkeypatch):
    """z3's operators on floats mix in its main context, which can crash the process."""
    contexts, add = set(), z3.Solver.add

    def watch(solver, *goals):
        contexts.add(solver.ctx)
        add(solver, *goals)

    def refuse(*_):
        raise AssertionError("an operator on floats")

    monkeypatch.setattr(z3.Solver, "add", watch)
    for name in ("add", "sub", "mul", "truediv", "neg"):
        monkeypatch.setattr(z3.FPRef, f"__{name}__", refuse)
    text = "Relu(Sub(Neg(Abs(Mul(x, 2.0))), {}.0))"
    assert not compare(formula(text.format(3), "F"), formula(text.format(5), "F")).findings
    assert contexts
