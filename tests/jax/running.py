"""Running a function under both jits."""

import contextlib
import functools
import io

import jax
import numpy as np
from jax.experimental import io_callback

import eqsat.jax

LOG = []


def log(name, *values, ordered=True):
    jax.debug.callback(lambda *xs: _note(name, xs), *values, ordered=ordered)


def ask(x, name="ask"):
    """An ordered effect with a result."""
    return io_callback(lambda x: _note(name, [x]) or np.asarray(x) + 1, x, x, ordered=True)


def square(x, **options):
    return jax.pure_callback(lambda x: np.square(np.asarray(x)), x, x, **options)


def _note(name, values):
    LOG.append((name, *[np.asarray(each).tolist() for each in values]))


def observed(function, *args, **kwargs):
    """The results, the printed text and the log."""
    LOG.clear()
    with contextlib.redirect_stdout(io.StringIO()) as text:
        results = jax.block_until_ready(function(*args, **kwargs))
        jax.effects_barrier()
    leaves, tree = jax.tree.flatten(results)
    arrays = [(each.dtype, each.weak_type, np.asarray(each).tolist()) for each in leaves]
    return (tree, arrays), text.getvalue(), list(LOG)


def agreeing(function, *args, **options):
    """eqsat's function, which has run once and done what JAX's does."""
    fast = eqsat.jax.jit(functools.partial(function), **options)
    assert observed(fast, *args) == observed(jax.jit(function), *args)
    return fast
