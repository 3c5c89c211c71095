"""Which of a cluster's ops go into the value view, and which of those are tied to their place."""

from __future__ import annotations

from collections import defaultdict

from eqsat.engine.value_graph import CONSTANT
from eqsat.engine.values import is_expression
from eqsat.ir import types
from eqsat.ir.core import Operation, Value
from eqsat.partition.loops import WHILE
from eqsat.partition.result import Options
from eqsat.partition.skeleton import BOTH, HOST, Skeleton
from eqsat.tf.forms import Form
from eqsat.tf.ops import OpTable

_RADIUS = 8
"""How many cheap ops from a host op the search looks."""


def choose_expressions(
    skeleton: Skeleton, ops: OpTable, options: Options, everything: bool
) -> tuple[list[Operation], dict[Operation, str]]:
    """The ops that rules may rewrite and the solver may place. The rest stay as they are.

    With them come the host's ops that are *tied*, because they can fail or the device would not do
    the same. Each has a marker of its own in the view, so it merges with no other op. Rules pass
    the marker on, and a node that has it runs only on the host, in the block of that op.
    """
    sites = skeleton.survey.sites
    pinned = _loop_counters(skeleton) | {sites.producer[v] for v in skeleton.guarded_values()}
    forms = {
        op: Form.of(op, sites.producer, ops)
        for op, side in skeleton.side.items()
        if side is HOST and op.name != CONSTANT and is_expression(op, ops)
    }
    failing = {op for op, form in forms.items() if form.can_fail()}
    pinned |= _measures_after(skeleton, failing, ops)
    candidates = [
        op
        for op, side in skeleton.side.items()
        if (everything or side is HOST or ops[op.name].kind or op.name == CONSTANT)
        and op not in pinned
        and is_expression(op, ops)
        and op.attributes.get("device", '""') == '""'
        and "_XlaSharding" not in op.attributes
        and (options.move_floats or not _rounds(op, ops))
        and (options.move_gathers or side is not HOST or ops[op.name].fails != "index")
    ]
    if not everything:
        near = _near_the_host(skeleton, candidates)
        candidates = [op for op in candidates if op in near or op.name == CONSTANT]
    unused = failing & _unused(skeleton, set(candidates)) if failing else ()
    outer = [sites.producer[value] for value in skeleton.outer_values if value in sites.producer]
    expressions = [op for op in outer if op.name == CONSTANT and is_expression(op, ops)]
    expressions += [op for op in candidates if op not in unused]
    is_free = options.placement == "free"
    tied = [op for op, form in forms.items() if op in failing or (is_free and _differs(form))]
    return expressions, {op: f"{sites.site[op]} : i64" for op in tied}


def _differs(form: Form) -> bool:
    """Whether the device may have an op that looks the same, and is not."""
    return form.suits_device() and not (form.same_on_both_sides() and form.runs_on("device"))


def _rounds(op: Operation, ops: OpTable) -> bool:
    """Whether the two sides may disagree: even comparisons do, on subnormal numbers."""
    elements = [types.element_type(value.type) for value in (*op.operands, *op.results)]
    only_copies = ops[op.name].kind in ("rearrangement", "measure")
    only_copies |= op.name in (CONSTANT, "tf.SelectV2")
    return not only_copies and any(each.startswith(("f", "bf", "complex")) for each in elements)


def _measures_after(skeleton: Skeleton, failing: set[Operation], ops: OpTable) -> set[Operation]:
    """Made constants, these would leave a failing op unused, and TensorFlow would not run it."""
    after, found = {op.results[0] for op in failing}, set()
    for op in skeleton.side if failing else ():
        if not after.isdisjoint(skeleton.operands(op)):
            after.update(op.results)
            if ops[op.name].kind == "measure":
                found.add(op)
    return found


def _unused(skeleton: Skeleton, expressions: set[Operation]) -> set[Operation]:
    """The expressions that the solver would drop."""
    users, cluster = skeleton.survey.sites.users, skeleton.cluster
    returns = zip(cluster.results, skeleton.root.operations[-1].operands, strict=True)
    used = {value for result, value in returns if users.get(result)}
    used.update([v for block in skeleton.blocks[1:] for v in block.operations[-1].operands])
    for op in reversed(skeleton.side):
        if op not in expressions or op.results[0] in used:
            used.update(skeleton.operands(op))
    return {op for op in expressions if op.results[0] not in used}


def _loop_counters(skeleton: Skeleton) -> set[Operation]:
    """The ops that may count a loop's trips. They stay, so that the count can still be read."""
    producer = skeleton.survey.sites.producer
    loops = [op for op, side in skeleton.side.items() if side is BOTH and op.name == WHILE]
    yielded = [v for loop in loops for block in loop.blocks for v in block.operations[-1].operands]
    counters = [v for v in yielded if v.type in ("tensor<i1>", "tensor<i32>", "tensor<i64>")]
    ops = {producer[value] for value in counters if value in producer}
    return {op for op in ops if op.name in ("tf.Less", "tf.AddV2", "tf.Identity")}


def _near_the_host(skeleton: Skeleton, candidates: list[Operation]) -> set[Operation]:
    producer = skeleton.survey.sites.producer
    users: defaultdict[Value, list[Operation]] = defaultdict(list)
    for op in candidates:
        for value in op.operands:
            if not skeleton.survey.is_constant(value):
                users[value].append(op)
    eligible = set(candidates)
    layer = [op for op, side in skeleton.side.items() if side in (HOST, BOTH)]
    near = set(layer)
    for _ in range(_RADIUS):
        values = {value for op in layer for value in (*skeleton.operands(op), *op.results)}
        found = [producer.get(value) for value in values]
        found += [user for value in values for user in users.pop(value, ())]
        fresh = {op for op in found if op in eligible and op not in near}
        layer = [op for op in fresh if op and op.name != CONSTANT]
        near.update(layer)
    return near
