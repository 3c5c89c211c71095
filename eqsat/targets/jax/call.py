"""The primitive that holds a function with callbacks until it is lowered.

JAX differentiates and batches it as any call. What is planned is the outcome of all that, so each
transformation has the meaning that it has under `jax.jit`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend import core, linear_util
from jax.interpreters import ad, mlir
from jax.interpreters import partial_eval as pe

from eqsat.targets.jax.jaxprs import JIT, opened
from eqsat.targets.jax.planning import JitOptions, obstacle, planned
from eqsat.targets.jax.writing import run


def call(function: Callable[[], Sequence[Any]], options: JitOptions) -> Sequence[Any]:
    """`function()`, inside the primitive if that can do it any good."""
    jaxpr, operands = opened(jax.make_jaxpr(function)())
    jaxpr = _taking_constants(jaxpr)
    if obstacle(jaxpr):
        return list(jax.core.eval_jaxpr(jaxpr, (), *operands))
    return list(_bind(jaxpr, operands, options))


def _lower(ctx: Any, *operands: Any, call_jaxpr: Any, options: JitOptions, **_: Any) -> Any:
    is_partitioned = isinstance(ctx.module_context.axis_context, mlir.SPMDAxisContext)
    if is_partitioned or obstacle(call_jaxpr):
        function = partial(jax.core.eval_jaxpr, *opened(call_jaxpr))
    else:
        function = partial(run, planned(call_jaxpr, options)[1].result.program)
    return mlir.lower_fun(lambda *arguments: function(*arguments))(ctx, *operands)


def _transpose(params: Any, jaxpr: Any, operands: Any, cotangents: Any, _: Any) -> list[Any]:
    """Zeros stay symbolic in both directions, since a real one times infinity is NaN."""
    operands = list(operands)
    linear = [i for i, each in enumerate(operands) if ad.is_undefined_primal(each)]
    given = [i for i, each in enumerate(cotangents) if type(each) is not ad.Zero]

    def forward(*tangents: Any) -> list[Any]:
        new = dict(zip(linear, tangents, strict=True))
        # Staged as one equation. Traced through, `remat` would run its effects once more.
        results = core.find_top_trace(tangents).default_process_primitive(
            core.primitives.closed_call_p,
            [new.get(*pair) for pair in enumerate(operands)],
            {"call_jaxpr": core.ClosedJaxpr(jaxpr, ())},
        )
        return [results[i] for i in given]

    def backward() -> Any:
        transposed = jax.linear_transpose(forward, *[operands[i].aval for i in linear])
        return transposed([cotangents[i] for i in given])

    reverse, values = opened(jax.make_jaxpr(backward)())
    zeros = {
        eqn.outvars[0]
        for eqn in reverse.eqns
        if eqn.primitive.name == "broadcast_in_dim" and _is_zero(eqn.invars[0])
    }
    results = _bind(_taking_constants(reverse), values, params["options"])
    found = {
        index: result
        for index, result, atom in zip(linear, results, reverse.outvars, strict=True)
        if not (_is_zero(atom) if isinstance(atom, core.Literal) else atom in zeros)
    }
    return [found.get(index) for index in range(len(operands))]


def _is_zero(atom: Any) -> bool:
    return isinstance(atom, core.Literal) and not np.any(atom.val)


if hasattr(core, "create_call_primitive"):
    _JIT = core.create_call_primitive(JIT)

    def _taking_constants(jaxpr: Any) -> Any:
        return pe.convert_constvars_jaxpr(jaxpr)

    def _bind(jaxpr: Any, operands: Sequence[Any], options: JitOptions) -> Any:
        return _JIT.bind(*operands, call_jaxpr=jaxpr, options=options)

else:
    # JAX 0.10 gives a call primitive a function, and has no rules to lend but these.
    _JIT = core.CallPrimitive(JIT)
    _JIT.def_impl(core.call_impl)
    ad.primitive_transposes[_JIT] = _transpose
    for _table in (pe.dce_rules, pe.partial_eval_jaxpr_custom_rules):
        _table[_JIT] = _table[core.primitives.call_p]

    def _taking_constants(jaxpr: Any) -> Any:
        info = jaxpr.debug_info.with_unknown_names()
        return jaxpr.replace(
            constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars], debug_info=info
        )

    def _bind(jaxpr: Any, operands: Sequence[Any], options: JitOptions) -> Any:
        function = partial(jax.core.eval_jaxpr, jaxpr, ())
        wrapped = linear_util.wrap_init(function, debug_info=jaxpr.debug_info)
        return _JIT.bind(*operands, subfuns=(wrapped,), options=options)


mlir.register_lowering(_JIT, _lower, cacheable=False)
