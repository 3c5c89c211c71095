// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-device-host-launch-to-outside-compiled | FileCheck %s

// Launches on the host dissolve at any depth. One on another device is only marked.
// CHECK-LABEL: func @main
// CHECK-NEXT: "tf_device.cluster"
// CHECK-NEXT:   %[[A:.*]] = "tf.Neg"(%arg0) {_xla_outside_compilation = "from_launch"}
// CHECK-NEXT:   "tf_device.launch"
// CHECK-NEXT:     "tf.Record"(%[[A]]) {_xla_outside_compilation = "from_launch"}
// CHECK:        }) {_xla_outside_compilation = "from_launch", device = "/device:CPU:0"}
// CHECK-NEXT:   tf_device.return %[[A]], %arg0
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %r:2 = "tf_device.cluster"() ({
      %l:2 = "tf_device.launch"() ({
        %a = "tf_device.launch"() ({
          %n = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
          tf_device.return %n : tensor<f32>
        }) {device = "/job:w/replica:0/task:0/device:CPU:0"} : () -> tensor<f32>
        "tf_device.launch"() ({
          "tf.Record"(%a) : (tensor<f32>) -> ()
          tf_device.return
        }) {device = "/device:CPU:0"} : () -> ()
        tf_device.return %a, %x : tensor<f32>, tensor<f32>
      }) {device = "/job:w/replica:0/task:0/device:CPU:0"} : () -> (tensor<f32>, tensor<f32>)
      tf_device.return %l#0, %l#1 : tensor<f32>, tensor<f32>
    }) {device_assignment = [], topology = ""} : () -> (tensor<f32>, tensor<f32>)
    func.return %r#0, %r#1 : tensor<f32>, tensor<f32>
  }
}

// -----

// The launch's block dominates a block that stands before it in the text.
// CHECK-LABEL: func private @blocks
// CHECK:      return %[[N:.*]] : tensor<f32>
// CHECK:      %[[N]] = "tf.Neg"(%arg0)
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @calls(%x: tensor<f32>) {
    "tf_device.cluster"() ({
      %r = func.call @blocks(%x) : (tensor<f32>) -> tensor<f32>
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
  func.func private @blocks(%x: tensor<f32>) -> tensor<f32> {
    cf.br ^second
  ^last:
    func.return %l : tensor<f32>
  ^second:
    %l = "tf_device.launch"() ({
      %n = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
      tf_device.return %n : tensor<f32>
    }) {device = "/job:w/replica:0/task:0/device:CPU:0"} : () -> tensor<f32>
    cf.br ^last
  }
}
