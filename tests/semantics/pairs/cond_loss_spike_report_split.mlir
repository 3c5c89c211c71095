module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU:1", "/job:localhost/replica:0/task:0/device:TPU:2", "/job:localhost/replica:0/task:0/device:TPU:3", "/job:localhost/replica:0/task:0/device:TPU:4", "/job:localhost/replica:0/task:0/device:TPU:5", "/job:localhost/replica:0/task:0/device:TPU:6", "/job:localhost/replica:0/task:0/device:TPU:7", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<64x128xf32> {tf._user_specified_name = "flat_0"}, %arg1: tensor<64xi32> {tf._user_specified_name = "flat_1"}, %arg2: tensor<!tf_type.resource<tensor<128x256xf32>>> {tf._user_specified_name = "resource"}, %arg3: tensor<!tf_type.resource<tensor<256xf32>>> {tf._user_specified_name = "resource"}, %arg4: tensor<!tf_type.resource<tensor<256x256xf32>>> {tf._user_specified_name = "resource"}, %arg5: tensor<!tf_type.resource<tensor<256xf32>>> {tf._user_specified_name = "resource"}, %arg6: tensor<!tf_type.resource<tensor<256x10xf32>>> {tf._user_specified_name = "resource"}, %arg7: tensor<!tf_type.resource<tensor<10xf32>>> {tf._user_specified_name = "resource"}, %arg8: tensor<!tf_type.resource<tensor<f32>>> {tf._user_specified_name = "resource"}, %arg9: tensor<*x!tf_type.resource> {tf._user_specified_name = "input_15"}, %arg10: tensor<!tf_type.resource<tensor<i64>>> {tf._user_specified_name = "input_16"}) -> tensor<f32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "dense/MatMul/ReadVariableOp,dense/BiasAdd/ReadVariableOp,dense_1/MatMul/ReadVariableOp,dense_1/BiasAdd/ReadVariableOp,dense_2/MatMul/ReadVariableOp,dense_2/BiasAdd/ReadVariableOp,ReadVariableOp,cond,AssignAddVariableOp", inputs = "flat_0,flat_1,dense_matmul_readvariableop_resource,dense_biasadd_readvariableop_resource,dense_1_matmul_readvariableop_resource,dense_1_biasadd_readvariableop_resource,dense_2_matmul_readvariableop_resource,dense_2_biasadd_readvariableop_resource,readvariableop_resource,cond_input_15,cond_input_16", outputs = "identity_1_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<9.900000e-01> : tensor<f32>}> : () -> tensor<f32>
    %cst_0 = "tf.Const"() <{value = dense<0.00999999977> : tensor<f32>}> : () -> tensor<f32>
    %cst_1 = "tf.Const"() <{value = dense<"cond/loss"> : tensor<!tf_type.string>}> : () -> tensor<!tf_type.string>
    %cst_2 = "tf.Const"() <{value = dense<"\0A\09\0A\07scalars"> : tensor<!tf_type.string>}> : () -> tensor<!tf_type.string>
    %cst_3 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_4 = "tf.Const"() <{value = dense<1.562500e-02> : tensor<64x1xf32>}> : () -> tensor<64x1xf32>
    %cst_5 = "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_6 = "tf.Const"() <{value = dense<1> : tensor<i64>}> : () -> tensor<i64>
    %cst_7 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %0 = "tf.TPUCompilationResult"() {_tpu_compilation_status = "cluster_main", device = ""} : () -> tensor<!tf_type.string>
    %1 = "tf.ReadVariableOp"(%arg5) : (tensor<!tf_type.resource<tensor<256xf32>>>) -> tensor<256xf32>
    %2 = "tf.ReadVariableOp"(%arg4) : (tensor<!tf_type.resource<tensor<256x256xf32>>>) -> tensor<256x256xf32>
    %3 = "tf.ReadVariableOp"(%arg7) : (tensor<!tf_type.resource<tensor<10xf32>>>) -> tensor<10xf32>
    %4 = "tf.ReadVariableOp"(%arg6) : (tensor<!tf_type.resource<tensor<256x10xf32>>>) -> tensor<256x10xf32>
    %5 = "tf.ReadVariableOp"(%arg3) : (tensor<!tf_type.resource<tensor<256xf32>>>) -> tensor<256xf32>
    %6 = "tf.ReadVariableOp"(%arg2) : (tensor<!tf_type.resource<tensor<128x256xf32>>>) -> tensor<128x256xf32>
    %7 = "tf.ReadVariableOp"(%arg8) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %8 = "tf.ReadVariableOp"(%arg10) : (tensor<!tf_type.resource<tensor<i64>>>) -> tensor<i64>
    %9:9 = "tf_device.parallel_execute"() ({
      %12 = "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %13 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %14:2 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> (tensor<i1>, tensor<f32>)
        "tf.IfRegion"(%14#0) <{_else_func_name = "cond_false_629980", _then_func_name = "cond_true_629970", is_stateless = false}> ({
          %16:6 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>)
          %17 = "tf.StringFormat"(%16#0) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 1 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %18 = "tf.StringFormat"(%16#1) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 2 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %19 = "tf.StringFormat"(%16#2) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 3 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %20 = "tf.StringFormat"(%16#3) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 4 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %21 = "tf.StringFormat"(%16#4) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 5 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %22 = "tf.StringFormat"(%16#5) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "gradient 0 {}"} : (tensor<f32>) -> tensor<!tf_type.string>
          %23 = "tf.StringFormat"(%14#1, %7) <{placeholder = "{}", strtemplate = "%s", summarize = 3 : i64}> {template = "spike {} average {}"} : (tensor<f32>, tensor<f32>) -> tensor<!tf_type.string>
          "tf.PrintV2"(%23) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%22) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%17) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%18) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%19) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%20) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.PrintV2"(%21) <{end = "\0A", output_stream = "stderr"}> : (tensor<!tf_type.string>) -> ()
          "tf.Yield"() : () -> ()
        }, {
          "tf.WriteSummary"(%arg9, %8, %14#1, %cst_1, %cst_2) {_has_manual_control_dependencies = true} : (tensor<*x!tf_type.resource>, tensor<i64>, tensor<f32>, tensor<!tf_type.string>, tensor<!tf_type.string>) -> ()
          "tf.Yield"() : () -> ()
        }) : (tensor<i1>) -> ()
        %15 = "tf.Identity"(%14#1) : (tensor<f32>) -> tensor<f32>
        tf_device.return %15 : tensor<f32>
      }) : () -> tensor<f32>
      tf_device.return %12 : tensor<f32>
    }, {
      %12:8 = "tf_device.cluster"() ({
        %13 = "tf.MatMul"(%arg0, %6) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x256xf32>) -> tensor<64x256xf32>
        %14 = "tf.BiasAdd"(%13, %5) <{data_format = "NHWC"}> : (tensor<64x256xf32>, tensor<256xf32>) -> tensor<64x256xf32>
        %15 = "tf.Relu"(%14) : (tensor<64x256xf32>) -> tensor<64x256xf32>
        %16 = "tf.MatMul"(%15, %2) <{transpose_a = false, transpose_b = false}> : (tensor<64x256xf32>, tensor<256x256xf32>) -> tensor<64x256xf32>
        %17 = "tf.BiasAdd"(%16, %1) <{data_format = "NHWC"}> : (tensor<64x256xf32>, tensor<256xf32>) -> tensor<64x256xf32>
        %18 = "tf.Relu"(%17) : (tensor<64x256xf32>) -> tensor<64x256xf32>
        %19 = "tf.MatMul"(%18, %4) <{transpose_a = false, transpose_b = false}> : (tensor<64x256xf32>, tensor<256x10xf32>) -> tensor<64x10xf32>
        %20 = "tf.BiasAdd"(%19, %3) <{data_format = "NHWC"}> : (tensor<64x10xf32>, tensor<10xf32>) -> tensor<64x10xf32>
        %loss, %backprop = "tf.SparseSoftmaxCrossEntropyWithLogits"(%20, %arg1) : (tensor<64x10xf32>, tensor<64xi32>) -> (tensor<64xf32>, tensor<64x10xf32>)
        %21 = "tf.Mean"(%loss, %cst_7) <{keep_dims = false}> : (tensor<64xf32>, tensor<1xi32>) -> tensor<f32>
        %22 = "tf.Mul"(%backprop, %cst_4) : (tensor<64x10xf32>, tensor<64x1xf32>) -> tensor<64x10xf32>
        %23 = "tf.BiasAddGrad"(%22) <{data_format = "NHWC"}> : (tensor<64x10xf32>) -> tensor<10xf32>
        %24 = "tf.MatMul"(%22, %4) <{transpose_a = false, transpose_b = true}> : (tensor<64x10xf32>, tensor<256x10xf32>) -> tensor<64x256xf32>
        %25 = "tf.ReluGrad"(%24, %18) : (tensor<64x256xf32>, tensor<64x256xf32>) -> tensor<64x256xf32>
        %26 = "tf.BiasAddGrad"(%25) <{data_format = "NHWC"}> : (tensor<64x256xf32>) -> tensor<256xf32>
        %27 = "tf.MatMul"(%25, %2) <{transpose_a = false, transpose_b = true}> : (tensor<64x256xf32>, tensor<256x256xf32>) -> tensor<64x256xf32>
        %28 = "tf.ReluGrad"(%27, %15) : (tensor<64x256xf32>, tensor<64x256xf32>) -> tensor<64x256xf32>
        %29 = "tf.BiasAddGrad"(%28) <{data_format = "NHWC"}> : (tensor<64x256xf32>) -> tensor<256xf32>
        %30 = "tf.MatMul"(%arg0, %28) <{transpose_a = true, transpose_b = false}> : (tensor<64x128xf32>, tensor<64x256xf32>) -> tensor<128x256xf32>
        %31 = "tf.MatMul"(%15, %25) <{transpose_a = true, transpose_b = false}> : (tensor<64x256xf32>, tensor<64x256xf32>) -> tensor<256x256xf32>
        %32 = "tf.MatMul"(%18, %22) <{transpose_a = true, transpose_b = false}> : (tensor<64x256xf32>, tensor<64x10xf32>) -> tensor<256x10xf32>
        %33 = "tf.Mul"(%7, %cst_5) : (tensor<f32>, tensor<f32>) -> tensor<f32>
        %34 = "tf.Greater"(%21, %33) : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %35 = "tf.AddV2"(%8, %cst_6) : (tensor<i64>, tensor<i64>) -> tensor<i64>
        "tf._XlaHostComputeMlir"(%34, %21) <{host_mlir_module = "", recv_key = "host_compute_channel_1_retvals", send_key = "host_compute_channel_1_args"}> : (tensor<i1>, tensor<f32>) -> ()
        %36:7 = "tf.IfRegion"(%34) <{_else_func_name = "cond_false_629980", _then_func_name = "cond_true_629970", is_stateless = false}> ({
          %37 = "tf.Mul"(%29, %29) : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xf32>
          %38 = "tf.Sum"(%37, %cst_7) <{keep_dims = true}> : (tensor<256xf32>, tensor<1xi32>) -> tensor<1xf32>
          %39 = "tf.Sqrt"(%38) : (tensor<1xf32>) -> tensor<1xf32>
          %40 = "tf.Squeeze"(%39) <{squeeze_dims = []}> : (tensor<1xf32>) -> tensor<f32>
          %41 = "tf.Mul"(%31, %31) : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
          %42 = "tf.Sum"(%41, %cst_3) <{keep_dims = true}> : (tensor<256x256xf32>, tensor<2xi32>) -> tensor<1x1xf32>
          %43 = "tf.Sqrt"(%42) : (tensor<1x1xf32>) -> tensor<1x1xf32>
          %44 = "tf.Squeeze"(%43) <{squeeze_dims = []}> : (tensor<1x1xf32>) -> tensor<f32>
          %45 = "tf.Mul"(%26, %26) : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xf32>
          %46 = "tf.Sum"(%45, %cst_7) <{keep_dims = true}> : (tensor<256xf32>, tensor<1xi32>) -> tensor<1xf32>
          %47 = "tf.Sqrt"(%46) : (tensor<1xf32>) -> tensor<1xf32>
          %48 = "tf.Squeeze"(%47) <{squeeze_dims = []}> : (tensor<1xf32>) -> tensor<f32>
          %49 = "tf.Mul"(%32, %32) : (tensor<256x10xf32>, tensor<256x10xf32>) -> tensor<256x10xf32>
          %50 = "tf.Sum"(%49, %cst_3) <{keep_dims = true}> : (tensor<256x10xf32>, tensor<2xi32>) -> tensor<1x1xf32>
          %51 = "tf.Sqrt"(%50) : (tensor<1x1xf32>) -> tensor<1x1xf32>
          %52 = "tf.Squeeze"(%51) <{squeeze_dims = []}> : (tensor<1x1xf32>) -> tensor<f32>
          %53 = "tf.Mul"(%23, %23) : (tensor<10xf32>, tensor<10xf32>) -> tensor<10xf32>
          %54 = "tf.Sum"(%53, %cst_7) <{keep_dims = true}> : (tensor<10xf32>, tensor<1xi32>) -> tensor<1xf32>
          %55 = "tf.Sqrt"(%54) : (tensor<1xf32>) -> tensor<1xf32>
          %56 = "tf.Squeeze"(%55) <{squeeze_dims = []}> : (tensor<1xf32>) -> tensor<f32>
          %57 = "tf.Mul"(%30, %30) : (tensor<128x256xf32>, tensor<128x256xf32>) -> tensor<128x256xf32>
          %58 = "tf.Sum"(%57, %cst_3) <{keep_dims = true}> : (tensor<128x256xf32>, tensor<2xi32>) -> tensor<1x1xf32>
          %59 = "tf.Sqrt"(%58) : (tensor<1x1xf32>) -> tensor<1x1xf32>
          %60 = "tf.Squeeze"(%59) <{squeeze_dims = []}> : (tensor<1x1xf32>) -> tensor<f32>
          %61 = "tf.CheckNumerics"(%20) <{message = "logits"}> {_has_manual_control_dependencies = true} : (tensor<64x10xf32>) -> tensor<64x10xf32>
          "tf._XlaHostComputeMlir"(%40, %44, %48, %52, %56, %60) <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> ()
          "tf.Yield"(%7, %5, %2, %1, %4, %3, %6) : (tensor<f32>, tensor<256xf32>, tensor<256x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>, tensor<128x256xf32>) -> ()
        }, {
          %37 = "tf.Mul"(%29, %cst_0) : (tensor<256xf32>, tensor<f32>) -> tensor<256xf32>
          %38 = "tf.Sub"(%5, %37) : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xf32>
          %39 = "tf.Mul"(%31, %cst_0) : (tensor<256x256xf32>, tensor<f32>) -> tensor<256x256xf32>
          %40 = "tf.Sub"(%2, %39) : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
          %41 = "tf.Mul"(%26, %cst_0) : (tensor<256xf32>, tensor<f32>) -> tensor<256xf32>
          %42 = "tf.Sub"(%1, %41) : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xf32>
          %43 = "tf.Mul"(%32, %cst_0) : (tensor<256x10xf32>, tensor<f32>) -> tensor<256x10xf32>
          %44 = "tf.Sub"(%4, %43) : (tensor<256x10xf32>, tensor<256x10xf32>) -> tensor<256x10xf32>
          %45 = "tf.Mul"(%23, %cst_0) : (tensor<10xf32>, tensor<f32>) -> tensor<10xf32>
          %46 = "tf.Sub"(%3, %45) : (tensor<10xf32>, tensor<10xf32>) -> tensor<10xf32>
          %47 = "tf.Mul"(%21, %cst_0) : (tensor<f32>, tensor<f32>) -> tensor<f32>
          %48 = "tf.Mul"(%30, %cst_0) : (tensor<128x256xf32>, tensor<f32>) -> tensor<128x256xf32>
          %49 = "tf.Sub"(%6, %48) : (tensor<128x256xf32>, tensor<128x256xf32>) -> tensor<128x256xf32>
          %50 = "tf.Mul"(%7, %cst) : (tensor<f32>, tensor<f32>) -> tensor<f32>
          %51 = "tf.AddV2"(%50, %47) : (tensor<f32>, tensor<f32>) -> tensor<f32>
          "tf.Yield"(%51, %38, %40, %42, %44, %46, %49) : (tensor<f32>, tensor<256xf32>, tensor<256x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>, tensor<128x256xf32>) -> ()
        }) {_read_only_resource_inputs = [17], _xla_propagate_compile_time_consts = true} : (tensor<i1>) -> (tensor<f32>, tensor<256xf32>, tensor<256x256xf32>, tensor<256xf32>, tensor<256x10xf32>, tensor<10xf32>, tensor<128x256xf32>)
        tf_device.return %36#3, %36#2, %36#5, %36#4, %36#1, %36#6, %36#0, %35 : tensor<256xf32>, tensor<256x256xf32>, tensor<10xf32>, tensor<256x10xf32>, tensor<256xf32>, tensor<128x256xf32>, tensor<f32>, tensor<i64>
      }) {_has_manual_control_dependencies = true, _replication_info = "cluster_main", _xla_compile_device_type = "TPU", allow_soft_placement = true, computation_shape = [], device = "", device_assignment = [], host_compute_core = [], num_cores_per_replica = 1 : i64, padding_map = [], step_marker_location = "STEP_MARK_AT_ENTRY", topology = "", tpu_compile_options_proto = "", use_spmd_for_xla_partitioning = true, use_tpu = true} : () -> (tensor<256xf32>, tensor<256x256xf32>, tensor<10xf32>, tensor<256x10xf32>, tensor<256xf32>, tensor<128x256xf32>, tensor<f32>, tensor<i64>)
      tf_device.return %12#0, %12#1, %12#2, %12#3, %12#4, %12#5, %12#6, %12#7 : tensor<256xf32>, tensor<256x256xf32>, tensor<10xf32>, tensor<256x10xf32>, tensor<256xf32>, tensor<128x256xf32>, tensor<f32>, tensor<i64>
    }) : () -> (tensor<f32>, tensor<256xf32>, tensor<256x256xf32>, tensor<10xf32>, tensor<256x10xf32>, tensor<256xf32>, tensor<128x256xf32>, tensor<f32>, tensor<i64>)
    "tf.AssignVariableOp"(%arg5, %9#1) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<256xf32>>>, tensor<256xf32>) -> ()
    "tf.AssignVariableOp"(%arg4, %9#2) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<256x256xf32>>>, tensor<256x256xf32>) -> ()
    "tf.AssignVariableOp"(%arg7, %9#3) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<10xf32>>>, tensor<10xf32>) -> ()
    "tf.AssignVariableOp"(%arg6, %9#4) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<256x10xf32>>>, tensor<256x10xf32>) -> ()
    "tf.AssignVariableOp"(%arg3, %9#5) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<256xf32>>>, tensor<256xf32>) -> ()
    "tf.AssignVariableOp"(%arg2, %9#6) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<128x256xf32>>>, tensor<128x256xf32>) -> ()
    "tf.AssignVariableOp"(%arg8, %9#7) <{validate_shape = true}> : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    "tf.AssignVariableOp"(%arg10, %9#8) <{validate_shape = false}> : (tensor<!tf_type.resource<tensor<i64>>>, tensor<i64>) -> ()
    %10 = "tf.Identity"(%9#0) {device = ""} : (tensor<f32>) -> tensor<f32>
    %11 = "tf.Identity"(%10) {device = ""} : (tensor<f32>) -> tensor<f32>
    return %11 : tensor<f32>
  }
}
