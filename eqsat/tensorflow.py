"""XLA for TensorFlow functions that have host ops. docs/tensorflow.md is the guide."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

try:
    import tensorflow  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("eqsat.tensorflow needs the extra: pip install 'eqsat[tensorflow]'")
    raise

from eqsat.targets.tensorflow.export import export
from eqsat.targets.tensorflow.jit import splitting

if TYPE_CHECKING:
    from eqsat.report.calls import Report
    from eqsat.targets.tensorflow.target import Split

__all__ = ["export", "jit", "report"]


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `tf.function(fn, jit_compile=True)`, but `fn` may have host ops, and keeps its checks.

    The result is a `tf.function`, and `options` are those of `tf.function`.
    """
    if options.pop("jit_compile", True) is False:
        raise ValueError("jit always compiles: use tf.function for jit_compile=False")
    return functools.partial(jit, **options) if fn is None else splitting(fn, options, [])


def report(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """How `jit` splits `fn` for these arguments, which may be `tf.TensorSpec`s. Nothing is run."""
    from eqsat.report.calls import Report

    splits: list[Split] = []
    splitting(fn, {}, splits).get_concrete_function(*args, **kwargs)
    return Report(getattr(fn, "__name__", type(fn).__name__), splits[-1])
