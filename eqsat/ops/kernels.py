"""What ties an op to one side, beyond what the op table says of its name."""

from __future__ import annotations

import os
import re
from functools import cache

from eqsat.ir.core import Operation
from eqsat.ir.types import STRING, element_kind
from eqsat.ops.table import BUILT_IN_OPS, OpInfo, OpTable

_COLLECTIVE = re.compile(
    r"Collective(?!AssignGroup|Initialize)|All(Gather|Reduce|ToAll)|ReduceScatter|CrossReplica"
    r"|Nccl|XlaReplicaId"
)
_WITHOUT_KERNEL = ("tf.CaseRegion", "tf.IfRegion", "tf.LegacyCall", "tf.WhileRegion", "tf.Yield")
"""TensorFlow rewrites these before it runs them."""


def is_collective(name: str) -> bool:
    """Whether the op's result depends on which devices run it together."""
    return _COLLECTIVE.search(name) is not None and BUILT_IN_OPS[name] != OpInfo()


def is_device_only(name: str, table: OpTable) -> bool:
    """Whether only the device has a kernel."""
    info = table[name]
    is_known = BUILT_IN_OPS[name].on_device and name not in _WITHOUT_KERNEL
    return is_known and info.on_device and not info.on_cpu


def is_unsupported(op: Operation, table: OpTable) -> bool:
    """Whether the device cannot compile the op, as rules/analysis/support.egg has it."""
    if not op.name.startswith("tf.") or op.name == "tf.Assert":
        return False
    has_string = any(STRING in value.type for value in (*op.operands, *op.results))
    return has_string or not table[op.name].on_device or bool(host_only_type(op, table))


def host_only_type(op: Operation, table: OpTable) -> str | None:
    """An element type of the op that its CPU kernel takes, and its XLA kernel does not."""
    for side, index, elements in _host_only_types().get(op.name, ()):
        values = op.operands if side == "operand" else op.results
        kind = element_kind(values[index].type) if -len(values) <= index < len(values) else ""
        if kind in elements and op.name not in table.declared:
            return kind
    return None


@cache
def _host_only_types() -> dict[str, list[tuple[str, int, list[str]]]]:
    rows: dict[str, list[tuple[str, int, list[str]]]] = {}
    path = os.path.join(os.path.dirname(__file__), "kernel_types.tsv")
    with open(path, encoding="utf-8") as file:
        for line in file.readlines()[1:]:
            name, side, index, *elements = line.split()
            rows.setdefault(name, []).append((side, int(index), elements))
    return rows
