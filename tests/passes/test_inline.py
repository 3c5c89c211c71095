"""Host ops in the functions that a cluster calls."""

import pytest

import eqsat
from benchmarks.shapes import call_chain

T, HANDLE = "tensor<4xf32>", "tensor<!tf_type.resource<tensor<4xf32>>>"
INT, BOOL = "tensor<i32>", "tensor<i1>"
MARK = '{_xla_outside_compilation = "c"}'
INLINE = "eqsat-inline-host-calls"
PIPELINE = [
    "tf-mark-ops-for-outside-compilation",
    "tf-extract-head-tail-outside-compilation",
    "tf-extract-outside-compilation",
]
DEVICES = ", ".join(
    f'"/job:w/replica:0/task:0/device:{name}:0"' for name in ("CPU", "TPU_SYSTEM", "TPU")
)
CALL = 'config = "", config_proto = "", executor_type = ""'


def function(name, body, type=T, visibility="private"):
    return (
        f"func.func {visibility} @{name}(%a: {type}) -> {type} {{\n{body}\nreturn %r : {type}\n}}\n"
    )


def call(callee, operand="%a", result="%r"):
    return f"{result} = func.call @{callee}({operand}) : ({T}) -> {T}\n"


def host(name="f", type=T, marker=MARK, op="Tanh", **options):
    body = f"""%n = "tf.Neg"(%a) : ({type}) -> {type}
      %t = "tf.{op}"(%n) {marker} : ({type}) -> {type}
      %r = "tf.Abs"(%t) : ({type}) -> {type}"""
    return function(name, body, type, **options)


DEVICE = function("g", f'%r = "tf.Exp"(%a) : ({T}) -> {T}')


def program(body, callees, before="", soft="false"):
    return eqsat.parse(f"""module attributes {{tf.devices = [{DEVICES}]}} {{
      func.func @main(%a: {T}, %p: {BOOL}, %i: {INT}, %v: {HANDLE}) -> {T} {{
        {before}
        %out = "tf_device.cluster"() ({{
          {body}
          tf_device.return %r : {T}
        }}) {{allow_soft_placement = {soft}, device_assignment = [], num_cores_per_replica = 1,
              topology = ""}} : () -> {T}
        return %out : {T}
      }}
      {callees}
    }}""")


def tf_call(name, attributes=CALL):
    return f'%r = "tf.{name}"(%a) {{{attributes}, f = @f}} : ({T}) -> {T}'


def tf_if(predicate, type):
    branches = "then_branch = @f, else_branch = @g, is_stateless = true"
    return f'%r = "tf.If"({predicate}, %a) {{{branches}}} : ({type}, {T}) -> {T}'


CARRIED = f"{INT}, {T}, {HANDLE}"
WHILE = f"""%zero = "tf.Const"() {{value = dense<0> : {INT}}} : () -> {INT}
  %k, %r, %same = "tf.While"(%zero, %a, %v) {{cond = @test, body = @step, is_stateless = false}}
    : ({CARRIED}) -> ({CARRIED})
  "tf.AssignVariableOp"(%same, %r) {MARK} : ({HANDLE}, {T}) -> ()"""
LOOP = f"""func.func private @test(%k: {INT}, %a: {T}, %v: {HANDLE}) -> {BOOL} {{
    %n = "tf.Const"() {{value = dense<3> : {INT}}} : () -> {INT}
    %more = "tf.Less"(%k, %n) : ({INT}, {INT}) -> {BOOL}
    return %more : {BOOL}
  }}
  func.func private @step(%k: {INT}, %a: {T}, %v: {HANDLE}) -> ({CARRIED}) {{
    %one = "tf.Const"() {{value = dense<1> : {INT}}} : () -> {INT}
    %next = "tf.AddV2"(%k, %one) : ({INT}, {INT}) -> {INT}
    {call("f")}
    "tf.AssignAddVariableOp"(%v, %r) {MARK} : ({HANDLE}, {T}) -> ()
    return %next, %r, %v : {CARRIED}
  }}"""
CASE = (
    f'%r = "tf.Case"(%i, %a) {{branches = [@g, @f, @f], is_stateless = true}} : ({INT}, {T}) -> {T}'
)
CASES = {
    "call": (call("f"), host()),
    "partitioned": (tf_call("PartitionedCall"), host()),
    "stateful": (tf_call("StatefulPartitionedCall"), host()),
    "legacy": (tf_call("LegacyCall", "_disable_call_shape_inference = false"), host()),
    "looser types": (tf_call("PartitionedCall"), host(type="tensor<?xf32>")),
    "if": (tf_if("%p", BOOL), host() + DEVICE),
    "if on a number": (tf_if("%i", INT), host() + DEVICE),
    "case": (CASE, host() + DEVICE),
    "while": (WHILE, LOOP + host()),
    "twice, two deep": (
        call("e", "%a", "%b") + call("e", "%b"),
        function("e", call("f", "%a", "%b") + call("g", "%b", "%c") + call("f", "%c"))
        + host()
        + DEVICE,
    ),
    "also outside": (call("f", "%b"), host(), call("f", "%a", "%b")),
    "soft placement": (call("f"), host(marker="", op="Unheard"), "", "true"),
}


