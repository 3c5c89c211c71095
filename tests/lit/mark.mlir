// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-mark-ops-for-outside-compilation | FileCheck %s

// A nested op takes a number but no marker, and a variant draws its producer and users along.
// CHECK-LABEL: func @soft
// CHECK:      "tf.TensorListReserve"(%arg1, %arg1) {_xla_outside_compilation = "auto"}
// CHECK:      "tf.Unheard"(%{{.*}}) : (tensor<!tf_type.variant>) -> ()
// CHECK:      }) {_xla_outside_compilation = "user"}
// CHECK-NEXT: "tf.TensorListLength"(%{{.*}}) {_xla_outside_compilation = "auto"}
// CHECK-NEXT: "tf.Identity"(%arg2) {_xla_outside_compilation = "auto1"}
// CHECK-NEXT: "tf.Assert"(%arg0, %{{.*}}) :
// CHECK-NEXT: "tf.ReadVariableOp"(%arg3) {_xla_outside_compilation = "auto2"}
func.func @soft(%p: tensor<i1>, %n: tensor<i32>, %text: tensor<!tf_type.string>, %names: tensor<!tf_type.resource<tensor<!tf_type.string>>>) {
  "tf_device.cluster"() ({
    %list = "tf.TensorListReserve"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
    "tf.IfRegion"(%p) ({
      "tf.Unheard"(%list) {_xla_outside_compilation = "c"} : (tensor<!tf_type.variant>) -> ()
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {_xla_outside_compilation = "user", is_stateless = false} : (tensor<i1>) -> ()
    %length = "tf.TensorListLength"(%list) : (tensor<!tf_type.variant>) -> tensor<i32>
    %same = "tf.Identity"(%text) : (tensor<!tf_type.string>) -> tensor<!tf_type.string>
    "tf.Assert"(%p, %same) : (tensor<i1>, tensor<!tf_type.string>) -> ()
    %name = "tf.ReadVariableOp"(%names) : (tensor<!tf_type.resource<tensor<!tf_type.string>>>) -> tensor<!tf_type.string>
    tf_device.return
  }) {allow_soft_placement = true} : () -> ()
  func.return
}

// -----

// Only the first cluster that fails is reported.
func.func @strict() {
  "tf_device.cluster"() ({
    "tf.Marked"() {_xla_outside_compilation = "c"} : () -> ()
    // expected-error @+1 {{isn't compilable for TPU device}}
    "tf.Unheard"() : () -> ()
    tf_device.return
  }) : () -> ()
  "tf_device.cluster"() ({
    "tf.Unheard"() : () -> ()
    tf_device.return
  }) : () -> ()
  func.return
}
