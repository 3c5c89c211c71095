// A CPU copies a vector to two TPUs, which square it and copy it back.
//   eqsat opt examples/dtensor/round_trip.mlir -dtensor-spmd-expansion -dtensor-lower-send-recv

#host = #dtensor.mesh<host|x=1|*CPU>
#tpus = #dtensor.mesh<tpus|x=2|*TPU>
#on_host = #dtensor.layout<sharding_specs:unsharded, mesh:host|x=1|*CPU>
#on_tpus = #dtensor.layout<sharding_specs:unsharded, mesh:tpus|x=2|*TPU>
#shape = #tf_type.shape<4>

func.func @main(%device_id: tensor<i32>, %input: tensor<4xf32>) -> tensor<4xf32> {
  %result = "tf_device.cluster"() ({
    %x = "tf.DTensorLayout"(%input) {global_shape = #shape, layout = #on_host} : (tensor<4xf32>) -> tensor<4xf32>
    "tf.DTensorSend"(%x) {key = "there", target_mesh = #tpus, target_layout = #on_tpus} : (tensor<4xf32>) -> ()
    %0 = "tf.DTensorRecv"() {key = "back", mesh = #host, shape = #shape, source_layout = #on_tpus} : () -> tensor<4xf32>
    %y = "tf.DTensorLayout"(%0) {global_shape = #shape, layout = #on_host} : (tensor<4xf32>) -> tensor<4xf32>
    tf_device.return %y : tensor<4xf32>
  }) {_mesh = "host|x=1|*CPU"} : () -> tensor<4xf32>
  "tf_device.cluster"() ({
    %0 = "tf.DTensorRecv"() {key = "there", mesh = #tpus, shape = #shape, source_layout = #on_host} : () -> tensor<4xf32>
    %x = "tf.DTensorLayout"(%0) {global_shape = #shape, layout = #on_tpus} : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "tf.Square"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %y = "tf.DTensorLayout"(%1) {global_shape = #shape, layout = #on_tpus} : (tensor<4xf32>) -> tensor<4xf32>
    "tf.DTensorSend"(%y) {key = "back", target_mesh = #host, target_layout = #on_host} : (tensor<4xf32>) -> ()
    tf_device.return
  }) {_mesh = "tpus|x=2|*TPU"} : () -> ()
  func.return %result : tensor<4xf32>
}
