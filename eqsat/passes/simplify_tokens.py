"""`-eqsat-simplify-tokens`: the laws of `mhlo.after_all`."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.passes.job import Job, Pass


def _prepare(job: Job) -> list[Operation]:
    joins = job.sites.named("mhlo.after_all")
    if not joins:
        return []
    return [*job.sites.neighbourhood(joins), *job.sites.named("mhlo.send", "mhlo.recv")]


PASS = Pass(("after-all",), _prepare)
