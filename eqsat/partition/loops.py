"""How often the regions of control flow run."""

from __future__ import annotations

import re
from collections.abc import Mapping

from eqsat.ir.core import Module, Operation, Value
from eqsat.partition.cost import CostModel

IF, CASE, WHILE = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion"

_INTEGER = re.compile(r"dense<(-?[0-9]{1,19})> : tensor<i(32|64)>")
_MOST_TRIPS = 2**31 - 1


def trip_count(loop: Operation, producer: Mapping[Value, Operation]) -> int | None:
    """The trips of `for (i = a; i < b; i += c)`, if a, b and c are constants and i cannot wrap."""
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
    constants = [op.attributes.get("value", "") for op in bounds if op and op.name == "tf.Const"]
    found = [match for match in map(_INTEGER.fullmatch, constants) if match]
    if add.operands[0] is not body.arguments[index] or len(found) < len(bounds):
        return None
    start, stop, step = (int(match[1]) for match in found)
    if step <= 0:
        return None
    trips = max(0, -((start - stop) // step))
    wraps = start + trips * step >= 2 ** (int(found[0][2]) - 1)
    return None if wraps or trips > _MOST_TRIPS else trips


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
