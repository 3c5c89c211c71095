"""DTensor programs: a cluster for each mesh, and pairs of a send and a receive between them.

The steps of all meshes form one sequence, so no program waits for itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from eqsat.fuzz.builder import Attributes, Dice, function, module, tensor
from eqsat.fuzz.statements import FLOAT, dense
from eqsat.ir.attributes import quote
from eqsat.ir.core import Block, Module, Operation, Region, Value

_SHAPES = ((4,), (), (4, 2))


class _Mesh:
    """A mesh, and the ops of its cluster."""

    def __init__(self, name: str, kind: str, size: int, first: int, expanded: bool) -> None:
        ids = ",".join(map(str, range(size)))
        task = "/job:localhost/replica:0/task:0"
        devices = ",".join(f"{task}/device:{kind}:{first + index}" for index in range(size))
        self.text = f"{name}|x={size}|{ids}|{ids}|{devices}"
        self.size = size
        self.expanded = expanded
        self.operations: list[Operation] = []
        self.values: list[tuple[Value, tuple[int, ...], bool]] = []
        """Each with its shape, and whether it is sharded."""

    def layout(self, shape: Sequence[int], sharded: bool = False) -> str:
        specs = ["x," if sharded and not axis else "unsharded," for axis in range(len(shape))]
        return f"sharding_specs:{''.join(specs)} mesh:{self.text}"

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Attributes,
        shape: tuple[int, ...],
        sharded: bool = False,
    ) -> None:
        """An op with one result. Expansion turns `tf.DTensorLayout` ops into attributes."""
        layout, result = self.layout(shape, sharded), Value(tensor(shape, "f32"))
        known = {**attributes, "_global_shape": f"[{_shape(shape)}]"}
        if self.expanded:
            known["_layout"] = f"[{quote(layout)}]"
        self.operations.append(Operation(name, operands, [result], known))
        self.keep(result, shape, sharded)

    def keep(self, value: Value, shape: tuple[int, ...], sharded: bool) -> None:
        if not self.expanded:
            layout = f"#dtensor.layout<{self.layout(shape, sharded)}>"
            attributes = {"global_shape": _shape(shape), "layout": layout}
            op = Operation("tf.DTensorLayout", [value], [Value(value.type)], attributes)
            self.operations.append(op)
            value = op.results[0]
        self.values.insert(0, (value, shape, sharded))


def dtensor_program(header: bytes, steps: Sequence[bytes], *, expanded: bool) -> Module:
    program = _Program(Dice(header), expanded)
    for step in steps:
        program.step(Dice(step))
    return program.finish()


def _shape(shape: Sequence[int]) -> str:
    return f"#tf_type.shape<{'x'.join(map(str, shape))}>"


class _Program:
    def __init__(self, dice: Dice, expanded: bool) -> None:
        size = dice.pick([1, 2, 4])
        self.meshes = [
            _Mesh("host", "CPU", size if expanded else dice.pick([1, 1, 2]), 0, expanded),
            _Mesh("other", "TPU" if expanded else dice.pick(["TPU", "CPU"]), size, 4, expanded),
        ]
        self.order = dice.pick([self.meshes, self.meshes[::-1]])
        self.arguments = [Value("tensor<i32>")]
        self.argument_attributes = [f"{{tf._global_shape = {_shape(())}}}"]
        self.keys = 0

    def step(self, dice: Dice) -> None:
        action = dice.pick([self._transfer, self._compute, self._compute, self._argument])
        mesh = dice.pick(self.meshes)
        if not mesh.values and action != self._argument:
            self._argument(dice, mesh)
        action(dice, mesh)

    def _argument(self, dice: Dice, mesh: _Mesh) -> None:
        shape = dice.pick(_SHAPES)
        sharded = dice.chance(0.4) and bool(shape) and mesh.size > 1 and not mesh.expanded
        self.arguments.append(Value(tensor(shape, "f32")))
        self.argument_attributes.append(
            f"{{tf._global_shape = {_shape(shape)}, "
            f"tf._layout = {quote(mesh.layout(shape, sharded))}, tf._mesh = {quote(mesh.text)}}}"
        )
        mesh.keep(self.arguments[-1], shape, sharded)

    def _compute(self, dice: Dice, mesh: _Mesh) -> None:
        value, shape, sharded = dice.pick(mesh.values[:3])
        if dice.chance(0.3):
            mesh.add("tf.Const", (), dense(2, FLOAT), ())
        fitting = [each for each, *kind in mesh.values if kind in ([shape, sharded], [(), False])]
        name = dice.pick(["tf.Sub", "tf.Mul"])
        mesh.add(name, [value, dice.pick(fitting)], {}, shape, sharded)

    def _transfer(self, dice: Dice, source: _Mesh) -> None:
        (target,) = [mesh for mesh in self.meshes if mesh is not source]
        value, shape, sharded = dice.pick(source.values[:3])
        key, mesh = quote(f"communication_key_{self.keys}"), f"#dtensor.mesh<{target.text}>"
        self.keys += 1
        layout = f"#dtensor.layout<{target.layout(shape)}>"
        send = {"key": key, "target_layout": layout, "target_mesh": mesh}
        source.operations.append(Operation("tf.DTensorSend", [value], (), send))
        layout = f"#dtensor.layout<{source.layout(shape, sharded)}>"
        receive = {"key": key, "mesh": mesh, "shape": _shape(shape), "source_layout": layout}
        target.add("tf.DTensorRecv", (), receive, shape)

    def finish(self) -> Module:
        clusters = [_cluster(mesh) for mesh in self.order]
        results = [result for cluster in clusters for result in cluster.results]
        body = Block(self.arguments, [*clusters, Operation("func.return", results)])
        main = function("main", body, {"arg_attrs": f"[{', '.join(self.argument_attributes)}]"})
        return module([main])


def _cluster(mesh: _Mesh) -> Operation:
    """It returns the values that it does not use."""
    used = {value for op in mesh.operations for value in op.operands}
    unused = [value for op in mesh.operations for value in op.results if value not in used]
    body = Block((), [*mesh.operations, Operation("tf_device.return", unused)])
    results = [Value(value.type) for value in unused]
    attributes = {"_mesh": quote(mesh.text)}
    return Operation("tf_device.cluster", (), results, attributes, [Region([body])])
