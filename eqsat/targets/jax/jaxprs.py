"""What eqsat knows of JAX's primitives, whose parameters differ from one release to the next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from jax.extend import core

CALLBACKS = ("pure_callback", "io_callback", "debug_callback", "debug_print")
JIT = "eqsat_jit"
"""The primitive that holds a function until it is lowered."""

_CALLS = (JIT, "call", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call")
_READS_LITTLE = ("dynamic_slice", "gather", "slice")
_FACTORS = ("cholesky", "eig", "eigh", "lu", "qr", "geqrf", "svd", "triangular_solve")
_PER_ELEMENT = 10
"""Touching an element takes about as long as so many FLOPs of a matrix product."""


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """The jaxpr itself, and its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def callee(eqn: Any) -> Any | None:
    """The jaxpr of an equation that, once nothing differentiates it, only calls that jaxpr."""
    name, params = eqn.primitive.name, eqn.params
    if name == "jit":
        shardings = (*params["in_shardings"], *params["out_shardings"])
        layouts = (*params["in_layouts"], *params["out_layouts"])
        is_placed = any(type(each).__name__ != "UnspecifiedValue" for each in shardings)
        is_special = any(each is not None for each in layouts) or params["compiler_options_kvs"]
        return None if is_placed or is_special else params["jaxpr"]
    return params["jaxpr"] if name == "remat2" else params["call_jaxpr"] if name in _CALLS else None


def scan_counts(eqn: Any) -> tuple[int, int]:
    """How many of its operands are constants, and how many are carried."""
    if "ft_in" not in eqn.params:
        return eqn.params["num_consts"], eqn.params["num_carry"]
    constants, carried, _ = eqn.params["ft_in"].unpack()
    return len(constants), len(carried)


class Hidden(NamedTuple):
    """A callback inside an equation that stays as it is."""

    eqn: Any
    runs: float
    """For each run of that equation, if every `while` took one trip."""
    whiles: int


class Survey:
    """Facts about equations. Many of them share one jaxpr, which is read once."""

    def __init__(self) -> None:
        self._calls: dict[Any, bool] = {}
        self._work: dict[Any, float] = {}

    def has_callback(self, eqn: Any) -> bool:
        for inner in core.jaxprs_in_params(eqn.params):
            if inner not in self._calls:
                self._calls[inner] = any(map(self.has_callback, inner.eqns))
            if self._calls[inner]:
                return True
        return eqn.primitive.name in CALLBACKS

    def callbacks(self, eqn: Any, runs: float = 1, whiles: int = 0) -> Iterator[Hidden]:
        name = eqn.primitive.name
        if name in CALLBACKS:
            yield Hidden(eqn, runs, whiles)
        elif self.has_callback(eqn):
            inner = list(core.jaxprs_in_params(eqn.params))
            runs *= _known(eqn.params["length"]) if name == "scan" else 1
            runs /= len(inner) if name == "cond" else 1
            for each in [each for jaxpr in inner for each in jaxpr.eqns]:
                yield from self.callbacks(each, runs, whiles + (name == "while"))

    def work(self, eqn: Any) -> float:
        """A rough count of FLOPs. There is no telling for a `while` or for foreign code."""
        name, params = eqn.primitive.name, eqn.params
        if name in ("while", "ffi_call", "buffer_callback"):
            return math.inf
        if inner := list(core.jaxprs_in_params(params)):
            for each in inner:
                if each not in self._work:
                    self._work[each] = sum(map(self.work, each.eqns))
            if name == "scan":
                length = _known(params["length"])
                return self._work[inner[0]] * length if length else 0
            if name == "cond" or callee(eqn) is not None:
                return max([self._work[each] for each in inner])
        return _own_work(eqn) + sum([self._work[each] for each in inner])


def _own_work(eqn: Any) -> float:
    name = eqn.primitive.name
    operands, results = ([_size(v.aval) for v in each] for each in (eqn.invars, eqn.outvars))
    if name == "dot_general":
        (summed, _), _ = eqn.params["dimension_numbers"]
        shape = eqn.invars[0].aval.shape
        return 2.0 * results[0] * math.prod([_known(shape[axis]) for axis in summed])
    if name == "conv_general_dilated":
        channels = eqn.invars[1].aval.shape[eqn.params["dimension_numbers"].rhs_spec[0]]
        return 2.0 * results[0] * operands[1] / max(_known(channels), 1)
    if name in _FACTORS:
        return _PER_ELEMENT * operands[0] * _known(eqn.invars[0].aval.shape[-1])
    if name in ("sort", "fft"):
        return _PER_ELEMENT * sum(operands) * math.log2(max(operands[0], 2))
    if name == "dynamic_update_slice" or name.startswith("scatter"):
        return _PER_ELEMENT * sum(operands[1:])
    return _PER_ELEMENT * max([0, *results, *([] if name in _READS_LITTLE else operands)])


def _size(aval: Any) -> float:
    return math.prod(map(_known, getattr(aval, "shape", ())), start=1.0)


def _known(size: Any) -> float:
    """A symbolic size counts as 1."""
    return float(size) if isinstance(size, Integral) else 1
