"""Kernels that a user writes in Python, for ops that the interpreter does not know."""

from __future__ import annotations

import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from eqsat.files import read_text
from eqsat.ir.attributes import as_array, as_bool, as_int, as_integers, as_string
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location, error_at
from eqsat.ops.table import BUILT_IN_OPS, OpTable
from eqsat.semantics import tensors
from eqsat.semantics.kernels import INTERPRETED
from eqsat.semantics.program import is_forwarding
from eqsat.semantics.results import BadKernel
from eqsat.semantics.tensors import Array
from eqsat.semantics.terms import Head

Function = Callable[..., Any]

_EXAMPLE = 'write KERNELS = {"tf.Cbrt": numpy.cbrt}'
_FLOAT = re.compile(r"(-?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?|0x[0-9A-Fa-f]+(?= : b?f))(?: : (\w+))?")


def with_kernels(
    kernels: Mapping[str, Function] | str | os.PathLike[str], ops: OpTable = BUILT_IN_OPS
) -> OpTable:
    """The op table with more kernels: these, by op name, or the `KERNELS` of a Python file.

    A kernel takes the operands as NumPy arrays, and the attributes that it names as keywords. It
    returns the result, or a tuple of them, and raises `ValueError` where the op would fail.
    """
    file = None
    if not isinstance(kernels, Mapping):
        file = _File(os.fspath(kernels), read_text(os.fspath(kernels)))
        kernels = _run(file)
    declared, added = dict(ops.declared), dict(ops.kernels)
    for name, function in kernels.items():
        if fault := _fault(name, function, ops):
            raise error_at(Location(file.path if file else "<kernels>"), *fault)
        if ops[name].effect_class != "pure":
            declared[name] = ops[name]._replace(effect_class="pure")
        added[name] = UserKernel(name, file or function)
    return OpTable(declared, added)


def _fault(name: object, function: object, ops: OpTable) -> tuple[str, str] | None:
    if not (isinstance(name, str) and "." in name and callable(function)):
        return f"the entry {name!r} must map an op's full name to a function", _EXAMPLE
    if name in INTERPRETED or is_forwarding(name):
        return f"'{name}' has a kernel already", "leave it out"
    info = ops[name]
    if info.effect_class != "pure" and (info.stateful or info.effect_class != "unknown"):
        return f"'{name}' has effects, so no function of its operands gives its results", ""
    return None


class _File(NamedTuple):
    path: str
    text: str


@dataclass(frozen=True)
class UserKernel:
    """One from a file holds the file's text, so it can go to another process or into a digest."""

    name: str
    source: _File | Function

    def __call__(self, head: Head, *operands: Array) -> Array:
        source = self.source
        function = _run(source)[self.name] if isinstance(source, _File) else source
        named = _keywords(function)
        given = (each for each in head.attributes if each[0] != "results")
        keywords = {key: _value(text) for key, text in given if named is None or key in named}
        try:
            result = function(*[each.copy() for each in operands], **keywords)
        except ValueError:
            raise
        except (Exception, SystemExit) as error:
            raise self._error(function, f"raised {type(error).__name__}: {error}") from error
        count = head.integer("results") or 1
        results = result if isinstance(result, tuple | list) and count > 1 else [result]
        if len(results) != count:
            raise self._error(function, f"must return a tuple of {count} results")
        array = np.asarray(results[head.index])
        if array.dtype.kind not in "biuf":
            raise self._error(function, f"returned {results[head.index]!r:.40}, and not numbers")
        return array

    def _error(self, function: Function, message: str) -> BadKernel:
        code = getattr(function, "__code__", None)
        path = self.source.path if isinstance(self.source, _File) else "<kernels>"
        at = Location(code.co_filename, code.co_firstlineno, 1) if code else Location(path)
        help = "a kernel returns arrays, or raises ValueError where its op would fail"
        return BadKernel([Diagnostic(at, f"the kernel of {self.name} {message}", help=help)])


@cache
def _run(file: _File) -> Mapping[str, Function]:
    """Runs a file once in each process. Raises `EqsatError`."""
    module = ModuleType(f"eqsat_kernels_{tensors.code_of(file):x}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure(file, error) from error
    kernels = getattr(module, "KERNELS", None)
    if not isinstance(kernels, Mapping):
        raise error_at(Location(file.path), "the file defines no dictionary KERNELS", _EXAMPLE)
    return kernels


def _failure(file: _File, error: BaseException) -> EqsatError:
    if isinstance(error, SyntaxError) and error.filename == file.path:
        return error_at(Location(file.path, error.lineno or 1, error.offset or 1), error.msg)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno or 1 for frame in frames if frame.filename == file.path]
    at = Location(file.path, lines[-1] if lines else 1, 1)
    return error_at(at, f"{type(error).__name__}: {error}")


@cache
def _keywords(function: Function) -> set[str] | None:
    """The attributes that a function takes. `None` if it takes any."""
    with suppress(ValueError, TypeError):
        if not isinstance(function, np.ufunc):
            parameters = inspect.signature(function).parameters.values()
            if any(each.kind is each.VAR_KEYWORD for each in parameters):
                return None
            return {each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY}
    return set()


def _value(text: str) -> Any:
    """An attribute as a Python value. One of another kind stays as its MLIR text."""
    if (items := as_array(text)) is not None:
        return list(map(_value, items))
    if number := _FLOAT.fullmatch(text):
        return tensors.constant(f"dense<{number[1]}> : tensor<{number[2] or 'f64'}>", "").item()
    with suppress(ValueError):
        return tensors.constant(text, "")
    found = (read(text) for read in (as_bool, as_int, as_string, as_integers))
    return next((each for each in found if each is not None), text)
