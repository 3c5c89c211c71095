"""The Python function that the host runs for one call."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import jax
import numpy as np

from eqsat.ir.attributes import as_int
from eqsat.ir.core import Operation, Value
from eqsat.partition.schedule import Exchange
from eqsat.targets.jax.arrays import spec_of
from eqsat.targets.jax.callbacks import Callback
from eqsat.targets.jax.program import FOR_ROWS, PACK, UNPACK, WHEN, Program


class _Frame(dict[Value, Any]):
    """The NumPy arrays of one call. Callbacks share them, so none can be written to."""

    def __init__(self, sharding: Any) -> None:
        self._sharding = sharding
        self._arrays: dict[Value, tuple[Any, Any]] = {}

    def array(self, value: Value) -> Any:
        """As a `jax.Array`, which is made once. `jax.device_put` takes over twice as long."""
        data = self[value]
        source, array = self._arrays.get(value, (None, None))
        if source is not data or array.is_deleted():
            with jax.transfer_guard_host_to_device("allow"):
                array = jax.make_array_from_callback(data.shape, self._sharding, lambda _: data)
            self._arrays[value] = data, array
        return array


_Step = Callable[[_Frame], None]


def host_function(program: Program, call: Exchange) -> Callable[..., Sequence[Any]]:
    """From the call's inputs to its outputs, as NumPy arrays."""
    cpu = jax.local_devices(backend="cpu")[0]
    with jax.ensure_compile_time_eval():
        sharding = jax.device_put(np.int32(0), cpu).sharding
    steps = [_step(program, op, is_last=op is call.ops[-1]) for op in call.ops]
    inputs, outputs = call.inputs, call.outputs

    def run(*operands: Any) -> Sequence[Any]:
        frame = _Frame(sharding)
        frame.update(zip(inputs, operands, strict=True))
        with jax.default_device(cpu), _without_mesh():
            try:
                for step in steps:
                    step(frame)
            except BaseException:
                # As JAX does, since nobody may ever wait for this call and see it raise.
                logging.getLogger("jax").exception("a callback failed")
                raise
        return [frame[value] for value in outputs]

    return run


def _without_mesh() -> Any:
    """A call may run on the user's thread, whose mesh is not the host's."""
    if not jax.sharding.get_abstract_mesh().empty:
        with suppress(ValueError):
            return jax.set_mesh(None)
    return nullcontext()


def guard_of(op: Operation) -> tuple[Value, int | None]:
    """The operand of a `host.when`, and the value for which it runs."""
    return op.operands[0], as_int(op.attributes["equals"])


def _step(program: Program, op: Operation, is_last: bool = False) -> _Step:
    if callback := program.origin(op).callback:
        return _callback(callback, op, is_last)
    inner = [_step(program, each) for block in op.blocks for each in block.operations[:-1]]
    return {WHEN: _when, FOR_ROWS: _for_rows, PACK: _pack, UNPACK: _unpack}[op.name](op, inner)


def _callback(callback: Callback, op: Operation, is_last: bool) -> _Step:
    """A NumPy result is copied, since a later callback may write to the array that this gave."""
    function, takes_numpy = callback
    operands, results = op.operands, op.results
    specs = [spec_of(value.type) for value in results]

    def step(frame: _Frame) -> None:
        given = function(*map(frame.__getitem__ if takes_numpy else frame.array, operands))
        if len(given) != len(results):
            counts = f"Expected: {len(results)}, Actual: {len(given)}"
            raise RuntimeError(f"Mismatched number of outputs from callback. {counts}")
        for index, each in enumerate(given):
            array = np.asarray(each) if is_last or isinstance(each, jax.Array) else np.array(each)
            if (array.shape, array.dtype) != specs[index]:
                array = _fitted(array, index, *specs[index])
            if not is_last:
                array.flags.writeable = False
            frame[results[index]] = array

    return step


def _fitted(array: Any, index: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """With 64 bits narrowed, as JAX does. Any other misfit gets the error that JAX gives it."""
    array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    for what, expected, actual in (("shape", shape, array.shape), ("dtype", dtype, array.dtype)):
        if expected != actual:
            found = f"Expected: {expected}, Actual: {actual}"
            raise RuntimeError(f"Incorrect output {what} for return value #{index}: {found}")
    return array


def _when(op: Operation, inner: Sequence[_Step]) -> _Step:
    tested, wanted = guard_of(op)

    def step(frame: _Frame) -> None:
        for each in inner if frame[tested].item() == wanted else ():
            each(frame)

    return step


def _for_rows(op: Operation, inner: Sequence[_Step]) -> _Step:
    """If every op is guarded, the rows in which none runs cost no Python."""
    (count, *buffers), (*ops, end) = op.operands, op.body.operations
    buffer_of = dict(zip(op.body.arguments, buffers, strict=True))
    guards = [guard_of(each) for each in ops] if all(x.name == WHEN for x in ops) else []
    specs = [spec_of(value.type) for value in op.results]

    def step(frame: _Frame) -> None:
        filled = int(frame[count])
        columns = [(value, frame[buffer]) for value, buffer in buffer_of.items()]
        stacks = [np.zeros(*spec) for spec in specs]
        is_busy = np.full(filled, not guards)
        for value, wanted in guards:
            is_busy |= (
                frame[buffer_of[value]][:filled] if value in buffer_of else frame[value]
            ) == wanted
        for row in np.flatnonzero(is_busy).tolist():
            for value, column in columns:
                frame[value] = column[row, ...]
            for each in inner:
                each(frame)
            for stack, value in zip(stacks, end.operands, strict=True):
                stack[row] = frame[value]
        for stack, value in zip(stacks, op.results, strict=True):
            stack.flags.writeable = False
            frame[value] = stack

    return step


def _pack(op: Operation, inner: Sequence[_Step]) -> _Step:
    return lambda frame: frame.update({op.results[0]: np.array([frame[v] for v in op.operands])})


def _unpack(op: Operation, inner: Sequence[_Step]) -> _Step:
    return lambda frame: frame.update(
        {value: frame[op.operands[0]][index, ...] for index, value in enumerate(op.results)}
    )
