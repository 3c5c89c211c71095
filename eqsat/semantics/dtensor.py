"""DTensor clusters, which run once on each device of their mesh, all at the same time.

Before SPMD expansion every device holds whole tensors. After it a device holds its shard, and the
shards of a cluster's results are put together again to compare them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_dictionary, as_string
from eqsat.ir.core import Operation, Value
from eqsat.ops.meshes import Layout, Mesh, parse_layout, parse_mesh
from eqsat.semantics.channels import Port, Transfer
from eqsat.semantics.executor import START
from eqsat.semantics.program import Step
from eqsat.semantics.terms import Term, head
from eqsat.semantics.threads import Datum, Environment, Message, Task, all_ready
from eqsat.semantics.trace import DEVICE, HOST, ClusterRun, Context

if TYPE_CHECKING:
    from eqsat.semantics.interpreter import Interpreter

_Parsed = TypeVar("_Parsed")
_REDUCTIONS = {"Add": "tf.AddV2", "Any": "tf.LogicalOr", "All": "tf.LogicalAnd", "Mul": "tf.Mul"}
_ZERO = re.compile(r"dense<(0|0\.0+e\+00|false)> : .*")


def argument_attributes(function: Operation) -> list[dict[str, str]]:
    listed = [
        as_dictionary(each) or {} for each in as_array(function.attributes.get("arg_attrs")) or ()
    ]
    return listed + [{}] * (len(function.body.arguments) - len(listed))


def whole_type(argument: Value, attributes: dict[str, str]) -> str:
    """The type of the tensor that a function's argument is a shard of."""
    shape = re.fullmatch(r"#tf_type.shape<([0-9x]+)>", attributes.get("tf._global_shape", ""))
    element = types.element_type(argument.type)
    if shape is None or "tf._layout" not in attributes or element.startswith(types.RESOURCE):
        return argument.type
    return f"tensor<{shape[1]}x{element}>"


def cluster(machine: Interpreter, op: Operation, env: Environment, at: Context) -> Task:
    mesh = _read(machine, op, parse_mesh, op.attributes["_mesh"])
    at = at._replace(side=HOST if mesh.device_type == "CPU" else DEVICE, around=False, mesh=mesh)
    threads, graphs = [], [at.graph.branch() for _ in range(_count(mesh))]
    for core, graph in enumerate(graphs):
        inside = at._replace(cluster=ClusterRun(), graph=graph, core=core)
        task = machine.block(op.body, (), _device_view(machine, op, env, mesh, core), inside)
        threads.append(machine.scheduler.fork(f"device {core} of mesh '{mesh.name}'", task))
    yield from machine.scheduler.join(threads)
    at.graph.merge(graphs)
    results = []
    for index, value in enumerate(op.body.operations[-1].operands):
        data = [thread.results[index] for thread in threads]
        layout = _layout_of_shard(machine, op, value) or Layout(mesh)
        whole = _assemble(machine, [term for term, _ in data], layout, value.type)
        results.append((whole, all_ready(data)))
    return results


def receivers(machine: Interpreter, send: Operation, at: Context) -> Sequence[int]:
    """Whom a `tf.DTensorSend` serves: its opposite number, or from the first device everyone."""
    text = send.attributes.get("target_mesh")
    if text is None:
        target = _read(machine, send, parse_layout, send.attributes.get("target_layout", "")).mesh
    else:
        target = _read(machine, send, parse_mesh, text)
    if at.mesh is None or _count(target) == _count(at.mesh):
        return [at.core]
    return range(_count(target)) if at.core == 0 else ()


def collective(machine: Interpreter, step: Step, operands: list[Datum], at: Context) -> Task:
    op, mesh = step.op, at.mesh
    if mesh is None or not operands or not op.results:
        return machine.pure(step, operands, at)
    term, ready = operands[0]
    shards = [term] * _count(mesh)
    if step.name != "tf.DTensorAllScatter":
        data = yield _share(machine, op, operands[0], mesh, at)
        shards, ready = [each for each, _ in data], all_ready(data)
    if step.name == "tf.DTensorAllReduce":
        return [(_reduce(machine, step, shards, operands[-1][0], mesh, at.core), ready)]
    source, target = (
        _read(machine, op, parse_layout, op.attributes.get(name, ""))
        for name in ("input_layout", "output_layout")
    )
    if step.name == "tf.DTensorAllGather":
        term = _assemble(machine, shards, source, op.operands[0].type)
    elif not source.is_replicated:
        raise machine.cannot_run(op, "its input is sharded")
    return [(_shard(machine, term, target, at.core, op.results[0].type), ready)]


