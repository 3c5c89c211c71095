"""A group may send what an earlier group made."""

import eqsat
from eqsat.ir.attributes import as_string
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.lowering import lower
from eqsat.targets.tpu.passes.plan import Group, Plan

PROGRAM = """
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
    %out = "tf_device.cluster"() ({
      %early = "tf.Abs"(%x) : (tensor<?xf32>) -> tensor<?xf32>
      %y = "tf.Neg"(%early) : (tensor<?xf32>) -> tensor<?xf32>
      tf_device.return %y : tensor<?xf32>
    }) : () -> tensor<?xf32>
    return %out : tensor<?xf32>
  }
}"""


def test_the_shape_function_defines_an_output_that_it_does_not_compute():
    module = eqsat.parse(PROGRAM)
    early, user = [op for op in module.op.walk() if op.name.startswith("tf.")]
    result = lower(
        module, Plan([Group(early, [early]), Group(user, outputs=early.results)]), Settings()
    )
    (exchange,) = [op for op in result.op.walk() if op.name == "tf._XlaHostComputeMlir"]
    shapes = eqsat.parse(as_string(exchange.attributes["host_mlir_module"]))
    assert "tf.Placeholder" in {op.name for op in shapes.op.walk()}
    assert not eqsat.check(module, result).findings
