"""A cluster as the optimiser sees it: the blocks that both sides run, and the side of each op."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from eqsat.engine.sites import captured
from eqsat.ir import types
from eqsat.ir.core import Block, Operation, Value
from eqsat.ir.structure import TERMINATORS
from eqsat.partition.loops import CASE, IF, WHILE
from eqsat.partition.traffic import CLUSTER, Survey
from eqsat.passes.plan import Count
from eqsat.tf.ops import MAP_MARKER, MARKER, is_marked
from eqsat.tf.trips import trip_count


class Side(IntEnum):
    HOST = 0
    DEVICE = 1
    BOTH = 2
    """Control flow with host ops in it: the host follows the device's path in a twin."""
    AFTER = 3
    """A result of the cluster."""


HOST, DEVICE, BOTH, AFTER = Side


class CannotOptimise(Exception):
    """The cluster is left to the plain grouping."""

    def __init__(self, op: Operation, reason: str) -> None:
        super().__init__(reason)
        self.op = op


def is_acknowledgement(op: Operation) -> bool:
    """What rules/checks.egg makes. The device must receive it, so it cannot be in the head."""
    return op.name == "tf.IdentityN" and op.attributes.get(MARKER) == '"acknowledgement"'


class Skeleton:
    def __init__(self, cluster: Operation, survey: Survey) -> None:
        self.cluster = cluster
        self.survey = survey
        self.root = cluster.body
        self.blocks = [self.root]
        """The cluster's block, and those of control flow on both sides. Outer ones come first."""
        self.side: dict[Operation, Side] = {}
        """The ops of those blocks in textual order, but for the terminators."""
        self.depth = {self.root: 0}
        self.trip_counts: dict[Operation, Count] = {}
        self._host_ops: set[Operation] = set()
        self._holders: set[Operation] = set()
        self._find_host_ops()
        self._scan(self.root)
        self.acknowledgements = set(filter(is_acknowledgement, self._host_ops))
        defined = {value for op in self.side for value in op.results}
        defined.update([value for block in self.blocks for value in block.arguments])
        used = [value for op in self.side for value in self.operands(op)]
        used += [value for block in self.blocks for value in block.operations[-1].operands]
        self.outer_values = dict.fromkeys([value for value in used if value not in defined])

    def operands(self, op: Operation) -> Iterable[Value]:
        return op.operands if self.side[op] is BOTH else captured(op)

    def block_of(self, op: Operation) -> Block:
        return self.survey.sites.block_of[op]

    def owner(self, block: Block) -> Operation:
        return self.survey.sites.owner[block]

    def parent(self, block: Block) -> Block | None:
        return None if block is self.root else self.block_of(self.owner(block))

    def runs(self, block: Block) -> float:
        """How often the block runs when the cluster does."""
        return self.survey.runs[block] / (self.survey.runs[self.root] or 1)

    def guarded_values(self) -> set[Value]:
        """What must be made on the device, for the writes after it to wait for the checks."""
        if not self.acknowledgements:
            return set()
        replies = {op.results[0] for op in self.acknowledgements}
        returned = set(self.root.operations[-1].operands)
        on_device = [op for op, side in self.side.items() if side is not HOST]
        guarded = {value for op in on_device for value in op.results if value in returned}
        takers = [op for op in on_device if not replies.isdisjoint(op.operands)]
        return guarded.union(*[op.results for op in takers])

    def _find_host_ops(self) -> None:
        sites = self.survey.sites
        for op in list(self.cluster.walk())[:-1]:
            if op.name == CLUSTER:
                raise CannotOptimise(op, "it holds another cluster")
            if MAP_MARKER in op.attributes:
                raise CannotOptimise(op, "an op runs once for each core")
            if op.name in TERMINATORS:
                continue
            if is_marked(op) or (op.name == "tf.Assert" and self._takes_host_string(op)):
                self._host_ops.add(op)
            if op in self._host_ops or op in self._holders:
                self._holders.add(sites.owner[sites.block_of[op]])

    def _takes_host_string(self, op: Operation) -> bool:
        producer = self.survey.sites.producer
        strings = [value for value in op.operands if types.STRING in value.type]
        return any(producer.get(value) in self._host_ops for value in strings)

    def _scan(self, block: Block) -> None:
        for op in block.operations[:-1]:
            if op in self._host_ops or op not in self._holders:
                self.side[op] = HOST if op in self._host_ops else DEVICE
                continue
            if op.name not in (IF, CASE, WHILE):
                raise CannotOptimise(op, f"a host op is nested in {op.name}")
            self.side[op] = BOTH
            trips = trip_count(op, self.survey.sites.producer) if op.name == WHILE else None
            if trips is not None:
                self.trip_counts[op] = Count(trips, self.survey.trips[op] is not None)
            for inner in op.blocks:
                self.blocks.append(inner)
                self.depth[inner] = self.depth[block] + 1
                self._scan(inner)
