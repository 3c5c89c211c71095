"""A callback's equation as a function that the host can run, without JAX's call round it."""

from __future__ import annotations

import copy
import inspect
import logging
import string
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np

from eqsat.targets.jax.arrays import OPAQUE, type_of


class Callback(NamedTuple):
    run: Callable[..., Sequence[Any]]
    takes_numpy: bool


def obstacle(eqn: Any) -> str:
    """Why a callback must stay as it is, if it must."""
    params = eqn.params
    if eqn.primitive.name == "debug_callback" and _is_breakpoint(params["callback"]):
        return "a breakpoint never moves"
    if params.get("sharding") is not None or params.get("partitioned"):
        return "it names the devices that call it"
    if any(type_of(v.aval) == OPAQUE for v in (*eqn.invars, *eqn.outvars)):
        return "eqsat has no type for one of its arrays"
    return ""


def callback_of(eqn: Any, numpy_arguments: bool) -> Callback:
    if eqn.primitive.name == "debug_print":
        return _print(eqn.params, [v.aval for v in eqn.invars])
    return Callback(eqn.params["callback"], numpy_arguments)


def _is_breakpoint(callback: Any) -> bool:
    """`jax.debug.callback` keeps the function that it was given in a closure."""
    cells = inspect.getclosurevars(callback).nonlocals if inspect.isfunction(callback) else {}
    return str(getattr(cells.get("callback"), "__module__", "")).endswith(".debugger.core")


def _print(params: dict[str, Any], avals: Sequence[Any]) -> Callback:
    """NumPy gives the same text, unless a field asks for more than a formatted array."""
    text, tree, record = params["fmt"], params["in_tree"], params["logging_record"]
    static, options = sorted(params["static_args"]), dict(params["np_printoptions"])
    has_fields = params["has_placeholders"]
    positional, named = jax.tree.unflatten(tree, range(tree.num_leaves))
    is_flat = all(type(each) is int for each in (*positional, *named.values()))
    is_narrowed = any(a.dtype != jax.dtypes.canonicalize_dtype(a.dtype) for a in avals)
    takes_numpy = is_flat and not is_narrowed and (not has_fields or _has_plain_fields(text))
    # Setting the options takes longer than printing does, and only `legacy` bears on scalars.
    needs_options = static or options["legacy"] or not takes_numpy or any(a.shape for a in avals)

    def run(*arrays: Any) -> Sequence[Any]:
        leaves = [each[()] for each in arrays] if takes_numpy else list(arrays)
        for index, value in static:
            leaves.insert(index, value)
        args, kwargs = jax.tree.unflatten(tree, leaves)
        if has_fields:
            with np.printoptions(**options) if needs_options else nullcontext():
                line = text.format(*args, **kwargs)
        elif kwargs:
            raise AssertionError("a format without fields takes no keyword arguments")
        else:
            line = " ".join([text, *map(str, args)])
        if record:
            entry = copy.copy(record)
            entry.msg = line
            logging.getLogger(entry.name).handle(entry)
        else:
            sys.stdout.write(line + "\n")
        return ()

    return Callback(run, takes_numpy)


def _has_plain_fields(text: str) -> bool:
    try:
        fields = [each[1:] for each in string.Formatter().parse(text) if each[1] is not None]
    except ValueError:
        return False
    return not any(how or {*".[{"} & {*f"{name}"} or "{" in f"{spec}" for name, spec, how in fields)
