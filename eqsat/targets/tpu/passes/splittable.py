"""Host ops that cannot leave their cluster and still mean the same."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.ops.op_effects import is_handle
from eqsat.ops.resources import Footprint, locks
from eqsat.ops.table import MAP_MARKER, is_marked
from eqsat.targets.tpu.analysis.stateless import Claims
from eqsat.targets.tpu.passes.context import PassContext
from eqsat.targets.tpu.passes.ordering import conflict


def require_splittable(context: PassContext) -> None:
    module, claims = context.module, Claims(context.module, context.settings.ops)
    hosted = []
    for cluster in context.clusters if context.marked else ():
        marked = list(filter(is_marked, list(cluster.walk())[:-1]))
        if marked and "_mesh" in cluster.attributes:
            raise module.error(
                marked[0],
                f"'{marked[0].name}' op needs the host, but its cluster runs on each device of a "
                "DTensor mesh, and the host would serve only one of them",
                "put it in a cluster on a CPU mesh, or lower the mesh's cluster to a TPU cluster",
            )
        hosted += marked
        _refuse_lost_handles(context, [inner for op in marked for inner in op.walk()])
    for op in claims.run_by(hosted):
        if MAP_MARKER in op.attributes and any(map(is_marked, context.sites.ancestors(op))):
            message = "map_outside_compilation inside control flow is not implemented."
            raise module.error(op, f"'{op.name}' op {message}")
        if effect := claims.belied_by(op):
            raise module.error(
                op,
                f"'{op.name}' op claims to be stateless, but runs {effect.name} at line "
                f"{module.locate(effect).line}, which the host would reorder or drop",
                "set is_stateless = false, or use tf.StatefulPartitionedCall",
            )


def _refuse_lost_handles(context: PassContext, host: list[Operation]) -> None:
    """TensorFlow takes a handle that a loop carries for a new one, which gives no edge."""
    for loop in host:
        if loop.name != "tf.WhileRegion" or not any(map(is_handle, loop.operands)):
            continue
        held, inside = _handle_locks(context.effects.footprint(loop)), set(loop.walk())
        for op in host:
            is_apart = op not in inside and set(op.operands).isdisjoint(loop.results)
            if is_apart and conflict(held, _handle_locks(context.effects.own(op))):
                raise context.module.error(
                    loop,
                    f"'{loop.name}' op carries a handle, so the host would not keep it in order "
                    f"with {op.name} at line {context.module.locate(op).line}",
                    "use the handle from outside the loop, as TensorFlow's -canonicalize arranges",
                )


def _handle_locks(footprint: Footprint) -> Footprint:
    return locks({resource: mode for resource, mode in footprint.items() if resource.has_handle})
