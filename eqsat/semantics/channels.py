"""The channels that transfer ops name, and the faults that show without running anything."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eqsat.ir import types
from eqsat.ir.attributes import as_bytes, as_dictionary, as_string
from eqsat.ir.core import Operation, Value
from eqsat.semantics.results import Difference, Kind

_MANUAL_SHARDING = b"\x08\x04"
_HANDLE = re.compile(r"handle = (-?\d+)")
_CHANNEL_TYPE = re.compile(r"type = (\d+)")
_RENDEZVOUS = ("tensor_name", "send_device", "recv_device", "send_device_incarnation")


class Port(NamedTuple):
    """One tensor that an op sends or receives."""

    channel: str
    type: str


class Transfer(NamedTuple):
    op: Operation
    end: str
    """`device` or `host` for the two ends of an XLA channel, `mesh` or `rendezvous` for DTensor."""
    sends: Sequence[Port] = ()
    """For the op's first operands."""
    receives: Sequence[Port] = ()
    per_core: bool = False
    """Each core exchanges its own shard."""
    has_token: bool = False


def transfer_of(op: Operation, name: str) -> Transfer | None:
    """What `op` sends and receives. `name` is its name with `stablehlo` spelt `mhlo`."""

    def ports(attribute: str, direction: str, values: Sequence[Value]) -> list[Port]:
        key = as_string(op.attributes.get(attribute)) or ""
        return [Port(f"{key}_{direction}_{i}", value.type) for i, value in enumerate(values)]

    def named(attributes: Sequence[str], values: Sequence[Value]) -> list[Port]:
        texts = (op.attributes.get(attribute, "") for attribute in attributes)
        channel = ";".join(as_string(text) or text.partition(" ")[0] for text in texts)
        return [Port(channel, value.type) for value in values]

    match name:
        case "tf._XlaHostComputeMlir":
            sends = ports("send_key", "dtoh", op.operands)
            per_core = op.attributes.get("manual_sharding") == "true"
            return Transfer(op, "device", sends, ports("recv_key", "htod", op.results), per_core)
        case "tf.XlaSendToHost" | "tf.XlaRecvFromHost":
            sends = ports("key", "dtoh", op.operands)
            return Transfer(op, "device", sends, ports("key", "htod", op.results))
        case "tf._XlaRecvAtHost" | "tf._XlaRecvAtHostV2":
            return Transfer(op, "host", (), ports("key", "dtoh", op.results))
        case "tf._XlaSendFromHost":
            return Transfer(op, "host", ports("key", "htod", op.operands[:-1]))
        case "tf._XlaSendFromHostV2":
            return Transfer(op, "host", ports("key", "htod", op.operands[:-2]))
        case "tf.DTensorSend" | "tf.DTensorRecv":
            return Transfer(op, "mesh", named(["key"], op.operands), named(["key"], op.results))
        case "tf._HostSend" | "tf._HostRecv":
            sends = named(_RENDEZVOUS, op.operands)
            return Transfer(op, "rendezvous", sends, named(_RENDEZVOUS, op.results))
        case "mhlo.send" | "mhlo.recv":
            return _token_transfer(op, is_send=name == "mhlo.send")
    return None


def _token_transfer(op: Operation, is_send: bool) -> Transfer:
    frontend = as_dictionary(op.attributes.get("mhlo.frontend_attributes")) or {}
    channel = as_string(frontend.get("_xla_host_transfer_rendezvous")) or f"handle {_handle(op)}"
    carried = [value.type for value in (op.operands if is_send else op.results)]
    if not is_send and len(carried) == 1:
        carried = types.as_tuple(carried[0]) or carried
    ports = [Port(f"{channel}#{i}" if i else channel, type) for i, type in enumerate(carried[:-1])]
    per_core = as_bytes(op.attributes.get("mhlo.sharding")) == _MANUAL_SHARDING
    return Transfer(
        op, "device", ports if is_send else (), () if is_send else ports, per_core, True
    )


