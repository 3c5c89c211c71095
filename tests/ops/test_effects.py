import re
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eqsat.ir.core import Block
from eqsat.ops.calls import functions
from eqsat.ops.resources import locks, modes_conflict
from eqsat.syntax import parse
from eqsat.targets.tpu.analysis.effects import Effects

HANDLE = "tensor<!tf_type.resource>"
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def op(name, operands="", results="", attributes="", regions=()):
    """An op whose operands and results are handles, apart from the predicate %p."""
    types = [
        ", ".join(
            "tensor<i1>" if value == "%p" else HANDLE for value in re.findall(r"%\w+", values)
        )
        for values in (operands, results)
    ]
    bodies = f"({', '.join(f'{{{region}}}' for region in regions)})" if regions else ""
    left = f"{results} = " if results else ""
    return f'{left}"{name}"({operands}) {bodies} {{{attributes}}} : ({types[0]}) -> ({types[1]})\n'


def read(handle):
    return op("tf.ReadVariableOp", handle)


def write(handle):
    return op("tf.AssignVariableOp", handle)


def variable(result, name):
    return op("tf.VarHandleOp", "", result, f'container = "", shared_name = "{name}"')


def call(name, operands="", results="", kind="tf.StatefulPartitionedCall"):
    return op(kind, operands, results, f"f = @{name}")


def launch(body):
    return op("tf_device.launch", regions=[body + op("tf_device.return")])


def function(name, body, arguments="", results=""):
    signature = ", ".join(f"{value}: {HANDLE}" for value in re.findall(r"%\w+", arguments))
    outputs = ", ".join([HANDLE] * results.count("%"))
    return (
        f"func.func @{name}({signature}) -> ({outputs}) {{\n{body}{op('func.return', results)}}}\n"
    )


def load(body, others=""):
    twin = "{tf._resource_arg_unique_id = 7 : i64}"
    signature = (
        f"%p: tensor<i1>, %x: {HANDLE} {twin}, %y: {HANDLE}, %twin: {HANDLE} {twin}, %z: {HANDLE}"
    )
    module = parse(f"func.func @main({signature}) {{\n{body}func.return\n}}\n{others}", "in.mlir")
    return Effects(module), functions(module)["main"].body


def conflict(effects, a, b):
    return effects.order(Block((), [a, b])) == [(a, b)]


def handle_locks(footprint):
    return locks({r: mode for r, mode in footprint.items() if r.has_handle})


def share_a_handle(effects, a, b):
    held, wanted = (
        [lock for inner in each.walk() for lock in handle_locks(effects.own(inner)).items()]
        for each in (a, b)
    )
    return any(key == other and modes_conflict(m, n) for key, m in held for other, n in wanted)


def last_two_conflict(body, others=""):
    effects, block = load(body, others)
    *_, a, b, _ = block.operations
    assert conflict(effects, a, b) == conflict(effects, b, a) == ((a, b) in effects.order(block))
    return conflict(effects, a, b)


def resources_named(body, others=""):
    """Which of %x, %y and %z the handle %h may alias, once `body` has defined it."""
    return "".join(
        v for v in "xyz" if last_two_conflict(body + write("%h") + read(f"%{v}"), others)
    )


def edges(body, ignore=()):
    effects, block = load(body)
    position = {operation: index for index, operation in enumerate(block.operations)}
    return [(position[a], position[b]) for a, b in effects.order(block, ignore)]


def test_edges_include_the_direct_ones():
    body = op("tf.opA") + read("%x") + read("%x") + write("%y") + write("%x") + op("tf.opB")
    direct = {(0, 1), (0, 2), (0, 3), (1, 4), (2, 4), (3, 5), (4, 5)}
    # Each op may also be tied to the barrier before it, and to the one after it.
    assert direct <= set(edges(body)) <= direct | {(0, 4), (1, 5), (2, 5)}


def test_order_survives_an_ignored_op():
    body = write("%x") + op("tf.opA") + read("%x") + read("%y")
    assert edges(body, {"tf.opA"}) == [(0, 2)]


