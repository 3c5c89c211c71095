module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<f32>) -> tensor<i32> {
    %0:3 = "tf_device.cluster"() ({
      %1 = "tf.Exp"(%arg0) : (tensor<f32>) -> tensor<f32>
      %2 = "tf.Cast"(%1) : (tensor<f32>) -> tensor<i32>
      %cst = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
      %3 = "tf.Greater"(%2, %cst) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %cst_0 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
      %4 = "tf.WhileRegion"(%cst_0) <{is_stateless = false, parallel_iterations = 10 : i64}> ({
      ^bb0(%arg1: tensor<i32>):
        %cst_1 = "tf.Const"() <{value = dense<100> : tensor<i32>}> : () -> tensor<i32>
        %5 = "tf.Less"(%arg1, %cst_1) : (tensor<i32>, tensor<i32>) -> tensor<i1>
        "tf.Yield"(%5) : (tensor<i1>) -> ()
      }, {
      ^bb0(%arg1: tensor<i32>):
        %5 = "tf.AddV2"(%arg1, %2) : (tensor<i32>, tensor<i32>) -> tensor<i32>
        "tf.Yield"(%5) : (tensor<i32>) -> ()
      }) : (tensor<i32>) -> tensor<i32>
      tf_device.return %4, %3, %2 : tensor<i32>, tensor<i1>, tensor<i32>
    }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> (tensor<i32>, tensor<i1>, tensor<i32>)
    "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
      "tf.Assert"(%0#1, %0#2) <{summarize = 3 : i64}> : (tensor<i1>, tensor<i32>) -> ()
      tf_device.return
    }) : () -> ()
    return %0#0 : tensor<i32>
  }
}
