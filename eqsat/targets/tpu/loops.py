"""How often the regions of control flow run."""

from __future__ import annotations

from collections.abc import Mapping

from eqsat.ir.core import Module, Operation, Value
from eqsat.partition.cost import CostModel
from eqsat.targets.tpu.analysis.trips import trip_count

IF, CASE, WHILE = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion"


def priced_trips(loop: Operation, producer: Mapping[Value, Operation]) -> int | None:
    """The count that the cost model takes: only that of `for (i = a; i < b; i += c)`.

    Every other loop takes `unknown_trips`, so that costs stay comparable with stored reports.
    """
    condition, body = loop.blocks
    test = producer.get(condition.operations[-1].operands[0])
    if test is None or test.name != "tf.Less" or len(test.operands) != 2:
        return None
    if test.operands[0] not in condition.arguments:
        return None
    index = condition.arguments.index(test.operands[0])
    add = producer.get(body.operations[-1].operands[index])
    if add is None or add.name != "tf.AddV2" or len(add.operands) != 2:
        return None
    bounds = [producer.get(v) for v in (loop.operands[index], test.operands[1], add.operands[1])]
    is_plain = all(op is not None and op.name == "tf.Const" for op in bounds)
    return trip_count(loop, producer) if is_plain and add.operands[0] in body.arguments else None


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
