"""What host and device each do in a split module, in order, and what passes between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from eqsat.egraph.sites import Sites
from eqsat.ir.attributes import as_string
from eqsat.ir.core import Module, Operation, Value
from eqsat.ir.structure import TERMINATORS
from eqsat.partition.cost import CostModel
from eqsat.targets.tpu.loops import CASE, IF, WHILE
from eqsat.targets.tpu.traffic import (
    CLUSTER,
    DEVICE_TRANSFERS,
    RECEIVES_AT_HOST,
    SENDS_FROM_HOST,
    Survey,
    edge_crossings,
    host_work,
    is_written_back,
    launch_of,
)

Side = Literal["host", "device"]

_WHOLES = (CLUSTER, "tf_device.parallel_execute")
_NOT_DRAWN = frozenset(
    {
        *TERMINATORS,
        "tf.Const",
        "tf.Identity",
        "tf.ReadVariableOp",
        "tf.AssignVariableOp",
        "tf.TPUCompilationResult",
        "tf._XlaCompileMlirPlaceholderProgramKey",
    }
)


@dataclass(eq=False)
class Leg:
    """The tensors of a transfer that go one way."""

    transfer: Transfer
    to: Side
    types: list[str]
    fee: float
    """Its share of the price of the message."""

    @property
    def bytes(self) -> float:
        return sum(map(self.transfer.model.priced_bytes, self.types))

    @property
    def cost(self) -> float:
        return self.transfer.runs * (self.fee + sum(map(self.transfer.model.crossing, self.types)))


@dataclass(eq=False)
class Transfer:
    """A message, or the tensors that cross together before or after a cluster."""

    kind: str
    line: int
    runs: float
    model: CostModel
    key: str = ""
    legs: dict[Side, Leg] = field(default_factory=dict)
    host_ops: Counter[str] = field(default_factory=Counter)
    """What the host runs on receiving it."""

    @property
    def cost(self) -> float:
        return sum([leg.cost for leg in self.legs.values()])

    def add_leg(self, to: Side, values: Sequence[Value], fee: float) -> Leg:
        self.legs[to] = Leg(self, to, [value.type for value in values], fee)
        return self.legs[to]


class Work(NamedTuple):
    name: str
    runs: float
    cost: float


class Bracket(NamedTuple):
    """The start of a loop or a branch of the device. With no label, its end."""

    label: str = ""


Step = Work | Leg | Bracket
"""A side sends a leg that goes to the other side, and waits for one that comes to itself."""


class Activity:
    """Functions follow each other in the order of the text. A loop's body stands once."""

    def __init__(self, module: Module, model: CostModel) -> None:
        self._survey = survey = Survey(module, model, Sites(module))
        self.steps: dict[Side, list[Step]] = {"host": [], "device": []}
        self.transfers: list[Transfer] = []
        self.functions: list[str] = []
        """Those that are drawn: the ones where something crosses or a cluster stands."""
        self._messages = {op: self._message(op) for op in survey.sites.named(*DEVICE_TRANSFERS)}
        self._legs = {
            (self._function(op), _key(op, side), side): leg
            for op, transfer in self._messages.items()
            for side, leg in transfer.legs.items()
        }
        self._crossings = edge_crossings(survey)
        self._edges = self._place_edges()
        self._written_back: set[Operation] = set()
        self._last_received: Transfer | None = None
        holders = [*self._messages, *survey.sites.named(CLUSTER), *[op for op, _ in self._edges]]
        self._busy = {outer for op in holders for outer in survey.sites.ancestors(op)}
        for function in survey.sites.named("func.func"):
            if function in self._busy:
                self.functions.append(as_string(function.attributes.get("sym_name")) or "")
                self._walk(function)

    def _function(self, op: Operation) -> Operation | None:
        return next((f for f in self._survey.sites.ancestors(op) if f.name == "func.func"), None)

    def _transfer(self, kind: str, op: Operation, runs: float, key: str = "") -> Transfer:
        return Transfer(kind, self._survey.module.locate(op).line, runs, self._survey.model, key)

    def _message(self, op: Operation) -> Transfer:
        model, kind = self._survey.model, "round trip" if op.results else "one way"
        transfer = self._transfer(kind, op, self._survey.runs_of(op), _key(op, "host"))
        sends = op.name != "tf.XlaRecvFromHost"
        fee = model.round_trip / (1 + sends) if op.results else model.one_way
        if sends:
            transfer.add_leg("host", op.operands, fee)
        if op.results:
            transfer.add_leg("device", op.results, fee)
        return transfer

    def _place_edges(self) -> dict[tuple[Operation, Side], list[Value]]:
        """A value reaches the host after the op that makes it, and the device before its first
        user there. A whole cluster, with its host side, counts as one op."""
        survey = self._survey
        unplaced = set(self._crossings)
        edges = defaultdict(list)
        for user in survey.sites.ops:
            for value in map(survey.origin, user.operands):
                if value not in unplaced:
                    continue
                if survey.lives_on_device(value):
                    key: tuple[Operation, Side] = survey.sites.producer.get(value, user), "host"
                elif survey.on_device(user):
                    key = user, "device"
                else:
                    continue
                unplaced.remove(value)
                edges[self._whole(key[0]), key[1]].append(value)
        return dict(edges)

    def _whole(self, op: Operation) -> Operation:
        return [op, *[o for o in self._survey.sites.ancestors(op) if o.name in _WHOLES]][-1]

    def _walk(self, function: Operation) -> None:
        self._last_received = None
        stack = [self._visit(function, function)]
        while stack:
            if (inner := next(stack[-1], None)) is None:
                stack.pop()
            elif inner.name != "func.func":
                stack.append(self._visit(inner, function))

    def _visit(self, op: Operation, function: Operation) -> Iterator[Operation]:
        """Record the op's steps, and in between yield each op inside it."""
        self._cross_edge(op, "device")
        if not op.regions:
            self._record(op, function)
        received = self._last_received
        for index, region in enumerate(op.regions):
            label = self._label(op, index) if region.blocks else ""
            self.steps["device"] += [Bracket(label)] if label else []
            for block in region.blocks:
                yield from block.operations
            self.steps["device"] += [Bracket()] if label else []
            if op.name in (IF, CASE):
                self._last_received = received
        self._cross_edge(op, "host")

    def _label(self, op: Operation, index: int) -> str:
        survey = self._survey
        if op not in self._busy or not survey.on_device(op) or not survey.runs_of(op):
            return ""
        share = survey.runs[op.regions[index].blocks[0]] / survey.runs_of(op)
        if op.name == WHILE and index:
            return f"loop, {share:,.12g} trips{'' if survey.trips[op] else ' assumed'}"
        if op.name in (IF, CASE):
            return f"{('then', 'else')[index] if op.name == IF else f'case {index}'}, {share:.0%}"
        return ""

    def _record(self, op: Operation, function: Operation) -> None:
        survey = self._survey
        if op in self._messages:
            self.transfers.append(self._messages[op])
            self.steps["device"] += self._messages[op].legs.values()
        elif op.name in (*RECEIVES_AT_HOST, *SENDS_FROM_HOST):
            to: Side = "host" if op.name in RECEIVES_AT_HOST else "device"
            if leg := self._legs.get((function, _key(op, to), to)):
                self.steps["host"].append(leg)
                self._last_received = leg.transfer
        elif op.name not in _NOT_DRAWN and survey.on_device(op):
            self.steps["device"].append(Work(op.name, survey.runs_of(op), 0.0))
        elif op.name not in _NOT_DRAWN:
            runs = survey.runs_of(op)
            cost = runs * survey.model.host_byte * host_work(op)
            self.steps["host"].append(Work(op.name, runs, cost))
            if self._last_received is not None:
                self._last_received.host_ops[op.name] += 1

    def _cross_edge(self, op: Operation, to: Side) -> None:
        survey = self._survey
        for value in self._edges.get((op, to), ()):
            producer = survey.sites.producer.get(value)
            leg = self._edge_leg(op, to, survey.runs_of(producer) if producer else 1.0)
            leg.types.append(value.type)
            if is_written_back(value, self._crossings[value], survey):
                per_launch, per_result = survey.model.write_back_prices()
                launch = launch_of(value, survey.sites)
                leg.fee += per_result + per_launch * (launch not in self._written_back)
                self._written_back.add(launch)

    def _edge_leg(self, op: Operation, to: Side, runs: float) -> Leg:
        """Values that cross one after another, the same way and as often, are one transfer."""
        last = self.transfers[-1] if self.transfers else None
        leg = last.legs.get(to) if last and last.kind == "edge" and last.runs == runs else None
        if leg and all(steps[-1] is leg for steps in self.steps.values()):
            return leg
        transfer = self._transfer("edge", op, runs)
        self.transfers.append(transfer)
        self._last_received = transfer if to == "host" else None
        leg = transfer.add_leg(to, [], 0.0)
        for steps in self.steps.values():
            steps.append(leg)
        return leg


def _key(op: Operation, to: Side) -> str:
    key = op.attributes.get("key") or op.attributes.get("send_key" if to == "host" else "recv_key")
    return as_string(key) or ""
