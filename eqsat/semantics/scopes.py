"""When an op runs, in a run that takes every branch and stands for every trip."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eqsat.semantics.terms import Term

if TYPE_CHECKING:
    from eqsat.semantics.progress import LoopRun


@dataclass(eq=False, frozen=True)
class Scope:
    """One branch, or one run of a loop's condition or body, within another scope."""

    parent: Scope | None = None
    guard: tuple[Term, ...] = ()
    """The conjunction of the tests of the enclosing branches, if there are any."""
    trips: tuple[int, ...] = ()
    """For each enclosing loop, how many runs of its condition and body came before."""
    loops: tuple[LoopRun, ...] = ()

    @property
    def key(self) -> tuple[object, ...]:
        """What a scope shares with its host mirror, and with its like in the other program."""
        return self.guard, self.trips

    @property
    def conditions(self) -> list[Term]:
        return [*self.guard, *(loop.condition for loop in self.loops if loop.condition)]

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def encloses(self, other: Scope) -> bool:
        """Whether it runs whenever the other does."""
        return self is other or any(each.key == self.key for each in other.outwards())


ALWAYS = Scope()
