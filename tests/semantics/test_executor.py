"""The host runs as TensorFlow's executor does, and the orders that `check` asks of it."""

from itertools import permutations
from pathlib import Path

import pytest

import eqsat
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.semantics import order
from eqsat.semantics.executor import START, Moment, precede
from eqsat.targets.tpu.verdict import promised_ops
from tests.partition.programs import EXAMPLES
from tests.semantics.programs import (
    HOST,
    KEY,
    branches,
    cluster,
    const,
    exchange,
    host_receive,
    host_send,
    kinds,
    launch,
    loop,
    main,
    module,
    op,
    split,
)

STORED = Path(__file__).parent / "order"
"""Programs, and what an earlier release wrongly made of them."""

EFFECTS = {
    "print": ("PrintV2", "S ->", "%s"),
    "assert": ("Assert", "B, F ->", "%p", "%x"),
    "outfeed": ("OutfeedEnqueueTuple", "F ->", "%x"),
    "callback": ("EagerPyFunc", "->"),
    "write": ("AssignVariableOp", "R, F ->", "%v", "%x"),
    "other write": ("AssignVariableOp", "R, F ->", "%w", "%x"),
    "read": ("ReadVariableOp", "R -> F", "%v"),
    "random": ("TruncatedNormal", "I -> F", "%n"),
    "summary": ("WriteScalarSummary", "R, I, S, F ->", "%w", "%n", "%s", "%x"),
    "unregistered": ("Custom", "F ->", "%x"),
}


def effect(name, attributes="", to="%e"):
    result = to if EFFECTS[name][1].endswith("F") else ""
    return op(*EFFECTS[name], to=result, attributes=attributes)


def gate(body, attributes="is_stateless = false"):
    """Runs `body` in a branch on `%go`, whose result is `%done`."""
    end = '"tf.Yield"(%go) : (B) -> ()'
    regions = f"{{\n{body}{end}\n}}, {{\n{body}{end}\n}}"
    return f'%done = "tf.IfRegion"(%go) ({regions}) {{{attributes}}} : (B) -> B\n'


@pytest.mark.parametrize(
    ("name", "made", "kind", "message"),
    [
        ("variable_race", "split", "race", "AssignVariableOp on the host no longer waits for"),
        ("variable_race", "extracted", "race", "ReadVariableOp on the device no longer waits"),
        ("dummy_strict", "split", "order", "PrintV2 on the host no longer waits for tf.Outfeed"),
        ("assert_reply_outfeed", "split", "order", "on the device no longer waits for tf.Assert"),
        (
            "assert_guards_loop",
            "split",
            "order",
            "may never end, and no longer waits for tf.Assert",
        ),
        ("run_ahead", "split", "run-ahead", "does not wait for the device"),
    ],
)
def test_splits_that_leaned_on_the_order_of_the_text(name, made, kind, message):
    folder = EXAMPLES / "tensorflow-faults" if name == "variable_race" else STORED
    before = eqsat.parse_file(folder / f"{name}.mlir")
    after = eqsat.parse_file(STORED / f"{name}.{made}.mlir")
    findings = eqsat.check(before, after, strict_order=name == "dummy_strict").findings
    assert {finding.kind for finding in findings} == {kind}
    assert any(message in finding.message for finding in findings)


def test_the_edges_are_those_that_tensorflow_exports(monkeypatch):
    """The expected edges are from TensorFlow 2.21's tf-executor-update-control-dependencies."""
    body = [
        effect("print"),
        host_receive("a", "F", "%a"),
        host_send("a", "F", "%x"),
        host_receive("a", "F", "%b"),
        branches("If", "%p", "B", host_receive("c", "F", "%c"), host_receive("d", "F", "%c")),
        op("AssignVariableOp", "R, F ->", "%v", "%b"),
        op("CheckNumerics", "F -> F", "%x", to="%k", attributes='message = ""'),
        launch(effect("other write")),
        effect("read"),
        branches(
            "If", "%p", "B", host_send("e", "F", "%x") + effect("print"), host_send("f", "F", "%k")
        ),
        host_send("g", "F", "%e"),
    ]
    expected = {3: {1}, 5: {0, 1, 3}, 7: {0}, 8: {0, 1, 3, 5}, 10: {0, 1, 3, 5, 8}}
    expected[9] = {0, 1, 3, 5, 6, 7, 8}
    traces = []
    monkeypatch.setattr(order, "reordered_effects", lambda first, *_: traces.append(first) or ())
    source = module(main(KEY + "".join(body)))
    eqsat.check(source, module(main(KEY + "".join(body) + const("%unused", 0, "I"))))
    nodes = source.op.body.operations[0].body.operations[1:]
    node = {inner: number for number, each in enumerate(nodes) for inner in each.walk()}
    found = {}
    for earlier, later in permutations(traces[0].events, 2):
        if node[earlier.op] != node[later.op] and all(precede([(earlier.moment, later.moment)])):
            found.setdefault(node[later.op], set()).add(node[earlier.op])
    assert found == expected


