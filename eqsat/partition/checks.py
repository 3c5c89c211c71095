"""Which tf.CheckNumerics the device may read past. rules/checks.egg does the rewriting."""

from __future__ import annotations

from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.types import RESOURCE
from eqsat.partition.skeleton import captured, is_marked
from eqsat.passes.job import Job, Pass, Runner, Settings
from eqsat.tf.calls import callees

CHECK = "tf.CheckNumerics"
_RULES = ("read-past-check", "collect-check", "acknowledge-checks")


def read_past_checks(module: Module, settings: Settings) -> Module:
    """The module with its checks off the device's path, or `module` itself if none can be."""
    is_wanted = settings.rules.disabled.isdisjoint(_RULES)
    if not is_wanted or not any(op.name == CHECK for op in module.op.walk()):
        return module
    bypass = Pass(("checks",), _prepare)
    return Runner([bypass], module, settings).run(bypass, module)


def _prepare(job: Job) -> list[Operation]:
    site = job.sites.site
    has_writes = any(_may_write_variable(op, job) for op in job.sites.ops)
    focus = []
    for cluster in job.clusters:
        checks = _bypassable(cluster, job, has_writes)
        job.facts["bypassed-check"].extend([(site[op],) for op in checks])
        if checks and has_writes:
            job.facts["awaits-checks"].append((site[cluster.body.operations[-1]],))
        focus += checks
    return focus


def _bypassable(cluster: Operation, job: Job, has_writes: bool) -> list[Operation]:
    *ops, end = cluster.body.operations
    on_device = [op for op in ops if not is_marked(op)]
    used_there = {value for op in on_device for value in captured(op)}
    made_there = {value for op in on_device if op.name != "tf.Const" for value in op.results}
    # The acknowledgement holds back only what the device itself returns.
    guarded = {
        value
        for result, value in zip(cluster.results, end.operands, strict=True)
        if has_writes and value not in made_there and not _only_leaves(result, job)
    }
    for op in reversed(ops):
        if not guarded.isdisjoint(op.results) or _must_wait(op, job):
            guarded.update(captured(op))
    return [
        op
        for op in ops
        if op.name == CHECK
        and is_marked(op)
        and len(op.operands) == len(op.results) == 1
        and op.operands[0].type == op.results[0].type
        and op.results[0] in used_there
        and op.results[0] not in guarded
    ]


def _must_wait(op: Operation, job: Job) -> bool:
    """Whether `op` does something that a failed check would have prevented, and that lasts."""
    if op.name == CHECK or not job.effects.has_effects(op):
        return False
    return not is_marked(op) or any(_may_write_variable(inner, job) for inner in op.walk())


def _may_write_variable(op: Operation, job: Job) -> bool:
    if op.regions or not any(RESOURCE in value.type for value in op.operands):
        return bool(callees(op))
    info = job.settings.ops[op.name]
    is_known = info.effect_class in ("pure", "declared")
    return bool(callees(op)) or not is_known or "write:Variable" in info.effects


def _only_leaves(result: Value, job: Job) -> bool:
    """Whether a value does nothing but get returned, by the only function of its module."""
    stack = [result]
    while stack:
        for user in job.sites.users.get(stack.pop(), ()):
            if user.name == "tf.Identity":
                stack += user.results
            elif user.name != "func.return" or len(job.module.op.body.operations) > 1:
                return False
    return True
