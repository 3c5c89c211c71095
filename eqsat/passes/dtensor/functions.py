"""Running rules/dtensor-functions.egg on one end of a transfer."""

from __future__ import annotations

from typing import Literal, NamedTuple

from eqsat.engine.database import Snapshot
from eqsat.ir.core import Module, Operation, Value
from eqsat.passes.dtensor.facts import MeshFacts
from eqsat.passes.job import Job, Pass, Settings
from eqsat.passes.pipeline import deep_recursion
from eqsat.passes.runner import Runner
from eqsat.tf.meshes import Mesh

_FILES = ("dtensor", "dtensor-functions", "dtensor-lowering")


class Request(NamedTuple):
    op: Operation
    function: Literal[
        "counterpart", "recv-to-xla", "send-to-xla", "send-from-device-zero", "cpu-send", "cpu-recv"
    ]
    type: str | None = None
    value: Value | None = None
    sending_mesh: Mesh | None = None
    """The empty mesh asks the rules to look it up."""

    def prepare(self, job: Job) -> list[Operation]:
        meshes = MeshFacts(job)
        site = job.sites.site[self.op]
        job.facts["dtensor-asked"].append((site, self.function))
        if self.type is not None:
            job.facts["dtensor-given-type"].append((site, self.type))
        if self.value is not None:
            job.facts["dtensor-given-value"].append((site, job.sites.value(self.value)))
        if self.sending_mesh is not None:
            job.facts["dtensor-given-mesh"].append((site, meshes.mesh(self.sending_mesh)))
        return meshes.supply_transfers()


class Answer(NamedTuple):
    module: Module
    counterpart: Operation | None
    """An op of the module that was asked about."""


def answer(module: Module, request: Request, settings: Settings) -> Answer:
    pass_ = Pass(_FILES, request.prepare)
    runner = _PairingRunner([pass_], module, settings)
    with deep_recursion():
        result = runner.run(pass_, module)
    return Answer(result, runner.counterparts.get(request.op))


class _PairingRunner(Runner):
    """Also keeps the pairs that the rules found, which are gone once the run has ended."""

    counterparts: dict[Operation, Operation]

    def decode(self, job: Job, snapshot: Snapshot) -> Module:
        ops, sites = job.sites.ops, range(len(job.sites.ops))
        self.counterparts = {
            ops[site]: ops[other]
            for site, other, _ in snapshot.rows("dtensor-counterpart")
            if site in sites and other in sites
        }
        return super().decode(job, snapshot)
