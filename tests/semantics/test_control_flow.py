"""Branches, loops, calls and replicas, and what the checker says it left out."""

import pytest

from eqsat.semantics import Limits, Verdict
from tests.semantics.programs import (
    HOST,
    branches,
    cluster,
    compare,
    const,
    exchange,
    host_receive,
    kinds,
    loop,
    main,
    op,
    split,
)

ONE, TWO, THREE = (op(name, "->") for name in ("One", "Two", "Three"))


def marked(name):
    return op(name, "->", attributes=HOST)


@pytest.mark.parametrize(
    ("twin", "expected"),
    [
        ((ONE, TWO), set()),
        ((ONE, ""), {"lost-effect"}),
        (("", TWO), {"lost-effect"}),
        ((TWO, ONE), {"lost-effect", "extra-effect"}),
    ],
)
def test_both_branches_of_a_twin_are_run(twin, expected):
    predicate = op("Less", "F, F -> B", "%x", "%y", to="%q")
    before = main(cluster(predicate + branches("If", "%q", "B", marked("One"), marked("Two"))))
    host = host_receive("k", "B", "%q") + branches("If", "%q", "B", *twin)
    assert kinds(before, main(split(host, predicate + exchange("k", "B ->", "%q")))) == expected


@pytest.mark.parametrize(("last", "is_right"), [("Equal", True), ("LessEqual", False)])
def test_a_case_as_nested_ifs_meets_an_index_out_of_range(last, is_right):
    tests = const("%c0", 0, "I") + const("%c1", 1, "I")
    tests += op("Equal", "I, I -> B", "%n", "%c0", to="%is0") + op(
        last, "I, I -> B", "%n", "%c1", to="%is1"
    )
    after = tests + branches("If", "%is0", "B", ONE, branches("If", "%is1", "B", TWO, THREE))
    result = compare(main(branches("Case", "%n", "I", ONE, TWO, THREE)), main(after))
    assert (result.verdict is Verdict.NO_DIFFERENCE) == is_right
    assert is_right or result.findings[0].input[0].endswith("is -1")


def test_outcomes_that_rule_each_other_out_raise_no_alarm():
    test = const("%c0", 0, "I") + op("Equal", "I, I -> B", "%n", "%c0", to="%is0")
    start = test + branches("If", "%is0", "B", THREE, "")
    before = main(start + branches("Case", "%n", "I", ONE, TWO))
    assert kinds(before, main(start + branches("If", "%is0", "B", ONE, TWO))) == set()


@pytest.mark.parametrize(
    ("predicate", "bodies", "verdict"),
    [
        (op("Greater", "I, I -> B", "%m", "%n", to="%q"), (ONE, TWO), "no difference found"),
        (op("GreaterEqual", "I, I -> B", "%n", "%m", to="%q"), (TWO, ONE), "no difference found"),
        (op("LessEqual", "I, I -> B", "%n", "%m", to="%q"), (ONE, TWO), "different"),
        (op("Identity", "B -> B", "%p", to="%q"), (ONE, TWO), "different"),
    ],
)
def test_a_rewritten_predicate(predicate, bodies, verdict):
    bound = const("%m", 1000, "I")
    before = (
        bound + op("Less", "I, I -> B", "%n", "%m", to="%q") + branches("If", "%q", "B", ONE, TWO)
    )
    after = bound + predicate + branches("If", "%q", "B", *bodies)
    assert compare(main(before), main(after)).verdict == verdict


def counted(trips, body):
    return const("%m", trips, "I") + loop(op("Less", "I, I -> B", "%i", "%m", to="%go"), body)


@pytest.mark.parametrize(
    ("trips", "expected"), [(20, set()), (19, {"leftover", "lost-effect"}), (21, {"deadlock"})]
)
def test_the_host_counts_for_itself(trips, expected):
    before = main(cluster(counted(20, op("Show", "I ->", "%i", attributes=HOST))))
    host = counted(trips, host_receive("k", "I", "%j") + op("Show", "I ->", "%j"))
    after = main(split(host, counted(20, exchange("k", "I ->", "%i"))))
    assert kinds(before, after, same_side=True) == expected


def test_an_open_loop_is_run_for_several_trips():
    condition = op("Less", "I, I -> B", "%i", "%n", to="%go")
    before = main(loop(condition, op("Show", "I ->", "%i")))
    assert kinds(before, main(loop(condition, op("Show", "I ->", "%zero")))) == {"value"}
    assert compare(before, before).proven


def test_a_long_loop_is_compared_by_its_body():
    program = main(counted(10**9, ONE))
    assert compare(program, program, limits=Limits(steps=100)).proven
    for limits, trips in ((Limits(), 1024), (Limits(steps=100), 3)):
        result = compare(program, main(counted(10**9, "")), limits=limits)
        assert result.verdict is Verdict.DIFFERENT
        assert f"more than {trips} trips" in result.unexplored[0]


@pytest.mark.parametrize(
    ("trips", "on_host", "verdict"),
    [(1000, 999, "different"), (5000, 5000, "no difference found"), (10**6, 999_999, "undecided")],
)
def test_a_wrong_count_in_a_long_loop_is_not_passed(trips, on_host, verdict):
    before = main(cluster(counted(trips, marked("One"))))
    after = main(split(counted(on_host, ONE), counted(trips, "")))
    assert compare(before, after, limits=Limits(steps=50_000)).verdict == verdict


