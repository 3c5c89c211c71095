"""What the lowering to `tf_device.parallel_execute` is told: a head, a tail and groups."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from eqsat.ir.core import Operation, Value


class Promise(Enum):
    """Which conflicting effects keep their order across the sides."""

    COMPATIBLE = auto()
    """As `DEFAULT`, but an op that TensorFlow does not register only writes its handles."""
    DEFAULT = auto()
    """All but the independent ones."""
    STRICT = auto()


class Group(NamedTuple):
    """One exchange between the device and the host, and the host's work in the middle of it.

    The device sends `inputs` and waits for `outputs`. The host receives the former, runs `ops` and
    sends the latter. With neither inputs nor outputs there is no exchange.

    A value that the host has made or received stays at hand for the rest of its block, nested
    blocks included, and so does one that the device has received.
    """

    before: Operation
    """The op of the block in front of which the device's half stands. It may be one of `ops`."""
    ops: Sequence[Operation] = ()
    """Ops of that block, in the order in which the host runs them.

    An If, Case or While that has groups in its own blocks stays on the device. Here it stands for
    its host mirror, which takes the same path; its predicate must be at hand by then.
    """
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    derived: bool = False
    """exchanges.egg works out the inputs and outputs, as TensorFlow would choose them."""
    waits: bool = False
    """The host is told that the device is here. With no inputs, a dummy is sent."""
    acknowledges: bool = False
    """The device waits for a reply. With no outputs, a dummy is sent back."""


class Plan(NamedTuple):
    """How to split every cluster of a module. Markers play no part, and are all removed."""

    groups: Sequence[Group] = ()
    """The groups of one block are listed in the order in which they happen."""
    head: Collection[Operation] = ()
    """Ops of a cluster's own block that run on the host before it, in their textual order."""
    tail: Collection[Operation] = ()
    trip_counts: Mapping[Operation, int] = {}
    """Loops whose host mirror counts its iterations for itself, so that no predicate is sent."""
    predicates: Mapping[Operation, Value] = {}
    """Ifs and Cases whose mirror tests a value of the host's own, made by an op of a group."""
    promise: Promise = Promise.DEFAULT
    """The orders that the lowering enforces, as the plan has them."""
    gated: Collection[Operation] = ()
    """Ops of groups that must wait for all their operands, even for those that they ignore."""
