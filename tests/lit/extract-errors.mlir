// RUN: eqsat opt %s -split-input-file -verify-diagnostics -tf-extract-outside-compilation

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%x: tensor<f32>) {
    "tf_device.cluster"() ({
      %text = "tf.AsString"(%x) {_xla_outside_compilation = "c"} : (tensor<f32>) -> tensor<!tf_type.string>
      // expected-error @+1 {{runs on the device and uses %text}}
      "tf.OnDevice"(%text) : (tensor<!tf_type.string>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%v: tensor<!tf_type.resource>) {
    "tf_device.cluster"() ({
      %handle = "tf.Identity"(%v) : (tensor<!tf_type.resource>) -> tensor<!tf_type.resource>
      // expected-error @+1 {{runs on the host and uses %handle}}
      "tf.Record"(%handle) {_xla_outside_compilation = "c"} : (tensor<!tf_type.resource>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() {
    // expected-error @+1 {{result with a non-XLA type}}
    %r = "tf_device.cluster"() ({
      %text = "tf.OnDevice"() : () -> tensor<!tf_type.string>
      tf_device.return %text : tensor<!tf_type.string>
    }) {device_assignment = [], topology = ""} : () -> tensor<!tf_type.string>
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%p: tensor<i1>) {
    "tf_device.cluster"() ({
      "tf.Apply"(%p) {f = @outer} : (tensor<i1>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
  func.func private @outer(%p: tensor<i1>) {
    "tf.IfRegion"(%p) ({
      func.call @inner() : () -> ()
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {is_stateless = false} : (tensor<i1>) -> ()
    func.return
  }
  func.func private @inner() {
    // expected-error @+1 {{stands in a function that the device calls}}
    "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      // expected-error @+1 {{XLA could not infer that shape}}
      %y = func.call @rows() {_xla_outside_compilation = "c"} : () -> tensor<?xf32>
      "tf.OnDevice"(%y) : (tensor<?xf32>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
  func.func private @rows() -> tensor<?xf32>
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%p: tensor<i1>) {
    "tf_device.cluster"() ({
      "tf.IfRegion"(%p) ({
        // expected-error @+1 {{has an ancestor marked for outside compilation}}
        "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
        "tf.Yield"() : () -> ()
      }, {
        "tf.Yield"() : () -> ()
      }) {_xla_outside_compilation = "c", is_stateless = false} : (tensor<i1>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      "tf.Scope"() ({
        // expected-error @+1 {{cannot be moved to the host out of a 'tf.Scope'}}
        "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
        "tf.EndScope"() : () -> ()
      }) : () -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%p: tensor<i1>) {
    "tf_device.cluster"() ({
      "tf.IfRegion"(%p) ({
        // expected-error @+1 {{inside control flow is not implemented}}
        "tf.Record"() {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : () -> ()
        "tf.Yield"() : () -> ()
      }, {
        "tf.Yield"() : () -> ()
      }) {is_stateless = false} : (tensor<i1>) -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      "tf.Record"() {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : () -> ()
      // expected-error @+1 {{Cannot mix map_outside_compilation}}
      "tf.Record"() {_xla_outside_compilation = "c"} : () -> ()
      tf_device.return
    }) {device_assignment = [], topology = ""} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() {
    %r = "tf_device.cluster"() ({
      // expected-error @+1 {{cannot be returned by the cluster directly}}
      %y = "tf.Make"() {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : () -> tensor<4xf32>
      tf_device.return %y : tensor<4xf32>
    }) {device_assignment = [], topology = ""} : () -> tensor<4xf32>
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() : () -> tensor<*xf32>
      // expected-error @+1 {{must be ranked tensors}}
      "tf.Record"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<*xf32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() {_XlaSharding = "split"} : () -> tensor<f32>
      // expected-error @+1 {{rank at least one}}
      "tf.Record"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<f32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() {_XlaSharding = "split"} : () -> tensor<?xf32>
      // expected-error @+1 {{first dimension must be known}}
      "tf.Record"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<?xf32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() {_XlaSharding = "split"} : () -> tensor<3xf32>
      // expected-error @+1 {{divisible by num_cores_per_replica=2}}
      "tf.Record"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<3xf32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() : () -> tensor<4xf32>
      // expected-error @+1 {{should have an explicit sharding}}
      "tf.Record"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main() {
    "tf_device.cluster"() ({
      %a = "tf.Make"() {_XlaSharding = "split"} : () -> tensor<4xf32>
      %b = "tf.Make"() {_XlaSharding = "other"} : () -> tensor<4xf32>
      // expected-error @+1 {{should have the same sharding}}
      "tf.Record"(%a, %b) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>, tensor<4xf32>) -> ()
      tf_device.return
    }) {num_cores_per_replica = 2} : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @two_shardings(%x: tensor<4xf32>) {
    "tf_device.cluster"() ({
      %a = "tf.Neg"(%x) {_XlaSharding = "rows"} : (tensor<4xf32>) -> tensor<4xf32>
      "tf.Use"(%a) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>) -> ()
      %b = "tf.Neg"(%x) {_XlaSharding = "columns"} : (tensor<4xf32>) -> tensor<4xf32>
      // expected-error@+1 {{should have the same sharding}}
      "tf.Use"(%b) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>) -> ()
      %c = "tf.Neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      "tf.Use"(%c) {_xla_map_outside_compilation = true, _xla_outside_compilation = "c"} : (tensor<4xf32>) -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}

// -----

module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @host_ops_at_two_levels() {
    "tf_device.cluster"() ({
      "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
      // expected-error@+1 {{their exchanges would share keys}}
      "tf_device.cluster"() ({
        "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
        tf_device.return
      }) : () -> ()
      tf_device.return
    }) : () -> ()
    func.return
  }
}

// -----

func.func @only_the_first_string(%s: tensor<!tf_type.string>) {
  // expected-error@+1 {{non-XLA type}}
  %a = "tf_device.cluster"() ({
    tf_device.return %s : tensor<!tf_type.string>
  }) : () -> tensor<!tf_type.string>
  %b = "tf_device.cluster"() ({
    tf_device.return %s : tensor<!tf_type.string>
  }) : () -> tensor<!tf_type.string>
  func.return
}

// -----

func.func @every_cluster_without_a_host() {
  // expected-error@+1 {{cannot choose a host}}
  "tf_device.cluster"() ({
    "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
    tf_device.return
  }) : () -> ()
  // expected-error@+1 {{cannot choose a host}}
  "tf_device.cluster"() ({
    "tf.Tick"() {_xla_outside_compilation = "c"} : () -> ()
    tf_device.return
  }) : () -> ()
  func.return
}
