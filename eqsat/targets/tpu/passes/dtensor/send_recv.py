"""`-dtensor-lower-send-recv`: pairs between a TPU mesh and its CPUs become XLA's host transfers."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.dtensor.facts import MeshFacts


def _prepare(context: PassContext) -> list[Operation]:
    other_transfers = context.sites.named("tf._XlaSendFromHost", "tf.Send", "tf.Recv")
    return [*MeshFacts(context).supply_transfers(), *other_transfers]


PASS = Pass(("dtensor", "dtensor-pairs", "dtensor-send-recv", "dtensor-lowering"), _prepare)
