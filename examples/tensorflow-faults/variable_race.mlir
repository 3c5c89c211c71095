// The device reads a variable before and after the host writes it.
module attributes {tf.devices = ["/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0"], tf.versions = {producer = 1575 : i32}} {
  func.func @main(%variable: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
    %out = "tf_device.cluster"() ({
      %old = "tf.ReadVariableOp"(%variable) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
      "tf.AssignVariableOp"(%variable, %x) {_xla_outside_compilation = "0"} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
      %new = "tf.ReadVariableOp"(%variable) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
      %change = "tf.Sub"(%new, %old) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      tf_device.return %change : tensor<f32>
    }) {_xla_compile_device_type = "TPU", allow_soft_placement = true, device_assignment = [], num_cores_per_replica = 1 : i64, topology = ""} : () -> tensor<f32>
    return %out : tensor<f32>
  }
}
