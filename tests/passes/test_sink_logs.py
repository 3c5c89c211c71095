"""Prints and summaries that leave their loop."""

import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions
from eqsat.ops.table import is_marked
from eqsat.semantics import Verdict
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.sink_logs import sink_logs

INT, BOOL, STRING = "tensor<i32>", "tensor<i1>", "tensor<!tf_type.string>"
T, HANDLE = "tensor<4xf32>", "tensor<*x!tf_type.resource>"
QUARTER = "tensor<65536xf32>"
"""Four of these fill the buffers."""
DEVICES = ", ".join(
    f'"/job:w/replica:0/task:0/device:{name}:0"' for name in ("CPU", "TPU_SYSTEM", "TPU")
)


def printing(value="%y", type=T, name="%text"):
    return f"""{name} = "tf.StringFormat"({value}) {{template = "{name}"}} : ({type}) -> {STRING}
      "tf.PrintV2"({name}) : ({STRING}) -> ()
    """


def summary(op="WriteScalarSummary", writer="%same"):
    return f"""%tag = "tf.Const"() {{value = dense<"y"> : {STRING}}} : () -> {STRING}
      %step = "tf.Cast"(%i) : ({INT}) -> tensor<i64>
      %same = "tf.Identity"(%w) : ({HANDLE}) -> {HANDLE}
      "tf.{op}"({writer}, %step, %tag, %y) : ({HANDLE}, tensor<i64>, {STRING}, {T}) -> ()
    """


def branch(body):
    return f"""%p = "tf.Less"(%i, %n) : ({INT}, {INT}) -> {BOOL}
      "tf.IfRegion"(%p) ({{ {body} "tf.Yield"() : () -> () }}, {{ "tf.Yield"() : () -> () }})
        {{is_stateless = false}} : ({BOOL}) -> ()
    """


def program(body, trips=3, type=T, test="", update='"tf.Neg"(%x)'):
    """`trips=None` leaves them to the argument %n."""
    carried = f"{INT}, {type}, {HANDLE}"
    arguments = f"^bb0(%i: {INT}, %x: {type}, %w: {HANDLE}):"
    text = f"""module attributes {{tf.devices = [{DEVICES}]}} {{
      func.func @main(%a: {type}, %n: {INT}, %writer: {HANDLE}, %v: {HANDLE}) -> {type} {{
        %out = "tf_device.cluster"() ({{
          %zero = "tf.Const"() {{value = dense<0> : {INT}}} : () -> {INT}
          %one = "tf.Const"() {{value = dense<1> : {INT}}} : () -> {INT}
          %trips = "tf.Const"() {{value = dense<{trips or 0}> : {INT}}} : () -> {INT}
          %r:3 = "tf.WhileRegion"(%zero, %a, %writer) ({{ {arguments}
            {test}
            %go = "tf.Less"(%i, {"%n" if trips is None else "%trips"}) : ({INT}, {INT}) -> {BOOL}
            "tf.Yield"(%go) : ({BOOL}) -> ()
          }}, {{ {arguments}
            %y = {update} : ({type}) -> {type}
            {body}
            %j = "tf.AddV2"(%i, %one) : ({INT}, {INT}) -> {INT}
            "tf.Yield"(%j, %y, %w) : ({carried}) -> ()
          }}) {{is_stateless = false}} : ({carried}) -> ({carried})
          {printing("%r#0", INT, "%after")}
          tf_device.return %r#1 : {type}
        }}) {{allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1,
              topology = ""}} : () -> {type}
        return %out : {type}
      }}
    }}"""
    return eqsat.run_passes(eqsat.parse(text), ["tf-mark-ops-for-outside-compilation"])


def loops(module):
    return [op for op in module.op.walk() if op.name == "tf.WhileRegion"]


def sunk(module):
    """The device's loop, the host's, and any that holds both."""
    result = sink_logs(module, Settings())
    device, host, *outer = loops(result)
    assert not any(map(is_marked, device.walk()))
    assert [op for op in host.walk() if is_marked(op)] == [host]
    assert not any("resource" in value.type for op in device.walk() for value in op.operands)
    return result, device, outer


@pytest.mark.parametrize(
    "body",
    [
        printing() + summary() + printing("%i", INT, "%second"),
        printing("%one", INT),
        printing("%x"),
        branch(printing()) + summary(),
    ],
    ids=["several", "constant", "carried", "branch"],
)
def test_a_loop_that_fits_becomes_two(body):
    module = program(body)
    result, _, outer = sunk(module)
    assert outer == []
    assert eqsat.check(module, result).verdict is Verdict.NO_DIFFERENCE


@pytest.mark.parametrize(("trips", "rows"), [(5, 3), (8, 4), (9, 3)])
def test_a_longer_loop_goes_in_even_chunks(trips, rows):
    module = program(printing(type=QUARTER), trips, QUARTER)
    result, device, outer = sunk(module)
    assert (len(outer), device.results[-1].type) == (1, f"tensor<{rows}x65536xf32>")
    assert eqsat.check(module, result).verdict is Verdict.NO_DIFFERENCE


def test_small_rows_are_bounded_too():
    _, device, outer = sunk(program(printing(), 1025))
    assert (len(outer), device.results[-1].type) == (1, "tensor<513x4xf32>")


