"""From a split to TensorFlow's ops, in the graph that is being traced."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from eqsat.egraph.sites import captured
from eqsat.ir.attributes import as_int
from eqsat.ir.core import Block, Operation, Value
from eqsat.targets.tensorflow.activity import active_values
from eqsat.targets.tensorflow.marking import needs_host
from eqsat.targets.tensorflow.target import Split, Stage
from eqsat.targets.tensorflow.tensors import is_inexact, is_resource, spec_of
from eqsat.targets.tensorflow.trace import IF, READ, WHILE

_OF_THE_OLD_GRAPH = ("_class", "_output_shapes")


def replay(split: Split) -> list[tf.Tensor]:
    """The results of the function."""
    return _Scope(split, ChainMap(dict(split.trace.inputs)), False).run(split.trace.body, [])


class _Scope:
    """The tensors of one graph. TensorFlow captures those of the graphs around it."""

    def __init__(self, split: Split, outer: ChainMap[Value, Any], is_compiled: bool) -> None:
        self._split, self._trace, self._is_compiled = split, split.trace, is_compiled
        self._tensors = outer.new_child()
        self._constants: dict[Value, tf.Tensor] = {}
        self._done: dict[Operation, tf.Operation] = {}

    def run(self, block: Block, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        *ops, end = block.operations
        self._tensors.update(zip(block.arguments, arguments, strict=True))
        active = active_values(self._trace, block) if block in self._split.stages else set()
        for stage in self._split.stages.get(block, [Stage(ops)]):
            if stage.is_compiled:
                self._call(stage.ops, stage.results(block), active)
            else:
                self._add(stage.ops)
        results = [self._tensor(value) for value in end.operands]
        with self._waiting([end]):
            return [tf.identity(each) for each in results]

    def _inner(self, block: Block, *arguments: tf.Tensor) -> list[tf.Tensor]:
        return _Scope(self._split, self._tensors, self._is_compiled).run(block, arguments)

    def _tensor(self, value: Value) -> tf.Tensor:
        if value not in self._trace.constants:
            return self._tensors[value]
        if value not in self._constants:
            proto, attribute = self._trace.constants[value], tf.compat.v1.AttrValue
            attributes = {"value": attribute(tensor=proto), "dtype": attribute(type=proto.dtype)}
            graph = tf.compat.v1.get_default_graph()
            self._constants[value] = graph.create_op("Const", [], attrs=attributes).outputs[0]
        return self._constants[value]

    def _waiting(self, ops: Iterable[Operation]) -> Any:
        before = [each for op in ops for each in self._split.after.get(op, ())]
        return tf.control_dependencies([self._done[each] for each in before if each in self._done])

    def _call(self, ops: Sequence[Operation], results: Sequence[Value], active: set[Value]) -> None:
        def compute(tensors: ChainMap[Value, Any]) -> list[tf.Tensor]:
            scope = _Scope(self._split, tensors, True)
            scope._add(ops)
            # TensorFlow sends zeros back through a result that has no gradient, such as one that
            # is only printed, and zero times an infinite derivative is NaN.
            found = [(scope._tensor(value), value in active) for value in results]
            outputs = [x if kept or not is_inexact(x) else tf.stop_gradient(x) for x, kept in found]
            # Without a result, there would be nothing to wait for.
            return outputs or [tf.constant(True)]

        inner = [each for op in ops for each in op.walk()]
        effects = [op for op in inner if op.offset in self._trace.stateful and not op.regions]
        gradients = filter(None, [self._trace.gradients.get(op.offset) for op in inner])
        must_recompute = len(inner) > len(ops) or any(needs_host(x.block) for x in gradients)
        with self._waiting(ops):
            if must_recompute and all(op.name == READ for op in effects):
                made = {*self._trace.constants, *[v for op in ops for v in op.results]}
                used = {v: self._tensor(v) for op in ops for v in captured(op) if v not in made}
                for handle, read in {op.operands[0]: op for op in effects}.items():
                    (used[handle],), _ = self._operation(read, [self._tensor(handle)])
                call = partial(_with_recomputed_gradient, compute, used)
            else:
                call = _compiled(partial(compute, self._tensors))
            outputs = self._trace.frame(ops[0]).call(call)
        self._tensors.update(zip(results, outputs, strict=False))
        self._done.update(dict.fromkeys(ops, outputs[0].op))

    def _add(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            operands = [self._tensor(value) for value in op.operands]
            if op.offset in self._trace.buffering:
                operands = [tf.stop_gradient(x) if is_inexact(x) else x for x in operands]
            make = self._control_flow if op.regions else self._operation
            make = self._with_gradient if op.offset in self._trace.gradients else make
            build = partial(self._trace.frame(op).call, partial(make, op, operands))
            if self._is_compiled:
                outputs, _ = build()
            else:
                with self._waiting([op]), tf.device(self._trace.origins[op.offset].device):
                    outputs, self._done[op] = build()
            for value, tensor in zip(op.results, outputs, strict=False):
                self._tensors[value] = _shaped(tensor, value)

    def _operation(self, op: Operation, operands: list[tf.Tensor]) -> tuple[Any, tf.Operation]:
        origin, graph = self._trace.origins[op.offset], tf.compat.v1.get_default_graph()
        if op.name == READ and operands[0].dtype != tf.resource:
            return operands, operands[0].op
        attributes = {k: v for k, v in origin.node_def.attr.items() if k not in _OF_THE_OLD_GRAPH}
        if any(each.HasField("func") or each.list.func for each in attributes.values()):
            self._trace.function.add_to_graph(graph)
        is_product = self._is_compiled and origin.type.startswith("BatchMatMul")
        with tf.control_dependencies(_inner_size_checks(origin, *operands) if is_product else []):
            new = graph.create_op(origin.type, operands, name=origin.name, attrs=attributes)
        return new.outputs, new

    def _control_flow(self, op: Operation, operands: list[tf.Tensor]) -> tuple[Any, tf.Operation]:
        def branch(block: Block) -> list[tf.Tensor]:
            return self._inner(block) or [tf.constant(True)]

        if op.name == WHILE:
            outputs = self._loop(op, operands)
        elif op.name == IF:
            then, otherwise = [partial(branch, block) for block in op.blocks]
            outputs = tf.cond(operands[0], then, otherwise)
        else:
            outputs = tf.switch_case(operands[0], [partial(branch, block) for block in op.blocks])
        outputs = tf.nest.flatten(outputs)
        return outputs, outputs[0].op

    def _loop(self, op: Operation, operands: list[tf.Tensor]) -> Any:
        test, body = op.blocks
        bound = self._trace.bounds.get(op.offset) if self._is_compiled else None
        return tf.while_loop(
            lambda *carried: self._inner(test, *carried)[0],
            lambda *carried: list(map(_shaped, self._inner(body, *carried), body.arguments)),
            [_shaped(tf.identity(x), v) for x, v in zip(operands, body.arguments, strict=True)],
            [spec_of(value.type).shape for value in body.arguments],
            as_int(op.attributes["parallel_iterations"]),
            maximum_iterations=bound and self._tensor(bound),
        )

    def _with_gradient(self, op: Operation, operands: list[tf.Tensor]) -> tuple[Any, tf.Operation]:
        gradient, count = self._trace.gradients[op.offset], len(op.results)
        pairs = zip(gradient.uses, operands[count:], strict=True)
        used = ChainMap({v: x if is_resource(v) else tf.identity(x) for v, x in pairs})

        def backward(*given: tf.Tensor) -> list[tf.Tensor | None]:
            taken = [tf.convert_to_tensor(given[i]) for i in gradient.takes]
            found = _Scope(self._split, used, False).run(gradient.block, taken)
            return list(map(dict(zip(gradient.gives, found, strict=True)).get, range(count)))

        forward = tf.custom_gradient(lambda *xs: (list(xs), backward))
        outputs = forward(*map(tf.identity, operands[:count]))
        return outputs, outputs[0].op


def _inner_size_checks(product: tf.Operation, x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
    """XLA multiplies batches of matrices whose inner sizes differ, but refuses to stack vectors of
    those sizes. It finds that out when it compiles."""
    sides = (
        (x, -2 if product.get_attr("adj_x") else -1),
        (y, -1 if product.get_attr("adj_y") else -2),
    )
    if all(each.shape[axis] is not None for each, axis in sides):
        return []
    vectors = [tf.zeros([tf.shape(each)[axis]]) for each, axis in sides]
    return [tf.stack(vectors, name="inner_sizes_of_matmul")]


def _compiled(compute: Callable[[], list[tf.Tensor]]) -> Any:
    def compiled() -> list[tf.Tensor]:
        return compute()

    return tf.function(compiled, jit_compile=True, autograph=False).get_concrete_function()


def _with_recomputed_gradient(
    compute: Callable[[ChainMap[Value, Any]], list[tf.Tensor]], used: dict[Value, tf.Tensor]
) -> Any:
    """An XLA call cannot return what the gradient of a loop or a branch needs, nor can its gradient
    hold host ops. If the call has no effects, its gradient computes it again, outside XLA."""

    def on(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return compute(ChainMap(dict(zip(used, inputs, strict=True))))

    def forward(*inputs: tf.Tensor) -> Any:
        def backward(*given: tf.Tensor) -> Any:
            xs = [tf.identity(each) for each in inputs]
            pairs = [pair for pair in zip(on(xs), given, strict=True) if is_inexact(pair[0])]
            try:
                return tf.gradients([y for y, _ in pairs], xs, [dy for _, dy in pairs])
            except (LookupError, NotImplementedError) as error:
                # Saving traces every custom gradient, so this one fails only when it is run.
                with tf.control_dependencies([tf.debugging.Assert(False, [str(error)])]):
                    return [tf.identity(x) if is_inexact(x) else None for x in xs]

        return _compiled(partial(on, inputs))(), backward

    inputs = [tf.identity(each) for each in used.values()]
    return tf.custom_gradient(forward)(*inputs) if inputs else forward()[0]


def _shaped(tensor: tf.Tensor, value: Value) -> tf.Tensor:
    """With what the user, or Python's side of TensorFlow, knew of the shape."""
    tensor.set_shape(spec_of(value.type).shape)
    return tensor
