// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-tpu-host-computation-expansion | FileCheck %s

// CHECK-LABEL: func @main
// CHECK:      "tf.Identity"(%arg0) {_xla_outside_compilation = ""}
// CHECK-NEXT: "tf.Cast"(%{{.*}}) {_xla_outside_compilation = ""}
// CHECK-NEXT: %[[SHARED:.*]] = "tf.Identity"(%arg0) : (tensor<f32>) -> tensor<f32>
// CHECK:      "tf.Neg"(%[[SHARED]])
// CHECK-NEXT: "tf.Identity"(%{{.*}}) : (tensor<f32>) -> tensor<f32>
// CHECK:      "tf.Identity"(%{{.*}}) : (tensor<i32>) -> tensor<i32>
func.func @main(%x: tensor<f32>, %n: tensor<i32>) {
  "tf_device.cluster"() ({
    %a = "tf.Identity"(%x) : (tensor<f32>) -> tensor<f32>
    %b = "tf.Cast"(%a) : (tensor<f32>) -> tensor<i32>
    %shared = "tf.Identity"(%x) : (tensor<f32>) -> tensor<f32>
    "tf.Record"(%b, %shared) {_xla_outside_compilation = "c"} : (tensor<i32>, tensor<f32>) -> ()
    %device = "tf.Neg"(%shared) : (tensor<f32>) -> tensor<f32>
    %late = "tf.Identity"(%device) : (tensor<f32>) -> tensor<f32>
    %loop = "tf.WhileRegion"(%n) ({
    ^bb0(%i: tensor<i32>):
      %more = "tf.ToBool"(%i) : (tensor<i32>) -> tensor<i1>
      "tf.Yield"(%more) : (tensor<i1>) -> ()
    }, {
    ^bb0(%i: tensor<i32>):
      "tf.Yield"(%i) : (tensor<i32>) -> ()
    }) {_xla_outside_compilation = "c", is_stateless = true} : (tensor<i32>) -> tensor<i32>
    %after = "tf.Identity"(%loop) : (tensor<i32>) -> tensor<i32>
    "tf.Record"(%late, %after) {_xla_outside_compilation = "c"} : (tensor<f32>, tensor<i32>) -> ()
    tf_device.return
  }) : () -> ()
  func.return
}
