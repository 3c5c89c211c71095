"""`jit` against `tf.function`, and the XLA calls that it makes."""

import functools
import gc
import subprocess
import sys

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

import keras  # noqa: E402

from benchmarks.jit import programs  # noqa: E402
from eqsat import EqsatError  # noqa: E402
from eqsat.tensorflow import jit, report  # noqa: E402
from tests.tensorflow.functions import compare  # noqa: E402

X = tf.constant([[1.0, 2.0], [3.0, 4.0]])
FAILED = tf.errors.InvalidArgumentError


class Printer:
    def __init__(self, path):
        self.path = path

    def __call__(self, *values):
        return tf.print(*values, output_stream=f"file://{self.path}")

    def take(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.path.unlink(missing_ok=True)
        return lines


@pytest.fixture
def say(tmp_path):
    return Printer(tmp_path / "printed")


def structure(step, *args):
    """The XLA calls in the emitted graph, and the names of the ops outside them."""
    graph = step.get_concrete_function(*args).graph.as_graph_def()
    library = {each.signature.name: each for each in graph.library.function}
    calls, names, nodes = 0, [], list(graph.node)
    for node in nodes:
        names.append(node.op)
        for name in [f.name for a in node.attr.values() for f in (a.func, *a.list.func) if f.name]:
            if "_XlaMustCompile" in library[name].attr:
                calls += 1
            else:
                nodes += library[name].node_def
    return calls, names


def agrees(fn, *args, calls, say=None, **options):
    """Returns the ops outside XLA."""
    seen = []
    for step in (tf.function(fn, **options), jit(fn, **options)):
        seen.append((step(*args), say and say.take()))
    (expected, printed), (result, ours) = seen
    tf.nest.assert_same_structure(result, expected, expand_composites=True)
    for a, b in zip(*[tf.nest.flatten(x, True) for x in (result, expected)], strict=True):
        if b is not None and b.dtype.is_floating:
            np.testing.assert_allclose(a, b, rtol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
    assert ours == printed
    count, names = structure(step, *args)
    assert count == calls
    assert "MatMul" not in names
    return names


def test_random_functions_agree():
    assert compare(8) > 4


@pytest.mark.parametrize("make", programs.ALL)
def test_no_more_calls_than_by_hand(make, tmp_path):
    program = make(tmp_path)
    calls, names = structure(jit(program.step), *program.args)
    assert calls == (2 if make in (programs.towers, programs.guarded_update) else 1)
    assert "MatMul" not in names


def test_structures_and_strings(say):
    def step(batch, scale=2.0):
        say(batch["name"])
        rows = tf.RaggedTensor.from_row_lengths(batch["x"] @ X * scale, [2, 0])
        return {"rows": rows, "name": (tf.strings.upper(batch["name"]), None, 3)}

    agrees(step, {"x": X, "name": tf.constant("a")}, calls=1, say=say)


def test_nothing_to_compile(say):
    agrees(lambda: None, calls=0)
    agrees(lambda x: (say(x), x)[1], X, calls=0, say=say)


def test_unknown_sizes_are_traced_once(say):
    @jit(input_signature=[tf.TensorSpec([None, 2])])
    def step(x):
        say(tf.shape(x)[0])
        return tf.reshape(x @ X, [tf.shape(x)[0] * 2]) + 1

    assert [len(step(tf.ones([rows, 2]))) for rows in (1, 3)] == [2, 6]
    assert say.take() == ["1", "3"]
    assert step.experimental_get_tracing_count() == 1
    assert structure(step)[0] == 1


def test_a_method_that_makes_its_variable_on_the_first_call(say):
    class Counter:
        total = None

        @jit
        def add(self, x):
            if self.total is None:
                self.total = tf.Variable(tf.ones([2, 2]))
            say(tf.reduce_sum(self.total.assign_add(x @ x)))

    first, second = Counter(), Counter()
    for each in (first, first, second):
        each.add(X)
    assert say.take() == ["58", "112", "58"]


def test_a_variable_that_starts_from_an_argument_is_refused():
    made = []

    def step(x):
        if not made:
            made.append(tf.Variable(x * 2))
        return made[0] + x

    with pytest.raises(EqsatError, match=rf"test_jit.py:{step.__code__.co_firstlineno}:\d+: error"):
        jit(step)(X)


def test_a_variable_as_an_argument_and_one_that_changes_shape():
    def step(v, x):
        v.assign(tf.concat([v, x @ x], 0))

    v = tf.Variable(X, shape=[None, 2])
    jit(step)(v, X)
    assert v.numpy().tolist() == [[1, 2], [3, 4], [7, 10], [15, 22]]


def test_control_flow_without_host_ops_stays_in_the_call(say):
    def step(x, n):
        rows = tf.TensorArray(tf.float32, 3)
        x = tf.numpy_function(np.square, [x @ x], tf.float32)
        x.set_shape([2, 2])
        for i in tf.range(3):
            x = tf.switch_case(i, [lambda: x @ X, lambda: x - 1]) if n > 0 else x  # noqa: B023
            rows = rows.write(i, x)
        return rows.stack()

    names = agrees(step, X, tf.constant(1), calls=2)
    assert not [name for name in names if "While" in name or "List" in name]


def test_a_list_that_passes_a_host_op_stays_on_the_host():
    def step(x):
        rows = tf.TensorArray(tf.float32, 2).write(0, x @ x)
        return rows.write(1, tf.debugging.check_numerics(rows.read(0), "row")).stack()

    assert "TensorListSetItem" in agrees(step, X, calls=1)


def test_what_xla_cannot_size():
    def step(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(3):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(x, tf.TensorShape([None, 2]))]
            )
            x = tf.concat([x, x[:1] @ X], 0)
            rows = rows.write(i, tf.reduce_sum(x))
        return rows.stack(), tf.boolean_mask(x, x[:, 0] > 2)

    for ours, theirs in zip(jit(step)(X), tf.function(step)(X), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("trips", [5, 2500, tf.constant(0), tf.constant(1030)])
def test_prints_leave_a_loop_and_keep_their_order(trips, say):
    def step(x, trips):
        say("start")
        for i in tf.range(trips):
            x = x @ X % 7
            say(i, x[0, 0])
            if i % 2 == 0:
                say("even")
        say("end")
        return x

    agrees(step, X, trips, calls=1, say=say)
    assert "it replays the logs of a loop" in {op.reason for op in report(step, X, trips).host_ops}


def test_what_uses_a_loop_s_result_comes_after_its_logs(say, tmp_path):
    v, writer = tf.Variable(X), tf.summary.create_file_writer(str(tmp_path))

    def step(x):
        for i in tf.range(300):
            x = x @ v % 7
            say(i)
            with writer.as_default():
                tf.summary.write("x", x, step=0)
        say("end", x[0, 0])
        return x @ x

    agrees(step, X, calls=1, say=say)


def test_a_loop_that_lengthens_an_unknown_size():
    def step(x):
        for _ in tf.range(2):
            x = tf.concat([x, x @ X], 0)
        return x

    agrees(step, X, calls=1, input_signature=[tf.TensorSpec([None, 2])])


def test_a_size_that_depends_on_data_is_not_compiled_in():
    step = lambda x: tf.range(tf.reduce_sum(x @ x)) * 2  # noqa: E731
    assert "Range" in agrees(step, X, calls=1)


def test_prints_in_nested_functions_cost_no_call(say):
    @tf.function
    def layer(x):
        say(tf.reduce_sum(x))
        return x @ X

    agrees(lambda x: layer(layer(layer(x))), X, calls=1, say=say)


@pytest.mark.parametrize("nested", [False, True])
def test_a_failed_check_stops_the_write_and_names_its_line(nested, say):
    v = tf.Variable(X)

    def checked(x):
        say("before")
        x = tf.debugging.check_numerics(x @ x, "square")
        say("after")
        return x

    inner = tf.function(checked) if nested else checked
    with pytest.raises(FAILED, match="square : Tensor had NaN") as error:
        jit(lambda x: v.assign_add(inner(x) * 2))(X * np.nan)
    assert f'test_jit.py", line {checked.__code__.co_firstlineno + 2}' in error.value.message
    assert (v.numpy().tolist(), say.take()) == (X.numpy().tolist(), ["before"])


def test_a_write_that_waits_for_a_print_waits_for_the_assert_before_it(say):
    v = tf.Variable(0.0)

    @jit
    def step(x):
        tf.debugging.assert_positive(x @ x, "not positive")
        with tf.control_dependencies([say("passed")]):
            v.assign_add(1.0)

    step(X)
    with pytest.raises(FAILED, match="not positive"):
        step(X * 0)
    assert (v.numpy(), say.take()) == (1, ["passed"])


def test_a_seed_is_kept():
    def draws(wrap):
        tf.random.set_seed(1)
        step = wrap(lambda x: x @ tf.random.uniform([2, 2], seed=3))
        return [step(X), step(X)]

    try:
        np.testing.assert_allclose(draws(jit), draws(tf.function), rtol=1e-5)
    finally:
        tf.random.set_seed(None)


def test_python_functions_and_datasets_outlive_the_trace():
    def step(x):
        squares = tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0]).map(tf.square)
        total = squares.reduce(0.0, tf.add)
        return tf.py_function(lambda y: y + 1, [x @ x * total], tf.float32)

    compiled = jit(step)
    compiled(X)
    gc.collect()
    assert compiled(X).numpy().tolist() == [[99, 141], [211, 309]]


