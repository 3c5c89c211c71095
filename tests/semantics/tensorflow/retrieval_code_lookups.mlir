module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU:1", "/job:localhost/replica:0/task:0/device:TPU:2", "/job:localhost/replica:0/task:0/device:TPU:3", "/job:localhost/replica:0/task:0/device:TPU:4", "/job:localhost/replica:0/task:0/device:TPU:5", "/job:localhost/replica:0/task:0/device:TPU:6", "/job:localhost/replica:0/task:0/device:TPU:7", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<64x128xf32> {tf._user_specified_name = "flat_0"}, %arg1: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg2: tensor<*x!tf_type.resource> {tf._user_specified_name = "table_handle"}, %arg3: tensor<i64>, %arg4: tensor<!tf_type.resource<tensor<4096x128xf32>>> {tf._user_specified_name = "resource"}, %arg5: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg6: tensor<*x!tf_type.resource> {tf._user_specified_name = "table_handle"}, %arg7: tensor<i64>, %arg8: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg9: tensor<*x!tf_type.resource> {tf._user_specified_name = "table_handle"}, %arg10: tensor<i64>, %arg11: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg12: tensor<*x!tf_type.resource> {tf._user_specified_name = "table_handle"}, %arg13: tensor<i64>, %arg14: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg15: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg16: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}, %arg17: tensor<!tf_type.resource<tensor<128x1024xf32>>> {tf._user_specified_name = "resource"}) -> tensor<64x128xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "matmul/ReadVariableOp,None_Lookup/LookupTableFindV2,Gather,matmul_1/ReadVariableOp,None_Lookup_1/LookupTableFindV2,Gather_1,matmul_2/ReadVariableOp,None_Lookup_2/LookupTableFindV2,Gather_2,matmul_3/ReadVariableOp,None_Lookup_3/LookupTableFindV2,Gather_3,matmul_4/ReadVariableOp,None_Lookup_4/LookupTableFindV2,Gather_4,matmul_5/ReadVariableOp,None_Lookup_5/LookupTableFindV2,Gather_5,matmul_6/ReadVariableOp,None_Lookup_6/LookupTableFindV2,Gather_6,matmul_7/ReadVariableOp,None_Lookup_7/LookupTableFindV2,Gather_7", inputs = "flat_0,matmul_readvariableop_resource,none_lookup_lookuptablefindv2_table_handle,none_lookup_lookuptablefindv2_default_value,gather_resource,matmul_1_readvariableop_resource,none_lookup_1_lookuptablefindv2_table_handle,none_lookup_1_lookuptablefindv2_default_value,matmul_2_readvariableop_resource,none_lookup_2_lookuptablefindv2_table_handle,none_lookup_2_lookuptablefindv2_default_value,matmul_3_readvariableop_resource,none_lookup_3_lookuptablefindv2_table_handle,none_lookup_3_lookuptablefindv2_default_value,matmul_4_readvariableop_resource,matmul_5_readvariableop_resource,matmul_6_readvariableop_resource,matmul_7_readvariableop_resource", outputs = "identity_1_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
    %cst_0 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %0 = "tf.TPUCompilationResult"() {_tpu_compilation_status = "cluster_main", device = ""} : () -> tensor<!tf_type.string>
    %1 = "tf.ReadVariableOp"(%arg5) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %2 = "tf.ReadVariableOp"(%arg8) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %3 = "tf.ReadVariableOp"(%arg11) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %4 = "tf.ReadVariableOp"(%arg14) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %5 = "tf.ReadVariableOp"(%arg15) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %6 = "tf.ReadVariableOp"(%arg16) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %7 = "tf.ReadVariableOp"(%arg17) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %8 = "tf.ReadVariableOp"(%arg1) : (tensor<!tf_type.resource<tensor<128x1024xf32>>>) -> tensor<128x1024xf32>
    %9 = "tf.ReadVariableOp"(%arg4) : (tensor<!tf_type.resource<tensor<4096x128xf32>>>) -> tensor<4096x128xf32>
    %10 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %13 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        %14 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %15 = "tf.LookupTableFindV2"(%arg6, %14, %arg7) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %16 = "tf.EnsureShape"(%15) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%16, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_0_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %17 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %18 = "tf.LookupTableFindV2"(%arg9, %17, %arg10) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %19 = "tf.EnsureShape"(%18) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%19, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %20 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_2_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %21 = "tf.LookupTableFindV2"(%arg12, %20, %arg13) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %22 = "tf.EnsureShape"(%21) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%22, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_2_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %23 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_3_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %24 = "tf.LookupTableFindV2"(%arg2, %23, %arg3) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %25 = "tf.EnsureShape"(%24) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%25, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_3_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %26 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_4_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %27 = "tf.LookupTableFindV2"(%arg6, %26, %arg7) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %28 = "tf.EnsureShape"(%27) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%28, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_4_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %29 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_5_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %30 = "tf.LookupTableFindV2"(%arg9, %29, %arg10) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %31 = "tf.EnsureShape"(%30) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%31, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_5_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %32 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_6_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %33 = "tf.LookupTableFindV2"(%arg12, %32, %arg13) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %34 = "tf.EnsureShape"(%33) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%34, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_6_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        %35 = "tf._XlaRecvAtHost"(%13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_7_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<64xi64>
        %36 = "tf.LookupTableFindV2"(%arg2, %35, %arg3) : (tensor<*x!tf_type.resource>, tensor<64xi64>, tensor<i64>) -> tensor<*xi64>
        %37 = "tf.EnsureShape"(%36) <{shape = #tf_type.shape<64>}> : (tensor<*xi64>) -> tensor<64xi64>
        "tf._XlaSendFromHost"(%37, %13) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_7_retvals"}> {_xla_has_host_transfer = true} : (tensor<64xi64>, tensor<3x!tf_type.string>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %13 = "tf_device.cluster"() ({
        %14 = "tf.MatMul"(%arg0, %1) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %15 = "tf.ArgMax"(%14, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %16 = "tf.MatMul"(%arg0, %2) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %17 = "tf.ArgMax"(%16, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %18 = "tf.MatMul"(%arg0, %3) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %19 = "tf.ArgMax"(%18, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %20 = "tf.MatMul"(%arg0, %8) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %21 = "tf.ArgMax"(%20, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %22 = "tf._XlaHostComputeMlir"(%15) <{host_mlir_module = "", recv_key = "host_compute_channel_0_retvals", send_key = "host_compute_channel_0_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %23 = "tf.GatherV2"(%9, %22, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %24 = "tf._XlaHostComputeMlir"(%17) <{host_mlir_module = "", recv_key = "host_compute_channel_1_retvals", send_key = "host_compute_channel_1_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %25 = "tf.GatherV2"(%9, %24, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %26 = "tf._XlaHostComputeMlir"(%19) <{host_mlir_module = "", recv_key = "host_compute_channel_2_retvals", send_key = "host_compute_channel_2_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %27 = "tf.GatherV2"(%9, %26, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %28 = "tf._XlaHostComputeMlir"(%21) <{host_mlir_module = "", recv_key = "host_compute_channel_3_retvals", send_key = "host_compute_channel_3_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %29 = "tf.GatherV2"(%9, %28, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %30 = "tf.AddN"(%29, %23, %25, %27) : (tensor<64x128xf32>, tensor<64x128xf32>, tensor<64x128xf32>, tensor<64x128xf32>) -> tensor<64x128xf32>
        %31 = "tf.AddV2"(%arg0, %30) : (tensor<64x128xf32>, tensor<64x128xf32>) -> tensor<64x128xf32>
        %32 = "tf.Tanh"(%31) : (tensor<64x128xf32>) -> tensor<64x128xf32>
        %33 = "tf.MatMul"(%32, %4) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %34 = "tf.ArgMax"(%33, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %35 = "tf.MatMul"(%32, %5) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %36 = "tf.ArgMax"(%35, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %37 = "tf._XlaHostComputeMlir"(%36) <{host_mlir_module = "", recv_key = "host_compute_channel_4_retvals", send_key = "host_compute_channel_4_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %38 = "tf.GatherV2"(%9, %37, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %39 = "tf.MatMul"(%32, %6) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %40 = "tf.ArgMax"(%39, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %41 = "tf._XlaHostComputeMlir"(%40) <{host_mlir_module = "", recv_key = "host_compute_channel_5_retvals", send_key = "host_compute_channel_5_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %42 = "tf.GatherV2"(%9, %41, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %43 = "tf.MatMul"(%32, %7) <{transpose_a = false, transpose_b = false}> : (tensor<64x128xf32>, tensor<128x1024xf32>) -> tensor<64x1024xf32>
        %44 = "tf.ArgMax"(%43, %cst_0) : (tensor<64x1024xf32>, tensor<i32>) -> tensor<64xi64>
        %45 = "tf._XlaHostComputeMlir"(%44) <{host_mlir_module = "", recv_key = "host_compute_channel_6_retvals", send_key = "host_compute_channel_6_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %46 = "tf.GatherV2"(%9, %45, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %47 = "tf._XlaHostComputeMlir"(%34) <{host_mlir_module = "", recv_key = "host_compute_channel_7_retvals", send_key = "host_compute_channel_7_args"}> : (tensor<64xi64>) -> tensor<64xi64>
        %48 = "tf.GatherV2"(%9, %47, %cst) <{batch_dims = 0 : i64}> : (tensor<4096x128xf32>, tensor<64xi64>, tensor<i64>) -> tensor<64x128xf32>
        %49 = "tf.AddN"(%48, %38, %42, %46) : (tensor<64x128xf32>, tensor<64x128xf32>, tensor<64x128xf32>, tensor<64x128xf32>) -> tensor<64x128xf32>
        %50 = "tf.AddV2"(%32, %49) : (tensor<64x128xf32>, tensor<64x128xf32>) -> tensor<64x128xf32>
        %51 = "tf.Tanh"(%50) : (tensor<64x128xf32>) -> tensor<64x128xf32>
        tf_device.return %51 : tensor<64x128xf32>
      }) {_has_manual_control_dependencies = true, _replication_info = "cluster_main", _xla_compile_device_type = "TPU", allow_soft_placement = true, computation_shape = [], device = "", device_assignment = [], host_compute_core = [], num_cores_per_replica = 1 : i64, padding_map = [], step_marker_location = "STEP_MARK_AT_ENTRY", topology = "", tpu_compile_options_proto = "", use_spmd_for_xla_partitioning = true, use_tpu = true} : () -> tensor<64x128xf32>
      tf_device.return %13 : tensor<64x128xf32>
    }) : () -> tensor<64x128xf32>
    %11 = "tf.Identity"(%10) {device = ""} : (tensor<64x128xf32>) -> tensor<64x128xf32>
    %12 = "tf.Identity"(%11) {device = ""} : (tensor<64x128xf32>) -> tensor<64x128xf32>
    return %12 : tensor<64x128xf32>
  }
}
