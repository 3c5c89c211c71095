"""The supplied facts of rules/dtensor/dtensor.egg: what the text of each mesh and layout says."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from eqsat.ir import types
from eqsat.ir.attributes import as_array, as_dictionary, is_string, quote
from eqsat.ir.core import Operation, Value
from eqsat.ops.meshes import Layout, Mesh, parse_layout, parse_mesh
from eqsat.syntax.dense import canonical_elements
from eqsat.targets.tpu.passes.context import PassContext

SEND = "tf.DTensorSend"
RECV = "tf.DTensorRecv"
LAYOUT = "tf.DTensorLayout"
RELAYOUT = "tf.Relayout"
NONE = "none"

_Parsed = TypeVar("_Parsed")
_PROGRAM_KEY = "tf._XlaCompileMlirPlaceholderProgramKey"
_LOWERED = (
    *("tf.XlaSendToHost", "tf._XlaSendFromHostV2", "tf._HostSend"),
    *("tf.XlaRecvFromHost", "tf._XlaRecvAtHostV2", "tf._HostRecv"),
)
_ARITIES = {SEND: (1, 0), RECV: (0, 1), LAYOUT: (1, 1), RELAYOUT: (1, 1)}
_MESH_KEYS = {SEND: "target_mesh", RECV: "mesh"}
_LAYOUT_KEYS = {SEND: "target_layout", RECV: "source_layout", LAYOUT: "layout", RELAYOUT: "layout"}
_NUMBER = re.compile(r"(?:u?i(?:8|16|32|64)|b?f16|f32|f64)")


class MeshFacts:
    """Reads the meshes and layouts of some ops, and describes each of them once."""

    def __init__(self, context: PassContext) -> None:
        self._context = context
        self._facts = context.facts
        self._meshes: dict[Mesh, str] = {Mesh(): NONE}
        self._layouts: dict[Layout, str] = {}
        self._fitted: set[tuple[str, str]] = set()
        self._read_layouts: dict[str, tuple[Layout, str]] = {}

    def supply_transfers(self) -> list[Operation]:
        """Describe the transfers and what stands round them, and return those ops."""
        sites = self._context.sites
        ends = sites.named(SEND, RECV)
        values = [value for op in ends for value in (*op.operands, *op.results)]
        annotations = [op for op in sites.users_of(values) if op.name == LAYOUT]
        described = [*ends, *self._context.clusters, *sites.producers_of(ends), *annotations]
        self.supply(dict.fromkeys(described))
        return [*described, *sites.named(_PROGRAM_KEY, *_LOWERED)]

    def supply(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op.name in _ARITIES:
                self._dtensor_op(op)
            elif op.name == "tf_device.cluster":
                self._mesh_attribute(op, "_mesh")
            elif op.name == "func.func":
                self._declare(op, argument_attributes(op, "tf._layout"))
            if texts := as_array(op.attributes.get("_layout")):
                self._declare(op, zip(op.results, texts, strict=False))

    def mesh(self, mesh: Mesh) -> str:
        """The mesh's name in the rules."""
        if mesh not in self._meshes:
            name = self._meshes[mesh] = str(mesh)
            self._describe_mesh(mesh, name)
        return self._meshes[mesh]

    def _dtensor_op(self, op: Operation) -> None:
        self._check(op)
        site, key = self._context.sites.site[op], _LAYOUT_KEYS[op.name]
        if op.name in _MESH_KEYS:
            self._mesh_attribute(op, _MESH_KEYS[op.name])
        name = NONE
        if key in op.attributes:
            name = self._layout_on(op, op.attributes[key], (*op.operands, *op.results))
        self._facts["layout-attribute"].append((site, key, name))
        if op.name == RECV:
            type = op.results[0].type
            self._facts["dtensor-zeros"].append((type, _zeros(type)))

    def _check(self, op: Operation) -> None:
        """What TensorFlow's verifier asks of the op, as far as the rules rely on it."""
        operands, results = _ARITIES[op.name]
        required = _MESH_KEYS.get(op.name, "layout")
        problem = ""
        if (len(op.operands), len(op.results)) != (operands, results) or op.regions:
            problem = f"requires {operands} operand(s), {results} result(s) and no region"
        elif op.name in _MESH_KEYS and not is_string(op.attributes.get("key")):
            problem = "requires a string attribute 'key'"
        elif required not in op.attributes:
            problem = f"requires attribute '{required}'"
        elif op.name in _MESH_KEYS and not self._read(op, parse_mesh, op.attributes[required]).size:
            problem = f"requires a '{required}' that has devices"
        if problem:
            raise self._context.module.error(op, f"'{op.name}' op {problem}")

    def _read(self, op: Operation, parse: Callable[[str], _Parsed], text: str) -> _Parsed:
        try:
            return parse(text)
        except ValueError as error:
            raise self._context.module.error(op, f"'{op.name}' op has an {error}") from None

    def _mesh_attribute(self, op: Operation, key: str) -> None:
        text = op.attributes.get(key)
        mesh = Mesh() if text in (None, '""') else self._read(op, parse_mesh, text or "")
        self._facts["mesh-attribute"].append((self._context.sites.site[op], key, self.mesh(mesh)))

    def _declare(self, op: Operation, layouts: Iterable[tuple[Value, str]]) -> None:
        for value, text in layouts:
            if text != '""':
                row = (self._context.sites.value(value), self._layout_on(op, text, [value]))
                self._facts["layout-declared"].append(row)

    def _layout_on(self, op: Operation, text: str, values: Iterable[Value]) -> str:
        """The name of the layout in `text`, having worked out how it cuts `values`."""
        if text not in self._read_layouts:
            layout = self._read(op, parse_layout, text)
            self._read_layouts[text] = layout, self._layout(layout)
        layout, name = self._read_layouts[text]
        for value in values:
            if (name, value.type) not in self._fitted:
                self._fitted.add((name, value.type))
                try:
                    shard = _shard_type(layout, value.type)
                except ValueError as error:
                    self._facts["layout-misfit"].append((name, value.type, str(error)))
                else:
                    row = (name, value.type, shard, shape_attribute(shard))
                    self._facts["layout-local"].append(row)
        return name

    def _layout(self, layout: Layout) -> str:
        if layout not in self._layouts:
            name = self._layouts[layout] = str(layout)
            facts, mesh = self._facts, layout.mesh
            facts["layout-mesh"].append((name, self.mesh(mesh)))
            facts["layout-string"].append((name, quote(name)))
            facts["layout-pieces"].append((name, layout.pieces))
            facts["layout-placement"].append((name, str((mesh.local_ids, layout.placement))))
            cuts = zip(reversed(layout.specs), reversed(layout.shard_counts), strict=True)
            for axis, (spec, count) in enumerate(cuts):
                facts["layout-axis"].append((name, axis, spec if count > 1 else ""))
            gathered = self._layout(mesh.replicated(len(layout.specs)))
            facts["layout-gathered"].append((name, gathered))
        return self._layouts[layout]

    def _describe_mesh(self, mesh: Mesh, name: str) -> None:
        facts = self._facts
        facts["mesh-type"].append((name, mesh.device_type))
        facts["mesh-size"].append((name, len(mesh.local_ids), mesh.size))
        facts["mesh-host"].append((name, mesh.host))
        facts["mesh-devices"].append((name, ",".join(mesh.canonical_devices)))
        for ordinal, device in enumerate(mesh.local_devices):
            facts["mesh-device"].append((name, ordinal, quote(device)))
        table = f"tensor<{mesh.size}xi32>"
        facts["mesh-ordinals"].append((name, _dense(str(list(mesh.ordinals)), table), table))
        if len({*mesh.local_ids} & {*range(mesh.size)}) != len(mesh.local_ids):
            facts["mesh-misnumbered"].append((name,))
        group = f"tensor<1x{mesh.size}xi32>"
        ids = _dense(str([list(range(mesh.size))]), group)
        kind = quote(mesh.local_devices[0].rpartition(":")[0])
        facts["mesh-group"].append((name, ids, group, kind))


