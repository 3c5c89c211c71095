module {
  func @f(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: tensor<4xi1>) {
    %0 = "mhlo.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "mhlo.convert"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %2 = "mhlo.add"(%arg0, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<?xf32>
    %3 = mhlo.maximum %arg0, %arg0 {z} : tensor<4xf32>
    %4 = "mhlo.complex"(%arg0, %arg0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xcomplex<f32>>
    %5 = mhlo.and %arg2, %arg2 : tensor<4xi1>
    %f = constant @g : () -> ()
    call_indirect %f() : () -> ()
    %cst = constant dense<1> : tensor<i32>
    %c1_i32 = constant 1 : i32
    return
  }
  func @g()
}
