module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"], tf.versions = {producer = 7 : i32}} {
  func @main(%arg0: tensor<2xf32> {tf.device = "a"}, %arg1: tensor<i1>, %arg2: tensor<!tf.resource<tensor<2xf32>>>) -> (tensor<2xf32> {tf.name = "out"}) attributes {tf.entry} {
    %0 = "tf.Const"() {value = dense<1.000000e+00> : tensor<2xf32>} : () -> tensor<2xf32>
    %1 = "tf.Const"() {value = dense<["a\0A", "\22b"]> : tensor<2x!tf.string>} : () -> tensor<2x!tf.string>
    %2:2 = tf_device.replicate([%arg0, %0] as %arg3: tensor<2xf32>, %arg1 as %arg4: tensor<i1>) {devices = {CORE = ["d0", "d1"]}, n = 2 : i32} {
      %5:2 = "tf_device.parallel_execute"() ( {
        %6 = "tf_device.launch"() ( {
          %y, %idx = "tf.Unique"(%arg3) : (tensor<2xf32>) -> (tensor<?xf32>, tensor<2xi32>)
          tf_device.return %idx : tensor<2xi32>
        }) {device = "host", note = #tf.shape<2x?>} : () -> tensor<2xi32>
        tf_device.return %6 : tensor<2xi32>
      },  {
        %6 = "tf_device.cluster"() ( {
          %7 = "tf.IfRegion"(%arg4) ( {
            "tf.Yield"(%arg3) : (tensor<2xf32>) -> ()
          },  {
            %8 = call @twice(%arg3) : (tensor<2xf32>) -> tensor<2xf32>
            "tf.Yield"(%8) : (tensor<2xf32>) -> ()
          }) {is_stateless = true} : (tensor<i1>) -> tensor<2xf32>
          tf_device.return %7 : tensor<2xf32>
        }) {num_cores_per_replica = 1 : i64} : () -> tensor<2xf32>
        tf_device.return %6 : tensor<2xf32>
      }) : () -> (tensor<2xi32>, tensor<2xf32>)
      tf_device.return %5#1 : tensor<2xf32>
    }
    %3 = "tf.WhileRegion"(%2#1) ( {
    ^bb0(%arg3: tensor<2xf32>):  // no predecessors
      "tf.Yield"(%arg1) : (tensor<i1>) -> ()
    },  {
    ^bb0(%arg3: tensor<2xf32>):  // no predecessors
      "tf.Yield"(%arg3) : (tensor<2xf32>) -> ()
    }) {is_stateless = false, parallel_iterations = 10 : i64} : (tensor<2xf32>) -> tensor<2xf32>
    %4 = "tf_device.cluster_func"(%3) {func = @twice} : (tensor<2xf32>) -> tensor<2xf32>
    return %4 : tensor<2xf32>
  }
  func @twice(%arg0: tensor<2xf32>) -> tensor<2xf32> attributes {sym_visibility = "private"} {
    %0 = "tf.opX"() : () -> i1
    cond_br %0, ^bb2(%arg0 : tensor<2xf32>), ^bb1
  ^bb1:  // pred: ^bb0
    br ^bb2(%arg0 : tensor<2xf32>)
  ^bb2(%1: tensor<2xf32>):  // 2 preds: ^bb0, ^bb1
    %2 = "tf.AddV2"(%1, %1) {_xla_outside_compilation = "0"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    return %2 : tensor<2xf32>
  }
  func @"not defined"(i32) -> (i1, i1) attributes {sym_visibility = "private"}
}
