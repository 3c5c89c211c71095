module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0"]} {
  func.func @main(%arg0: tensor<512x512xf32>) -> tensor<512x512xf32> {
    %0 = "tf_device.cluster"() ({
      %1 = "tf.Softmax"(%arg0) : (tensor<512x512xf32>) -> tensor<512x512xf32>
      %2 = "tf.MatrixDeterminant"(%1) {_xla_outside_compilation = "0"} : (tensor<512x512xf32>) -> tensor<f32>
      %3 = "tf.Identity"(%2) : (tensor<f32>) -> tensor<f32>
      %4 = "tf.Abs"(%3) : (tensor<f32>) -> tensor<f32>
      %5 = "tf.PyFunc"(%4) {_xla_outside_compilation = "1", token = "scale"} : (tensor<f32>) -> tensor<f32>
      %6 = "tf.Mul"(%1, %5) : (tensor<512x512xf32>, tensor<f32>) -> tensor<512x512xf32>
      %7 = "tf.Softmax"(%6) : (tensor<512x512xf32>) -> tensor<512x512xf32>
      tf_device.return %7 : tensor<512x512xf32>
    }) {allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<512x512xf32>
    return %0 : tensor<512x512xf32>
  }
}
