"""Host ops that cannot leave their cluster and still mean the same."""

from __future__ import annotations

from eqsat.passes.job import Job
from eqsat.tf.ops import MAP_MARKER, is_marked
from eqsat.tf.stateless import Claims


def require_splittable(job: Job) -> None:
    module, claims = job.module, Claims(job.module, job.settings.ops)
    hosted = []
    for cluster in job.clusters if job.marked else ():
        marked = list(filter(is_marked, list(cluster.walk())[:-1]))
        if marked and "_mesh" in cluster.attributes:
            raise module.error(
                marked[0],
                f"'{marked[0].name}' op needs the host, but its cluster runs on each device of a "
                "DTensor mesh, and the host would serve only one of them",
                "put it in a cluster on a CPU mesh, or lower the mesh's cluster to a TPU cluster",
            )
        hosted += marked
    for op in claims.run_by(hosted):
        if MAP_MARKER in op.attributes and any(map(is_marked, job.sites.ancestors(op))):
            message = "map_outside_compilation inside control flow is not implemented."
            raise module.error(op, f"'{op.name}' op {message}")
        if effect := claims.belied_by(op):
            raise module.error(
                op,
                f"'{op.name}' op claims to be stateless, but runs {effect.name} at line "
                f"{module.locate(effect).line}, which the host would reorder or drop",
                "set is_stateless = false, or use tf.StatefulPartitionedCall",
            )
