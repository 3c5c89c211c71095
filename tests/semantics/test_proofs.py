"""A proof covers every path, trip and replica."""

import re

import pytest

import eqsat
from benchmarks import mutate_outputs
from eqsat.semantics import Limits, Verdict
from tests.semantics.programs import (
    HOST,
    branches,
    cluster,
    compare,
    const,
    exchange,
    host_receive,
    host_send,
    kinds,
    loop,
    main,
    op,
    split,
)

OPEN = op("Less", "I, I -> B", "%i", "%n", to="%go")
READ = op("ReadVariableOp", "R -> F", "%v", to="%seen")
WRITE = op("AssignVariableOp", "R, F ->", "%v", "%x")


@pytest.mark.parametrize("placement", ["keep", "free"])
@pytest.mark.parametrize("path", mutate_outputs.WORKLOADS, ids=lambda path: path.stem)
def test_a_workload(path, placement):
    result = eqsat.check(*mutate_outputs.programs(path, placement), same_side=placement == "keep")
    assert result.verdict is Verdict.NO_DIFFERENCE, str(result)
    if placement == "keep":
        assert str(result).endswith("(a proof: the terms are equal on every path)")


def nest(name):
    body = op(name, "I ->", "%i", attributes=HOST)
    for level in range(14):
        body = loop(OPEN, body)
        for name in ("zero", "one", "end", "i", "go", "next"):
            for end in ":,) ":
                body = body.replace(f"%{name}{end}", f"%{name}_{level}{end}")
    return main(cluster(body))


def test_the_work_does_not_double_with_each_nested_loop():
    assert compare(nest("Show"), nest("Show"), limits=Limits(steps=5000)).proven
    assert compare(nest("Show"), nest("Hide"), limits=Limits(steps=5000)).findings


def test_a_collective_may_not_leave_its_branch():
    summed = op("CrossReplicaSum", "F, I -> F", "%x", "%n", to="%sum")
    shown = op("Show", "F ->", "%sum")
    before = main(cluster(branches("If", "%p", "B", summed + shown, "")))
    after = main(cluster(summed + branches("If", "%p", "B", shown, "")))
    assert kinds(before, after) == {"extra-effect"}


def test_a_mirror_may_count_as_the_device_does():
    def counted(body):
        text = const("%m", 5000, "I") + loop(op("Less", "I, I -> B", "%i", "%m", to="%go"), body)
        return re.sub(r"\bI\b", "tensor<i64>", text)

    before = main(cluster(counted(op("One", "->", attributes=HOST))))
    assert compare(
        before, main(split(counted(op("One", "->")), counted(""))), same_side=True
    ).proven


def test_two_counters_that_part_on_a_late_trip_are_not_taken_for_one():
    def program(shown):
        return main(f"""{const("%zero", 0, "I")}{const("%one", 1, "I")}{const("%cap", 5000, "I")}
        %end:2 = "tf.WhileRegion"(%zero, %zero) ({{
        ^bb0(%i: I, %j: I):
          {OPEN}"tf.Yield"(%go) : (B) -> ()
        }}, {{
        ^bb0(%i: I, %j: I):
          {op("Show", "I ->", shown)}{op("AddV2", "I, I -> I", "%i", "%one", to="%a")}
          {op("AddV2", "I, I -> I", "%j", "%one", to="%b")}
          {op("Minimum", "I, I -> I", "%b", "%cap", to="%c")}"tf.Yield"(%a, %c) : (I, I) -> ()
        }}) {{is_stateless = false, parallel_iterations = 1 : i64}} : (I, I) -> (I, I)
        """)

    assert compare(program("%j"), program("%j")).proven
    result = compare(program("%i"), program("%j"))
    assert result.verdict is Verdict.UNDECIDED
    assert "operand 0 of tf.Show" in result.undecided[0]


def test_a_new_loop_may_not_end():
    assert compare(main(""), main(loop(OPEN, ""))).verdict is Verdict.UNDECIDED


def signal(key):
    """The device's end of a message to the host, and the host's, which then writes."""
    return exchange(key, "F ->", "%x"), host_receive(key, "F", "%got")


