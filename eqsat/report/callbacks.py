"""The report of a JAX function: its host calls before and after, and what forces each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from eqsat.egraph.saturation import Statistics
from eqsat.ir.core import Block, Operation
from eqsat.ir.diagnostics import Location
from eqsat.partition.schedule import Exchange
from eqsat.report.activity import Bracket, Transfer, Work
from eqsat.report.markup import counted, listing, number, size
from eqsat.report.sheet import Link, Sheet
from eqsat.targets.jax.loops import Loop
from eqsat.targets.jax.planning import JitOptions, planned
from eqsat.targets.jax.program import CASE, FOR_ROWS, PACK, WHILE
from eqsat.targets.jax.target import Plan
from eqsat.targets.tpu.passes.context import Settings

if TYPE_CHECKING:
    from eqsat.workbench.explain import Explanation

_SCALE = (
    "A call is as wide as its price, and an op counts as a microsecond. These are no timings."
    " A loop's body and each branch stand once."
)
REWRITES = (
    "hoist-invariant-call",
    "batch-pure-calls",
    "lift-logs-from-branch",
    "sink-logs",
    "sink-logs-in-chunks",
    "defer-logs",
    "share-host-call",
    "pack-scalars",
)
_NAMES = {WHILE: "loop", CASE: "branch", FOR_ROWS: "batch"}


class Totals(NamedTuple):
    """Expected in one run of the function."""

    calls: float
    bytes: float
    cost: float
    """In microseconds, by the cost model. The callbacks' own time is not in it."""


class Call(NamedTuple):
    callbacks: tuple[Link, ...]
    runs: float
    bytes: float
    """In both directions, each time."""
    inside: str
    """The loop or branch that holds it, if one does."""
    chain: tuple[Link, ...]
    """If the device waits for it, ops that each need the one before, up to the one that waits."""
    reason: str = ""
    """Why it has not left its loop, if it is in one."""


class Left(NamedTuple):
    op: str
    location: Location
    reason: str


