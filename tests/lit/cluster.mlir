// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-tpu-outside-compilation-cluster | FileCheck %s

// The device's conditional runs between the two host ops, so they cannot be one unit.
// CHECK-LABEL: func @through_yield
// CHECK: "tf.Abs"(%arg1) {_xla_outside_compilation = "cluster1"}
// CHECK: "tf.Exp"(%{{.*}}) {_xla_outside_compilation = "cluster0"}
// CHECK: "tf.Tanh"(%{{.*}}) {_xla_outside_compilation = "cluster0"}
func.func @through_yield(%p: tensor<i1>, %x: tensor<f32>) {
  "tf_device.cluster"() ({
    %a = "tf.Abs"(%x) {_xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<f32>
    %b = "tf.IfRegion"(%p) ({
      "tf.Yield"(%a) : (tensor<f32>) -> ()
    }, {
      "tf.Yield"(%x) : (tensor<f32>) -> ()
    }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
    %c = "tf.Exp"(%b) {_xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<f32>
    %d = "tf.Tanh"(%c) {_xla_outside_compilation = "other"} : (tensor<f32>) -> tensor<f32>
    tf_device.return
  }) : () -> ()
  func.return
}

// -----

// A variant's producer joins the group. A terminator does not.
// CHECK-LABEL: func @variant
// CHECK:      "tf.TensorListReserve"(%arg0, %arg0) {_xla_outside_compilation = "cluster0"}
// CHECK:      tf_device.return %{{[0-9a-z_]*}} : tensor<!tf_type.variant>
func.func @variant(%n: tensor<i32>) {
  %r = "tf_device.cluster"() ({
    %list = "tf.TensorListReserve"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
    "tf.Record"(%list) {_xla_outside_compilation = "c"} : (tensor<!tf_type.variant>) -> ()
    tf_device.return %list : tensor<!tf_type.variant>
  }) : () -> tensor<!tf_type.variant>
  func.return
}
