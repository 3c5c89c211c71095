"""The lowering, given plans that TensorFlow's grouping would not make."""

import pytest

import eqsat
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.lowering import lower
from eqsat.targets.tpu.passes.plan import Group, Plan

SOURCE = """
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main(%x: tensor<i32>) -> tensor<i32> {
    %r = "tf_device.cluster"() ({
      %head = "tf.Abs"(%x) {_xla_outside_compilation = ""} : (tensor<i32>) -> tensor<i32>
      %a = "tf.Neg"(%head) : (tensor<i32>) -> tensor<i32>
      %b = "tf.Square"(%head) : (tensor<i32>) -> tensor<i32>
      %c = "tf.Sign"(%a) {_xla_outside_compilation = ""} : (tensor<i32>) -> tensor<i32>
      %d = "tf.Invert"(%b) {_xla_outside_compilation = ""} : (tensor<i32>) -> tensor<i32>
      %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      %three = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
      %last = "tf.WhileRegion"(%zero) ({
      ^bb0(%i: tensor<i32>):
        %more = "tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
        "tf.Yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%i: tensor<i32>):
        "tf.Record"(%a) {_xla_outside_compilation = ""} : (tensor<i32>) -> ()
        %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
        "tf.Yield"(%next) : (tensor<i32>) -> ()
      }) {is_stateless = false} : (tensor<i32>) -> tensor<i32>
      %e = "tf.Mul"(%c, %d) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %tail = "tf.Sub"(%e, %a) {_xla_outside_compilation = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      tf_device.return %tail : tensor<i32>
    }) : () -> tensor<i32>
    func.return %r : tensor<i32>
  }
}
"""


def batched_plan(module, inputs):
    op = {each.name.removeprefix("tf."): each for each in module.op.walk()}
    sent = [op[name].results[0] for name in inputs]
    members = [op["Sign"], op["Invert"]]
    groups = [
        Group(op["Invert"], members, sent, [each.results[0] for each in members]),
        Group(op["WhileRegion"], [op["WhileRegion"]]),
        Group(op["Record"], [op["Record"]]),
    ]
    return Plan(groups, [op["Abs"]], [op["Sub"]], {op["WhileRegion"]: 3})


def test_one_exchange_serves_two_ops_and_a_counted_loop():
    module = eqsat.parse(SOURCE)
    result = lower(module, batched_plan(module, ["Neg", "Square"]), Settings())
    names = [op.name for op in result.op.walk()]
    assert names.count("tf._XlaHostComputeMlir") == 1
    assert names.count("tf_device.launch") == 3
    assert "tf.XlaSendToHost" not in names
    outcome = eqsat.check(module, result)
    assert not outcome.findings and not outcome.undecided, str(outcome)


def test_a_plan_that_forgets_a_value_gives_no_program():
    module = eqsat.parse(SOURCE)
    with pytest.raises(eqsat.EqsatError, match="dominate"):
        lower(module, batched_plan(module, ["Neg"]), Settings())
