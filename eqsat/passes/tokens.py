"""`-xla-legalize-tf-communication`: transfers become mhlo.send and mhlo.recv, chained by tokens."""

from __future__ import annotations

import re

from eqsat.ir.attributes import as_int, as_string, quote
from eqsat.ir.core import Operation
from eqsat.passes.calls import supply_calls
from eqsat.passes.job import Job, Pass
from eqsat.passes.names import FreshNames

TRANSFERS = ("tf._XlaHostComputeMlir", "tf.XlaSendToHost", "tf.XlaRecvFromHost")

_HANDLE = re.compile(r"\bhandle\s*=\s*([0-9]{1,18})")
_ONE_CORE_SHARDING = b"\x08\x01\x1a\x01\x01\x22"


def _prepare(job: Job) -> list[Operation]:
    sites, facts = job.sites, job.facts
    facts["first-channel"].append((_highest_handle(job) + 1,))
    focus = [*supply_calls(job), *sites.named(*TRANSFERS)]
    _supply_functions(job)
    if job.module.syntax == 2020:
        for op in sites.named("tf._XlaHostComputeMlir"):
            core = _varint(as_int(op.attributes.get("tpu_core")) or 0)
            sharding = quote(_ONE_CORE_SHARDING + bytes([len(core)]) + core)
            facts["core-sharding"].append((sites.site[op], sharding))
        focus += _around_control_flow(job)
    return focus


def _supply_functions(job: Job) -> None:
    names = FreshNames(job.module)
    referenced = {function for _, function in job.facts["refers-to"]}
    for function in job.sites.named("func.func"):
        site = job.sites.site[function]
        visibility = as_string(function.attributes.get("sym_visibility")) or "public"
        job.facts["visibility"].append((site, visibility))
        if visibility == "public" and site in referenced:
            name = as_string(function.attributes.get("sym_name")) or ""
            job.facts["clone-name"].append((site, *names.take(name)))


def _highest_handle(job: Job) -> int:
    texts = [
        op.attributes.get("channel_handle") or op.attributes.get("channel_id", "")
        for op in job.sites.ops
        if "channel_handle" in op.attributes or "channel_id" in op.attributes
    ]
    return max([int(handle) for text in texts for handle in _HANDLE.findall(text)], default=0)


def _around_control_flow(job: Job) -> list[Operation]:
    """The ops that make or use a value which could be packed into a tuple with the token."""
    ops = job.sites.named("mhlo.if", "mhlo.while", "mhlo.return")
    values = [value for op in ops for value in (*op.operands, *op.results)]
    values += [value for op in ops for block in op.blocks for value in block.arguments]
    return [*ops, *job.sites.producers_of(ops), *job.sites.users_of(values)]


def _varint(number: int) -> bytes:
    """A protocol buffer's encoding of an int64."""
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


_SHARED = ("calls", "communication", "tokens")
PASS = Pass((*_SHARED, "tokens-current"), _prepare, rules_2020=(*_SHARED, "tokens-2020"))
