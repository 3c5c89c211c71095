"""What a pass chose for an op, and among what. The same for both views."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir.core import Module, Operation

MOST_ALTERNATIVES = 8


class Alternative(NamedTuple):
    text: str
    cost: float
    rules: tuple[str, ...]
    """Those that built it. None did if it is the op as it was written."""
    is_chosen: bool


class ENode(NamedTuple):
    label: str
    children: tuple[Hashable, ...]
    rules: tuple[str, ...]
    is_chosen: bool


class EGraph(NamedTuple):
    classes: Mapping[Hashable, Sequence[ENode]]
    omits: str = ""
    """What kinds of term it does not hold."""


class Decision(NamedTuple):
    rules: tuple[str, ...]
    """Those that made the op, or removed it. Empty if it stays as it was."""
    alternatives: Sequence[Alternative]
    """The cheapest few."""
    total: int
    graph: EGraph
    root: Hashable
    pass_name: str = ""
    summary: str = ""
    """Of the optimiser's: where the op runs, and what kept it there."""


class Traced(NamedTuple):
    """One rewrite of a module."""

    module: Module
    origins: dict[Operation, Operation]
    """For an op of the output, the op of the input that it is or was made for."""
    decisions: dict[Operation, Decision]
    removals: dict[Operation, Decision]
    """For the ops of the input that have left nothing behind."""
