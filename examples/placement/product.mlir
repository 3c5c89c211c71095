module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"]} {
  func.func @main(%arg0: tensor<4x4xf32>) -> tensor<4x4xf32> {
    %0 = "tf_device.cluster"() ({
      %1 = "tf.Softmax"(%arg0) : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %2 = "tf.MatrixInverse"(%1) {_xla_outside_compilation = "0"} : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %3 = "tf.MatMul"(%2, %1) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
      %5 = "tf.MatrixInverse"(%3) {_xla_outside_compilation = "0"} : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %4 = "tf.Softmax"(%5) : (tensor<4x4xf32>) -> tensor<4x4xf32>
      tf_device.return %4 : tensor<4x4xf32>
    }) {allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<4x4xf32>
    return %0 : tensor<4x4xf32>
  }
}
