// RUN: eqsat opt %s -tf-extract-outside-compilation | FileCheck %s

// A host value that only a cluster inside the cluster uses must still reach the device.
// CHECK: tf._XlaSendFromHost
// CHECK: %[[VALUE:.*]] = "tf._XlaHostComputeMlir"
// CHECK: "tf.OnDevice"(%[[VALUE]])
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %value = "tf.OnHost"() {_xla_outside_compilation = "c"} : () -> tensor<f32>
      "tf_device.cluster"() ({
        "tf.OnDevice"(%value) : (tensor<f32>) -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}
