"""Effects, their order, and where ops run."""

import pytest

from eqsat.ops.table import OpInfo, OpTable
from tests.semantics.programs import (
    HOST,
    cluster,
    compare,
    const,
    exchange,
    host_receive,
    host_send,
    kinds,
    launch,
    main,
    op,
    split,
)

FIRST, SECOND = op("First", "F ->", "%x"), op("Second", "F ->", "%x")
OUTFEED = op("OutfeedEnqueueTuple", "F ->", "%x")


def read(handle, to, attributes=""):
    return op("ReadVariableOp", "R -> F", handle, to=to, attributes=attributes)


def write(handle, value="%x"):
    return op("AssignVariableOp", "R, F ->", handle, value)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (FIRST + SECOND, set()),
        (SECOND + FIRST, {"order"}),
        (FIRST, {"lost-effect"}),
        (FIRST + SECOND + SECOND, {"extra-effect"}),
        (FIRST + op("Second", "F ->", "%y"), {"value"}),
        (FIRST + op("Second", "F ->", "%x", attributes="n = 1"), {"lost-effect", "extra-effect"}),
        (FIRST + op("Second", "F ->", "%x", attributes='device = "CPU"'), set()),
    ],
)
def test_unknown_ops_run_once_each_and_in_order(after, expected):
    assert kinds(main(FIRST + SECOND), main(after)) == expected


@pytest.mark.parametrize(
    ("one", "other", "commute"),
    [
        (read("%v", "%a"), read("%v", "%b"), True),
        (write("%v"), write("%w"), True),
        (write("%v"), read("%w", "%b"), True),
        (write("%v"), read("%v", "%b"), False),
        (read("%v", "%b"), write("%v"), False),
        (write("%v"), write("%v", "%y"), False),
        (read("%v", "%b"), FIRST, False),
        (FIRST, write("%w"), False),
        (FIRST, op("CheckNumerics", "F -> F", "%x", to="%c", attributes='message = ""'), True),
        (write("%v"), op("Identity", "R -> R", "%v", to="%h") + read("%h", "%b"), False),
    ],
)
def test_only_conflicting_ops_keep_their_order(one, other, commute):
    assert kinds(main(one + other), main(other + one)) == (set() if commute else {"order"})


@pytest.mark.parametrize(("name", "expected"), [("a", {"order"}), ("b", set())])
def test_handles_alias_by_name(name, expected):
    handles = "".join(
        op("VarHandleOp", "-> R", to=to, attributes=f'container = "", shared_name = "{shared}"')
        for to, shared in (("%g", "a"), ("%h", name))
    )
    one, other = write("%g"), write("%h", "%y")
    assert kinds(main(handles + one + other), main(handles + other + one)) == expected


def test_arguments_alias_by_their_unique_id():
    alias = "{tf._resource_arg_unique_id = 0 : i64}"
    arguments = f"%x: F, %v: R {alias}, %w: R {alias}"
    one, other = write("%v"), read("%w", "%b")
    assert kinds(main(one + other, None, arguments), main(other + one, None, arguments)) == {
        "order"
    }


def test_declared_ops_have_the_declared_effects():
    ops = OpTable({"tf.First": OpInfo(effect_class="pure")})
    assert kinds(main(FIRST + SECOND), main(SECOND), ops=ops) == set()


def test_a_variable_shared_by_the_sides_is_a_race():
    before = main(cluster(write("%v") + read("%v", "%a", HOST)))
    assert kinds(before, main(split(read("%v", "%a"), write("%v")))) == {"race"}


def test_an_op_outside_the_cluster_keeps_its_order_with_the_device():
    assert kinds(main(FIRST + cluster(OUTFEED)), main(cluster(OUTFEED) + FIRST)) == {"order"}


def test_embedding_ops_may_leave_for_the_head():
    def receive(attributes=""):
        return op(
            "RecvTPUEmbeddingActivations", "-> F", to="%e", attributes=f'config = ""{attributes}'
        )

    before = main(cluster(OUTFEED + receive(f", {HOST}")))
    assert kinds(before, main(launch(receive()) + cluster(OUTFEED)), strict_order=True) == set()


def test_twin_events_are_told_apart_when_one_changes_sides():
    def program(mark):
        made = op("Make", "-> F", to="%a", attributes=mark) + op(
            "Make", "-> F", to="%b", attributes=HOST
        )
        return main(cluster(made + op("Sub", "F, F -> F", "%a", "%b", to="%o"), "F"), "F")

    assert kinds(program(""), program(HOST), strict_order=True) == set()


