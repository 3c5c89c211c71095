"""What the optimiser needs of a runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from eqsat.ir.core import Operation, Value
from eqsat.partition.cost import Traffic
from eqsat.partition.problem import CannotOptimise, Options, Problem

if TYPE_CHECKING:
    from eqsat.partition.schedule import Schedule

P = TypeVar("P")
"""A target's kind of program."""


class Emitted(NamedTuple, Generic[P]):
    program: P
    traffic: Traffic


class Variant(NamedTuple, Generic[P]):
    """One form of the whole program, as a problem for each cluster."""

    problems: Sequence[Problem]
    emit: Callable[[Sequence[Schedule]], Emitted[P]]
    """The program with these schedules, and its traffic as counted. May raise `CannotOptimise`."""
    obstacles: Sequence[CannotOptimise] = ()
    """For the clusters that keep the baseline's plan."""
    rest: Traffic = Traffic()
    """What the program costs outside its problems."""


class Machine(Protocol):
    """What a host and a device can do."""

    has_host_program: bool
    """The host runs a program of its own, before, beside and after the device's. Otherwise it is
    only called back, and keeps nothing from one call to the next."""
    constant: str
    """The name of the op that gives a constant."""

    def can_cross(self, type: str) -> bool: ...

    def host_work(self, op: Operation) -> int:
        """The bytes that `op` reads and writes."""

    def has_kernels(self, op: Operation) -> bool:
        """Whether both sides can run an op that converts a value on its way."""

    def can_pack(self, type: str) -> bool: ...

    def pack(self, scalars: Sequence[Value], origin: Operation) -> tuple[Operation, Operation]:
        """An op that makes a vector of `scalars`, and one that takes that vector apart."""


class Target(Machine, Protocol[P]):
    def baseline(self) -> Emitted[P]:
        """The program as the runtime itself would split it. No result is worse."""

    def variants(self, options: Options) -> Iterable[Variant[P]]: ...
