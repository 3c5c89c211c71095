// A loop on the host gives the device a value of dynamic shape.
module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"]} {
  func.func @main(%x: tensor<?xf32>, %p: tensor<i1>) -> tensor<?xf32> {
    %out = "tf_device.cluster"() ({
      %last = "tf.WhileRegion"(%x) ({
      ^bb0(%tested: tensor<?xf32>):
        "tf.Yield"(%p) : (tensor<i1>) -> ()
      }, {
      ^bb0(%carried: tensor<?xf32>):
        "tf.Yield"(%carried) : (tensor<?xf32>) -> ()
      }) {_xla_outside_compilation = "0", is_stateless = true} : (tensor<?xf32>) -> tensor<?xf32>
      %y = "tf.Neg"(%last) : (tensor<?xf32>) -> tensor<?xf32>
      tf_device.return %y : tensor<?xf32>
    }) {device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<?xf32>
    return %out : tensor<?xf32>
  }
}
