"""Which attributes of an op have a say in what it computes."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.ops.table import BUILT_IN_OPS, MAP_MARKER, MARKER, OpTable
from eqsat.semantics.terms import Attributes

_MEANINGLESS = frozenset(
    {
        MARKER,
        MAP_MARKER,
        "_class",
        "_global_shape",
        "_has_manual_control_dependencies",
        "_layout",
        "_output_shapes",
        "_xla_inferred_shapes",
        "device",
    }
)


def meaningful_attributes(op: Operation, ops: OpTable = BUILT_IN_OPS) -> Attributes:
    """An attribute that has its default value counts as absent, but to a user's kernel."""
    if op.name in ops.kernels:
        given = {**ops[op.name].defaults, **op.attributes}
        return tuple(sorted(each for each in given.items() if each[0] not in _MEANINGLESS))
    if not op.attributes:
        return ()
    defaults = ops[op.name].defaults
    kept = (
        (name, text)
        for name, text in op.attributes.items()
        if name not in _MEANINGLESS and (text != defaults.get(name, "false") or name == "value")
    )
    return tuple(sorted(kept))
