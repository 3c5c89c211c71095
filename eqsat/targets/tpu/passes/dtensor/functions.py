"""Running rules/dtensor/dtensor-functions.egg on one end of a transfer."""

from __future__ import annotations

from typing import Literal, NamedTuple

from eqsat.egraph.database import Snapshot
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.memory import deep_recursion
from eqsat.ops.meshes import Mesh
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.dtensor.facts import MeshFacts
from eqsat.targets.tpu.passes.runner import Runner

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

    def prepare(self, context: PassContext) -> list[Operation]:
        meshes = MeshFacts(context)
        site = context.sites.site[self.op]
        context.facts["dtensor-asked"].append((site, self.function))
        if self.type is not None:
            context.facts["dtensor-given-type"].append((site, self.type))
        if self.value is not None:
            context.facts["dtensor-given-value"].append((site, context.sites.value(self.value)))
        if self.sending_mesh is not None:
            context.facts["dtensor-given-mesh"].append((site, meshes.mesh(self.sending_mesh)))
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

    def decode(self, context: PassContext, snapshot: Snapshot) -> Module:
        ops, sites = context.sites.ops, range(len(context.sites.ops))
        self.counterparts = {
            ops[site]: ops[other]
            for site, other, _ in snapshot.rows("dtensor-counterpart")
            if site in sites and other in sites
        }
        return super().decode(context, snapshot)
