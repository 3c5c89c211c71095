"""`-tf-tpu-host-computation-expansion`: trivial ops that only host ops use go to the host."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes.job import Job, Pass


def _prepare(job: Job) -> list[Operation]:
    return job.sites.neighbourhood([*job.marked, *job.sites.named("tf.Identity", "tf.Cast")])


PASS = Pass(("markers", "dependence", "expansion"), _prepare)
