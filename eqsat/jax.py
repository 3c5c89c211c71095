"""`jax.jit` with fewer host calls. docs/jax.md is the guide."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

try:
    import jax
except ModuleNotFoundError as error:
    error.add_note("eqsat.jax needs the extra: pip install 'eqsat[jax]'")
    raise

from eqsat.api import rule_options
from eqsat.partition.cost import CostModel
from eqsat.targets.jax.jit import staged
from eqsat.targets.jax.planning import JitOptions
from eqsat.targets.jax.prices import CPU, calibrate

if TYPE_CHECKING:
    from eqsat.report.callbacks import Report

__all__ = ["CPU", "calibrate", "jit"]


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    numpy_arguments: bool = False,
    cost_model: CostModel = CPU,
    disable_rules: str | Iterable[str] = (),
    **jit_options: Any,
) -> Any:
    """`jax.jit(fun, **jit_options)`, whose callbacks share host calls and leave their loops.

    The result also has `report`, which takes the arguments of `fun` and runs nothing.
    """
    cost_model.validate()
    options = JitOptions(numpy_arguments, cost_model, rule_options((), None, disable_rules))
    jit_options = {k: tuple(v) if isinstance(v, Iterator) else v for k, v in jit_options.items()}
    decorate = functools.partial(_jit, options, jit_options)
    return decorate if fun is None else decorate(fun)


def _jit(options: JitOptions, jit_options: dict[str, Any], fun: Callable[..., Any]) -> Any:
    if not callable(fun):
        raise TypeError(f"Expected a callable value, got {fun!r}")
    stand_in = staged(fun, options, jit_options)
    fast, held = jax.jit(stand_in, **jit_options), stand_in.function()

    def report(*args: Any, **kwargs: Any) -> Report:
        """The host calls for these arguments, which may be `jax.ShapeDtypeStruct`s."""
        from eqsat.report.callbacks import Report

        traced = jax.jit(staged(held, options, jit_options), **jit_options).trace(*args, **kwargs)
        return Report(stand_in.__name__, traced.jaxpr, options)

    for name, value in getattr(fun, "__dict__", {}).items():
        vars(fast).setdefault(name, value)
    fast.report, fast.__wrapped__ = report, fun
    return fast
