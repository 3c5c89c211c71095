module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<f32>) {
    "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %0 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %1:2 = "tf._XlaRecvAtHost"(%0) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> (tensor<i1>, tensor<f32>)
        %2 = "tf.AsString"(%1#1) : (tensor<f32>) -> tensor<!tf_type.string>
        %3 = "tf.StringToHashBucketFast"(%2) <{num_buckets = 10 : i64}> : (tensor<!tf_type.string>) -> tensor<i64>
        "tf._XlaSendFromHost"(%3, %0) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<i64>, tensor<3x!tf_type.string>) -> ()
        "tf.Assert"(%1#0, %1#1) <{summarize = 3 : i64}> : (tensor<i1>, tensor<f32>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      "tf_device.cluster"() ({
        %0 = "tf.Exp"(%arg0) : (tensor<f32>) -> tensor<f32>
        %1 = "tf.IsFinite"(%0) : (tensor<f32>) -> tensor<i1>
        %2 = "tf._XlaHostComputeMlir"(%1, %0) <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : (tensor<i1>, tensor<f32>) -> tensor<i64>
        "tf.OutfeedEnqueueTuple"(%0, %2) : (tensor<f32>, tensor<i64>) -> ()
        tf_device.return
      }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> ()
      tf_device.return
    }) : () -> ()
    return
  }
}
