"""Random TensorFlow functions, and the comparison of `jit` with `tf.function` on them.

A function works on three matrices of small whole numbers, so both must agree exactly.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from eqsat.tensorflow import jit

PLAIN = ["add", "multiply", "print", "print", "numpy", "strings", "mask", "scan", "slice"]
WITH_HANDLES = ["product", "write", "add_to", "lookup", "insert", "find", "summary", "gradient"]
WITH_HANDLES += ["check", "assertion", "random"]
BLOCKS = {"cond": 2, "case": 3, "counted": 1, "loop": 1, "call": 1}


def blocks(depth, least=1, most=4):
    """A statement is a kind, three registers, and its blocks."""

    @st.composite
    def statement(draw):
        kind = draw(st.sampled_from(PLAIN + WITH_HANDLES + [*BLOCKS] * min(depth, 2)))
        registers = draw(st.tuples(*[st.integers(0, 2)] * 3))
        return kind, registers, [draw(blocks(depth - 1)) for _ in range(BLOCKS.get(kind, 0))]

    return st.lists(statement(), min_size=least, max_size=most)


def has_handles(block):
    return any(kind in WITH_HANDLES or any(map(has_handles, inner)) for kind, _, inner in block)


@tf.custom_gradient
def reversed_square(x):
    slope = x + 1
    return x * x, lambda dy: -dy * slope


class Function:
    """TensorFlow orders the prints of a block, but not against an inner block that uses handles.
    Such a block therefore prints to a file of its own."""

    def __init__(self, block, folder):
        self.block, self.folder = block, Path(folder)
        self.variables = [tf.Variable([[1.0, i], [2.0, 3.0]]) for i in range(3)]
        keys = tf.range(7, dtype=tf.int64)
        pairs = tf.lookup.KeyValueTensorInitializer(keys, tf.cast(keys * 3 % 7, tf.float32))
        self.table = tf.lookup.StaticHashTable(pairs, 0.0)
        self.memory = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 1.0)
        self.writer = tf.summary.create_file_writer(folder)
        self.generator = tf.random.Generator.from_seed(1, alg="philox")
        self.guarded = [tf.Variable(0.0) for _ in range(count_checks(block))]
        self.files = []
        """That of each check's block."""

    def __call__(self, x, y, failing):
        self.failing, self.sites = failing, itertools.count()
        return self.run(self.block, [x, y, x + y], self.folder / "printed")

    def run(self, block, values, file):
        values = list(values)
        for kind, (a, b, c), inner in block:
            if inner:
                values = self.nest(
                    kind, values, tf.cast(tf.reduce_sum(values[a]), tf.int32), inner, file
                )
            elif (
                value := self.step(kind, values[a], values[b], self.variables[c], file)
            ) is not None:
                values[c] = value % 7
        return values

    def nest(self, kind, values, number, inner, file):
        if any(map(has_handles, inner)):
            file = self.folder / f"printed{next(self.sites)}"
        runs = [lambda *now, block=block: self.run(block, now or values, file) for block in inner]
        if kind == "cond":
            return tf.cond(number % 2 == 0, *runs)
        if kind == "case":
            return tf.switch_case(number % 4, runs)
        if kind == "call":
            return tf.function(runs[0], autograph=False)(*values)
        trips = 3 if kind == "counted" else number % 3
        return tf.while_loop(
            lambda i, _: i < trips, lambda i, now: (i + 1, runs[0](*now)), (0, values)
        )[1]

    def step(self, kind, x, y, variable, file):
        site, keys = next(self.sites), tf.cast(x, tf.int64)

        def on_host(array):
            with file.open("a") as out:
                print(site, array.tolist(), file=out)
            return array[::-1] + 1

        match kind:
            case "add":
                return x + y + 1
            case "multiply":
                return x * y + 2
            case "product":
                return x @ variable
            case "print":
                tf.print(site, keys, output_stream=f"file://{file}")
            case "summary":
                with self.writer.as_default():
                    tf.summary.write(f"site{site}", x, step=tf.reduce_sum(tf.cast(y, tf.int64)))
            case "numpy":
                return tf.ensure_shape(tf.numpy_function(on_host, [x], tf.float32), x.shape)
            case "strings":
                return tf.strings.to_number(tf.strings.as_string(keys) + "1")
            case "mask":
                return y + tf.reduce_sum(tf.boolean_mask(x, y[:, 0] > 2))
            case "slice":
                return y + tf.reduce_sum(x[: keys[0, 0] % 3]) + x[keys[0, 1] % 2]
            case "scan":
                return tf.scan(lambda total, row: (2 * total + row) % 7, x)
            case "write":
                variable.assign(tf.matmul(x, y, transpose_a=True) % 7)
            case "add_to":
                variable.assign_add(x[:2] % 2)
            case "lookup":
                return self.table.lookup(keys)
            case "insert":
                self.memory.insert(keys[0, :1], y[0, :1])
            case "find":
                return tf.reshape(self.memory.lookup(keys), tf.shape(x))
            case "random":
                return x + tf.cast(self.generator.uniform_full_int([2], tf.uint32) % 7, tf.float32)
            case "gradient":
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(reversed_square(x @ variable % 7) * y)
                return y @ (tape.gradient(loss, variable) % 7)
            case "check" | "assertion":
                return self.check(kind, x, y, file)
        return None

    def check(self, kind, x, y, file):
        number = len(self.files)
        fails = (self.failing == number) & (y[0, 0] != 3)
        guarded, message = self.guarded[number], f"check {number} failed"
        self.files.append(file)
        if kind == "check":
            x = tf.debugging.check_numerics(tf.where(fails, np.nan, x), message)
            guarded.assign_add(tf.reduce_sum(x) + 1)
            return x
        with tf.control_dependencies([tf.debugging.Assert(~fails, [message])]):
            guarded.assign_add(1.0)
        return None

    def summaries(self):
        self.writer.flush()
        (path,) = self.folder.glob("events.*")
        events = [
            tf.compat.v1.Event.FromString(x.numpy()) for x in tf.data.TFRecordDataset(str(path))
        ]
        return [(v.tag, e.step, tf.make_ndarray(v.tensor)) for e in events for v in e.summary.value]


