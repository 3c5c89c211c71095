module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<!tf_type.string>, %arg1: tensor<f32>) -> tensor<f32> {
    "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %0 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %1 = "tf._XlaRecvAtHost"(%0) <{device_ordinal = 0 : i64, key = "host_compute_channel_0_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<i1>
        "tf.PrintV2"(%arg0) : (tensor<!tf_type.string>) -> ()
        %cst = "tf.Const"() <{value = dense<true> : tensor<i1>}> : () -> tensor<i1>
        "tf._XlaSendFromHost"(%cst, %0) <{device_ordinal = 0 : i64, key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<i1>, tensor<3x!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      "tf_device.cluster"() ({
        "tf.OutfeedEnqueueTuple"(%arg1) : (tensor<f32>) -> ()
        %cst = "tf.Const"() <{value = dense<true> : tensor<i1>}> : () -> tensor<i1>
        %0 = "tf._XlaHostComputeMlir"(%cst) <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : (tensor<i1>) -> tensor<i1>
        "tf.OutfeedEnqueueTuple"(%arg1) : (tensor<f32>) -> ()
        tf_device.return
      }) {allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> ()
      tf_device.return
    }) : () -> ()
    return %arg1 : tensor<f32>
  }
}
