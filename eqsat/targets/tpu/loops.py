"""How often the regions of control flow run."""

from __future__ import annotations

from eqsat.ir.core import Module, Operation
from eqsat.partition.cost import CostModel

IF, CASE, WHILE = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion"


def region_runs(op: Operation, trips: int | None, module: Module, model: CostModel) -> list[float]:
    """How often each region runs when `op` does. `trips` is a loop's count, if it is known."""
    line = module.locate(op).line if model.trips or model.odds else 0
    if op.name == WHILE:
        count = model.trips.get(line, model.unknown_trips) if trips is None else trips
        return [count + 1, count]
    if op.name == IF:
        odds = model.odds.get(line, model.then_odds)
        return [odds, 1 - odds]
    return [1 / len(op.regions) if op.name == CASE else 1.0 for _ in op.regions]