@tf.custom_gradient
def steep(x):
    slope = x * x
    return x + 1, lambda dy: dy * slope


@pytest.mark.parametrize("nested", [False, True])
def test_the_result_can_be_differentiated(nested, say):
    v = tf.Variable(X / 4)

    def model(x):
        x = tf.debugging.check_numerics(steep(x @ v), "x")
        x = tf.tanh(steep(x) @ v / 9) if x[0, 0] > 0 else x
        for _ in tf.range(2):
            x = tf.tanh(x @ v)
        for _ in tf.range(2):
            x = tf.debugging.check_numerics(tf.tanh(x @ v), "x")
        say("once")
        return tf.reduce_sum(tf.py_function(tf.sin, [x], tf.float32))

    def gradients(step):
        with tf.GradientTape() as tape:
            tape.watch(X)
            loss = step(X)
        return tape.gradient(loss, [X, v])

    ours = (tf.function(gradients) if nested else gradients)(jit(model))
    assert say.take() == ["once"]
    np.testing.assert_allclose(ours, gradients(tf.function(model)), rtol=1e-4)


def test_gradients_of_control_flow_inside(say):
    v = tf.Variable(X / 4)

    def step(x):
        with tf.GradientTape() as tape:
            for i in tf.range(3):
                x = tf.tanh(x @ v) if i > 0 else steep(x)
            loss = tf.reduce_sum(x)
        say("done")
        return tape.gradient(loss, v)

    agrees(step, X, calls=1, say=say)


