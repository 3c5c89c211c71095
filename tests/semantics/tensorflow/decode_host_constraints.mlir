module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU:1", "/job:localhost/replica:0/task:0/device:TPU:2", "/job:localhost/replica:0/task:0/device:TPU:3", "/job:localhost/replica:0/task:0/device:TPU:4", "/job:localhost/replica:0/task:0/device:TPU:5", "/job:localhost/replica:0/task:0/device:TPU:6", "/job:localhost/replica:0/task:0/device:TPU:7", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 1575 : i32}} {
  func.func @main(%arg0: tensor<8x256xf32> {tf._user_specified_name = "flat_0"}, %arg1: tensor<8xi32> {tf._user_specified_name = "flat_1"}, %arg2: tensor<!tf_type.resource<tensor<4000x256xf32>>> {tf._user_specified_name = "input_5"}, %arg3: tensor<!tf_type.resource<tensor<512x256xf32>>> {tf._user_specified_name = "input_6"}, %arg4: tensor<!tf_type.resource<tensor<256x4000xf32>>> {tf._user_specified_name = "input_7"}) -> tensor<8xi32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "while", inputs = "flat_0,flat_1,while_input_5,while_input_6,while_input_7", outputs = "identity_1_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
    %cst_1 = "tf.Const"() <{value = dense<64> : tensor<i32>}> : () -> tensor<i32>
    %cst_2 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %0 = "tf.TPUCompilationResult"() {_tpu_compilation_status = "cluster_main", device = ""} : () -> tensor<!tf_type.string>
    %1 = "tf.ReadVariableOp"(%arg4) : (tensor<!tf_type.resource<tensor<256x4000xf32>>>) -> tensor<256x4000xf32>
    %2 = "tf.ReadVariableOp"(%arg3) : (tensor<!tf_type.resource<tensor<512x256xf32>>>) -> tensor<512x256xf32>
    %3 = "tf.ReadVariableOp"(%arg2) : (tensor<!tf_type.resource<tensor<4000x256xf32>>>) -> tensor<4000x256xf32>
    %4 = "tf_device.parallel_execute"() ({
      "tf_device.launch"() <{device = "/job:localhost/replica:0/task:0/device:CPU:0"}> ({
        %7 = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
        "tf.WhileRegion"() <{is_stateless = false, parallel_iterations = 10 : i64}> ({
          %8 = "tf._XlaRecvAtHost"(%7) <{device_ordinal = 0 : i64, device_type = "TPU", key = "while_condition_channel_0"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<i1>
          "tf.Yield"(%8) : (tensor<i1>) -> ()
        }, {
          %8 = "tf._XlaRecvAtHost"(%7) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_args"}> {_xla_has_host_transfer = true} : (tensor<3x!tf_type.string>) -> tensor<8xi32>
          %9 = "tf.PyFunc"(%8) {Tin = [i32], Tout = [f32], token = "pyfunc_4"} : (tensor<8xi32>) -> tensor<*xf32>
          %10 = "tf.EnsureShape"(%9) <{shape = #tf_type.shape<8x4000>}> : (tensor<*xf32>) -> tensor<8x4000xf32>
          "tf._XlaSendFromHost"(%10, %7) <{device_ordinal = 0 : i64, device_type = "TPU", key = "host_compute_channel_1_retvals"}> {_xla_has_host_transfer = true} : (tensor<8x4000xf32>, tensor<3x!tf_type.string>) -> ()
          "tf.Yield"() : () -> ()
        }) : () -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }, {
      %7 = "tf_device.cluster"() ({
        %8:4 = "tf.WhileRegion"(%cst_2, %cst_2, %arg0, %arg1) <{is_stateless = false, parallel_iterations = 10 : i64}> ({
        ^bb0(%arg5: tensor<i32>, %arg6: tensor<i32>, %arg7: tensor<8x256xf32>, %arg8: tensor<8xi32>):
          %9 = "tf.Less"(%arg6, %cst_1) : (tensor<i32>, tensor<i32>) -> tensor<i1>
          "tf.XlaSendToHost"(%9) <{key = "while_condition_channel_0"}> : (tensor<i1>) -> ()
          "tf.Yield"(%9) : (tensor<i1>) -> ()
        }, {
        ^bb0(%arg5: tensor<i32>, %arg6: tensor<i32>, %arg7: tensor<8x256xf32>, %arg8: tensor<8xi32>):
          %9 = "tf.AddV2"(%arg6, %cst) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          %10 = "tf.GatherV2"(%3, %arg8, %cst_0) <{batch_dims = 0 : i64}> : (tensor<4000x256xf32>, tensor<8xi32>, tensor<i64>) -> tensor<8x256xf32>
          %11 = "tf.ConcatV2"(%arg7, %10, %cst) : (tensor<8x256xf32>, tensor<8x256xf32>, tensor<i32>) -> tensor<8x512xf32>
          %12 = "tf.MatMul"(%11, %2) <{transpose_a = false, transpose_b = false}> : (tensor<8x512xf32>, tensor<512x256xf32>) -> tensor<8x256xf32>
          %13 = "tf.Tanh"(%12) : (tensor<8x256xf32>) -> tensor<8x256xf32>
          %14 = "tf.MatMul"(%13, %1) <{transpose_a = false, transpose_b = false}> : (tensor<8x256xf32>, tensor<256x4000xf32>) -> tensor<8x4000xf32>
          %15 = "tf._XlaHostComputeMlir"(%arg8) <{host_mlir_module = "", recv_key = "host_compute_channel_1_retvals", send_key = "host_compute_channel_1_args"}> : (tensor<8xi32>) -> tensor<8x4000xf32>
          %16 = "tf.AddV2"(%14, %15) : (tensor<8x4000xf32>, tensor<8x4000xf32>) -> tensor<8x4000xf32>
          %17 = "tf.ArgMax"(%16, %cst) : (tensor<8x4000xf32>, tensor<i32>) -> tensor<8xi32>
          %18 = "tf.AddV2"(%arg5, %cst) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          "tf.Yield"(%18, %9, %13, %17) : (tensor<i32>, tensor<i32>, tensor<8x256xf32>, tensor<8xi32>) -> ()
        }) {_num_original_outputs = 8 : i64, _read_only_resource_inputs = [5, 6, 7], _xla_propagate_compile_time_consts = true} : (tensor<i32>, tensor<i32>, tensor<8x256xf32>, tensor<8xi32>) -> (tensor<i32>, tensor<i32>, tensor<8x256xf32>, tensor<8xi32>)
        tf_device.return %8#3 : tensor<8xi32>
      }) {_has_manual_control_dependencies = true, _replication_info = "cluster_main", _xla_compile_device_type = "TPU", allow_soft_placement = true, computation_shape = [], device = "", device_assignment = [], host_compute_core = [], num_cores_per_replica = 1 : i64, padding_map = [], step_marker_location = "STEP_MARK_AT_ENTRY", topology = "", tpu_compile_options_proto = "", use_spmd_for_xla_partitioning = true, use_tpu = true} : () -> tensor<8xi32>
      tf_device.return %7 : tensor<8xi32>
    }) : () -> tensor<8xi32>
    %5 = "tf.Identity"(%4) {device = ""} : (tensor<8xi32>) -> tensor<8xi32>
    %6 = "tf.Identity"(%5) {device = ""} : (tensor<8xi32>) -> tensor<8xi32>
    return %6 : tensor<8xi32>
  }
}
