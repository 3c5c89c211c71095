"""What the prover says of a rule."""

from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING, Literal, NamedTuple

from eqsat.egraph.admission import Extent
from eqsat.ir.diagnostics import Location

if TYPE_CHECKING:
    from eqsat.semantics.tensors import Array

Status = Literal["proved", "refuted", "undecided"]


class Refutation(NamedTuple):
    before: str
    """A program that the rule matches."""
    after: str
    """The same, as the rule would have it."""
    inputs: tuple[Array, ...]
    """The arguments of both. Empty if a test found it."""
    message: str
    """The arguments, and what the interpreter gives for them."""
    elements: frozenset[str]
    is_dynamic: bool
    """The program has a `?` size."""
    is_failure: bool
    """One of the two fails."""

    def __str__(self) -> str:
        programs = [("before", self.before), ("after", self.after)]
        shown = [f"{name}.mlir:\n{indent(text.rstrip(), '  ')}" for name, text in programs if text]
        return "\n".join([*shown, self.message])


class Proof(NamedTuple):
    """The verdict on one rule."""

    name: str
    location: Location
    status: Status
    detail: str
    """What follows the status: for what it is proved, where it is refuted, or why neither."""
    counterexample: Refutation | None = None
    is_tested: bool = False
    """It is undecided, and `eqsat rules test` passes it."""
    covers: Extent | None = None
    """Where it is proved. Of a rule that is refuted on a `?` shape, that is for known sizes."""

    def __str__(self) -> str:
        return f"{self.location}: '{self.name}': {self.status}{self.detail}"
