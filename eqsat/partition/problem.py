"""What the optimiser is asked: ops and their sides, effect edges, regions and their trips."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from eqsat.egraph.sites import captured
from eqsat.egraph.value_graph import Node, ValueGraph
from eqsat.ir.core import Block, Operation, Value
from eqsat.partition.cost import CostModel


class Side(IntEnum):
    HOST = 0
    DEVICE = 1
    BOTH = 2
    """Control flow with host ops in it."""
    AFTER = 3
    """A result of the cluster, or a price that several transfers share."""

    def __str__(self) -> str:
        return self.name.lower()


HOST, DEVICE, BOTH, AFTER = Side


class Options(NamedTuple):
    placement: Literal["keep", "free"] = "keep"
    algebra: bool = True
    strict_order: bool = False
    move_floats: bool = True
    model: CostModel = CostModel()
    move_gathers: bool = True
    sink_logs: bool = False

    def validate(self) -> None:
        """Raise `ValueError` if a field is out of range."""
        if self.placement not in ("keep", "free"):
            raise ValueError(f"placement must be 'keep' or 'free', not {self.placement!r}")
        self.model.validate()


class CannotOptimise(Exception):
    """The target's baseline must serve."""

    def __init__(self, op: Operation, reason: str) -> None:
        super().__init__(reason)
        self.op = op


class ClusterShape:
    """The blocks of a cluster that hold host ops, and the side of each op in them."""

    def __init__(self, cluster: Operation, host_ops: Collection[Operation]) -> None:
        self.cluster = cluster
        self.root = cluster.body
        self.side: dict[Operation, Side] = {}
        """In textual order, without the terminators."""
        self.block_of: dict[Operation, Block] = {}
        self.owner = {self.root: cluster}
        """The op of each block. Outer blocks come first."""
        self.depth = {self.root: 0}
        self._host_ops = host_ops
        self._holders: set[Operation] = set()
        for op in cluster.walk():
            inner = (each for block in op.blocks for each in block.operations)
            if op.regions and any(each in host_ops or each in self._holders for each in inner):
                self._holders.add(op)
        self._scan(self.root)
        defined = {value for op in self.side for value in op.results}
        defined.update([value for block in self.owner for value in block.arguments])
        used = [value for op in self.side for value in self.operands(op)]
        used += [value for block in self.owner for value in block.operations[-1].operands]
        self.outer_values = dict.fromkeys([value for value in used if value not in defined])

    def operands(self, op: Operation) -> Iterable[Value]:
        return op.operands if not op.regions or self.side[op] is BOTH else captured(op)

    def parent(self, block: Block) -> Block | None:
        return self.block_of.get(self.owner[block])

    def on(self, side: Side) -> list[Operation]:
        return [op for op, each in self.side.items() if each is side]

    def _scan(self, block: Block) -> None:
        for op in block.operations[:-1]:
            self.block_of[op] = block
            side = HOST if op in self._host_ops else BOTH if op in self._holders else DEVICE
            self.side[op] = side
            for inner in op.blocks if side is BOTH else ():
                self.owner[inner] = op
                self.depth[inner] = self.depth[block] + 1
                self._scan(inner)


class Effects(NamedTuple):
    """The orders to keep, between ops of one block. Each edge stands under its later op."""

    follows: Mapping[Operation, Sequence[Operation]] = {}
    """The ops that are issued before it, on whichever side."""
    awaits: Mapping[Operation, Sequence[Operation]] = {}
    """The ops of the other side that are done before it starts."""
    waits_for_entry: Collection[Operation] = ()
    """Host ops that must not start before the device enters their block."""
    holds_up_exit: Collection[Operation] = ()
    """Host ops that must be done before it leaves."""


class Traits(NamedTuple):
    """What a target says of a pure op. rules/schema/placement.egg has a fact for each field."""

    kind: str = ""
    work: int = 0
    lacks_kernel: Collection[Side] = ()
    sides_differ: bool = False
    can_fail: bool = False
    tied_to: Block | None = None
    belongs_on: Side | None = None


class Problem(NamedTuple):
    """One cluster. Its ops that are not in `graph` run once, on their own side."""

    shape: ClusterShape
    runs: Mapping[Block, float]
    """How often each block runs in a call of the whole program."""
    effects: Effects
    outer: Mapping[Value, Side]
    """Where the values from outside live. Any other is on both sides for nothing."""
    wanted: Mapping[Value, Side]
    """The side on which each result of the cluster is used, if it is."""
    graph: ValueGraph
    traits: Mapping[Node, Traits]
    constants: Mapping[Value, Operation] = {}
    """Those in the cluster and those that it takes from outside, with their ops."""
    from_device: Collection[Value] = ()
    """Results that the device itself must return."""
    made_on_device: Collection[Value] = ()
    """Values that the device may not receive."""
    tested: Collection[Operation] = ()
    """Control flow whose first operand the host needs, to take the same path."""
    announced: Collection[Block] = ()
    """Blocks whose first result the device sends on each run, for the same reason."""
    work: Mapping[Operation, float] = {}
    """For host ops with regions, the bytes that they are expected to read and write."""
    fixed: Mapping[Operation, str] = {}
    """Why an op is not in `graph`, for `eqsat explain`."""
