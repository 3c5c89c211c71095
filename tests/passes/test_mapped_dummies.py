"""A mapped op with no operands or results keeps its place by dummies, one for each core."""

import eqsat

PROGRAM = """
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0",
    "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%x: tensor<f32>) {
    tf_device.replicate() {n = 2 : i32} {
      "tf_device.cluster"() ({
        "tf.OutfeedEnqueueTuple"(%x) : (tensor<f32>) -> ()
        "tf.Host"() {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : () -> ()
        "tf.OutfeedEnqueueTuple"(%x) : (tensor<f32>) -> ()
        tf_device.return
      }) {allow_soft_placement = true, num_cores_per_replica = 2} : () -> ()
      tf_device.return
    }
    return
  }
}"""


def test_the_dummies_of_a_mapped_op_are_neither_cut_nor_joined():
    module = eqsat.parse(PROGRAM)
    result = eqsat.partition_module(module, strict_order=True).module
    (cluster,) = [op for op in result.op.walk() if op.name == "tf_device.cluster"]
    _, dummy, exchange, _, _ = cluster.body.operations
    assert (dummy.name, exchange.name) == ("tf.Const", "tf._XlaHostComputeMlir")
    assert [*exchange.operands] == [*dummy.results]
    assert [value.type for value in exchange.results] == ["tensor<i1>"]
    assert exchange.attributes["manual_sharding"] == "true"
    names = [op.name for op in result.op.walk()]
    assert names.count("tf._XlaRecvAtHostV2") == names.count("tf._XlaSendFromHostV2") == 2
    assert not eqsat.check(module, result, strict_order=True).findings
