"""Python functions as modules that the optimiser splits."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

import keras  # noqa: E402

import eqsat  # noqa: E402
from benchmarks.jit import programs  # noqa: E402
from eqsat.ops.table import is_marked  # noqa: E402
from eqsat.tensorflow import export  # noqa: E402

SPEC, MATRIX = tf.TensorSpec([2, 2]), "tensor<2x2xf32>"
VARIABLE = f"tensor<!tf_type.resource<{MATRIX}>>"


def named(module, name):
    return [op for op in module.op.walk() if op.name == name]


def signature(module):
    (main,) = named(module, "func.func")
    returned = main.body.operations[-1].operands
    return [x.type for x in main.body.arguments], [x.type for x in returned]


def split(module):
    (cluster,) = named(module, "tf_device.cluster")
    assert [op.name for op in cluster.walk() if re.search("Variable|Resource", op.name)] == []
    result = eqsat.partition_module(module, placement="free")
    assert eqsat.check(module, result.module).proven
    return result


@pytest.mark.parametrize("make", programs.ALL, ids=lambda make: make.__name__)
def test_the_benchmarks_export_and_split(make, tmp_path):
    program = make(tmp_path)
    module = export(program.step, *program.args)
    assert len(named(module, "tf.AssignVariableOp")) == len(program.variables)
    assert all("*" not in op.results[0].type for op in named(module, "tf.MatMul"))
    assert split(module).notes == ()


def test_the_example_in_the_guide(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py")
    module = eqsat.parse_file("model.mlir")
    assert signature(module) == (
        ["tensor<8x8xf32>"] * 2 + ["tensor<!tf_type.resource<tensor<8x8xf32>>>"],
        ["tensor<8x8xf32>"] * 2,
    )
    assert [op.name for op in module.op.walk() if is_marked(op)] == ["tf.MatrixInverse"]
    assert split(module).traffic.round_trips == 1


def test_arguments_and_results_of_every_kind():
    variable = tf.Variable(tf.eye(2))

    def step(pair, v, scale):
        return {"a": pair["x"] @ v * scale, "b": None, "c": [tf.reduce_sum(pair["y"]), 7]}

    module = export(step, {"x": np.eye(2, dtype="f"), "y": tf.TensorSpec([None])}, variable, 2.0)
    assert signature(module) == (
        [MATRIX, "tensor<?xf32>", VARIABLE],
        [MATRIX, "tensor<f32>", "tensor<i32>"],
    )


def test_nothing_is_run_and_nothing_need_be_returned():
    variable = tf.Variable(tf.eye(2))

    @tf.function(jit_compile=True)
    def step(x):
        if x[0, 0] > 0:
            variable.assign_add(x)

    module = export(step, tf.ones([2, 2]))
    assert signature(module) == ([MATRIX, VARIABLE], [])
    assert len(named(module, "tf.AssignVariableOp")) == 1
    assert variable.numpy().tolist() == [[1, 0], [0, 1]]
    split(module)


def test_shapes_that_only_python_knows_survive_in_a_loop():
    table = programs.table(8, 1)

    def step(ids):
        for _ in tf.range(3):
            ids = table.lookup(ids)
        return ids

    module = export(step, tf.TensorSpec([5], tf.int64))
    assert [op.results[0].type for op in named(module, "tf.LookupTableFindV2")] == ["tensor<5xi64>"]


def test_a_keras_step_that_makes_its_variables():
    model = keras.Sequential([keras.layers.Embedding(4, 2), keras.layers.Dense(2)])
    optimiser = keras.optimizers.Adam()

    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(ids, training=True))
        optimiser.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        tf.print(loss)

    module = export(step, tf.TensorSpec([3, 2], tf.int32))
    assert len(named(module, "tf.AssignVariableOp")) == 10
    split(module)


def test_a_gradient_through_a_loop():
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tf.range(3):
                y = tf.tanh(y)
        gradient = tape.gradient(y, x)
        tf.print(gradient)
        return gradient

    module = export(step, SPEC)
    assert signature(module) == ([MATRIX], [MATRIX])
    split(module)


def test_checks_go_to_the_host():
    variable = tf.Variable(tf.eye(2))

    def step(x):
        tf.debugging.assert_positive(x @ x)
        variable.assign(tf.debugging.check_numerics(x @ variable, "product"))

    result = split(export(step, SPEC)).module
    on_host = {op.name for launch in named(result, "tf_device.launch") for op in launch.walk()}
    assert on_host >= {"tf.Assert", "tf.CheckNumerics"}


def test_a_collective_knows_the_replicas():
    module = export(tf.compat.v1.tpu.cross_replica_sum, SPEC, replicas=4)
    assert signature(module) == ([MATRIX] * 4, [MATRIX] * 4)
    assert named(module, "tf.CrossReplicaSum")[0].operands[1].type == "tensor<1x4xi32>"


@pytest.mark.parametrize("replicas", [0, 2.0, 10**9])
def test_a_wrong_number_of_replicas(replicas):
    with pytest.raises(ValueError, match="replicas must be from 1"):
        export(tf.abs, SPEC, replicas=replicas)


def test_what_tensorflow_cannot_lower_is_refused():
    first, second = tf.Variable(1.0), tf.Variable(2.0)

    def step(p):
        handle = tf.cond(p, lambda: first.handle, lambda: second.handle)
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)

    with pytest.raises(eqsat.EqsatError, match=r"<step>.*TensorFlow cannot lower it: Result #0"):
        export(step, tf.TensorSpec([], tf.bool))