def test_more_pairs_than_one_sweep_takes():
    chain = [START]
    for _ in range(5000):
        chain.append(Moment(chain[-1]))
    aside = Moment(chain[2500])
    assert list(precede([(each, aside) for each in chain])) == [True] * 2501 + [False] * 2500


@pytest.mark.parametrize("host_first", [True, False])
@pytest.mark.parametrize(
    ("on_host", "on_device", "by_default", "strictly"),
    [
        ("write", "read", {"race"}, {"race"}),
        ("write", "other write", set(), set()),
        ("write", "outfeed", {"order"}, {"order"}),
        ("write", "assert", {"order"}, {"order"}),
        ("read", "outfeed", {"order"}, {"order"}),
        ("callback", "read", {"order"}, {"order"}),
        ("callback", "outfeed", {"order"}, {"order"}),
        ("assert", "write", {"order"}, {"order"}),
        ("assert", "outfeed", {"order"}, {"order"}),
        ("assert", "assert", set(), {"order"}),
        ("assert", "read", set(), {"order"}),
        ("assert", "random", set(), {"order"}),
        ("print", "outfeed", set(), {"order"}),
        ("print", "write", set(), {"order"}),
        ("summary", "outfeed", set(), {"order"}),
        ("unregistered", "outfeed", set(), {"order"}),
    ],
)
def test_which_effects_keep_their_order_across_the_sides(
    on_host, on_device, by_default, strictly, host_first
):
    device = effect(on_device, to="%d")
    ops = [effect(on_host, HOST), device]
    before = main(cluster("".join(ops if host_first else ops[::-1])))
    after = main(split(effect(on_host), device))
    assert kinds(before, after) == by_default
    assert kinds(before, after, strict_order=True) == strictly


@pytest.mark.parametrize(
    ("work", "reply", "holds"),
    [
        (effect("write"), "%go", False),
        (gate(effect("write")), "%go", False),
        (gate(effect("write")), "%done", True),
        (gate(effect("write"), "is_stateless = true"), "%done", False),
        (
            gate(effect("write"), "is_stateless = false, _lower_using_switch_merge = true"),
            "%done",
            False,
        ),
        (gate("") + effect("write"), "%done", False),
        (gate(effect("write")).replace('Region"(%go)', 'Region"(%yes)'), "%done", False),
    ],
)
def test_only_a_branch_that_stays_one_ties_an_effect_to_transfers(work, reply, holds):
    first, second = effect("read", to="%a"), effect("read", to="%b")
    before = main(cluster(first + effect("write", HOST) + second))
    host = const("%yes", "true", "B") + host_receive("k", "B", "%go") + work
    device = first + const("%t", "true", "B") + exchange("k", "B -> B", "%t", to="%u") + second
    after = main(split(host + host_send("k", "B", reply), device))
    assert kinds(before, after) == (set() if holds else {"race"})


