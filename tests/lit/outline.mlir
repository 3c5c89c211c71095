// RUN: eqsat opt %s -split-input-file -verify-diagnostics -eqsat-outline-device | FileCheck %s

// Only control flow with a transfer is converted. A Case tests its branches in order.
// CHECK-LABEL: func @main
// CHECK-NEXT: "tf_device.cluster_func"(%arg1, %arg0) <{func = @main_device_0}> {kept = 1 : i64}
// CHECK-LABEL: func @main_device_0(%arg0: tensor<i32>, %arg1: tensor<f32>) -> tensor<f32>
// CHECK-NEXT: "tf.IfRegion"
// CHECK:      %[[ZERO:.*]] = "tf.Const"() <{value = dense<0> : tensor<i32>}>
// CHECK-NEXT: %[[FIRST:.*]] = "tf.Equal"(%arg0, %[[ZERO]])
// CHECK-NEXT: "mhlo.if"(%[[FIRST]])
// CHECK-NEXT:   "tf.XlaSendToHost"
// CHECK:        dense<1>
// CHECK:        "mhlo.if"
// CHECK-NEXT:     "tf.Neg"
// CHECK:          "tf.Abs"
// CHECK:      mhlo.while
// CHECK:        "tf.ToBool"
// CHECK:      } do {
// CHECK-NEXT:   "tf.XlaSendToHost"(%iterArg)
func.func @main(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  %r = "tf_device.cluster"() ({
    "tf.IfRegion"(%i) ({
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {is_stateless = true} : (tensor<i32>) -> ()
    %y = "tf.CaseRegion"(%i) ({
      "tf.XlaSendToHost"(%x) {key = "case"} : (tensor<f32>) -> ()
      "tf.Yield"(%x) : (tensor<f32>) -> ()
    }, {
      %a = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
      "tf.Yield"(%a) : (tensor<f32>) -> ()
    }, {
      %a = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>
      "tf.Yield"(%a) : (tensor<f32>) -> ()
    }) {is_stateless = false} : (tensor<i32>) -> tensor<f32>
    %z = "tf.WhileRegion"(%y) ({
    ^bb0(%v: tensor<f32>):
      "tf.Yield"(%v) : (tensor<f32>) -> ()
    }, {
    ^bb0(%v: tensor<f32>):
      %w = "tf.CaseRegion"(%i) ({
        "tf.XlaSendToHost"(%v) {key = "loop"} : (tensor<f32>) -> ()
        "tf.Yield"(%x) : (tensor<f32>) -> ()
      }) {is_stateless = false} : (tensor<i32>) -> tensor<f32>
      "tf.Yield"(%w) : (tensor<f32>) -> ()
    }) {is_stateless = false} : (tensor<f32>) -> tensor<f32>
    tf_device.return %z : tensor<f32>
  }) {kept = 1} : () -> tensor<f32>
  func.return %r : tensor<f32>
}

// -----

func @old(%p: tensor<i1>) {
  // expected-error @+1 {{cannot be converted to the mhlo of 2020}}
  "tf.IfRegion"(%p) ({
    "tf.XlaSendToHost"(%p) {key = "k"} : (tensor<i1>) -> ()
    "tf.Yield"() : () -> ()
  }, {
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : (tensor<i1>) -> ()
  return
}

// -----

func.func @carries_handle(%p: tensor<i1>, %v: tensor<!tf_type.resource>) {
  // expected-error @+1 {{%same has the type 'tensor<!tf_type.resource>'}}
  %same = "tf.IfRegion"(%p) ({
    "tf.XlaSendToHost"(%p) {key = "k"} : (tensor<i1>) -> ()
    "tf.Yield"(%v) : (tensor<!tf_type.resource>) -> ()
  }, {
    "tf.Yield"(%v) : (tensor<!tf_type.resource>) -> ()
  }) {is_stateless = false} : (tensor<i1>) -> tensor<!tf_type.resource>
  func.return
}

// -----

// A condition may hand its own arguments on. The function stays in its cluster's module.
// CHECK-LABEL: module @inner
// CHECK:        func @forwarding_device_0(
// CHECK-NEXT:     mhlo.while
// CHECK:      func @after_inner
module @inner {
  func.func @forwarding(%x: tensor<4xf32>, %p: tensor<i1>) {
    "tf_device.cluster"() ({
      %r = "tf.WhileRegion"(%x) ({
      ^bb0(%a: tensor<4xf32>):
        "tf.Yield"(%p, %a) : (tensor<i1>, tensor<4xf32>) -> ()
      }, {
      ^bb0(%a: tensor<4xf32>):
        "tf.XlaSendToHost"(%a) {key = "k"} : (tensor<4xf32>) -> ()
        "tf.Yield"(%a) : (tensor<4xf32>) -> ()
      }) {is_stateless = false} : (tensor<4xf32>) -> tensor<4xf32>
      tf_device.return
    }) : () -> ()
    func.return
  }
}
func.func @after_inner() {
  func.return
}
