"""From a plan to a JAX function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.schedule import Exchange
from eqsat.targets.jax.arrays import spec_of, zeros
from eqsat.targets.jax.host import guard_of, host_function
from eqsat.targets.jax.host_call import host_call
from eqsat.targets.jax.program import CASE, FOR_ROWS, PACK, UNPACK, WHEN, WHILE, most_trips
from eqsat.targets.jax.reading import read_row, write_row
from eqsat.targets.jax.target import Plan

_KERNELS: dict[str, Callable[..., Any]] = {
    "tf.AddV2": lax.add,
    "tf.Sub": lax.sub,
    "tf.Less": lax.lt,
    "tf.LogicalAnd": lax.bitwise_and,
    "tf.ExpandDims": lambda value, _: lax.expand_dims(value, (0,)),
    "tf.GatherV2": lambda stack, index, _: read_row(stack, index),
    "tf.TensorScatterUpdate": lambda stack, at, row: write_row(stack, at.reshape(()), row),
    PACK: lambda *scalars: lax.concatenate([lax.expand_dims(x, (0,)) for x in scalars], 0),
}
"""For the ops that the rules make, in the forms in which they make them."""


def run(plan: Plan, *arguments: Any) -> list[Any]:
    return _Writer(plan).block(plan.root, [*arguments, *plan.program.constants])


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._values: ChainMap[Value, Any] = ChainMap()

    def block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Its tracers go with it, or JAX would take them for leaks."""
        steps, results = self._plan.body(block)
        values = self._values = self._values.new_child()
        values.update(zip(block.arguments, arguments, strict=True))
        for step in steps:
            if isinstance(step, Exchange):
                values.update(zip(step.outputs, self._call(step), strict=True))
            else:
                operands = [values[each] for each in step.operands]
                values.update(zip(step.results, self._operation(step, operands), strict=True))
        self._values = values.parents
        return [values[each] for each in results]

    def _operation(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if trace := self._plan.program.origin(op).run:
            return trace(*operands)
        if op.name == WHILE:
            return self._loop(op, operands)
        if op.name == CASE:
            return list(lax.switch(operands[0], [partial(self.block, x) for x in op.blocks]))
        if op.name == UNPACK:
            return list(jnp.unstack(operands[0]))
        if op.name in _KERNELS:
            return [_KERNELS[op.name](*operands)]
        shape, dtype = spec_of(op.results[0].type)
        if op.name == "tf.Reshape":
            return [lax.reshape(operands[0], shape)]
        number = op.attributes["value"].removeprefix("dense<").partition(">")[0]
        is_zero = not (number.isdigit() and int(number))
        return [zeros(shape, dtype) if is_zero else lax.full(shape, int(number), dtype)]

    def _loop(self, op: Operation, operands: list[Any]) -> list[Any]:
        program = self._plan.program
        test, trip = [partial(self.block, each) for each in op.blocks]
        ops = program.device_ops(op.blocks[1])
        if "_trips" in op.attributes or not any(map(program.is_pure_call, ops)):
            return list(lax.while_loop(lambda state: test(state)[0], trip, operands))

        # XLA hoists an invariant pure callback even out of a loop that takes no trip. So the loop
        # is rotated, and entered only if it takes one.
        def advance(state: list[Any]) -> list[Any]:
            following = trip(state[1:])
            return [*test(following), *following]

        def loop(state: list[Any]) -> list[Any]:
            return list(lax.while_loop(lambda now: now[0], advance, [np.True_, *state])[1:])

        return list(lax.cond(test(operands)[0], loop, list, operands))

    def _call(self, call: Exchange) -> list[Any]:
        program, values = self._plan.program, self._values
        ops = [each for op in call.ops for each in op.walk()]
        effects = frozenset().union(*[program.origin(op).effects for op in ops])
        operands, types = [values[each] for each in call.inputs], [v.type for v in call.outputs]
        make = partial(host_call, host_function(program, call), operands, types, effects)
        is_needed = self._is_needed(call.ops, values)
        if is_needed is True:
            return make()
        return list(lax.cond(is_needed, make, lambda: [zeros(*spec_of(x)) for x in types]))

    def _is_needed(self, ops: Sequence[Operation], values: ChainMap[Value, Any]) -> Any:
        """Whether any of these host ops will run a callback, or `True` if only the host knows."""
        found = []
        for op in [each for each in ops if each.name != UNPACK]:
            if op.name not in (WHEN, FOR_ROWS) or op.operands[0] not in values:
                return True
            tested = values[op.operands[0]]
            found.append(tested == guard_of(op)[1] if op.name == WHEN else self._rows(op, values))
            if found[-1] is True:
                return True
        return reduce(lax.bitwise_or, found)

    def _rows(self, op: Operation, values: ChainMap[Value, Any]) -> Any:
        """Whether a filled row will run a callback. A scan always fills one."""
        count, *buffers = op.operands
        pairs = zip(op.body.arguments, buffers, strict=True)
        columns = {value: values[buffer] for value, buffer in pairs if buffer in values}
        is_certain = False

        def is_busy(index: Any, *cells: Any) -> Any:
            nonlocal is_certain
            row = values.new_child(dict(zip(columns, cells, strict=True)))
            is_needed = self._is_needed(op.body.operations[:-1], row)
            is_certain = is_needed is True
            return (index < values[count]) & is_needed

        busy = jax.vmap(is_busy)(lax.iota("int32", most_trips(op) or 1), *columns.values())
        if not is_certain:
            return busy.any()
        return self._plan.program.primitive(op) == "scan" or values[count] > 0
