// Two host operations use one argument of dynamic shape, and only the second has a user.
module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"]} {
  func.func @main(%arg0: tensor<?x4xi32>) -> tensor<?x4xi32> {
    %0 = "tf_device.cluster"() ({
      %1 = "tf.AsString"(%arg0) <{fill = "", precision = -1 : i64, scientific = false, shortest = false, width = -1 : i64}> {_xla_outside_compilation = "0"} : (tensor<?x4xi32>) -> tensor<?x4x!tf_type.string>
      %2 = "tf.Abs"(%arg0) {_xla_outside_compilation = "0"} : (tensor<?x4xi32>) -> tensor<?x4xi32>
      tf_device.return %2 : tensor<?x4xi32>
    }) {device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<?x4xi32>
    return %0 : tensor<?x4xi32>
  }
}
