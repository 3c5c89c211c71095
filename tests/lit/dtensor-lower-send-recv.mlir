// RUN: eqsat opt %s -split-input-file -verify-diagnostics -dtensor-lower-send-recv | FileCheck %s

// This host holds ids 2 and 3 of four, so the table maps those to ordinals 0 and 1. The cluster's
// own program key is reused.

// CHECK-LABEL: func @main
// CHECK:      "tf_device.cluster"
// CHECK-NEXT:   "tf.Identity"(%arg0)
// CHECK-NEXT:   "tf.XlaSendToHost"(%arg1) <{key = "step"}>
// CHECK:      "tf_device.cluster"
// CHECK-NEXT:   "tf.Identity"(%arg0)
// CHECK-NEXT:   "tf.Const"() <{value = dense<[0, 0, 0, 1]> : tensor<4xi32>}>
// CHECK:        %[[ORDINAL:.*]] = "tf.Cast"
// CHECK-NEXT:   %[[KEY:.*]] = "tf._XlaCompileMlirPlaceholderProgramKey"
// CHECK-NEXT:   %[[STEP:.*]] = "tf._XlaRecvAtHostV2"(%[[KEY]], %[[ORDINAL]]) <{key = "step"}>
// CHECK-NEXT:   tf_device.return %[[STEP]]
#h = #dtensor.mesh<h|x=4|0,1,2,3|2,3|/job:w/task:1/device:CPU:0,/job:w/task:1/device:CPU:1>
func.func @main(%id: tensor<i32>, %x: tensor<i64>) -> tensor<i64> {
  "tf_device.cluster"() ({
    "tf.DTensorSend"(%x) {key = "step", target_mesh = #h} : (tensor<i64>) -> ()
    tf_device.return
  }) {_mesh = "t|x=4|0,1,2,3|2,3|/job:w/task:1/device:TPU:0,/job:w/task:1/device:TPU:1"} : () -> ()
  %out = "tf_device.cluster"() ({
    %key = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
    %r = "tf.DTensorRecv"() {key = "step", mesh = #h, shape = #tf_type.shape<>} : () -> tensor<i64>
    tf_device.return %r : tensor<i64>
  }) {_mesh = "h|x=4|0,1,2,3|2,3|/job:w/task:1/device:CPU:0,/job:w/task:1/device:CPU:1"} : () -> tensor<i64>
  func.return %out : tensor<i64>
}

// -----

func.func @main(%id: tensor<i32>, %x: tensor<i64>) {
  "tf_device.cluster"() ({
    // expected-error @+1 {{'tf.DTensorSend' op Multi-mesh tensor transfer between non-xla devices}}
    "tf.DTensorSend"(%x) {key = "step", target_mesh = #dtensor.mesh<b|x=1|*CPU>} : (tensor<i64>) -> ()
    tf_device.return
  }) {_mesh = "a|x=1|*CPU"} : () -> ()
  "tf_device.cluster"() ({
    %r = "tf.DTensorRecv"() {key = "step", mesh = #dtensor.mesh<b|x=1|*CPU>, shape = #tf_type.shape<>} : () -> tensor<i64>
    tf_device.return
  }) {_mesh = "b|x=1|*CPU"} : () -> ()
  func.return
}
