"""What a run does not read, and TensorFlow does: cluster settings and devices."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from eqsat.ir.attributes import STRING
from eqsat.ir.core import Operation
from eqsat.semantics.program import CLUSTERS, Program
from eqsat.semantics.results import Difference, Kind

_DEVICE = re.compile(
    r'"(TPU_REPLICATED_(HOST|CORE)(_\d+)?|(?P<task>.*?)/?(device:)?[CGT]PU(_SYSTEM)?(:\d+)?|)"'
)
_LOCAL = ("", "/job:localhost/replica:0/task:0")


def changed_settings(first: Program, second: Program) -> Iterator[Difference]:
    values: dict[str, dict[str, Operation]] = defaultdict(dict)
    for op in first.ops():
        for name, text in op.attributes.items() if op.name in CLUSTERS else ():
            values[name][text] = op
    listed = re.findall(STRING, first.module.op.attributes.get("tf.devices", ""))
    known = {*listed, *(name for op in first.ops() for name in _devices(op, first))}
    tasks = {*_LOCAL, *(found["task"] for found in map(_DEVICE.fullmatch, known) if found)}
    for op in second.ops():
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


def _devices(op: Operation, program: Program) -> list[str]:
    if op.name.startswith("tf_device.") or op in program.transfer_at:
        texts = (op.attributes.get(name, "") for name in ("device", "devices", "device_type"))
        return [name for text in texts for name in re.findall(STRING, text)]
    return []
