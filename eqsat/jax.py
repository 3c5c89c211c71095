"""`jax.jit` with fewer host calls. docs/jax.md is the guide."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

try:
    import jax
except ModuleNotFoundError as error:
    error.add_note("eqsat.jax needs the extra: pip install 'eqsat[jax]'")
    raise

from eqsat.api import rule_options
from eqsat.partition.cost import CostModel
from eqsat.targets.jax.call import call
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
    decorate = functools.partial(_jit, options, jit_options)
    return decorate if fun is None else decorate(fun)


def _jit(options: JitOptions, jit_options: dict[str, Any], fun: Callable[..., Any]) -> Any:
    if not callable(fun):
        raise TypeError(f"Expected a callable value, got {fun!r}")

    @functools.wraps(fun)
    def staged(*args: Any, **kwargs: Any) -> Any:
        if jax.config.jax_disable_jit:
            return fun(*args, **kwargs)
        trees = []

        def flat() -> Sequence[Any]:
            leaves, tree = jax.tree.flatten(fun(*args, **kwargs))
            trees.append(tree)
            return list(leaves)

        leaves = call(flat, options)
        return jax.tree.unflatten(trees[0], leaves)

    fast = jax.jit(staged, **jit_options)

    def report(*args: Any, **kwargs: Any) -> Report:
        """The host calls for these arguments, which may be `jax.ShapeDtypeStruct`s."""
        from eqsat.report.callbacks import Report

        name = getattr(fun, "__name__", type(fun).__name__)
        return Report(name, jax.jit(staged, **jit_options).trace(*args, **kwargs).jaxpr, options)

    fast.report = report
    return fast
