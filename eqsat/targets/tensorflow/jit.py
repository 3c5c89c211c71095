"""Tracing a Python function, and putting its split in its place."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from eqsat.targets.tensorflow.reading import read
from eqsat.targets.tensorflow.replay import replay
from eqsat.targets.tensorflow.target import Split, split

_FOR_TRACING = ("autograph", "experimental_autograph_options")


def splitting(fn: Callable[..., Any], options: dict[str, Any], splits: list[Split]) -> Any:
    """A `tf.function` that adds the split of each of its traces to `splits`."""
    tracing = {key: options.pop(key) for key in _FOR_TRACING if key in options}

    @functools.wraps(fn, updated=())
    def step(*args: Any, **kwargs: Any) -> Any:
        def call() -> Any:
            return fn(*args, **kwargs)

        function = _trace(tf.function(call, **tracing))
        splits.append(split(read(function)))
        results = iter(replay(splits[-1]))

        def put(old: Any) -> Any:
            if isinstance(old, tf.TensorArray):
                known = {"element_shape": old.element_shape, "dynamic_size": old.dynamic_size}
                return tf.TensorArray(old.dtype, flow=next(results), **known)
            if old is not None:
                (new := next(results)).set_shape(old.shape)
                return new
            return None

        return tf.nest.map_structure(put, function.structured_outputs, expand_composites=True)

    return tf.function(step, autograph=False, **options)


def _trace(function: Any) -> Any:
    """Inside a compiled function, loops get bounds and gradients take forms that XLA compiles.
    The function itself is not compiled, or its effects would get no control edges."""
    found = []

    def context() -> None:
        found.append(function.get_concrete_function())

    tf.function(context, jit_compile=True, autograph=False).get_concrete_function()
    return found[0]
