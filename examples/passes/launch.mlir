module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0"]} {
  func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
    %0 = "tf_device.cluster"() ({
      %1 = "tf_device.launch"() ({
        %2 = "tf.Exp"(%arg0) : (tensor<f32>) -> tensor<f32>
        %3 = "tf.Log"(%2) : (tensor<f32>) -> tensor<f32>
        tf_device.return %3 : tensor<f32>
      }) {device = "/job:w/replica:0/task:0/device:CPU:0"} : () -> tensor<f32>
      tf_device.return %1 : tensor<f32>
    }) {allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<f32>
    return %0 : tensor<f32>
  }
}
