"""`-dtensor-lower-send-recv`: pairs between a TPU mesh and its CPUs become XLA's host transfers."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes.dtensor.facts import MeshFacts
from eqsat.passes.job import Job, Pass


def _prepare(job: Job) -> list[Operation]:
    other_transfers = job.sites.named("tf._XlaSendFromHost", "tf.Send", "tf.Recv")
    return [*MeshFacts(job).supply_transfers(), *other_transfers]


PASS = Pass(("dtensor", "dtensor-pairs", "dtensor-send-recv", "dtensor-lowering"), _prepare)
