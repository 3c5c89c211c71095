module {
  func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
    %0 = mhlo.create_token : !mhlo.token
    %1 = "mhlo.send"(%arg0, %0) <{channel_handle = #mhlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true}> {mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "k"}} : (tensor<f32>, !mhlo.token) -> !mhlo.token
    %2:2 = mhlo.while(%iterArg = %arg0, %iterArg_0 = %1) : tensor<f32>, !mhlo.token
    cond {
      %7 = mhlo.compare  LT, %iterArg, %iterArg : (tensor<f32>, tensor<f32>) -> tensor<i1>
      mhlo.return %7 : tensor<i1>
    } do {
      %7:2 = "mhlo.recv"(%iterArg_0) <{channel_handle = #mhlo.channel_handle<handle = 2, type = 3>, is_host_transfer = true}> : (!mhlo.token) -> (tensor<f32>, !mhlo.token)
      mhlo.return %7#0, %7#1 : tensor<f32>, !mhlo.token
    }
    %3 = mhlo.constant dense<true> : tensor<i1>
    %4 = "mhlo.if"(%3) ({
      mhlo.return %arg0 : tensor<f32>
    }, {
      mhlo.return %2#0 : tensor<f32>
    }) : (tensor<i1>) -> tensor<f32>
    %5 = mhlo.tuple %4, %0 : tuple<tensor<f32>, !mhlo.token>
    %6 = mhlo.get_tuple_element %5[0] : (tuple<tensor<f32>, !mhlo.token>) -> tensor<f32>
    return %6 : tensor<f32>
  }
}