def test_a_later_effect_waits_through_the_effect_that_it_conflicts_with():
    before = main(cluster(effect("read") + effect("write", HOST) + effect("callback", HOST)))
    host = host_receive("k", "B", "%go") + gate(effect("write")) + effect("callback")
    device = effect("read") + const("%t", "true", "B") + exchange("k", "B ->", "%t")
    assert kinds(before, main(split(host, device)), strict_order=True) == set()


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (host_receive("b", "F", "%b") + host_send("a", "F", "%x"), set()),
        (host_receive("b", "F", "%b") + host_send("a", "F", "%b"), {"deadlock"}),
        (
            branches(
                "If", "%p", "B", *[host_receive("b", "F", "%b") + host_send("a", "F", "%x")] * 2
            ),
            set(),
        ),
        (
            host_receive("b", "F", "%b")
            + branches("If", "%p", "B", *[host_send("a", "F", "%x")] * 2),
            set(),
        ),
        (
            host_receive("b", "F", "%b")
            + branches(
                "If",
                "%p",
                "B",
                host_send("a", "F", "%x"),
                op("Neg", "F -> F", "%b", to="%c") + host_send("a", "F", "%x"),
            ),
            {"deadlock"},
        ),
    ],
)
def test_a_receive_holds_up_only_what_depends_on_it(host, expected):
    device = exchange("a", "-> F", to="%a") + exchange("b", "F ->", "%a")
    assert kinds(main(cluster("")), main(split(host, device))) == expected


@pytest.mark.parametrize(("other", "expected"), [("write", {"deadlock"}), ("other write", set())])
def test_a_branch_waits_for_a_conflict_even_in_the_region_that_does_not_run(other, expected):
    def program(first, second):
        never = op("NotEqual", "I, I -> B", "%one", "%one", to="%q")
        return (
            const("%one", 1, "I") + never + first + branches("If", "%q", "B", effect(other), second)
        )

    host = host_receive("b", "F", "%b") + op("AssignVariableOp", "R, F ->", "%v", "%b")
    device = exchange("a", "-> F", to="%a") + exchange("b", "F ->", "%a")
    after = split(program(host, host_send("a", "F", "%x")), device)
    assert kinds(main(cluster(effect("write", HOST))), main(after)) == expected


@pytest.mark.parametrize(
    "store",
    [
        op("OutfeedEnqueueTuple", "F ->", "%c"),
        op("EagerPyFunc", "F ->", "%c"),
        op("LookupTableInsertV2", "R, I, F ->", "%w", "%n", "%c"),
        op("StatefulUniform", "R, I, F -> F", "%w", "%n", "%c", to="%u"),
    ],
)
def test_every_store_waits_for_the_check_that_fed_it(store):
    check = op("CheckNumerics", "F -> F", "%x", to="%c", attributes='message = ""')
    assert kinds(main(check + store), main(check + store.replace("%c", "%x"))) == {
        "unguarded-write"
    }


@pytest.mark.parametrize(("stride", "expected"), [("%one", set()), ("%n", {"order"})])
@pytest.mark.parametrize("limit", ["%n", "%ten"])
def test_only_a_loop_that_may_not_end_waits_for_an_assert(limit, stride, expected):
    counting = const("%ten", 10, "I") + loop(op("Less", "I, I -> B", "%i", limit, to="%go"), "")
    counting = counting.replace("(%i, %one)", f"(%i, {stride})")
    before = main(cluster(effect("assert", HOST) + counting))
    assert kinds(before, before) == set()
    assert kinds(before, main(cluster(counting) + launch(effect("assert")))) == expected
    assert kinds(before, main(launch(counting + effect("assert")))) == set()


def test_an_assert_does_not_wait_for_a_later_host_loop_that_may_not_end():
    counting = loop(op("Less", "I, I -> B", "%i", "%n", to="%go"), "").replace("%one)", "%n)")
    check = op("Assert", "B, F ->", "%r", "%x")
    test = op("LogicalNot", "B -> B", "%p", to="%o")
    use = op("Neg", "I -> I", "%end", to="%u")
    marked = counting.replace("is_stateless", f"{HOST}, is_stateless")
    guard = op("Assert", "B, F ->", "%o", "%x", attributes=HOST)
    before = main(cluster(test + guard + marked + use, "B"))
    assert kinds(before, main(counting + cluster(test + use, "B") + check)) == {"order"}
    assert kinds(before, main(counting + cluster(test, "B") + check)) == set()


