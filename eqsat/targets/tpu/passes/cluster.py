"""`-tf-tpu-outside-compilation-cluster`: marked ops that can run as one unit get equal markers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from eqsat.ir import types
from eqsat.ir.core import Operation, Value
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.mark import ops_handling

_OPAQUE_IN_2021 = ("tf_device.cluster", "tf_device.launch")
"""TensorFlow did not look into these yet, and took their effects to be unknown."""


def _prepare(context: PassContext) -> list[Operation]:
    marked = set(context.marked)
    for cluster in context.clusters:
        if all(outer.name != cluster.name for outer in context.sites.ancestors(cluster)):
            groups = _first_fit(context, cluster, marked)
            context.facts["grouped"].extend(
                [(context.sites.site[op], group) for op, group in groups]
            )
    return context.marked + ops_handling(context, types.VARIANT)


def _first_fit(
    context: PassContext, cluster: Operation, marked: set[Operation]
) -> Iterator[tuple[Operation, int]]:
    """Each marked op, last to first, with the first group that it does not reach by an outsider.

    A member of group k was turned down by every earlier group, so it reaches them all. The groups
    closed to an op are therefore the first few, and their count stands for the set.
    """
    ops = list(cluster.walk())[:-1]
    if marked.isdisjoint(ops):
        return
    predecessors: defaultdict[Operation, list[Operation]] = defaultdict(list)
    for block in [block for op in (*ops, cluster) if op.regions for block in op.blocks]:
        for earlier, later in context.effects.order(block, unknown=_OPAQUE_IN_2021):
            predecessors[later].append(earlier)
        if block.operations:
            # TensorFlow lacks this edge, and so groups ops that a device conditional separates.
            predecessors[context.sites.owner[block]].append(block.operations[-1])

    # For each op and value: how many groups its successors reach, and how many they close to it.
    counts: dict[Operation | Value, tuple[int, int]] = {}
    for op in reversed(ops):
        reached = closed = 0
        for key in (op, *op.results):
            if key in counts:
                reached, closed = max(reached, counts[key][0]), max(closed, counts[key][1])
        if op in marked:
            yield op, closed
            reached = closed + 1
        else:
            closed = reached
        if reached:
            for key in (*op.operands, *predecessors.get(op, ())):
                before = counts.get(key, (0, 0))
                counts[key] = max(before[0], reached), max(before[1], closed)


PASS = Pass(("markers", "variants", "cluster"), _prepare)
