module {
  func.func @main(%arg0: tensor<f32>, %arg1: !mhlo.token) -> !mhlo.token {
    %0 = "mhlo.send"(%arg0, %arg1) <{channel_handle = #mhlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true}> : (tensor<f32>, !mhlo.token) -> !mhlo.token
    %1 = mhlo.after_all %arg1, %0, %0 : !mhlo.token
    return %1 : !mhlo.token
  }
}
