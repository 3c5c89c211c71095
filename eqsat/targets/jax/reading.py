"""From a jaxpr to IR. Only what holds a callback is opened: a call is inlined, a scan is a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core, source_info_util

from eqsat.ir import types
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.targets.jax.arrays import type_of, zeros
from eqsat.targets.jax.callbacks import callback_of, obstacle
from eqsat.targets.jax.jaxprs import CALLBACKS, JIT, Survey, callee, opened, scan_counts
from eqsat.targets.jax.program import CASE, WHILE, YIELD, Origin, Program

_INDEX = "tensor<i32>"


def read(jaxpr: Any, numpy_arguments: bool, left: str = "") -> tuple[Program, Module]:
    """A module of one function. With `left`, every callback stays as it is for that reason."""
    reader = _Reader(numpy_arguments, left)
    arguments = [Value(type_of(v.aval)) for v in opened(jaxpr)[0].invars]
    results = reader.inline(jaxpr, arguments)
    arguments += reader.constants
    type = types.function_type([v.type for v in arguments], [v.type for v in results])
    body = Block(arguments, [*reader.ops, Operation("func.return", results)])
    attributes = {"sym_name": '"main"', "function_type": type}
    function = Operation("func.func", [], [], attributes, [Region([body])])
    whole = Operation("builtin.module", regions=[Region([Block([], [function])])])
    return reader.program, Module(whole, reader.program)


def _bind(eqn: Any, *operands: Any) -> Sequence[Any]:
    names = source_info_util.current_name_stack() + eqn.source_info.name_stack
    with source_info_util.user_context(eqn.source_info.traceback, name_stack=names):  # noqa: SIM117
        with eqn.ctx.manager:
            results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(results) if eqn.primitive.multiple_results else [results]


class _Reader:
    def __init__(self, numpy_arguments: bool, left: str) -> None:
        self.program = Program()
        self.ops: list[Operation] = []
        self.constants: list[Value] = []
        self._survey = Survey()
        self._within: tuple[Any, ...] = ()
        self._numpy_arguments, self._left = numpy_arguments, left

    def inline(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = opened(closed)
        values = {
            v: self._constant(c, v.aval) for v, c in zip(jaxpr.constvars, constants, strict=True)
        }
        values.update(zip(jaxpr.invars, arguments, strict=True))

        def find(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return self._constant(atom.val, atom.aval) if is_literal else values[atom]

        outer = self._within
        for eqn in jaxpr.eqns:
            self._within = (eqn, *outer)
            results = self._equation(eqn, list(map(find, eqn.invars)))
            values.update(zip(eqn.outvars, results, strict=True))
        self._within = outer
        return list(map(find, jaxpr.outvars))

    def _constant(self, value: Any, aval: Any) -> Value:
        self.program.constants.append(value)
        self.constants.append(Value(type_of(aval)))
        return self.constants[-1]

    def _add(
        self,
        name: str,
        origin: Origin,
        operands: Sequence[Value],
        result_types: Sequence[str],
        blocks: Sequence[Block] = (),
        **attributes: str,
    ) -> list[Value]:
        results, regions = list(map(Value, result_types)), [Region([each]) for each in blocks]
        offset = len(self.program.origins)
        self.program.origins.append(origin._replace(within=self._within))
        self.ops.append(Operation(name, operands, results, attributes, regions, offset))
        return results

    def _step(
        self, eqn: Any, name: str, run: Callable[..., Any], type: str, *operands: Value
    ) -> Value:
        """An op that a scan implies."""
        return self._add(f"jax.{name}", Origin(eqn, lambda *xs: [run(*xs)]), operands, [type])[0]

    def _block(self, arguments: Sequence[Value], fill: Callable[[], Sequence[Value]]) -> Block:
        outer, self.ops = self.ops, []
        end = Operation(YIELD, fill())
        block, self.ops = Block(arguments, [*self.ops, end]), outer
        return block

    def _equation(self, eqn: Any, operands: list[Value]) -> list[Value]:
        name, result_types = eqn.primitive.name, [type_of(v.aval) for v in eqn.outvars]
        origin = Origin(eqn, partial(_bind, eqn), 0, frozenset(eqn.effects))
        if not self._survey.has_callback(eqn):
            left = "eqsat does not know its effect" * bool(eqn.effects)
            origin = origin._replace(work=self._survey.work(eqn), left=left)
        elif left := self._left or _obstacle(eqn):
            hidden = list(self._survey.callbacks(eqn))
            origin = origin._replace(work=self._survey.work(eqn), left=left, hidden=hidden)
        elif name in CALLBACKS:
            origin = origin._replace(callback=callback_of(eqn, self._numpy_arguments))
        elif name == "cond":
            fills = [partial(self.inline, each, operands[1:]) for each in eqn.params["branches"]]
            blocks = [self._block([], fill) for fill in fills]
            return self._add(CASE, origin, operands[:1], result_types, blocks)
        else:
            return {"scan": self._scan, "while": self._while}.get(name, self._call)(eqn, operands)
        return self._add(f"jax.{name}", origin, operands, result_types)

    def _call(self, eqn: Any, operands: list[Value]) -> list[Value]:
        if eqn.params.get("differentiated"):
            # Without this barrier, XLA would keep what `remat` wants computed again.
            flags = np.broadcast_to(eqn.params["prevent_cse"], len(operands))
            held = [value for value, flag in zip(operands, flags, strict=True) if flag]
            origin = Origin(eqn, lambda *values: lax.optimization_barrier(values))
            passed = iter(self._add("jax.barrier", origin, held, [v.type for v in held]))
            operands = [next(passed) if f else v for v, f in zip(operands, flags, strict=True)]
        outer = self._numpy_arguments
        if eqn.primitive.name == JIT:
            self._numpy_arguments = eqn.params["options"].numpy_arguments
        results = self.inline(callee(eqn), operands)
        self._numpy_arguments = outer
        return results

    def _while(self, eqn: Any, operands: list[Value]) -> list[Value]:
        params = eqn.params
        first = params["cond_nconsts"]
        second = first + params["body_nconsts"]
        return self._loop(
            eqn,
            operands[second:],
            lambda state: self.inline(params["cond_jaxpr"], [*operands[:first], *state]),
            lambda state: self.inline(params["body_jaxpr"], [*operands[first:second], *state]),
        )

    def _scan(self, eqn: Any, operands: list[Value]) -> list[Value]:
        """The loop carries a counter, then the scan's own state, then the stacked results."""
        first, carried = scan_counts(eqn)
        length, body = eqn.params["length"], eqn.params["jaxpr"]
        step, last = partial(self._step, eqn), np.int32(length - 1)
        rows = opened(body)[0].invars[first + carried :]
        stacks = [
            step("allocate", partial(zeros, v.aval.shape, v.aval.dtype), type_of(v.aval))
            for v in eqn.outvars[carried:]
        ]

        def trip(state: Sequence[Value]) -> list[Value]:
            index = count = state[0]
            if eqn.params["reverse"]:
                index = step("reverse_index", partial(lax.sub, last), _INDEX, count)
            inputs = zip(rows, operands[first + carried :], strict=True)
            taken = [step("read_row", read_row, type_of(v.aval), xs, index) for v, xs in inputs]
            results = self.inline(body, [*operands[:first], *state[1 : 1 + carried], *taken])
            outputs = zip(state[1 + carried :], results[carried:], strict=True)
            written = [step("write_row", write_row, ys.type, ys, index, y) for ys, y in outputs]
            count = step("count", partial(lax.add, np.int32(1)), _INDEX, count)
            return [count, *results[:carried], *written]

        def test(state: Sequence[Value]) -> list[Value]:
            return [step("has_trips", partial(lax.ge, last), "tensor<i1>", state[0])]

        zero = self._constant(np.int32(0), jax.core.ShapedArray((), np.int32))
        start = [zero, *operands[first : first + carried], *stacks]
        return self._loop(eqn, start, test, trip, _trips=f"{length} : i64")[1:]

    def _loop(
        self,
        eqn: Any,
        start: Sequence[Value],
        test: Callable[[Sequence[Value]], Sequence[Value]],
        trip: Callable[[Sequence[Value]], Sequence[Value]],
        **attributes: str,
    ) -> list[Value]:
        state_types, blocks = [value.type for value in start], []
        for fill in (test, trip):
            state = list(map(Value, state_types))
            blocks.append(self._block(state, partial(fill, state)))
        return self._add(WHILE, Origin(eqn), start, state_types, blocks, **attributes)


def read_row(stack: Any, index: Any) -> Any:
    return lax.dynamic_index_in_dim(stack, index, keepdims=False, allow_negative_indices=False)


def write_row(stack: Any, index: Any, row: Any) -> Any:
    return lax.dynamic_update_index_in_dim(stack, row, index, 0, allow_negative_indices=False)


def _obstacle(eqn: Any) -> str:
    """Why an equation with callbacks must stay as it is, if it must."""
    name, params = eqn.primitive.name, eqn.params
    if name in CALLBACKS:
        return obstacle(eqn)
    if name == "scan":
        if not 0 < params["length"] < 2**31:
            return "its length is out of range"
        has_float0 = any(v.aval.dtype == jax.dtypes.float0 for v in (*eqn.invars, *eqn.outvars))
        return "it has tangents of integers" * has_float0
    if name == "while":
        return "`vmap` has batched its condition" * bool(params["cond_jaxpr"].out_avals[0].shape)
    if name == "cond":
        return "it picks a branch by platform" * (params.get("branches_platforms") is not None)
    if callee(eqn) is not None:
        return ""
    return "it has its own shardings or options" if name == "jit" else "eqsat does not look into it"