def argument_attributes(function: Operation, key: str) -> list[tuple[Value, str]]:
    """The function's arguments that have the attribute `key`, each with its text."""
    arguments = function.body.arguments if function.blocks else ()
    listed = [
        as_dictionary(each) or {} for each in as_array(function.attributes.get("arg_attrs")) or ()
    ]
    return [(value, own[key]) for value, own in zip(arguments, listed, strict=False) if key in own]


def shape_attribute(type: str) -> str:
    tensor = types.as_tensor(type)
    if tensor is None or tensor.shape is None:
        return "#tf_type.shape<*>"
    sizes = "x".join(["?" if size is None else str(size) for size in tensor.shape])
    return f"#tf_type.shape<{sizes}>"


def _shard_type(layout: Layout, type: str) -> str:
    """The type of one device's part of a tensor. Raises `ValueError` if there is none."""
    if layout.pieces == 1:
        return type
    if layout.is_parted or layout.mesh.use_xla_spmd:
        raise ValueError(f"layout '{layout}' is parted, or leaves the sharding to XLA")
    tensor = types.as_tensor(type)
    if tensor is None or tensor.shape is None:
        raise ValueError(f"layout '{layout}' needs a tensor of known rank")
    return str(tensor._replace(shape=layout.local_shape(tensor.shape)))


def _zeros(type: str) -> str:
    tensor = types.as_tensor(type)
    if tensor is None or tensor.static_shape is None:
        return NONE
    if tensor.element == "i1":
        return _dense("false", type)
    if _NUMBER.fullmatch(tensor.element):
        return _dense("0.0" if "f" in tensor.element else "0", type)
    return NONE


def _dense(elements: str, type: str) -> str:
    return f"dense<{canonical_elements(elements, type)}> : {type}"
