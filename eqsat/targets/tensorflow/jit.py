"""Tracing a Python function, and putting its split in its place."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from eqsat.ir.diagnostics import Location, error_at
from eqsat.targets.tensorflow.reading import read
from eqsat.targets.tensorflow.replay import replay
from eqsat.targets.tensorflow.target import Split, split
from eqsat.targets.tensorflow.trace import Frame, users_frame

_FOR_TRACING = ("autograph", "experimental_autograph_options")


def splitting(fn: Callable[..., Any], options: dict[str, Any], splits: list[Split]) -> Any:
    """A `tf.function` that adds the split of each of its traces to `splits`."""
    tracing = {key: options.pop(key) for key in _FOR_TRACING if key in options}

    @functools.wraps(fn, updated=())
    def step(*args: Any, **kwargs: Any) -> Any:
        def call() -> Any:
            return fn(*args, **kwargs)

        if tf.executing_eagerly():
            return call()
        try:
            function = _trace(tf.function(call, **tracing))
        except Exception as error:
            if type(error).__name__ != "UnliftableError":
                raise
            message = "a variable's first value depends on an argument of the function"
            raise error_at(_definition(fn), message, "make it before the first call") from error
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

    # TensorFlow's errors lose their lines in a function whose name is `<lambda>`.
    step.__name__ = step.__name__.strip("<>")
    return tf.function(step, autograph=False, **options)


def _definition(fn: Callable[..., Any]) -> Location:
    code = getattr(inspect.unwrap(fn), "__code__", None)
    frame = code and Frame(code.co_filename, code.co_firstlineno, code.co_name)
    return (frame or users_frame(traceback.extract_stack())).location


def _trace(function: Any) -> Any:
    """Inside a compiled function, loops get bounds and gradients take forms that XLA compiles.
    The function itself is not compiled, or its effects would get no control edges."""
    found = []

    def context() -> None:
        found.append(function.get_concrete_function())

    tf.function(context, jit_compile=True, autograph=False).get_concrete_function()
    return found[0]
