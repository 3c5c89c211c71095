"""The one lowering to `tf_device.parallel_execute`, for a plan from anywhere."""

from __future__ import annotations

from itertools import pairwise

from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.memory import deep_recursion
from eqsat.targets.tpu.passes.context import Settings
from eqsat.targets.tpu.passes.extract import extracting
from eqsat.targets.tpu.passes.head_tail import moving
from eqsat.targets.tpu.passes.plan import Plan
from eqsat.targets.tpu.passes.runner import Runner


def lower(module: Module, plan: Plan, settings: Settings) -> Module:
    """Move the plan's head and tail out of their clusters, and then split what is left."""
    move = moving(plan.head, plan.tail)
    with deep_recursion():
        runner = Runner([move, extracting(lambda _: plan)], module, settings)
        if plan.head or plan.tail:
            trimmed = runner.run(move, module)
            plan, module = _carried_over(plan, module, trimmed), trimmed
        return runner.run(extracting(lambda _: plan), module)


def _carried_over(plan: Plan, before: Module, after: Module) -> Plan:
    """The plan's groups, in terms of the ops and values that the clusters hold after the move."""
    moved = {*plan.head, *plan.tail}
    ops: dict[Operation, Operation] = {}
    positions: dict[Operation, Operation] = {}
    values: dict[Value, Value] = {}
    clusters = [
        [op for op in m.op.walk() if op.name == "tf_device.cluster"] for m in (before, after)
    ]
    for old_cluster, new_cluster in zip(*clusters, strict=True):
        *staying, old_end = [op for op in old_cluster.body.operations if op not in moved]
        *rebuilt, new_end = new_cluster.body.operations
        for old_top, new_top in zip(staying, rebuilt, strict=True):
            ops.update(zip(old_top.walk(), new_top.walk(), strict=True))
        ops[old_end] = new_end
        # An exchange in front of an op that has left stands in front of the next one that stays.
        for later, op in pairwise(reversed(old_cluster.body.operations)):
            if op in moved:
                positions[op] = positions.get(later, later)
    for old, new in ops.items():
        if old.name != "tf_device.return":
            values.update(zip(_values_of(old), _values_of(new), strict=False))
    groups = [
        group._replace(
            before=ops[positions.get(group.before, group.before)],
            ops=[ops[op] for op in group.ops],
            inputs=[values.get(value, value) for value in group.inputs],
            outputs=[values.get(value, value) for value in group.outputs],
        )
        for group in plan.groups
    ]
    return Plan(
        groups,
        trip_counts={ops[loop]: count for loop, count in plan.trip_counts.items()},
        predicates={ops[branch]: values[value] for branch, value in plan.predicates.items()},
        promise=plan.promise,
        gated={ops[op] for op in plan.gated},
    )


def _values_of(op: Operation) -> list[Value]:
    arguments = [value for block in op.blocks for value in block.arguments]
    return [*op.operands, *arguments, *op.results]
