"""Runs one function of one program along one path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence, Set
from typing import NamedTuple

from eqsat.ir.core import Block, Operation
from eqsat.semantics import control, dtensor, transfers
from eqsat.semantics.equality import Equality
from eqsat.semantics.folding import FOLDS
from eqsat.semantics.paths import Path
from eqsat.semantics.program import CHECK, CLUSTERS, TERMINATORS, Action, Program, Step
from eqsat.semantics.results import CannotDecide, Limits
from eqsat.semantics.terms import AFTER, Head, Term
from eqsat.semantics.threads import Datum, Environment, Scheduler, Task, merged_checks
from eqsat.semantics.trace import HOST, ClusterRun, Context, Event, Trace
from eqsat.tf.ops import MAP_MARKER, MARKER

COLLECTIVES = frozenset(
    {
        "tf.AllToAll",
        "tf.CrossReplicaSum",
        "tf.XlaAllReduce",
        "tf.XlaReduceScatter",
        "tf.XlaReplicaId",
    }
)


class OutOfSteps(CannotDecide):
    pass


class Setting(NamedTuple):
    """What the runs of both programs share."""

    limits: Limits
    replicas: int
    case_indices: Sequence[int]
    open_channels: Set[str]
    """Channels whose other end is outside the function."""
    follows_checks: bool
    gaps: dict[str, None]
    """Collects what was left unexplored."""


class Interpreter:
    def __init__(
        self,
        program: Program,
        setting: Setting,
        equality: Equality,
        path: Path,
        observe: Callable[[Event], None],
    ) -> None:
        self.program = program
        self.setting = setting
        self.equality = equality
        self.terms = equality.terms
        self.path = path
        self.trace = Trace()
        self.scheduler = Scheduler()
        self.is_second = self.terms.builder == AFTER
        self.passed: Counter[Hashable] = Counter()
        """How many tensors have passed the device's end of each channel."""
        self.entry: Operation | None = None
        self.weighty_events = 0
        """How many events were not a `tf.Assert`."""
        self._observe = observe
        self._check_numbers: dict[Hashable, int] = {}
        """Equal checks of one value fail together, so a write may wait for any of them."""
        self._most_steps = (setting.limits.steps + 2 * program.size) * (4 if self.is_second else 1)

    def run(self, function: Operation, arguments: Sequence[Term]) -> Trace:
        self.entry = function
        data = [(term, 0) for term in arguments]
        results = self.scheduler.run(control.enter(self, function, data, Context(ClusterRun())))
        if results is not None:
            self.trace.results = [term for term, _ in results]
            self.trace.finished = True
        self.trace.faults += transfers.final_faults(self)
        return self.trace

    def block(
        self, block: Block, arguments: Sequence[Datum], env: Environment, at: Context
    ) -> Task:
        """Runs the ops of a block in order, and gives the operands of its terminator."""
        steps = self.program.steps(block)
        self.trace.steps += len(steps) + 1
        if self.trace.steps > self._most_steps:
            raise OutOfSteps(f"a path takes more than {self._most_steps:,} steps")
        if len(arguments) < len(block.arguments):
            raise CannotDecide(
                f"{self.program.module.source.name}: a region is given too few values"
            )
        env.update(zip(block.arguments, arguments, strict=False))
        on_host = None
        started: list[dtensor.Started] = []
        for step in steps:
            op = step.op
            if started and dtensor.needs(op, started):
                yield from dtensor.finish(self, started, env)
            operands = [env[value] for value in step.operands]
            here = at
            if step.marked:
                here = on_host = on_host or at._replace(side=HOST)
            if step.action is Action.CONTROL:
                if op.name == "tf_device.cluster" and "_mesh" in op.attributes and not at.mesh:
                    dtensor.start(self, op, env, at, started)
                    continue
                results = yield control.run(self, step, operands, env, here)
            elif step.action is Action.TRANSFER:
                results = yield transfers.run(self, step, operands, here)
            else:
                if op.regions or op.successors:
                    self._pass_over(op)
                is_effect = step.action is Action.EFFECT
                results = (self.effect if is_effect else self.pure)(step, operands, here)
            if len(results) < len(op.results):
                raise self.cannot_run(op, "it has more results than it is given")
            env.update(zip(op.results, results, strict=False))
        if started:
            yield from dtensor.finish(self, started, env)
        last = block.operations[-1] if block.operations else None
        return [env[value] for value in last.operands] if last and last.name in TERMINATORS else []

    def pure(self, step: Step, operands: list[Datum], at: Context) -> list[Datum]:
        arguments = tuple([term for term, _ in operands])
        checks = merged_checks(operands) if self.setting.follows_checks else 0
        apply = self.terms.apply
        if step.name in COLLECTIVES:
            self.trace.collectives[step.name, at.side] += 1
        first = apply(step.heads[0], arguments)
        self.trace.computed[at.side].setdefault(first, (step, at))
        if at.may_move and at.side != HOST:
            self.trace.carried[first] += 1
        if at.in_callee and at.side != HOST:
            self.trace.called.add(first)
        if step.action is Action.FORWARD:
            return [(term, checks) for term in arguments]
        if step.action is Action.FOLD and (
            folded := FOLDS[step.name](self.terms, step.op, arguments)
        ):
            return [(term, checks) for term in folded]
        if len(step.heads) == 1:
            return [(first, checks)]
        return [(apply(each, arguments), checks) for each in step.heads]

    def effect(
        self, step: Step, operands: list[Datum], at: Context, head: Head | None = None
    ) -> list[Datum]:
        arguments = tuple([term for term, _ in operands])
        checks = merged_checks(operands)
        waits_for = checks | at.checks if self.is_second else checks
        head = head or step.heads[0]
        event = self.log(Event(step, head, arguments, at, self.scheduler.stamp(), waits_for))
        is_mapped = at.mapped or MAP_MARKER in step.op.attributes
        if is_mapped and at.side == HOST and not at.around:
            for core in range(1, at.cluster.cores):
                copy = Event(step, head, arguments, at._replace(core=core), event.stamp, waits_for)
                self.log(copy).results = event.results
        if step.name == CHECK and self.setting.follows_checks:
            if not self.is_second:
                numbers = self._check_numbers
                event.check_number = numbers.setdefault((event.kind, arguments), len(numbers))
                checks |= 1 << event.check_number
            elif event.partner is not None:
                checks |= 1 << event.partner.check_number
        return [(term, checks) for term in event.results]

    def log(self, event: Event) -> Event:
        event.index = len(self.trace.events)
        self.trace.events.append(event)
        self.weighty_events += event.step.name != "tf.Assert"
        self._observe(event)
        return event

    def _pass_over(self, op: Operation) -> None:
        """An op with regions that has no meaning here stands as one uninterpreted function."""
        if op.successors:
            raise self.cannot_run(op, "branches between blocks are not interpreted")
        for nested in list(op.walk())[:-1]:
            is_placed = (
                nested.name in (*CLUSTERS, "tf_device.launch") or MARKER in nested.attributes
            )
            if is_placed or nested in self.program.transfer_at:
                raise self.cannot_run(op, "its regions are not interpreted")

    def note_gap(self, op: Operation, what: str) -> None:
        self.setting.gaps[f"{self.program.where(op)}: {what}"] = None

    def cannot_run(self, op: Operation, why: str) -> CannotDecide:
        return CannotDecide(f"{self.program.where(op)}: cannot run {op.name}: {why}")
