"""DTensor's meshes and layouts, and its transfers one end at a time. docs/dtensor.md is the guide.

Each lowering takes a module and one of its ops, and returns a new module. The ops of the new module
are new objects too, so look the next end up there, with `find_send` or `find_recv`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict, Unpack

from eqsat.api import Path, deliver, rule_options
from eqsat.ir import types
from eqsat.ir.attributes import as_string
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ops.meshes import Layout, Mesh, parse_layout, parse_mesh
from eqsat.syntax import parse
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.dtensor.facts import RECV, SEND
from eqsat.targets.tpu.passes.dtensor.functions import Answer, Request, answer

__all__ = [
    "Layout",
    "Mesh",
    "counterpart",
    "find_recv",
    "find_send",
    "lower_cpu_recv",
    "lower_cpu_send",
    "lower_recv_to_xla",
    "lower_send_to_xla",
    "parse_layout",
    "parse_mesh",
]


class _Options(TypedDict, total=False):
    """As for `eqsat.run_passes`."""

    rules: Path | Iterable[Path]
    rules_dir: Path | None
    disable_rules: str | Iterable[str]
    diagnostics: list[Diagnostic] | None


def find_send(module: Module, key: str) -> Operation:
    """The first `tf.DTensorSend` with this key."""
    return _find(module, SEND, key)


def find_recv(module: Module, key: str) -> Operation:
    """The first `tf.DTensorRecv` with this key."""
    return _find(module, RECV, key)


def counterpart(module: Module, op: Operation, **options: Unpack[_Options]) -> Operation:
    """The other end of a `tf.DTensorSend` or `tf.DTensorRecv`, whether it is lowered or not."""
    if op.name not in (SEND, RECV):
        raise module.error(
            op,
            "Error checking if is same for DTensorOp and DTensorRecv.",
            f"'{op.name}' is neither a '{SEND}' nor a '{RECV}'",
        )
    _require(module, op, op.name)
    found = _ask(module, Request(op, "counterpart"), options).counterpart
    if found is None:
        raise module.error(op, f"'{op.name}' op is paired by no rule")
    return found


def lower_recv_to_xla(
    module: Module, op: Operation, output_type: str | None = None, **options: Unpack[_Options]
) -> Module:
    """Replace a receive by `tf._XlaRecvAtHostV2` on a CPU mesh, or else by `tf.XlaRecvFromHost`.

    Its users take the new result, whose type is `output_type` or else that of the old one.
    """
    _require(module, op, RECV)
    if output_type is None:
        type = op.results[0].type if op.results else None
    else:
        type = _tensor_type(module, op, output_type)
    return _ask(module, Request(op, "recv-to-xla", type=type), options).module


def lower_send_to_xla(
    module: Module,
    op: Operation,
    layout: Layout | str | None = None,
    value: Value | None = None,
    *,
    send_from_device_zero: bool = False,
    **options: Unpack[_Options],
) -> Module:
    """Replace a send by `tf.XlaSendToHost` on a TPU mesh, or else by `tf._XlaSendFromHostV2`.

    The mesh is that of `layout`, or else of the send's cluster. What is sent is `value`, or else
    the op's operand. CPU i sends to TPU i, or with `send_from_device_zero` to TPU 0; the caller
    must then see to it that only one CPU runs the send.
    """
    _require(module, op, SEND)
    if isinstance(layout, str):
        layout = parse_layout(layout)
    request = Request(
        op,
        "send-from-device-zero" if send_from_device_zero else "send-to-xla",
        value=value or next(iter(op.operands), None),
        sending_mesh=(layout or Layout()).mesh,
    )
    return _ask(module, request, options).module


def lower_cpu_send(module: Module, op: Operation, **options: Unpack[_Options]) -> Module:
    """Replace a send between CPU meshes by one `tf._HostSend` for each receiving device.

    If the sending mesh has several devices, only the first sends.
    """
    _require(module, op, SEND)
    return _ask(module, Request(op, "cpu-send", sending_mesh=Mesh()), options).module


def lower_cpu_recv(
    module: Module, op: Operation, send_mesh: Mesh | str | None = None, **options: Unpack[_Options]
) -> Module:
    """Replace a receive between CPU meshes by one `tf._HostRecv` for each receiving device.

    Each device runs only its own. `send_mesh` defaults to the mesh of the counterpart's cluster,
    or without a counterpart to that of the op's `source_layout`.
    """
    _require(module, op, RECV)
    mesh = parse_mesh(send_mesh) if isinstance(send_mesh, str) else send_mesh or Mesh()
    return _ask(module, Request(op, "cpu-recv", sending_mesh=mesh), options).module


def _find(module: Module, name: str, key: str) -> Operation:
    for op in module.op.walk():
        if op.name == name and as_string(op.attributes.get("key")) == key:
            return op
    raise module.error(module.op, f"no '{name}' op has the key '{key}'")


def _require(module: Module, op: Operation, name: str) -> None:
    if op.name != name:
        raise module.error(op, f"expected a '{name}' op, but got '{op.name}'")
    if op not in module.op.walk():
        raise module.error(
            op,
            f"'{name}' op is not in this module",
            "each lowering returns a new module; look the op up there with find_send or find_recv",
        )


def _tensor_type(module: Module, op: Operation, text: str) -> str:
    """`text` as the IR spells it."""
    try:
        ops = parse(f'%0 = "tf.Placeholder"() : () -> {text}').op.body.operations
    except EqsatError:
        ops = ()
    if len(ops) != 1 or types.as_tensor(ops[0].results[0].type) is None:
        raise module.error(op, f"'{op.name}' op cannot receive '{text}', which is no tensor type")
    return ops[0].results[0].type


def _ask(module: Module, request: Request, options: _Options) -> Answer:
    rules = rule_options(
        options.get("rules", ()), options.get("rules_dir"), options.get("disable_rules", ())
    )
    settings = Settings(rules)
    found = answer(module, request, settings)
    deliver(settings.diagnostics, options.get("diagnostics"))
    return found
