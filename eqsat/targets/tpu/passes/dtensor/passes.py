"""`-dtensor-spmd-expansion`: the transfers, and the constants and elementwise ops round them.

`-dtensor-lower-send-recv`: pairs between a TPU mesh and its CPUs become XLA's host transfers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from eqsat.ir.attributes import STRING, as_array
from eqsat.ir.core import Operation, Value
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.dtensor.facts import (
    NONE,
    MeshFacts,
    argument_attributes,
    shape_attribute,
)

_SPLAT = re.compile(rf'(dense<(?:(?!"0x){STRING}|[^\["<>]+)>) : .*')


def _prepare(context: PassContext) -> list[Operation]:
    """Every op of a mesh gains a `_layout`, so all ops are in focus."""
    sites = context.sites
    meshes = MeshFacts(context)
    meshes.supply(sites.ops)
    supply_calls(context)
    if context.settings.host_mesh is not None:
        context.facts["mesh-is-tpu-host"].append((meshes.mesh(context.settings.host_mesh),))
    for op in sites.named("tf.Const"):
        splat = _SPLAT.fullmatch(op.attributes.get("value", ""))
        context.facts["dtensor-splat"].append((sites.site[op], splat[1] if splat else NONE))
    context.facts["dtensor-resized"].extend(
        [(sites.value(value),) for op in sites.ops for value in _resized(op)]
    )
    return sites.ops


def _resized(op: Operation) -> Iterator[Value]:
    """The op's results, or a function's arguments, that are not of their stated global shape."""
    if op.name == "func.func":
        stated = argument_attributes(op, "tf._global_shape")
    else:
        shapes = as_array(op.attributes.get("_global_shape")) or ()
        stated = list(zip(op.results, shapes, strict=False))
    for value, shape in stated:
        if shape not in (shape_attribute(value.type), "#tf_type.shape<*>"):
            yield value


def _prepare_pairs(context: PassContext) -> list[Operation]:
    other_transfers = context.sites.named("tf._XlaSendFromHost", "tf.Send", "tf.Recv")
    return [*MeshFacts(context).supply_transfers(), *other_transfers]


LOWER = Pass(("dtensor", "dtensor-pairs", "dtensor-send-recv", "dtensor-lowering"), _prepare_pairs)
SPMD = Pass(
    (
        *("calls", "dtensor", "dtensor-roles"),
        *("dtensor-shards", "dtensor-shard-limits"),
        *("dtensor-spmd", "dtensor-pairs", "dtensor-spmd-limits", "dtensor-lowering"),
    ),
    _prepare,
)
