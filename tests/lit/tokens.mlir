// RUN: eqsat opt %s -split-input-file -verify-diagnostics -xla-legalize-tf-communication | FileCheck %s

// Sends fan out from one token and sink into one, and so do the receives. Handles in use are skipped.
// CHECK-LABEL: func @exchange
// CHECK:      %[[T:.*]] = mhlo.create_token
// CHECK:      %[[S0:.*]] = "mhlo.send"(%arg0, %[[T]]) <{channel_handle = #mhlo.channel_handle<handle = 8, type = 2>
// CHECK-SAME:   _xla_host_transfer_rendezvous = "up\22_dtoh_0"}, mhlo.sharding = "\08\04"
// CHECK-NEXT: %[[S1:.*]] = "mhlo.send"(%arg0, %[[T]]) <{channel_handle = #mhlo.channel_handle<handle = 9, type = 2>
// CHECK-NEXT: %[[SENT:.*]] = mhlo.after_all %[[S0]], %[[S1]]
// CHECK-NEXT: %[[R:.*]]:2 = "mhlo.recv"(%[[SENT]])
// CHECK-NEXT: "mhlo.send"(%[[R]]#0, %[[R]]#1)
func.func @exchange(%x: tensor<f32>, %t: !mhlo.token) {
  %u = "mhlo.send"(%x, %t) {channel_handle = #mhlo.channel_handle<handle = 7, type = 2>, is_host_transfer = true} : (tensor<f32>, !mhlo.token) -> !mhlo.token
  %y = "tf._XlaHostComputeMlir"(%x, %x) {manual_sharding = true, recv_key = "down", send_key = "up\""} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  "tf._XlaHostComputeMlir"() {recv_key = "none", send_key = "none"} : () -> ()
  "tf.XlaSendToHost"(%y) {key = "last"} : (tensor<f32>) -> ()
  func.return
}

// -----

// A public callee keeps its signature. The call goes to a clone, under a name that is free.
// CHECK-LABEL: func @caller
// CHECK:      call @callee_1(%{{.*}}) : (!mhlo.token) -> (tensor<f32>, !mhlo.token)
// CHECK-LABEL: func @callee() -> tensor<f32>
// CHECK:      handle = 1
// CHECK-LABEL: func private @callee_1(%arg0: !mhlo.token) -> (tensor<f32>, !mhlo.token)
// CHECK-NEXT: "mhlo.recv"(%arg0) <{channel_handle = #mhlo.channel_handle<handle = 2
func.func @caller() {
  %y = func.call @callee() : () -> tensor<f32>
  func.return
}
func.func @callee() -> tensor<f32> {
  %y = "tf.XlaRecvFromHost"() {key = "k", shape = #tf_type.shape<>} : () -> tensor<f32>
  func.return %y : tensor<f32>
}
func.func private @callee_0()

// -----

func.func @partitioned(%x: tensor<f32>) {
  // expected-error @+1 {{refers to a private function that communicates}}
  "tf.StatefulPartitionedCall"(%x) {f = @sender} : (tensor<f32>) -> ()
  func.return
}
func.func private @sender(%x: tensor<f32>) {
  "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
  func.return
}

// -----

func.func @in_cluster(%x: tensor<f32>, %p: tensor<i1>) {
  "tf_device.cluster"() ({
    "mhlo.if"(%p) ({
      // expected-error @+1 {{expects ancestor(s) to be of ['mhlo.if', 'func.func']}}
      "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
      mhlo.return
    }, {
      mhlo.return
    }) : (tensor<i1>) -> ()
    tf_device.return
  }) : () -> ()
  func.return
}

// -----

// expected-error @+1 {{ops with more than one block are not supported}}
func.func @two_blocks(%x: tensor<f32>) {
  cf.br ^next
^next:
  "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
  func.return
}

// -----

// expected-error @+1 {{expects ancestor(s) to be of}}
%y = "tf.XlaRecvFromHost"() {key = "k", shape = #tf_type.shape<>} : () -> tensor<f32>

// -----

func.func @string(%text: tensor<!tf_type.string>) {
  // expected-error @+1 {{cannot transfer %text}}
  "tf.XlaSendToHost"(%text) {key = "k"} : (tensor<!tf_type.string>) -> ()
  func.return
}

// -----

func.func @no_key(%x: tensor<f32>) {
  // expected-error @+1 {{'tf.XlaSendToHost' op}}
  "tf.XlaSendToHost"(%x) : (tensor<f32>) -> ()
  func.return
}

// -----

func.func @unrefined(%x: tensor<*xf32>) {
  // expected-error @+2 {{%x has the type 'tensor<*xf32>'}}
  // expected-error @+1 {{%y has the type 'tensor<?xf32>'}}
  %y = "tf._XlaHostComputeMlir"(%x) {recv_key = "r", send_key = "s"} : (tensor<*xf32>) -> tensor<?xf32>
  func.return
}

// -----

// A clone stays in the module of its original.
// CHECK-LABEL: module @inner
// CHECK:        call @talk_0(
// CHECK:        func private @talk_0(
// CHECK:      func @after_inner
module @inner {
  func.func @start(%x: tensor<4xf32>) {
    func.call @talk(%x) : (tensor<4xf32>) -> ()
    func.return
  }
  func.func @talk(%x: tensor<4xf32>) {
    "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<4xf32>) -> ()
    func.return
  }
}
func.func @after_inner() {
  func.return
}

// -----

func.func @only_the_first_is_reported(%x: tensor<4xf32>) {
  "tf_device.cluster"() ({
    // expected-error@+1 {{expects ancestor(s)}}
    "tf.XlaSendToHost"(%x) {key = "a"} : (tensor<4xf32>) -> ()
    "tf.XlaSendToHost"(%x) {key = "b"} : (tensor<4xf32>) -> ()
    tf_device.return
  }) : () -> ()
  func.return
}
