module {
  func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
    "tf.XlaSendToHost"(%arg0) <{key = "up"}> : (tensor<f32>) -> ()
    %0 = "tf.XlaRecvFromHost"() <{key = "down", shape = #tf_type.shape<>}> : () -> tensor<f32>
    return %0 : tensor<f32>
  }
}