def test_a_compiled_loop_is_differentiated_inside_jit(say):
    def model(x):
        for _ in tf.range(3):
            x = tf.tanh(x @ X / 9)
        say("done")
        return x

    inner = jit(model)

    def step(x, model):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x)
        return tape.gradient(y, x)

    np.testing.assert_allclose(jit(step)(X, inner), tf.function(step)(X, model), rtol=1e-4)


@pytest.mark.parametrize("rows", [2, None])
def test_gradients_of_control_flow_on_the_host(rows, say):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for i in tf.range(3):
                if i > 0:
                    y = tf.tanh(tf.debugging.check_numerics(y @ X, "y") / 9)
                    say(i)
        return tape.gradient(y, x)

    signature = [tf.TensorSpec([rows, 2])]
    ours, theirs = [wrap(step, input_signature=signature)(X) for wrap in (jit, tf.function)]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert say.take() == ["1", "2"] * 2


def test_a_recurrent_layer_trains_in_one_call(say):
    layer = keras.layers.SimpleRNN(2)
    layer.build([None, 2, 1])

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(x[..., None]))
        say("done")
        return tape.gradient(loss, layer.trainable_variables)

    agrees(step, X / 4, calls=1, say=say, input_signature=[tf.TensorSpec([None, 2])])


def test_any_callable_and_eager_mode():
    for fn in (keras.layers.Dense(2), functools.partial(tf.matmul, b=X), tf.function(tf.square)):
        agrees(fn, X, calls=1)
    tf.config.run_functions_eagerly(True)
    try:
        assert jit(lambda x: x.numpy().sum())(X) == 10
    finally:
        tf.config.run_functions_eagerly(False)


def test_a_loop_without_a_gradient_can_be_saved(tmp_path):
    def serve(x):
        for _ in tf.range(2):
            x = x @ x + tf.raw_ops.RandomGammaGrad(alpha=x, sample=x)
        return x

    module = tf.Module()
    module.serve = jit(serve, input_signature=[tf.TensorSpec([2, 2])])
    tf.saved_model.save(module, str(tmp_path))
    np.testing.assert_array_equal(tf.saved_model.load(str(tmp_path)).serve(X), module.serve(X))
    with pytest.raises(FAILED, match="gradient"), tf.GradientTape() as tape:
        tape.watch(X)
        tape.gradient(module.serve(X), X)


def test_jit_inside_jit(say):
    inner = jit(lambda x: (say(tf.reduce_sum(x @ x)), x @ X)[1])
    agrees(lambda x: inner(inner(x)) + 1, X, calls=1, say=say)


