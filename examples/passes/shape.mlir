module {
  func.func @main(%arg0: tensor<4x8xf32>) -> tensor<2xi32> {
    %0 = "tf.Exp"(%arg0) : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %1 = "tf.Shape"(%0) : (tensor<4x8xf32>) -> tensor<2xi32>
    return %1 : tensor<2xi32>
  }
}
