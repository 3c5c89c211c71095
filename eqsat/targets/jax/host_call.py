"""The primitive for one host call. It takes any mix of effects, and passes NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.extend import core
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from eqsat.targets.jax.arrays import spec_of

_HOST_CALL = core.Primitive("eqsat_host_call")
_HOST_CALL.multiple_results = True
_HOST_CALL.def_effectful_abstract_eval(lambda *_, function, outcome: outcome)

_TOKEN, _ = lax.create_token_p.abstract_eval()

Function = Callable[..., Sequence[Any]]


def host_call(
    function: Function, operands: Sequence[Any], types: Sequence[str], effects: frozenset[Any]
) -> list[Any]:
    """The results, which have these types. The call keeps its place among each ordered effect."""
    avals = tuple([jax.core.ShapedArray(*spec_of(type)) for type in types])
    # JAX caches by these parameters, and lets go of a function only if it is one by itself.
    return list(_HOST_CALL.bind(*operands, function=function, outcome=(avals, effects)))


def _lower(ctx: Any, *operands: Any, function: Function, outcome: Any) -> Any:
    avals, effects = outcome
    if getattr(ctx.module_context.axis_context, "num_devices", 0) != 1:
        return mlir.lower_fun(partial(_on_first_device, function, avals, effects))(ctx, *operands)
    ordered = [each for each in ctx.tokens_in.effects() if each in effects]
    first, *others = [ctx.tokens_in.get(each) for each in ordered] or [None]
    if others and "tpu" in ctx.module_context.platforms:
        first, others = stablehlo.after_all([first, *others]), []
    # XLA's CPU runtime orders calls by their buffers, so a second token passes through too.
    count, extra = len(operands), [_TOKEN] * len(others)
    results, first, _ = mlir.emit_python_callback(
        ctx.replace(avals_in=[*ctx.avals_in, *extra], avals_out=[*ctx.avals_out, *extra]),
        (lambda *arrays: function(*arrays[:count])) if others else function,
        first,
        [*operands, *others],
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=bool(effects),
        returns_token=bool(effects),
    )
    results = list(results)
    tokens = dict.fromkeys(ordered, first)
    tokens.update({each: results.pop() for each, _ in zip(reversed(ordered), others, strict=False)})
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet(tokens)))
    return results


def _on_first_device(function: Function, avals: Any, effects: Any, *operands: Any) -> Any:
    """JAX's own callbacks know how to gather sharded operands. Only I/O can be ordered there."""

    def run(*arrays: Any) -> Sequence[Any]:
        return function(*map(np.asarray, arrays))

    names = set(map(str, effects))
    if not names:
        return jax.pure_callback(run, avals, *operands)
    if not avals and names == {"Debug"}:
        return jax.debug.callback(run, *operands) or ()
    return io_callback(run, avals, *operands, ordered="OrderedIO" in names)


mlir.register_lowering(_HOST_CALL, _lower, cacheable=False)
