"""`-tf-outside-compiled-to-host-launch`: each marked op gets a launch on the host."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes import reach
from eqsat.passes.job import Job, Pass


def _prepare(job: Job) -> list[Operation]:
    return [*reach.supply_reach(job), *job.marked]


PASS = Pass((*reach.RULES, "launch", "wrap"), _prepare)
