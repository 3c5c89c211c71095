// Two CPUs each negate half of a vector, and a third receives the whole. TensorFlow 2.21 sends only
// a half here, and sends it twice.
//   eqsat opt examples/dtensor/gather_between_cpus.mlir -dtensor-spmd-expansion

#reader = #dtensor.mesh<reader|x=1|0|0|/job:localhost/task:0/device:CPU:2>
#halves = #dtensor.layout<sharding_specs:x, mesh:workers|x=2|*CPU>
#whole = #dtensor.layout<sharding_specs:unsharded, mesh:reader|x=1|0|0|/job:localhost/task:0/device:CPU:2>
#shape = #tf_type.shape<4>

func.func @main(
    %device_id: tensor<i32>,
    %input: tensor<4xf32> {tf._global_shape = #shape, tf._layout = "sharding_specs:x, mesh:workers|x=2|*CPU"}
) -> tensor<4xf32> {
  "tf_device.cluster"() ({
    %x = "tf.DTensorLayout"(%input) {global_shape = #shape, layout = #halves} : (tensor<4xf32>) -> tensor<4xf32>
    %0 = "tf.Neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %y = "tf.DTensorLayout"(%0) {global_shape = #shape, layout = #halves} : (tensor<4xf32>) -> tensor<4xf32>
    "tf.DTensorSend"(%y) {key = "negated", target_mesh = #reader, target_layout = #whole} : (tensor<4xf32>) -> ()
    tf_device.return
  }) {_mesh = "workers|x=2|*CPU"} : () -> ()
  %result = "tf_device.cluster"() ({
    %0 = "tf.DTensorRecv"() {key = "negated", mesh = #reader, shape = #shape, source_layout = #halves} : () -> tensor<4xf32>
    %y = "tf.DTensorLayout"(%0) {global_shape = #shape, layout = #whole} : (tensor<4xf32>) -> tensor<4xf32>
    tf_device.return %y : tensor<4xf32>
  }) {_mesh = "reader|x=1|0|0|/job:localhost/task:0/device:CPU:2"} : () -> tensor<4xf32>
  func.return %result : tensor<4xf32>
}