@pytest.mark.parametrize(
    "text",
    [op("tf.CheckNumerics"), op("tf.GlobalIterId"), variable("%h", "v")],
)
def test_some_effects_order_nothing(text):
    effects, block = load(op("tf.opA") + text + op("tf.opB"))
    assert effects.has_effects(block.operations[1])
    assert effects.order(block) == [(block.operations[0], block.operations[2])]


@pytest.mark.parametrize(
    "text",
    [
        op("tf.Identity", "%x", "%h"),
        launch(op("tf.Neg")),
        op("tf.IfRegion", "%p", "", "is_stateless = true", [op("tf.opA") + op("tf.Yield")] * 2),
        call("idle", "%x"),
        op("tf.XlaCustomCallV2", attributes="has_side_effect = false"),
    ],
)
def test_ops_without_effects(text):
    effects, block = load(text, function("idle", op("tf.Neg"), "%a"))
    assert not any(map(effects.has_effects, block.operations))


def keyed(name, **attributes):
    return op(name, attributes=", ".join(f"{key} = {text}" for key, text in attributes.items()))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (keyed("tf._XlaRecvAtHost", key='"a"'), keyed("tf._XlaRecvAtHostV2", key='"a"'), True),
        (keyed("tf._XlaRecvAtHost", key='"a"'), keyed("tf._XlaRecvAtHost", key='"b"'), False),
        (keyed("tf._XlaRecvAtHost", key='"a"'), keyed("tf._XlaSendFromHost", key='"a"'), False),
        (keyed("tf._HostSend", tensor_name='"a"'), keyed("tf._Send", tensor_name='"a"'), True),
        (keyed("tf._HostSend", tensor_name='"a"'), keyed("tf._HostSend", tensor_name='"b"'), False),
        (keyed("tf.XlaSendToHost", key='"a"'), keyed("tf.XlaSendToHost", key='"b"'), True),
        (op("tf.XlaSendToHost"), op("tf.opA"), False),
        (op("tf.XlaSendToHost"), launch(op("tf.opA") + op("tf.XlaSendToHost")), True),
        (op("tf._XlaHostComputeMlir"), op("tf.opA"), True),
        (op("tf.RandomGamma"), op("tf.RandomShuffle"), True),
        (op("tf.RandomUniform"), op("tf.RandomUniform"), False),
        (op("tf.RandomUniform"), op("tf.Unknown"), True),
        (keyed("tf.EnqueueTPUEmbeddingBatch", device_ordinal="-1 : i64"), op("tf.EnqueueTPUEmbeddingSparseBatch"), True),
        (keyed("tf.EnqueueTPUEmbeddingBatch", device_ordinal=0), keyed("tf.EnqueueTPUEmbeddingBatch", device_ordinal=1), False),
        (op("tf.CollectiveReduceV2"), op("tf.CollectiveGatherV2"), True),
        (op("tf.CollectiveReduceV2", "%x"), op("tf.CollectiveGatherV2", "%y"), False),
        (op("tf.CollectiveReduceV2", "%x"), op("tf.CollectiveGatherV2", "%x"), True),
        (op("tf.WriteSummary", "%x"), op("tf.WriteSummary", "%y"), False),
        (op("tf.LookupTableFind", "%p"), write("%x"), True),
        (op("tf.TPUReshardVariables", "%x, %twin, %p, %y"), write("%z"), False),
        (op("tf.TPUReshardVariables", "%x, %twin, %p, %y"), read("%y"), True),
        (keyed("tf.XlaCustomCallV2", has_side_effect="true"), op("tf.opA"), True),
    ],
)  # fmt: skip
def test_declared_resources(first, second, expected):
    assert last_two_conflict(first + second) == expected


def loop(body):
    header = f"^bb0(%a: {HANDLE}, %b: {HANDLE}):\n"
    regions = [header + op("tf.Yield", "%p"), header + body]
    return op("tf.WhileRegion", "%x, %y", "%h, %other", "is_stateless = false", regions)


