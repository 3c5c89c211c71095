module {
  func.func @f(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: !mhlo.token, %arg3: tensor<1xi32>, %arg4: tensor<4xi1>, %arg5: tensor<i32>, %arg6: tensor<1x1x1x1xf32>) {
    %0 = mhlo.reduce(%arg0 init: %arg1) applies mhlo.add across dimensions = [0] {z} : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    %1:2 = mhlo.reduce(%arg0 init: %arg1), (%arg0 init: %arg1) across dimensions = [0] {z} : (tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
     reducer(%arg7: tensor<f32>, %arg9: tensor<f32>) (%arg8: tensor<f32>, %arg10: tensor<f32>)  {
      mhlo.return %arg7, %arg8 : tensor<f32>, tensor<f32>
    }
    %2 = mhlo.complex %arg0, %arg0 {z} : tensor<4xcomplex<f32>>
    %3 = mhlo.custom_call @Sharding(%arg0) {backend_config = "", has_side_effect = true, z} : (tensor<4xf32>) -> tensor<4xf32>
    mhlo.custom_call @"a b"() : () -> ()
    %4:2 = mhlo.optimization_barrier {z} %arg0, %arg1 : tensor<4xf32>, tensor<f32>
    mhlo.optimization_barrier()
    %5 = mhlo.reduce_precision %arg0, format = e8m7 {z} : tensor<4xf32>
    %6 = mhlo.replica_id {z} : tensor<ui32>
    %7 = mhlo.partition_id : tensor<ui32>
    %8 = mhlo.add_dependency %arg0, %arg2 : (tensor<4xf32>, !mhlo.token) -> tensor<4xf32>
    mhlo.trace %arg0, "x" {z} : tensor<4xf32>
    %9 = mhlo.xla.rng_get_and_update_state {delta = 1 : i64}
    %10 = mhlo.bitcast %arg0 : (tensor<4xf32>) -> tensor<4xf32>
    %11 = mhlo.real_dynamic_slice %arg0, %arg3, %arg3, %arg3 : (tensor<4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
    %12 = mhlo.dynamic_pad %arg0, %arg1, %arg3, %arg3, %arg3 : (tensor<4xf32>, tensor<f32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
    %13 = mhlo.after_all  : !mhlo.token
    %14 = mhlo.after_all %arg2, %arg2 {z} : !mhlo.token
    %15 = mhlo.tuple  : tuple<>
    %16 = mhlo.select %arg4, %arg0, %arg0 : tensor<4xi1>, tensor<4xf32>
    %17 = mhlo.is_finite %arg0 : (tensor<4xf32>) -> tensor<4xi1>
    %18 = mhlo.copy %arg0 : tensor<4xf32>
    %19 = mhlo.acos %arg0 : tensor<4xf32>
    %20 = mhlo.uniform_quantize %arg0 : (tensor<4xf32>) -> tensor<4x!quant.uniform<i8:f32, 1.000000e+00>>
    %21 = mhlo.compare  LT, %arg0, %arg0,  FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
    %22 = "mhlo.set_dimension_size"(%arg0, %arg5) <{dimension = 0 : i64}> : (tensor<4xf32>, tensor<i32>) -> tensor<4xf32>
    %23 = mhlo.convert %arg0 : (tensor<4xf32>) -> tensor<4xi32>
    %24 = mhlo.dynamic_update_slice %arg0, %arg0, %arg5 : (tensor<4xf32>, tensor<4xf32>, tensor<i32>) -> tensor<4xf32>
    %25 = mhlo.clamp %arg1, %arg0, %arg1 : (tensor<f32>, tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
    %f = constant @g : () -> ()
    call_indirect %f() : () -> ()
    %26 = mhlo.convolution(%arg6, %arg6) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 2], pad = [[0, 0], [0, 0]], rhs_dilate = [1, 1], reverse = [0, 0]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
    %compilation_status, %program:2 = "tf._TPUCompileMlir"() <{metadata = "", mlir_module = ""}> : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>, tensor<3x!tf_type.string>)
    %compilation_status_0 = "tf._TPUCompileMlir"() <{metadata = "", mlir_module = ""}> : () -> tensor<!tf_type.string>
    "tf.X"(%compilation_status, %program#0, %program#1) {a = #tf_type.shape<2x?>, b = #tf_type.func<@g, {}>, c = 1.000000e-10 : f32, d = dense<[1.000000e-01, 1.000000e+10, 0x4CEB79A3]> : tensor<3xf32>} : (tensor<!tf_type.string>, tensor<3x!tf_type.string>, tensor<3x!tf_type.string>) -> ()
    return
  }
  func.func private @g()
}
