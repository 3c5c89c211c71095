"""Schedules as ops and a plan, ready for the lowering."""

from __future__ import annotations

from collections.abc import Sequence

from eqsat.egraph.sites import captured, substitute
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.types import is_dynamic
from eqsat.ops.table import MARKER
from eqsat.partition.problem import HOST, CannotOptimise
from eqsat.partition.schedule import Exchange, Schedule
from eqsat.targets.tpu.checks import is_acknowledgement
from eqsat.targets.tpu.loops import WHILE
from eqsat.targets.tpu.passes.grouping import is_transferable
from eqsat.targets.tpu.passes.plan import Group
from eqsat.targets.tpu.traffic import Survey


class Draft:
    """A module in which clusters have been rebuilt, and the parts of its plan."""

    def __init__(self, survey: Survey, schedules: Sequence[Schedule]) -> None:
        self.survey = survey
        self.groups: list[Group] = []
        self.head: list[Operation] = []
        self.tail: list[Operation] = []
        self.trip_counts: dict[Operation, int] = {}
        self.predicates: dict[Operation, Value] = {}
        self.gated: set[Operation] = set()
        self.renamed: dict[Value, Value] = {}
        """The results of clusters that only repeat another value."""
        planned = {each.problem.shape.cluster: each for each in schedules}

        def expand(op: Operation) -> Sequence[Operation] | None:
            return _Builder(self, planned[op]).build() if op in planned else None

        op = substitute(survey.module.op, self.renamed, expand)
        self.module: Module = survey.module.replace(op=op)


class _Builder:
    """Rebuilds one cluster. The ops stand in the order in which they run, without markers."""

    def __init__(self, draft: Draft, schedule: Schedule) -> None:
        self._draft = draft
        self._schedule = schedule
        self._shape = schedule.problem.shape
        self._on_both: set[Value] = set()
        self._host_made: set[Value] = set()
        self._copies: dict[Value, Operation] = {}

    def build(self) -> list[Operation]:
        draft, schedule, root = self._draft, self._schedule, self._shape.root
        constants = [self._final(op) for op in schedule.constants]
        head = [self._final(op) for op in schedule.head]
        ops = list(head)
        groups = self._steps(root, ops)
        tail = [
            self._final(substitute(op, {value: self._on_host(value) for value in captured(op)}))
            for op in schedule.tail
        ]
        results = self._results(constants)
        end = root.operations[-1].replace(operands=list(results.values()))
        if copies := list(self._copies.values()):
            groups.append((len(ops), Group(end, copies)))
        self._place(groups, [*ops, *copies, end])
        draft.head += head
        draft.tail += tail
        body = Block(root.arguments, [*ops, *copies, *tail, end])
        cluster = self._shape.cluster
        operands = self._renamed(cluster.operands)
        regions = [Region([body])]
        return [*constants, cluster.replace(operands=operands, results=[*results], regions=regions)]

    def _results(self, constants: list[Operation]) -> dict[Value, Value]:
        """What the cluster returns for each result. Repeats and outer values are left out."""
        outer = [*self._renamed([*self._shape.outer_values]), *[op.results[0] for op in constants]]
        known = {value: value for value in outer}
        results = {}
        for result, (value, side) in self._schedule.results.items():
            (value,) = self._renamed([self._on_host(value) if side is HOST else value])
            if value in known and known[value].type == result.type:
                self._draft.renamed[result] = known[value]
            else:
                known[value], results[result] = result, value
        return results

    def _steps(self, block: Block, ops: list[Operation]) -> list[tuple[int, Group]]:
        """Append a block's ops. Each group comes with the position of the op that it precedes."""
        groups = []
        for step in self._schedule.bodies[block].steps:
            if isinstance(step, Exchange):
                groups.append((len(ops), self._group(step, block)))
                ops += groups[-1][1].ops
            elif step.regions and step.blocks and step.blocks[0] in self._schedule.bodies:
                count = len(self._draft.groups)
                op = self._control_flow(step)
                if len(self._draft.groups) > count:
                    before = self._mirror(step.body, op)
                    ops += before
                    groups.append((len(ops), Group(op, [*before, op])))
                ops.append(op)
            else:
                ops.append(self._final(step))
        return groups

    def _place(self, groups: list[tuple[int, Group]], ops: list[Operation]) -> None:
        self._draft.groups += [group._replace(before=ops[position]) for position, group in groups]

    def _group(self, exchange: Exchange, block: Block) -> Group:
        inputs, outputs = self._renamed(exchange.inputs), self._renamed(exchange.outputs)
        ops = [self._final(op) for op in exchange.ops]
        if any(is_dynamic(value.type) for value in outputs):
            inputs += self._for_shapes(inputs, ops, outputs)
        self._on_both.update(outputs, inputs if block is self._shape.root else ())
        self._host_made.update([value for op in ops for value in op.results])
        if block is self._shape.root:
            self._host_made.difference_update(outputs)
        flags = False, exchange.waits, exchange.acknowledges
        return Group(self._shape.cluster, ops, inputs, outputs, *flags)

    def _for_shapes(
        self, inputs: list[Value], ops: list[Operation], outputs: list[Value]
    ) -> list[Value]:
        """What must be sent again, since shape inference sees only what a group is sent.

        It can do without a static value, whose type says all. One that the host made and the device
        never got cannot be sent.
        """
        at_hand = {*inputs, *[value for op in ops for value in op.results]}
        used = dict.fromkeys([*[value for op in ops for value in captured(op)], *outputs])
        missing = [
            v for v in used if v not in at_hand and is_dynamic(v.type) and is_transferable(v.type)
        ]
        if not self._host_made.isdisjoint(missing):
            raise CannotOptimise(self._shape.cluster, "a dynamic shape spans two exchanges")
        return missing

    def _control_flow(self, step: Operation) -> Operation:
        regions = []
        for block in step.blocks:
            ops: list[Operation] = []
            groups = self._steps(block, ops)
            yielded = self._renamed(self._schedule.bodies[block].results)
            ops.append(block.operations[-1].replace(operands=yielded))
            self._place(groups, ops)
            regions.append(Region([Block(block.arguments, ops)]))
        return step.replace(operands=self._renamed(step.operands), regions=regions)

    def _mirror(self, first: Block, op: Operation) -> list[Operation]:
        """Say how the host follows `op`. The result is an op for it to test, if it needs one."""
        if op.name == WHILE:
            if (trips := self._draft.survey.trips[self._shape.owner[first]]) is not None:
                self._draft.trip_counts[op] = trips
            return []
        (value,) = self._renamed([self._schedule.predicates[first]])
        if value is op.operands[0]:
            return []
        copy = _identity(value, op)
        self._draft.predicates[op] = copy.results[0]
        return [copy]

    def _on_host(self, value: Value) -> Value:
        """The host's own copy of a value that both sides have, so that it need not cross again."""
        if value in self._on_both and value not in self._copies:
            self._copies[value] = _identity(value, self._shape.cluster)
        return self._copies[value].results[0] if value in self._copies else value

    def _renamed(self, values: Sequence[Value]) -> list[Value]:
        return [self._draft.renamed.get(value, value) for value in values]

    def _final(self, step: Operation) -> Operation:
        op = substitute(step, self._draft.renamed)
        if MARKER in op.attributes:
            op = op.replace(attributes={k: v for k, v in op.attributes.items() if k != MARKER})
            if is_acknowledgement(step):
                self._draft.gated.add(op)
        return op


def _identity(value: Value, origin: Operation) -> Operation:
    return Operation("tf.Identity", [value], [Value(value.type)], offset=origin.offset)
