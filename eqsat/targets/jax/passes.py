"""The passes that take callbacks out of loops and branches, and mark them for the optimiser."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from eqsat.egraph.rulefiles import is_whole
from eqsat.ir.core import Module, Operation
from eqsat.targets.jax.liveness import pruned
from eqsat.targets.jax.loops import Loop, supply_branch, total_bytes
from eqsat.targets.jax.program import CASE, WHILE, Program, body_of
from eqsat.targets.tpu.passes.context import Pass, PassContext, Settings
from eqsat.targets.tpu.passes.runner import Runner

_Supply = Callable[[Program, Operation, PassContext], bool]
Run = Callable[[Pass, Module], Module]


def _of_loop(supply: Callable[[Loop, PassContext], bool]) -> _Supply:
    return lambda program, op, context: supply(Loop(program, op), context)


_REWRITES: list[tuple[str, _Supply, tuple[str, ...]]] = [
    (WHILE, _of_loop(Loop.supply_invariant), ("hoist-calls",)),
    (WHILE, _of_loop(Loop.supply_early), ("replay-call", "batch-calls")),
    (CASE, supply_branch, ("lift-logs",)),
    (WHILE, _of_loop(Loop.supply_logs), ("replay-call",)),
    (WHILE, _of_loop(Loop.supply_late_logs), ("lift-logs", "defer-logs")),
]
"""The op that each rewrites, what supplies its facts, and its files. An earlier one goes first."""
_SHARED = ("split-loop", "sink-logs")


def rewritten(
    program: Program, module: Module, settings: Settings, run: Run | None = None
) -> Module:
    """Until nothing changes, since a call that has left one loop may leave the next."""
    run = run or (lambda each, now: Runner([each], now, settings).run(each, now))
    index = 0
    while index < len(_REWRITES):
        name, supply, own = _REWRITES[index]
        files, before = (*_SHARED, *own), module.op
        prepare = partial(_prepare, program, name, supply)
        if _candidates(program, name, module) and prepare(PassContext(module, settings)):
            is_enabled = all(is_whole(each, settings.rules) for each in ("split-loop", *own))
            module = run(Pass(files, prepare), module) if is_enabled else module
        index, module = (index + 1, module) if module.op is before else (0, pruned(program, module))
    return run(Pass(("share-calls",), partial(_prepare_sharing, program)), module)


def unshared(program: Program, module: Module) -> list[Operation]:
    """Pure callbacks that do not change in a loop of unknown trips. Alone, XLA may hoist them."""
    loops = _candidates(program, WHILE, module)
    return [op for loop in loops for op in Loop(program, loop).invariant_calls()]


def _candidates(program: Program, name: str, module: Module) -> list[Operation]:
    ops = program.device_ops(body_of(module))
    return [op for op in ops if op.name == name and program.summary(op).calls]


def _prepare(program: Program, name: str, supply: _Supply, context: PassContext) -> list[Operation]:
    return [op for op in _candidates(program, name, context.module) if supply(program, op, context)]


def _prepare_sharing(program: Program, context: PassContext) -> list[Operation]:
    alone = set(unshared(program, context.module))
    ops = program.device_ops(body_of(context.module))
    calls = [op for op in ops if program.is_host(op) and op not in alone]
    for op in calls:
        copied = total_bytes(() if op.regions else op.results)
        context.facts["host-callable"].append((context.sites.site[op], copied))
    return calls