def test_random_numbers_may_swap_but_not_merge():
    shape = const("%d", "", "tensor<0xi32>")
    a, b = (op("RandomUniform", "tensor<0xi32> -> F", "%d", to=to) for to in ("%a", "%b"))
    use = op("Sub", "F, F -> F", "%a", "%b", to="%r")
    before = main(shape + a + b + use, "F")
    assert kinds(before, main(shape + b + a + use, "F")) == set()
    assert "lost-effect" in kinds(before, main(shape + a + use.replace("%b", "%a"), "F"))


def test_events_with_equal_operands_match_in_order():
    twice = op("Neg", "F -> F", "%x", to="%m") + op("Neg", "F -> F", "%m", to="%a")
    rest = op("First", "F ->", "%y") + FIRST
    assert kinds(main(twice + op("First", "F ->", "%a") + rest), main(FIRST + rest)) == set()


@pytest.mark.parametrize(
    ("name", "signature", "operands", "to_device", "to_host"),
    [
        ("Neg", "F -> F", ["%x"], True, True),
        ("AsString", "F -> S", ["%x"], False, True),
        ("Custom", "F -> F", ["%x"], False, True),
        ("CheckNumerics", "F -> F", ["%x"], False, True),
        ("CrossReplicaSum", "F, I -> F", ["%x", "%n"], False, False),
    ],
)
def test_which_ops_may_change_sides(name, signature, operands, to_device, to_host):
    device, host = (
        main(cluster(op(name, signature, *operands, to="%a", attributes=mark)))
        for mark in ("", HOST)
    )
    assert kinds(device, device) == set()
    assert kinds(host, device) == (set() if to_device else {"placement"})
    assert kinds(device, host) == (set() if to_host else {"placement"})
    assert kinds(host, device, same_side=True) == {"placement"}


def test_same_side_lets_constants_and_asserts_move():
    def program(mark):
        check = op("Assert", "B, S ->", "%p", "%s", attributes=mark)
        return main(
            cluster(
                op(
                    "Const",
                    "-> F",
                    to="%c",
                    attributes=f"{mark}{mark and ','} value = dense<1.0> : F",
                )
                + check
            )
        )

    assert kinds(program(""), program(HOST), same_side=True) == set()


def test_a_collective_is_not_repeated():
    a, b = (op("CrossReplicaSum", "F, I -> F", "%x", "%n", to=to) for to in ("%a", "%b"))
    assert kinds(main(cluster(a)), main(cluster(a + b))) == {"extra-effect"}


@pytest.mark.parametrize(
    ("acknowledgement", "expected"),
    [
        (op("IdentityN", "B, F -> B, F", "%t", "%c", to="%ack, %unused"), set()),
        (op("Identity", "B -> B", "%t", to="%ack"), {"unguarded-write"}),
    ],
)
def test_a_write_waits_for_its_check(acknowledgement, expected):
    def check(value, mark=""):
        return op("CheckNumerics", "F -> F", value, to="%c", attributes=f'message = ""{mark}')

    negate = op("Neg", "F -> F", "%x", to="%a")
    source = negate + check("%a", f", {HOST}") + op("Abs", "F -> F", "%c", to="%o")
    host = host_receive("k", "F", "%a") + check("%a") + const("%t", "true", "B")
    host += acknowledgement + host_send("k", "B", "%ack")
    device = negate + exchange("k", "F -> B", "%a", to="%u") + op("Abs", "F -> F", "%a", to="%o")
    store = write("%v", "%r")
    assert (
        kinds(main(cluster(source, "F") + store), main(split(host, device, "F") + store))
        == expected
    )


def test_a_write_may_wait_for_either_of_two_equal_checks():
    unused, used = (
        op("CheckNumerics", "F -> F", "%x", to=name, attributes='message = ""')
        for name in ("%r", "%c")
    )
    store = write("%v", "%c")
    assert kinds(main(unused + used + store), main(used + store + unused)) == set()


def test_a_finding_names_both_lines():
    (finding,) = compare(main(FIRST + SECOND), main("\n\n" + SECOND + FIRST)).findings
    assert (finding.before.file, finding.before.line) == ("before.mlir", 3)
    assert (finding.after.file, finding.after.line) == ("after.mlir", 4)
    assert "tf.Second on the host now runs before tf.First" in finding.message


@pytest.mark.parametrize(
    ("marker", "strict", "same"), [(HOST, False, True), (HOST, True, False), ("", False, False)]
)
def test_equal_reads_may_swap_across_an_unknown_op_on_the_other_side(marker, strict, same):
    a, b = (op("ReadVariableOp", "R -> F", "%v", to=name) for name in ("%a", "%b"))
    unknown = op("Unknown", "->", attributes=marker)
    difference = op("Sub", "F, F -> F", "%a", "%b", to="%o")
    before = main(cluster(a + unknown + b + difference, "F"), "F")
    after = main(cluster(b + a + unknown + difference, "F"), "F")
    assert (not kinds(before, after, strict_order=strict)) == same