@pytest.mark.parametrize(
    ("limit", "rows", "waits", "overruns"),
    [
        ("16", "1024", False, False),
        ("17", "1024", False, True),
        ("1", "100000", False, False),
        ("2", "?", False, True),
        ("100000", "1", False, True),
        (None, "1", False, True),
        ("17", "100000", True, False),
        (None, "1024", True, False),
    ],
)
def test_a_host_loop_runs_at_most_64_mib_ahead(limit, rows, waits, overruns):
    type = f"tensor<{rows}x1024xf32>"

    def repeated(body):
        test = op("Less", "I, I -> B", "%i", "%limit" if limit else "%n", to="%go")
        return const("%limit", limit or 0, "I") + loop(test, body)

    def batch(marker=""):
        return op("IteratorGetNext", f"R -> {type}", "%w", to="%b", attributes=marker)

    host = batch() + host_send("k", type, "%b") + host_receive("k", "I", "%j") * waits
    device = exchange("k", f"{'I' * waits} -> {type}", *["%i"] * waits, to="%b")
    found = kinds(
        main(cluster(repeated(batch(HOST)))), main(split(repeated(host), repeated(device)))
    )
    assert found == ({"run-ahead"} if overruns else set())


@pytest.mark.parametrize(
    ("rows", "test", "overruns"),
    [
        (1, op("Identity", "B -> B", "%p", to="%q"), True),
        (1, const("%q", "false", "B"), True),
        (4096, op("Less", "I, I -> B", "%i", "%zero", to="%q"), True),
        (4096, op("Less", "I, I -> B", "%zero", "%i", to="%q"), False),
    ],
)
def test_a_receive_that_never_runs_does_not_hold_a_host_loop_back(rows, test, overruns):
    type = f"tensor<{rows}x1024xf32>"

    def repeated(body, sometimes):
        body += test + branches("If", "%q", "B", sometimes, "")
        return loop(op("Less", "I, I -> B", "%i", "%n", to="%go"), body)

    def batch(marker=""):
        return op("IteratorGetNext", f"R -> {type}", "%w", to="%b", attributes=marker)

    host = repeated(batch() + host_send("k", type, "%b"), host_receive("w", "I", "%j"))
    device = repeated(exchange("k", f"-> {type}", to="%b"), exchange("w", "I ->", "%i"))
    found = kinds(main(cluster(repeated(batch(HOST), ""))), main(split(host, device)))
    assert found == ({"run-ahead"} if overruns else set())


def test_a_branch_that_holds_a_transfer_may_not_turn_stateless():
    host = branches("If", "%p", "B", host_send("k", "F", "%x"), "")
    device = branches("If", "%p", "B", exchange("k", "-> F", to="%a"), "")
    old = branches("Case", "%n", "I", effect("print")).replace("= false", "= true")
    before, after = (old + split(h, device) for h in (host, host.replace("= false", "= true")))
    assert kinds(main(before), main(after)) == {"lost-effect"}


def test_an_outfeed_waits_for_an_assert_in_a_call_on_the_host():
    call = '"func.call"(%p, %x) {{callee = @f{}}} : (B, F) -> ()\n'
    callee = f"func.func private @f(%p: B, %x: F) {{\n{effect('assert')}func.return\n}}"
    before = main(cluster(call.format(f", {HOST}") + effect("outfeed"))) + callee
    assert (
        kinds(before, main(launch(call.format("")) + cluster(effect("outfeed"))) + callee) == set()
    )
    assert kinds(before, main(split(call.format(""), effect("outfeed"))) + callee) == {"order"}


def test_the_optimiser_is_held_to_the_order_of_an_unregistered_op():
    before = module(main(cluster(effect("unregistered", HOST) + effect("outfeed"))))
    after = module(main(split(effect("unregistered"), effect("outfeed"))))
    findings = eqsat.check(before, after, ops=promised_ops(before, BUILT_IN_OPS)).findings
    assert [finding.kind for finding in findings] == ["order"]


def test_a_handle_that_a_host_loop_carries_orders_nothing():
    def carrying(marker):
        return f"""%end = "tf.WhileRegion"(%v) ({{
        ^bb0(%h: R):
          {op("Custom", "-> B", to="%go", attributes="is_stateless = true")}"tf.Yield"(%go) : (B) -> ()
        }}, {{
        ^bb0(%h: R):
          {op("AssignVariableOp", "R, F ->", "%h", "%x")}"tf.Yield"(%h) : (R) -> ()
        }}) {{is_stateless = false{marker}}} : (R) -> R
        """

    before = main(cluster(carrying(f", {HOST}") + effect("read", HOST)))
    assert kinds(before, main(launch(carrying("") + effect("read")))) == {"race"}