def names(op):
    return [each.name for each in op.walk()]


def symbols(module):
    return [each.attributes["sym_name"].strip('"') for each in module.op.body.operations]


def assert_split(before, after):
    (cluster,) = [op for op in after.op.walk() if op.name == "tf_device.cluster"]
    launched = {n for op in after.op.walk() if op.name == "tf_device.launch" for n in names(op)}
    assert launched & {"tf.Tanh", "tf.Unheard"}
    assert not {"tf.Tanh", "tf.Unheard"} & set(names(cluster))
    verdict = eqsat.check(before, eqsat.parse(eqsat.print_module(after)))
    assert verdict.verdict == "no difference found", str(verdict)


@pytest.mark.parametrize("name", CASES)
def test_the_passes_and_the_optimiser_split_a_callee(name):
    module = program(*CASES[name])
    assert_split(module, eqsat.run_passes(module, PIPELINE))
    assert_split(module, eqsat.partition_module(module).module)


def test_only_the_way_to_a_host_op_is_inlined():
    assert symbols(eqsat.run_passes(program(*CASES["twice, two deep"]), INLINE)) == ["main", "g"]


@pytest.mark.parametrize("parts", [CASES["also outside"], (call("f"), host(visibility=""))])
def test_a_function_that_others_may_call_stays(parts):
    assert symbols(eqsat.run_passes(program(*parts), INLINE)) == ["main", "f"]


@pytest.mark.parametrize(
    "parts",
    [
        (call("g"), DEVICE),
        (f"%r = func.call @f(%a) {MARK} : ({T}) -> {T}", host()),
        (call("f"), host(marker="", op="Unheard")),
    ],
    ids=["no host op", "marked call", "strict placement"],
)
def test_other_calls_stay(parts):
    module = program(*parts)
    assert eqsat.run_passes(module, INLINE).op is module.op


def test_an_error_names_the_line_in_the_callee():
    text = '%s = "tf.AsString"(%a) : (tensor<4xf32>) -> tensor<4x!tf_type.string>\n'
    module = program(call("f"), function("f", f'{text}%r = "tf.Tanh"(%a) {MARK} : ({T}) -> {T}'))
    (culprit,) = [op for op in module.op.walk() if op.name == "tf.AsString"]
    with pytest.raises(eqsat.EqsatError, match="isn't compilable") as error:
        eqsat.partition_module(module)
    assert error.value.diagnostics[0].location == module.locate(culprit)


def chain(depth, link):
    return "".join([function(f"f{n}", link(f"f{n + 1}")) for n in range(depth)]) + host(f"f{depth}")


def branching(callee):
    branches = f"then_branch = @{callee}, else_branch = @g, is_stateless = true"
    return f'%r = "tf.If"(%a, %a) {{{branches}}} : ({T}, {T}) -> {T}'


@pytest.mark.parametrize(
    ("callees", "cause"),
    [
        (function("f0", call("f", "%a", "%b") + call("f0", "%b")) + host(), "is recursive"),
        (chain(40, lambda f: call(f, "%a", "%b") + call(f, "%b")), "more than 200,000 ops"),
        (chain(1000, call), "more than 1,000 nested calls"),
        (chain(126, branching) + DEVICE, "more than 128 regions"),
        (host("f0").replace("%r = ", "cf.br ^next\n^next:\n%r = "), "function of one block"),
    ],
    ids=["recursion", "size", "calls", "regions", "blocks"],
)
def test_what_cannot_be_inlined_is_refused(callees, cause):
    with pytest.raises(eqsat.EqsatError, match=rf":\d+:\d+: error: .*{cause}"):
        eqsat.partition_module(program(call("f0"), callees))


@pytest.mark.parametrize("callees", [chain(999, call), chain(125, branching) + DEVICE], ids=len)
def test_the_deepest_nesting_is_inlined(callees):
    result = eqsat.run_passes(program(call("f0"), callees), INLINE)
    assert symbols(eqsat.parse(eqsat.print_module(result))) == ["main"]


def test_every_rule_fires():
    statistics = eqsat.Statistics()
    for parts in CASES.values():
        eqsat.run_passes(program(*parts), INLINE, statistics=statistics)
    own = {rule.name for rule in eqsat.list_rules() if "inline.egg" in str(rule.location)}
    assert own
    assert own - {name for name, count in statistics.matches.items() if count} == set()


def test_a_transfer_in_a_callee_stays_on_the_device():
    module = eqsat.parse(call_chain(9))
    split = eqsat.partition_module(module).module
    assert eqsat.print_module(split) == eqsat.print_module(module)
