module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<4xf32>, %arg1: tensor<i1>) -> tensor<4xf32> {
    %0 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %1 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %2 = "tf._XlaRecvAtHost"(%1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<4xf32>
        %3 = "tf.PyFunc"(%2) {Tin = [f32], Tout = [f32], token = "first"} : (tensor<4xf32>) -> tensor<*xf32>
        "tf.IfRegion"(%arg1) <{is_stateless = false}> ({
          %5 = "tf.PyFunc"(%arg0) {Tin = [f32], Tout = [f32], token = "second"} : (tensor<4xf32>) -> tensor<*xf32>
          %6 = "tf.EnsureShape"(%5) <{shape = #tf_type.shape<4>}> : (tensor<*xf32>) -> tensor<4xf32>
          "tf._XlaSendFromHost"(%6, %1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<4xf32>, tensor<3x!tf_type.string>) -> ()
          "tf.Yield"() : () -> ()
        }, {
          "tf.Yield"() : () -> ()
        }) : (tensor<i1>) -> ()
        %4 = "tf.EnsureShape"(%3) <{shape = #tf_type.shape<4>}> : (tensor<*xf32>) -> tensor<4xf32>
        "tf._XlaSendFromHost"(%4, %1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_retvals"}> {_xla_has_host_transfer = true} : (tensor<4xf32>, tensor<3x!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %1 = "tf_device.cluster"() ({
        %2 = "tf.Neg"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
        %3 = "tf.IfRegion"(%arg1) <{is_stateless = false}> ({
          %6 = "tf._XlaHostComputeMlir"() <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : () -> tensor<4xf32>
          "tf.Yield"(%6) : (tensor<4xf32>) -> ()
        }, {
          "tf.Yield"(%arg0) : (tensor<4xf32>) -> ()
        }) : (tensor<i1>) -> tensor<4xf32>
        %4 = "tf._XlaHostComputeMlir"(%2) <{host_mlir_module = "", recv_key = "host_compute_channel_1_retvals", send_key = "host_compute_channel_1_args"}> : (tensor<4xf32>) -> tensor<4xf32>
        %5 = "tf.AddV2"(%4, %3) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
        tf_device.return %5 : tensor<4xf32>
      }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<4xf32>
      tf_device.return %1 : tensor<4xf32>
    }) : () -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
