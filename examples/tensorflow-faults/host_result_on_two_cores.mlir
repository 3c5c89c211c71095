// A cluster on two cores returns a value that the host makes.
module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0", "/job:localhost/replica:0/task:1/device:CPU:0", "/job:localhost/replica:0/task:1/device:TPU:0", "/job:localhost/replica:0/task:1/device:TPU_SYSTEM:0"]} {
  func.func @main(%arg0: tensor<i32>) -> tensor<i32> {
    %0 = "tf_device.cluster"() ({
      %1 = "tf.Neg"(%arg0) {_xla_outside_compilation = "1"} : (tensor<i32>) -> tensor<i32>
      tf_device.return %1 : tensor<i32>
    }) {device_assignment = [0, 0, 0, 1, 0, 0, 0, 0], num_cores_per_replica = 2 : i64, topology = "\0A\04\01\01\01\02\10\02\18\01\22\08\00\00\00\00\00\00\00\01"} : () -> tensor<i32>
    return %0 : tensor<i32>
  }
}
