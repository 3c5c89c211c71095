// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-extract-outside-compilation | FileCheck %s

// A value is received once. One that only the caller needs is returned by the host.
// CHECK-LABEL: func @straight
// CHECK-NEXT: %[[R:.*]]:2 = "tf_device.parallel_execute"
// CHECK:        %[[KEY:.*]] = "tf._XlaCompileMlirPlaceholderProgramKey"
// CHECK-NEXT:   %[[D:.*]] = "tf._XlaRecvAtHost"(%[[KEY]]) <{device_ordinal = 0 : i64, key = "host_compute_channel_0_args"}>
// CHECK-NEXT:   %[[Y:.*]] = "tf.Abs"(%[[D]]) :
// CHECK-NEXT:   %[[Z:.*]] = "tf.Mul"(%[[Y]], %[[D]]) :
// CHECK-NEXT:   "tf._XlaSendFromHost"(%[[Z]], %[[KEY]]) <{device_ordinal = 0 : i64, key = "host_compute_channel_1_retvals"}>
// CHECK-NEXT:   tf_device.return %[[Y]]
// CHECK:      return %[[R]]#1, %[[R]]#0
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @straight(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %r:2 = "tf_device.cluster"() ({
      %d = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
      %y = "tf.Abs"(%d) {_xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<f32>
      %z = "tf.Mul"(%y, %d) {_xla_outside_compilation = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %e = "tf.Exp"(%z) : (tensor<f32>) -> tensor<f32>
      tf_device.return %e, %y : tensor<f32>, tensor<f32>
    }) {device_assignment = [], topology = ""} : () -> (tensor<f32>, tensor<f32>)
    func.return %r#0, %r#1 : tensor<f32>, tensor<f32>
  }
}

// -----

// A Case gets a host mirror, inside that of a loop whose argument is its index.
// CHECK-LABEL: func @case_in_loop
// CHECK:      "tf.Const"() <{value = dense<0> : tensor<i64>}>
// CHECK-NEXT: "tf.WhileRegion"()
// CHECK-NEXT:   "tf._XlaRecvAtHostV2"({{.*}}) <{key = "while_condition_channel_1"}>
// CHECK:        %[[INDEX:.*]] = "tf._XlaRecvAtHostV2"({{.*}}) <{key = "host_compute_channel_2_args"}>
// CHECK-NEXT:   "tf.CaseRegion"(%[[INDEX]]) <{is_stateless = false}>
// CHECK:          "tf._XlaRecvAtHostV2"({{.*}}) <{key = "host_compute_channel_0_args"}>
// CHECK-NEXT:     "tf.Record"
// CHECK:      device_assignment
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @case_in_loop(%n: tensor<i32>) {
    tf_device.replicate() {n = 2 : i32} {
      "tf_device.cluster"() ({
        %last = "tf.WhileRegion"(%n) ({
        ^bb0(%i: tensor<i32>):
          %more = "tf.ToBool"(%i) : (tensor<i32>) -> tensor<i1>
          "tf.Yield"(%more) : (tensor<i1>) -> ()
        }, {
        ^bb0(%i: tensor<i32>):
          %next = "tf.Neg"(%i) : (tensor<i32>) -> tensor<i32>
          "tf.CaseRegion"(%i) ({
            "tf.Yield"() : () -> ()
          }, {
            "tf.Record"(%next, %i) {_xla_outside_compilation = "c"} : (tensor<i32>, tensor<i32>) -> ()
            "tf.Yield"() : () -> ()
          }) {is_stateless = true} : (tensor<i32>) -> ()
          "tf.Yield"(%next) : (tensor<i32>) -> ()
        }) {is_stateless = true} : (tensor<i32>) -> tensor<i32>
        tf_device.return
      }) {device_assignment = [], topology = ""} : () -> ()
      tf_device.return
    }
    func.return
  }
}

// -----

