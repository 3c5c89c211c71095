"""Every way to have a cluster's values where they are needed, as a graph of goals and options."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from eqsat.engine.value_graph import Node
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import is_data
from eqsat.partition.loops import WHILE
from eqsat.partition.placement import Placement
from eqsat.partition.skeleton import AFTER, BOTH, DEVICE, HOST, Side, Skeleton
from eqsat.partition.traffic import host_work
from eqsat.passes.grouping import is_transferable
from eqsat.passes.ordering import Ordering


class Kind(Enum):
    RUN = auto()
    """Run an op that stays as it is."""
    COMPUTE = auto()
    """Run a node of the value view."""
    TAKE = auto()
    """Use a value of the source: an outer one, a block's argument or the result of a RUN."""
    CONSTANT = auto()
    UP = auto()
    """From the device to the host. Without a value, it only says that the device got this far."""
    DOWN = auto()
    INHERIT = auto()
    """Use what the same side has in the block around this one."""
    RETURN = auto()


RUN, COMPUTE, TAKE, CONSTANT, UP, DOWN, INHERIT, RETURN = Kind


class Goal(NamedTuple):
    """Something to be had on one side in one block: a class of values, an op's run or a signal."""

    side: Side
    block: Block
    number: int | None = None
    """The class."""


class Option(NamedTuple):
    kind: Kind
    needs: tuple[int, ...] = ()
    """Goals, by index. An op's operands come first."""
    cost: float = 0.0
    subject: Operation | Node | Value | None = None
    is_new: bool = False
    """The source does not compute this here."""


