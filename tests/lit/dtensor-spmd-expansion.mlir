// RUN: eqsat opt %s -split-input-file -verify-diagnostics -dtensor-spmd-expansion | FileCheck %s

// Several CPUs gather a sharded value, and only the first sends it: the gathered value, not its shard.

// CHECK-LABEL: func @gather_and_send
// CHECK:      %[[SHARD:.*]] = "tf.Const"() <{value = dense<7> : tensor<3xi32>}>
// CHECK-NEXT: %[[WHOLE:.*]] = "tf.DTensorAllGather"(%[[SHARD]])
// CHECK-NOT:  "tf._HostSend"
// CHECK:      "tf.IfRegion"
// CHECK-NEXT:   "tf._HostSend"(%[[WHOLE]])
// CHECK-SAME:   recv_device = "/job:localhost/task:0/device:CPU:9", send_device = "/job:localhost/task:0/device:CPU:0"
// CHECK-NEXT:   "tf.Yield"
// CHECK:      "tf_device.cluster"
// CHECK-NEXT:   "tf._HostRecv"
// CHECK-SAME:   tensor_name = "total"
// CHECK-SAME:   -> tensor<6xi32>
#from = #dtensor.layout<sharding_specs:x, mesh:a|x=2|*CPU>
#to = #dtensor.layout<sharding_specs:unsharded, mesh:b|x=1|0|0|/job:localhost/task:0/device:CPU:9>
#b = #dtensor.mesh<b|x=1|0|0|/job:localhost/task:0/device:CPU:9>
func.func @gather_and_send(%id: tensor<i32>) {
  "tf_device.cluster"() ({
    %c = "tf.Const"() {value = dense<7> : tensor<6xi32>} : () -> tensor<6xi32>
    %v = "tf.DTensorLayout"(%c) {global_shape = #tf_type.shape<6>, layout = #from} : (tensor<6xi32>) -> tensor<6xi32>
    "tf.DTensorSend"(%v) {key = "total", target_mesh = #b, target_layout = #to} : (tensor<6xi32>) -> ()
    tf_device.return
  }) {_mesh = "a|x=2|*CPU"} : () -> ()
  "tf_device.cluster"() ({
    %r = "tf.DTensorRecv"() {key = "total", mesh = #b, shape = #tf_type.shape<6>, source_layout = #from} : () -> tensor<6xi32>
    %v = "tf.DTensorLayout"(%r) {global_shape = #tf_type.shape<6>, layout = #to} : (tensor<6xi32>) -> tensor<6xi32>
    tf_device.return
  }) {_mesh = "b|x=1|0|0|/job:localhost/task:0/device:CPU:9"} : () -> ()
  func.return
}

// -----

// Each of several receiving CPUs runs only the receive that is addressed to it.

// CHECK-LABEL: func @one_receive_each
// CHECK:      "tf._HostSend"{{.*}}recv_device = "{{[^"]*}}CPU:0"
// CHECK-NEXT: "tf._HostSend"{{.*}}recv_device = "{{[^"]*}}CPU:1"
// CHECK:      "tf_device.cluster"
// CHECK-NEXT:   "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}>
// CHECK:        %[[MINE:.*]] = "tf.CaseRegion"
// CHECK-NEXT:     "tf._HostRecv"{{.*}}recv_device = "{{[^"]*}}CPU:0"
// CHECK-NEXT:     "tf.Yield"
// CHECK-NEXT:   }, {
// CHECK-NEXT:     "tf._HostRecv"{{.*}}recv_device = "{{[^"]*}}CPU:1"
// CHECK:        "tf.Print"(%[[MINE]])
#from = #dtensor.layout<sharding_specs: mesh:a|x=1|0|0|/job:localhost/task:0/device:CPU:9>
#to = #dtensor.layout<sharding_specs: mesh:b|x=2|*CPU>
func.func @one_receive_each(%id: tensor<i32>, %x: tensor<f32>) {
  "tf_device.cluster"() ({
    %v = "tf.DTensorLayout"(%x) {global_shape = #tf_type.shape<>, layout = #from} : (tensor<f32>) -> tensor<f32>
    "tf.DTensorSend"(%v) {key = "rate", target_mesh = #dtensor.mesh<b|x=2|*CPU>, target_layout = #to} : (tensor<f32>) -> ()
    tf_device.return
  }) {_mesh = "a|x=1|0|0|/job:localhost/task:0/device:CPU:9"} : () -> ()
  "tf_device.cluster"() ({
    %r = "tf.DTensorRecv"() {key = "rate", mesh = #dtensor.mesh<b|x=2|*CPU>, shape = #tf_type.shape<>, source_layout = #from} : () -> tensor<f32>
    %v = "tf.DTensorLayout"(%r) {global_shape = #tf_type.shape<>, layout = #to} : (tensor<f32>) -> tensor<f32>
    %p = "tf.Print"(%v) : (tensor<f32>) -> tensor<f32>
    tf_device.return
  }) {_mesh = "b|x=2|*CPU"} : () -> ()
  func.return
}

// -----

// One TPU receives, and a sum with the others' zeros spreads the value.

// CHECK-LABEL: func @broadcast
// CHECK:      "tf.IfRegion"
// CHECK-NEXT:   %[[FIRST:.*]] = "tf.Const"() <{value = dense<0> : tensor<i64>}>
// CHECK-NEXT:   "tf._XlaSendFromHostV2"(%arg1, %{{.*}}, %[[FIRST]]) <{device_type = "TPU", key = "rate"}>
// CHECK:      "tf_device.cluster"
// CHECK:      %[[ADDEND:.*]] = "tf.IfRegion"
// CHECK-NEXT:   "tf.XlaRecvFromHost"() <{key = "rate", shape = #tf_type.shape<>}>
// CHECK:        "tf.Const"() <{value = dense<0.000000e+00> : tensor<bf16>}>
// CHECK:      %[[GROUP:.*]] = "tf.Const"() <{value = dense<{{\[\[}}0, 1, 2]]> : tensor<1x3xi32>}>
// CHECK-NEXT: "tf.DTensorAllReduce"(%[[ADDEND]], %[[GROUP]]) <{device_type = "/job:localhost/task:0/device:TPU", reduce_op = "Add"}>
#from = #dtensor.layout<sharding_specs: mesh:a|x=1|*CPU>
#to = #dtensor.layout<sharding_specs: mesh:t|x=3|*TPU>
func.func @broadcast(%id: tensor<i32>, %x: tensor<bf16>) {
  "tf_device.cluster"() ({
    %v = "tf.DTensorLayout"(%x) {global_shape = #tf_type.shape<>, layout = #from} : (tensor<bf16>) -> tensor<bf16>
    "tf.DTensorSend"(%v) {key = "rate", target_mesh = #dtensor.mesh<t|x=3|*TPU>, target_layout = #to} : (tensor<bf16>) -> ()
    tf_device.return
  }) {_mesh = "a|x=1|*CPU"} : () -> ()
  "tf_device.cluster"() ({
    %r = "tf.DTensorRecv"() {key = "rate", mesh = #dtensor.mesh<t|x=3|*TPU>, shape = #tf_type.shape<>, source_layout = #from} : () -> tensor<bf16>
    %v = "tf.DTensorLayout"(%r) {global_shape = #tf_type.shape<>, layout = #to} : (tensor<bf16>) -> tensor<bf16>
    tf_device.return
  }) {_mesh = "t|x=3|*TPU"} : () -> ()
  func.return
}

// -----

#rows = #dtensor.layout<sharding_specs:x,unsharded, mesh:t|x=2|*TPU>
func.func @sharded_product(%id: tensor<i32>) {
  "tf_device.cluster"() ({
    %c = "tf.Const"() {value = dense<1.0> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
    %v = "tf.DTensorLayout"(%c) {global_shape = #tf_type.shape<2x2>, layout = #rows} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    // expected-error @+1 {{needs general SPMD expansion}}
    %p = "tf.MatMul"(%v, %v) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    tf_device.return
  }) {_mesh = "t|x=2|*TPU"} : () -> ()
  func.return
}
