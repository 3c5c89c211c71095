"""Handing loops that log to the rules that sink logs, and taking back what they make."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import pairwise

import tensorflow as tf

from eqsat.egraph.sites import captured, substitute
from eqsat.ir import types
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ops.table import BUILT_IN_OPS, MARKER, OpTable
from eqsat.targets.tensorflow.marking import Marking
from eqsat.targets.tensorflow.ordering import is_log
from eqsat.targets.tensorflow.tensors import spec_of
from eqsat.targets.tensorflow.trace import WHILE, YIELD, Trace

_TRACED = "_traced"
"""Holds the offset of an op that the rules did not make."""
_SPLAT = re.compile(r"dense<(.+?)> : ")


def sink_logs(trace: Trace) -> None:
    whole = Operation("", regions=[Region([trace.body])])
    loops = {op for op in whole.walk() if op.name == WHILE and _logs_itself(op)}
    if loops:
        # Whatever used a loop's result came after its logs.
        giver = {value: loop.offset for loop in loops for value in loop.results}
        for op in [op for each in trace.body.operations for op in each.walk()]:
            trace.after[op.offset].update([giver[v] for v in captured(op) if v in giver])
        host_ops = Marking(trace).reasons
        whole = substitute(whole, {}, lambda op: _sink(trace, op, host_ops) if op in loops else [])
        trace.body = whole.body


def _logs_itself(op: Operation) -> bool:
    inner = [each for block in op.blocks for each in block.operations]
    return any(is_log(x.name) or (x.name != WHILE and _logs_itself(x)) for x in inner)


def _sink(trace: Trace, loop: Operation, host_ops: Collection[Operation]) -> list[Operation]:
    """The ops that take the loop's place, if the rules have any."""
    from eqsat.targets.tpu.passes.context import Settings
    from eqsat.targets.tpu.passes.sink_logs import sink_logs

    numbers = {v: n for v in captured(loop) if (n := trace.number(v)) is not None}
    outer = [value for value in captured(loop) if value not in numbers]
    ops = [
        *[_constant(value, number) for value, number in numbers.items()],
        _tagged(loop, host_ops),
        Operation("func.return", loop.results),
    ]
    type = types.function_type([v.type for v in outer], [v.type for v in loop.results])
    attributes = {"sym_name": '"main"', "function_type": type}
    function = Operation("func.func", [], [], attributes, [Region([Block(outer, ops)])])
    module = Module(Operation("builtin.module", regions=[Region([Block([], [function])])]))
    compiled = {op.name for op in loop.walk() if op not in host_ops and not op.regions}
    table = OpTable({name: BUILT_IN_OPS[name]._replace(on_device=True) for name in compiled})
    body = sink_logs(module, Settings(ops=table)).op.body.operations[0].body
    if not any(
        op.name == WHILE and MARKER in op.attributes for x in body.operations for op in x.walk()
    ):
        return []
    renamed = dict(zip(body.arguments, outer, strict=True))
    renamed |= zip(body.operations[-1].operands, loop.results, strict=True)
    *first, last = _Adopter(trace, loop, renamed).adopt(Block([], body.operations[:-1]))
    # The last op is the host's loop. It stands for the old one in the control edges.
    for op in first:
        trace.after[op.offset] |= trace.after[loop.offset]
    trace.after[loop.offset] |= {op.offset for op in first}
    last.offset = loop.offset
    return [*first, last]


def _constant(value: Value, number: int) -> Operation:
    text = ("false", "true")[number] if value.type == "tensor<i1>" else number
    return Operation("tf.Const", [], [value], {"value": f"dense<{text}> : {value.type}"})


def _tagged(op: Operation, host_ops: Collection[Operation]) -> Operation:
    regions = [
        Region([Block(block.arguments, [_tagged(each, host_ops) for each in block.operations])])
        for block in op.blocks
    ]
    holds_host_ops = any(each in host_ops for block in op.blocks for each in block.operations)
    attributes = {**op.attributes, _TRACED: str(op.offset)}
    if op in host_ops and not holds_host_ops:
        attributes[MARKER] = '"host"'
    return op.replace(attributes=attributes, regions=regions)


class _Adopter:
    """Gives each op that the rules made an origin, as if it had been traced with the loop."""

    def __init__(self, trace: Trace, loop: Operation, renamed: dict[Value, Value]) -> None:
        self._trace, self._loop, self._renamed = trace, loop, renamed
        self._scratch = tf.Graph()

    def adopt(self, block: Block) -> list[Operation]:
        ops = list(self._operations(block))
        effects = [op for op in ops if op.offset in self._trace.stateful]
        for earlier, later in pairwise(effects):
            self._trace.after[later.offset].add(earlier.offset)
        return ops

    def _operations(self, block: Block) -> Iterator[Operation]:
        trace = self._trace
        for op in block.operations:
            if op.name == "tf.Const":
                spec, (text,) = spec_of(op.results[0].type), _SPLAT.findall(op.attributes["value"])
                number = json.loads(text)
                proto = tf.make_tensor_proto(
                    spec.dtype.as_numpy_dtype(number), spec.dtype, spec.shape
                )
                trace.constants[op.results[0]] = proto
                continue
            operands = [self._renamed.get(value, value) for value in op.operands]
            results = [self._renamed.get(value, value) for value in op.results]
            blocks = [Block(inner.arguments, self.adopt(inner)) for inner in op.blocks]
            attributes = dict(op.attributes)
            if (offset := int(attributes.pop(_TRACED, -1))) < 0:
                offset = trace.add_origin(self._origin(op), blocks)
                if not op.regions:
                    trace.buffering.add(offset)
                if op.name == WHILE and self._loop.offset in trace.bounds:
                    trace.bounds[offset] = trace.bounds[self._loop.offset]
            regions = [Region([each]) for each in blocks]
            yield Operation(op.name, operands, results, attributes, regions, offset)

    def _origin(self, op: Operation) -> tf.Operation | None:
        if op.name in (WHILE, YIELD):
            return self._trace.origins[self._loop.offset] if op.regions else None
        with self._scratch.as_default():
            name, specs = op.name.removeprefix("tf."), [spec_of(v.type) for v in op.operands]
            keys = [each.name for each in self._scratch.op_def_for_type(name).input_arg]
            inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
            pairs = dict(zip(["axis" if k == "dim" else k for k in keys], inputs, strict=True))
            return (
                self._trace.frame(self._loop).call(partial(getattr(tf.raw_ops, name), **pairs)).op
            )
