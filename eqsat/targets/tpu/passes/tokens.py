"""`-xla-legalize-tf-communication`: transfers become mhlo.send and mhlo.recv, chained by tokens.

`-eqsat-simplify-tokens` then applies the laws of `mhlo.after_all`.
"""

from __future__ import annotations

import re

from eqsat.ir.attributes import as_int, as_string, quote
from eqsat.ir.core import Operation
from eqsat.targets.tpu.passes.calls import supply_calls
from eqsat.targets.tpu.passes.context import Pass, PassContext
from eqsat.targets.tpu.passes.names import FreshNames

TRANSFERS = ("tf._XlaHostComputeMlir", "tf.XlaSendToHost", "tf.XlaRecvFromHost")

_HANDLE = re.compile(r"\bhandle\s*=\s*([0-9]{1,18})")
_ONE_CORE_SHARDING = b"\x08\x01\x1a\x01\x01\x22"


def _prepare(context: PassContext) -> list[Operation]:
    sites, facts = context.sites, context.facts
    facts["first-channel"].append((_highest_handle(context) + 1,))
    focus = [*supply_calls(context), *sites.named(*TRANSFERS)]
    _supply_functions(context)
    if context.module.syntax == 2020:
        for op in sites.named("tf._XlaHostComputeMlir"):
            core = _varint(as_int(op.attributes.get("tpu_core")) or 0)
            sharding = quote(_ONE_CORE_SHARDING + bytes([len(core)]) + core)
            facts["core-sharding"].append((sites.site[op], sharding))
        focus += _around_control_flow(context)
    return focus


def _supply_functions(context: PassContext) -> None:
    names = FreshNames(context.module)
    referenced = {function for _, function in context.facts["refers-to"]}
    for function in context.sites.named("func.func"):
        site = context.sites.site[function]
        visibility = as_string(function.attributes.get("sym_visibility")) or "public"
        context.facts["visibility"].append((site, visibility))
        if visibility == "public" and site in referenced:
            name = as_string(function.attributes.get("sym_name")) or ""
            context.facts["clone-name"].append((site, *names.take(name)))


def _highest_handle(context: PassContext) -> int:
    texts = [
        op.attributes.get("channel_handle") or op.attributes.get("channel_id", "")
        for op in context.sites.ops
        if "channel_handle" in op.attributes or "channel_id" in op.attributes
    ]
    return max([int(handle) for text in texts for handle in _HANDLE.findall(text)], default=0)


def _around_control_flow(context: PassContext) -> list[Operation]:
    """The ops that make or use a value which could be packed into a tuple with the token."""
    ops = context.sites.named("mhlo.if", "mhlo.while", "mhlo.return")
    values = [value for op in ops for value in (*op.operands, *op.results)]
    values += [value for op in ops for block in op.blocks for value in block.arguments]
    return [*ops, *context.sites.producers_of(ops), *context.sites.users_of(values)]


def _varint(number: int) -> bytes:
    """A protocol buffer's encoding of an int64."""
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _around_joins(context: PassContext) -> list[Operation]:
    joins = context.sites.named("mhlo.after_all")
    if not joins:
        return []
    return [*context.sites.neighbourhood(joins), *context.sites.named("mhlo.send", "mhlo.recv")]


SIMPLIFY = Pass(("after-all",), _around_joins)
_SHARED = ("calls", "communication", "tokens")
PASS = Pass((*_SHARED, "tokens-current"), _prepare, rules_2020=(*_SHARED, "tokens-2020"))
