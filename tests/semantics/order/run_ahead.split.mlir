module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<!tf_type.resource>, %arg1: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
    %0 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %1 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %cst = "tf.Const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
        %2 = "tf.WhileRegion"(%cst) <{is_stateless = false, parallel_iterations = 1 : i64}> ({
        ^bb0(%arg2: tensor<i64>):
          %cst_0 = "tf.Const"() <{value = dense<100000> : tensor<i64>}> : () -> tensor<i64>
          %3 = "tf.Less"(%arg2, %cst_0) : (tensor<i64>, tensor<i64>) -> tensor<i1>
          "tf.Yield"(%3) : (tensor<i1>) -> ()
        }, {
        ^bb0(%arg2: tensor<i64>):
          %3 = "tf.IteratorGetNext"(%arg0) : (tensor<!tf_type.resource>) -> tensor<1024x1024xf32>
          "tf._XlaSendFromHost"(%3, %1) <{device_ordinal = 0 : i64, key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<1024x1024xf32>, tensor<3x!tf_type.string>) -> ()
          %cst_0 = "tf.Const"() <{value = dense<1> : tensor<i64>}> : () -> tensor<i64>
          %4 = "tf.AddV2"(%arg2, %cst_0) : (tensor<i64>, tensor<i64>) -> tensor<i64>
          "tf.Yield"(%4) : (tensor<i64>) -> ()
        }) : (tensor<i64>) -> tensor<i64>
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %1 = "tf_device.cluster"() ({
        %cst = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
        %2:2 = "tf.WhileRegion"(%cst, %arg1) <{is_stateless = false, parallel_iterations = 1 : i64}> ({
        ^bb0(%arg2: tensor<i32>, %arg3: tensor<1024x1024xf32>):
          %cst_0 = "tf.Const"() <{value = dense<100000> : tensor<i32>}> : () -> tensor<i32>
          %3 = "tf.Less"(%arg2, %cst_0) : (tensor<i32>, tensor<i32>) -> tensor<i1>
          "tf.Yield"(%3) : (tensor<i1>) -> ()
        }, {
        ^bb0(%arg2: tensor<i32>, %arg3: tensor<1024x1024xf32>):
          %cst_0 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
          %3 = "tf.AddV2"(%arg2, %cst_0) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          %4 = "tf._XlaHostComputeMlir"() <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : () -> tensor<1024x1024xf32>
          %5 = "tf.MatMul"(%arg3, %4) : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
          "tf.Yield"(%3, %5) : (tensor<i32>, tensor<1024x1024xf32>) -> ()
        }) : (tensor<i32>, tensor<1024x1024xf32>) -> (tensor<i32>, tensor<1024x1024xf32>)
        tf_device.return %2#1 : tensor<1024x1024xf32>
      }) {allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<1024x1024xf32>
      tf_device.return %1 : tensor<1024x1024xf32>
    }) : () -> tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}
