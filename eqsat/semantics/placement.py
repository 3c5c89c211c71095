"""Whether each op of the second program runs on a side where it may."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from eqsat.ir import types
from eqsat.ops.table import MARKER
from eqsat.semantics.program import CHECK, Action, Program, Step
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import VARIABLE, Term
from eqsat.semantics.trace import DEVICE, HOST, Context, Trace


class _Move(NamedTuple):
    """An op of the second program, and the same op in the first."""

    step: Step
    at: Context
    old_step: Step
    old_at: Context
    is_constant: bool = False


def misplaced(
    first: Trace, second: Trace, programs: tuple[Program, Program], same_side: bool
) -> Iterator[Difference]:
    moves = list(_moves(first, second))
    marking_ran = _marking_ran(moves, *programs)
    for move in moves:
        problem = _problem(move, same_side, marking_ran)
        if problem:
            message = f"{move.step.op.name} {problem}"
            yield Difference(Kind.PLACEMENT, message, move.old_step.op, move.step.op)
    yield from _new_device_ops(first, second)
    yield from _miscounted_collectives(first, second)


def _moves(first: Trace, second: Trace) -> Iterator[_Move]:
    for event in second.events:
        if event.partner is not None and not event.channel:
            yield _Move(event.step, event.context, event.partner.step, event.partner.context)
    for side, other in ((HOST, DEVICE), (DEVICE, HOST)):
        same, opposite = first.computed[side], first.computed[other]
        for term, (step, at) in second.computed[side].items():
            old = same.get(term) or opposite.get(term)
            if old is not None and (step.host_only or old[1].side != side):
                old_step, old_at = old
                if old_at.side == DEVICE:
                    # Equal ops share a term, and this one may be any of them.
                    may_move, in_callee = term in first.carried, term in first.called
                    old_at = old_at._replace(may_move=may_move, in_callee=in_callee)
                is_constant = _only_counts(term) and not step.is_collective
                yield _Move(step, at, old_step, old_at, is_constant)


def _only_counts(term: Term, depth: int = 3) -> bool:
    """Arithmetic on constants, or on a counter such as a host mirror keeps for itself."""
    if term.closed or (term.head.name, term.head.type) == (VARIABLE, "tensor<i64>"):
        return term.closed or term.arguments[0].closed
    is_step = depth > 0 and term.head.name in ("tf.AddV2", "tf.Less")
    return is_step and all(_only_counts(each, depth - 1) for each in term.arguments)


def _problem(move: _Move, same_side: bool, marking_ran: bool) -> str | None:
    step, at, _, old_at, is_constant = move
    if at.side == old_at.side:
        unmarked = at.side == DEVICE and old_at.cluster.soft and not old_at.in_callee
        if marking_ran and unmarked and step.host_only:
            return "cannot run on the device, and was left there when the cluster was split"
        return None
    if at.side == DEVICE:
        if step.host_only:
            return "was on the host and is now on the device, which cannot run it"
        if step.action is Action.EFFECT or step.name == CHECK:
            return "has effects, and has moved from the host to the device"
    elif step.may_move or old_at.may_move:
        return None
    if step.is_collective or (same_side and not is_constant):
        return f"has moved from the {old_at.side} to the {at.side}"
    return None


def _marking_ran(moves: list[_Move], first: Program, second: Program) -> bool:
    """Whether a cluster was split at ops that the first program had not marked."""
    split = "tf_device.parallel_execute"
    if split in first.op_names or split not in second.op_names:
        return False
    for step, at, _, old_at, _ in moves:
        if step.host_only and (old_at.side, at.side) == (DEVICE, HOST) and not old_at.may_move:
            values = (*step.op.operands, *step.op.results)
            has_variant = any(types.VARIANT in value.type for value in values)
            if step.action is not Action.FORWARD and not has_variant:
                return True
    return not any(MARKER in op.attributes or op.name == "tf_device.launch" for op in first.ops())


def _new_device_ops(first: Trace, second: Trace) -> Iterator[Difference]:
    """Host-only ops on the device whose operands were rewritten, or that a rewrite made."""
    allowed = {step.name for step, _ in first.computed[DEVICE].values() if step.host_only}
    for term, (step, at) in second.computed[DEVICE].items():
        is_new = term not in first.computed[HOST] and not at.mesh
        if step.host_only and is_new and step.name not in allowed:
            message = f"{step.op.name} is on the device, which cannot run it"
            yield Difference(Kind.PLACEMENT, message, after=step.op)


def _miscounted_collectives(first: Trace, second: Trace) -> Iterator[Difference]:
    old, new = (
        Counter((step.name, at.side) for step, at in t.collectives) for t in (first, second)
    )
    for (name, side), op in {(s.name, at.side): s.op for s, at in second.collectives}.items():
        was, now = (runs[name, HOST] + runs[name, DEVICE] for runs in (old, new))
        carried = sum(count for term, count in first.carried.items() if term.head.name == name)
        allowed = old[name, HOST] + carried
        if now > was:
            message = f"the collective {name} runs {now} times, and ran {was} times before"
            yield Difference(Kind.EXTRA_EFFECT, message, after=op)
        elif side == HOST and 0 < allowed < new[name, HOST]:
            message = f"{name} runs on the host more often than marking could take it there"
            yield Difference(Kind.PLACEMENT, message, after=op)
