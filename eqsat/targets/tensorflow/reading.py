"""From a concrete function to IR: calls are inlined, and control flow gets regions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from eqsat.egraph.sites import captured
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.targets.tensorflow.tensors import is_inexact, is_resource, type_of
from eqsat.targets.tensorflow.trace import CASE, IF, SCALARS, WHILE, YIELD, Gradient, Trace

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_FOLDED: dict[str, Callable[..., int]] = {
    "AddV2": operator.add,
    "Cast": int,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": max,
    "NotEqual": operator.ne,
    "Sub": operator.sub,
}
"""With these, AutoGraph counts the trips of a loop over `tf.range`."""
_Offsets = frozenset[int]
_NONE: _Offsets = frozenset()


class _Known(NamedTuple):
    value: Value
    after: _Offsets = _NONE
    """What its users must wait for, on behalf of an op that was left out."""


def read(function: Any) -> Trace:
    """`function` has no arguments: it captures all that it uses."""
    reader = _Reader(function)
    inputs = [reader.outer(tensor) for tensor in function.captured_inputs]
    reader.trace.body = reader.block(function.graph, inputs, [], function.graph.outputs)
    return reader.trace


class _Reader:
    def __init__(self, function: Any) -> None:
        self.trace = Trace(function)
        self._functions: dict[str, Any] = {}
        self._learn(function.inference_fn)
        self._known: dict[int, _Known] = {}
        """By the id of a tensor, which `_kept` keeps alive."""
        self._kept: list[object] = []
        self._outer: dict[int, Value] = {}
        self._ops: list[Operation] = []
        self._maker: dict[Value, int] = {}
        self._is_in_gradient = self._is_compiled = False

    def _learn(self, function: Any) -> None:
        for child in function.children:
            if (name := tf.compat.as_str(child.name)) not in self._functions:
                self._functions[name] = child
                self._learn(child)

    def outer(self, tensor: tf.Tensor) -> Value:
        if id(tensor) not in self._outer:
            value = self._outer[id(tensor)] = Value(type_of(tensor))
            self.trace.inputs[value] = tensor
        return self._outer[id(tensor)]

    def block(
        self, graph: Any, inputs: Sequence[Value], arguments: list[Value], outputs: Sequence[Any]
    ) -> Block:
        outer, self._ops = self._ops, []
        must_run = self._inline(graph, [_Known(value) for value in inputs], _NONE)
        results = [self._known[id(tensor)] for tensor in outputs]
        end = self._add(YIELD, None, results, [], must_run)
        ops, self._ops = self._ops, outer
        used, awaited, live = set[Value](), {end.offset}, []
        for op in reversed(ops):
            if op.offset in awaited or not used.isdisjoint(op.results):
                used.update(captured(op))
                awaited |= self.trace.after[op.offset]
                live.append(op)
        return Block(arguments, live[::-1])

    def _inline(self, graph: Any, inputs: Sequence[_Known], after: _Offsets) -> _Offsets:
        """Adds the ops of `graph`, and returns those that must run."""
        self._kept.append(graph)
        for tensor, (value, own) in zip(graph.inputs, inputs, strict=True):
            self._known[id(tensor)] = _Known(value, own | after)
        given = {id(tensor.op) for tensor in graph.inputs}
        done: dict[int, _Offsets] = {}
        for op in _in_order(graph):
            if id(op) not in given:
                waits = _NONE.union(*[done.get(id(each), after) for each in op.control_inputs])
                operands = [self._known[id(tensor)] for tensor in op.inputs]
                if op.type != "Const" and all(x.value in self.trace.constants for x in operands):
                    waits |= after
                results, done[id(op)] = self._read(op, operands, waits)
                self._known.update(zip(map(id, op.outputs), results, strict=True))
        return _NONE.union(*[done[id(op)] for op in graph.control_outputs])

    def _read(
        self, op: tf.Operation, operands: list[_Known], waits: _Offsets
    ) -> tuple[list[_Known], _Offsets]:
        """The op's results, and what stands for it in control edges."""
        kind = op.type.removeprefix("Stateless")
        if (proto := self._constant(op, operands)) is not None:
            value = Value(type_of(op.outputs[0]))
            self.trace.constants[value] = proto
            waits = waits.union(*[each.after for each in operands])
            return [_Known(value, waits)], waits
        is_dropped = self._is_compiled and kind in ("Assert", "CheckNumerics")
        if is_dropped or kind == "NoOp" or (kind == "Identity" and not _overrides_gradient(op)):
            waits = waits.union(*[each.after for each in operands])
            makers = {self._maker[x.value] for x in operands if x.value in self._maker}
            return [_Known(x.value, waits) for x in operands[: len(op.outputs)]], waits | makers
        if kind in _CALLS or op.type in self._functions:
            callee = self._functions.get(op.get_attr("f").name if kind in _CALLS else op.type)
            if callee is not None:
                return self._call(op, callee, operands, waits)
        if kind in ("If", "Case") and (graphs := self._graphs(op)):
            values = [each.value for each in operands[1:]]
            blocks = [self.block(g, values, [], g.outputs[: len(op.outputs)]) for g in graphs]
            waits = waits.union(*[each.after for each in operands])
            new = self._add(
                IF if kind == "If" else CASE, op, operands[:1], op.outputs, waits, blocks
            )
        elif kind == "While" and (graphs := self._graphs(op)):
            return self._loop(op, graphs[0], graphs[1], operands, waits)
        elif kind == "IdentityN" and _overrides_gradient(op) and (gradient := self._gradient(op)):
            used = [_Known(value) for value in gradient.uses]
            new = self._add("tf.IdentityN", op, operands + used, op.outputs, waits)
            self.trace.gradients[new.offset] = gradient
        else:
            new = self._add(f"tf.{op.type}", op, operands, op.outputs, waits)
        return [_Known(value) for value in new.results], frozenset([new.offset])

    def _constant(self, op: tf.Operation, operands: Sequence[_Known]) -> Any:
        if op.type == "Const":
            return op.get_attr("value")
        if op.type not in _FOLDED or type_of(op.outputs[0]) not in SCALARS:
            return None
        numbers = [self.trace.number(each.value) for each in operands]
        if None in numbers or (op.type.startswith("Floor") and numbers[1] == 0):
            return None
        number, dtype = _FOLDED[op.type](*numbers), op.outputs[0].dtype
        fits = abs(number) < (2 if dtype.is_bool else 2**31)
        return tf.make_tensor_proto(dtype.as_numpy_dtype(number)) if fits else None

    def _add(
        self,
        name: str,
        origin: tf.Operation | None,
        operands: Sequence[_Known],
        outputs: Sequence[tf.Tensor],
        waits: _Offsets,
        blocks: Sequence[Block] = (),
    ) -> Operation:
        offset = self.trace.add_origin(origin, blocks)
        self.trace.after[offset].update(waits, *[each.after for each in operands])
        attributes = {"is_stateless": "false"} if blocks else {}
        if origin is not None and name == WHILE:
            attributes["parallel_iterations"] = f"{origin.get_attr('parallel_iterations')} : i64"
        results = [Value(type_of(tensor)) for tensor in outputs]
        regions = [Region([block]) for block in blocks]
        new = Operation(name, [x.value for x in operands], results, attributes, regions, offset)
        self._ops.append(new)
        self._maker.update(dict.fromkeys(results, offset))
        return new

    def _graphs(self, op: tf.Operation) -> list[Any]:
        """Those of a branch or a loop. There are none if one is not at hand."""
        if op.type.endswith("Case"):
            functions = op.get_attr("branches")
        else:
            keys = ("then_branch", "else_branch") if op.type.endswith("If") else ("cond", "body")
            functions = [op.get_attr(key) for key in keys]
        found = [self._functions.get(each.name) for each in functions]
        return [] if None in found else [each.graph for each in found if each]

    def _call(
        self, op: Any, callee: Any, operands: list[_Known], waits: _Offsets
    ) -> tuple[list[_Known], _Offsets]:
        """A function that was compiled on its own has no checks, under `tf.function` either."""
        attributes, was_compiled = callee.definition.attr, self._is_compiled
        self._is_compiled |= "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b
        done = self._inline(callee.graph, operands, waits) | waits
        self._is_compiled = was_compiled
        results = [self._known[id(tensor)] for tensor in callee.graph.outputs[: len(op.outputs)]]
        return [_Known(value, own | waits) for value, own in results], done

    def _loop(
        self, op: tf.Operation, test: Any, body: Any, operands: list[_Known], waits: _Offsets
    ) -> tuple[list[_Known], _Offsets]:
        """What the body hands on unchanged is not carried, but used from outside."""
        carried = [i for i, x in enumerate(body.inputs) if _source(body.outputs[i]) is not x]
        blocks = []
        for graph, outputs in ((test, test.outputs), (body, [body.outputs[i] for i in carried])):
            arguments = {i: Value(type_of(body.inputs[i])) for i in carried}
            inputs = [arguments.get(i, each.value) for i, each in enumerate(operands)]
            blocks.append(self.block(graph, inputs, list(arguments.values()), outputs))
        waits = waits.union(*[each.after for each in operands])
        outputs = [op.outputs[i] for i in carried]
        new = self._add(WHILE, op, [operands[i] for i in carried], outputs, waits, blocks)
        if _is_bounded(test) and 1 not in carried:
            self.trace.bounds[new.offset] = operands[1].value
        done = frozenset([new.offset])
        own = done if new.offset in self.trace.stateful else waits
        results = [_Known(x.value, _NONE if is_resource(x.value) else own) for x in operands]
        for index, value in zip(carried, new.results, strict=True):
            results[index] = _Known(value)
        return results, done

    def _gradient(self, op: tf.Operation) -> Gradient | None:
        """A custom gradient refers to the tensors of this trace, so it is read along with them.

        Those that it holds itself are left as they are, since they may never end.
        """
        if self._is_in_gradient:
            return None
        takes = [i for i, x in enumerate(op.inputs) if is_inexact(x)]

        def backward(*given: tf.Tensor) -> list[tf.Tensor | None]:
            graph, dtypes = tf.compat.v1.get_default_graph(), [each.dtype for each in given]
            ys = graph.create_op("IdentityN", given, dtypes, attrs=dict(op.node_def.attr)).outputs
            found = tf.gradients([ys[i] for i in takes], given, [given[i] for i in takes])
            return [None if each is None else tf.convert_to_tensor(each) for each in found]

        specs = [tf.TensorSpec(each.shape, each.dtype) for each in op.inputs]
        try:
            function = tf.function(backward, autograph=False).get_concrete_function(*specs)
        except Exception:
            # The op keeps its gradient, which raises the same error if it is ever asked for.
            return None
        self._kept.append(function)
        self._learn(function.inference_fn)
        inputs = [Value(type_of(spec)) for spec in specs]
        arguments = [inputs[i] for i in takes]
        for tensor in function.captured_inputs:
            if id(tensor) in self._known:
                inputs.append(self._known[id(tensor)].value)
            elif id(tensor) in self._outer or not tf.is_symbolic_tensor(tensor):
                inputs.append(self.outer(tensor))
            else:
                return None
        gives = [i for i, each in enumerate(function.structured_outputs) if each is not None]
        self._is_in_gradient = True
        block = self.block(function.graph, inputs, arguments, function.graph.outputs)
        self._is_in_gradient = False
        uses = list(captured(Operation("", regions=[Region([block])])))
        return Gradient(block, uses, takes, gives)


def _in_order(graph: Any) -> list[tf.Operation]:
    """As they were made, but for the inputs that a gradient has added to older ops."""
    order: dict[int, tf.Operation] = {}
    stack = [(op, False) for op in reversed(graph.get_operations())]
    while stack:
        op, is_ready = stack.pop()
        if is_ready:
            order.setdefault(id(op), op)
        elif id(op) not in order:
            needs = [*[tensor.op for tensor in op.inputs], *op.control_inputs]
            stack += [(op, True), *[(each, False) for each in needs if id(each) not in order]]
    return list(order.values())


def _overrides_gradient(op: tf.Operation) -> bool:
    return "_gradient_op_type" in op.node_def.attr


def _source(tensor: tf.Tensor) -> tf.Tensor:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _is_bounded(test: Any) -> bool:
    """Whether a loop's test begins as `tf.while_loop` writes it for `maximum_iterations`."""
    last = _source(test.outputs[0]).op
    first = last.inputs[0].op if last.type == "LogicalAnd" else last
    is_counted = first.type == "Less" and [*map(id, first.inputs)] == [*map(id, test.inputs[:2])]
    return is_counted and "loop_counter" in test.inputs[0].name
