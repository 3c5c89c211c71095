// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-outside-compiled-to-host-launch | FileCheck %s

// The launch returns every result, and takes over the op's device. Callees belong to the cluster.
// CHECK-LABEL: func @main
// CHECK:      %[[L:.*]]:2 = "tf_device.launch"() ({
// CHECK-NEXT:   %[[V:.*]]:2 = "tf.Pair"(%arg0) {keep = 1 : i64} :
// CHECK-NEXT:   tf_device.return %[[V]]#0, %[[V]]#1
// CHECK-NEXT: }) {device = "/job:w/replica:0/task:0/device:CPU:0"}
// CHECK-NEXT: "tf.NotMarked"(%[[L]]#1) {_xla_outside_compilation = 1 : i64}
// CHECK-LABEL: func private @callee
// CHECK-NEXT: "tf_device.launch"
// CHECK-LABEL: func @elsewhere
// CHECK-NEXT: "tf.Record"() {_xla_outside_compilation = "c"}
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%x: tensor<f32>) {
    "tf_device.cluster"() ({
      %a, %b = "tf.Pair"(%x) {_xla_outside_compilation = "", device = "/device:CPU:1", keep = 1} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
      "tf.NotMarked"(%b) {_xla_outside_compilation = 1} : (tensor<f32>) -> ()
      "tf.StatefulPartitionedCall"() {f = @callee} : () -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
  func.func private @callee() {
    "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
    func.return
  }
  func.func @elsewhere() {
    "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
    func.return
  }
}

// -----

// A terminator is never wrapped, and a replicated cluster needs no device list.
// CHECK-LABEL: func @terminator
// CHECK:      "tf.IfRegion"
// CHECK-NEXT:   "tf.Yield"() : () -> ()
// CHECK:      {device = "TPU_REPLICATED_HOST"}
func.func @terminator(%p: tensor<i1>) {
  tf_device.replicate() {n = 2 : i32} {
    "tf_device.cluster"() ({
      "tf.IfRegion"(%p) ({
        "tf.Yield"() {_xla_outside_compilation = "c"} : () -> ()
      }, {
        "tf.Yield"() : () -> ()
      }) {_xla_outside_compilation = "c", is_stateless = false} : (tensor<i1>) -> ()
      tf_device.return
    }) : () -> ()
    tf_device.return
  }
  func.return
}

// -----

// A shared function is an error, but is rewritten all the same.
// CHECK-LABEL: func private @shared
// CHECK-NEXT: "tf_device.launch"
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @twice() {
    "tf_device.cluster"() ({
      func.call @shared() : () -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    "tf_device.cluster"() ({
      func.call @shared() : () -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
  // expected-error @+1 {{reachable from multiple TPU Clusters}}
  func.func private @shared() {
    "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
    func.return
  }
}

// -----

// A marked launch keeps its device. A shared function is reported only where the clusters meet.
// CHECK-LABEL: func @meeting
// CHECK:      "tf_device.launch"
// CHECK-NEXT:   "tf_device.launch"
// CHECK:        device = "elsewhere"
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @meeting() {
    "tf_device.cluster"() ({
      "tf_device.launch"() ({
        tf_device.return
      }) {_xla_outside_compilation = "c", device = "elsewhere"} : () -> ()
      func.call @shared() : () -> ()
      tf_device.return
    }) : () -> ()
    "tf_device.cluster"() ({
      func.call @shared() : () -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
  // expected-error@+1 {{reachable from multiple TPU Clusters}}
  func.func @shared() {
    func.call @below() : () -> ()
    func.return
  }
  func.func @below() {
    func.return
  }
}