def test_a_changed_condition_in_an_open_loop_gets_an_input():
    def program(*operands):
        body = (
            op("Step", "-> I", to="%step")
            + const("%ten", 10, "I")
            + op("FloorMod", "I, I -> I", *operands, to="%rest")
            + op("Equal", "I, I -> B", "%rest", "%zero", to="%due")
            + branches("If", "%due", "B", ONE, "")
        )
        return main(loop(op("Less", "I, I -> B", "%i", "%n", to="%go"), body))

    assert kinds(program("%step", "%ten"), program("%ten", "%step"))


def test_a_condition_may_be_computed_again_in_another_way():
    def test(name, *operands):
        return op("Equal", "F, F -> B", *operands, to=name)

    def program(again):
        uses = branches("If", "%a", "B", ONE, "") + branches("If", "%b", "B", TWO, "")
        return main(test("%a", "%x", "%y") + again + uses)

    assert kinds(program(test("%b", "%x", "%y")), program(test("%b", "%y", "%x"))) == set()
    assert kinds(program(test("%b", "%x", "%y")), program(test("%b", "%y", "%y")))


def test_effects_in_a_mapped_region_run_on_each_core():
    cores = "num_cores_per_replica = 2"
    choice = branches("If", "%p", "B", ONE, "")
    mapped = choice.replace("{is_", f"{{{HOST}, _xla_map_outside_compilation = true, is_")
    before = main(cluster(mapped, attributes=cores))
    assert kinds(before, main(split([choice, choice], "", attributes=cores))) == set()
    assert kinds(before, main(split([choice, ""], "", attributes=cores))) == {"lost-effect"}


def test_many_branches_need_one_run_for_a_proof():
    def program(odd_one):
        parts = (
            op("Ask", "-> B", to=f"%q{i}")
            + branches("If", f"%q{i}", "B", ONE, THREE if i == odd_one else TWO)
            for i in range(30)
        )
        return main("".join(parts))

    assert compare(program(None), program(None), limits=Limits(steps=200)).proven
    assert "extra-effect" in kinds(program(None), program(27))


def test_a_branch_that_cannot_run_is_listed():
    program = main(const("%q", "true", "B") + branches("If", "%q", "B", ONE, TWO))
    assert "before.mlir:3: region 1 of tf.IfRegion" in compare(program, program).unexplored


def test_functional_control_flow_means_what_regions_mean():
    call = op(
        "If",
        "B ->",
        "%p",
        attributes="then_branch = @one, else_branch = @two, is_stateless = false",
    )
    callees = "".join(
        f"func.func private @{name}() {{\n{body}func.return\n}}\n"
        for name, body in (("one", ONE), ("two", TWO))
    )
    assert kinds(main(call) + callees, main(branches("If", "%p", "B", ONE, TWO))) == set()
    assert kinds(main(call) + callees, main(branches("If", "%p", "B", TWO, ONE))) != set()


def test_each_replica_has_its_own_arguments():
    def program(inputs):
        body = cluster(op("Show", "F ->", "%a"))
        return main(
            f"tf_device.replicate([{inputs}] as %a: F) {{n = 2 : i32}} {{\n{body}tf_device.return\n}}"
        )

    assert kinds(program("%x, %y"), program("%x, %y")) == set()
    assert kinds(program("%x, %y"), program("%x, %x")) == {"value"}


def test_calls_may_be_deep():
    def program(last):
        chain = (
            f"func.func private @f{i}() {{\nfunc.call @f{i + 1}() : () -> ()\nfunc.return\n}}\n"
            for i in range(2000)
        )
        return (
            main("func.call @f0() : () -> ()")
            + "".join(chain)
            + f"func.func private @f2000() {{\n{last}func.return\n}}"
        )

    assert kinds(program(ONE), program("")) == {"lost-effect"}


def test_recursion_is_cut_and_reported():
    program = f"func.func @f() {{\n{ONE}func.call @f() : () -> ()\nfunc.return\n}}"
    result = compare(program, program)
    assert result.verdict is Verdict.NO_DIFFERENCE
    assert "recursion" in result.unexplored[0]
    assert kinds(program, program.replace(ONE, "")) == {"lost-effect"}


def test_a_changed_signature():
    assert kinds(main(""), main("", None, "%x: F")) == {"signature"}
    assert kinds(main(""), main("").replace("@main", "@other")) == {"signature"}


@pytest.mark.parametrize(
    "program",
    [
        "func.func @main() {\ncf.br ^next\n^next:\nfunc.return\n}",
        main(f'"other.region"() ({{\n{marked("One")}"other.end"() : () -> ()\n}}) : () -> ()'),
        main(
            split(
                host_receive("k", "F", "%a") + host_receive("k", "F", "%b"),
                exchange("k", "F ->", "%x"),
            )
        ),
    ],
)
def test_what_cannot_be_run_is_undecided(program):
    assert compare(program, program).verdict is Verdict.UNDECIDED