def count_checks(block):
    return sum(
        (k in ("check", "assertion")) + sum(map(count_checks, inner)) for k, _, inner in block
    )


def observe(wrap, block, rows, failing):
    """All that two calls leave behind, and then what is settled of one in which a check fails."""
    with tempfile.TemporaryDirectory() as folder:
        function, spec = Function(block, folder), tf.TensorSpec([rows, 2])
        guarded = function.guarded
        signature = [spec, spec, tf.TensorSpec([], tf.int32)]
        step = wrap(function.__call__, input_signature=signature, autograph=False)
        x, y = np.float32([[1, 2], [3, 5], [0, 6]]), np.float32([[4, 0], [1, 1], [5, 2]])
        seen = {
            "results": [[each.numpy() for each in step(*pair, -1)] for pair in [(x, y), (y, x)]]
        }
        seen["variables"] = [
            v.numpy() for v in [*function.variables, *guarded, function.generator.state]
        ]
        seen["table"] = function.memory.lookup(tf.range(7, dtype=tf.int64)).numpy()
        seen["printed"] = {path.name: path.read_text() for path in Path(folder).glob("printed*")}
        seen["summaries"] = function.summaries()
        if guarded:
            failing %= len(guarded)
            variable, file = guarded[failing], function.files[failing]
            try:
                step(x, y, failing)
            except tf.errors.InvalidArgumentError as error:
                seen["error"] = f"check {failing} failed" in error.message
            seen["then"] = variable.numpy(), file.read_text() if file.exists() else ""
        return seen


def compare(examples, number=0, phases=(Phase.generate,), progress=lambda count: None):
    """Raises if `jit` and `tf.function` disagree. Returns how many different functions were run."""
    tried = set()

    @seed(number)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=phases,
        suppress_health_check=list(HealthCheck),
    )
    @given(blocks(2, 3, 8), st.sampled_from([3, None]), st.integers(0, 5))
    def agree(block, rows, failing):
        # With this optimiser, TensorFlow 2.22 gives an empty tensor for `x + x + 1` after a loop.
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
        try:
            expected = observe(tf.function, block, rows, failing)
        finally:
            tf.config.optimizer.set_experimental_options({"arithmetic_optimization": True})
        np.testing.assert_equal(observe(jit, block, rows, failing), expected)
        tried.add(repr((block, rows)))
        progress(len(tried))

    agree()
    return len(tried)
