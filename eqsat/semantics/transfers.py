"""Running the ops that send and receive."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from eqsat.ir import types
from eqsat.ir.attributes import as_int
from eqsat.semantics import dtensor
from eqsat.semantics.channels import Port, Transfer, compatible, mismatch
from eqsat.semantics.executor import START, Moment
from eqsat.semantics.footprints import locks
from eqsat.semantics.program import Step
from eqsat.semantics.progress import size_in_bytes
from eqsat.semantics.results import Difference, Kind
from eqsat.semantics.terms import Term, head
from eqsat.semantics.threads import Datum, Message, Task, all_ready
from eqsat.semantics.trace import DEVICE, HOST, Context, Event, Passage

if TYPE_CHECKING:
    from eqsat.semantics.interpreter import Interpreter

_MOST_WAITS = 16


def run(machine: Interpreter, step: Step, operands: list[Datum], at: Context) -> Task:
    """Sends never wait. A receive waits for its tensor, unless the sender is outside."""
    transfer = step.transfer
    assert transfer is not None
    if transfer.has_token and not operands:
        raise machine.cannot_run(step.op, "it has no token")
    token_in = operands[-1][0] if transfer.has_token else None
    token_out = token_in and machine.terms.free(types.TOKEN, "a token", [token_in])
    if transfer.end == "device":
        _log_passages(machine, transfer, at, token_in, token_out)
    # DTensor's own lowering guards its transfers with stateless branches.
    if at.stateless and not at.mesh:
        machine.trace.claims[at.stateless] = step.op
    lanes = _lanes(machine, transfer, operands, at)
    held = locks(step.accesses)
    ready = machine.after(all_ready(operands), at.graph.before(held))
    on_host = transfer.end == HOST and at.loop
    for port, (term, made) in zip(transfer.sends, operands, strict=False):
        if port.channel in machine.question.open_channels:
            _exchange_outside(machine, step, port, (term,), at, ready)
            continue
        _check_side(machine, transfer, at)
        message = Message((term, machine.after(made, [ready])), port, transfer, at.scope)
        for lane in lanes:
            machine.scheduler.send((lane, port.channel), message)
        if on_host:
            on_host.sent(size_in_bytes(port.type))
    data = []
    for port in transfer.receives:
        if port.channel in machine.question.open_channels:
            data.append((_exchange_outside(machine, step, port, (), at, ready)[0], START))
            continue
        _check_side(machine, transfer, at)
        data += yield _receive(machine, transfer, port, lanes, at)
        if on_host:
            on_host.waited()
    end = ready | all_ready(data)
    at.graph.record(held, end)
    results = [(term, machine.after(ready | arrived, [end])) for term, arrived in data]
    if token_out is None:
        return results
    results.append((token_out, ready))
    if len(results) > len(step.op.results) == 1:
        packed = head("mhlo.tuple", step.op.results[0].type)
        return [(machine.terms.apply(packed, tuple(t for t, _ in results)), all_ready(results))]
    return results


def _lanes(
    machine: Interpreter, transfer: Transfer, operands: list[Datum], at: Context
) -> list[Hashable]:
    """The replica and core of each queue that the op uses."""
    op = transfer.op
    if transfer.end == "rendezvous":
        return [at.replica]
    if transfer.end == "mesh":
        cores: Sequence[int] = dtensor.receivers(machine, op, at) if transfer.sends else [at.core]
    elif transfer.end == "device":
        cores = range(at.cluster.cores) if transfer.per_core else [at.core]
    elif op.name.endswith("V2") and operands:
        cores = [_ordinal(machine, operands[-1][0], at)]
    else:
        cores = [as_int(op.attributes.get("device_ordinal")) or 0]
    return [(at.replica, core) for core in cores]


def _ordinal(machine: Interpreter, term: Term, at: Context) -> int:
    if term.head.name == "tf._TPUDeviceOrdinalPlaceholder":
        return term.head.integer("logical_core")
    ordinal = machine.equality.scalar(term)
    return at.core if ordinal is None else ordinal


def _receive(
    machine: Interpreter, transfer: Transfer, port: Port, lanes: list[Hashable], at: Context
) -> Task:
    data = []
    for lane in lanes:
        message = yield from machine.scheduler.receive((lane, port.channel), transfer.op)
        machine.trace.deliveries.append((message.scope, at.scope, transfer.op))
        per_core = transfer.per_core or message.sender.per_core
        if transfer.end != "mesh" and not compatible(message.port.type, port.type, per_core):
            machine.trace.faults.append(mismatch(message.port, port, transfer.op))
        data.append(message.datum)
    if len(data) == 1:
        return data
    return [(_from_all_cores(machine, [term for term, _ in data], port), all_ready(data))]


def _from_all_cores(machine: Interpreter, shards: list[Term], port: Port) -> Term:
    """A shard stands for the whole tensor, so cores that did the same work hold the same term."""
    if len(set(shards)) == 1:
        return shards[0]
    return machine.terms.apply(head("shards", port.type), tuple(shards))


def _exchange_outside(
    machine: Interpreter, step: Step, port: Port, sent: tuple[Term, ...], at: Context, ready: Moment
) -> Sequence[Term]:
    kind = head("send" if sent else "receive", port.type, (("channel", port.channel),))
    return machine.log(Event(step, kind, sent, at, ready, port.channel)).results


def _check_side(machine: Interpreter, transfer: Transfer, at: Context) -> None:
    if transfer.end in (HOST, DEVICE) and transfer.end != at.side and not at.around:
        message = f"{transfer.op.name} belongs on the {transfer.end} but runs on the {at.side}"
        machine.trace.faults.append(Difference(Kind.PLACEMENT, message, after=transfer.op))


def _log_passages(
    machine: Interpreter,
    transfer: Transfer,
    at: Context,
    token_in: Term | None,
    token_out: Term | None,
) -> None:
    """The tensors of one exchange form a group, and each group follows the one before."""
    cluster = at.cluster
    for ports in (transfer.sends, transfer.receives):
        for position, port in enumerate(ports):
            lane = at.replica, at.core
            key = lane, port.channel, machine.passed[lane, port.channel]
            machine.passed[lane, port.channel] += 1
            joins = position > 0 or (transfer.has_token and _continues(cluster.latest, port))
            follows = cluster.latest[0].follows if joins else cluster.latest
            passage = Passage(key, transfer.op, follows, token_in, token_out)
            machine.trace.passages.append(passage)
            if joins:
                cluster.latest.append(passage)
            else:
                cluster.latest = [passage]


def _continues(group: list[Passage], port: Port) -> bool:
    """Whether the port is the next tensor of the exchange that `group` began."""
    stem = group[0].key[1].rpartition("_")[0] if group else None
    return port.channel == f"{stem}_{len(group)}"


def final_faults(machine: Interpreter) -> Iterator[Difference]:
    """A deadlock, or else the messages that nobody received."""
    scheduler, where = machine.scheduler, machine.program.where
    waiting = [(thread.name, *wait) for thread, wait in scheduler.receiving.items()]
    if waiting:
        senders = {
            port.channel: f"which is sent at {where(transfer.op)}"
            for transfers in machine.program.transfers.values()
            for transfer in transfers
            for port in transfer.sends
        }
        waits = (
            f"{name} waits at {where(op)} for '{channel}', "
            f"{senders.get(channel, 'which is never sent')}"
            for name, channel, op in waiting[:_MOST_WAITS]
        )
        yield Difference(Kind.DEADLOCK, "deadlock: " + "; ".join(waits), after=waiting[0][2])
        return
    for (_, channel), queue in scheduler.queues.items():
        if queue:
            message = f"'{channel}' is sent more often than it is received: {len(queue)} left over"
            yield Difference(Kind.LEFTOVER, message, after=queue[0].sender.op)