CALLEES = (
    function("same", "", "%a, %b", "%a, %b")
    + function("swap", "", "%a, %b", "%b, %a")
    + function("spin", call("spin", "%b, %a", "%c, %d") + op("tf.TPUReplicatedInput", "%a, %c", "%e"), "%a, %b", "%e, %d")
    + function("idle", "", "%a, %b")
    + f"func.func private @outside() -> {HANDLE}\n"
)  # fmt: skip


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (op("tf.Identity", "%twin", "%h"), "x"),
        (op("tf.IdentityN", "%x, %y", "%other, %h"), "y"),
        (op("tf.TPUReplicatedInput", "%x, %z", "%h"), "xz"),
        (op("tf.opA", "", "%h"), "xyz"),
        (op("tf.Cast", "%p", "%h"), "xyz"),
        (op("tf.IteratorFromStringHandleV2", "", "%h"), "xyz"),
        (op("tf.StackV2", "", "%h"), ""),
        (op("tf_device.cluster", "", "%h", regions=[op("tf_device.return", "%y")]), "y"),
        (op("tf.IfRegion", "%p", "%h", regions=[op("tf.Yield", "%y"), op("tf.Yield", "%z")]), "yz"),
        (loop(op("tf.Yield", "%a, %b")), "x"),
        (loop(op("tf.Yield", "%b, %z")), "xyz"),
        (loop(op("tf.Yield", "%b, %a")), "xy"),
        (call("swap", "%x, %y", "%h, %other"), "y"),
        (call("spin", "%x, %y", "%h, %other"), "xy"),
        (call("outside", "", "%h"), "xyz"),
        (op("tf.If", "%p, %y, %z", "%h, %other", "then_branch = @same, else_branch = @swap"), "yz"),
        (op("tf.While", "%x, %y", "%h, %other", "cond = @idle, body = @same"), "x"),
        (op("tf.While", "%x, %y", "%h, %other", "cond = @idle, body = @swap"), "xy"),
    ],
)
def test_handles_are_followed(body, expected):
    assert resources_named(body, CALLEES) == expected


@pytest.mark.parametrize(
    ("a", "b", "expected"), [("v", "v", True), ("v", "w", False), (ANONYMOUS, ANONYMOUS, False)]
)
def test_variables_alias_by_name(a, b, expected):
    body = variable("%a", a) + variable("%b", b) + write("%a") + read("%b")
    assert last_two_conflict(body) == expected


def test_loop_arguments_alias_outer_handles():
    text = loop(write("%a") + op("tf.Yield", "%a, %b"))
    assert last_two_conflict(text + read("%x"))
    assert not last_two_conflict(text + read("%y"))


def test_replica_arguments_alias_their_operands():
    body = f"^bb0(%a: {HANDLE}, %packed: {HANDLE}):\n"
    body += write("%a") + write("%packed") + read("%y") + read("%z") + op("tf_device.return")
    attributes = "n = 2 : i32, operandSegmentSizes = array<i32: 2, 1>"
    effects, block = load(op("tf_device.replicate", "%x, %y, %z", "", attributes, [body]))
    inner = block.operations[0].body
    replicated, packed, read_y, read_z, _ = inner.operations
    assert effects.order(inner) == [(replicated, read_y), (packed, read_z)]


@pytest.mark.parametrize("kind", ["tf.StatefulPartitionedCall", "tf.PartitionedCall"])
def test_a_call_touches_its_operands_and_what_the_callee_names(kind):
    callee = function("f", variable("%v", "v") + write("%v") + read("%a"), "%a")
    start = variable("%v", "v") + variable("%w", "w") + call("f", "%y", kind=kind)
    touched = [h for h in ("%v", "%w", "%x", "%y") if last_two_conflict(start + read(h), callee)]
    assert touched == ["%v", "%y"]


def test_a_loop_has_the_effects_of_its_condition():
    others = function("noisy", op("tf.PrintV2")) + function("idle", "")
    assert last_two_conflict(keyed("tf.While", cond="@noisy", body="@idle") + read("%x"), others)
    assert not last_two_conflict(keyed("tf.While", cond="@idle", body="@idle") + read("%x"), others)


def test_a_call_that_only_asserts_is_ordered():
    effects, block = load(call("f") + op("tf.Assert") + read("%x"), function("f", op("tf.Assert")))
    assert effects.has_effects(block.operations[0])
    assert effects.order(block) == [tuple(block.operations[:2]), tuple(block.operations[1:3])]


