// RUN: eqsat opt %s -split-input-file -verify-diagnostics -dtensor-spmd-expansion --host-mesh 'h|x=2|*CPU' | FileCheck %s

// Between a TPU mesh and its host mesh, each device sends its own shard.

// CHECK-LABEL: func @shards_to_host
// CHECK-SAME: -> tensor<4xf32>
// CHECK:      "tf_device.cluster"
// CHECK-NEXT:   %[[SHARD:.*]] = "tf.Const"() <{value = dense<5.000000e-01> : tensor<4xf32>}>
// CHECK-NEXT:   "tf.XlaSendToHost"(%[[SHARD]]) <{key = "loss"}>
// CHECK-NOT:  "tf.IfRegion"
// CHECK:        %[[ORDINAL:.*]] = "tf.Cast"
// CHECK-NEXT:   "tf._XlaRecvAtHostV2"(%{{.*}}, %[[ORDINAL]]) <{key = "loss"}>
// CHECK-SAME:   -> tensor<4xf32>
#from = #dtensor.layout<sharding_specs:x, mesh:t|x=2|*TPU>
#to = #dtensor.layout<sharding_specs:x, mesh:h|x=2|*CPU>
func.func @shards_to_host(%id: tensor<i32>) -> tensor<8xf32> {
  "tf_device.cluster"() ({
    %c = "tf.Const"() {value = dense<0.5> : tensor<8xf32>} : () -> tensor<8xf32>
    %v = "tf.DTensorLayout"(%c) {global_shape = #tf_type.shape<8>, layout = #from} : (tensor<8xf32>) -> tensor<8xf32>
    "tf.DTensorSend"(%v) {key = "loss", target_mesh = #dtensor.mesh<h|x=2|*CPU>, target_layout = #to} : (tensor<8xf32>) -> ()
    tf_device.return
  }) {_mesh = "t|x=2|*TPU"} : () -> ()
  %out = "tf_device.cluster"() ({
    %r = "tf.DTensorRecv"() {key = "loss", mesh = #dtensor.mesh<h|x=2|*CPU>, shape = #tf_type.shape<8>, source_layout = #from} : () -> tensor<8xf32>
    %v = "tf.DTensorLayout"(%r) {global_shape = #tf_type.shape<8>, layout = #to} : (tensor<8xf32>) -> tensor<8xf32>
    tf_device.return %v : tensor<8xf32>
  }) {_mesh = "h|x=2|*CPU"} : () -> tensor<8xf32>
  func.return %out : tensor<8xf32>
}
