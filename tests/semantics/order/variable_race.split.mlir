module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<!tf_type.resource<tensor<f32>>>, %arg1: tensor<f32>) -> tensor<f32> {
    %0 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %1 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %2 = "tf._XlaRecvAtHost"(%1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<i1>
        "tf.AssignVariableOp"(%arg0, %arg1) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
        %cst = "tf.Const"() <{value = dense<true> : tensor<i1>}> : () -> tensor<i1>
        "tf._XlaSendFromHost"(%cst, %1) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<i1>, tensor<3x!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %1 = "tf_device.cluster"() ({
        %2 = "tf.ReadVariableOp"(%arg0) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
        %cst = "tf.Const"() <{value = dense<true> : tensor<i1>}> : () -> tensor<i1>
        %3 = "tf._XlaHostComputeMlir"(%cst) <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : (tensor<i1>) -> tensor<i1>
        %4 = "tf.ReadVariableOp"(%arg0) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
        %5 = "tf.Sub"(%4, %2) : (tensor<f32>, tensor<f32>) -> tensor<f32>
        tf_device.return %5 : tensor<f32>
      }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<f32>
      tf_device.return %1 : tensor<f32>
    }) : () -> tensor<f32>
    return %0 : tensor<f32>
  }
}
