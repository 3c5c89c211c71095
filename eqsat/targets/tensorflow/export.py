"""A Python function as the module that TensorFlow's TPU bridge hands to outside compilation."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from eqsat.ir import types
from eqsat.ir.attributes import dense_array, quote
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.memory import deep_recursion
from eqsat.ir.verifier import verify
from eqsat.ops.table import MARKER
from eqsat.syntax import parse, print_module
from eqsat.targets.tensorflow.tensors import type_of
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.pipeline import run_pipeline
from eqsat.targets.tpu.passes.registry import HOIST, WRAP

_TO_FUNCTIONS = "func.func(tf-executor-graph-pruning,tf-executor-to-functional-conversion)"
_TO_REGIONS = (
    "tf-guarantee-all-funcs-one-use,tf-shape-inference,tf-functional-control-flow-to-regions,"
    "inline{default-pipeline=},symbol-dce"
)
_LIFT_VARIABLES = (
    "func.func(tf-drop-while-shape-invariant-in-device-cluster),tf-shape-inference,"
    "func.func(canonicalize),tf-device-decompose-resource-ops-in-cluster,tf-shape-inference,"
    "func.func(canonicalize),tf-resource-op-lifting,func.func(canonicalize,cse),symbol-dce"
)
_CLUSTER = {
    "allow_soft_placement": "true",
    "device_assignment": "[]",
    "num_cores_per_replica": "1 : i64",
    "topology": '""',
}
_CHECKS = ("tf.Assert", "tf.CheckNumerics")
_BOOKKEEPING = ("tf.TPUCompilationResult", "tf.TPUReplicateMetadata")
_NOTES = ("_tpu_", "_pivot_for_cluster", "_class", "device")
"""How the trace says that an op is in the cluster, and where it would have run outside it."""
_OPAQUE = (types.RESOURCE, types.VARIANT)
_INNERMOST = re.compile(r"loc\((?:fused\[#\w+, |callsite\()?(#\w+)")
_MOST_REPLICAS = 1024


def export(fn: Callable[..., Any], /, *args: Any, replicas: int = 1) -> Module:
    """`fn` as a TPU program, for `run_passes` and `partition_module`. It is traced, and not run.

    `args` are one replica's, and may be `tf.TensorSpec`s. `@main` takes the tensors among them for
    each replica, and then the variables, tables and tensors that `fn` captures.
    """
    if not isinstance(replicas, int) or not 1 <= replicas <= _MOST_REPLICAS:
        raise ValueError(f"replicas must be from 1 to {_MOST_REPLICAS:,}, not {replicas!r}")
    name = f"<{getattr(fn, '__name__', type(fn).__name__)}>"
    function = _trace(fn, args, replicas)
    with deep_recursion():
        try:
            text = tf.mlir.experimental.convert_function(function, _TO_FUNCTIONS, True)
            module = parse(text, name)
            _type_variables(module, function)
            _restore_shapes(module, function)
            module = _lowered(_clustered(module, replicas), _TO_REGIONS)
            # Launches keep the canonicaliser from dropping markers.
            module = _lowered(run_pipeline(module, [WRAP], Settings()), _LIFT_VARIABLES)
        except tf.errors.OpError as error:
            reason = error.message.partition("\n")[0].rpartition("error: ")[2]
            raise error_at(Location(name), f"TensorFlow cannot lower it: {reason}") from None
        module = run_pipeline(module, [HOIST], Settings())
        if replicas > 1:
            inputs = len(function.inputs) - len(function.captured_inputs)
            module = _replicated(module, inputs, replicas)
        module = parse(print_module(module), name)
        verify(module)
    return module


def _trace(fn: Callable[..., Any], args: Sequence[Any], replicas: int) -> Any:
    """Under `tpu.replicate`, `outside_compilation` marks ops and collectives know the replicas."""
    leaves = tf.nest.flatten(args)
    is_input = (tf.Tensor, tf.TypeSpec, tf.RaggedTensor, tf.SparseTensor, np.ndarray)
    inputs = [i for i, leaf in enumerate(leaves) if isinstance(leaf, is_input)]

    def main(*given: Any) -> Any:
        traced = dict(zip(inputs, given, strict=True))
        own = tf.nest.pack_sequence_as(args, [traced.get(i, x) for i, x in enumerate(leaves)])

        def step() -> list[tf.Tensor]:
            results = tf.nest.flatten(fn(*own), expand_composites=True)
            return [tf.convert_to_tensor(each) for each in results if each is not None]

        outputs = tf.compat.v1.tpu.replicate(step, [[]] * replicas)[0]
        return [each for each in tf.nest.flatten(outputs) if tf.is_tensor(each)]

    return tf.function(main).get_concrete_function(*[leaves[i] for i in inputs])


def _lowered(module: Module, passes: str) -> Module:
    text = tf.mlir.experimental.run_pass_pipeline(print_module(module), passes)
    return parse(text, module.source.name)


def _type_variables(module: Module, function: Any) -> None:
    main = module.op.body.operations[0]
    held = {id(each.handle): type_of(each) for each in function.variables}
    captured = zip(reversed(main.body.arguments), reversed(function.captured_inputs), strict=False)
    for argument, tensor in captured:
        if id(tensor) in held:
            argument.type = f"tensor<{types.RESOURCE}<{held[id(tensor)]}>>"


def _restore_shapes(module: Module, function: Any) -> None:
    """The importer forgets what only Python knew, such as the shape of a lookup's result."""
    graph = function.graph.as_graph_def(add_shapes=True)
    nodes = {node.name: node for node in graph.node}
    for each in graph.library.function:
        nodes |= {f"{node.name}@{each.signature.name}": node for node in each.node_def}
    aliases, ops = dict(module.aliases), list(module.op.walk())
    returned = {value for op in ops if op.name == "func.return" for value in op.operands}
    for op in ops:
        node = nodes.get(_node_name(op.loc, aliases))
        shapes = (
            node.attr["_output_shapes"].list.shape if node and op.name == f"tf.{node.op}" else ()
        )
        for value, known in zip(op.results, map(tf.TensorShape, shapes), strict=False):
            element = types.element_type(value.type)
            is_open = known.rank is not None and value.type == f"tensor<*x{element}>"
            if is_open and value not in returned and not element.startswith(_OPAQUE):
                value.type = str(types.TensorType(tuple(known.as_list()), element))


