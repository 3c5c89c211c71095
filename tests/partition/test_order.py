"""The orders that a split module keeps by data and transfers, whatever the host's text says."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

import eqsat
from tests.partition.programs import EXAMPLES, HOST, cluster

INPUTS = Path(__file__).parent / "order"
F, FLAG, STRING = "tensor<f32>", "tensor<i1>", "tensor<!tf_type.string>"
VARIABLE = f"tensor<!tf_type.resource<{F}>>"
ARGUMENTS = f"%x: {F}, %p: {FLAG}, %s: {STRING}, %v: {VARIABLE}, %n: tensor<i32>"
RECEIVE, SEND = "_XlaRecvAtHost", "_XlaSendFromHost"
PASSES = [
    "tf-mark-ops-for-outside-compilation",
    "tf-extract-head-tail-outside-compilation",
    "tf-extract-outside-compilation",
]
WAYS = {
    "passes": lambda module: eqsat.run_passes(module, PASSES),
    "keep": lambda module: eqsat.partition_module(module).module,
    "free": lambda module: eqsat.partition_module(module, placement="free").module,
    "strict": lambda module: eqsat.partition_module(module, strict_order=True).module,
    "baseline": lambda module: eqsat.partition_module(module).baseline_module,
}
every_way = pytest.mark.parametrize("split", WAYS.values(), ids=WAYS)


class Run:
    """What waits for what, if each loop makes two trips and each branch goes the first way.

    A head and a tail count as ordered with the cluster, as they are where their effects conflict.
    """

    def __init__(self, module):
        self.names, self.needs = [], []
        self._sent, self._received = defaultdict(list), defaultdict(list)
        self._made = {}
        self.ops = {}
        earlier = set()
        for op in module.op.body.operations[0].body.operations:
            earlier = {self._visit(op, earlier, on_device=False)}
        for key, receives in self._received.items():
            for send, receive in zip(self._sent[key], receives, strict=True):
                self.needs[receive].add(send)

    def _node(self, name, needs):
        self.names.append(name.removeprefix("tf."))
        self.needs.append(set(needs))
        return len(self.names) - 1

    def _visit(self, op, after, on_device):
        operands = op.operands[:1] if op.name == "tf.IdentityN" else op.operands
        node = self._node(op.name, after | {self._made[v] for v in operands if v in self._made})
        self.ops[node] = op
        if op.name == "tf._XlaHostComputeMlir":
            self._sent[op.attributes["send_key"]].append(node)
            if op.results:
                node = self._node("reply", {node})
                self._received[op.attributes["recv_key"]].append(node)
        elif "key" in op.attributes:
            ends = self._received if RECEIVE in op.name else self._sent
            ends[op.attributes["key"]].append(node)
        on_device |= op.name == "tf_device.cluster"
        if op.name == "tf_device.parallel_execute":
            node = self._node("end", [self._block(block, node, False) for block in op.blocks])
        elif op.regions:
            inner = [v for each in op.walk() for v in each.operands if v in self._made]
            self.needs[node].update(self._made[v] for v in inner if v not in defined_in(op))
            for index in (0, 1, 0, 1, 0) if op.name == "tf.WhileRegion" else (0,):
                node = self._block(op.blocks[index], node, on_device)
        self._made.update(dict.fromkeys(op.results, node))
        return node

    def _block(self, block, start, on_device):
        nodes = [start]
        for op in block.operations:
            nodes.append(self._visit(op, {nodes[-1] if on_device else start}, on_device))
        return self._node("end", nodes)

    def node(self, name):
        """`Op#1` is the second run of an op of that name."""
        name, _, count = name.partition("#")
        return [node for node, each in enumerate(self.names) if each == name][int(count or 0)]

    def has_chain(self, *names):
        nodes = [self.node(name) for name in names]
        return all(a in self.behind(b) for a, b in pairwise(nodes))

    def behind(self, node):
        found, stack = set(), [node]
        while stack:
            new = self.needs[stack.pop()] - found
            found |= new
            stack += new
        return found


def defined_in(op):
    return {value for each in op.walk() for value in each.results}


def named(module, name):
    return [op for op in module.op.walk() if op.name == f"tf.{name}"]


def program(*lines):
    """`%out` is made on the device under any placement, since it has a sharding."""
    body = "\n".join([f'%out = "tf.Exp"(%x) {{_XlaSharding = ""}} : ({F}) -> {F}', *lines])
    return cluster(ARGUMENTS, body)


def loop(*lines, trips=None, name="l"):
    """Counts to `trips`, or else to an argument."""
    i32 = "tensor<i32>"
    numbers = {"from": 0, "by": 1, "to": trips or 0}
    constants = [
        f'%{name}{which} = "tf.Const"() {{value = dense<{n}> : {i32}}} : () -> {i32}'
        for which, n in numbers.items()
    ]
    head, body = "\n".join(constants), "\n".join(lines)
    return f"""{head}
      %{name} = "tf.WhileRegion"(%{name}from) ({{
      ^bb0(%{name}i: {i32}):
        %{name}more = "tf.Less"(%{name}i, %{f"{name}to" if trips else "n"}) : ({i32}, {i32}) -> {FLAG}
        "tf.Yield"(%{name}more) : ({FLAG}) -> ()
      }}, {{
      ^bb0(%{name}i: {i32}):
        {body}
        %{name}next = "tf.AddV2"(%{name}i, %{name}by) : ({i32}, {i32}) -> {i32}
        "tf.Yield"(%{name}next) : ({i32}) -> ()
      }}) {{is_stateless = false}} : ({i32}) -> {i32}"""


def branch(line):
    return f""""tf.IfRegion"(%p) ({{
        {line}
        "tf.Yield"() : () -> ()
      }}, {{
        "tf.Yield"() : () -> ()
      }}) {{is_stateless = false}} : ({FLAG}) -> ()"""


def read(name):
    return f'%{name} = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> {F}'


WRITE = f'"tf.AssignVariableOp"(%v, %out) {{{HOST}}} : ({VARIABLE}, {F}) -> ()'
OUTFEED = f'"tf.OutfeedEnqueueTuple"(%x) : ({F}) -> ()'
PRINT = f'"tf.PrintV2"(%s) : ({STRING}) -> ()'
ASSERT = f'"tf.Assert"(%p, %out) {{{HOST}}} : ({FLAG}, {F}) -> ()'
RANDOM = f'%random = "tf.RandomStandardNormal"(%n) : (tensor<i32>) -> {F}'
CALLBACK = f'%called = "tf.PyFunc"(%out) {{{HOST}}} : ({F}) -> {F}'


@every_way
def test_a_host_write_stays_between_the_reads_of_the_device(split):
    run = Run(split(eqsat.parse_file(EXAMPLES / "tensorflow-faults" / "variable_race.mlir")))
    assert run.has_chain("ReadVariableOp", RECEIVE, "AssignVariableOp", SEND, "ReadVariableOp#1")


def test_a_print_stays_between_outfeeds_only_under_strict_order():
    module = eqsat.parse_file(INPUTS / "dummy_strict.mlir")
    chain = "OutfeedEnqueueTuple", "PrintV2", "OutfeedEnqueueTuple#1"
    strict = eqsat.partition_module(module, strict_order=True)
    assert Run(strict.module).has_chain(*chain)
    assert Run(strict.baseline_module).has_chain(*chain)
    assert not Run(WAYS["keep"](module)).has_chain(*chain)


@every_way
def test_an_outfeed_waits_for_an_assert(split):
    run = Run(split(eqsat.parse_file(INPUTS / "assert_reply_outfeed.mlir")))
    assert run.has_chain("Assert", "OutfeedEnqueueTuple")


@every_way
def test_a_loop_waits_for_the_assert_that_guards_it(split):
    run = Run(split(eqsat.parse_file(INPUTS / "assert_guards_loop.mlir")))
    assert run.has_chain("Assert", "WhileRegion")


@every_way
def test_a_guard_that_needs_nothing_of_the_device_stays_out_of_the_head(split):
    run = Run(split(program(ASSERT.replace("%out", "%x"), loop())))
    assert run.has_chain("Assert", SEND, "WhileRegion")


@pytest.mark.parametrize("way", ["keep", "strict"])
def test_an_assert_does_not_wait_for_a_later_loop_of_the_host(way):
    endless = loop().replace("{is_stateless", f"{{{HOST}, is_stateless")
    use = '"tf.OutfeedEnqueueTuple"(%l) : (tensor<i32>) -> ()'
    for user in (use, '%m = "tf.Neg"(%l) : (tensor<i32>) -> tensor<i32>'):
        assert not Run(WAYS[way](program(ASSERT, endless, user))).has_chain("WhileRegion", "Assert")


def test_a_loop_does_not_overtake_an_assert_of_the_device_that_waits_for_the_host():
    guard = f'"tf.Assert"(%p, %called) : ({FLAG}, {F}) -> ()'
    module = program(CALLBACK, guard, loop())
    assert Run(WAYS["keep"](module)).has_chain("Assert", "WhileRegion")


CARRIED_READ = f"""%w = "tf.WhileRegion"(%v) ({{
  ^bb0(%h: {VARIABLE}):
    {read("a").replace("%v", "%h")}
    %q = "tf.IsNan"(%a) : ({F}) -> {FLAG}
    "tf.Yield"(%q) : ({FLAG}) -> ()
  }}, {{
  ^bb0(%h: {VARIABLE}):
    "tf.Yield"(%h) : ({VARIABLE}) -> ()
  }}) {{is_stateless = false}} : ({VARIABLE}) -> {VARIABLE}"""


@every_way
@pytest.mark.parametrize("hidden", [CARRIED_READ, branch(read("a")).replace("false", "true")])
def test_a_conflict_that_tensorflow_misses_keeps_an_op_out_of_head_and_tail(split, hidden):
    write = WRITE.replace("%out", "%x")
    assert Run(split(program(write, hidden))).has_chain("AssignVariableOp", SEND, "ReadVariableOp")
    run = Run(split(program(hidden, write)))
    assert run.has_chain("ReadVariableOp", RECEIVE, "AssignVariableOp")


@every_way
def test_a_trip_waits_for_the_assert_of_the_trip_before(split):
    assert Run(split(program(loop(ASSERT)))).has_chain("Assert", "Less#1")


@every_way
@pytest.mark.parametrize("around", [str, branch, loop], ids=["plain", "branch", "loop"])
def test_a_write_whose_value_is_on_the_host_already_waits_for_the_read(split, around):
    early = CALLBACK.replace("PyFunc", "Lgamma") + f'\n%used = "tf.Tanh"(%called) : ({F}) -> {F}'
    store = f'"tf.OutfeedEnqueueTuple"(%used) : ({F}) -> ()'
    run = Run(split(program(early, store, read("a"), around(WRITE), read("b"))))
    assert run.has_chain("ReadVariableOp", "AssignVariableOp", "ReadVariableOp#1")


@every_way
@pytest.mark.parametrize("trips", [None, 2])
def test_the_trips_of_a_loop_keep_their_order(split, trips):
    read_, write = "ReadVariableOp", "AssignVariableOp"
    run = Run(split(program(loop(read("a"), WRITE, trips=trips))))
    assert run.has_chain(read_, write, f"{read_}#1", f"{write}#1")
    run = Run(split(program(loop(branch(WRITE), read("a"), trips=trips))))
    assert run.has_chain(write, read_, f"{write}#1", f"{read_}#1")


@every_way
def test_a_shape_is_no_edge_since_it_is_folded(split):
    shape = f'%shape = "tf.Size"(%called) {{{HOST}}} : ({F}) -> tensor<i32>'
    store = '"tf.OutfeedEnqueueTuple"(%shape) : (tensor<i32>) -> ()'
    module = split(program(CALLBACK, shape, store))
    (gate,) = named(module, "IfRegion")
    assert named(module, "PyFunc")[0] in gate.walk()


@every_way
def test_no_gate_where_data_gives_the_order(split):
    use = f'"tf.OutfeedEnqueueTuple"(%called) : ({F}) -> ()'
    module = split(program(OUTFEED, CALLBACK, use))
    assert Run(module).has_chain("OutfeedEnqueueTuple", "PyFunc", "OutfeedEnqueueTuple#1")
    assert not named(module, "IfRegion")


@pytest.mark.parametrize(
    "lines",
    [
        [OUTFEED, PRINT, OUTFEED],
        [RANDOM, ASSERT, read("a")],
        [ASSERT, loop(trips=3)],
        [loop(), ASSERT],
    ],
)
def test_independent_effects_cost_no_round_trip(lines):
    result = eqsat.partition_module(program(*lines))
    assert result.traffic.round_trips == result.baseline.round_trips == 0


def test_only_the_optimiser_orders_an_op_that_tensorflow_does_not_know():
    module = program(OUTFEED, f'"tf.Mine"(%x) {{{HOST}}} : ({F}) -> ()', OUTFEED)
    chain = "OutfeedEnqueueTuple", "Mine", "OutfeedEnqueueTuple#1"
    kept = {way for way, split in WAYS.items() if Run(split(module)).has_chain(*chain)}
    assert kept == WAYS.keys() - {"passes"}


def test_the_acknowledgement_of_checks_does_not_rest_on_an_unused_result():
    module = WAYS["free"](eqsat.parse_file(EXAMPLES / "workloads" / "mlp_inline_checks.mlir"))
    run = Run(module)
    assert all(run.has_chain(f"CheckNumerics#{n}", "reply") for n in range(12))


@pytest.mark.parametrize("user", ["loop", "assert"])
def test_a_check_is_not_read_past_on_the_way_to_a_loop_or_an_assert(user):
    check = f'%c = "tf.CheckNumerics"(%out) {{{HOST}, message = ""}} : ({F}) -> {F}'
    use = f'%t = "tf.IsFinite"(%c) : ({F}) -> {FLAG}'
    rest, last = {
        "loop": ([loop(use)], "WhileRegion"),
        "assert": ([use, ASSERT.replace("%p", "%t"), OUTFEED], "OutfeedEnqueueTuple"),
    }[user]
    assert Run(WAYS["free"](program(check, *rest))).has_chain("CheckNumerics", last)


def test_a_host_loop_of_large_batches_waits_for_the_device():
    result = eqsat.partition_module(eqsat.parse_file(INPUTS / "run_ahead.mlir"))
    assert Run(result.module).has_chain("_XlaHostComputeMlir", f"{SEND}#1")
    assert (result.traffic.round_trips, result.traffic.one_way) == (100_000, 0)


def batch(type):
    return f"""%b = "tf.IteratorGetNext"(%v) : ({VARIABLE}) -> {type}
      %u = "tf.Tanh"(%b) : ({type}) -> {type}"""


MIB = batch("tensor<262144xf32>")


@pytest.mark.parametrize(
    ("body", "receives"),
    [
        (loop(MIB, trips=64), 0),
        (loop(MIB, trips=65), 1),
        (loop(batch("tensor<?xf32>"), trips=2), 1),
        (loop(loop(MIB, trips=8, name="k"), trips=8), 0),
        (loop(loop(MIB, trips=8, name="k"), trips=9), 1),
        (loop(loop(MIB, trips=65, name="k"), trips=99), 1),
        (loop(branch(MIB), trips=65), 1),
    ],
)
def test_a_loop_is_paced_only_if_it_could_queue_over_64_mib(body, receives):
    result = eqsat.partition_module(program(body))
    assert not result.notes
    assert len(named(result.module, RECEIVE)) == receives