def _channel_attribute(op: Operation) -> str:
    return op.attributes.get("channel_handle") or op.attributes.get("channel_id", "")


def _handle(op: Operation) -> str:
    match = _HANDLE.search(_channel_attribute(op))
    return match[1] if match else ""


def compatible(sent: str, received: str, per_core: bool) -> bool:
    """With `per_core` the host names the full type of a tensor of which it has some rows."""
    if sent == received:
        return True
    first, second = types.as_tensor(sent), types.as_tensor(received)
    if first is None or second is None:
        return False
    if types.element_kind(sent) != types.element_kind(received):
        return False
    if first.shape is None or second.shape is None:
        return True
    sizes = list(zip(first.shape, second.shape, strict=False))[1 if per_core else 0 :]
    return len(first.shape) == len(second.shape) and all(a == b or None in (a, b) for a, b in sizes)


def mismatch(sent: Port, received: Port, receiver: Operation) -> Difference:
    message = f"'{sent.channel}' is sent as {sent.type} and received as {received.type}"
    return Difference(Kind.TYPE_MISMATCH, message, after=receiver)


class Wiring:
    """Who sends and who receives on each channel, among some transfers."""

    def __init__(self, transfers: Iterable[Transfer]) -> None:
        self.senders: dict[str, dict[Port, Transfer]] = defaultdict(dict)
        self.receivers: dict[str, dict[Port, Transfer]] = defaultdict(dict)
        for transfer in transfers:
            for port in transfer.sends:
                self.senders[port.channel].setdefault(port, transfer)
            for port in transfer.receives:
                self.receivers[port.channel].setdefault(port, transfer)
        self.one_ended = self.senders.keys() ^ self.receivers.keys()

    def faults(self) -> Iterator[tuple[str, Difference]]:
        """Each fault with its channel."""
        for ends, others, verb, missing in (
            (self.senders, self.receivers, "sent", "receives"),
            (self.receivers, self.senders, "received", "sends"),
        ):
            for channel, ports in ends.items():
                for port, transfer in ports.items():
                    if channel in self.one_ended:
                        message = f"'{channel}' is {verb} here, but nothing {missing} it"
                        yield channel, Difference(Kind.UNMATCHED_KEY, message, after=transfer.op)
                    elif fault := _type_fault(port, transfer, others[channel], verb == "sent"):
                        yield channel, fault


def _type_fault(
    port: Port, transfer: Transfer, partners: dict[Port, Transfer], is_send: bool
) -> Difference | None:
    if transfer.end == "device" and types.element_kind(port.type) in (types.STRING, types.RESOURCE):
        message = f"'{port.channel}' carries {port.type}, which the device cannot hold"
        return Difference(Kind.TYPE_MISMATCH, message, after=transfer.op)
    for other, partner in partners.items():
        if compatible(port.type, other.type, transfer.per_core or partner.per_core):
            return None
    return mismatch(port, other, partner.op) if is_send else mismatch(other, port, transfer.op)


def handle_faults(transfers: Iterable[Transfer]) -> Iterator[Difference]:
    """Channel ids that are used twice, or that name the wrong direction."""
    taken = set()
    for transfer in transfers:
        op = transfer.op
        if not transfer.has_token:
            continue
        if op.attributes.get("is_host_transfer") != "true":
            if "_xla_host_transfer_rendezvous" in op.attributes.get("mhlo.frontend_attributes", ""):
                message = "this op names a host channel but is not a host transfer"
                yield Difference(Kind.CHANNEL_ID, message, after=op)
            continue
        handle = _handle(op)
        if handle in taken:
            yield Difference(Kind.CHANNEL_ID, f"channel id {handle} is used twice", after=op)
        taken.add(handle)
        found = _CHANNEL_TYPE.search(_channel_attribute(op))
        expected = "2" if op.name.endswith(".send") else "3"
        if found and found[1] != expected:
            message = f"channel {handle} has type {found[1]}, but {op.name} needs type {expected}"
            yield Difference(Kind.CHANNEL_ID, message, after=op)
