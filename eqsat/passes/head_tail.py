"""`-tf-extract-head-tail-outside-compilation`: host ops that can run before or after the device."""

from __future__ import annotations

from collections.abc import Collection

from eqsat.ir.core import Operation
from eqsat.ir.diagnostics import EqsatError
from eqsat.passes.job import Job, Pass
from eqsat.passes.ordering import Ordering
from eqsat.passes.plan import Promise
from eqsat.passes.splittable import require_splittable
from eqsat.tf.devices import Devices

EMBEDDING_OPS = (
    "tf.EnqueueTPUEmbeddingArbitraryTensorBatch",
    "tf.EnqueueTPUEmbeddingRaggedTensorBatch",
    "tf.EnqueueTPUEmbeddingSparseTensorBatch",
    "tf.RecvTPUEmbeddingActivations",
    "tf.SendTPUEmbeddingGradients",
)
"""TensorFlow moves these, and moves ops past them, whatever their effects."""

_SHARED = ("markers", "dependence", "edges", "launch")


def _prepare(job: Job) -> list[Operation]:
    require_splittable(job)
    site, marked = job.sites.site, set(job.marked)
    focus: list[Operation] = []
    candidates: list[Operation] = []
    for cluster in job.clusters:
        own = [op for op in cluster.body.operations if op in marked]
        candidates += own
        for earlier, later in job.effects.order(cluster.body, EMBEDDING_OPS) if own else ():
            if earlier in marked or later in marked:
                job.facts["must-precede"].append((site[earlier], site[later]))
                focus += (earlier, later)
        ordering = Ordering(job, cluster, set(own), (), Promise.COMPATIBLE)
        unseen = ordering.waits_for_entry | ordering.holds_up_exit
        job.facts["needs-exchange"].extend([(site[op],) for op in own if op in unseen])
    return focus + _supply_moves(job, candidates)


def moving(head: Collection[Operation], tail: Collection[Operation]) -> Pass:
    """The pass that moves just these ops."""

    def prepare(job: Job) -> list[Operation]:
        for table, ops in (("in-head", head), ("in-tail", tail)):
            job.facts[table].extend(sorted([(job.sites.site[op],) for op in ops]))
        return _supply_moves(job, [*head, *tail])

    return Pass((*_SHARED, "moves"), prepare)


def _supply_moves(job: Job, candidates: list[Operation]) -> list[Operation]:
    """Supply the hosts, and return the ops that matter if the candidates move."""
    sites = job.sites
    devices = Devices(job.module)
    holders = {sites.parent(op) for op in candidates}
    clusters = [cluster for cluster in job.clusters if cluster in holders]
    for cluster in clusters:
        try:
            host = devices.first_host(cluster, job.is_replicated(cluster))
            job.facts["edge-host"].append((sites.site[cluster], host))
        except EqsatError as error:
            why = error.diagnostics[0]
            job.facts["no-edge-host"].append((sites.site[cluster], why.message, why.help))
    returned = sites.producers_of([cluster.body.operations[-1] for cluster in clusters])
    users = sites.users_of([value for cluster in clusters for value in cluster.results])
    return [*sites.neighbourhood(candidates), *returned, *users]


PASS = Pass((*_SHARED, "head-tail", "moves"), _prepare)