@pytest.mark.parametrize("trips", [0, 3, 4, 9])
def test_trips_that_are_known_only_at_run_time(trips):
    def given(module):
        text = eqsat.print_module(module).replace(", %arg1)", ", %given)")
        assert "%given" in text
        constant = f'%given = "tf.Const"() {{value = dense<{trips}> : {INT}}} : () -> {INT}'
        return eqsat.parse(text.replace("%0 = ", f"{constant}\n%0 = ", 1))

    row = "tensor<8192xf32>"
    module = program(printing(type=row), None, row)
    result, device, _ = sunk(module)
    assert device.results[-1].type == "tensor<4x8192xf32>"
    assert eqsat.check(given(module), given(result)).verdict is Verdict.NO_DIFFERENCE


@pytest.mark.parametrize(
    ("old", "new"),
    [("dense<3> : tensor<i32>", "dense<2> : tensor<i32>"), ("(%1#3, %arg4, ", "(%1#3, %cst_0, ")],
)
def test_check_sees_a_wrong_replay(old, new):
    module = program(printing())
    text = eqsat.print_module(sunk(module)[0])
    head, found, tail = text.rpartition(old)
    assert found, text
    assert eqsat.check(module, eqsat.parse(head + new + tail)).verdict is Verdict.DIFFERENT


def test_the_device_may_keep_state():
    state = f"""%old = "tf.ReadVariableOp"(%v) : ({HANDLE}) -> {T}
      %noise = "tf.RandomUniform"(%n) : ({INT}) -> {T}
    """
    module = program(state + printing("%old") + printing("%noise", T, "%other"))
    result = sink_logs(module, Settings())
    assert "tf.ReadVariableOp" in [op.name for op in loops(result)[0].walk()]
    assert result is not module
    assert eqsat.check(module, result).verdict is Verdict.NO_DIFFERENCE


HOST = '{_xla_outside_compilation = "c"}'
SOME = "tensor<?xf32>"
ENDLESS = f"""%e = "tf.WhileRegion"(%i) ({{ ^bb0(%k: {INT}):
    %c = "tf.Less"(%k, %n) : ({INT}, {INT}) -> {BOOL}
    "tf.Yield"(%c) : ({BOOL}) -> ()
  }}, {{ ^bb0(%k: {INT}): "tf.Yield"(%k) : ({INT}) -> () }}) {{is_stateless = true}}
  : ({INT}) -> {INT}"""
OBSTACLES = {
    "check": f'%c = "tf.CheckNumerics"(%y) {{message = ""}} : ({T}) -> {T}',
    "assert": f'%b = "tf.Less"(%i, %n) : ({INT}, {INT}) -> {BOOL}\n'
    f'"tf.Assert"(%b, %i) : ({BOOL}, {INT}) -> ()',
    "histogram": summary("WriteHistogramSummary"),
    "host op that can fail": f'%q = "tf.FloorDiv"(%one, %i) {HOST} : ({INT}, {INT}) -> {INT}',
    "host's state": f'%s = "tf.ReadVariableOp"(%v) {HOST} : ({HANDLE}) -> {T}',
    "outfeed": f'"tf.OutfeedEnqueueTuple"(%y) : ({T}) -> ()',
    "endless loop": ENDLESS,
    "changing size": f'%s = "tf.Range"(%zero, %i, %one) : ({INT}, {INT}, {INT}) -> tensor<?xi32>',
    "unknown size": f'%s = "tf.Cast"(%y) : ({T}) -> {SOME}\n' + printing("%s", SOME, "%other"),
    "product in a branch": branch(
        f'%m = "tf.MatMul"(%y, %y) : ({T}, {T}) -> {T}\n' + printing("%m", T, "%other")
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_what_keeps_the_logs_in_the_loop(obstacle):
    module = program(printing() + OBSTACLES[obstacle])
    assert sink_logs(module, Settings()) is module


@pytest.mark.parametrize(
    "options",
    [
        {"trips": 0},
        {"update": f'"tf.Neg"(%x) {HOST}'},
        {"test": printing("%i", INT)},
        {"test": f'%s = "tf.RandomUniform"(%i) : ({INT}) -> {T}'},
        {"type": SOME},
    ],
    ids=["no trips", "reply", "log in condition", "effect in condition", "carried size"],
)
def test_loops_that_stay_whole(options):
    module = program(printing("%i", INT), **options)
    assert sink_logs(module, Settings()) is module


def test_a_row_that_fills_the_buffer_stays():
    large = "tensor<200000xf32>"
    module = program(printing(type=large), type=large)
    assert sink_logs(module, Settings()) is module


def test_the_rule_can_be_disabled():
    module = program(printing())
    assert sink_logs(module, Settings(RuleOptions(disabled=frozenset(["sink-logs"])))) is module


def test_partition_sinks_logs_only_when_asked_and_free_to():
    module = program(printing() + summary(writer="%writer"), 20)

    def messages(**options):
        return eqsat.partition_module(module, **options).traffic.one_way

    result = eqsat.partition_module(module, placement="free", sink_logs=True)
    assert result.traffic.one_way == 0
    assert eqsat.check(module, result.module).verdict is Verdict.NO_DIFFERENCE
    assert messages(placement="free") >= 20
    assert messages(placement="keep", sink_logs=True) >= 20
    assert messages(placement="free", sink_logs=True, strict_order=True) >= 20


def test_partition_of_a_loop_in_chunks():
    module = program(printing(type=QUARTER), 40, QUARTER)
    model = eqsat.CostModel(host_byte=0)
    result = eqsat.partition_module(module, placement="free", sink_logs=True, cost_model=model)
    assert result.traffic.one_way == 10
    assert eqsat.check(module, result.module).verdict is Verdict.NO_DIFFERENCE
