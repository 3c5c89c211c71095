// RUN: eqsat opt %s -split-input-file -verify-diagnostics -xla-legalize-tf-communication | FileCheck %s

// Tuples are extended, not nested. The one that was built for the loop goes.
// CHECK-LABEL: func @loop
// CHECK-NEXT: %[[T:.*]] = "mhlo.create_token"
// CHECK-NEXT: %[[IN:.*]] = "mhlo.tuple"(%arg0, %arg1, %[[T]])
// CHECK-NEXT: %[[OUT:.*]] = "mhlo.while"(%[[IN]])
// CHECK:        "mhlo.send"
// CHECK-SAME:     channel_id = {handle = 1 : i64, type = 2 : i64}
// CHECK-SAME:     _xla_host_transfer_original_type = "f32"
// CHECK-SAME:     mhlo.sharding = "\08\01\1A\01\01\22\02\AC\02"
// CHECK:      -> tuple<tensor<f32>, tensor<i1>, !mhlo.token>
// CHECK:      %[[X:.*]] = "mhlo.get_tuple_element"(%[[OUT]]) {index = 0
// CHECK-NEXT: %[[P:.*]] = "mhlo.get_tuple_element"(%[[OUT]]) {index = 1
// CHECK-NEXT: %[[OLD:.*]] = "mhlo.tuple"(%[[X]], %[[P]])
// CHECK:      return %[[OLD]]
func @loop(%x: tensor<f32>, %p: tensor<i1>) -> tuple<tensor<f32>, tensor<i1>> {
  %start = "mhlo.tuple"(%x, %p) : (tensor<f32>, tensor<i1>) -> tuple<tensor<f32>, tensor<i1>>
  %end = "mhlo.while"(%start) ({
  ^bb0(%state: tuple<tensor<f32>, tensor<i1>>):
    %more = "mhlo.get_tuple_element"(%state) {index = 1 : i32} : (tuple<tensor<f32>, tensor<i1>>) -> tensor<i1>
    "mhlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%state: tuple<tensor<f32>, tensor<i1>>):
    %v = "mhlo.get_tuple_element"(%state) {index = 0 : i32} : (tuple<tensor<f32>, tensor<i1>>) -> tensor<f32>
    %q = "tf._XlaHostComputeMlir"(%v) {recv_key = "down", send_key = "up", tpu_core = 300 : i64} : (tensor<f32>) -> tensor<i1>
    %next = "mhlo.tuple"(%v, %q) : (tensor<f32>, tensor<i1>) -> tuple<tensor<f32>, tensor<i1>>
    "mhlo.return"(%next) : (tuple<tensor<f32>, tensor<i1>>) -> ()
  }) : (tuple<tensor<f32>, tensor<i1>>) -> tuple<tensor<f32>, tensor<i1>>
  return %end : tuple<tensor<f32>, tensor<i1>>
}

// -----

// A tuple from elsewhere is taken apart first.
// CHECK-LABEL: func @branch
// CHECK:      %[[E:.*]] = "mhlo.get_tuple_element"(%arg1) {index = 0
// CHECK-NEXT: %[[LEFT:.*]] = "mhlo.tuple"(%[[E]], %[[T:.*]]) :
// CHECK-NEXT: %[[RIGHT:.*]] = "mhlo.tuple"(%arg2, %[[T]])
// CHECK-NEXT: "mhlo.if"(%arg0, %[[LEFT]], %[[RIGHT]])
func @branch(%p: tensor<i1>, %tuple: tuple<tensor<f32>>, %x: tensor<f32>) -> tensor<f32> {
  %r = "mhlo.if"(%p, %tuple, %x) ({
  ^bb0(%a: tuple<tensor<f32>>):
    %y = "tf.XlaRecvFromHost"() {key = "k", shape = #tf.shape<>} : () -> tensor<f32>
    "mhlo.return"(%y) : (tensor<f32>) -> ()
  }, {
  ^bb0(%a: tensor<f32>):
    "mhlo.return"(%a) : (tensor<f32>) -> ()
  }) : (tensor<i1>, tuple<tensor<f32>>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// -----

func @two_blocks(%p: tensor<i1>, %x: tensor<f32>) {
  %r = "mhlo.if"(%p, %x, %x) ({
  ^bb0(%a: tensor<f32>):
    br ^bb1
  ^bb1:
    // expected-error @+1 {{expects single block region ancestor(s)}}
    "tf.XlaSendToHost"(%a) {key = "k"} : (tensor<f32>) -> ()
    "mhlo.return"(%a) : (tensor<f32>) -> ()
  }, {
  ^bb0(%a: tensor<f32>):
    "mhlo.return"(%a) : (tensor<f32>) -> ()
  }) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}
