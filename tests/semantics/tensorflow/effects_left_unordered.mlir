module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<4xf32>, %arg1: tensor<!tf_type.string>) {
    "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        "tf.PrintV2"(%arg1) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      "tf_device.cluster"() ({
        "tf.OutfeedEnqueueTuple"(%arg0) : (tensor<4xf32>) -> ()
        "tf.OutfeedEnqueueTuple"(%arg0) : (tensor<4xf32>) -> ()
        tf_device.return
      }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> ()
      tf_device.return
    }) : () -> ()
    return
  }
}
