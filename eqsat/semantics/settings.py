"""What a run does not read, and TensorFlow does: cluster settings, devices, `is_stateless`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from eqsat.ir.attributes import STRING
from eqsat.ir.core import Operation
from eqsat.semantics.program import CLUSTERS, TERMINATORS, Action, Program, Step
from eqsat.semantics.results import Difference, Kind

_DEVICE = re.compile(
    r'"(TPU_REPLICATED_(HOST|CORE)(_\d+)?|(?P<task>.*?)/?(device:)?[CGT]PU(_SYSTEM)?(:\d+)?|)"'
)
_CONTROL_FLOW = ("tf.Case", "tf.If", "tf.While")
_EFFECTS = (Action.EFFECT, Action.TRANSFER)
_LOCAL = ("", "/job:localhost/replica:0/task:0")


def changed_settings(first: Program, second: Program) -> Iterator[Difference]:
    values: dict[str, dict[str, Operation]] = defaultdict(dict)
    for op in _ops(first):
        for name, text in op.attributes.items() if op.name in CLUSTERS else ():
            values[name][text] = op
    listed = re.findall(STRING, first.module.op.attributes.get("tf.devices", ""))
    known = {*listed, *(name for op in _ops(first) for name in _devices(op, first))}
    tasks = {*_LOCAL, *(found["task"] for found in map(_DEVICE.fullmatch, known) if found)}
    # A pass may keep a false claim, or make one false by putting transfers under it.
    # DTensor's lowering receives in a stateless branch, whose result is used.
    trusted = "tf.DTensorRecv" in first.op_names or any(
        step.action in (*_EFFECTS, Action.CONTROL) or step.marked or step.may_move
        for op in _ops(first)
        for step in _claimed_stateless(op, first)
    )
    for op in _ops(second):
        if not trusted and any(step.action in _EFFECTS for step in _claimed_stateless(op, second)):
            message = f"{op.name} has effects but claims to be stateless, so it may be dropped"
            yield Difference(Kind.LOST_EFFECT, message, after=op)
        for name, text in op.attributes.items() if op.name in CLUSTERS else ():
            if name in values and text not in values[name] and name[0] != "_" and name != "func":
                was, old = next(iter(values[name].items()))
                message = f"the cluster's {name} was {was[:40]} and is now {text[:40]}"
                yield Difference(Kind.PLACEMENT, message, old, op)
        for name in _devices(op, second):
            found = _DEVICE.fullmatch(name)
            if name not in known and not (found and (found["task"] or "") in tasks):
                message = f"{op.name} names the device {name}, which the first program lacks"
                yield Difference(Kind.PLACEMENT, message, after=op)


def _claimed_stateless(op: Operation, program: Program) -> list[Step]:
    if op.attributes.get("is_stateless") != "true" or not op.name.startswith(_CONTROL_FLOW):
        return []
    nested = list(op.walk())[:-1] or [op]
    return [program.step(each) for each in nested if each.name not in TERMINATORS]


def _ops(program: Program) -> Iterator[Operation]:
    return (op for ops in program.contents.values() for op in ops)


def _devices(op: Operation, program: Program) -> list[str]:
    if op.name.startswith("tf_device.") or op in program.transfer_at:
        texts = (op.attributes.get(name, "") for name in ("device", "devices", "device_type"))
        return [name for text in texts for name in re.findall(STRING, text)]
    return []
