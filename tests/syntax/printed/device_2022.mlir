module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"], tf.versions = {producer = 7 : i32}} {
  func.func @main(%arg0: tensor<2xf32> {tf.device = "a"}, %arg1: tensor<i1>, %arg2: tensor<!tf_type.resource<tensor<2xf32>>>) -> (tensor<2xf32> {tf.name = "out"}) attributes {tf.entry} {
    %cst = "tf.Const"() {value = dense<1.000000e+00> : tensor<2xf32>} : () -> tensor<2xf32>
    %cst_0 = "tf.Const"() {value = dense<["a\0A", "\22b"]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
    %0:2 = tf_device.replicate([%arg0, %cst] as %arg3: tensor<2xf32>, %arg1 as %arg4: tensor<i1>) {devices = {CORE = ["d0", "d1"]}, n = 2 : i32} {
      %3:2 = "tf_device.parallel_execute"() ({
        %4 = "tf_device.launch"() ({
          %y, %idx = "tf.Unique"(%arg3) : (tensor<2xf32>) -> (tensor<?xf32>, tensor<2xi32>)
          tf_device.return %idx : tensor<2xi32>
        }) {device = "host", note = #tf_type.shape<2x?>} : () -> tensor<2xi32>
        tf_device.return %4 : tensor<2xi32>
      }, {
        %4 = "tf_device.cluster"() ({
          %5 = "tf.IfRegion"(%arg4) ({
            "tf.Yield"(%arg3) : (tensor<2xf32>) -> ()
          }, {
            %6 = func.call @twice(%arg3) : (tensor<2xf32>) -> tensor<2xf32>
            "tf.Yield"(%6) : (tensor<2xf32>) -> ()
          }) {is_stateless = true} : (tensor<i1>) -> tensor<2xf32>
          tf_device.return %5 : tensor<2xf32>
        }) {num_cores_per_replica = 1 : i64} : () -> tensor<2xf32>
        tf_device.return %4 : tensor<2xf32>
      }) : () -> (tensor<2xi32>, tensor<2xf32>)
      tf_device.return %3#1 : tensor<2xf32>
    }
    %1 = "tf.WhileRegion"(%0#1) ({
    ^bb0(%arg3: tensor<2xf32>):
      "tf.Yield"(%arg1) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg3: tensor<2xf32>):
      "tf.Yield"(%arg3) : (tensor<2xf32>) -> ()
    }) {is_stateless = false, parallel_iterations = 10 : i64} : (tensor<2xf32>) -> tensor<2xf32>
    %2 = "tf_device.cluster_func"(%1) {func = @twice} : (tensor<2xf32>) -> tensor<2xf32>
    return %2 : tensor<2xf32>
  }
  func.func private @twice(%arg0: tensor<2xf32>) -> tensor<2xf32> {
    %0 = "tf.opX"() : () -> i1
    cf.cond_br %0, ^bb2(%arg0 : tensor<2xf32>), ^bb1
  ^bb1:  // pred: ^bb0
    cf.br ^bb2(%arg0 : tensor<2xf32>)
  ^bb2(%1: tensor<2xf32>):  // 2 preds: ^bb0, ^bb1
    %2 = "tf.AddV2"(%1, %1) {_xla_outside_compilation = "0"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    return %2 : tensor<2xf32>
  }
  func.func private @"not defined"(i32) -> (i1, i1)
}
