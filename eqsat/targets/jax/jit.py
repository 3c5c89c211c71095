"""The function that `jax.jit` is given in place of the user's."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax
from jax.extend import core

from eqsat.targets.jax.call import call
from eqsat.targets.jax.planning import JitOptions

_Function = Callable[..., Any]
_STAGED: weakref.WeakKeyDictionary[_Function, dict[str, Staged]] = weakref.WeakKeyDictionary()
"""JAX's caches go by the function, so jitting one function twice must give JAX one function."""


def staged(function: _Function, options: JitOptions, jit_options: Mapping[str, Any]) -> Staged:
    static = {key: jit_options.get(key) for key in ("static_argnums", "static_argnames")}
    key = repr((options.numpy_arguments, options.model, options.rules, static))
    return _STAGED.setdefault(function, {}).setdefault(key, Staged(function, options, static))


class Staged:
    """Whoever holds this must also hold `function()`."""

    # JAX copies `__dict__` to the jitted function.
    __slots__ = ("__dict__", "__weakref__", "_options", "_static", "function")

    def __init__(self, function: _Function, options: JitOptions, static: Mapping[str, Any]) -> None:
        self.function: Callable[[], Any] = weakref.ref(function)
        self._options, self._static = options, static
        named = function.func if isinstance(function, functools.partial) else function
        self.__name__ = getattr(named, "__name__", type(named).__name__)
        self.__qualname__ = getattr(named, "__qualname__", self.__name__)
        self.__doc__, self.__module__ = function.__doc__, getattr(named, "__module__", __name__)
        self.__annotations__ = getattr(function, "__annotations__", {})
        with suppress(TypeError, ValueError):
            self.__signature__ = inspect.signature(function)

    def __repr__(self) -> str:
        return repr(self.function())

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy holds the function itself, since the original's holder may go."""
        held = self.function()
        slots = {"function": lambda: held, "_options": self._options, "_static": self._static}
        return vars(self), slots

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.function()
        # To find the source of a NaN, JAX calls a jitted function again, with real arrays.
        if jax.config.jax_disable_jit or type(core.find_top_trace(())).__name__ == "EvalTrace":
            return function(*args, **kwargs)
        # This `jit` words JAX's errors in the user's terms. The partial keeps it from caching.
        inner, trees = jax.jit(functools.partial(function), **self._static), []

        def flat() -> Sequence[Any]:
            leaves, tree = jax.tree.flatten(inner(*args, **kwargs))
            trees.append(tree)
            return list(leaves)

        leaves = call(flat, self._options)
        return jax.tree.unflatten(trees[0], leaves)