// The host reads a variable between two writes of the device, so each side waits for the other.
// CHECK-LABEL: func @shared_variable
// CHECK:      "tf._XlaRecvAtHost"
// CHECK-NEXT: "tf.IfRegion"
// CHECK-NEXT:   "tf.ReadVariableOp"
// CHECK:      "tf.LogicalAnd"
// CHECK-NEXT: "tf._XlaSendFromHost"
// CHECK:      "tf.AssignVariableOp"
// CHECK:      "tf._XlaHostComputeMlir"({{.*}} : (tensor<i1>) -> tensor<i1>
// CHECK-NEXT: "tf.AssignVariableOp"
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @shared_variable(%v: tensor<!tf_type.resource>, %x: tensor<f32>) {
    "tf_device.cluster"() ({
      "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
      %y = "tf.ReadVariableOp"(%v) {_xla_outside_compilation = "c"} : (tensor<!tf_type.resource>) -> tensor<f32>
      "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

// The shape function gets a copy of a constant string, and only the type of a handle.
// CHECK-LABEL: func @shape_function
// CHECK:      "tf._XlaHostComputeMlir"
// CHECK-SAME:   @host_func(%arg0: tensor<f32>) -> tensor<?xf32>
// CHECK-SAME:   tf.Const
// CHECK-SAME:   tf.Placeholder
// CHECK-SAME:   tf.Search
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @shape_function(%table: tensor<!tf_type.resource>, %x: tensor<f32>) {
    %name = "tf.Const"() {value = dense<"n"> : tensor<!tf_type.string>} : () -> tensor<!tf_type.string>
    "tf_device.cluster"() ({
      %rows = "tf.Search"(%table, %name, %x) {_xla_outside_compilation = "c"} : (tensor<!tf_type.resource>, tensor<!tf_type.string>, tensor<f32>) -> tensor<?xf32>
      %y = "tf.Neg"(%rows) : (tensor<?xf32>) -> tensor<?xf32>
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

// Every core's host runs a mapped op, on half of the tensor.
// CHECK-LABEL: func @mapped
// CHECK:      logical_core = 0
// CHECK:      "tf.Abs"
// CHECK:      logical_core = 1
// CHECK:      "tf.Abs"
// CHECK:      "tf.XlaSpmdFullToShardShape"({{.*}}manual_sharding = "split"{{.*}} -> tensor<2x3xf32>
// CHECK-NEXT: "tf._XlaHostComputeMlir"({{.*}}manual_sharding = true
// CHECK-NEXT: "tf.XlaSpmdShardToFullShape"({{.*}}full_shape = #tf_type.shape<4x3>
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @mapped(%x: tensor<4x3xf32>) {
    tf_device.replicate() {n = 2 : i32} {
      "tf_device.cluster"() ({
        %a = "tf.XlaSharding"(%x) {_XlaSharding = "split"} : (tensor<4x3xf32>) -> tensor<4x3xf32>
        %b = "tf.Abs"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4x3xf32>) -> tensor<4x3xf32>
        %c = "tf.Neg"(%b) : (tensor<4x3xf32>) -> tensor<4x3xf32>
        tf_device.return
      }) {num_cores_per_replica = 2} : () -> ()
      tf_device.return
    }
    func.return
  }
}

// -----

// Shards are cut in the order of their uses. A later group has the sharding of the first.
// CHECK-LABEL: func @one_sharding
// CHECK:      %[[A:.*]] = "tf.Neg"
// CHECK-NEXT: %[[B:.*]] = "tf.Abs"
// CHECK-NEXT: "tf.XlaSpmdFullToShardShape"(%[[B]])
// CHECK-NEXT: "tf.XlaSpmdFullToShardShape"(%[[A]])
// CHECK-NEXT: "tf._XlaHostComputeMlir"
// CHECK-NEXT: "tf._XlaHostComputeMlir"()
// CHECK-NEXT: "tf.XlaSpmdShardToFullShape"{{.*}}manual_sharding = "rows"
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @one_sharding(%x: tensor<4xf32>) {
    "tf_device.cluster"() ({
      %a = "tf.Neg"(%x) {_XlaSharding = "rows"} : (tensor<4xf32>) -> tensor<4xf32>
      %b = "tf.Abs"(%x) {_XlaSharding = "rows"} : (tensor<4xf32>) -> tensor<4xf32>
      %c = "tf.AddN"(%b, %a, %b) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      %d = "tf.Exp"(%c) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>) -> tensor<4xf32>
      "tf.Use"(%d) : (tensor<4xf32>) -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}

// -----

// A cluster in a cluster is a device op. A marked launch keeps its device, and a mirrored loop has
// the default number of parallel iterations.
// CHECK-LABEL: func @inner_cluster
// CHECK:      "tf_device.launch"() <{device = "elsewhere"}>
// CHECK:      "tf.WhileRegion"() <{is_stateless = false, parallel_iterations = 10 : i64}>
// CHECK:      %[[H:.*]] = "tf._XlaHostComputeMlir"()
// CHECK-NEXT: "tf_device.cluster"
// CHECK-NEXT:   "tf.Use"(%[[H]])
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @inner_cluster(%x: tensor<4xf32>, %p: tensor<i1>) {
    "tf_device.cluster"() ({
      %h = "tf_device.launch"() ({
        tf_device.return %x : tensor<4xf32>
      }) {_xla_outside_compilation = "c", device = "elsewhere"} : () -> tensor<4xf32>
      "tf_device.cluster"() ({
        "tf.Use"(%h) : (tensor<4xf32>) -> ()
        tf_device.return
      }) : () -> ()
      "tf.WhileRegion"() ({
        "tf.Yield"(%p) : (tensor<i1>) -> ()
      }, {
        "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
        "tf.Yield"() : () -> ()
      }) {is_stateless = false} : () -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}