def _node_name(loc: str, aliases: dict[str, str]) -> str:
    """A location fuses the op's type with a stack of calls, whose innermost has the node's name."""
    while (found := _INNERMOST.match(loc)) is not None:
        loc = aliases.get(found[1], "")
    return loc.partition('"')[2].partition('"')[0]


def _clustered(module: Module, replicas: int) -> Module:
    """With all of the first function in one cluster."""
    main, *others = map(_plain, module.op.body.operations)
    *ops, end = main.body.operations
    results = [Value(each.type) for each in end.operands]
    body = Block([], [*ops, Operation("tf_device.return", end.operands)])
    cluster = Operation("tf_device.cluster", [], results, _CLUSTER, [Region([body])])
    main = _with_body(main, main.body.arguments, cluster)
    kinds = ["CPU:0", *[f"TPU:{index}" for index in range(replicas)], "TPU_SYSTEM:0"]
    devices = ", ".join([quote(f"/job:localhost/replica:0/task:0/device:{k}") for k in kinds])
    top = module.op.replace(
        attributes={**module.op.attributes, "tf.devices": f"[{devices}]"},
        regions=[Region([Block([], [main, *others])])],
    )
    return module.replace(op=top)


def _plain(op: Operation) -> Operation:
    """`op` without what `tpu.replicate` has added. A check is marked, or the TPU would drop it."""
    if op.name == "tf.TPUReplicatedOutput":
        return Operation("tf.IdentityN", [*op.operands] * len(op.results), op.results)
    regions = [
        Region(
            [Block(b.arguments, [_plain(x) for x in b.operations if x.name not in _BOOKKEEPING])]
        )
        for b in op.blocks
    ]
    kept = {key: text for key, text in op.attributes.items() if not key.startswith(_NOTES)}
    if op.name in _CHECKS:
        kept.setdefault(MARKER, '"check"')
    return op.replace(attributes=kept, regions=regions or op.regions)


def _replicated(module: Module, inputs: int, replicas: int) -> Module:
    """Each replica has its own first `inputs` arguments, and shares the rest."""
    main, *others = module.op.body.operations
    own, (*ops, end) = main.body.arguments[:inputs], main.body.operations
    operands = [Value(each.type) for each in own for _ in range(replicas)]
    results = [Value(each.type) for each in end.operands for _ in range(replicas)]
    sizes = dense_array("i32", [len(operands), 0])
    attributes = {"n": f"{replicas} : i32", "operandSegmentSizes": sizes}
    body = Region([Block(own, [*ops, Operation("tf_device.return", end.operands)])])
    replicate = Operation("tf_device.replicate", operands, results, attributes, [body])
    main = _with_body(main, [*operands, *main.body.arguments[inputs:]], replicate)
    return module.replace(op=module.op.replace(regions=[Region([Block([], [main, *others])])]))


def _with_body(function: Operation, arguments: Sequence[Value], op: Operation) -> Operation:
    """`@main`, which returns the results of its one op."""
    signature = types.function_type([x.type for x in arguments], [x.type for x in op.results])
    body = Block(arguments, [op, Operation("func.return", op.results)])
    attributes = {"sym_name": '"main"', "function_type": signature}
    return Operation(function.name, [], [], attributes, [Region([body])])
