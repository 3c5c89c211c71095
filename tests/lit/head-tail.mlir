// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-tpu-extract-head-tail-outside-compilation | FileCheck %s

// Results are forwarded, merged and added as the ops leave.
// CHECK-LABEL: func @both_ends
// CHECK-NEXT: %[[H:.*]] = "tf_device.launch"
// CHECK-NEXT:   "tf.Abs"(%arg0) :
// CHECK:      %[[C:.*]]:2 = "tf_device.cluster"
// CHECK-NEXT:   %[[D:.*]] = "tf.Neg"(%[[H]])
// CHECK-NEXT:   %[[E:.*]] = "tf.Exp"(%[[D]])
// CHECK-NEXT:   tf_device.return %[[E]], %[[D]]
// CHECK:      %[[T:.*]] = "tf_device.launch"
// CHECK-NEXT:   "tf.Mul"(%[[C]]#1, %[[H]]) :
// CHECK:      return %[[C]]#0, %[[H]], %[[T]], %[[C]]#0
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @both_ends(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
    %r:4 = "tf_device.cluster"() ({
      %h = "tf.Abs"(%x) {_xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<f32>
      %d = "tf.Neg"(%h) : (tensor<f32>) -> tensor<f32>
      %t = "tf.Mul"(%d, %h) {_xla_outside_compilation = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %e = "tf.Exp"(%d) : (tensor<f32>) -> tensor<f32>
      tf_device.return %e, %h, %t, %e : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
    }) {device_assignment = [], topology = ""} : () -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>)
    func.return %r#0, %r#1, %r#2, %r#3 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
  }
}

// -----

// The record's last predecessor is in the head, but its other one is not. A mapped op never moves.
// CHECK-LABEL: func @every_predecessor
// CHECK-NEXT: "tf_device.launch"
// CHECK-NEXT:   "tf.AssignVariableOp"(%arg1, %arg2)
// CHECK-NEXT:   tf_device.return
// CHECK:      "tf_device.cluster"
// CHECK:        "tf.Record"() {_xla_outside_compilation = "c"}
// CHECK:        "tf.Abs"(%arg2) {_xla_map_outside_compilation = true
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @every_predecessor(%u: tensor<!tf_type.resource>, %v: tensor<!tf_type.resource>, %x: tensor<f32>) {
    "tf_device.cluster"() ({
      "tf.AssignVariableOp"(%u, %x) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
      "tf.AssignVariableOp"(%v, %x) {_xla_outside_compilation = "c"} : (tensor<!tf_type.resource>, tensor<f32>) -> ()
      "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
      "tf.OnDevice"() : () -> ()
      %y = "tf.Abs"(%x) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<f32>
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

// A host is needed only where something moves.
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @no_topology() {
    "tf_device.cluster"() ({
      "tf.OnDevice"() : () -> ()
      "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
      "tf.OnDevice"() : () -> ()
      tf_device.return
    }) : () -> ()
    // expected-error @+1 {{requires attribute 'topology'}}
    "tf_device.cluster"() ({
      "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}

// -----

func.func @only_the_first_without_a_host() {
  // expected-error@+1 {{cannot choose a host}}
  "tf_device.cluster"() ({
    "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
    tf_device.return
  }) : () -> ()
  "tf_device.cluster"() ({
    "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
    tf_device.return
  }) : () -> ()
  func.return
}
