"""A schedule as ops and a plan, ready for the lowering."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from eqsat.engine.encode import is_dynamic
from eqsat.engine.sites import captured
from eqsat.engine.value_graph import Node
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.types import STRING
from eqsat.partition.choices import CONSTANT, TAKE, Choices
from eqsat.partition.levels import Levelled
from eqsat.partition.schedule import Exchange, Schedule
from eqsat.partition.skeleton import BOTH, DEVICE, CannotOptimise
from eqsat.passes.grouping import is_transferable
from eqsat.passes.plan import Count, Group
from eqsat.tf.ops import MARKER


def substitute(
    op: Operation,
    renamed: Mapping[Value, Value],
    expand: Callable[[Operation], Sequence[Operation] | None] = lambda _: None,
) -> Operation:
    """`op` with other operands at any depth, and the ops for which `expand` has others replaced."""
    if not op.regions and renamed.keys().isdisjoint(op.operands):
        return op

    def block(old: Block) -> Block:
        ops = [
            new
            for each in old.operations
            for new in expand(each) or [substitute(each, renamed, expand)]
        ]
        return Block(old.arguments, ops)

    regions = [Region([block(each) for each in region.blocks]) for region in op.regions]
    return op.replace(operands=[renamed.get(v, v) for v in op.operands], regions=regions)


class Draft:
    """A module in which clusters have been rebuilt, and the parts of its plan."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.head: list[Operation] = []
        self.tail: list[Operation] = []
        self.trip_counts: dict[Operation, Count] = {}
        self.predicates: dict[Operation, Value] = {}
        self.gated: set[Operation] = set()
        self.renamed: dict[Value, Value] = {}
        """The results of clusters that only repeat another value."""

    def rebuild(self, module: Module, builders: Mapping[Operation, Builder]) -> Module:
        def expand(op: Operation) -> Sequence[Operation] | None:
            return builders[op].build(self) if op in builders else None

        return module.replace(op=substitute(module.op, self.renamed, expand))