def _share(machine: Interpreter, op: Operation, datum: Datum, mesh: Mesh, at: Context) -> Task:
    """Gives every device of the mesh the value of each."""
    port = Port(f"{op.name} on mesh '{mesh.name}'", op.operands[0].type)
    cores = range(_count(mesh))
    for core in cores:
        address = (mesh, at.core, core), port.channel
        machine.scheduler.send(address, Message(datum, port, Transfer(op, "mesh"), at.scope))
    data = []
    for core in cores:
        message = yield from machine.scheduler.receive(((mesh, core, at.core), port.channel), op)
        machine.trace.deliveries.append((message.scope, at.scope, op))
        data.append(message.datum)
    return data


def _reduce(
    machine: Interpreter, step: Step, shards: list[Term], groups: Term, mesh: Mesh, core: int
) -> Term:
    table = machine.equality.evaluator.constant(groups) if groups.closed else None
    if table is None or table.ndim != 2:
        raise machine.cannot_run(step.op, "its groups are not a constant")
    ids = mesh.local_ids or (0,)
    group = next((row for row in table.tolist() if ids[core] in row), [ids[core]])
    parts = [shard for id, shard in zip(ids, shards, strict=True) if id in group]
    kind = as_string(step.op.attributes.get("reduce_op")) or ""
    if kind in ("Add", "Any"):
        # Adding zeros is how one device's value reaches the others. The sign of a zero is let go.
        parts = [part for part in parts if not _is_zero(part)] or parts[:1]
    combine = head(_REDUCTIONS.get(kind, kind), step.op.results[0].type)
    total = parts[0]
    for part in parts[1:]:
        total = machine.terms.apply(combine, (total, part))
    return total


def _is_zero(term: Term) -> bool:
    return not term.arguments and bool(_ZERO.fullmatch(term.head.text("value")))


def _device_view(
    machine: Interpreter, op: Operation, env: Environment, mesh: Mesh, core: int
) -> Environment:
    """The values as one device sees them: its own id, and its shards of the arguments."""
    view = dict(env)
    arguments = machine.entry.body.arguments
    if arguments and arguments[0] in view and arguments[0].type == "tensor<i32>":
        device_id = machine.terms.constant((mesh.local_ids or (0,))[core], "tensor<i32>")
        view[arguments[0]] = device_id, START
    for argument, attributes in zip(arguments, argument_attributes(machine.entry), strict=False):
        if argument in view and whole_type(argument, attributes) != argument.type:
            layout = _read(machine, op, parse_layout, attributes["tf._layout"])
            if core < _count(layout.mesh):
                shard = _shard(machine, view[argument][0], layout, core, argument.type)
                view[argument] = shard, START
    return view


def _layout_of_shard(machine: Interpreter, cluster: Operation, value: Value) -> Layout | None:
    """The layout that SPMD expansion left on the op that makes `value`."""
    arguments = zip(machine.entry.body.arguments, argument_attributes(machine.entry), strict=False)
    for argument, attributes in arguments:
        if argument is value and whole_type(argument, attributes) != argument.type:
            return _read(machine, cluster, parse_layout, attributes["tf._layout"])
    for op in cluster.body.operations:
        for result, text in zip(
            op.results, as_array(op.attributes.get("_layout")) or (), strict=False
        ):
            if result is value:
                return _read(machine, op, parse_layout, text)
    return None


def _count(mesh: Mesh) -> int:
    return max(len(mesh.local_ids), 1)


def _place(layout: Layout, core: int) -> list[int]:
    mesh = layout.mesh
    if layout.is_replicated:
        return [0] * len(layout.specs)
    coordinates = mesh.coordinates(mesh.global_ids.index(mesh.local_ids[core % _count(mesh)]))
    return [coordinates.get(spec, 0) for spec in layout.specs]


def _shard(machine: Interpreter, whole: Term, layout: Layout, core: int, type: str) -> Term:
    if all(count == 1 for count in layout.shard_counts):
        return whole
    attributes = ("counts", str(list(layout.shard_counts))), ("place", str(_place(layout, core)))
    return machine.terms.apply(head("shard", type, attributes), (whole,))


def _assemble(machine: Interpreter, shards: list[Term], layout: Layout, shard_type: str) -> Term:
    counts = list(layout.shard_counts)
    if len(set(shards)) == 1 and all(count == 1 for count in counts):
        return shards[0]
    type, tensor = shard_type, types.as_tensor(shard_type)
    if tensor and tensor.shape and len(tensor.shape) == len(counts):
        shape = tuple(size and size * n for size, n in zip(tensor.shape, counts, strict=True))
        type = str(tensor._replace(shape=shape))
    places = [_place(layout, core) for core in range(len(shards))]
    attributes = ("counts", str(counts)), ("places", str(places))
    return machine.terms.apply(head("assemble", type, attributes), tuple(shards))


def _read(
    machine: Interpreter, op: Operation, parse: Callable[[str], _Parsed], text: str
) -> _Parsed:
    try:
        return parse(text)
    except ValueError as error:
        raise machine.cannot_run(op, str(error)) from error