@pytest.mark.parametrize("entry", ["f", "g"])
def test_recursion_gains_no_effects_and_loses_none(entry):
    others = function("f", call("g") + op("tf.RandomGamma")) + function("g", call("f"))
    assert last_two_conflict(call(entry) + op("tf.RandomGamma"), others)
    assert not last_two_conflict(call(entry) + write("%x"), others)


def test_effects_climb_a_long_chain_of_calls():
    links = [variable("%v", n) + write("%v") + call(f"f{n + 1}") for n in range(2000)]
    others = "".join(function(f"f{n}", body) for n, body in enumerate([*links, ""]))
    assert last_two_conflict(variable("%v", 1999) + call("f0") + read("%v"), others)


@pytest.mark.parametrize("between", [op("tf.opA"), read("%wild"), write("%wild")])
def test_edges_grow_linearly(between):
    body = "".join(variable(f"%v{n}", n) + write(f"%v{n}") + between for n in range(200))
    assert len(edges(op("tf.opA", "", "%wild") + body)) <= 3 * 200


def test_own_effects_leave_out_nested_ops():
    effects, block = load(launch(write("%x")) + read("%x"))
    outer, reader, _ = block.operations
    writer = outer.body.operations[0]
    assert effects.own(writer)
    assert not effects.own(outer)
    assert conflict(effects, outer, reader)
    assert conflict(effects, writer, reader)


# Ops with their accesses written out: `?` is an unknown handle and `*` unknown effects.
HANDLES = {"%x": "x", "%twin": "x", "%y": "y", "%z": "z", "%either": "xy", "%wild": "?"}
PREAMBLE = op("tf.TPUReplicatedInput", "%x, %y", "%either") + op("tf.Cast", "%p", "%wild")
MODEL = [
    (op("tf.Neg"), []),
    (op("tf.CheckNumerics"), []),
    (op("tf.opA"), [("*", True)]),
    (op("tf.opB", "%y"), [("*", True), ("y", True)]),
    (op("tf.RandomGamma"), [("random", True)]),
    (op("tf.RecvTPUEmbeddingActivations"), [("embedding", False)]),
    (op("tf.XlaSendToHost"), [("send", True)]),
    (op("tf._XlaHostComputeMlir"), [("send", True), ("compute", True)]),
    *((read(handle), [(n, False) for n in names]) for handle, names in HANDLES.items()),
    *((write(handle), [(n, True) for n in names]) for handle, names in HANDLES.items()),
]
SIMPLE = st.sampled_from(MODEL)
NESTED = st.lists(SIMPLE, min_size=2, max_size=3).map(
    lambda ops: (launch("".join(text for text, _ in ops)), [a for _, some in ops for a in some])
)


def clash(first, second):
    return any(
        (a_writes or b_writes) and (a == b or ({a, b} & {"?", "*"} and "send" not in (a, b)))
        for a, a_writes in first
        for b, b_writes in second
    )


def closure(pairs):
    before = {}
    for earlier, later in sorted(pairs, key=lambda pair: pair[1]):
        before.setdefault(later, set()).update({earlier}, before.get(earlier, ()))
    return before


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(SIMPLE | NESTED, min_size=2, max_size=14))
def test_the_analysis_agrees_with_comparing_every_pair(drawn):
    effects, block = load(PREAMBLE + "".join(text for text, _ in drawn))
    ops = block.operations[2:-1]
    accesses = {operation: found for operation, (_, found) in zip(ops, drawn, strict=True)}
    pairs = list(combinations(range(len(ops)), 2))
    expected = {(a, b) for a, b in pairs if clash(accesses[ops[a]], accesses[ops[b]])}
    found = {(ops.index(a), ops.index(b)) for a, b in effects.order(block)}
    assert {(a, b) for a, b in pairs if conflict(effects, ops[a], ops[b])} == expected
    assert found <= expected
    assert closure(found) == closure(expected)

    handles = {o: [a for a in some if a[0] in {*"xyz?"}] for o, some in accesses.items()}
    for a, b in combinations(ops, 2):
        assert share_a_handle(effects, a, b) == clash(handles[a], handles[b])