class Builder:
    """Rebuilds one cluster. The ops stand in the order in which they run, without markers."""

    def __init__(self, choices: Choices, chosen: Levelled, schedule: Schedule) -> None:
        self._choices = choices
        self._skeleton = choices.skeleton
        self._pick = chosen.pick
        self._schedule = schedule
        self._draft = Draft()
        self._made: dict[int, Value] = {}
        self._constants: dict[int, Operation] = {}
        """Those that the host uses stand in front of the cluster, where both sides can see them."""
        self._ops: list[Operation] = []
        self._received: set[Value] = set()
        self._replied: set[Value] = set()
        self._host_made: set[Value] = set()
        self._copies: dict[Value, Operation] = {}
        self._is_after = False

    def build(self, draft: Draft) -> list[Operation]:
        self._draft = draft
        cluster, end = self._skeleton.cluster, self._skeleton.root.operations[-1]
        head = [self._operation(goal) for goal in self._schedule.head]
        self._ops = ops = list(head)
        groups = self._steps(self._skeleton.root)
        self._is_after = True
        tail = [self._operation(goal) for goal in self._schedule.tail]
        results = self._results()
        end = end.replace(operands=list(results.values()))
        copies = list(self._copies.values())
        self._place(
            [*groups, (len(ops), Group(end, copies))] if copies else groups, [*ops, *copies, end]
        )
        draft.head += head
        draft.tail += tail
        body = Block(self._skeleton.root.arguments, [*ops, *copies, *tail, end])
        operands = [draft.renamed.get(value, value) for value in cluster.operands]
        cluster = cluster.replace(
            operands=operands, results=list(results), regions=[Region([body])]
        )
        return [*self._constants.values(), cluster]

    def _results(self) -> dict[Value, Value]:
        """What the cluster returns for each result. Repeats and outer values are left out."""
        renamed = self._draft.renamed
        sources = {r: self._pick[goal].needs[0] for r, goal in self._choices.results.items()}
        values = {result: self._value(goal) for result, goal in sources.items()}
        outer = [renamed.get(value, value) for value in self._skeleton.outer_values]
        outer += [op.results[0] for op in self._constants.values()]
        known = {value: value for value in outer}
        results = {}
        for result, value in values.items():
            if value in known and known[value].type == result.type:
                renamed[result] = known[value]
            else:
                known[value], results[result] = result, value
        return results

    def _steps(self, block: Block) -> list[tuple[int, Group]]:
        """Append a block's ops. Each group comes with the position of the op that it precedes."""
        groups = []
        for step in self._schedule.steps[block]:
            if isinstance(step, Exchange):
                groups.append((len(self._ops), self._group(step, block)))
                self._ops += groups[-1][1].ops
                continue
            count = len(self._draft.groups)
            op = self._operation(step)
            if len(self._draft.groups) > count:
                before = self._own_predicate(step, op)
                self._ops += before
                groups.append((len(self._ops), Group(op, [*before, op])))
            self._ops.append(op)
        return groups

    def _place(self, groups: list[tuple[int, Group]], ops: list[Operation]) -> None:
        self._draft.groups += [group._replace(before=ops[position]) for position, group in groups]

    def _group(self, exchange: Exchange, block: Block) -> Group:
        type_of = self._choices.type_of
        inputs = [self._value(goal) for goal in exchange.ups if type_of(goal)]
        ops = [self._operation(goal) for goal in exchange.work]
        outputs = [self._value(goal) for goal in exchange.downs if type_of(goal)]
        waits, acknowledges = len(inputs) < len(exchange.ups), len(outputs) < len(exchange.downs)
        if any(is_dynamic(value.type) for value in outputs):
            inputs += self._for_shapes(inputs, ops, outputs)
        if block is self._skeleton.root:
            self._received.update(inputs)
        self._replied.update(outputs)
        self._host_made.update([value for op in ops for value in op.results])
        if block is self._skeleton.root:
            self._host_made.difference_update(outputs)
        cluster = self._skeleton.cluster
        return Group(cluster, ops, inputs, outputs, waits=waits, acknowledges=acknowledges)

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
            raise CannotOptimise(self._skeleton.cluster, "a dynamic shape spans two exchanges")
        return missing

    def _operation(self, goal: int) -> Operation:
        option = self._pick[goal]
        source = self._choices.source_op(goal, option)
        if isinstance(option.subject, Node):
            operands = [self._value(need) for need in option.needs]
            op = option.subject.build(operands, source or self._skeleton.cluster)
            self._made[goal] = op.results[0]
            return _unmarked(op)
        assert source is not None
        old = list(self._skeleton.operands(source))
        new = [self._value(need) for need in option.needs[: len(old)]]
        if self._skeleton.side[source] is BOTH:
            return self._control_flow(source, new)
        renamed = {was: now for was, now in zip(old, new, strict=True) if was is not now}
        op = _unmarked(substitute(source, renamed) if renamed else source)
        if source in self._skeleton.acknowledgements:
            self._draft.gated.add(op)
        return op

    def _control_flow(self, source: Operation, operands: list[Value]) -> Operation:
        outer, regions = self._ops, []
        count = len(self._draft.groups)
        for block in source.blocks:
            self._ops = []
            groups = self._steps(block)
            end = block.operations[-1]
            yielded = [self._value(self._choices.find(v, DEVICE, block)) for v in end.operands]
            self._ops.append(end.replace(operands=yielded))
            self._place(groups, self._ops)
            regions.append(Region([Block(block.arguments, self._ops)]))
        self._ops = outer
        op = source.replace(operands=operands, regions=regions)
        if len(self._draft.groups) > count and source in self._skeleton.trip_counts:
            self._draft.trip_counts[op] = self._skeleton.trip_counts[source]
        return op

    def _own_predicate(self, goal: int, branch: Operation) -> list[Operation]:
        """An op for the twin to test, if the host does not have the device's very predicate."""
        if goal not in self._choices.predicates:
            return []
        value = self._value(self._choices.predicates[goal])
        if value is branch.operands[0]:
            return []
        copy = _identity(value, branch)
        self._draft.predicates[branch] = copy.results[0]
        return [copy]

    def _value(self, goal: int) -> Value:
        option = self._pick[goal]
        on_host = self._is_after and self._choices.goals[goal].side is not DEVICE
        while goal not in self._made and option.kind not in (TAKE, CONSTANT):
            goal = option.needs[0]
            option = self._pick[goal]
        if goal in self._made:
            value = self._made[goal]
        elif isinstance(option.subject, Value):
            value = self._draft.renamed.get(option.subject, option.subject)
        else:
            value = self._made[goal] = self._constant(goal)
        is_on_both = value in self._received or value in self._replied
        return self._copy(value) if on_host and is_on_both else value

    def _copy(self, value: Value) -> Value:
        """The host's own copy of a value that both sides have, so that it need not cross again."""
        if value not in self._copies:
            self._copies[value] = _identity(value, self._skeleton.cluster)
        return self._copies[value].results[0]

    def _constant(self, goal: int) -> Value:
        side, _, number = self._choices.goals[goal]
        placement = self._choices.placement
        assert number is not None
        if number in placement.outer_constants:
            return placement.outer_constants[number]
        form = placement.constants[number]
        if isinstance(form, Node):
            op = _unmarked(form.build((), self._skeleton.cluster))
        else:
            op = _unmarked(form.replace(results=[Value(form.results[0].type)]))
        if side is DEVICE and STRING not in op.results[0].type:
            self._ops.append(op)
            return op.results[0]
        return self._constants.setdefault(number, op).results[0]


def _identity(value: Value, origin: Operation) -> Operation:
    return Operation("tf.Identity", [value], [Value(value.type)], offset=origin.offset)


def _unmarked(op: Operation) -> Operation:
    if MARKER not in op.attributes:
        return op
    return op.replace(attributes={k: text for k, text in op.attributes.items() if k != MARKER})
