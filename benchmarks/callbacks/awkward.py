"""Programs on which moving callbacks gains little, or could lose. Each returns (f, args)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from programs import LOG, rand


def note(*values):
    LOG.append(tuple(float(np.asarray(each).sum()) for each in values))


def rare_progress():
    """A light loop that reports ten times."""

    def f(x):
        def trip(i, x):
            lax.cond(i % 10_000 == 0, lambda: jax.debug.callback(note, i), lambda: None)
            return x * 0.999 + 1

        return lax.fori_loop(0, 100_000, trip, x)

    return f, (rand(0, 16),)


def silent_alarm():
    """A branch that would log a kilobyte, and is never taken."""

    def f(x):
        def trip(_, x):
            lax.cond(x[0] > 1e9, lambda: jax.debug.callback(note, x), lambda: None)
            return jnp.sin(x)

        return lax.fori_loop(0, 10_000, trip, x)

    return f, (rand(0, 256),)


def silent_counter():
    """The same, with one number."""

    def f(x):
        def trip(i, x):
            lax.cond(x[0] > 1e9, lambda: jax.debug.callback(note, i), lambda: None)
            return x * 0.999 + 1

        return lax.fori_loop(0, 10_000, trip, x)

    return f, (rand(0, 16),)


def short_while():
    """Two trips, with buffers for many more."""

    def f(x, n):
        return lax.fori_loop(0, n, lambda _, x: jax.debug.callback(note, x) or x + 1, x)

    return f, (rand(0, 256), 2)


def large_logs():
    def f(x):
        return lax.fori_loop(0, 32, lambda _, x: jax.debug.callback(note, x) or x + 1, x)

    return f, (rand(0, 256, 256),)


def one_callback():
    return lambda x: jax.pure_callback(np.sqrt, x, x * x) + 1, (rand(0, 64),)


def logged_environment():
    """An answer is needed on each trip, and what follows from it is logged."""

    def f(x):
        def trip(_, x):
            x = jnp.tanh(io_callback(np.cos, x, x, ordered=True))
            jax.debug.callback(note, x.sum(), ordered=True)
            return x

        return lax.fori_loop(0, 64, trip, x)

    return f, (rand(0, 64),)


def invariant_in_while():
    """XLA hoists this one itself."""

    def f(x, n):
        return lax.fori_loop(0, n, lambda _, y: y + jax.pure_callback(np.abs, x, x), x)

    return f, (rand(0, 64), 100)


ALL = [
    rare_progress,
    silent_alarm,
    silent_counter,
    short_while,
    large_logs,
    one_callback,
    logged_environment,
    invariant_in_while,
]
