module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<!tf_type.resource>, %arg1: tensor<!tf_type.resource>, %arg2: tensor<4xi64>, %arg3: tensor<4xf32>, %arg4: tensor<i64>, %arg5: tensor<f32>, %arg6: tensor<!tf_type.string>) -> tensor<4xf32> {
    %0:2 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %1 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %2 = "tf.LookupTableFindV2"(%arg0, %arg2, %arg5) : (tensor<!tf_type.resource>, tensor<4xi64>, tensor<f32>) -> tensor<4xf32>
        "tf._XlaSendFromHost"(%2, %1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<4xf32>, tensor<3x!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %1:2 = "tf_device.cluster"() ({
        %2 = "tf.Neg"(%arg3) : (tensor<4xf32>) -> tensor<4xf32>
        %3 = "tf._XlaHostComputeMlir"() <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : () -> tensor<4xf32>
        %4 = "tf.AddV2"(%3, %2) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
        tf_device.return %4, %2 : tensor<4xf32>, tensor<4xf32>
      }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> (tensor<4xf32>, tensor<4xf32>)
      tf_device.return %1#0, %1#1 : tensor<4xf32>, tensor<4xf32>
    }) : () -> (tensor<4xf32>, tensor<4xf32>)
    "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
      "tf.LookupTableInsertV2"(%arg0, %arg2, %0#1) : (tensor<!tf_type.resource>, tensor<4xi64>, tensor<4xf32>) -> ()
      "tf.PrintV2"(%arg6) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
      "tf.WriteScalarSummary"(%arg1, %arg4, %arg6, %arg5) : (tensor<!tf_type.resource>, tensor<i64>, tensor<!tf_type.string>, tensor<f32>) -> ()
      tf_device.return
    }) : () -> ()
    return %0#0 : tensor<4xf32>
  }
}
