"""The report of a TensorFlow function: its XLA calls, its host ops, and the reasons for both."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from eqsat.egraph.sites import captured
from eqsat.ir.core import Block, Operation
from eqsat.ir.diagnostics import Location
from eqsat.report.activity import Bracket, Transfer, Work
from eqsat.report.markup import counted, listing
from eqsat.report.sheet import Link, Sheet
from eqsat.targets.tensorflow.target import MODEL, Split, Stage
from eqsat.targets.tensorflow.trace import WHILE

_SCALE = "Widths count ops, and are no timings. A loop's body and each branch stand once."


class HostOp(NamedTuple):
    op: str
    location: Location
    reason: str


class Call(NamedTuple):
    ops: int
    location: Location
    """That of its first op."""
    inside: str
    """The host's loop or branch that holds it, if one does."""
    chain: tuple[Link, ...]
    """Ops that each need the one before, and so keep it apart from the previous call."""


class Report(Sheet):
    def __init__(self, name: str, split: Split) -> None:
        super().__init__(name, _SCALE)
        self.calls: list[Call] = []
        self.host_ops: list[HostOp] = []
        self._split = split
        self._walk(split.trace.body, "")

    def _locate(self, op: Operation) -> Location:
        return self._split.trace.frame(op).location

    def _walk(self, block: Block, inside: str) -> None:
        for stage in self._split.stages[block]:
            if stage.is_compiled:
                self._call(stage, block, inside)
                continue
            for op in stage.ops:
                location = self._locate(op)
                self.host_ops.append(HostOp(op.name, location, self._split.reasons[op]))
                self._steps["host"].append(Work(op.name, 1, 0))
                for inner in op.blocks:
                    label = f"the {'loop' if op.name == WHILE else 'branch'} at {location}"
                    self._steps["device"].append(Bracket(label))
                    self._walk(inner, label)
                    self._steps["device"].append(Bracket())

    def _call(self, stage: Stage, block: Block, inside: str) -> None:
        links = stage.chain.links if stage.chain else []
        chain = tuple([Link(str(side), name, self._locate(op)) for side, name, op in links])
        location = self._locate(stage.ops[0])
        self.calls.append(Call(len(stage.ops), location, inside, chain))
        made = {value for op in stage.ops for value in op.results}
        used = dict.fromkeys([value for op in stage.ops for value in captured(op)])
        given = [v for v in used if v not in made and v not in self._split.trace.constants]
        self._transfers.append(Transfer("one way", location.line, 1, MODEL))
        self._cross("device", given)
        self._steps["device"] += [Work(op.name, 1, 0) for op in stage.ops]
        self._cross("host", stage.results(block))

    def _summary(self) -> str:
        calls, ops = counted(len(self.calls), "XLA call"), counted(len(self.host_ops), "op")
        return f"{self.name}: {calls}, and {ops} on the host"

    def _sections(self) -> dict[str, list[str]]:
        names: dict[tuple[Location, str], Counter[str]] = {}
        for op, location, reason in self.host_ops:
            names.setdefault((location, reason), Counter())[op] += 1
        calls = []
        for number, (ops, location, inside, chain) in enumerate(self.calls, 1):
            where = f", inside {inside}" if inside else ""
            why = ", after this chain:" if chain else ""
            calls.append(f"{location}: call {number} has {counted(ops, 'op')}{where}{why}")
            calls += [f"  {link.location}: {link.op} on the {link.side}" for link in chain]
        host = [f"{at}: {listing(ops, 4)}: {reason}" for (at, reason), ops in names.items()]
        return {"On the host": host, "XLA calls": calls}
