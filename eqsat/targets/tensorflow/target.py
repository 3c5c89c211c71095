"""The optimiser's view of a traced function: one problem for each block that is split."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from eqsat.egraph.sites import captured
from eqsat.egraph.value_graph import ValueGraph
from eqsat.ir.core import Block, Operation, Region, Value
from eqsat.ops.table import BUILT_IN_OPS
from eqsat.partition.chains import Chain
from eqsat.partition.cost import CostModel, Traffic
from eqsat.partition.optimiser import optimise
from eqsat.partition.problem import ClusterShape, Effects, Options, Problem
from eqsat.partition.schedule import Exchange, Schedule
from eqsat.partition.target import Emitted, Variant
from eqsat.targets.tensorflow.marking import FORWARDS, Marking
from eqsat.targets.tensorflow.ordering import Ordering
from eqsat.targets.tensorflow.sinking import sink_logs
from eqsat.targets.tensorflow.tensors import is_variant
from eqsat.targets.tensorflow.trace import READ, YIELD, Trace

MODEL = CostModel(one_way=0, tensor=0, link_byte=0, host_byte=0)
"""Only calls have a price: a tensor that passes from one to the next stays where it is."""
_MOVES = FORWARDS | {READ, "tf.AssignVariableOp"}


class Stage(NamedTuple):
    """Ops of the host's graph, or one XLA call."""

    ops: Sequence[Operation]
    is_compiled: bool = False
    chain: Chain | None = None
    """Why the call cannot be part of the one before."""

    def results(self, block: Block) -> list[Value]:
        """What the rest of the block uses."""
        own = set(self.ops)
        used = {value for op in block.operations if op not in own for value in captured(op)}
        return [value for op in self.ops for value in op.results if value in used]


Stages = dict[Block, list[Stage]]
"""For the function's body, and for the blocks of the host's control flow."""


class Split(NamedTuple):
    trace: Trace
    stages: Stages
    reasons: dict[Operation, str]
    """For each op outside XLA."""
    after: dict[Operation, list[Operation]]


def split(trace: Trace) -> Split:
    sink_logs(trace)
    target = TensorFlowTarget(trace)
    result = target.baseline()
    if target.problems:
        result = optimise(target, Options(model=MODEL)).result
    stages, reasons = result.program, target.reasons
    if reasons:
        _trim(stages, reasons, target.after)
    return Split(trace, stages, reasons, target.after)


class TensorFlowTarget:
    """Control flow with host ops is a host op of its block, and its own blocks are split."""

    has_host_program = True
    constant = "tf.Const"

    def __init__(self, trace: Trace) -> None:
        marking = Marking(trace)
        self.reasons = marking.reasons
        self.after: dict[Operation, list[Operation]] = {}
        self.problems: dict[Block, Problem] = {}
        self._blocks = [trace.body]
        for block in self._blocks:
            if self.reasons:
                marking.attract(block)
            self.after |= Ordering(trace, block, self.reasons).after()
            ops = block.operations[:-1]
            host_ops = [op for op in ops if op in self.reasons]
            self._blocks += [inner for op in host_ops for inner in op.blocks]
            if 0 < len(host_ops) < len(ops):
                self.problems[block] = self._problem(ops)

    def _problem(self, ops: Sequence[Operation]) -> Problem:
        body = Block([], [*ops, Operation(YIELD)])
        shape = ClusterShape(Operation("tf_device.cluster", regions=[Region([body])]), self.reasons)
        side = shape.side
        follows = {op: [x for x in self.after[op] if side[x] is side[op]] for op in ops}
        awaits = {op: [x for x in self.after[op] if side[x] is not side[op]] for op in ops}
        return Problem(shape, {body: 1}, Effects(follows, awaits), {}, {}, ValueGraph(), {})

    def can_cross(self, type: str) -> bool:
        return not is_variant(Value(type))

    def host_work(self, op: Operation) -> int:
        return 0

    def has_kernels(self, op: Operation) -> bool:
        return False

    def can_pack(self, type: str) -> bool:
        return False

    def pack(self, scalars: Sequence[Value], origin: Operation) -> tuple[Operation, Operation]:
        raise AssertionError("nothing can be packed")

    def baseline(self) -> Emitted[Stages]:
        """The ops as they were written, with a new call after each host op."""
        return _counted({block: self._as_written(block) for block in self._blocks})

    def _as_written(self, block: Block) -> list[Stage]:
        runs = groupby(block.operations[:-1], lambda op: op not in self.reasons)
        return [Stage(list(ops), is_compiled) for is_compiled, ops in runs]

    def variants(self, options: Options) -> Iterator[Variant[Stages]]:
        yield Variant(list(self.problems.values()), self._emit)

    def _emit(self, schedules: Sequence[Schedule]) -> Emitted[Stages]:
        stages = self.baseline().program
        blocks = {problem.shape: block for block, problem in self.problems.items()}
        for schedule in schedules:
            stages[blocks[schedule.problem.shape]] = [s for s in _stages(schedule) if s.ops]
        return _counted(stages)


def _counted(stages: Stages) -> Emitted[Stages]:
    calls = sum([stage.is_compiled for block in stages.values() for stage in block])
    return Emitted(stages, Traffic(round_trips=calls, cost=calls * MODEL.round_trip))


def _stages(schedule: Schedule) -> Iterator[Stage]:
    """A call ends where the device waits. Host ops that it does not wait for come after it."""
    yield Stage(schedule.head)
    chains, chain = iter(schedule.chains), None
    device: list[Operation] = []
    host: list[Operation] = []
    for step in schedule.bodies[schedule.problem.shape.root].steps:
        if not isinstance(step, Exchange):
            device.append(step)
            continue
        host += step.ops
        if step.outputs or step.acknowledges:
            yield from (Stage(device, True, chain), Stage(host))
            device, host, chain = [], [], next(chains)
    yield from (Stage(device, True, chain), Stage([*host, *schedule.tail]))


def _trim(
    stages: Stages, reasons: dict[Operation, str], after: dict[Operation, list[Operation]]
) -> None:
    """Leave out of XLA what it would only slow down, or could not be handed."""
    calls = [stage for block in stages.values() for stage in block if stage.is_compiled]
    least = min(2, max([_work(stage) for stage in calls], default=0))
    for block, old in stages.items():
        stages[block] = []
        for stage in old:
            left: dict[Operation, str] = {}
            if stage.is_compiled:
                own = set(stage.ops)
                made = {value for op in own for value in op.results}
                used = {value for op in own for value in captured(op)}
                outside = set(stage.results(block))
                if _work(stage) < least:
                    left = dict.fromkeys(stage.ops, "an XLA call would have nothing to fuse")
                elif any(map(is_variant, outside | (used - made))):
                    left = dict.fromkeys(stage.ops, "a list cannot enter or leave an XLA call")
                else:
                    reads = [
                        op for op in stage.ops if op.name == READ and own.isdisjoint(after[op])
                    ]
                    reads = [op for op in reads if op.results[0] in outside]
                    left = dict.fromkeys(reads, "an XLA call would return a copy of the variable")
            reasons |= left
            rest = stage._replace(ops=[op for op in stage.ops if op not in left])
            stages[block] += [each for each in (Stage(list(left)), rest) if each.ops]


def _work(stage: Stage) -> int:
    """A cheap op counts 1, any other that computes 2."""
    return sum(
        [1 if BUILT_IN_OPS[op.name].kind else 2 for op in stage.ops if op.name not in _MOVES]
    )
