"""Which tf.CheckNumerics the device may read past. checks.egg does the rewriting."""

from __future__ import annotations

import re
from collections.abc import Callable

from eqsat.egraph.rulefiles import is_whole
from eqsat.egraph.sites import captured
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.structure import TERMINATORS
from eqsat.ops.calls import callees
from eqsat.ops.table import MARKER, is_marked
from eqsat.partition.problem import HOST, ClusterShape
from eqsat.targets.tpu.passes.checked import CHECK
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.runner import Runner

_KEPT_STATE = re.compile(r"(write|free):(?!Summary|RandomGenerator|MustExecute)")


def read_past_checks(module: Module, settings: Settings) -> Module:
    """The module with its checks off the device's path, or `module` itself if none can be."""
    has_checks = any(op.name == CHECK for op in module.op.walk())
    if not has_checks or not is_whole("checks", settings.rules):
        return module
    bypass = Pass(("checks",), _prepare)
    return Runner([bypass], module, settings).run(bypass, module)


def is_acknowledgement(op: Operation) -> bool:
    """What rules/passes/extract/checks.egg makes."""
    return op.name == "tf.IdentityN" and op.attributes.get(MARKER) == '"acknowledgement"'


def guarded_values(shape: ClusterShape) -> set[Value]:
    """What must be made on the device, for the writes after it to wait for the checks."""
    replies = {op.results[0] for op in shape.on(HOST) if is_acknowledgement(op)}
    returned = set(shape.root.operations[-1].operands)
    on_device = [op for op, side in shape.side.items() if replies and side is not HOST]
    guarded = {value for op in on_device for value in op.results if value in returned}
    return guarded.union(*[op.results for op in on_device if not replies.isdisjoint(op.operands)])


def _prepare(context: PassContext) -> list[Operation]:
    site = context.sites.site
    has_writes = any(_lasts(op, context) for op in reversed(context.sites.ops))
    endless = context.endless
    focus = []
    for cluster in context.clusters:
        end = cluster.body.operations[-1]
        returns = zip(cluster.results, end.operands, strict=True)
        written = {
            value for result, value in returns if has_writes and not _only_leaves(result, context)
        }
        checks = _bypassable(cluster, written, context, endless)
        awaited = _sources(cluster, written, lambda _: False)
        for check in checks:
            context.facts["bypassed-check"].append((site[check],))
            if check.results[0] in awaited:
                context.facts["awaited-check"].append((site[check], site[end]))
        focus += checks
    return focus


def _bypassable(
    cluster: Operation, written: set[Value], context: PassContext, endless: set[Operation]
) -> list[Operation]:
    """`written` are the returned values that may reach an op whose effect lasts."""
    ops = cluster.body.operations[:-1]
    on_device = [op for op in ops if not is_marked(op) and op.name != "tf.Const"]
    readers = [op for op in ops if not is_marked(op) or context.settings.ops[op.name].kind]
    wanted = {value for op in readers for value in captured(op)}
    # The acknowledgement holds back only what the device itself returns.
    from_host = written.difference(*[op.results for op in on_device])
    guarded = _sources(cluster, from_host, lambda op: _must_wait(op, context, endless))
    return [
        op
        for op in ops
        if op.name == CHECK
        and is_marked(op)
        and len(op.operands) == len(op.results) == 1
        and op.operands[0].type == op.results[0].type
        and op.results[0] in wanted
        and op.results[0] not in guarded
    ]


def _sources(
    cluster: Operation, values: set[Value], is_sink: Callable[[Operation], bool]
) -> set[Value]:
    """`values`, and all that they or the sinks are computed from."""
    found = set(values)
    for op in reversed(cluster.body.operations[:-1]):
        if not found.isdisjoint(op.results) or is_sink(op):
            found.update(captured(op))
    return found


def _must_wait(op: Operation, context: PassContext, endless: set[Operation]) -> bool:
    """Whether `op` does something that a failed check would have prevented, and that lasts."""
    if op in endless:
        return True
    if op.name == CHECK or not context.effects.has_effects(op):
        return False
    # An assert holds back the stores after it, so these waited for the check as well.
    lasting = (inner.name == "tf.Assert" or _lasts(inner, context) for inner in op.walk())
    return not is_marked(op) or any(lasting)


def _lasts(op: Operation, context: PassContext) -> bool:
    """Whether `op` itself may store its operands: in a variable, a table or a file, not a log."""
    if callees(op):
        return True
    info = context.settings.ops[op.name]
    if op.regions or not op.operands or op.name in TERMINATORS or "message" in info.traits:
        return False
    is_known = info.effect_class in ("pure", "declared")
    return not is_known or _KEPT_STATE.search(info.effects) is not None


def _only_leaves(result: Value, context: PassContext) -> bool:
    """Whether a value does nothing but get returned, by the only function of its module."""
    stack = [result]
    while stack:
        for user in context.sites.users.get(stack.pop(), ()):
            if user.name == "tf.Identity":
                stack += user.results
            elif user.name != "func.return" or len(context.module.op.body.operations) > 1:
                return False
    return True
