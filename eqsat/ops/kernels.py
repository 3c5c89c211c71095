"""What ties an op to one side, beyond what the op table says of its name."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.ir.types import STRING, element_kind
from eqsat.ops.table import BUILT_IN_OPS, OpTable


def is_device_only(name: str, table: OpTable) -> bool:
    """Whether only the device has a kernel."""
    info = table[name]
    is_known = BUILT_IN_OPS[name].on_device and not table.has(name, "rewritten")
    return is_known and info.on_device and not info.on_cpu


def is_unsupported(op: Operation, table: OpTable) -> bool:
    """Whether the device cannot compile the op, as rules/analysis/support.egg has it."""
    if not op.name.startswith("tf.") or op.name == "tf.Assert":
        return False
    has_string = any(STRING in value.type for value in (*op.operands, *op.results))
    return has_string or not table[op.name].on_device or bool(host_only_type(op, table))


def host_only_type(op: Operation, table: OpTable) -> str | None:
    """An element type of the op that its CPU kernel takes, and its XLA kernel does not."""
    for entry in table[op.name].host_only.split():
        where, _, elements = entry.partition(":")
        values, index = op.operands if "in" in where else op.results, int(where.lstrip("inout"))
        kind = element_kind(values[index].type) if -len(values) <= index < len(values) else ""
        if kind in elements.split(",") and op.name not in table.declared:
            return kind
    return None
