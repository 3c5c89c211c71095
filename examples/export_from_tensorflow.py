"""Prints a small TPU program as MLIR that eqsat reads. Needs TensorFlow 2.14, but no TPU.

python examples/export_from_tensorflow.py > model.mlir
"""

import tensorflow as tf
from tensorflow.python import pywrap_mlir

DEVICES = [
    f"/job:localhost/replica:0/task:0/device:{d}" for d in ("CPU:0", "TPU:0", "TPU_SYSTEM:0")
]

# The part of TensorFlow's TPU bridge that comes before outside compilation.
BRIDGE = [
    "func.func(tf-canonicalize-compile-and-replicate-attributes)",
    "func.func(tf-executor-graph-pruning{ops-to-preserve="
    "tf.TPUReplicateMetadata,tf.TPUCompilationResult,tf.TPUReplicatedOutput})",
    "func.func(tf-executor-to-functional-conversion)",
    "tf-guarantee-all-funcs-one-use",
    "tf-shape-inference",
    "tf-tpu-cluster-formation",
    "tf-guarantee-all-funcs-one-use",
    "tf-tpu-cleanup-cluster-attributes",
    # Launches keep the canonicaliser from dropping markers.
    "tf-outside-compiled-to-host-launch",
    "func.func(tf-device-attribute-to-launch)",
    "func.func(canonicalize)",
    "tf-device-decompose-resource-ops-in-cluster",
    "func.func(tf-tpu-host-computation-expansion)",
    "tf-device-host-launch-to-outside-compiled",
    "func.func(tf-launch-to-device-attribute)",
    "tf-functional-control-flow-to-regions",
    "inline",
    "func.func(tf-drop-while-shape-invariant-in-device-cluster)",
    "tf-shape-inference",
    "func.func(canonicalize)",
    "tf-tpu-cleanup-cluster-attributes",
    "tf-resource-op-lifting",
    "func.func(canonicalize)",
    "func.func(cse)",
    "tf-merge-control-flow",
    "symbol-dce",
]


def step(x):
    y = tf.matmul(x, x)
    tf.print("largest:", tf.reduce_max(y))
    inverse = tf.compat.v1.tpu.outside_compilation(tf.linalg.inv, y)
    return tf.matmul(inverse, x)


@tf.function(autograph=False)
def main(x):
    return tf.compat.v1.tpu.replicate(step, [[x]])


if __name__ == "__main__":
    tf.config.set_soft_device_placement(True)
    function = main.get_concrete_function(tf.TensorSpec([8, 8]))
    module = tf.mlir.experimental.convert_function(function, pass_pipeline="")
    # At run time TensorFlow would list the devices itself.
    names = ", ".join(f'"{name}"' for name in DEVICES)
    module = module.replace("attributes {", f"attributes {{tf.devices = [{names}], ", 1)
    print(pywrap_mlir.experimental_run_pass_pipeline(module, ",".join(BRIDGE), False))