@pytest.mark.parametrize(("waits", "expected"), [((1, 1), set()), ((1, 0), {"race"})])
def test_an_order_must_hold_on_every_branch(waits, expected):
    marked = op("AssignVariableOp", "R, F ->", "%v", "%x", attributes=HOST)
    before = main(cluster(READ + marked))
    ends = [signal(key) if wait else ("", "") for key, wait in zip("ab", waits, strict=True)]
    device, host = (branches("If", "%p", "B", *each) for each in zip(*ends, strict=True))
    host = host.replace('"tf.Yield"() : ()', '"tf.Yield"(%x) : (F)').replace(
        "(B) -> ()", "(B) -> F"
    )
    after = main(split("%z = " + host + WRITE.replace("%x", "%z"), READ + device))
    assert kinds(before, after) == expected
    assert compare(before, after).paths == 1 or expected


def test_an_order_that_runs_through_a_branch_is_asked_where_the_branch_is_skipped():
    inner = op("AssignVariableOp", "R, F ->", "%v", "%y")
    marked = op("AssignVariableOp", "R, F ->", "%v", "%x", attributes=HOST)
    before = main(cluster(READ + branches("If", "%p", "B", inner, "") + marked))
    sent, received = signal("k")
    host = branches("If", "%p", "B", received, "")
    host = host.replace('"tf.Yield"() : ()', '"tf.Yield"(%x) : (F)').replace(
        "(B) -> ()", "(B) -> F"
    )
    device = READ + branches("If", "%p", "B", inner + sent, "")
    assert kinds(before, main(split("%z = " + host + WRITE.replace("%x", "%z"), device))) == {
        "race"
    }


@pytest.mark.parametrize("replies", [True, False])
def test_an_order_must_hold_from_one_trip_to_the_next(replies):
    on_host = op("ReadVariableOp", "R -> F", "%v", to="%seen", attributes=HOST)
    before = main(cluster(loop(OPEN, WRITE + on_host)))
    host = host_receive("k", "B", "%q")
    host += f"""%z = "tf.IfRegion"(%q) ({{\n{READ}"tf.Yield"(%q) : (B) -> ()
    }}, {{\n"tf.Yield"(%q) : (B) -> ()\n}}) {{is_stateless = false}} : (B) -> B\n"""
    device = WRITE + const("%true", "true", "B")
    if replies:
        host += host_send("k", "B", "%z")
    device += exchange("k", "B -> B" if replies else "B ->", "%true", to="%ack" * replies)
    result = compare(before, main(split(loop(OPEN, host), loop(OPEN, device))))
    assert result.proven if replies else result.findings[0].kind == "race"


def test_a_send_and_its_receive_must_stand_under_one_condition():
    sent, received = signal("k")
    test = const("%c", 123_456, "I") + op("NotEqual", "I, I -> B", "%n", "%c", to="%q")
    after = main(split(received, test + branches("If", "%q", "B", sent, "")))
    (finding,) = compare(main(cluster("")), after).findings
    assert finding.kind == "deadlock" and "%n = 123456" in finding.input


@pytest.mark.parametrize("last", ["%x", "%y"])
def test_the_last_of_many_replicas_counts(last):
    def program(last):
        inputs, body = ", ".join(["%x"] * 63 + [last]), cluster(op("Show", "F ->", "%a"))
        return main(
            f"tf_device.replicate([{inputs}] as %a: F) {{n = 64 : i32}} {{\n{body}tf_device.return\n}}"
        )

    result = compare(program("%x"), program(last))
    assert result.proven if last == "%x" else result.verdict is not Verdict.NO_DIFFERENCE


def test_a_loop_may_carry_a_tuple_that_it_was_given():
    pair = "tuple<I, F>"

    def element(index, type, to):
        attributes = f"index = {index} : i32"
        return op("mhlo.get_tuple_element", f"{pair} -> {type}", "%t", to=to, attributes=attributes)

    body = f"""%r = "mhlo.while"(%given) ({{
    ^bb0(%t: {pair}):
      {element(0, "I", "%i")}{OPEN}"mhlo.return"(%go) : (B) -> ()
    }}, {{
    ^bb0(%t: {pair}):
      {element(1, "F", "%f")}{op("mhlo.tuple", f"I, F -> {pair}", "%n", "%f", to="%next")}
      "mhlo.return"(%next) : ({pair}) -> ()
    }}) : ({pair}) -> {pair}"""
    program = main(body, pair, f"%given: {pair}, %n: I")
    assert compare(program, program).proven