class Report(Sheet):
    def __init__(self, name: str, jaxpr: Any, options: JitOptions) -> None:
        super().__init__(name, _SCALE)
        statistics = Statistics()
        written, outcome = planned(jaxpr, options, Settings(options.rules, statistics=statistics))
        self._jaxpr, self._options, self._model = jaxpr, options, options.model
        self._plan, self._program = outcome.result.program, written.program
        self.before, self.after = self._totals(written), self._totals(self._plan)
        self.calls: list[Call] = []
        self.left: list[Left] = []
        """What stays exactly as it is, though it has callbacks or effects."""
        steps = list(self._plan.steps(self._model))
        self._runs = {block: runs for _, block, runs in steps}
        self._chains = {
            (name, op.offset): chain
            for chain in self._plan.chains
            for _, name, op in chain.links
            if self._program.is_host(op)
        }
        self._walk(self._plan.root, "")
        calls = [step for step, _, _ in steps if isinstance(step, Exchange)]
        ops = [step for step, _, _ in steps if isinstance(step, Operation)]
        taken = {
            "share-host-call": any(len(call.ops) > 1 for call in calls),
            "pack-scalars": any(op.name == PACK for op in [*ops, *[c.ops[-1] for c in calls]]),
        }
        self.rules = [r for r in REWRITES if statistics.matches[r] and taken.get(r, True)]
        """The rewrites that changed something."""

    def explain(self) -> list[Explanation]:
        """Each op that a rule made or changed, as `eqsat explain` shows it."""
        from eqsat.workbench.trace_jax import explanations

        return explanations(self._jaxpr, self._options)

    def _totals(self, plan: Plan) -> Totals:
        traffic = plan.traffic(self._model, self._model.then_odds)
        return Totals(traffic.round_trips + traffic.one_way, traffic.bytes, traffic.cost)

    def _link(self, side: str, op: Operation) -> Link:
        name = _NAMES.get(op.name, op.name.partition(".")[2])
        return Link(side, name, self._program.locate(op.offset))

    def _walk(self, block: Block, inside: str, loop: Operation | None = None) -> None:
        for step in self._plan.body(block).steps:
            if isinstance(step, Exchange):
                self._call(step, block, inside, loop)
            elif step.regions:
                location = self._program.locate(step.offset)
                for inner in step.blocks:
                    label = f"the {'loop' if step.name == WHILE else 'branch'} at {location}"
                    self._steps["device"].append(Bracket(label))
                    self._walk(inner, label, step if step.name == WHILE else loop)
                    self._steps["device"].append(Bracket())
            else:
                self._steps["device"].append(Work(step.name.partition(".")[2], 1, 0))
                if reason := self._program.origin(step).left:
                    self.left.append(Left(*self._link("device", step)[1:], reason))

    def _call(self, call: Exchange, block: Block, inside: str, loop: Operation | None) -> None:
        model, ops = self._model, [each for op in call.ops for each in op.walk()]
        callbacks = [self._link("host", op) for op in ops if self._program.origin(op).callback]
        keys = [(op.name, op.offset) for op in call.ops if op.results]
        links = next((self._chains[key].links for key in keys if key in self._chains), [])
        chain = tuple([self._link(str(side), op) for side, _, op in links])
        chain = chain or tuple([self._link("host", op) for op in call.ops if op.results][:1])
        crossing = sum([model.priced_bytes(v.type) for v in (*call.inputs, *call.outputs)])
        runs = self._runs[block] * self._plan.chance(call, model.then_odds)
        reason = self._reason(call, block, loop) if loop else ""
        self.calls.append(Call(tuple(callbacks), runs, crossing, inside, chain, reason))
        kind = "round trip" if call.outputs else "one way"
        self._transfers.append(Transfer(kind, callbacks[0].location.line, 1, model))
        self._transfers[-1].host_ops.update([each.op for each in callbacks])
        self._cross("host", call.inputs, model.round_trip / 2 if call.outputs else model.one_way)
        self._steps["host"] += [Work(each.op, 1, 0) for each in callbacks]
        if call.outputs:
            self._cross("device", call.outputs, model.round_trip / 2)

    def _reason(self, call: Exchange, block: Block, loop: Operation) -> str:
        program = self._program
        if any(op.name == FOR_ROWS and op.offset == loop.offset for op in call.ops):
            return "it serves one buffer of trips each time"
        if any(op.results and program.summary(op).kinds for op in call.ops):
            return "a callback has both effects and results"
        if block is loop.blocks[0]:
            return "it is part of the loop's condition"
        if call.outputs and block is not loop.blocks[1]:
            return "it is in a branch, which may not be taken"
        reason = "its logs could be lost to an error, would wait too long, or cost too much to keep"
        if call.outputs:
            reason = "its operands or its trips cannot be had before the loop, or only at a loss"
        if set(call.ops) <= set(Loop(program, loop).invariant_calls()):
            reason = "its operands never change, but the loop may take no trip"
        return (
            f"{reason}, or a rule that it needs is off" if self._options.rules.disabled else reason
        )

    def _summary(self) -> str:
        before, after = self.before, self.after
        was = f"{counted(before.calls, 'host call')} with {size(before.bytes)}"
        return f"{self.name}: from {was} to {number(after.calls)} with {size(after.bytes)}"

    def _sections(self) -> dict[str, list[str]]:
        return {
            "Rules": [", ".join(self.rules)] if self.rules else [],
            "Host calls": [line for each in enumerate(self.calls, 1) for line in _lines(*each)],
            "Left as it is": [f"{at}: {op}: {why}" for op, at, why in dict.fromkeys(self.left)],
        }


def _lines(index: int, call: Call) -> Iterator[str]:
    where = f" in {call.inside}" if call.inside else ""
    often = "once" if call.runs == 1 else f"{number(call.runs)} times"
    yield f"call {index} runs {often}{where}, with {size(call.bytes)}:"
    names: dict[Location, Counter[str]] = {}
    for _, op, location in call.callbacks:
        names.setdefault(location, Counter())[op] += 1
    yield from (f"  {location}: {listing(ops, 4)}" for location, ops in names.items())
    if call.chain:
        yield "  The device waits, for this chain:"
        yield from (f"    {at}: {op} on the {side}" for side, op, at in call.chain)
    if call.reason:
        yield f"  It stays in the loop: {call.reason}."
