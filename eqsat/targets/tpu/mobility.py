"""Which of a cluster's ops go into the value view, and which of those are tied to their place."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from eqsat.egraph.sites import Sites
from eqsat.egraph.values import is_expression
from eqsat.ir import types
from eqsat.ir.core import Operation, Value
from eqsat.ops.forms import Form
from eqsat.ops.table import CONSTANT, OpTable
from eqsat.partition.problem import BOTH, DEVICE, HOST, ClusterShape, Options
from eqsat.targets.tpu.loops import WHILE
from eqsat.targets.tpu.passes.context import PassContext

_FOCUS = 8
"""The built-in rules move no op that is more hops from a host op, so none is loaded for them."""


class Chosen(NamedTuple):
    expressions: list[Operation]
    """The ops that rules may rewrite and place."""
    tied: dict[Operation, str]
    """The host's ops that can fail, or that the device would not do alike. Each has a marker of its
    own in the view, so it merges with no other op. Rules pass the marker on."""
    fixed: dict[Operation, str]
    """The other ops stay as they are. This says why."""


def choose_expressions(
    shape: ClusterShape,
    context: PassContext,
    options: Options,
    awaited: set[Operation],
    everything: bool,
) -> Chosen:
    """`awaited` are the ops through which a write waits for a check."""
    sites, ops = context.sites, context.settings.ops
    forms = {
        op: Form.of(op, sites.producer, ops)
        for op in shape.on(HOST)
        if op.name != CONSTANT and is_expression(op, ops)
    }
    failing = {op for op, form in forms.items() if form.can_fail()}
    counters, measures = _loop_counters(shape, sites), _measures_after(shape, failing, ops)

    def obstacle(op: Operation) -> str:
        on_host = shape.side[op] is HOST
        if not is_expression(op, ops):
            return "it has effects, regions, several results or over four operands"
        if not (everything or on_host or ops[op.name].kind or op.name == CONSTANT):
            return "no rule makes it movable"
        if context.settings.proved and context.settings.is_unproved(op):
            return "a rule that may match it is not proved for its rank or type"
        if op in awaited or op in measures:
            return "a failure on the host must reach its users"
        if op in counters:
            return "it counts a loop's trips"
        if op.attributes.get("device", '""') != '""' or "_XlaSharding" in op.attributes:
            return "it has a device or a sharding"
        if not options.move_floats and _rounds(op, ops):
            return "--no-move-floats keeps it"
        is_kept = not options.move_gathers and on_host and ops[op.name].fails == "index"
        return "--no-move-gathers keeps it" * is_kept

    fixed = {op: reason for op in shape.side if (reason := obstacle(op))}
    if not everything:
        candidates = [op for op in shape.side if op not in fixed and op.name != CONSTANT]
        far = set(candidates) - _near_the_host(shape, sites, candidates)
        fixed.update(dict.fromkeys(far, "it is too far from any host op"))
    unused = failing & _unused(shape, sites, shape.side.keys() - fixed) if failing else ()
    fixed.update(dict.fromkeys(unused, "it can fail, though nothing uses it"))
    outer = [sites.producer[value] for value in shape.outer_values if value in sites.producer]
    expressions = [op for op in outer if op.name == CONSTANT and is_expression(op, ops)]
    expressions += [op for op in shape.side if op not in fixed]
    # Under `keep` every marker stays in the view, so only a user's rule could move the op.
    merges = options.placement == "free"
    tied = [op for op, form in forms.items() if op in failing or (merges and _differs(form))]
    return Chosen(expressions, {op: f"{sites.site[op]} : i64" for op in tied}, fixed)


def _differs(form: Form) -> bool:
    """Whether the device may have an op that looks the same, and is not."""
    return form.suits_device() and not (form.same_on_both_sides() and form.runs_on("device"))


def _rounds(op: Operation, ops: OpTable) -> bool:
    """Whether the two sides may disagree: even comparisons do, on subnormal numbers."""
    elements = [types.element_type(value.type) for value in (*op.operands, *op.results)]
    only_copies = ops[op.name].kind in ("rearrangement", "measure")
    only_copies |= op.name in (CONSTANT, "tf.SelectV2")
    return not only_copies and any(each.startswith(("f", "bf", "complex")) for each in elements)


def _measures_after(shape: ClusterShape, failing: set[Operation], ops: OpTable) -> set[Operation]:
    """Made constants, these would leave a failing op unused, and TensorFlow would not run it."""
    after, found = {op.results[0] for op in failing}, set()
    for op in shape.side if failing else ():
        if not after.isdisjoint(shape.operands(op)):
            after.update(op.results)
            if ops[op.name].kind == "measure":
                found.add(op)
    return found


def _unused(shape: ClusterShape, sites: Sites, expressions: set[Operation]) -> set[Operation]:
    """The expressions that the solver would drop."""
    users, cluster = sites.users, shape.cluster
    returns = zip(cluster.results, shape.root.operations[-1].operands, strict=True)
    used = {value for result, value in returns if users.get(result)}
    used.update([v for block in [*shape.owner][1:] for v in block.operations[-1].operands])
    for op in reversed(shape.side):
        if op not in expressions or op.results[0] in used:
            used.update(shape.operands(op))
    return {op for op in expressions if op.results[0] not in used}


def _loop_counters(shape: ClusterShape, sites: Sites) -> set[Operation]:
    """The ops that may count a loop's trips. They stay, so that the count can still be read."""
    producer = sites.producer
    loops = [op for op, side in shape.side.items() if side is BOTH and op.name == WHILE]
    yielded = [v for loop in loops for block in loop.blocks for v in block.operations[-1].operands]
    counters = [v for v in yielded if v.type in ("tensor<i1>", "tensor<i32>", "tensor<i64>")]
    ops = {producer[value] for value in counters if value in producer}
    return {op for op in ops if op.name in ("tf.Less", "tf.AddV2", "tf.Identity")}


def _near_the_host(
    shape: ClusterShape, sites: Sites, candidates: list[Operation]
) -> set[Operation]:
    touching: defaultdict[Value, list[Operation]] = defaultdict(list)
    for op in candidates:
        for value in (*op.operands, *op.results):
            if value not in sites.producer or sites.producer[value].name != CONSTANT:
                touching[value].append(op)
    layer = {op for op, side in shape.side.items() if side is not DEVICE}
    near = set(layer)
    for _ in range(_FOCUS):
        values = {value for op in layer for value in (*shape.operands(op), *op.results)}
        layer = {op for value in values for op in touching.pop(value, ())} - near
        near |= layer
    return near
