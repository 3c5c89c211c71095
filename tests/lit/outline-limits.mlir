// RUN: eqsat opt %s -split-input-file -verify-diagnostics -eqsat-outline-device

// mhlo.while's condition cannot hand the body other values than it was given.
func.func @condition_alters_values(%x: tensor<f32>, %p: tensor<i1>) {
  // expected-error @+1 {{holds a transfer}}
  %0 = "tf.WhileRegion"(%x) ({
  ^bb0(%a: tensor<f32>):
    %b = "tf.Neg"(%a) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%p, %b) : (tensor<i1>, tensor<f32>) -> ()
  }, {
  ^bb0(%a: tensor<f32>):
    "tf.XlaSendToHost"(%a) {key = "k"} : (tensor<f32>) -> ()
    "tf.Yield"(%a) : (tensor<f32>) -> ()
  }) {is_stateless = false} : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

func.func @unranked_yield(%x: tensor<f32>, %y: tensor<*xf32>, %p: tensor<i1>) {
  %0 = "tf.IfRegion"(%p) ({
    "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
    "tf.Yield"(%x) : (tensor<f32>) -> ()
  }, {
    // expected-error @+1 {{%y has the type 'tensor<*xf32>'}}
    "tf.Yield"(%y) : (tensor<*xf32>) -> ()
  }) {is_stateless = false} : (tensor<i1>) -> tensor<f32>
  func.return
}

// -----

func.func @unranked_loop(%x: tensor<*xf32>, %p: tensor<i1>) {
  // expected-error @+2 {{%x has the type 'tensor<*xf32>'}}
  // expected-error @+1 {{%last has the type 'tensor<*xf32>'}}
  %last = "tf.WhileRegion"(%x) ({
  ^bb0(%a: tensor<*xf32>):
    "tf.Yield"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<*xf32>):
    "tf.XlaSendToHost"(%p) {key = "k"} : (tensor<i1>) -> ()
    // expected-error @+1 {{%a has the type 'tensor<*xf32>'}}
    "tf.Yield"(%a) : (tensor<*xf32>) -> ()
  }) {is_stateless = false} : (tensor<*xf32>) -> tensor<*xf32>
  func.return
}