class Choices:
    def __init__(
        self,
        skeleton: Skeleton,
        placement: Placement,
        ordering: Ordering,
        wanted: Mapping[Value, set[Side]],
    ) -> None:
        """`wanted` has the sides on which each result of a cluster is used."""
        self.skeleton = skeleton
        self.placement = placement
        self.model = skeleton.survey.model
        self.goals: list[Goal] = []
        self.options: list[list[Option]] = []
        self.roots: list[int] = []
        self.run_of: dict[Operation, int] = {}
        self.results: dict[Value, int] = {}
        self.predicates: dict[int, int] = {}
        """For the run of an If or a Case, its predicate on the host."""
        self._graph = placement.graph
        self._ordering = ordering
        self._index: dict[Goal, int] = {}
        self._unexpanded: list[int] = []
        self._signals: dict[tuple[Kind, Operation | Block], int] = {}
        self._outer = {self._graph.number(value): value for value in skeleton.outer_values}
        self._given: defaultdict[Goal, list[Option]] = defaultdict(list)
        self._homes: defaultdict[int, set[Block]] = defaultdict(set)
        self._declare()
        for op, goal in self.run_of.items():
            self.options[goal].append(self._run(op))
            self._require(goal)
        for block in skeleton.blocks:
            self._finish(block)
        returned, guarded = skeleton.root.operations[-1].operands, skeleton.guarded_values()
        for result, value in zip(skeleton.cluster.results, returned, strict=True):
            if result in wanted:
                goal = self._add(Goal(AFTER, skeleton.root, self._graph.number(value)))
                sides = {DEVICE} if value in guarded else wanted[result]
                self.options[goal] += self._returns(value, sides)
                self.results[result] = goal
                self._require(goal)

    def floor(self, goal: int) -> int:
        """The earliest level: how many round trips of its block come first, or -1 for the head."""
        side, block, _ = self.goals[goal]
        return -1 if side is HOST and block is self.skeleton.root else 0

    def owner(self, goal: int) -> int:
        """The run of the control flow in whose block `goal` is."""
        return self.run_of[self.skeleton.owner(self.goals[goal].block)]

    def find(self, value: Value, side: Side, block: Block) -> int:
        return self._goal(self._graph.number(value), side, block)

    def type_of(self, goal: int) -> str:
        """The type of a goal's value. A signal has none."""
        number = self.goals[goal].number
        return "" if number is None else self._graph.types[number]

    def source_op(self, goal: int, option: Option) -> Operation | None:
        """The op of the source that an option runs, or runs again."""
        if isinstance(option.subject, Node):
            ops = self.placement.origins.get(option.subject, ())
            here = (op for op in ops if self.skeleton.side[op] is self.goals[goal].side)
            return next(here, ops[0] if ops else None)
        return option.subject if isinstance(option.subject, Operation) else None

    def _declare(self) -> None:
        skeleton, number = self.skeleton, self._graph.number
        for block in skeleton.blocks:
            for value in block.arguments:
                self._given[Goal(DEVICE, block, number(value))].append(Option(TAKE, (), 0, value))
                self._homes[number(value)].add(block)
        for op, side in skeleton.side.items():
            block = skeleton.block_of(op)
            for value in op.results:
                self._homes[number(value)].add(block)
            if self.placement.is_fixed(op):
                run = self.run_of[op] = self._add(Goal(side, block))
                for value in op.results:
                    goal = Goal(min(side, DEVICE), block, number(value))
                    self._given[goal].append(Option(TAKE, (run,), 0, value))

    def _add(self, goal: Goal) -> int:
        self.goals.append(goal)
        self.options.append([])
        return len(self.goals) - 1

    def _goal(self, number: int, side: Side, block: Block) -> int:
        goal = Goal(side, block, number)
        index = self._index.get(goal)
        if index is None:
            index = self._index[goal] = self._add(goal)
            self._unexpanded.append(index)
        return index

    def _require(self, root: int) -> None:
        """Expanding each root at once keeps the goals in about the order of the program."""
        self.roots.append(root)
        while self._unexpanded:
            goal = self._unexpanded.pop()
            self.options[goal] += self._ways(self.goals[goal])

    def _run(self, op: Operation) -> Option:
        skeleton, ordering = self.skeleton, self._ordering
        side, block = skeleton.side[op], skeleton.block_of(op)
        needs = [self.find(value, min(side, DEVICE), block) for value in skeleton.operands(op)]
        if side is BOTH and op.name != WHILE:
            self.predicates[self.run_of[op]] = self.find(op.operands[0], HOST, block)
            needs.append(self.predicates[self.run_of[op]])
        needs += [self.run_of[earlier] for earlier in dict.fromkeys(ordering.follows.get(op, ()))]
        for earlier in ordering.awaits.get(op, ()):
            needs.append(self._signal(UP if side is HOST else DOWN, earlier, block, [earlier]))
        if op in ordering.waits_for_entry or op in skeleton.acknowledgements:
            needs.append(self._signal(UP, block, block, []))
        work = host_work(op) if side is HOST else 0
        return Option(RUN, tuple(needs), work * self.model.host_byte * skeleton.runs(block), op)

    def _signal(self, kind: Kind, key: Operation | Block, block: Block, of: list[Operation]) -> int:
        if (kind, key) not in self._signals:
            goal = self._signals[kind, key] = self._add(Goal(HOST if kind is UP else DEVICE, block))
            self.options[goal].append(Option(kind, tuple([self.run_of[op] for op in of])))
        return self._signals[kind, key]

    def _finish(self, block: Block) -> None:
        for value in () if block is self.skeleton.root else block.operations[-1].operands:
            self._require(self.find(value, DEVICE, block))
        if fenced := [op for op in block.operations if op in self._ordering.holds_up_exit]:
            self._require(self._signal(DOWN, block, block, fenced))

    def _returns(self, value: Value, sides: set[Side]) -> Iterator[Option]:
        root, number = self.skeleton.root, self._graph.number(value)
        if sides == {HOST} or not self._can_cross(number):
            yield Option(RETURN, (self._goal(number, HOST, root),))
            return
        yield Option(RETURN, (self._goal(number, DEVICE, root),))
        if number in self.placement.host_fed and self._has_local(Goal(HOST, root, number)):
            price = self._crossing(number) + self.model.write_back_prices()[1] if sides else 0
            transfer = [self._write_back] if sides else []
            yield Option(RETURN, (self._goal(number, HOST, root), *transfer), price)

    @cached_property
    def _write_back(self) -> int:
        """The one transfer that all write-backs share. It wins a tie with a round trip."""
        goal = self._add(Goal(AFTER, self.skeleton.root))
        self.options[goal].append(Option(RETURN, (), self.model.write_back_prices()[0] * 0.999))
        return goal

    def _ways(self, goal: Goal) -> Iterator[Option]:
        side, block, number = goal
        assert number is not None
        if number in self.placement.constants:
            yield Option(CONSTANT)
            return
        parent = self.skeleton.parent(block)
        if parent is not None and self._is_visible(number, parent):
            yield Option(INHERIT, (self._goal(number, side, parent),))
        if number in self._outer:
            if parent is None:
                yield self._take_outer(number, side)
            return
        yield from self._given.get(goal, ())
        runs = self.skeleton.runs(block)
        for node, cost, is_new in self.placement.nodes(number, side, block):
            needs = tuple([self._goal(operand, side, block) for operand in node.operands])
            yield Option(COMPUTE, needs, cost * runs, node, is_new)
        other = Goal(DEVICE if side is HOST else HOST, block, number)
        may_gain = side is HOST or number in self.placement.host_fed
        if may_gain and self._can_cross(number) and self._has_local(other):
            needs = (self._goal(number, other.side, block),)
            yield Option(UP if side is HOST else DOWN, needs, self._crossing(number) * runs)

    def _take_outer(self, number: int, side: Side) -> Option:
        value, survey = self._outer[number], self.skeleton.survey
        crosses = survey.lives_on_device(value) != (side is DEVICE)
        is_priced = crosses and is_data(value.type) and not survey.is_constant(value)
        return Option(TAKE, (), self._crossing(number) if is_priced else 0, value)

    def _has_local(self, goal: Goal) -> bool:
        """Whether the side may come by the value without a transfer in this block."""
        side, block, number = goal
        assert number is not None
        if goal in self._given or any(self.placement.nodes(number, side, block)):
            return True
        parent = self.skeleton.parent(block)
        return parent is not None and self._is_visible(number, parent)

    def _is_visible(self, number: int, block: Block | None) -> bool:
        """Whether the source has the value in `block`. Computing any other there could fail."""
        while block is not None and block not in self._homes.get(number, ()):
            block = self.skeleton.parent(block)
        return block is not None or number in self._outer

    def _can_cross(self, number: int) -> bool:
        is_everywhere = number in self._outer or number in self.placement.constants
        return is_everywhere or is_transferable(self._graph.types[number])

    def _crossing(self, number: int) -> float:
        return self.model.crossing(self._graph.types[number])