def test_keras_trains_with_a_summary_in_its_step(tmp_path):
    def fit(wrap, folder):
        writer = tf.summary.create_file_writer(str(folder))

        class Model(keras.Sequential):
            @wrap
            def train_step(self, data):
                logs = super().train_step(data)
                with writer.as_default():
                    step = tf.cast(self.optimizer.iterations, tf.int64)
                    tf.summary.write("loss", logs["loss"], step=step)
                return logs

        start = keras.initializers.GlorotUniform(seed=1)
        model = Model([keras.Input([2]), keras.layers.Dense(1, kernel_initializer=start)])
        model.compile(keras.optimizers.Adam(0.1), "mse", jit_compile=False)
        model.fit(X, X[:, :1], batch_size=1, epochs=3, shuffle=False, verbose=0)
        events = tf.data.TFRecordDataset([str(path) for path in folder.iterdir()])
        events = [tf.compat.v1.Event.FromString(each.numpy()) for each in events]
        losses = [(e.step, tf.make_ndarray(v.tensor)) for e in events for v in e.summary.value]
        return losses, structure(model.train_step, (X, X[:, :1]))[0]

    (ours, calls), (theirs, _) = fit(jit, tmp_path / "a"), fit(tf.function, tmp_path / "b")
    assert (len(ours), calls) == (6, 1)
    assert ours[-1][1] < ours[1][1]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_a_saved_model_loads_without_eqsat(tmp_path):
    module = tf.Module()
    module.w, module.table = tf.Variable(X), programs.table(4, 1)

    def serve(text):
        scores = steep(tf.strings.to_number(text) @ module.w)
        return tf.strings.as_string(module.table.lookup(tf.argmax(scores, 1)) * 2 + 1)

    module.serve = jit(serve, input_signature=[tf.TensorSpec([None, 2], tf.string)])
    tf.saved_model.save(module, str(tmp_path))
    code = (
        "import sys; sys.modules['eqsat'] = None; import tensorflow as tf;"
        "model = tf.saved_model.load(sys.argv[1]); print(model.serve([['1', '2']]).numpy())"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[b'5']\n", done.stderr


def test_the_report_names_lines_reasons_and_chains():
    def step(x):
        y = x @ x
        y = tf.debugging.check_numerics(y, "<y>")
        return y @ x

    found, first = report(step, tf.TensorSpec([2, 2])), step.__code__.co_firstlineno
    assert [(op, at.line - first, why) for op, at, why in found.host_ops] == [
        ("tf.CheckNumerics", 2, "XLA would drop the check")
    ]
    chains = [[(side, at.line - first) for side, _, at in call.chain] for call in found.calls]
    assert chains == [[], [("device", 1), ("host", 2), ("device", 3)]]
    assert f"{__file__}:{first + 2}:9: CheckNumerics" in str(found).replace("tf.", "")
    assert "<svg" in found._repr_html_() and found._repr_html_() in found.html()


def test_importing_eqsat_does_not_import_tensorflow():
    code = "import sys; from eqsat import *; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def gradient_from_outside(step, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = step(x)
    return tape.gradient(y, x)


@pytest.mark.parametrize("use", ["print", "branch", "loop", "stop"])
def test_a_value_without_a_gradient_adds_no_nan(use, say):
    def step(x):
        y = x @ x + x
        if use == "print":
            say(tf.sqrt(y))
        elif use == "branch":
            if x[0, 0] < 1:
                say(tf.sqrt(y @ y))
        elif use == "loop":
            for _ in tf.range(2):
                y = y @ y + y
                say(tf.math.log(tf.reduce_sum(y)))
        else:
            y += tf.stop_gradient(tf.debugging.check_numerics(tf.sqrt(y), "root"))
        return tf.reduce_sum(y)

    np.testing.assert_array_equal(gradient_from_outside(jit(step), 0 * X), np.ones((2, 2)))


@pytest.mark.parametrize("writes", [False, True])
def test_a_custom_gradient_keeps_its_host_ops(writes, say):
    count = tf.Variable(0.0)

    @tf.custom_gradient
    def root(x):
        def backward(dy):
            say("backward")
            return tf.debugging.check_numerics(dy / (x + 1), "slope")

        return tf.sqrt(x), backward

    @jit
    def step(x):
        if writes:
            count.assign_add(1.0)
        return tf.reduce_sum(root(x * x * x))

    np.testing.assert_array_equal(tf.function(gradient_from_outside)(step, 0 * X), 0 * X)
    assert say.take() == ["backward"]
    with pytest.raises(FAILED, match="slope"):
        gradient_from_outside(step, -X)


@pytest.mark.parametrize("shape", [None, [None, None, None]])
def test_inner_sizes_of_a_batched_product_must_agree(shape):
    def product(x, y):
        return tf.matmul(x, y, adjoint_b=True)

    step = jit(product, input_signature=[tf.TensorSpec(shape)] * 2)
    np.testing.assert_array_equal(step(X[None], tf.ones([1, 3, 2])), [[[3] * 3, [7] * 3]])
    with pytest.raises(FAILED, match="inner_sizes_of_matmul"):
        step(X[None], tf.ones([1, 2, 3]))
