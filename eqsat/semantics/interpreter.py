"""Runs one function of one program along one path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence, Set
from typing import NamedTuple

from eqsat.ir.core import Block, Operation, Value
from eqsat.ops.table import MAP_MARKER, MARKER
from eqsat.semantics import control, transfers
from eqsat.semantics.executor import START, Conflicts, Graph, Locks, Moment
from eqsat.semantics.folding import FOLDS
from eqsat.semantics.footprints import ANYTHING, Access, accesses, locks
from eqsat.semantics.nodes import Node, Nodes
from eqsat.semantics.paths import Path
from eqsat.semantics.program import CHECK, CLUSTERS, TERMINATORS, Action, Program, Step
from eqsat.semantics.progress import LoopRun
from eqsat.semantics.results import CannotDecide, Limits
from eqsat.semantics.terms import AFTER, Head, Term
from eqsat.semantics.threads import Datum, Environment, Scheduler, Task, Thread, all_ready
from eqsat.semantics.trace import HOST, ClusterRun, Context, Event, Trace


class OutOfSteps(CannotDecide):
    pass


class Question(NamedTuple):
    """Whether one function means the same in two programs, and what their runs share."""

    first: Program
    second: Program
    function: str
    limits: Limits
    strict_order: bool
    same_side: bool
    seed: int
    case_indices: Sequence[int]
    open_channels: Set[str]
    """Channels whose other end is outside the function."""

    @property
    def follows_checks(self) -> bool:
        return CHECK in self.first.op_names


class Interpreter:
    def __init__(self, question: Question, path: Path, observe: Callable[[Event], None]) -> None:
        self.question = question
        self.equality = equality = path.equality
        self.terms = equality.terms
        self.path = path
        self.trace = Trace()
        self.scheduler = Scheduler()
        self.is_second = self.terms.builder == AFTER
        self.program = program = question.second if self.is_second else question.first
        self.passed: Counter[Hashable] = Counter()
        """How many tensors have passed the device's end of each channel."""
        self.active: Counter[str] = Counter()
        """How many calls of each function have not returned, in all threads."""
        self.entry = program.functions[question.function]
        self._observe = observe
        self._nodes = program.nodes = program.nodes or Nodes(program)
        self._follows_data = question.follows_checks and not self.is_second
        self._check_numbers: dict[Hashable, int] = {}
        """Equal checks of one value fail together, so a write may wait for any of them."""
        self._most_steps = (question.limits.steps + 2 * program.size) * (4 if self.is_second else 1)

    def run(self, arguments: Sequence[Term]) -> Trace:
        data = [(term, START) for term in arguments]
        at = Context(ClusterRun(), Graph())
        results = self.scheduler.run(control.enter(self, self.entry, data, at))
        if results is not None:
            self.trace.results = self.terms.flatten(term for term, _ in results)
            self.trace.finished = True
        self.trace.faults += transfers.final_faults(self)
        return self.trace

    def block(
        self, block: Block, arguments: Sequence[Datum], env: Environment, at: Context
    ) -> Task:
        """Runs the ops of a block, and gives the operands of its terminator.

        The host keeps to the text's order while it can. When every thread waits, it goes on with
        the ops that do not depend on the blocked ones.
        """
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
        blocked: dict[Hashable, Thread] = {}
        """The threads of the ops that have been overtaken, by each op and its results."""
        conflicts: Conflicts[Thread] = Conflicts()
        at.graph.open_blocks += 1
        for step in steps:
            here = at
            if step.marked:
                here = on_host = on_host or at._replace(side=HOST)
            awaited = []
            if blocked:
                node = self._nodes[step]
                awaited = [blocked[value] for value in node.inputs if value in blocked]
                awaited += conflicts.before(_locks(node, env))
            if awaited:
                task = self._run(step, env, here, awaited)
                thread = self.scheduler.fork(self.scheduler.current.name, task)
            elif step.action is not Action.CONTROL and step.action is not Action.TRANSFER:
                self._compute(step, env, here)
                continue
            elif at.graph.in_order:
                yield self._run(step, env, here)
                continue
            else:
                thread = yield from self.scheduler.attempt(self._run(step, env, here))
            if thread.stack:
                conflicts.record(_locks(self._nodes[step], env), thread)
                blocked[step] = thread
                for value in step.op.results:
                    blocked[value] = thread
                    env.pop(value, None)
        yield from self.scheduler.join(blocked.values())
        last = block.operations[-1] if block.operations else None
        results = [env[v] for v in last.operands] if last and last.name in TERMINATORS else []
        at.graph.close_block(ready for _, ready in results)
        return results

    def _compute(self, step: Step, env: Environment, at: Context) -> None:
        if step.op.regions or step.op.successors:
            self._pass_over(step.op)
        run = self.effect if step.action is Action.EFFECT else self.pure
        self._bind(step.op, run(step, [env[value] for value in step.operands], at), env)

    def _bind(self, op: Operation, results: list[Datum], env: Environment) -> None:
        if len(results) < len(op.results):
            raise self.cannot_run(op, "it has more results than it is given")
        env.update(zip(op.results, results, strict=False))

    def _run(
        self, step: Step, env: Environment, at: Context, awaited: Sequence[Thread] = ()
    ) -> Task:
        yield from self.scheduler.join(awaited)
        operands = [env[value] for value in step.operands]
        if step.action is Action.TRANSFER:
            self._bind(step.op, (yield transfers.run(self, step, operands, at)), env)
        elif step.action is Action.CONTROL:
            self._bind(step.op, (yield self._control(step, operands, env, at)), env)
        else:
            self._compute(step, env, at)
        return []

    def _control(self, step: Step, operands: list[Datum], env: Environment, at: Context) -> Task:
        """On the host, control flow is one node that runs a graph of its own."""
        outer, is_loop = at.graph, "loop" in step.traits
        node = None if outer.in_order or self._nodes[step].is_dissolved else self._nodes[step]
        if node:
            held = _locks(node, env)
            inputs = node.inputs if node.is_opaque else step.operands[:1]
            start = Moment(*[env[value][1] for value in inputs], *outer.before(held))
            at = at._replace(graph=Graph(start, node.on_device))
        if is_loop:
            receives = any(each.kind == "Recv" for each in (node and node.accesses) or ())
            loop = LoopRun(step.op, at.graph.entry, at.side, at.loop, receives)
            self.trace.loops.append(loop)
            at = at._replace(loop=loop)
        results: list[Datum] = yield control.run(self, step, operands, env, at)
        if is_loop:
            self.trace.faults += loop.finish(self.equality)
        if not node:
            return results
        outer.record(held, at.graph.entry)
        waits = [at.graph.entry if node.is_opaque else start]
        return [(term, self.after(ready, waits)) for term, ready in results]

    def after(self, data: Moment, others: Sequence[Moment]) -> Moment:
        """In the first program only data makes an op wait for a check, as far as it is asked."""
        moment = Moment(data, *others)
        if not self.is_second:
            moment.checks = data.checks
        return moment

    def pure(self, step: Step, operands: list[Datum], at: Context) -> list[Datum]:
        arguments = tuple([term for term, _ in operands])
        ready = all_ready(operands) if self._follows_data or not at.graph.in_order else START
        apply = self.terms.apply
        first = apply(step.heads[0], arguments)
        if step.is_collective:
            self.trace.collectives.append((step, at))
        elif (step.fails != "never" or step.has_sizes) and (
            step.action is Action.PURE or step.name == "tf.GatherV2"
        ):
            self.trace.risks.append((step, first, at))
        self.trace.computed[at.side].setdefault(first, (step, at))
        if at.may_move and at.side != HOST:
            self.trace.carried[first] += 1
        if at.in_callee and at.side != HOST:
            self.trace.called.add(first)
        if step.action is Action.FORWARD:
            return [(term, ready) for term in arguments]
        if step.action is Action.FOLD and (
            folded := FOLDS[step.name](self.terms, step.op, arguments)
        ):
            return [(term, ready) for term in folded]
        if len(step.heads) == 1:
            return [(first, ready)]
        return [(apply(each, arguments), ready) for each in step.heads]

    def effect(
        self, step: Step, operands: list[Datum], at: Context, head: Head | None = None
    ) -> list[Datum]:
        arguments = tuple([term for term, _ in operands])
        event = Event(step, head or step.heads[0], arguments, at)
        if at.stateless and step.accesses is None:
            event.ordered = self.program.table.is_stateful(step.name)
        held = {} if at.graph.in_order else locks(accesses(event) if head is None else None)
        moment = event.moment = self.after(all_ready(operands), at.graph.before(held))
        at.graph.record(held, moment)
        self.log(event)
        is_mapped = at.mapped or MAP_MARKER in step.op.attributes
        is_hosted = at.side == HOST or (step.host_only and at.cluster.soft)
        if is_mapped and is_hosted and not at.around:
            for core in range(1, at.cluster.cores):
                copy = Event(step, event.head, arguments, at._replace(core=core), moment)
                self.log(copy).results = event.results
        if step.name == CHECK and self.question.follows_checks:
            if not self.is_second:
                numbers = self._check_numbers
                event.check_number = numbers.setdefault(
                    (event.kind, arguments, at.scope), len(numbers)
                )
                moment.checks |= 1 << event.check_number
            elif event.partner is not None:
                moment.checks |= 1 << event.partner.check_number
        return [(term, moment) for term in event.results]

    def log(self, event: Event) -> Event:
        event.index = len(self.trace.events)
        event.moment.scope = event.context.scope
        self.trace.events.append(event)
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
        self.path.gaps[f"{self.program.where(op)}: {what}"] = None

    def cannot_run(self, op: Operation, why: str) -> CannotDecide:
        return CannotDecide(f"{self.program.where(op)}: cannot run {op.name}: {why}")


def _locks(node: Node, env: Environment) -> Locks:
    """A handle that is not known yet may name anything."""

    def resolved(access: Access) -> Access:
        if not isinstance(access.resource, Value):
            return access
        datum = env.get(access.resource)
        return access._replace(resource=datum[0]) if datum else Access(ANYTHING, True)

    return locks(node.accesses and list(map(resolved, node.accesses)))
