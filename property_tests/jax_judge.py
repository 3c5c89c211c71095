"""Runs a program of jax_programs.py under `jax.jit` and under `eqsat.jax.jit`, and compares."""

import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from threading import Lock
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

import eqsat.jax

ORDERED = ("ordered io", "ordered debug")
FAILURE = "the host gave up"
RESULTS = {
    None: lambda n: None,
    "f32": np.float32,
    "i32": np.int32,
    "bool": lambda n: np.bool_(n % 2),
    "bf16": lambda n: np.array(n, jnp.bfloat16),
    "vector": lambda n: np.arange(n, n + 3, dtype=np.float32),
    "empty": lambda n: np.zeros((0, 2), np.int32),
    "tree": lambda n: {"a": np.uint8(n), "b": [np.full((2, 1), n + 1, np.float32)]},
}


def mod(x, modulus=17):
    return lax.rem(x, np.float32(modulus))


def total(tree):
    """One variable, which depends on every element and on its place."""
    leaves = [jnp.float32(each) for each in jax.tree.leaves(tree)]
    if len(leaves) == 1 and not leaves[0].shape:
        return mod(abs(leaves[0]))
    row = mod(abs(jnp.concatenate([each.ravel() for each in leaves])))
    return mod(jnp.sum(row * np.float32(np.arange(row.size) % 5 + 1)))


def sign(x):
    return jnp.where(x > 8, -1.0, 1.0)


def scan(body, start, first_row, length, **options):
    """`body` takes the carried value, a counter that is also carried, and a row."""

    def trip(state, row):
        carried, stacked = body(state[0], jnp.float32(state[1]), row)
        return (carried, state[1] + 1), stacked

    return lax.scan(trip, (start, 0), mod(first_row + jnp.arange(length)), **options)


def while_loop(test, body, start, most_trips):
    def goes_on(state):
        return (state[1] < most_trips) & (test is None or test(*state) != 5)

    return total(lax.while_loop(goes_on, lambda s: (body(*s), s[1] + 1), (start, jnp.float32(0))))


def custom_vjp(function, backward):
    wrapped = jax.custom_vjp(function)
    wrapped.defvjp(lambda x: (function(x), x), lambda x, g: (backward(x, mod(abs(g))),))
    return wrapped


def custom_jvp(function, slope):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda xs, ts: (function(*xs), ts[0] * sign(slope(*xs, *xs))))
    return wrapped


class Event(NamedTuple):
    kind: str
    site: int
    arguments: str


class Run(NamedTuple):
    results: str | None
    error: Exception | None
    events: list[Event]

    def of(self, kind):
        return [each for each in self.events if each.kind == kind]


def described(tree, array_types=jax.Array):
    def leaf(value):
        if not isinstance(value, array_types):
            return f"{type(value).__name__} {value}"
        array = np.asarray(value)
        data = array.tolist() if array.size < 9 else zlib.crc32(array.tobytes())
        return f"{array.dtype}{list(array.shape)} {data}"

    return str(jax.tree.map(leaf, tree))


class Host:
    """A program under one `jit`, and the callbacks that it is given.

    With `is_watched`, an effect notes the arguments of each pure callback, which XLA may drop.
    """

    def __init__(self, text, is_eqsat, is_watched=False):
        self.is_eqsat, self.is_watched, self.lock = is_eqsat, is_watched, Lock()
        helpers = [mod, total, sign, scan, while_loop, custom_vjp, custom_jvp, lax.stop_gradient]
        helpers += [self.jit, self.pure, self.io, self.debug, self.show]
        self.names = {each.__name__: each for each in helpers}
        self.names |= {"jax": jax, "jnp": jnp, "np": np, "lax": lax, "CPU": eqsat.jax.CPU}
        exec(text, self.names)

    def jit(self, function):
        fast = partial(eqsat.jax.jit, **self.names["options"])
        return (fast if self.is_eqsat else jax.jit)(function)

    def run(self, arguments, failing=None):
        """In a new thread, since a failure spoils the tokens of ordered effects in its own."""
        self.events, self.counts, self.failing = [], Counter(), failing

        def call():
            try:
                return described(self.names["main"](*map(jnp.float32, arguments)))
            finally:
                jax.effects_barrier()

        with redirect_stdout(self), ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(call)
            error = outcome.exception()
        return Run(None if error else outcome.result(), error, self.events)

    def note(self, event):
        """An answer. Only that of ordered I/O has state, since XLA itself reorders the rest."""
        with self.lock:
            self.events.append(event)
            self.counts[event.kind] += 1
            state = self.counts[event.kind] * (event.kind == "ordered io")
            if event == self.failing:
                raise OSError(FAILURE)
            return zlib.crc32(f"{event} {state}".encode()) % 17

    def callback(self, kind, site, result=None):
        takes_numpy = self.is_eqsat and self.names["options"].get("numpy_arguments")
        types = (jax.Array, np.ndarray) if takes_numpy else jax.Array
        return lambda *xs: RESULTS[result](self.note(Event(kind, site, described(xs, types))))

    def pure(self, site, result, *operands):
        function = self.callback("pure", site, result)
        if self.is_watched:
            jax.debug.callback(function, *jax.tree.map(jnp.asarray, operands))
        shapes = RESULTS[result](0)
        return total(jax.pure_callback(function, shapes, *operands, vmap_method="sequential"))

    def io(self, site, ordered, result, *operands):
        function = self.callback("ordered " * ordered + "io", site, result)
        answer = io_callback(function, RESULTS[result](0), *operands, ordered=ordered)
        return result and total(answer)

    def debug(self, site, ordered, *operands):
        function = self.callback("ordered " * ordered + "debug", site)
        jax.debug.callback(function, *operands, ordered=ordered)

    def show(self, site, ordered, fields, *operands, **named):
        text = f"{'ordered ' * ordered}debug:{site}:{fields}"
        jax.debug.print(text, *operands, ordered=ordered, **named)

    def write(self, line):
        kind, site, text = line.split(":", 2)
        self.note(Event(kind, int(site), text))


def judge(text):
    """What became of the program: "agreed", "no callback ran" or "refused" by both."""
    original, fast = Host(text, is_eqsat=False), Host(text, is_eqsat=True)
    verdict = "no callback ran"
    for arguments in original.names["arguments"]:
        expected, found = original.run(arguments), fast.run(arguments)
        if expected.error:
            assert type(found.error) is type(expected.error), (expected.error, found.error)
            return "refused"
        if found.error:
            raise found.error
        assert found.results == expected.results
        for kind in ORDERED:
            assert found.of(kind) == expected.of(kind)
        for kind in ("io", "debug"):
            assert Counter(found.of(kind)) == Counter(expected.of(kind))
        if extra := set(found.of("pure")) - set(expected.events):
            watched = Host(text, is_eqsat=False, is_watched=True).run(arguments)
            assert not extra - set(watched.events), "a pure callback got new arguments"
        if shared := sorted(set(found.events) & set(expected.events)):
            verdict = "agreed"
            failing = shared[original.names["failing"] % len(shared)]
            _judge_failure(fast.run(arguments, failing), expected, failing)
    return verdict


def _judge_failure(found, whole, failing):
    assert FAILURE in str(found.error), failing
    for kind in ORDERED:
        ran, planned = found.of(kind), whole.of(kind)
        count = planned.index(failing) + 1 if kind == failing.kind else len(ran)
        assert ran == planned[:count], failing
