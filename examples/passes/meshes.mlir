#host = #dtensor.mesh<host|x=1|*CPU>
#tpu = #dtensor.mesh<tpu|x=1|*TPU>
#on_host = #dtensor.layout<sharding_specs: mesh:host|x=1|*CPU>
#on_tpu = #dtensor.layout<sharding_specs: mesh:tpu|x=1|*TPU>
#shape = #tf_type.shape<>

func.func @main(%arg0: tensor<i32>, %arg1: tensor<f32>) {
  "tf_device.cluster"() ({
    %0 = "tf.DTensorLayout"(%arg1) <{global_shape = #shape, layout = #on_host}> : (tensor<f32>) -> tensor<f32>
    "tf.DTensorSend"(%0) <{key = "k", target_mesh = #tpu}> {target_layout = #on_tpu} : (tensor<f32>) -> ()
    tf_device.return
  }) {_mesh = "host|x=1|*CPU"} : () -> ()
  "tf_device.cluster"() ({
    %0 = "tf.DTensorRecv"() <{key = "k", mesh = #tpu, shape = #shape}> {source_layout = #on_host} : () -> tensor<f32>
    %1 = "tf.DTensorLayout"(%0) <{global_shape = #shape, layout = #on_tpu}> : (tensor<f32>) -> tensor<f32>
    tf_device.return
  }) {_mesh = "tpu|x=1|*TPU"} : () -> ()
  return
}
