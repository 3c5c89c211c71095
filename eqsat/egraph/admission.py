"""The check of a user's value rules before they run, for code that lies below the prover."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from eqsat.ir.core import Operation
from eqsat.ir.types import as_tensor

admit: Callable[[Any, Any], None]
"""`workbench.first_use.admit`. Set by the package's `__init__`, which may know every layer."""


class Extent(NamedTuple):
    """The ops of which a proof speaks. None stands for any."""

    rank: int | None
    elements: Sequence[str] | None
    names: Collection[str] | None = None

    def is_about(self, op: Operation) -> bool:
        return bool(op.operands) and (self.names is None or op.name in self.names)

    def excludes(self, op: Operation) -> bool:
        """Whether the rule may match `op`, at a rank or on a type that its proof leaves out."""
        if not self.is_about(op):
            return False
        if self.rank is not None and rank_of(op) > self.rank:
            return True
        tensors = [as_tensor(value.type) for value in (*op.operands, *op.results)]
        elements = {each.element for each in tensors if each}
        return self.elements is not None and not elements.issubset(self.elements)


def rank_of(op: Operation) -> int:
    tensors = [as_tensor(value.type) for value in (*op.operands, *op.results)]
    return max([len(each.shape or ()) for each in tensors if each], default=0)
